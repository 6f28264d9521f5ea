"""Run a network forwards, fast: on a CUDA GPU for as long as that works, and otherwise on the CPU."""

import copy
import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from threading import Lock
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from timbercube.inference.wood.network import Network

T = TypeVar("T")
CPU, GPU = torch.device("cpu"), torch.device("cuda")
BATCH_PIXELS = 128 * 96**2  # few enough for a small GPU
CACHED_VALUES = 230_000  # of a stage's input, so that its work stays in a core's cache
# Threads take turns at the GPU, or their batches together could fill its memory.
_GPU_TURN = Lock()


class Device:
    """One job's choice of device. `fault` says why it gave the GPU up, if it did."""

    def __init__(self) -> None:
        self.fault = ""

    def run(self, work: Callable[[torch.device], T]) -> T:
        """Do the work on the GPU. If that fails, do it again on the CPU, and all later work too."""
        if torch.cuda.is_available() and not self.fault:
            try:
                with _GPU_TURN:
                    return work(GPU)
            # CUDA, cuDNN and cuBLAS each have their own words for missing kernels and for a full memory, so the
            # message is not examined. An error that is not the GPU's fault will be raised again on the CPU.
            except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
                self.fault = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
        return work(CPU)


class Engine:
    """Gives a network's features, from a copy that is made for speed. Threads may share it."""

    def __init__(self, network: Network, device: Device) -> None:
        self._device, self._copy_on = device, cache(partial(_fast_copy, network))

    def __call__(self, views: Tensor) -> np.ndarray:
        """The features of views of (views, 1 or 3 channels, height, width)."""
        batches = views.split(max(1, BATCH_PIXELS // views[0, 0].numel()))
        return torch.cat([self._device.run(partial(self._features, batch)) for batch in batches]).numpy()

    def _features(self, batch: Tensor, on: torch.device) -> Tensor:
        network = self._copy_on(on)
        with torch.inference_mode():
            return network(as_input(batch.to(on))).cpu()


def as_input(views: Tensor) -> Tensor:
    """Grey or colour views as three channels, laid out as convolutions run fastest."""
    return views.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)


def _fast_copy(network: Network, on: torch.device) -> Network:
    """Fold each batch norm into its convolution. In every backbone, that is the layer held just before it."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        for (name, first), (next_name, second) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(first, second))
                setattr(module, next_name, nn.Identity())
    if on == CPU:
        network.stages = nn.Sequential(*map(_InPieces, network.stages))
    return network.to(on).to(memory_format=torch.channels_last)


class _InPieces(nn.Sequential):
    """Early stages are fastest on a few views at a time, and late ones, with their many weights, on many."""

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self[0](piece) for piece in maps.chunk(math.ceil(maps.numel() / CACHED_VALUES))])
