"""Run a network forwards, fast."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from timbercube.inference.wood import device
from timbercube.inference.wood.efficientnet import Convolution
from timbercube.inference.wood.network import Network

BATCH_PIXELS = 128 * 96**2  # few enough for a small GPU
CACHED_VALUES = 230_000  # of a stage's input, so that its work stays in a core's cache
# cuDNN plans its kernels anew for each thread and each shape. So one thread uses the GPU, on batches of one size.
_GPU_THREAD = ThreadPoolExecutor(1, "gpu")


class Engine:
    """A frozen copy of a network, channels last, with batch norm folded into its convolutions. Threads may share it."""

    def __init__(self, network: Network, where: device.Device) -> None:
        self._where, self._network = where, network

    def __call__(self, views: Tensor) -> np.ndarray:
        """The features of views of (views, 1 or 3 channels, height, width)."""
        size = max(1, BATCH_PIXELS // views[0, 0].numel())
        return torch.cat([self._where.run(partial(self._run, batch, size)) for batch in views.split(size)]).numpy()

    def _run(self, batch: Tensor, size: int, on: torch.device) -> Tensor:
        if on == device.CPU:
            return _features(self._on_cpu, batch)
        padded = torch.cat([batch, batch.new_zeros(size - len(batch), *batch.shape[1:])])
        return _GPU_THREAD.submit(lambda: _features(self._on_gpu, padded.to(on))).result()[: len(batch)]

    @cached_property
    def _on_gpu(self) -> Network:
        return _folded(self._network).to(device.GPU)

    @cached_property
    def _on_cpu(self) -> Network:
        network = _folded(self._network)
        network.stages = nn.Sequential(*map(_InPieces, network.stages))
        if torch.backends.mkldnn.is_available():
            for layers in [each for each in network.modules() if isinstance(each, Convolution)]:
                layers[0] = _Packed(layers)
                del layers[1:]
        return network


@torch.inference_mode()
def _features(network: Network, batch: Tensor) -> Tensor:
    return network(batch.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)).cpu()


class _InPieces(nn.Sequential):
    """Early stages are fastest on a few views at a time, and late ones, with their many weights, on many."""

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self[0](piece) for piece in maps.chunk(math.ceil(maps.numel() / CACHED_VALUES))])


class _Packed(nn.Module):
    """A convolution and its SiLU in one pass of oneDNN, with the weights laid out once, as `torch.compile` would."""

    def __init__(self, layers: Convolution) -> None:
        super().__init__()
        own: Any = layers[0]
        self.geometry = own.padding, own.stride, own.dilation, own.groups
        self.weight, self.bias = torch.ops.mkldnn._reorder_convolution_weight(own.weight.data, *self.geometry), own.bias
        self.activation = "swish" if isinstance(layers[-1], nn.SiLU) else "none"

    def forward(self, maps: Tensor) -> Tensor:
        convolve = torch.ops.mkldnn._convolution_pointwise
        return convolve(maps, self.weight, self.bias, *self.geometry, self.activation, [], "")


def _folded(network: Network) -> Network:
    """In every backbone, a batch norm that is held next after a convolution is also called next."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        for (name, first), (next_name, second) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(first, second))
                setattr(module, next_name, nn.Identity())
    return network.to(memory_format=torch.channels_last)
