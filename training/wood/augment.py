"""Varied views of a photograph in colour, to learn from."""

import numpy as np
from PIL import Image

from timbercube.inference.wood.views import PATCH_ASPECT, centre_square, imagenet

MAX_TILT_DEGREES = 5


def published_patch(square: Image.Image, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A full-width strip from anywhere, with flips, a small rotation and cutout."""
    side, border = square.width, square.width // 16
    padded = Image.fromarray(np.pad(np.asarray(square), [(border, border), (border, border), (0, 0)], "symmetric"))
    top = border + rng.uniform(0, side * (1 - PATCH_ASPECT))
    box = (border, top, border + side, top + side * PATCH_ASPECT)
    tilt = rng.uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES)
    tilted = padded.rotate(tilt, Image.Resampling.BILINEAR, center=(padded.width / 2, (box[1] + box[3]) / 2))
    patch = imagenet(tilted.resize(size, Image.Resampling.BILINEAR, box))
    patch = patch[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])].copy()
    hole = size[1] // 4
    for _ in range(rng.integers(1, 4)):
        x, y = rng.integers(0, np.subtract(size, hole))
        patch[:, y : y + hole, x : x + hole] = 0
    return patch


def turned(square: Image.Image, degrees: float) -> Image.Image:
    """A square turned about its middle. What comes into its corners is mirrored from its edges."""
    diagonal = 2**0.5
    return centre_square(centre_square(square, 1 / diagonal).rotate(degrees, Image.Resampling.BICUBIC), diagonal)
