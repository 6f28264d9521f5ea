"""The density of samples' values at cells: a multivariate Student t, or a normal when `dof` is infinite."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from timbercube.inference.origin.gaps import Gaps

_GATHER_UP_TO = 1500
_VALUES_IN_CACHE = 1 << 16
# Below this many samples, building a cell's features costs more than it saves.
_FEATURES_FROM = 4
# From this many samples with the same blanks, a field on their analytes alone pays for itself.
_NARROWED_FROM = 128
_CELLS_TURNED_AT_ONCE = 64


@dataclass(frozen=True)
class Surface:
    """What a model expects at some cells: `mean` and `sd` over (cell, analyte), and each cell's scatter `zone`."""

    mean: np.ndarray
    sd: np.ndarray
    zone: np.ndarray

    def __getitem__(self, cells: Any) -> Self:
        return type(self)(self.mean[cells], self.sd[cells], self.zone[cells])

    def __len__(self) -> int:
        return len(self.zone)

    @property
    def uncertainty(self) -> np.ndarray:
        """Each cell's log of the product of the variances."""
        return 2 * np.log(self.sd).sum(axis=1)


class Likelihood:
    """log f(y | x) times `sharpness`, on the analytes `columns`.

    Values have those columns only, and surfaces have all. A value of NaN is integrated out.
    """

    def __init__(
        self, scatter: np.ndarray, dof: float, columns: np.ndarray, sharpness: float = 1, *, rounded: bool = True
    ) -> None:
        """`rounded` moves the sharpness a little, to the nearest that `relative` can work with."""
        self.scatter, self.columns, self.dof, self.sharpness = scatter, columns, float(dof), float(sharpness)
        self.is_normal = math.isinf(dof)
        # A missing analyte leaves the scatter before it is inverted.
        scatter, size = scatter[:, columns[:, None], columns].astype(np.float64), len(columns)
        self.precision = np.linalg.inv(scatter).astype(np.float32)
        self.exponent = sharpness * (dof + size) / 2
        if rounded and not self.is_normal:
            # An exponent in whole or half steps turns a logarithm and an exponential into a few multiplications.
            whole = sharpness < 1 and self.exponent > 6
            self.exponent = round(self.exponent) if whole else round(2 * self.exponent) / 2
            self.sharpness = 2 * self.exponent / (self.dof + size)
        constants = np.array([_constant(self.dof, size - blanks) for blanks in range(size + 1)])
        root = np.diagonal(np.linalg.cholesky(scatter), axis1=1, axis2=2)
        self._constant = (constants[0] - np.log(root).sum(axis=1)).astype(np.float32)
        self._gain_by_blanks = (constants - constants[0]).astype(np.float32)

    def own(self, rows: np.ndarray) -> np.ndarray:
        """This likelihood's columns of a surface's array."""
        return rows if rows.shape[1] == len(self.columns) else rows.take(self.columns, axis=1)

    def peak(self, surface: Surface) -> np.ndarray:
        """The log density of a sample that equals each cell's mean."""
        volume = np.log(self.own(surface.sd)) @ np.ones(len(self.columns), np.float32)
        return self.sharpness * (self._constant[surface.zone] - volume)

    def weigh(self, residuals: np.ndarray, zone: np.ndarray) -> np.ndarray:
        """Each row times its zone's precision."""
        if len(zone) <= _GATHER_UP_TO:
            return (self.precision[zone] @ residuals[..., None])[..., 0]
        order, edges = np.argsort(zone, kind="stable"), np.cumsum(np.bincount(zone)).tolist()
        weighed = np.empty_like(residuals)
        for precision, start, stop in zip(self.precision, [0, *edges], edges, strict=False):
            weighed[order[start:stop]] = residuals.take(order[start:stop], axis=0) @ precision
        return weighed

    def paired(self, values: np.ndarray, surface: Surface) -> np.ndarray:
        """Sample i at cell i, or one sample at every cell."""
        sd = self.own(surface.sd)
        residuals = (values - self.own(surface.mean)) / sd
        if not np.isnan(values).any():
            return self.peak(surface) - self.fall(residuals, surface.zone)
        blank_volume = (np.log(sd) * np.isnan(values)) @ np.ones(len(self.columns), np.float32)
        return self.peak(surface) + self.sharpness * blank_volume - self.fall(residuals, surface.zone)

    def fall(self, residuals: np.ndarray, zone: np.ndarray) -> np.ndarray:
        """How far the log density of standardised residuals lies below that of a complete row of zeros."""
        missing = np.isnan(residuals)
        gain, exponent = np.zeros(1, np.float32), np.full(1, self.exponent, np.float32)
        if has_gaps := missing.any():
            residuals = np.where(missing, 0, residuals)
        squared = np.einsum("ij,ij->i", residuals, self.weigh(residuals, zone))
        if has_gaps:
            gaps = Gaps(missing)
            weights, volume = gaps.eliminate(self.precision, zone[gaps.order])
            ordered = residuals[gaps.order].T.copy()
            for each in weights:
                count = each.shape[1]
                squared[gaps.order[:count]] -= np.einsum("ij,ij->j", each, ordered[:, :count]) ** 2
            gain = gaps.unsorted(self.gain(gaps, volume))
            exponent = exponent - self.sharpness / 2 * gaps.unsorted(gaps.count).astype(np.float32)
        if self.is_normal:
            return self.sharpness / 2 * squared - gain
        return exponent * np.log1p(squared / self.dof) - gain

    def gain(self, gaps: Gaps, volume: np.ndarray) -> np.ndarray:
        """What blanks add to the peak where every `sd` is 1. `volume` is from `Gaps.eliminate`."""
        return self.sharpness * (self._gain_by_blanks[gaps.count] - volume)

    def cost(self, log_density: np.ndarray) -> np.ndarray:
        """What the matrix product gives: a measure that falls as the density rises."""
        return -log_density if self.is_normal else np.exp(log_density / -self.exponent)

    def log_density(self, cost: np.ndarray) -> np.ndarray:
        return -cost if self.is_normal else np.log(cost) * -self.exponent

    def relative(self, cost: np.ndarray, least: np.ndarray) -> np.ndarray:
        """Each row's densities over the density whose cost is `least`, in place of `cost`."""
        if self.is_normal:
            return np.exp(np.subtract(least[:, None], cost, out=cost), out=cost)
        step = max(1, _VALUES_IN_CACHE // cost.shape[1])
        for start in range(0, len(cost), step):
            power, times = cost[start : start + step], self.exponent
            base = least[start : start + step, None] / power
            if times % 1:
                base, times = np.sqrt(base, out=base), 2 * times
            result = base
            for bit in f"{int(times):b}"[1:]:
                result = np.square(result, out=power)
                if bit == "1":
                    result *= base
            if result is base:
                power[:] = base
        return cost

    def exceeds(self, cost: np.ndarray, by_sample: np.ndarray, by_cell: np.ndarray) -> np.ndarray:
        """Whether the log density over (sample, cell) is above the sum of the two."""
        join = np.add if self.is_normal else np.multiply
        result, step = np.empty(cost.shape, bool), max(1, _VALUES_IN_CACHE // cost.shape[1])
        sample_bar, cell_bar = self.cost(by_sample)[:, None], self.cost(by_cell)
        for some in (slice(start, start + step) for start in range(0, len(cost), step)):
            np.less(cost[some], join(sample_bar[some], cell_bar), out=result[some])
        return result


def _constant(dof: float, size: int) -> float:
    """The log density at the centre of a standard t, or normal, of `size` dimensions."""
    if math.isinf(dof):
        return -size / 2 * math.log(2 * math.pi)
    return math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) - size / 2 * math.log(dof * math.pi)


class Field:
    """A likelihood over fixed cells: many samples at all of them in one float32 matrix product."""

    def __init__(self, likelihood: Likelihood, surface: Surface) -> None:
        self.likelihood, self.surface = likelihood, surface
        self._narrowed: Field | None = None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Log densities over (sample, cell)."""
        return self.likelihood.log_density(self.costs(values))

    def costs(self, values: np.ndarray) -> np.ndarray:
        """`Likelihood.cost` over (sample, cell)."""
        if len(values) < _FEATURES_FROM:
            return self.likelihood.cost(np.stack([self.likelihood.paired(row, self.surface) for row in values]))
        missing = np.isnan(values)
        if not missing.any():
            return _sample_features(values).T @ self._features
        if len(values) >= _NARROWED_FROM and (missing == missing[0]).all():
            return self.likelihood.cost(self._narrowed_to(~missing[0])(values[:, ~missing[0]]))
        return self._with_gaps.costs(values)

    def _narrowed_to(self, measured: np.ndarray) -> "Field":
        """The same densities on fewer analytes. The last one is kept, since a lab's sheet often has one pattern."""
        whole, field = self.likelihood, self._narrowed
        if field is None or not np.array_equal(field.likelihood.columns, whole.columns[measured]):
            narrow = Likelihood(whole.scatter, whole.dof, whole.columns[measured], whole.sharpness, rounded=False)
            field = self._narrowed = Field(narrow, self.surface)
        return field

    @cached_property
    def _cost_of_a_square(self) -> np.ndarray:
        """How much each cell's cost rises with the squared distance."""
        likelihood = self.likelihood
        if likelihood.is_normal:
            return np.full(len(self.surface), likelihood.sharpness / 2, np.float32)
        return likelihood.cost(likelihood.peak(self.surface)) / likelihood.dof

    @cached_property
    def _with_gaps(self) -> "_FieldWithGaps":
        return _FieldWithGaps(self.likelihood, self.surface, self._features, self._cost_of_a_square)

    @cached_property
    def _features(self) -> np.ndarray:
        """Each cell's coefficients of a sample's products, values and 1: a squared distance is a quadratic."""
        likelihood, surface = self.likelihood, self.surface
        size = len(likelihood.columns)
        first, second = _pairs(size)
        inverse_sd = 1 / likelihood.own(surface.sd)
        centre = likelihood.own(surface.mean) * inverse_sd
        weighed = likelihood.weigh(centre, surface.zone)
        features = np.empty((len(first) + size + 1, len(surface)), np.float32)
        pairs = _products(np.ascontiguousarray(inverse_sd.T), features)
        doubled = likelihood.precision[:, first, second] * np.where(first == second, 1, 2).astype(np.float32)
        features[:pairs] *= np.ascontiguousarray(doubled.T).take(surface.zone, axis=1)
        features[pairs:-1] = (-2 * weighed * inverse_sd).T
        features[-1] = np.einsum("ij,ij->i", centre, weighed)
        # Folding the peak into the coefficients saves a pass over every (sample, cell).
        if likelihood.is_normal:
            features *= self._cost_of_a_square
            features[-1] -= likelihood.peak(surface)
        else:
            features[-1] += likelihood.dof
            features *= self._cost_of_a_square
        return features


class _FieldWithGaps:
    """A field's costs for samples with blanks: those with zeros in the blanks, corrected as `Gaps` says.

    The correction depends on a cell's zone, so arrays here are over (cell, sample), with the cells sorted by zone.
    """

    def __init__(self, likelihood: Likelihood, surface: Surface, features: np.ndarray, cost_of_a_square: np.ndarray):
        alike = (likelihood.precision == likelihood.precision[0]).all()
        used, zone = np.unique(surface.zone * (not alike), return_inverse=True)
        order = np.argsort(zone, kind="stable")
        self._likelihood, self._precision, self._place = likelihood, likelihood.precision[used], np.argsort(order)
        self._zone_edges = np.append(0, np.cumsum(np.bincount(zone))).tolist()
        self._features, surface = features.T[order], surface[order]
        mean, sd = likelihood.own(surface.mean), likelihood.own(surface.sd)
        scale = np.sqrt(cost_of_a_square[order])[:, None] / sd
        self._of_residuals = np.hstack([scale, -mean * scale])
        # What the peak gains from a blank in each analyte, from any blank, and from the zone. A t's cost has the peak
        # folded in, so its lower exponent takes away a share of the peak for each blank, which is given back here.
        self._share_of_a_blank = np.float32(1 / (likelihood.dof + len(likelihood.columns)))
        given_back = likelihood.peak(surface) * self._share_of_a_blank
        gains = np.column_stack([likelihood.sharpness * np.log(sd), given_back, np.ones(len(sd), np.float32)])
        self._of_blanks = gains if likelihood.is_normal else gains / np.float32(likelihood.exponent)

    def costs(self, values: np.ndarray) -> np.ndarray:
        gaps, size = Gaps(np.isnan(values)), values.shape[1]
        filled = np.where(gaps.missing, 0, values[gaps.order]).T.copy()
        costs = self._features @ _sample_features(filled.T)
        counts = [len(analytes) for analytes in gaps.steps]
        ends, weighed = np.cumsum(counts).tolist(), np.empty((2 * size, sum(counts)), np.float32)
        blanks = np.vstack([gaps.missing.T, gaps.count, gaps.count]).astype(np.float32)
        kept_exponent, step = 1 - blanks[-1] * self._share_of_a_blank, max(16, _VALUES_IN_CACHE // len(values))
        for zone, weights, volume in self._eliminated(gaps):
            for each, count, end in zip(weights, counts, ends, strict=True):
                np.multiply(each, filled[:, :count], out=weighed[:size, end - count : end])
                weighed[size:, end - count : end] = each
            blanks[-1] = self._likelihood.gain(gaps, volume)
            first, last = self._zone_edges[zone : zone + 2]
            for cells in (slice(start, min(start + step, last)) for start in range(first, last, step)):
                cost, squares = costs[cells], self._of_residuals[cells] @ weighed
                np.square(squares, out=squares)
                for count, end in zip(counts, ends, strict=True):
                    cost[:, :count] -= squares[:, end - count : end]
                if self._likelihood.is_normal:
                    cost -= self._of_blanks[cells] @ blanks
                    continue
                np.log(cost, out=cost)
                cost *= kept_exponent
                cost -= self._of_blanks[cells] @ blanks
                np.exp(cost, out=cost)
        return self._by_sample(costs, gaps)

    def _eliminated(self, gaps: Gaps) -> Iterator[tuple[int, list[np.ndarray], np.ndarray]]:
        """`Gaps.eliminate` for each zone, worked out for as many zones at once as stay in the processor's cache."""
        step = max(1, _VALUES_IN_CACHE // gaps.missing.size)
        for start in range(0, len(self._precision), step):
            weights, volume = gaps.eliminate(self._precision[start : start + step])
            for zone in range(len(volume)):
                yield start + zone, [each[zone] for each in weights], volume[zone]

    def _by_sample(self, costs: np.ndarray, gaps: Gaps) -> np.ndarray:
        """Back to (sample, cell), each in its own order."""
        result = np.empty(costs.shape[::-1], np.float32)
        for start in range(0, len(costs), _CELLS_TURNED_AT_ONCE):
            cells = slice(start, start + _CELLS_TURNED_AT_ONCE)
            result[gaps.order, cells] = costs[self._place[cells]].T
        return result


def _sample_features(values: np.ndarray) -> np.ndarray:
    """Over (feature, sample): the products of each pair of values, the values, and 1."""
    size = values.shape[1]
    features = np.empty((size * (size + 1) // 2 + size + 1, len(values)), np.float32)
    pairs = _products(np.ascontiguousarray(values.T), features)
    features[pairs:-1], features[-1] = values.T, 1
    return features


@cache
def _pairs(size: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size)


def _products(rows: np.ndarray, out: np.ndarray) -> int:
    """Write the product of every pair of rows, in the order of `_pairs`, and return how many there are."""
    start = 0
    for index, row in enumerate(rows):
        stop = start + len(rows) - index
        np.multiply(row, rows[index:], out=out[start:stop])
        start = stop
    return start
