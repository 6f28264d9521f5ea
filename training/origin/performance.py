"""How a genus's model does on the sites that its folds held out."""

from typing import Any

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.inference.origin.fit.model import GenusModel
from timbercube.inference.origin.fit.panel import Panels
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, REJECTED
from timbercube.inference.origin.whereabouts.locating import SpatialMedian
from timbercube.training.origin.cross_validation import mean_interval, rate_interval
from timbercube.training.origin.fold_claims import FoldClaims, site_folds


def error_rates(model: GenusModel, grid: Grid, reach_km: float) -> dict[str, Any]:
    """The figures of a genus's summary: `false_alarms`, `missed` and `error_km`, each with its 95% `*_interval`.

    False alarms count among the true plots that were assessed, which number `held_out_samples`. A false plot that is
    not assessed counts as missed. A figure that nothing could be counted for is None.
    """
    by_site = np.zeros((6, model.reference.site.max() + 1))
    for fold in site_folds(Panels(model), grid, reach_km):
        found, error_km = fold.test(), _location_errors(fold, grid)
        misses = ((found.false != REJECTED) & found.is_false).sum(axis=1)
        counts = [found.true == REJECTED, found.true != NOT_ASSESSED, misses, found.is_false.sum(axis=1)]
        np.add.at(
            by_site.T,
            model.held_out.site[fold.rows],
            np.column_stack([*counts, np.nan_to_num(error_km), error_km >= 0]),
        )
    figures = {"false_alarms": rate_interval(*by_site[:2]), "missed": rate_interval(*by_site[2:4])}
    figures["error_km"] = mean_interval(*by_site[4:])
    summary: dict[str, Any] = {"held_out_samples": int(by_site[1].sum())}
    for name, (figure, *interval) in figures.items():
        summary[name] = float(figure) if np.isfinite(figure) and summary["held_out_samples"] else None
        summary[f"{name}_interval"] = np.maximum(interval, 0).tolist() if np.isfinite(interval).all() else None
    return summary


def _location_errors(fold: FoldClaims, grid: Grid) -> np.ndarray:
    """How far each sample is placed from where it grew, with the anchors standing for the map. NaN if it is not."""
    model, errors = fold.panels.model, np.full(len(fold.rows), np.nan)
    anchor_xyz = to_xyz(*grid.centres(model.anchors.cell))
    true_xyz = to_xyz(model.reference.lon, model.reference.lat)[model.held_out.row[fold.rows]]
    order = SpatialMedian.arrange(anchor_xyz)
    median = SpatialMedian(anchor_xyz[order], model.anchors.weight[order])
    for panel, rows in fold.panels.split(fold.values):
        density = panel.evidence.anchors(panel.modelled(fold.values[rows]))
        likelihood = np.exp(density - density.max(axis=1, keepdims=True))[:, order]
        best = anchor_xyz[density.argmax(axis=1)] if model.published else median.estimate(median.summarise(likelihood))
        best = best * (np.linalg.norm(true_xyz[0]) / np.linalg.norm(best, axis=1, keepdims=True))
        errors[rows] = distance_km(best, true_xyz[rows])
    return errors
