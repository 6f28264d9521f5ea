"""Where samples most likely grew: posteriors, point estimates and regions over the mapped cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import RADIUS_KM, compact_order, to_lon_lat, to_xyz
from timbercube.inference.origin.fit.evidence import relative
from timbercube.inference.origin.fit.likelihood import Field, Likelihood
from timbercube.inference.origin.fit.panel import Cells, Panel

REGION_LEVEL = 0.95
_PATCHES = 32
# A field takes about a kilobyte a cell, so only small ones are kept from one block of samples to the next.
_KEPT_UP_TO_CELLS = 15_000
_MEDIAN_STEPS = 10
_VALUES_IN_CACHE = 1 << 17
_VALUES_AT_ONCE = 1 << 20


class SpatialMedian:
    """The point with the least expected distance, by Weiszfeld's method on patches' masses, centres and spreads."""

    def __init__(self, xyz: np.ndarray, prior: np.ndarray) -> None:
        """`xyz` is in the order of `arrange`."""
        self._origin = xyz.mean(axis=0)
        local = xyz - self._origin
        moments = np.column_stack([np.ones(len(xyz)), local, (local**2).sum(axis=1)]) * prior[:, None]
        self._moments, self._size = moments.astype(np.float32), -(-len(xyz) // _PATCHES)

    @staticmethod
    def arrange(xyz: np.ndarray) -> np.ndarray:
        return compact_order(xyz, -(-len(xyz) // _PATCHES))

    def summarise(self, likelihood: np.ndarray) -> np.ndarray:
        """Moments over (moment, sample, patch) of the posterior `likelihood · prior`; the first is its mass."""
        whole = len(self._moments) // self._size * self._size
        patches = likelihood[:, :whole].reshape(len(likelihood), -1, self._size).transpose(1, 0, 2)
        moments = patches @ self._moments[:whole].reshape(-1, self._size, 5)
        rest = likelihood[:, whole:] @ self._moments[whole:]
        return np.ascontiguousarray(np.concatenate([moments, rest[None]]).T)

    def estimate(self, moments: np.ndarray) -> np.ndarray:
        mass = np.maximum(moments[0], 1e-30)
        centres = moments[1:4] / mass
        spread = np.maximum(moments[4] / mass - (centres**2).sum(axis=0), 1)
        weight = mass
        for _ in range(_MEDIAN_STEPS):
            point = np.einsum("ksp,sp->ks", centres, weight) / weight.sum(axis=1)
            away = centres - point[..., None]
            weight = mass / np.sqrt(np.einsum("ksp,ksp->sp", away, away) + spread)
        return point.T + self._origin


class MappedCells:
    """A genus's cells with a prior, in the order that locating uses."""

    def __init__(self, grid: Grid, cells: Cells, anchor_cells: ArrayLike = ()) -> None:
        """Give the model's `anchor_cells` only if all of them are among the cells."""
        xyz = to_xyz(*grid.centres(cells.id))
        order = SpatialMedian.arrange(xyz)
        self.grid, self.cells = grid, cells[order]
        self.area_km2 = grid.area_km2(self.cells.id).astype(np.float32)
        self.median = SpatialMedian(xyz[order], self.cells.prior)
        self._position = np.full(grid.size, -1, np.int32)
        self._position[self.cells.id] = np.arange(len(order))
        self.anchors = self.position(np.asarray(anchor_cells, int))
        self.directions = (xyz[order] / RADIUS_KM).astype(np.float32)

    def position(self, cells: np.ndarray) -> np.ndarray:
        """Where cell ids stand in `cells`, or -1."""
        return self._position[cells]

    def holds(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Whether each point lies on mapped ground."""
        cell = self.grid.cell_at(lon, lat)
        return (cell >= 0) & (self._position[cell] >= 0)


@dataclass(frozen=True)
class Located:
    """Some samples over (sample, ground cell). `likelihood` is 1 at the mode; `moments` are `SpatialMedian`'s."""

    mapped: MappedCells
    published: bool
    likelihood: np.ndarray
    region: np.ndarray
    mode: np.ndarray
    off_map: np.ndarray
    moments: np.ndarray

    @property
    def posterior(self) -> np.ndarray:
        """Sums to 1: it assumes that the wood grew on mapped ground."""
        return self.likelihood * (self.mapped.cells.prior / self._total)

    @property
    def peak_share(self) -> np.ndarray:
        """The probability of each sample's likeliest cell."""
        return self.mapped.cells.prior[self.mode] / self._total[:, 0]

    @property
    def _total(self) -> np.ndarray:
        return self.moments[0].sum(axis=1, keepdims=True)

    def probability(self, prior_by_region: Any) -> np.ndarray:
        """Of each column of a dense or sparse (cell, region) matrix of prior mass, with off-map ground allowed for."""
        return (self.likelihood @ prior_by_region) * ((1 - self.off_map[:, None]) / self._total)

    def places(self) -> dict[str, np.ndarray]:
        mode = self.mapped.grid.centres(self.mapped.cells.id[self.mode])
        lon, lat = mode if self.published else self._estimate()
        # A few rows at a time stay in the processor's cache.
        some = np.array_split(self.region, -(-self.region.size // _VALUES_IN_CACHE))
        area = np.concatenate([rows.astype(np.float32) @ self.mapped.area_km2 for rows in some])
        estimates = {"lon": lon, "lat": lat, "mode_lon": mode[0], "mode_lat": mode[1]}
        return estimates | {"region_km2": area, "off_map": self.off_map}

    def _estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The spatial median. Between separate grounds that may lie at sea, and then moves to the nearest that fits."""
        point = self.mapped.median.estimate(self.moments)
        lon, lat = to_lon_lat(point)
        adrift = np.flatnonzero(~self.mapped.holds(lon, lat))
        fitting = self.region[adrift]
        fitting[np.arange(len(adrift)), self.mode[adrift]] = True
        nearness = (point[adrift] / RADIUS_KM).astype(np.float32) @ self.mapped.directions.T
        nearest = np.where(fitting, nearness, np.float32(-2)).argmax(axis=1)
        lon[adrift], lat[adrift] = self.mapped.grid.centres(self.mapped.cells.id[nearest])
        return lon, lat


def locate(panel: Panel, mapped: MappedCells, values: np.ndarray, alpha: float) -> Iterator[tuple[slice, Located]]:
    """Locate samples, given in the lab's units, a few at a time. Regions have the level `1 - alpha`."""
    field = (_kept_field if len(mapped.area_km2) <= _KEPT_UP_TO_CELLS else _field)(panel.likelihood, mapped)
    thresholds = panel.thresholds(alpha, mapped.cells.position)
    modelled, step = panel.modelled(values), max(64, _VALUES_AT_ONCE // len(thresholds))
    for start in range(0, len(values), step):
        some = slice(start, start + step)
        density = field(modelled[some])
        # The anchors' average, as in screening, so that a claim is rejected exactly when it misses the region.
        at_anchors = density.take(mapped.anchors, axis=1) if len(mapped.anchors) else None
        baseline, mode = panel.evidence.baseline(modelled[some], at_anchors), density.argmax(axis=1)
        likelihood = relative(density, density[np.arange(len(mode)), mode])
        if panel.model.published:
            region = densest(likelihood, 1 - alpha)
        else:
            region = np.subtract(density, thresholds, out=density) > baseline.level[:, None]
        off_map, moments = panel.evidence.off_map(baseline.off_map_evidence), mapped.median.summarise(likelihood)
        yield some, Located(mapped, panel.model.published, likelihood, region, mode, off_map, moments)


def _field(likelihood: Likelihood, mapped: MappedCells) -> Field:
    return Field(likelihood, mapped.cells.surface)


_kept_field = lru_cache(8)(_field)


def densest(likelihood: np.ndarray, level: float) -> np.ndarray:
    """The smallest set of equally likely cells that holds at least `level` of the posterior."""
    rising = np.sort(likelihood, axis=1)
    below = np.cumsum(rising, axis=1)
    left_out = (below <= (1 - level) * below[:, -1:]).sum(axis=1)
    return likelihood >= rising[np.arange(len(rising)), left_out][:, None]
