"""Turn a lot's evidence into a p-value, by its rank among groups of neighbouring held-out reference samples."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.cube.sphere import to_xyz
from timbercube.inference.origin.constants import DAY_ERROR, LEAST_CORRELATION, MIN_SITES
from timbercube.inference.origin.fit import calibration
from timbercube.inference.origin.fit.evidence import Evidence
from timbercube.inference.origin.fit.independence import Likeness, effective_count, likeness_of
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.shipments.joint_fit import lot_evidence, shared_place

# Enough groups to place a 5% tail in every position. It bounds the time that a large reference takes.
_GROUPS_A_FOLD = 150


@dataclass(frozen=True)
class LotScale:
    """The ranks of groups of one size, and the mean log of how many of their samples count as independent."""

    by_position: list[calibration.Scale]
    log_independent: float


@lru_cache(256)
def lot_scale(panel: Panel, size: int) -> LotScale | None:
    """None if the reference is too small to give groups of this size."""
    model, rows, rng = panel.model, panel.calibrated.rows, np.random.default_rng(0)
    xyz = to_xyz(model.reference.lon, model.reference.lat)[model.held_out.row[rows]]
    found, by_fold = [], panel.panels.fold_evidence(tuple(panel.columns.tolist()))
    for mine in groups(model.held_out.fold[rows]):
        if len(mine) >= size:
            members = mine[_neighbours(xyz[mine], size, rng)]
            evidence = by_fold[model.held_out.fold[rows[mine[0]]]]
            found.append((rows[members[:, 0]], *_as_lots(panel, evidence, members, likeness_of(panel.panels), rng)))
    if not found:
        return None
    first, scores, independent = map(np.concatenate, zip(*found, strict=True))
    if len(np.unique(model.held_out.site[first])) < MIN_SITES:
        return None
    return LotScale(calibration.ranks_by_position(model, scores, first), float(np.log(independent).mean()))


def _neighbours(xyz: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Over (group, member): some of the points, each followed by the nearest others."""
    first = rng.permutation(len(xyz))[:_GROUPS_A_FOLD]
    # Samples at one point are drawn at random, by a jitter of a few metres.
    squared_km = sum((axis[first, None] - axis) ** 2 for axis in xyz.T) + 1e-5 * rng.random((len(first), len(xyz)))
    squared_km[np.arange(len(first)), first] = -1
    return np.argpartition(squared_km, [0, size - 1], axis=1)[:, :size]


def _as_lots(
    panel: Panel, evidence: Evidence, members: np.ndarray, likeness: Likeness, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's evidence at its true places, as if a lab had measured it on one day, and its independent samples."""
    held_out, rows, size = panel.model.held_out, panel.calibrated.rows[members], members.shape[1]
    truth, lots = held_out.truth[rows.ravel()], Ragged.in_turn(np.full(len(members), size))
    mean, sd = (panel.likelihood.own(each) for each in (truth.mean, truth.sd))
    of_the_day = DAY_ERROR * sd[::size] * rng.standard_normal(sd[::size].shape, np.float32)
    values = panel.calibrated.values[members.ravel()] + of_the_day[lots.owners]

    site = held_out.site[rows]
    of_one_site = ((site[:, :, None] == site[:, None]).sum(axis=(1, 2)) - size) / (size * (size - 1))
    least = LEAST_CORRELATION + of_one_site * (likeness.within_stand - LEAST_CORRELATION)
    shared = np.maximum(likeness.correlation(values - mean, lots, panel.columns), least)
    independent = effective_count(lots.counts, shared)

    at_truth, at_anchors = evidence.likelihood.paired(values, truth), evidence.anchors(values)
    baseline = evidence.baseline(values, at_anchors)
    everywhere = np.column_stack([at_anchors, baseline.off_map_evidence + baseline.level])
    elsewhere = shared_place(everywhere.reshape(*members.shape, -1), independent, evidence)
    together = independent * lots.sum(at_truth) / size - elsewhere
    return lot_evidence(together, lots, at_truth - baseline.level), independent
