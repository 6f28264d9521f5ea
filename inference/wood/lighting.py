"""Take the lamp out of a grey view, on whichever device holds it."""

import torch
from torch import Tensor
from torch.nn import functional

SHADING_CELLS = 4  # across a view: coarser than any anatomy, finer than a lamp's fall-off
BLACK_LEVEL = 8  # keeps the noise of dark corners from being blown up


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
