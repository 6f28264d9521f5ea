"""The field recipe's head: nearest neighbours along the linear discriminants of augmented views.

Whatever the augmentation changes counts as spread within a class, so the head learns to ignore it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from timbercube.inference.wood.classifier import Metric, References
from timbercube.inference.wood.heads import ColourHead, ImageRows, NeighbourHead, Observed, unit

ZOOM_BANDS = 4  # each training image is remembered at this many magnifications
SHRINKAGE = 0.25
MAX_REFERENCES = 150  # of a class
RIDGE = 0.1  # of the colour head, whose inputs are unit vectors
# The colour head learns each image upright and at these angles, or it would reject a wood whose block was turned.
COLOUR_TURNS = (45, 90, 135)


@dataclass(frozen=True)
class LabelledImages(ImageRows):
    """Labelled images, as a network saw them."""

    observed: Observed
    augmented: np.ndarray  # (images, zoom bands, views, features)
    turned_colours: np.ndarray  # (images, angles, features); no angles where there is to be no colour head
    classes: np.ndarray
    specimens: np.ndarray
    cameras: np.ndarray  # names, with "" for none


def fit_metric(images: LabelledImages) -> Metric:
    width, woods = images.augmented.shape[-1], np.unique(images.classes)
    views = images.augmented.reshape(-1, width)
    centre, spread = _centre_and_spread(views)
    scatter, look_variance = np.zeros((width, width)), np.zeros(images.observed.looks.shape[1])
    for wood in woods:
        rows = images.classes == wood
        own = images.augmented[rows]
        residuals = ((own - own.mean(axis=(0, 2), keepdims=True)) / spread).reshape(-1, width)
        scatter += residuals.T @ residuals / len(residuals) / len(woods)
        look_variance += images.observed.looks[rows].var(axis=0) / len(woods)
    scatter = (1 - SHRINKAGE) * scatter + SHRINKAGE * (np.trace(scatter) / width + 1e-6) * np.eye(width)
    whitener = np.linalg.inv(np.linalg.cholesky(scatter)).T / spread[:, None]
    return Metric(centre, whitener.astype(np.float32), (np.sqrt(look_variance) + 0.02).astype(np.float32))


def fit_references(images: LabelledImages, metric: Metric) -> References:
    members = (np.flatnonzero(images.classes == wood) for wood in np.unique(images.classes))
    kept = images[np.concatenate([rows[:: -(-len(rows) // MAX_REFERENCES)] for rows in members])]
    return References(*metric.place(kept.observed), kept.classes, kept.augmented.mean(axis=2).astype(np.float16))


def fit_head(collections: Sequence[References], metric: Metric) -> NeighbourHead:
    """Compare images only in the directions that the means of classes, zoom bands and collections span."""
    means = [
        known.zoomed[known.classes == wood].mean(axis=0, dtype=np.float32)
        for known in collections
        for wood in np.unique(known.classes)
    ]
    projection = metric.whitener @ orth(metric.whiten(np.concatenate(means)).T, 1e-3)
    bands = max(known.zoomed.shape[1] for known in collections)
    # The published recipe's own collection has one band.
    zoomed = np.concatenate([known.zoomed.repeat(bands // known.zoomed.shape[1], axis=1) for known in collections])
    exemplars = unit((zoomed - metric.centre).reshape(-1, len(projection)) @ projection).reshape(len(zoomed), bands, -1)
    return NeighbourHead(metric.centre, projection, exemplars, np.concatenate([known.classes for known in collections]))


def fit_colour_head(images: LabelledImages) -> ColourHead | None:
    """Ridge regression on the labels, with every class weighing the same. None if no colours were observed."""
    turns = images.turned_colours.shape[1]
    if not turns:
        return None
    colours = images.turned_colours.reshape(-1, images.turned_colours.shape[2])
    classes, label, counts = np.unique(images.classes.repeat(turns), return_inverse=True, return_counts=True)
    centre, spread = _centre_and_spread(colours)
    directions = unit((colours - centre) / spread)
    weighted = directions.T * (counts.mean() / counts[label] / turns).astype(np.float32)
    gram = weighted @ directions + RIDGE * np.eye(len(centre))
    weight = np.linalg.solve(gram, weighted @ np.eye(len(classes), dtype=np.float32)[label])
    return ColourHead(centre, spread, weight.astype(np.float32), classes)


def _centre_and_spread(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column. The spread has a floor, so that a feature that hardly varies is not blown up."""
    spread = features.std(axis=0)
    spread += 0.05 * spread.mean() + 1e-6
    return features.mean(axis=0), spread
