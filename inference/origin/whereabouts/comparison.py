"""Is the wood from A or from B? The ratio of its average likelihoods in the two, calibrated on held-out sites."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.inference.origin.fit.calibration import fold_evidence
from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.fit.panel import Cells, Panel
from timbercube.inference.origin.testing.verdicts import shown
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL

# Evenly spaced cells give a large region's average as well as all of them do.
_MOST_CELLS = 3000
# Each trial sets a held-out sample's true region against a false one.
_TRIALS = 4000
# A false region is drawn from this many places whose distance is most like that between A and B.
_RIVALS = 30
# Calibration may weaken a ratio as much as it must, and strengthen it a little.
_SLOPES = np.linspace(0, 1.25, 51)
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Side:
    """The mapped cells of A or B. `weight` is by area and sums to 1, so a larger region gains nothing by its size."""

    cells: Cells
    weight: np.ndarray
    area_km2: float
    middle: np.ndarray

    @classmethod
    def of(cls, grid: Grid, cells: Cells, area_km2: np.ndarray) -> Self:
        middle = np.average(to_xyz(*grid.centres(cells.id)), axis=0, weights=area_km2)
        some = np.unique(np.linspace(0, len(area_km2) - 1, _MOST_CELLS).astype(int))
        return cls(cells[some], (area_km2[some] / area_km2[some].sum()).astype(np.float32), area_km2.sum(), middle)


@dataclass(frozen=True)
class Compared:
    """For each sample: its calibrated ratio, positive for A, and the p-value of its best cell on each side."""

    log10_ratio: np.ndarray
    p_value_a: np.ndarray
    p_value_b: np.ndarray


class Comparison:
    """Compares samples on one panel's analytes.

    Few reference sites may lie in A and B themselves, so every held-out sample is tried instead: in a region of A's or
    B's size around its true place, against one of the other's size that lies as far off as B does from A. Those trials
    give the `slope` that makes the ratios mean what they say. No ratio exceeds the number of sites, `10 ** cap`.
    """

    def __init__(self, panel: Panel, grid: Grid, mapped_km2: float, a: Side, b: Side) -> None:
        self._panel, self._sides = panel, (a, b)
        self._fields = [Field(panel.likelihood, side.cells.surface) for side in self._sides]
        for_truth, site = _trials(panel, grid, (a.area_km2 / mapped_km2, b.area_km2 / mapped_km2), _apart_km(a, b))
        _, site, tried = np.unique(site, return_inverse=True, return_counts=True)
        self.sites, self._weight = len(tried), 1 / tried[site] / max(len(tried), 1)
        self.cap = math.log10(max(self.sites, 1))
        candidates = np.clip(_SLOPES[:, None] * for_truth, -self.cap, self.cap)
        self.slope = float(_SLOPES[(np.log1p(10**-candidates) @ self._weight).argmin()])
        self._for_truth = self._calibrated(for_truth)

    def compare(self, values: np.ndarray) -> Compared:
        """`values` are over the genus's analytes, in the lab's units."""
        modelled = self._panel.modelled(values)
        average, p_value = np.empty((2, 2, len(values)))
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            level = self._panel.evidence.baseline(modelled[rows]).level
            for index, (side, field) in enumerate(zip(self._sides, self._fields, strict=True)):
                density = field(modelled[rows])
                average[index, rows] = _log10_average(density, side.weight)
                p_value[index, rows] = self._best_p_value(density, level, side.cells)
        return Compared(self._calibrated(average[0] - average[1]), *p_value)

    def misleading(self, log10_ratio: np.ndarray) -> np.ndarray:
        """How often held-out wood got a ratio at least this strong for the side that it is not from.

        One site more is counted against the test, so that the share is never zero.
        """
        order = np.argsort(self._for_truth)
        below = np.append(0, np.cumsum(self._weight[order]))
        share = below[np.searchsorted(self._for_truth[order], 1e-6 - np.abs(log10_ratio), "right")]
        return (share * self.sites + 1) / (self.sites + 1)

    def _calibrated(self, log10_ratio: np.ndarray) -> np.ndarray:
        return np.clip(self.slope * log10_ratio, -self.cap, self.cap)

    def _best_p_value(self, density: np.ndarray, level: np.ndarray, cells: Cells) -> np.ndarray:
        panel = self._panel
        statistic = density - panel.sample_origin(level)[:, None] - panel.cell_origin(cells.surface)
        positions = np.unique(cells.position)
        best = np.column_stack([statistic[:, cells.position == each].max(axis=1) for each in positions])
        return shown(panel.p_value(best, positions).max(axis=1), panel.least, 1 - REGION_LEVEL)


def _apart_km(a: Side, b: Side) -> float:
    return float(np.linalg.norm(a.middle - b.middle))


def _log10_average(density: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Of each row's densities, with one row of weights for all or one for each."""
    counted = np.where(weight > 0, density, -np.inf)
    top = counted.max(axis=1)
    return (top + np.log((np.exp(counted - top[:, None]) * weight).sum(axis=1))) / math.log(10)


def _trials(panel: Panel, grid: Grid, shares: tuple[float, float], apart_km: float) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's log10 ratio for the true region, and its site. `shares` are A's and B's of the mapped ground."""
    model, (rows, values), rng = panel.model, panel.inside, np.random.default_rng(0)
    anchors, held_out = to_xyz(*grid.centres(model.anchors.cell)), model.held_out
    km = distance_km(anchors[:, None], anchors[None])
    nearest_first = np.argsort(km, axis=1)
    area_before = np.empty_like(km)
    ordered = model.anchors.area[nearest_first]
    np.put_along_axis(area_before, nearest_first, np.cumsum(ordered, axis=1) - ordered, axis=1)
    # Over (A's or B's size, centre, anchor): whether the anchor lies in the region of that size around the centre.
    regions = np.array([area_before < share for share in shares])
    rivals = np.argsort(np.abs(km - apart_km), axis=1)[:, :_RIVALS]

    # Sites are drawn evenly, however many samples each has.
    site = held_out.site[rows]
    chance = 1 / np.bincount(site)[site]
    drawn, size = rng.choice(len(rows), _TRIALS, p=chance / chance.sum()), np.arange(_TRIALS) % 2
    tree = held_out.row[rows[drawn]]
    home = (to_xyz(model.reference.lon[tree], model.reference.lat[tree]) @ anchors.T).argmax(axis=1)
    centre = (regions[size, :, home] * rng.random((_TRIALS, len(anchors)), np.float32)).argmax(axis=1)
    true = regions[size, centre]
    false = regions[1 - size, rivals[centre, rng.integers(rivals.shape[1], size=_TRIALS)]] & ~true

    density, fold = np.empty((len(rows), len(anchors)), np.float32), held_out.fold[rows]
    for index, evidence in fold_evidence(model, panel.columns).items():
        if len(mine := np.intersect1d(drawn, np.flatnonzero(fold == index))):
            density[mine] = evidence.anchors(values[mine])
    kept = false.any(axis=1)
    weights = [region[kept] * model.anchors.area for region in (true, false)]
    averages = [_log10_average(density[drawn[kept]], each / each.sum(axis=1, keepdims=True)) for each in weights]
    return averages[0] - averages[1], site[drawn[kept]]
