"""What a camera still needs to be shown, before a model can be relied on through it."""

import numpy as np
import pandas as pd

from timbercube.inference.wood.cameras import SPECIMENS_A_WOOD, WANTED_IN_ALL
from timbercube.inference.wood.classifier import Calibration
from timbercube.inference.wood.model import WoodModel

NEEDED_IN_ALL = 19  # familiar held-out specimens, for a test at alpha 0.05
# A wood that is named rightly less often than this, when held out, needs another SPECIMENS_A_WOOD.
MIN_RECOGNISED = 0.7


def wanted_table(model: WoodModel) -> pd.DataFrame:
    """A row for each wood and each camera of the latest collection. The camera is "" if none was named."""
    latest, tables = model.classifier.collections[-1], []
    for camera, calibration in (latest.cameras or {"": latest.calibration}).items():
        table = pd.DataFrame({"camera": camera, "wood": model.classes, "specimens": calibration.specimens})
        tables.append(table.assign(recognised=recognised(calibration).round(2), more=more_specimens(calibration)))
    return pd.concat(tables, ignore_index=True)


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
