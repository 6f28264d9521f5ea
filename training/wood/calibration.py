"""Fit a classifier, and calibrate it on specimens that it was not shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from timbercube.inference.wood.classifier import Calibration, Classifier, Metric, References, TrainingCollection, clues
from timbercube.inference.wood.heads import Head, ImageRows
from timbercube.training.wood.discriminant import LabelledImages, fit_colour_head, fit_head, fit_metric, fit_references
from timbercube.training.wood.folds import specimen_counts

FAMILIAR_SHARE = 0.92  # of the held-out images
_AT_HOME = (8, 2, 10)  # a first guess at the weights of texture, look and colour


@dataclass(frozen=True)
class HeldOutImages(ImageRows):
    """What a classifier that was not shown these images found in them."""

    clues: np.ndarray
    distances: np.ndarray
    classes: np.ndarray
    specimens: np.ndarray


def fit_classifier(
    images: LabelledImages,
    count: int,
    folds: Sequence[np.ndarray],
    earlier: Classifier | None = None,
    head: Head | None = None,
) -> Classifier:
    """A classifier of `count` classes from all the images, calibrated by leaving out each mask of `folds` in turn.

    It extends `earlier`, if given. A given `head` is kept as it is, and must not have seen the held-out images.
    """
    before = earlier.collections if earlier else ()

    def fit(images: LabelledImages) -> tuple[Head, Metric, list[References]]:
        metric = earlier.metric if earlier else fit_metric(images)
        references = [*(known.references for known in before), fit_references(images, metric)]
        return head or fit_head(references, metric), metric, references

    found, distances = [], []
    for rows in folds:
        training, observed = images[~rows], images.observed[rows]
        fold_head, metric, references = fit(training)
        each = [known.distances(*metric.place(observed), count) for known in references]
        lags = colours.lags(observed.colours, count) if (colours := fit_colour_head(training)) else None
        found.append(clues(fold_head.scores(observed.features, count), each, lags))
        distances.append(each[-1])
    order = np.concatenate([np.flatnonzero(rows) for rows in folds])
    held_out = HeldOutImages(
        np.concatenate(found), np.concatenate(distances), images.classes[order], images.specimens[order]
    )
    calibration = calibrate(held_out, specimen_counts(images.classes, images.specimens, count), head is None)
    cameras = {}
    for camera in sorted(set(images.cameras) - {""}):
        own = images.cameras == camera
        counts = specimen_counts(images.classes[own], images.specimens[own], count)
        cameras[camera] = _with_margins(replace(calibration, specimens=counts), held_out[own[order]])
    final_head, metric, references = fit(images)
    collection = TrainingCollection(references[-1], calibration, cameras, fit_colour_head(images))
    return Classifier(final_head, metric, (*before, collection))


def calibrate(held_out: HeldOutImages, counts: np.ndarray, by_nearness: bool) -> Calibration:
    """`counts` are each class's specimens. Unless `by_nearness`, the head alone decides."""
    rows, others = np.arange(len(held_out.classes)), held_out.clues.shape[2] - 1
    abroad = np.r_[_clue_weights(held_out, np.array([1 / 5])), np.zeros(others)]
    at_home = _clue_weights(held_out, np.array([abroad[0] / 3, *_AT_HOME[:others]])) if by_nearness else abroad
    nearest = held_out.distances[rows, (held_out.clues @ at_home).argmax(axis=1)]
    usual, reach = _familiar_range(nearest[np.isfinite(nearest[:, 0])])
    none = np.empty(0)
    return _with_margins(Calibration(at_home, abroad, usual, reach, none, none, none, counts), held_out)


def _with_margins(calibration: Calibration, held_out: HeldOutImages) -> Calibration:
    log_probabilities, unfamiliarity = calibration.weigh(held_out.clues, held_out.distances)
    margins = log_probabilities[np.arange(len(held_out.classes)), held_out.classes] - log_probabilities.max(axis=1)
    # Only familiar images are ever tested against a declaration, so only they calibrate that test.
    kept = unfamiliarity <= 1
    weights = 1 / np.bincount(held_out.specimens[kept])[held_out.specimens[kept]]
    return replace(calibration, margins=margins[kept], classes=held_out.classes[kept], weights=weights)


def _clue_weights(held_out: HeldOutImages, start: np.ndarray) -> np.ndarray:
    """Weights of the first clues that best predict the labels, and stay near `start` where specimens are few."""
    found, rows = held_out.clues[..., : len(start)], np.arange(len(held_out.classes))
    specimens = len(np.unique(held_out.specimens))
    rivals = np.where(np.arange(found.shape[1]) == held_out.classes[:, None], -np.inf, found @ start).argmax(axis=1)
    # Allow for one error more than was seen, so that a clean sweep does not become certainty.
    doubt = 1 / (specimens + 2)

    def loss(logs: np.ndarray) -> float:
        scores = found @ (start * np.exp(logs))
        scores -= logsumexp(scores, axis=1, keepdims=True)
        fits = (1 - doubt) * scores[rows, held_out.classes].clip(-1e4) + doubt * scores[rows, rivals].clip(-1e4)
        return np.square(logs).sum() / 4 - specimens * fits.mean()

    return start * np.exp(minimize(loss, np.zeros(len(start)), bounds=[(-8, 8)] * len(start)).x)


def _familiar_range(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each distance, and a reach past it that together hold FAMILIAR_SHARE of the images."""
    if not len(distances):
        return np.full(2, -np.inf), np.ones(2)
    usual = np.median(distances, axis=0)
    scale = np.quantile(distances, FAMILIAR_SHARE, axis=0) - usual + 0.02
    limit = np.quantile(((distances - usual) / scale).max(axis=1), FAMILIAR_SHARE, method="higher")
    return usual, scale * max(limit, 1) * (1 + 1e-6)
