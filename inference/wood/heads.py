"""What a network sees in some images, and the heads that turn it into scores of (images, classes)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

NEIGHBOURS = 5


class ImageRows:
    """A dataclass whose every field has a row for each image."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(field[rows] for field in vars(self).values()))


@dataclass(frozen=True)
class Observed(ImageRows):
    features: np.ndarray  # (images, views, features)
    looks: np.ndarray  # (images, numbers): colour and sharpness
    colours: np.ndarray  # (images, features) for a `ColourHead`; no features where the model has none


@dataclass(frozen=True)
class LinearHead:
    """The published network's output layer."""

    weight: np.ndarray  # (features, classes)
    bias: np.ndarray

    def scores(self, features: np.ndarray, classes: int) -> np.ndarray:
        return features.mean(axis=1) @ self.weight + self.bias


@dataclass(frozen=True)
class NeighbourHead:
    """Likeness, in percent, to a class's nearest training images, each at whichever magnification suits a view."""

    centre: np.ndarray
    projection: np.ndarray  # (features, directions that tell classes and magnifications apart)
    exemplars: np.ndarray  # (training images, zoom bands, directions), as unit vectors
    owners: np.ndarray

    def scores(self, features: np.ndarray, classes: int) -> np.ndarray:
        """A class without exemplars scores minus infinity."""
        images, views, width = features.shape
        directions = unit((features.reshape(-1, width) - self.centre) @ self.projection)
        scores = np.full((images, classes), -np.inf, np.float32)
        for wood in np.unique(self.owners):
            bands = self.exemplars[self.owners == wood].transpose(1, 2, 0)
            likeness = (directions @ bands).max(axis=0).reshape(images, views, -1).mean(axis=1)
            scores[:, wood] = 100 * np.sort(likeness)[:, -NEIGHBOURS:].mean(axis=1)
        return scores


Head = LinearHead | NeighbourHead


@dataclass(frozen=True)
class ColourHead:
    """A second opinion for an adapted camera: a linear score for each of the `classes` that it photographed.

    A tuned network crosses cameras by ignoring colour, size and focus. But through one camera those tell woods apart.
    """

    centre: np.ndarray
    spread: np.ndarray
    weight: np.ndarray  # (the untuned network's features, its classes)
    classes: np.ndarray

    def lags(self, colours: np.ndarray, count: int) -> np.ndarray:
        """(images, `count` classes): each score less the best. Classes that it never saw get 0, so none is doubted."""
        scores = unit((colours - self.centre) / self.spread) @ self.weight
        lags = np.zeros((len(colours), count), np.float32)
        lags[:, self.classes] = scores - scores.max(axis=1, keepdims=True)
        return lags


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
