"""The networks: a torchvision backbone, read out as the published head or as texture statistics."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models
from torchvision.ops import Conv2dNormActivation

STOCHASTIC_DEPTH = 0.1  # the share of EfficientNet's last blocks that a training view skips


class Network(nn.Module):
    """Images to features, and through `output` to a score for each class.

    A field network of no `classes` is never trained. It has no `output`, and lacks its backbone's last layers, which
    look for ImageNet's objects until they are tuned.
    """

    def __init__(self, recipe: str, backbone: str, classes: int) -> None:
        super().__init__()
        self.published, self.trained = recipe == "published", classes > 0
        self.stages, channels = _stages(backbone, whole=self.trained)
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

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})


def _stages(backbone: str, whole: bool) -> tuple[nn.Sequential, int]:
    """A stem and the stages after it, whole or cut short, and the channels of the whole one."""
    if backbone == "tiny":
        widths = (3, 16, 32, 64, 64)
        stages = nn.Sequential(*(Conv2dNormActivation(widths[n], widths[n + 1], stride=2) for n in range(4)))
        for stage in stages:
            nn.init.kaiming_normal_(stage.get_parameter("0.weight"))
        return stages, widths[-1]
    model = torchvision_model(backbone)
    return split(model, whole), model.fc.in_features if isinstance(model, models.ResNet) else 1280


def torchvision_model(backbone: str) -> nn.Module:
    options = {"stochastic_depth_prob": STOCHASTIC_DEPTH} if backbone.startswith("efficientnet") else {}
    return models.get_model(backbone, **options)


def split(model: nn.Module, whole: bool) -> nn.Sequential:
    if isinstance(model, models.ResNet):
        stem = nn.Sequential(model.conv1, model.bn1, model.relu, model.maxpool)
        return nn.Sequential(stem, model.layer1, model.layer2, model.layer3, *([model.layer4] if whole else []))
    layers = list(model.get_submodule("features").children())
    last = nn.Sequential(*layers[6:]) if whole else layers[6].get_submodule("0.block")[:2]  # type: ignore[index]
    return nn.Sequential(nn.Sequential(*layers[:3]), *layers[3:6], last)
