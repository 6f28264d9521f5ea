"""Which analytes are worth measuring, judged on the folds that a model keeps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.inference.origin.fit.calibration import calibratable, held_out_scores
from timbercube.inference.origin.fit.model import BY_SITE
from timbercube.inference.origin.fit.panel import Panels
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, REJECTED
from timbercube.training.origin.fold_claims import site_folds

MOST_ROWS = 1000


@dataclass(frozen=True)
class PanelStep:
    """`columns` are in the order they were added. `power` is the share of false plots rejected."""

    columns: list[int]
    power: float
    false_alarms: float


def growing_panels(panels: Panels, grid: Grid, reach_km: float) -> Iterator[PanelStep]:
    """Add one analyte at a time: the one that most raises held-out samples' evidence for their true places.

    Evidence is smoother than power, so choosing on it picks up less of the folds' luck.
    """
    model, held_out, folds = panels.model, panels.model.held_out, site_folds(panels, grid, reach_km)
    everything = np.arange(held_out.values.shape[1])
    columns, rows = calibratable(held_out, everything)
    rows = np.random.default_rng(0).permutation(rows[held_out.kind[rows] == BY_SITE])[:MOST_ROWS]
    chosen: list[int] = []
    while len(rows) and len(chosen) < len(columns):
        left = np.setdiff1d(columns, chosen).tolist()
        chosen.append(max(left, key=lambda each: held_out_scores(model, np.sort([*chosen, each]), rows).mean()))
        found = [fold.test(np.isin(everything, chosen)) for fold in folds]
        true = np.concatenate([each.true for each in found])
        false = np.concatenate([each.false[each.is_false] for each in found])
        if len(false) and (assessed := true != NOT_ASSESSED).any():
            yield PanelStep(chosen.copy(), (false == REJECTED).mean(), (true[assessed] == REJECTED).mean())
