"""Test a declared wood against the classes that a specimen's images leave plausible."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np

from timbercube.inference.wood.classifier import Calibration, Judged, TrainingCollection
from timbercube.inference.wood.names import DeclaredWood
from timbercube.inference.wood.shoots import CameraSigns

MIN_SPECIMENS = 2  # of a class, before its spread between specimens is known at all


class Ground(Enum):
    """Why a declared wood has its verdict. All but the first two leave it not assessed."""

    PLAUSIBLE = auto()
    CONTRADICTED = auto()
    INCOMPLETE_ROW = auto()
    NO_IMAGE = auto()
    WOOD_NOT_LEARNED = auto()
    SPECIES_NOT_LEARNED = auto()
    UNKNOWN_CAMERA = auto()
    UNFAMILIAR_IMAGES = auto()
    UNFAMILIAR_SHOOT = auto()
    SMALL_CALIBRATION = auto()
    UNCONFIRMED_CAMERA = auto()
    FEW_OF_THE_WOOD = auto()


@dataclass(frozen=True)
class Finding:
    ground: Ground
    p_value: float = np.nan
    genus_contradicted: bool = False
    plausible: tuple[int, ...] = ()

    @property
    def verdict(self) -> str:
        return {Ground.PLAUSIBLE: "not_rejected", Ground.CONTRADICTED: "rejected"}.get(self.ground, "not_assessed")


def most_favourable(findings: Sequence[Finding]) -> int:
    """Which finding stands for a specimen that is declared as several woods. It is rejected only if all of them are."""
    standing = {Ground.PLAUSIBLE: 2, Ground.CONTRADICTED: 0}
    ranks = [
        (standing.get(each.ground, 1), not each.genus_contradicted, np.nan_to_num(each.p_value)) for each in findings
    ]
    return ranks.index(max(ranks))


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
    lowest_p: np.ndarray  # that the image's calibration could give
    familiar: np.ndarray
    cameras: CameraSigns

    @classmethod
    def of(cls, judged: Judged, collections: Sequence[TrainingCollection], cameras: CameraSigns) -> "DeclaredEvidence":
        shape = judged.log_probabilities.shape
        p, testable, lowest_p = np.ones(shape), np.zeros(shape, bool), np.ones(shape[0])
        familiar = judged.familiar
        for camera, own in _rows_of_each(cameras.names):
            for number, collection in enumerate(collections):
                rows, calibration = own[judged.collection[own] == number], collection.calibration_for(camera)
                if calibration is None:
                    # It resembles what some other camera saw, which says nothing of this one.
                    familiar[rows] = False
                    continue
                p[rows] = p_values(judged.log_probabilities[rows], calibration)
                testable[rows, : len(calibration.specimens)] = calibration.specimens >= MIN_SPECIMENS
                lowest_p[rows] = 1 / (1 + calibration.weights.sum())
        return cls(p, testable, lowest_p, familiar, cameras)

    def assess(self, meaning: DeclaredWood, rows: np.ndarray, alpha: float) -> Finding:
        """The verdict on the specimen with these images. A wood is rejected only if every image rejects it."""
        if not len(rows):
            return Finding(Ground.NO_IMAGE)
        if not meaning.genus_classes:
            return Finding(Ground.WOOD_NOT_LEARNED)
        if not self.cameras.known[rows].all():
            return Finding(Ground.UNKNOWN_CAMERA)
        if self.familiar[rows].mean() <= 0.5:
            return Finding(Ground.UNFAMILIAR_IMAGES)
        if (self.familiar[rows] & self.cameras.shoot_familiar[rows]).mean() <= 0.5:
            return Finding(Ground.UNFAMILIAR_SHOOT)
        p, testable = self.p[rows].max(axis=0), self.testable[rows].min(axis=0)
        classes, genus = list(meaning.classes), list(meaning.genus_classes)
        p_value = p[classes or genus].max()
        finding = partial(Finding, p_value=p_value, plausible=tuple(np.flatnonzero(p > alpha).tolist()))
        if not classes:
            return finding(Ground.SPECIES_NOT_LEARNED)
        # Where no rejection was possible, passing is no evidence either, unless the declared wood is the best fit.
        best_fit = p_value > 1 - 1e-9 and self.lowest_p[rows].max() < 1
        if self.lowest_p[rows].max() > alpha and not best_fit:
            return finding(Ground.SMALL_CALIBRATION)
        if not self.cameras.confirmed[rows].all() and not best_fit:
            return finding(Ground.UNCONFIRMED_CAMERA)
        if p_value > alpha:
            return finding(Ground.PLAUSIBLE)
        if not testable[classes].all():
            return finding(Ground.FEW_OF_THE_WOOD)
        return finding(Ground.CONTRADICTED, genus_contradicted=bool(p[genus].max() <= alpha and testable[genus].all()))


def _rows_of_each(names: np.ndarray) -> list[tuple[str, np.ndarray]]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    return [(name, np.array(own)) for name, own in rows.items()]
