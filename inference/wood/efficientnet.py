"""EfficientNet-B0 (Tan and Le, 2019), with torchvision's names for its weights.

Importing torchvision for its own would add a second to every run.
"""

from torch import Tensor, nn
from torch.nn import functional

STOCHASTIC_DEPTH = 0.1  # how often a training view skips the last block; earlier blocks are skipped less
# Each stage's expansion, kernel, stride, channels and blocks.
_STAGES = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)


def efficientnet_b0() -> nn.Sequential:
    """The stem, the seven stages and the last convolution."""
    layers, inputs, depth = nn.Sequential(Convolution(3, 32, 3, 2)), 32, 0.0
    for expansion, kernel, stride, outputs, blocks in _STAGES:
        layers.append(stage := nn.Sequential())
        for number in range(blocks):
            stage.append(_Block(inputs, inputs * expansion, outputs, kernel, 1 if number else stride, depth))
            inputs, depth = outputs, depth + STOCHASTIC_DEPTH / sum(each[-1] for each in _STAGES)
    return layers.append(Convolution(inputs, 1280, 1))


class Convolution(nn.Sequential):
    """A convolution and its batch norm, and then SiLU unless it is `linear`."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, linear: bool = False):
        weights = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        super().__init__(weights, nn.BatchNorm2d(outputs), nn.Identity() if linear else nn.SiLU(inplace=True))


class _Block(nn.Module):
    def __init__(self, inputs: int, wide: int, outputs: int, kernel: int, stride: int, skip_chance: float) -> None:
        super().__init__()
        self.residual, self.skip_chance = stride == 1 and inputs == outputs, skip_chance
        self.block = nn.Sequential(
            *([Convolution(inputs, wide, 1)] if wide > inputs else []),
            Convolution(wide, wide, kernel, stride, groups=wide),
            _Excitation(wide, inputs // 4),
            Convolution(wide, outputs, 1, linear=True),
        )

    def forward(self, maps: Tensor) -> Tensor:
        change = self.block(maps)
        if self.residual and self.training:
            change = change * functional.dropout(change.new_ones(len(change), 1, 1, 1), self.skip_chance)
        return change.add_(maps) if self.residual else change


class _Excitation(nn.Module):
    """Weighs each channel by what the whole view shows. Its 1×1 convolutions run faster as matrix products."""

    def __init__(self, channels: int, narrow: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(channels, narrow, 1), nn.Conv2d(narrow, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        narrow = functional.silu(functional.linear(maps.mean((2, 3)), self.fc1.weight.flatten(1), self.fc1.bias))
        weights = functional.linear(narrow, self.fc2.weight.flatten(1), self.fc2.bias).sigmoid()[..., None, None]
        return maps * weights if maps.requires_grad else maps.mul_(weights)
