"""Run a network forwards, fast."""

import copy
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models.resnet import BasicBlock, Bottleneck
from torchvision.ops import SqueezeExcitation

from timbercube.inference.wood.classifier import Observed
from timbercube.inference.wood.device import DeviceOwner, best_device
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import Framing, look

# On a CPU, a batch whose activations stay in the cache runs much faster than a large one.
CPU_BATCH_PIXELS = 150_000


class Engine:
    """A frozen copy of a network, channels last, with batch norm folded into its convolutions.

    Any thread may call it. On a CPU that thread does the work; on a GPU it hands its views to the device's owner.
    """

    def __init__(self, network: Network) -> None:
        self._device = best_device()
        self._network = copy.deepcopy(network).eval()
        _fold_batch_norms(self._network)
        self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for module in self._network.modules():
            if isinstance(module, SqueezeExcitation):
                module.__class__ = _InPlaceExcitation
        self.owner = DeviceOwner(self.run) if self._device.type != "cpu" else None

    def __call__(self, views: Tensor) -> np.ndarray:
        """The features of views of (views, 1 or 3 channels, height, width)."""
        if self.owner:
            return self.owner(views).numpy()
        batches = views.split(max(1, CPU_BATCH_PIXELS // views[0, 0].numel()))
        return torch.cat([self.run(batch) for batch in batches]).numpy()

    def run(self, batch: Tensor) -> Tensor:
        with torch.inference_mode():
            colour = batch.to(self._device).expand(-1, 3, -1, -1)
            return self._network(colour.contiguous(memory_format=torch.channels_last)).cpu()


def observe(framing: Framing, engine: Engine, untuned: Engine | None, squares: Sequence[Image.Image]) -> Observed:
    """What a classifier needs of some photographs. Their colours are observed only if there is an `untuned` network."""
    features = np.stack([engine(views) for views in framing.views(squares)], axis=1)
    colours = untuned(framing.colour_views(squares)) if untuned else np.empty((len(squares), 0), np.float32)
    return Observed(features, np.stack([look(square) for square in squares]), colours)


def _fold_batch_norms(network: nn.Module) -> None:
    # Only these call their layers in the order in which they hold them.
    for module in [m for m in network.modules() if isinstance(m, nn.Sequential | BasicBlock | Bottleneck)]:
        for (name, first), (next_name, second) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(first, second))
                setattr(module, next_name, nn.Identity())


class _InPlaceExcitation(SqueezeExcitation):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mul_(self._scale(maps))
