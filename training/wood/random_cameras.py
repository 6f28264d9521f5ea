"""Random views of wood, as other lenses, lamps and sensors would show it. A batch is made at once, on its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from timbercube.inference.wood.views import evenly_lit

SOURCE_SIDE = 320  # pixels across the squares that views are cut from
MAX_ZOOM = 6.0
MAX_STRETCH = 1.15
MAX_GAMMA = 1.8
BLUR_PIXELS = 1.2
# How much of the detail finer than BLUR_PIXELS is added: -1 takes it all away.
SHARPENING = (-1.0, 1.5)
NOISE_GRAINS = (1, 3, 8)  # pixels
MAX_NOISE = 0.3  # of the view's contrast, at each grain
# Sampling does not filter, so a view is sampled this much too finely and then shrunk.
OVERSAMPLING = 2


class RandomCameras:
    """A source of random views. The same seed gives the same views on the same kind of device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._generator = torch.Generator(device).manual_seed(seed)

    def views(self, squares: Tensor, side: int, band: int = 0, bands: int = 1) -> Tensor:
        """A view of each grey square: (images, height, width) bytes to (images, 1, side, side) floats.

        The range of zooms is cut into `bands`, and these views come from the one numbered `band`.
        """
        zoom = MAX_ZOOM ** (self._uniform(len(squares), band, band + 1) / bands)
        grey = self._framed(squares[:, None].float(), zoom.flatten(), side)
        grey = 255 * (grey / 255) ** (MAX_GAMMA ** self._uniform(len(grey), -1, 1))
        grey = grey + self._uniform(len(grey), *SHARPENING) * (grey - _blurred(grey))
        return self._noisy(evenly_lit(grey.clamp(0, 255)))

    def _uniform(self, count: int, low: float, high: float) -> Tensor:
        """A number for each view, shaped to multiply it."""
        shares = torch.rand(count, 1, 1, 1, generator=self._generator, device=self._generator.device)
        return low + (high - low) * shares

    def _framed(self, squares: Tensor, zoom: Tensor, side: int) -> Tensor:
        """A turned, stretched and perhaps flipped part of each square. Corners that leave it are mirrored back."""
        turn, stretch, flip, across, down = (self._uniform(len(zoom), -1, 1).flatten() for _ in range(5))
        width, height = flip.sign() * MAX_STRETCH ** (stretch / 2) / zoom, MAX_STRETCH ** (-stretch / 2) / zoom
        cos, sin, room = (math.pi * turn).cos(), (math.pi * turn).sin(), 1 - 1 / zoom
        matrices = torch.stack([width * cos, -height * sin, across * room, width * sin, height * cos, down * room], 1)
        size = [len(zoom), 1, side * OVERSAMPLING, side * OVERSAMPLING]
        grid = functional.affine_grid(matrices.view(-1, 2, 3), size, align_corners=False)
        fine = functional.grid_sample(squares, grid, padding_mode="reflection", align_corners=False)
        return functional.avg_pool2d(fine, OVERSAMPLING)

    def _noisy(self, views: Tensor) -> Tensor:
        count, _, side, _ = views.shape
        for grain in NOISE_GRAINS:
            noise = torch.randn(count, 1, side // grain, side // grain, generator=self._generator, device=views.device)
            views = views + self._uniform(count, 0, MAX_NOISE) * functional.interpolate(noise, side, mode="bilinear")
        return views / views.square().mean((2, 3), keepdim=True).sqrt()


def _blurred(views: Tensor) -> Tensor:
    reach = math.ceil(2 * BLUR_PIXELS)
    bell = torch.exp(-0.5 * (torch.arange(-reach, reach + 1, device=views.device) / BLUR_PIXELS) ** 2)
    # With the views as channels, this is one depthwise convolution.
    kernel = (bell[:, None] * bell / bell.sum() ** 2).expand(len(views), 1, -1, -1)
    padded = functional.pad(views.transpose(0, 1), [reach] * 4, mode="reflect")
    return functional.conv2d(padded, kernel, groups=len(views)).transpose(0, 1)
