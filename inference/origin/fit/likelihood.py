"""The density of samples' values at cells: a multivariate Student t, or a normal when `dof` is infinite."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from timbercube.inference.origin.fit.gaps import block_of, by_blank_count, eliminate

# These choose between ways to the same result. Up to this many rows, each fetches its own zone's matrix.
_GATHER_UP_TO = 1500
# Below this many samples, building the cells' coefficients costs more than it saves.
_COEFFICIENTS_FROM = 4
# From this many samples with the same blanks, a field on their analytes alone pays for itself.
_NARROWED_FROM = 128
_VALUES_IN_CACHE = 1 << 18


@dataclass(frozen=True)
class Surface:
    """What a model expects at some cells: `mean` and `sd` over (cell, analyte), and each cell's scatter `zone`."""

    mean: np.ndarray
    sd: np.ndarray
    zone: np.ndarray

    def __getitem__(self, cells: Any) -> Self:
        if isinstance(cells, np.ndarray) and cells.dtype != bool:
            # This is several times as quick as indexing.
            return type(self)(*(each.take(cells, axis=0) for each in (self.mean, self.sd, self.zone)))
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

    def __init__(self, scatter: np.ndarray, dof: float, columns: np.ndarray, sharpness: float = 1) -> None:
        self.scatter, self.columns, self.dof, self.sharpness = scatter, columns, float(dof), float(sharpness)
        own = scatter[:, columns[:, None], columns].astype(np.float64)
        self.precision = np.linalg.inv(own).astype(np.float32)
        self._log_root = (np.linalg.slogdet(own)[1] / 2).astype(np.float32)
        self._centre = np.array([log_centre(self.dof, size) for size in range(len(columns) + 1)], np.float32)

    def own(self, rows: np.ndarray) -> np.ndarray:
        """This likelihood's columns of a surface's array."""
        return rows if rows.shape[1] == len(self.columns) else rows.take(self.columns, axis=1)

    def log_volume(self, surface: Surface) -> np.ndarray:
        """Half the log determinant of each cell's covariance."""
        return np.log(self.own(surface.sd)) @ np.ones(len(self.columns), np.float32) + self._log_root[surface.zone]

    def log_density(self, squared: np.ndarray, log_volume: np.ndarray, size: int | np.ndarray) -> np.ndarray:
        """From the squared Mahalanobis distances of samples of `size` analytes. It overwrites `squared`."""
        if math.isinf(self.dof):
            squared *= -self.sharpness / 2
        else:
            squared += self.dof
            np.log(squared, out=squared)
            squared *= np.float32(-self.sharpness * (self.dof + size) / 2)
        squared += self.sharpness * (self._centre[size] - log_volume)
        return squared

    def peak(self, surface: Surface) -> np.ndarray:
        """The log density of a sample that equals each cell's mean."""
        return self.log_density(np.zeros(len(surface), np.float32), self.log_volume(surface), len(self.columns))

    def weigh(self, residuals: np.ndarray, zone: np.ndarray) -> np.ndarray:
        """Each row times its zone's precision."""
        if len(self.precision) == 1:
            return residuals @ self.precision[0]
        if len(zone) <= _GATHER_UP_TO:
            return (self.precision[zone] @ residuals[..., None])[..., 0]
        weighed = np.empty_like(residuals)
        by_zone = np.split(np.argsort(zone, kind="stable"), np.cumsum(np.bincount(zone))[:-1])
        for precision, rows in zip(self.precision, by_zone, strict=False):
            weighed[rows] = residuals.take(rows, axis=0) @ precision
        return weighed

    def paired(self, values: np.ndarray, surface: Surface) -> np.ndarray:
        """Sample i at cell i, one sample at every cell, or every sample at one cell."""
        residuals = ((values - self.own(surface.mean)) / self.own(surface.sd)).astype(np.float32, copy=False)
        sd, zone = np.broadcast_to(self.own(surface.sd), residuals.shape), np.broadcast_to(surface.zone, len(residuals))
        missing, log_volume = np.isnan(residuals), self.log_volume(surface) + np.zeros(len(zone), np.float32)
        residuals[missing] = 0
        weighed = self.weigh(residuals, zone)
        squared, size = np.einsum("ij,ij->i", residuals, weighed), np.full(len(zone), len(self.columns))
        for rows, blanks in by_blank_count(missing):
            block = block_of(self.precision.transpose(1, 2, 0), blanks, zone[rows])
            squares, volume = eliminate(block, weighed[rows, blanks])
            squared[rows] -= squares
            log_volume[rows] += volume / 2 - np.log(sd[rows, blanks]).sum(axis=0)
            size[rows] -= len(blanks)
        return self.log_density(squared, log_volume, size)

    def surprises(self, values: np.ndarray, surface: Surface) -> np.ndarray:
        """Over (sample, analyte), -log f of each value given the others, with sample i at cell i. Not sharpened."""
        sd, missing, precision = self.own(surface.sd), np.isnan(values), self.precision
        residuals = np.where(missing, 0, (values - self.own(surface.mean)) / sd)
        weighed, diagonal = self.weigh(residuals, surface.zone), np.einsum("zii->zi", precision)[surface.zone]
        # With blanks, a sample's precision is what remains after sweeping each of them out.
        for rows, blanks in by_blank_count(missing):
            own, each = precision[surface.zone[rows]], np.arange(len(rows))
            for blank in blanks:
                column = own[each, blank]
                own -= column[:, :, None] * (column / column[each, blank, None])[:, None]
            weighed[rows] = np.einsum("sij,sj->si", own, residuals[rows]) * ~missing[rows]
            diagonal[rows] = np.where(missing[rows], 1, np.einsum("sii->si", own))

        squared, size = np.einsum("ij,ij->i", residuals, weighed)[:, None], (~missing).sum(axis=1, keepdims=True)
        others = self.log_density(squared - weighed**2 / diagonal, np.log(np.sqrt(diagonal) / sd), size - 1)
        return np.where(missing, np.nan, others - self.log_density(squared, np.zeros(1), size)) / self.sharpness


def log_centre(dof: float, size: int) -> float:
    """The log of c in a standard t's density, c · (dof + squared) ^ -((dof + size) / 2)."""
    if math.isinf(dof):
        return -size / 2 * math.log(2 * math.pi)
    return math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) - size / 2 * math.log(math.pi) + dof / 2 * math.log(dof)


class Field:
    """A likelihood over fixed cells. Squared distances are quadratics in the values, so one matrix product does."""

    def __init__(self, likelihood: Likelihood, surface: Surface) -> None:
        self.likelihood, self.surface = likelihood, surface
        self._narrowed: Field | None = None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Log densities over (sample, cell)."""
        if len(values) < _COEFFICIENTS_FROM:
            step = _VALUES_IN_CACHE // values.shape[1]
            parts = [self.surface[start : start + step] for start in range(0, len(self.surface), step)]
            return np.stack([np.concatenate([self.likelihood.paired(row, part) for part in parts]) for row in values])
        missing = np.isnan(values)
        if not missing.any():
            return self.likelihood.log_density(_terms(values).T @ self._coefficients, self._log_volume, values.shape[1])
        if len(values) >= _NARROWED_FROM and (missing == missing[0]).all():
            return self._narrowed_to(~missing[0])(values[:, ~missing[0]])
        return self._with_blanks(np.where(missing, 0, values), missing)

    def _narrowed_to(self, measured: np.ndarray) -> "Field":
        """The same densities on fewer analytes. The last one is kept, since a lab's sheet often has one pattern."""
        whole, field = self.likelihood, self._narrowed
        if field is None or not np.array_equal(field.likelihood.columns, whole.columns[measured]):
            narrow = Likelihood(whole.scatter, whole.dof, whole.columns[measured], whole.sharpness)
            field = self._narrowed = Field(narrow, self.surface)
        return field

    def _with_blanks(self, filled: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Take the blanks out of the squared distances, as `gaps` describes. `filled` has zeros in their place."""
        likelihood, (precision, weighing, log_sd) = self.likelihood, self._for_blanks
        found, size, complete = _terms(filled).T @ self._coefficients, filled.shape[1], ~missing.any(axis=1)
        found[complete] = likelihood.log_density(found[complete], self._log_volume, size)
        padded = np.column_stack([filled, np.ones(len(filled), np.float32)])
        for rows, blanks in by_blank_count(missing, max(1, _VALUES_IN_CACHE // len(self.surface))):
            weighed = np.empty((*blanks.shape, len(self.surface)), np.float32)
            for analyte in np.unique(blanks):
                blank, row = (blanks == analyte).nonzero()
                weighed[blank, row] = padded[rows[row]] @ weighing[analyte]
            squares, volume = eliminate(block_of(precision, blanks), weighed)
            log_volume = self._log_volume + volume / 2 - missing[rows].astype(np.float32) @ log_sd
            found[rows] = likelihood.log_density(found[rows] - squares, log_volume, size - len(blanks))
        return found

    @cached_property
    def _log_volume(self) -> np.ndarray:
        return self.likelihood.log_volume(self.surface)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """Over (term, cell), what each of a sample's `_terms` adds to its squared distance."""
        likelihood, zone = self.likelihood, self.surface.zone
        inverse_sd = 1 / likelihood.own(self.surface.sd)
        centre = likelihood.own(self.surface.mean) * inverse_sd
        weighed, (first, second) = likelihood.weigh(centre, zone), np.triu_indices(len(likelihood.columns))
        doubled = likelihood.precision[:, first, second] * np.where(first == second, 1, 2).astype(np.float32)
        coefficients = _terms(inverse_sd)
        coefficients[: len(first)] *= np.ascontiguousarray(doubled.T).take(zone, axis=1)
        coefficients[len(first) : -1] *= -2 * weighed.T
        coefficients[-1] = np.einsum("ij,ij->i", centre, weighed)
        return coefficients

    @cached_property
    def _for_blanks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The precision, what turns a sample's values and 1 into its weighed residuals, and the log of `sd`.

        Each has analytes on its first axis and cells on its last. Where the zones are alike, one precision serves all.
        """
        likelihood, zone = self.likelihood, self.surface.zone
        mean, sd = likelihood.own(self.surface.mean), likelihood.own(self.surface.sd)
        alike = (likelihood.precision == likelihood.precision[0]).all()
        precision = likelihood.precision.transpose(1, 2, 0).take([0] if alike else zone, axis=2)
        weighing = np.concatenate([precision / sd.T, -likelihood.weigh(mean / sd, zone).T[:, None]], axis=1)
        return precision, np.ascontiguousarray(weighing), np.log(sd.T)


def _terms(values: np.ndarray) -> np.ndarray:
    """Over (term, row): the products of a row's pairs of values, as `triu_indices` orders them, the values, and 1."""
    columns, size = np.ascontiguousarray(values.T), values.shape[1]
    terms, start = np.empty(((size + 1) * (size + 2) // 2, len(values)), np.float32), 0
    for index, column in enumerate(columns):
        np.multiply(column, columns[index:], out=terms[start : start + size - index])
        start += size - index
    terms[start:-1], terms[-1] = columns, 1
    return terms
