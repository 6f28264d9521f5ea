"""Where networks run: on a CUDA GPU for as long as it works, and otherwise on the CPU."""

from collections.abc import Callable
from typing import TypeVar

import torch

T = TypeVar("T")
CPU, GPU = torch.device("cpu"), torch.device("cuda")


class Device:
    """One job's choice of device. `fault` says why it gave the GPU up, if it did."""

    def __init__(self) -> None:
        self.fault = ""

    def run(self, work: Callable[[torch.device], T]) -> T:
        """Do the work on the GPU. If that fails, do it again on the CPU, and all later work too."""
        if torch.cuda.is_available() and not self.fault:
            try:
                return work(GPU)
            # CUDA, cuDNN and cuBLAS each have their own words for missing kernels and for a full memory, so the
            # message is not examined. An error that is not the GPU's fault will be raised again on the CPU.
            except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
                self.fault = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
        return work(CPU)
