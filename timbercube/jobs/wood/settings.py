"""How to train."""

from dataclasses import dataclass
from os import PathLike

from timbercube.errors import InputError

RECIPES = {"field": "efficientnet_b0", "published": "resnet50"}
# The Hugging Face repository of each backbone's ImageNet weights. The tiny one starts at random.
BACKBONES = {
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "tiny": None,
}


@dataclass(frozen=True)
class WoodSettings:
    recipe: str = "field"
    backbone: str | None = None  # the recipe's own, unless given
    weights: str | PathLike[str] | None = None  # a safetensors file or its folder, in place of Hugging Face
    seed: int = 0
    # The rest apply to the published recipe alone.
    head_epochs: int = 6
    epochs: int = 8
    patch_width: int = 512

    def __post_init__(self) -> None:
        for option, value, known in (("recipe", self.recipe, RECIPES), ("backbone", self.backbone, BACKBONES)):
            if value is not None and value not in known:
                raise InputError(f"--{option} is {value!r}. Choose one of {', '.join(known)}.")
        if min(self.head_epochs, self.epochs, self.seed) < 0 or self.head_epochs + self.epochs == 0:
            raise InputError("--head-epochs, --epochs and --seed must be 0 or more, with one epoch at least.")
        if not 64 <= self.patch_width <= 2048:
            raise InputError(f"--patch-width is {self.patch_width}. Choose 64 to 2048 pixels.")
        if self.weights and self.backbone == "tiny":
            raise InputError("The tiny backbone has no pretrained weights. Leave out --weights.")

    @property
    def architecture(self) -> str:
        return self.backbone or RECIPES[self.recipe]
