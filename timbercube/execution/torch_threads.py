"""Keep PyTorch to one core while tasks run side by side. Importing this imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from timbercube.execution.workers import ONE_BLAS_THREAD


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """A task for each core is faster than all cores on one task's small matrices."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ONE_BLAS_THREAD:
            yield
    finally:
        torch.set_num_threads(before)
