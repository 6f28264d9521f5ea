"""How samples stray from their expected values: spread by place, heavy tails, and correlations by zone."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln

DOFS = np.array([4, 5, 6, 8, 10, 14, 20, 30, 60])
_BANDWIDTHS = (0.04, 0.08, 0.16)
# Variation by place must raise the held-out log likelihood by this much to be used.
_MARGIN = 2
_ROWS_AT_ONCE = 2048


def _nearness(squared_km: np.ndarray, bandwidth_km: float) -> np.ndarray:
    return np.exp(np.maximum(squared_km.astype(np.float32) / np.float32(-2 * bandwidth_km**2), -60))


@dataclass(frozen=True)
class LocalSpread:
    """A factor on each analyte's standard deviation: neighbours' residual sizes, shrunk toward 1."""

    xyz: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray
    bandwidth_km: np.ndarray
    prior: np.ndarray

    @classmethod
    def fit(cls, xyz: np.ndarray, site: np.ndarray, residuals: np.ndarray, span_km: float) -> tuple[Self, np.ndarray]:
        """Also returns each sample's factor from other sites alone."""
        # A site's trees share their errors, so together they count for little more than one.
        counts = (~np.isnan(residuals) / np.sqrt(np.bincount(site)[site])[:, None]).astype(np.float32)
        sizes = np.abs(np.nan_to_num(residuals)) * counts
        sizes = (sizes * counts.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1e-9)).astype(np.float32)
        bandwidth, prior = np.zeros(len(sizes.T)), np.zeros(len(sizes.T))
        own, best = np.ones_like(sizes), sizes.sum(axis=0) - _MARGIN
        for width in span_km * np.array(_BANDWIDTHS):
            size_sum, count_sum = _sums(xyz, xyz, width, sizes, counts, site)
            for strength in (4, 16):
                factor = (size_sum + strength) / (count_sum + strength)
                loss = (sizes / factor + counts * np.log(factor)).sum(axis=0)
                wins = loss < best
                best[wins], bandwidth[wins], prior[wins], own[:, wins] = loss[wins], width, strength, factor[:, wins]
        return cls(xyz, sizes, counts, bandwidth, prior), own

    def at(self, xyz: np.ndarray) -> np.ndarray:
        factor = np.ones((len(xyz), len(self.prior)))
        for width in np.unique(self.bandwidth_km[self.bandwidth_km > 0]):
            mine = self.bandwidth_km == width
            size_sum, count_sum = _sums(xyz, self.xyz, width, self.sizes[:, mine], self.counts[:, mine])
            factor[:, mine] = (size_sum + self.prior[mine]) / (count_sum + self.prior[mine])
        return factor


def _sums(
    at: np.ndarray, xyz: np.ndarray, width: float, sizes: np.ndarray, counts: np.ndarray, site: np.ndarray | None = None
) -> np.ndarray:
    sums = np.empty((2, len(at), sizes.shape[1]))
    for start in range(0, len(at), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        weights = _nearness(cdist(at[some], xyz, "sqeuclidean"), width)
        if site is not None:
            weights *= site[some, None] != site
        sums[:, some] = weights @ sizes, weights @ counts
    return sums


def complete(residuals: np.ndarray, scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows with each gap at its conditional mean, the conditional scatter, and the squared distance of the rest.

    `scatter` is one matrix, or one for each row.
    """
    missing = np.isnan(residuals)
    filled, gappy = np.nan_to_num(residuals), missing.any(axis=1)
    precision = np.broadcast_to(np.linalg.inv(scatter), (*residuals.shape, residuals.shape[1]))
    both = missing[gappy, :, None] & missing[gappy, None]
    conditional = np.zeros(precision.shape)
    conditional[gappy] = np.linalg.inv(np.where(both, precision[gappy], np.eye(residuals.shape[1]))) * both
    filled[gappy] -= (conditional[gappy] @ (precision[gappy] @ filled[gappy, :, None]))[..., 0]
    return filled, conditional, np.einsum("ij,ij->i", (filled[:, None] @ precision)[:, 0], filled)


@dataclass(frozen=True)
class StudentT:
    """A centred multivariate t. `products` are each row's weighted contribution to the scatter."""

    dof: float
    scatter: np.ndarray
    products: np.ndarray

    @classmethod
    def fit(cls, residuals: np.ndarray) -> Self:
        """By EM, so rows with gaps count too."""
        rows, size = residuals.shape
        measured = (~np.isnan(residuals)).sum(axis=1)
        scatter, shrinkage = np.eye(size), size / (rows + size)
        for _ in range(8):
            filled, conditional, squared = complete(residuals, scatter)
            dofs = DOFS[:, None]
            fits = gammaln((dofs + measured) / 2) - gammaln(dofs / 2) - measured / 2 * np.log(dofs)
            dof = DOFS[(fits - (dofs + measured) / 2 * np.log1p(squared / dofs)).sum(axis=1).argmax()]
            weight = (dof + measured) / (dof + squared)
            scatter = ((filled.T * weight) @ filled + conditional.sum(axis=0)) / weight.sum()
            scatter = (1 - shrinkage) * scatter + shrinkage * np.diag(np.maximum(np.diag(scatter), 0.05))
        products = (weight[:, None, None] * filled[:, :, None] * filled[:, None] + conditional) / weight.mean()
        return cls(float(dof), scatter, products)

    def by_zone(self, xyz: np.ndarray, site: np.ndarray, centres: np.ndarray, span_km: float) -> np.ndarray:
        """A scatter for each zone: nearby samples' products, shrunk toward the whole, if that predicts better."""
        size = len(self.scatter)
        flat = self.products.reshape(len(xyz), -1)
        squared_km = cdist(centres, xyz, "sqeuclidean")
        zone = squared_km.argmin(axis=0)

        def local(rows: np.ndarray, whole: np.ndarray, width: float, strength: float) -> np.ndarray:
            weights = _nearness(squared_km[:, rows], width * span_km)
            sums = (weights @ flat[rows]).reshape(-1, size, size)
            return (sums + strength * whole) / (weights.sum(axis=1) + strength)[:, None, None]

        def fit(rows: np.ndarray, scatters: np.ndarray) -> float:
            used, index = np.unique(zone[rows], return_inverse=True)
            squared = np.einsum("ijk,ijk->i", np.linalg.inv(scatters[used])[index], self.products[rows])
            volume = np.linalg.slogdet(scatters[used])[1][index]
            return -((self.dof + size) * np.log1p(squared / self.dof) + volume).sum() / 2

        choices = list(product(_BANDWIDTHS, (size + 10) * np.array([1, 2.5, 8])))
        gains, part = np.zeros(len(choices)), np.unique(site, return_inverse=True)[1] % 3
        for test in (part == index for index in np.unique(part)):
            whole = (flat[~test].sum(axis=0).reshape(size, size) + size * np.diag(np.diag(self.scatter))) / (
                (~test).sum() + size
            )
            plain = fit(test, np.broadcast_to(whole, (len(centres), size, size)))
            gains += [fit(test, local(~test, whole, *choice)) - plain for choice in choices]
        if gains.max() < _MARGIN:
            return np.repeat(self.scatter[None], len(centres), axis=0)
        return local(np.arange(len(xyz)), self.scatter, *choices[gains.argmax()])
