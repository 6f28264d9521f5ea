"""Put ImageNet weights, under timm's or torchvision's names, into a network."""

import re
from collections.abc import Mapping

import numpy as np
import torch

from timbercube.inference.wood.network import Network, split, torchvision_model

_BLOCK = {"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1", "se": "2", "conv_pwl": "3.0", "bn3": "3.1"}
_FIRST_BLOCK = {"conv_dw": "0.0", "bn1": "0.1", "se": "1", "conv_pw": "2.0", "bn2": "2.1"}
_ENDS = {"conv_stem": "0.0", "bn1": "0.1", "conv_head": "8.0", "bn2": "8.1"}


def load_pretrained(network: Network, backbone: str, weights: Mapping[str, np.ndarray]) -> None:
    """Raises KeyError or RuntimeError if the weights are another architecture's."""
    model = torchvision_model(backbone)
    if "conv_stem.weight" in weights:
        weights = {_torchvision_name(name): value for name, value in weights.items()}
    needed = [name for name in model.state_dict() if not re.search(r"^(fc|classifier)\.|num_batches_tracked", name)]
    model.load_state_dict({name: torch.tensor(weights[name]) for name in needed}, strict=False)
    network.stages = split(model, whole=network.trained)


def _torchvision_name(name: str) -> str:
    """For one of timm's EfficientNet names."""
    first, *rest = name.replace("conv_reduce", "fc1").replace("conv_expand", "fc2").split(".")
    if first != "blocks":
        return ".".join(["features", _ENDS.get(first, first), *rest])
    stage, block, layer, *rest = rest
    layer = (_FIRST_BLOCK if stage == "0" else _BLOCK)[layer]
    return ".".join(["features", str(int(stage) + 1), block, "block", layer, *rest])
