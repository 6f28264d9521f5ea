"""A second opinion for an adapted camera, from an untuned network's view of the photograph in colour.

A tuned network sees grey views, and has learned to ignore magnification and focus. That carries it across cameras. But
through one camera, colour and size tell woods apart, so a few photographs of each teach more with them.
"""

from dataclasses import dataclass

import numpy as np

from timbercube.inference.wood.heads import unit


@dataclass(frozen=True)
class ColourHead:
    """A linear score for each of the `classes` that one adaptation photographed."""

    centre: np.ndarray
    spread: np.ndarray
    weight: np.ndarray  # (features, its classes)
    classes: np.ndarray

    def lags(self, colours: np.ndarray, count: int) -> np.ndarray:
        """(images, `count` classes): each score less the best. Classes that it never saw get 0, so none is doubted."""
        scores = unit((colours - self.centre) / self.spread) @ self.weight
        lags = np.zeros((len(colours), count), np.float32)
        lags[:, self.classes] = scores - scores.max(axis=1, keepdims=True)
        return lags
