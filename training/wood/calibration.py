"""Fit a classifier, and calibrate it on specimens that it was not shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from timbercube.inference.wood.classifier import Calibration, Classifier, Metric, References, TrainingCollection, clues
from timbercube.inference.wood.heads import Head, ImageRows
from timbercube.training.wood.discriminant import Lessons, fit_colour_head, fit_head, fit_metric, fit_references
from timbercube.training.wood.folds import specimen_counts

FAMILIAR_SHARE = 0.92  # of the held-out images
_AT_HOME = (8, 2, 10)  # a first guess at the weights of texture, look and colour


@dataclass(frozen=True)
class HeldOutVotes(ImageRows):
    """Held-out images."""

    clues: np.ndarray
    distances: np.ndarray
    classes: np.ndarray
    specimens: np.ndarray


def fit_classifier(
    lessons: Lessons,
    count: int,
    held_out: Sequence[np.ndarray],
    earlier: Classifier | None = None,
    head: Head | None = None,
) -> Classifier:
    """A classifier of `count` classes from all the lessons, calibrated by leaving out each `held_out` mask in turn.

    It extends `earlier`, if given. A given `head` is kept as it is, and must not have seen the held-out images.
    """
    before = earlier.collections if earlier else ()

    def fit(lessons: Lessons) -> tuple[Head, Metric, list[References]]:
        metric = earlier.metric if earlier else fit_metric(lessons)
        references = [*(known.references for known in before), fit_references(lessons, metric)]
        return head or fit_head(references, metric), metric, references

    found, distances = [], []
    for rows in held_out:
        taught, observed = lessons[~rows], lessons.observed[rows]
        fold_head, metric, references = fit(taught)
        each = [known.distances(*metric.place(observed), count) for known in references]
        lags = colours.lags(observed.colours, count) if (colours := fit_colour_head(taught)) else None
        found.append(clues(fold_head.scores(observed.features, count), each, lags))
        distances.append(each[-1])
    order = np.concatenate([np.flatnonzero(rows) for rows in held_out])
    trial = HeldOutVotes(
        np.concatenate(found), np.concatenate(distances), lessons.classes[order], lessons.specimens[order]
    )
    calibration = calibrate(trial, specimen_counts(lessons.classes, lessons.specimens, count), head is None)
    cameras = {}
    for camera in sorted(set(lessons.cameras) - {""}):
        own = lessons.cameras == camera
        counts = specimen_counts(lessons.classes[own], lessons.specimens[own], count)
        cameras[camera] = _with_margins(replace(calibration, specimens=counts), trial[own[order]])
    final_head, metric, references = fit(lessons)
    collection = TrainingCollection(references[-1], calibration, cameras, fit_colour_head(lessons))
    return Classifier(final_head, metric, (*before, collection))


def calibrate(trial: HeldOutVotes, counts: np.ndarray, by_nearness: bool) -> Calibration:
    """`counts` are each class's specimens. Unless `by_nearness`, the head alone decides."""
    rows, others = np.arange(len(trial.classes)), trial.clues.shape[2] - 1
    abroad = np.r_[_clue_weights(trial, np.array([1 / 5])), np.zeros(others)]
    at_home = _clue_weights(trial, np.array([abroad[0] / 3, *_AT_HOME[:others]])) if by_nearness else abroad
    nearest = trial.distances[rows, (trial.clues @ at_home).argmax(axis=1)]
    usual, reach = _familiar_range(nearest[np.isfinite(nearest[:, 0])])
    none = np.empty(0)
    return _with_margins(Calibration(at_home, abroad, usual, reach, none, none, none, counts), trial)


def _with_margins(calibration: Calibration, trial: HeldOutVotes) -> Calibration:
    log_probabilities, strangeness = calibration.weigh(trial.clues, trial.distances)
    margins = log_probabilities[np.arange(len(trial.classes)), trial.classes] - log_probabilities.max(axis=1)
    # Only familiar images are ever tested against a declaration, so only they calibrate that test.
    kept = strangeness <= 1
    weights = 1 / np.bincount(trial.specimens[kept])[trial.specimens[kept]]
    return replace(calibration, margins=margins[kept], classes=trial.classes[kept], weights=weights)


def _clue_weights(trial: HeldOutVotes, start: np.ndarray) -> np.ndarray:
    """Weights of the first clues that best predict the labels, and stay near `start` where specimens are few."""
    found, rows = trial.clues[..., : len(start)], np.arange(len(trial.classes))
    specimens = len(np.unique(trial.specimens))
    rivals = np.where(np.arange(found.shape[1]) == trial.classes[:, None], -np.inf, found @ start).argmax(axis=1)
    # Allow for one error more than was seen, so that a clean sweep does not become certainty.
    doubt = 1 / (specimens + 2)

    def loss(logs: np.ndarray) -> float:
        scores = found @ (start * np.exp(logs))
        scores -= logsumexp(scores, axis=1, keepdims=True)
        fits = (1 - doubt) * scores[rows, trial.classes].clip(-1e4) + doubt * scores[rows, rivals].clip(-1e4)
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
