"""What a camera still needs to be shown, before a model can be relied on through it."""

import math

import numpy as np

from timbercube.inference.wood.classifier import Calibration

SPECIMENS_A_WOOD = 5
# The familiar held-out specimens that a test at alpha 0.05 needs, and a few more, since not all will be familiar.
NEEDED_IN_ALL = 19
WANTED_IN_ALL = 25
# A wood that is named rightly less often than this, when held out, needs another SPECIMENS_A_WOOD.
MIN_RECOGNISED = 0.7


def specimens_a_wood(woods: int) -> int:
    """For a camera that a model of this many woods has never seen."""
    return max(SPECIMENS_A_WOOD, math.ceil(WANTED_IN_ALL / woods))


def recognised(calibration: Calibration) -> np.ndarray:
    """Of each wood's familiar held-out specimens, the share that was named rightly. NaN where there is none."""
    count = len(calibration.specimens)
    right = np.bincount(calibration.classes, calibration.weights * (calibration.margins == 0), count)
    tried = np.bincount(calibration.classes, calibration.weights, count)
    return np.divide(right, tried, out=np.full(count, np.nan), where=tried > 0)


def more_specimens(calibration: Calibration) -> np.ndarray:
    """How many more of each wood to photograph."""
    more = (SPECIMENS_A_WOOD - calibration.specimens).clip(0)
    more[(more == 0) & (recognised(calibration) < MIN_RECOGNISED)] = SPECIMENS_A_WOOD
    calibrated = round(calibration.weights.sum())
    if calibrated < NEEDED_IN_ALL:
        for _ in range(WANTED_IN_ALL - calibrated - more.sum()):
            more[(calibration.specimens + more).argmin()] += 1
    return more
