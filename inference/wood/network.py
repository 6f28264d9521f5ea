"""The networks: a backbone, read out as the published head or as texture statistics."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from timbercube.inference.wood.efficientnet import Convolution, efficientnet_b0


class Network(nn.Module):
    """Images to features, and through `output` to a score for each class.

    A field network of no `classes` is never trained. It has no `output`, and lacks its backbone's last layers, which
    look for ImageNet's objects until they are tuned. `pretrained` has the backbone's weights, under
    torchvision's names; another architecture's raise KeyError or RuntimeError.
    """

    def __init__(
        self, recipe: str, backbone: str, classes: int, pretrained: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.backbone, self.published, self.trained = backbone, recipe == "published", classes > 0
        self.stages, channels = _stages(backbone, self.trained, pretrained)
        if self.published:
            self.head = nn.Sequential(
                *(nn.BatchNorm1d(2 * channels), nn.Dropout(0.25), nn.Linear(2 * channels, 512), nn.ReLU()),
                *(nn.BatchNorm1d(512), nn.Dropout(0.5)),
            )
            self.output = nn.Linear(512, classes)
            for linear in (self.head[2], self.output):
                nn.init.kaiming_normal_(linear.get_parameter("weight"))
                nn.init.zeros_(linear.get_parameter("bias"))
        elif self.trained:
            self.output = nn.Linear(channels, classes)

    def forward(self, images: Tensor) -> Tensor:
        """Features. A field network's are the mean and spread of each middle stage, then the last stage's mean."""
        if self.published:
            maps = self.stages(images)
            return self.head(torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], 1))
        maps, moments = self.stages[0](images), []
        for stage in self.stages[1:-1]:
            maps = stage(maps)
            mean = maps.mean((2, 3))
            moments += [mean, (maps - mean[..., None, None]).square().mean((2, 3)).sqrt()]
        return torch.cat([*moments, self.stages[-1](maps).mean((2, 3))], 1)

    def scores(self, images: Tensor) -> Tensor:
        """What training fits to the labels."""
        return self.output(self(images) if self.published else self.stages(images).mean((2, 3)))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().contiguous().numpy() for name, value in self.state_dict().items()}


def _stages(backbone: str, whole: bool, pretrained: Mapping[str, Tensor] | None) -> tuple[nn.Sequential, int]:
    """A stem and the stages after it, whole or cut short, and the channels of the whole one."""
    if backbone == "tiny":
        widths = (3, 16, 32, 64, 64)
        layers = [Convolution(inputs, outputs, 3, 2, linear=True) for inputs, outputs in pairwise(widths)]
        for layer in layers:
            nn.init.kaiming_normal_(layer.get_parameter("0.weight"))
        return nn.Sequential(*(nn.Sequential(*layer, nn.ReLU()) for layer in layers)), widths[-1]
    if backbone == "efficientnet_b0":
        parts = efficientnet_b0()
        _load(parts, pretrained, prefix="features.")
        last = nn.Sequential(*parts[6:]) if whole else parts[6].get_submodule("0.block")[:2]  # type: ignore[index]
        return nn.Sequential(nn.Sequential(*parts[:3]), *parts[3:6], last), 1280
    from torchvision.models import get_model

    model = get_model(backbone)
    channels, model.fc = model.fc.in_features, nn.Identity()
    _load(model, pretrained)
    stem = nn.Sequential(model.conv1, model.bn1, model.relu, model.maxpool)
    return nn.Sequential(stem, model.layer1, model.layer2, model.layer3, *([model.layer4] if whole else [])), channels


def _load(module: nn.Module, weights: Mapping[str, Tensor] | None, prefix: str = "") -> None:
    if weights is not None:
        needed = [name for name in module.state_dict() if not name.endswith("num_batches_tracked")]
        module.load_state_dict({name: weights[prefix + name] for name in needed}, strict=False)
