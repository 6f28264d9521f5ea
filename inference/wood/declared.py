"""Test a declared wood against the classes that a specimen's images leave plausible."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from timbercube.inference.wood.classifier import Calibration, Judged
from timbercube.inference.wood.names import Meaning

MIN_SPECIMENS = 2  # of a class, before its spread between specimens is known at all


@dataclass(frozen=True)
class Finding:
    verdict: str
    reason: str
    p_value: float = np.nan
    genus_contradicted: bool = False
    plausible: tuple[int, ...] = ()


def p_values(log_probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
    """(images, classes): the share of held-out specimens whose true class trailed the best one as far.

    The best class gets 1. A class that is often mistaken is ranked among its own specimens too, and keeps the larger.
    """
    margins = log_probabilities - log_probabilities.max(axis=1, keepdims=True)
    weights = calibration.weights
    p = (1 + _weight_below(margins, calibration.margins, weights)) / (1 + weights.sum())
    for wood in np.unique(calibration.classes):
        own = calibration.classes == wood
        share = _weight_below(margins[:, wood], calibration.margins[own], weights[own]) / weights[own].sum()
        p[:, wood] = np.maximum(p[:, wood], share)
    return p.clip(max=1)


def _weight_below(margins: np.ndarray, held_out: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = held_out.argsort()
    return np.r_[0, weights[order].cumsum()][np.searchsorted(held_out[order], margins, side="right")]


@dataclass(frozen=True)
class DeclaredEvidence:
    """For each image and class, its p-value and whether that may reject it."""

    p: np.ndarray
    # A wood that was never seen through this image's camera would look implausible for that reason alone.
    testable: np.ndarray
    familiar: np.ndarray
    lowest_p: np.ndarray  # that the image's calibration could give

    @classmethod
    def of(cls, judged: Judged, calibrations: Sequence[Calibration]) -> "DeclaredEvidence":
        p, testable = np.ones(judged.log_probabilities.shape), np.zeros(judged.log_probabilities.shape, bool)
        for number, calibration in enumerate(calibrations):
            rows = judged.collection == number
            p[rows] = p_values(judged.log_probabilities[rows], calibration)
            testable[rows, : len(calibration.specimens)] = calibration.specimens >= MIN_SPECIMENS
        lowest = np.array([1 / (1 + calibration.weights.sum()) for calibration in calibrations])
        return cls(p, testable, judged.familiar, lowest[judged.collection])

    def assess(self, meaning: Meaning, rows: np.ndarray, alpha: float) -> Finding:
        """The verdict on the specimen with these images. A wood is rejected only if every image rejects it."""
        if not len(rows):
            return Finding("not_assessed", "No readable image has this sample id.")
        if not meaning.genus_classes:
            return Finding("not_assessed", "The model never learned this wood.")
        if self.familiar[rows].mean() <= 0.5:
            return Finding("not_assessed", "The images are unlike those that the model learned from.")
        p, testable = self.p[rows].max(axis=0), self.testable[rows].min(axis=0)
        classes, genus = list(meaning.classes), list(meaning.genus_classes)
        p_value = p[classes or genus].max()
        finding = partial(Finding, p_value=p_value, plausible=tuple(np.flatnonzero(p > alpha).tolist()))
        scope = " Only the genus was tested." if meaning.level == "genus" else ""
        if not classes:
            return finding("not_assessed", "The model never learned this species. The p-value is for its relatives.")
        if p_value < 1 - 1e-9 and self.lowest_p[rows].max() > alpha:
            return finding("not_assessed", f"The model was calibrated on too few specimens to reject at {alpha:g}.")
        if p_value > alpha:
            return finding("not_rejected", f"The declared wood is plausible.{scope}")
        if not testable[classes].all():
            return finding("not_assessed", "The model has too few specimens of this wood from a camera like this.")
        contradicted = bool(p[genus].max() <= alpha and testable[genus].all())
        return finding("rejected", f"No image fits the declared wood.{scope}", genus_contradicted=contradicted)
