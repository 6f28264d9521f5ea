"""Where networks run. A GPU has one owner, because cuDNN plans its kernels anew for each thread and each shape."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock

import torch
from torch import Tensor

# The only numbers of views that a GPU is given at once: one block of photographs, or what several threads have ready.
GPU_BATCHES = (32, 128, 512)
# Fewer where views are large, so that a batch fits a small GPU.
GPU_BATCH_PIXELS = 2**23
# It serves every network, and starts only when it is first used.
_DEVICE_THREAD = ThreadPoolExecutor(1, "device")


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def training_precision(device: torch.device) -> torch.autocast:
    """Bfloat16 on a GPU that has it. On a CPU, the gradients of depthwise convolutions are far slower in it."""
    wanted = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted)


@dataclass(frozen=True)
class _Request:
    views: Tensor
    features: Future[Tensor] = field(default_factory=Future)


class DeviceOwner:
    """Lets any number of threads use `run`, which only one thread ever calls, and only on a few shapes of batch."""

    def __init__(self, run: Callable[[Tensor], Tensor]) -> None:
        self._run = run
        self._waiting: list[_Request] = []
        self._lock = Lock()

    def __call__(self, views: Tensor) -> Tensor:
        request = _Request(views)
        with self._lock:
            self._waiting.append(request)
        _DEVICE_THREAD.submit(self._serve)
        return request.features.result()

    def _serve(self) -> None:
        """Answer all who wait. While the device works, the next batch gathers."""
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for shape in {request.views.shape[1:] for request in waiting}:
            alike = [request for request in waiting if request.views.shape[1:] == shape]
            try:
                features = self._in_fixed_batches(torch.cat([request.views for request in alike]))
            except Exception as error:  # such as a device out of memory: each caller raises it
                for request in alike:
                    request.features.set_exception(error)
            else:
                for request, own in zip(alike, features.split([len(r.views) for r in alike]), strict=True):
                    request.features.set_result(own)

    def _in_fixed_batches(self, views: Tensor) -> Tensor:
        most = max(1, GPU_BATCH_PIXELS // views[0, 0].numel())
        sizes = [size for size in GPU_BATCHES if size <= most] or [most]
        features = []
        for batch in views.split(sizes[-1]):
            size = next(size for size in sizes if size >= len(batch))
            padded = torch.cat([batch, batch.new_zeros(size - len(batch), *batch.shape[1:])])
            features.append(self._run(padded)[: len(batch)])
        return torch.cat(features)
