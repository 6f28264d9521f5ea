"""Test a declared wood against the classes that a specimen's images leave plausible."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from timbercube.inference.wood.cameras import CameraSigns
from timbercube.inference.wood.classifier import Calibration, Judged, TrainingCollection
from timbercube.inference.wood.names import DeclaredWood

MIN_SPECIMENS = 2  # of a class, before its spread between specimens is known at all


class WoodReason(Enum):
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
class WoodVerdict:
    reason: WoodReason
    p_value: float = np.nan
    level: str = ""  # what the p-value tests: "species" or "genus"
    genus_contradicted: bool = False
    plausible: tuple[int, ...] = ()

    @property
    def verdict(self) -> str:
        assessed = {WoodReason.PLAUSIBLE: "not_rejected", WoodReason.CONTRADICTED: "rejected"}
        return assessed.get(self.reason, "not_assessed")


def most_favourable_first(verdicts: ArrayLike, genus_contradicted: ArrayLike, p_values: ArrayLike) -> np.ndarray:
    """The order of some findings. The first stands for a specimen that is declared as several woods."""
    named, strength = np.asarray(verdicts, str), -np.nan_to_num(p_values)
    return np.lexsort((strength, np.asarray(genus_contradicted), named == "rejected", named != "not_rejected"))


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
        images = pd.DataFrame({"camera": cameras.names, "collection": judged.collection})
        for (camera, number), rows in images.groupby(["camera", "collection"]).indices.items():
            if calibration := collections[number].calibration_for(camera):
                p[rows] = p_values(judged.log_probabilities[rows], calibration)
                testable[rows, : len(calibration.specimens)] = calibration.specimens >= MIN_SPECIMENS
                lowest_p[rows] = 1 / (1 + calibration.weights.sum())
        return cls(p, testable, lowest_p, judged.familiar, cameras)

    def assess_any(self, meanings: Sequence[DeclaredWood], rows: np.ndarray, alpha: float) -> WoodVerdict:
        """The verdict on a specimen that may be any of these woods. It is rejected only if all of them are."""
        findings = [self.assess(meaning, rows, alpha) for meaning in meanings]
        columns = zip(*((each.verdict, each.genus_contradicted, each.p_value) for each in findings), strict=True)
        return findings[most_favourable_first(*columns)[0]]

    def assess(self, meaning: DeclaredWood, rows: np.ndarray, alpha: float) -> WoodVerdict:
        """The verdict on the specimen with these images. A wood is rejected only if every image rejects it."""
        if not len(rows):
            return WoodVerdict(WoodReason.NO_IMAGE)
        if not meaning.genus_classes:
            return WoodVerdict(WoodReason.WOOD_NOT_LEARNED)
        if not self.cameras.known[rows].all():
            return WoodVerdict(WoodReason.UNKNOWN_CAMERA)
        if self.familiar[rows].mean() <= 0.5:
            return WoodVerdict(WoodReason.UNFAMILIAR_IMAGES)
        if (self.familiar[rows] & self.cameras.shoot_familiar[rows]).mean() <= 0.5:
            return WoodVerdict(WoodReason.UNFAMILIAR_SHOOT)
        p, testable = self.p[rows].max(axis=0), self.testable[rows].min(axis=0)
        classes, genus = list(meaning.classes), list(meaning.genus_classes)
        p_value = p[classes or genus].max()
        plausible = tuple(np.flatnonzero(p > alpha).tolist())
        finding = partial(WoodVerdict, p_value=p_value, level=meaning.level, plausible=plausible)
        if not classes:
            return finding(WoodReason.SPECIES_NOT_LEARNED)
        # Where no rejection was possible, passing is no evidence either, unless the declared wood is the best fit.
        best_fit = p_value > 1 - 1e-9 and self.lowest_p[rows].max() < 1
        if self.lowest_p[rows].max() > alpha and not best_fit:
            return finding(WoodReason.SMALL_CALIBRATION)
        if not self.cameras.confirmed[rows].all():
            return finding(WoodReason.UNCONFIRMED_CAMERA)
        if p_value > alpha:
            return finding(WoodReason.PLAUSIBLE)
        if not testable[classes].all():
            return finding(WoodReason.FEW_OF_THE_WOOD)
        whole_genus = bool(p[genus].max() <= alpha and testable[genus].all())
        return finding(WoodReason.CONTRADICTED, genus_contradicted=whole_genus)
