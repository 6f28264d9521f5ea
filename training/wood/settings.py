"""How to train."""

from dataclasses import dataclass
from os import PathLike

from timbercube.errors import InputError

RECIPES = {"field": "efficientnet_b0", "published": "resnet50"}
# ImageNet weights on Hugging Face: the repository, and a revision so that every training starts from the same ones.
BACKBONES = {
    "efficientnet_b0": ("timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"),
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "tiny": None,  # starts at random
}


@dataclass(frozen=True)
class WoodSettings:
    recipe: str = "field"
    backbone: str | None = None  # the recipe's own, unless given
    weights: str | PathLike[str] | None = None  # a safetensors file or its folder, in place of Hugging Face
    seed: int = 0
    steps: int | None = None  # of the field recipe's tuning; by the collection's size, unless given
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
        if self.steps is not None and self.steps < 0:
            raise InputError(f"--steps is {self.steps}. Choose 0, to leave the network as it is, or more.")
        if not 64 <= self.patch_width <= 2048:
            raise InputError(f"--patch-width is {self.patch_width}. Choose 64 to 2048 pixels.")
        if self.weights and self.backbone == "tiny":
            raise InputError("The tiny backbone has no pretrained weights. Leave out --weights.")

    @property
    def architecture(self) -> str:
        return self.backbone or RECIPES[self.recipe]
