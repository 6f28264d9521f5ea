"""The density of samples' values at cells: a multivariate Student t, or a normal when `dof` is infinite."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from timbercube.inference.origin.fit.gaps import block_of, by_blank_count, eliminate

_GATHER_UP_TO = 1500
_VALUES_IN_CACHE = 1 << 16
# Below this many samples, building a cell's features costs more than it saves.
_FEATURES_FROM = 4
# From this many cells, one sample's map is slow enough to repay laying the surface out for the next.
_LAID_OUT_FROM, _CELLS_IN_CACHE = 20_000, 2048
# From this many samples with the same blanks, a field on their analytes alone pays for itself.
_NARROWED_FROM = 128
_BLANKS_AT_ONCE, _CELLS_AT_ONCE, _VALUES_WITH_BLANKS = 4096, 1024, 1 << 16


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

    @cached_property
    def by_zone(self) -> "_ByZone":
        return _ByZone(self)


class _ByZone:
    """A surface laid out for one sample after another: sorted by zone, with a row for each analyte."""

    def __init__(self, surface: Surface) -> None:
        self.order, self.counts = np.argsort(surface.zone, kind="stable"), np.bincount(surface.zone)
        self.inverse_sd = np.ascontiguousarray(1 / surface.sd[self.order].T)
        self.centre = self.inverse_sd * surface.mean[self.order].T
        self.volume = -np.log(self.inverse_sd).sum(axis=0)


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
        self.gain_by_blanks = (self.sharpness * (constants - constants[0])).astype(np.float32)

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

    def at_every_cell(self, values: np.ndarray, surface: Surface) -> np.ndarray:
        """As `paired` for one sample, but several times as fast on a large surface that is asked again and again."""
        if np.isnan(values).any():
            measured = ~np.isnan(values)
            narrow = Likelihood(self.scatter, self.dof, self.columns[measured], self.sharpness, rounded=False)
            return narrow.at_every_cell(values[measured], surface)
        cells, squared = surface.by_zone, np.empty(len(surface), np.float32)
        unused = np.setdiff1d(np.arange(len(cells.centre)), self.columns)
        own = self.columns if len(unused) else slice(None)
        for precision, stop, count in zip(self.precision, np.cumsum(cells.counts), cells.counts, strict=False):
            for start in range(stop - count, stop, _CELLS_IN_CACHE):
                some = slice(start, min(start + _CELLS_IN_CACHE, stop))
                residuals = cells.inverse_sd[own, some] * values[:, None].astype(np.float32)
                residuals -= cells.centre[own, some]
                np.einsum("ij,ij->j", residuals, precision @ residuals, out=squared[some])
        volume = cells.volume + np.log(cells.inverse_sd[unused]).sum(axis=0)
        peak = self.sharpness * (np.repeat(self._constant[: len(cells.counts)], cells.counts) - volume)
        fall = self.sharpness / 2 * squared if self.is_normal else self.exponent * np.log1p(squared / self.dof)
        density = np.empty_like(squared)
        density[cells.order] = peak - fall
        return density

    def fall(self, residuals: np.ndarray, zone: np.ndarray) -> np.ndarray:
        """How far the log density of standardised residuals lies below that of a complete row of zeros."""
        missing = np.isnan(residuals)
        gain, exponent = np.zeros(len(zone), np.float32), np.full(len(zone), self.exponent, np.float32)
        if has_gaps := missing.any():
            residuals = np.where(missing, 0, residuals)
        weighed = self.weigh(residuals, zone)
        squared = np.einsum("ij,ij->i", residuals, weighed)
        for rows, blanks in by_blank_count(missing) if has_gaps else ():
            block = block_of(self.precision.transpose(1, 2, 0), blanks, zone[rows])
            squares, volume = eliminate(block, list(weighed[rows, blanks]))
            squared[rows] -= squares
            gain[rows] = self.gain_by_blanks[len(blanks)] - self.sharpness / 2 * volume
            exponent[rows] -= self.sharpness / 2 * len(blanks)
        if self.is_normal:
            return self.sharpness / 2 * squared - gain
        return exponent * np.log1p(squared / self.dof) - gain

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
            of_one = self.likelihood.at_every_cell if len(self.surface) >= _LAID_OUT_FROM else self.likelihood.paired
            return self.likelihood.cost(np.stack([of_one(row, self.surface) for row in values]))
        missing = np.isnan(values)
        if not missing.any():
            return _sample_features(values).T @ self._features
        if len(values) >= _NARROWED_FROM and (missing == missing[0]).all():
            return self.likelihood.cost(self._narrowed_to(~missing[0])(values[:, ~missing[0]]))
        filled = np.where(missing, 0, values)
        return self._for_blanks.corrected(_sample_features(filled).T @ self._features, filled, missing)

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
    def _for_blanks(self) -> "_BlankCorrection":
        return _BlankCorrection(self.likelihood, self.surface, self._cost_of_a_square)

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


class _BlankCorrection:
    """Turns a field's costs with zeros in the blanks into those with the blanks integrated out."""

    def __init__(self, likelihood: Likelihood, surface: Surface, cost_of_a_square: np.ndarray) -> None:
        self._likelihood, size = likelihood, len(likelihood.columns)
        mean, sd, scale = likelihood.own(surface.mean), likelihood.own(surface.sd), np.sqrt(cost_of_a_square)
        # Over (analyte, analyte, cell), or with a single cell where the zones are alike.
        alike = (likelihood.precision == likelihood.precision[0]).all()
        self._precision = likelihood.precision.transpose(1, 2, 0).take([0] if alike else surface.zone, axis=2)
        # For each analyte, what turns a sample's values and 1 into its entry of the precision times the residuals.
        self._weighing = np.empty((size, size + 1, len(surface)), np.float32)
        np.multiply(self._precision, np.ascontiguousarray(sd.T) ** -1 * scale, out=self._weighing[:, :size])
        self._weighing[:, size] = likelihood.weigh(mean / sd, surface.zone).T * -scale
        # What the peak gains from a blank in each analyte, and from any blanks. A t's cost has the peak folded in, so
        # its lower exponent takes away a share of the peak for each blank, which is given back here.
        self._share_of_a_blank = np.float32(1 / (likelihood.dof + size))
        of_blanks = likelihood.sharpness * np.log(sd.T) + likelihood.peak(surface) * self._share_of_a_blank
        self._unit = np.float32(1 if likelihood.is_normal else 1 / likelihood.exponent)
        self._gains = np.vstack([of_blanks, np.ones(len(surface), np.float32)]) * self._unit

    def corrected(self, costs: np.ndarray, filled: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Works in place, on as many samples and cells at a time as suit the processor's cache."""
        padded = np.column_stack([filled, np.ones(len(filled), np.float32)])
        marks = np.column_stack([missing, self._likelihood.gain_by_blanks[missing.sum(axis=1)]])
        order = np.argsort(missing.sum(axis=1), kind="stable")
        blocks = np.array_split(order, -(-missing.sum() // _BLANKS_AT_ONCE))
        for start in range(0, costs.shape[1], _CELLS_AT_ONCE):
            cells = slice(start, start + _CELLS_AT_ONCE)
            precision = self._precision if self._precision.shape[2] == 1 else self._precision[..., cells]
            for block in blocks:
                weighed, place = self._weighed(padded[block], missing[block], cells)
                for alike, blanks in by_blank_count(missing[block]):
                    step = max(1, _VALUES_WITH_BLANKS // weighed.shape[1])
                    for some in (slice(first, first + step) for first in range(0, len(alike), step)):
                        rows, mine = block[alike[some]], blanks[:, some]
                        squares, volume = eliminate(block_of(precision, mine), list(weighed[place[mine, alike[some]]]))
                        cost = np.subtract(costs[rows, cells], squares, out=squares)
                        costs[rows, cells] = self._with_new_peak(
                            cost, marks[rows] @ self._gains[:, cells], volume, len(mine)
                        )
        return costs

    def _weighed(self, padded: np.ndarray, missing: np.ndarray, cells: slice) -> tuple[np.ndarray, np.ndarray]:
        """A row over the cells for each blank, and over (analyte, sample) which row is whose."""
        weighing, ends = self._weighing[..., cells], np.cumsum(missing.sum(axis=0)).tolist()
        samples = padded[np.nonzero(missing.T)[1]]
        weighed = np.empty((len(samples), weighing.shape[2]), np.float32)
        for of_analyte, start, end in zip(weighing, [0, *ends], ends, strict=False):
            np.matmul(samples[start:end], of_analyte, out=weighed[start:end])
        return weighed, np.cumsum(missing.T).reshape(missing.T.shape) - 1

    def _with_new_peak(self, cost: np.ndarray, gain: np.ndarray, volume: np.ndarray, blanks: int) -> np.ndarray:
        gain -= np.multiply(volume, self._unit * self._likelihood.sharpness / 2, out=volume)
        if self._likelihood.is_normal:
            return np.subtract(cost, gain, out=cost)
        np.log(cost, out=cost)
        cost *= 1 - blanks * self._share_of_a_blank
        return np.exp(np.subtract(cost, gain, out=cost), out=cost)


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
