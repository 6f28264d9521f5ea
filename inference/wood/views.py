"""What a network sees of a photograph, and the few numbers that tell one camera from another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

FIELD_SIDE = 96
# A tuned network has learned every magnification. A frozen one sees the whole picture at four sizes instead, for a
# camera that magnifies more, as much, or less than the training one.
TUNED_SCALES = (1.0, 1.0, 1.0, 1.0)
FROZEN_SCALES = (0.7, 1.0, 1.5, 2.0)
PATCH_ASPECT = 768 / 2048
MAX_RESCALE = 8
SHADING_CELLS = 4  # across a view: coarser than any anatomy, finer than a lamp's fall-off
BLACK_LEVEL = 8  # keeps the noise of dark corners from being blown up
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


@dataclass(frozen=True)
class Framing:
    """A recipe's views, `width` pixels across, of a square of `field_mm` (None where it is not known)."""

    recipe: str
    width: int
    field_mm: float | None = None
    scales: tuple[float, ...] = TUNED_SCALES  # of the field recipe's views

    @property
    def patch(self) -> tuple[int, int]:
        return self.width, round(self.width * PATCH_ASPECT)

    @property
    def side(self) -> int:
        """The pixels across a square that the views need."""
        return self.width if self.recipe == "published" else 2 * self.width

    def excess(self, field_mm: float) -> float:
        """How many times wider than the model's field a photograph is; 1 unless both are known."""
        return field_mm / self.field_mm if self.field_mm and math.isfinite(field_mm) else 1.0

    def views(self, squares: Sequence[Image.Image]) -> list[Tensor]:
        """For each of the recipe's views, that view of every square: (squares, channels, height, width)."""
        if self.recipe == "published":
            return [torch.from_numpy(np.stack([imagenet(self._strip(square)) for square in squares]))]
        greys, sides = [square.convert("L") for square in squares], [round(self.width * scale) for scale in self.scales]
        sized = {side: evenly_lit(grey_stack(greys, side)[:, None].float()) for side in set(sides)}
        # Each is turned another quarter, which evens out the grain's direction at no cost.
        return [sized[side].rot90(turns, (2, 3)) for turns, side in enumerate(sides)]

    def colour_views(self, squares: Sequence[Image.Image]) -> Tensor:
        """Each whole square in colour and as it was lit, for a `ColourHead`."""
        sized = (square.resize((self.side, self.side), Image.Resampling.BICUBIC) for square in squares)
        return torch.from_numpy(np.stack([imagenet(square) for square in sized]))

    def _strip(self, square: Image.Image) -> Image.Image:
        margin = square.height * (1 - PATCH_ASPECT) / 2
        return square.resize(self.patch, Image.Resampling.BILINEAR, (0, margin, square.width, square.height - margin))


def grey_stack(squares: Sequence[Image.Image], side: int) -> Tensor:
    """Bytes of (squares, side, side)."""
    sized = [np.asarray(square.convert("L").resize((side, side), Image.Resampling.BICUBIC)) for square in squares]
    return torch.from_numpy(np.stack(sized))


def evenly_lit(grey: Tensor) -> Tensor:
    """Views of (images, 1, side, side), from 0 to 255, divided by their own slow shading and set to one contrast."""
    # The cells and the curve through them are Pillow's, on which models of format 1 were trained.
    side = grey.shape[-1]
    cells = ((torch.arange(side, device=grey.device) + 0.5) * SHADING_CELLS / side).ceil().long() - 1
    members = functional.one_hot(cells, SHADING_CELLS).float()
    averaging = members / members.sum(0)
    coarse = averaging.T @ grey @ averaging
    shading = functional.interpolate(coarse, grey.shape[2:], mode="bicubic", antialias=True)
    even = (grey + BLACK_LEVEL) / (shading.clamp(min=0) + BLACK_LEVEL)
    centred = even - even.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 0.01)


def centre_square(picture: Image.Image, excess: float = 1.0) -> Image.Image:
    """The middle of a picture, cut down by `excess`, or mirrored outwards if it shows too little."""
    side = round(min(picture.size) / excess)
    lacking = [max(0, side - length + 1) // 2 for length in (picture.height, picture.width)]
    if any(lacking):
        picture = Image.fromarray(np.pad(np.asarray(picture), [(n, n) for n in (*lacking, 0)], "symmetric"))
    left, top = (picture.width - side) // 2, (picture.height - side) // 2
    return picture.crop((left, top, left + side, top + side))


def imagenet(patch: Image.Image) -> np.ndarray:
    return (np.asarray(patch, np.float32).transpose(2, 0, 1) / 255 - _IMAGENET_MEAN) / _IMAGENET_SPREAD


def look(square: Image.Image) -> np.ndarray:
    """Logs of brightness, two colour ratios, and the contrast at five scales: what the field views leave out."""
    small = square.resize((128, 128), Image.Resampling.BOX)
    red, green, blue = np.log(np.asarray(small.reduce(16)).mean(axis=(0, 1)) + 4)
    level, contrasts = np.asarray(small.convert("F")), []
    for _ in range(5):
        coarse = (level[::2, ::2] + level[1::2, ::2] + level[::2, 1::2] + level[1::2, 1::2]) / 4
        contrasts.append(math.sqrt(max(level.var() - coarse.var(), 0)) + 0.2)
        level = coarse
    bands = np.log(contrasts)
    return np.array([green, red - green, blue - green, bands[0] - green, *np.diff(bands)], np.float32)
