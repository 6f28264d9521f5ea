"""One Gaussian process for each analyte, chosen by marginal likelihood and solved in closed form.

A missing value, the constant mean and a trend are all columns of one design matrix: a missing value is a
coefficient with a flat prior that absorbs its row. So analytes with different gaps share one eigendecomposition.
An analyte with very many gaps is quicker to solve on its own rows alone, which gives the same answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from timbercube.cube.ragged import groups
from timbercube.training.origin.kernels import EXACT_UP_TO, Kernel, Places, Spectrum

NOISE_RATIOS = np.geomspace(0.01, 100, 21)
# A trend must lower an analyte's -2 log likelihood by this much, unless it helps most analytes.
TREND_MARGIN = 10
_PLACES_AT_ONCE = 512
# With more missing values than this, a coarse search of the noise first is quicker.
_FEW_GAPS = 12


class _Design:
    """An analyte's design matrix with its values as the last column, in the basis of the spectrum of `rows`."""

    def __init__(self, spectrum: Spectrum, rows: np.ndarray, values: np.ndarray, trends: np.ndarray) -> None:
        self.spectrum, self.rows = spectrum, rows
        values, trends = values[rows], trends[rows]
        self.missing = np.flatnonzero(np.isnan(values))
        self.measured = len(values) - len(self.missing)
        self.dense = np.column_stack([np.ones(len(values)), trends, values])
        self.dense[self.missing] = 0
        self.rotated = np.hstack([spectrum.vectors[self.missing].T, spectrum.vectors.T @ self.dense])

    def factor(self, noise: np.ndarray, shrink: np.ndarray) -> np.ndarray:
        """For each noise ratio, the Cholesky factor of the columns' Gram matrix under the inverse covariance."""
        gaps, size = len(self.missing), self.rotated.shape[1]
        plain = np.eye(size)
        plain[gaps:, gaps:] = self.dense.T @ self.dense + 1e-9 * plain[gaps:, gaps:]
        gram = (self.rotated.T * shrink[:, None]) @ self.rotated + plain / noise[:, None, None]
        coefficients = np.arange(gaps, size - 1)
        gram[:, coefficients, coefficients] += 1 / (1 + noise[:, None])
        return np.linalg.cholesky(gram)

    def likeliest_noise(self, shrink: np.ndarray, volume: np.ndarray) -> tuple[float, float]:
        """The best of `NOISE_RATIOS`, and its -2 log marginal likelihood up to a constant."""

        def deviance(ratios: slice) -> np.ndarray:
            diagonal = 2 * np.log(self.factor(NOISE_RATIOS[ratios], shrink[ratios]).diagonal(0, 1, 2))
            prior = (self.dense.shape[1] - 1) * np.log1p(NOISE_RATIOS[ratios])
            # The overall variance is at its best, which leaves the count times the log of the sum of squares.
            return self.measured * diagonal[:, -1] + diagonal[:, :-1].sum(axis=1) + volume[ratios] + prior

        near = slice(None)
        if len(self.missing) > _FEW_GAPS:
            centre = 4 * int(deviance(slice(None, None, 4)).argmin())
            near = slice(max(centre - 2, 0), centre + 3)
        found = deviance(near)
        return float(NOISE_RATIOS[near][found.argmin()]), float(found.min())


def _shrink(spectrum: Spectrum, noise: np.ndarray) -> np.ndarray:
    """For each noise ratio, the inverse covariance is `vectors · diag(shrink) · vectorsᵀ + I / noise`."""
    return 1 / (spectrum.values + noise[:, None]) - 1 / noise[:, None]


class Process:
    """One analyte's posterior. Its covariance is `variance · (kernel + site_share + noise)`."""

    def __init__(self, design: _Design, noise: float, trend: Sequence[int]) -> None:
        self.spectrum, self.noise, self.trend, self._design = design.spectrum, noise, list(trend), design
        self._shrink = _shrink(self.spectrum, np.array([noise]))
        factor = design.factor(np.array([noise]), self._shrink)[0]
        # One unit of prior variance keeps an analyte with a handful of values from looking certain.
        self.variance = (factor[-1, -1] ** 2 + 1 / (1 + noise)) / (design.measured + 1)
        self._whitener = np.linalg.inv(factor[:-1, :-1]).T
        self._coefficients = self._whitener @ factor[-1, :-1]
        self._inverse = 1 / (self.spectrum.values + noise)
        self._unexplained = design.rotated[:, -1] - design.rotated[:, :-1] @ self._coefficients

    @property
    def settings(self) -> dict[str, float]:
        return {**self.spectrum.kernel.settings, "variance": self.variance, "noise": self.variance * self.noise}

    def nuisance_effects(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of the nuisance predictors, and their standard errors."""
        last = slice(len(self._design.missing) + 1 + len(self.trend), None)
        return self._coefficients[last], np.sqrt(self.variance * (self._whitener[last] ** 2).sum(axis=1))

    def predict(self, projected: np.ndarray, squared: np.ndarray, trends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance of a new sample at a new site, from its covariances in the spectrum's basis."""
        gaps = len(self._design.missing)
        own = np.zeros((len(trends), len(self._coefficients) - gaps))
        own[:, 0], own[:, 1 : 1 + len(self.trend)] = 1, trends[:, self.trend]
        columns = np.column_stack([self._design.rotated[:, :-1], self._unexplained])
        reached = projected @ (columns * self._inverse[:, None])
        mean = reached[:, -1] + own @ self._coefficients[gaps:]
        reached[:, gaps:-1] -= own
        doubt = ((reached[:, :-1] @ self._whitener) ** 2).sum(axis=1)
        spatial = np.maximum(1 - squared @ self._inverse + doubt, 0)
        return mean, self.variance * (spatial + self.spectrum.kernel.site_share + self.noise)

    def left_out(self, site: np.ndarray) -> np.ndarray:
        """Each sample's residual, and its variance, when its whole site is left out."""
        design, vectors = self._design, self.spectrum.vectors
        shrink, gaps = self._shrink[0], len(design.missing)
        weighed = vectors @ (design.rotated * shrink[:, None])
        weighed[:, gaps:] += design.dense / self.noise
        weighed[design.missing, np.arange(gaps)] += 1 / self.noise
        weights = weighed[:, -1] - weighed[:, :-1] @ self._coefficients
        absorbed = weighed[:, :-1] @ self._whitener
        is_missing = np.isin(np.arange(len(vectors)), design.missing)
        residual, variance = np.empty((2, len(vectors)))
        for rows in _sites_by_size(site[design.rows]):
            block = (vectors[rows] * shrink) @ vectors[rows].mT - absorbed[rows] @ absorbed[rows].mT
            block += np.eye(rows.shape[1]) * (1 / self.noise + is_missing[rows])[:, None]
            covariance = np.linalg.inv(block)
            residual[rows] = (covariance @ weights[rows][..., None])[..., 0]
            variance[rows] = self.variance * np.diagonal(covariance, axis1=1, axis2=2)
        found = np.full((2, len(site)), np.nan)
        found[:, design.rows] = np.where(is_missing, np.nan, residual), variance
        return found


def _sites_by_size(site: np.ndarray) -> list[np.ndarray]:
    """For each size of site, its rows over (site, tree)."""
    members = groups(site)
    return [np.stack([members[index] for index in same]) for same in groups(np.array(list(map(len, members))))]


def _shared_rows(places: Places, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows of each spectrum that is needed, with the analytes that use it."""
    measured = ~np.isnan(values.T)
    rank = min(len(np.unique(places.degrees, axis=0)), EXACT_UP_TO)
    on_its_own = ((~measured).sum(axis=1) > rank / 2) & measured.any(axis=1)
    used = measured | ~on_its_own[:, None]
    return [(np.flatnonzero(used[analytes[0]]), analytes) for analytes in groups(used)]


@dataclass(frozen=True)
class Processes:
    """Every analyte's process."""

    each: list[Process]

    @classmethod
    def fit(
        cls,
        kernels: Sequence[Kernel],
        places: Places,
        site: np.ndarray,
        values: np.ndarray,
        trend_sets: Sequence[Sequence[int]] = (),
        caution: float = 0,
        nuisance: np.ndarray | None = None,
    ) -> "Processes":
        """Each analyte takes its likeliest kernel, noise ratio and set of `places.trends` columns, or none.

        `caution` weighs a prior against noise smaller than the spatial variance. `nuisance` holds predictors over
        (sample, analyte, predictor) that are always fitted, and are zero wherever the process predicts.
        """
        nuisance = np.zeros((*values.shape, 0)) if nuisance is None else nuisance
        trends = [(), *trend_sets]
        deviances = np.full((values.shape[1], len(trends)), np.inf)
        best: dict[tuple[int, int], tuple[_Design, float, Sequence[int]]] = {}
        for kernel, (rows, analytes) in product(kernels, _shared_rows(places, values)):
            spectrum = Spectrum.of(kernel, places[rows], site[rows])
            shrink = _shrink(spectrum, NOISE_RATIOS)
            volume = np.log1p(spectrum.values / NOISE_RATIOS[:, None]).sum(axis=1) + len(rows) * np.log(NOISE_RATIOS)
            volume += caution * np.minimum(np.log(NOISE_RATIOS), 0) ** 2
            for analyte in analytes.tolist():
                for index, trend in enumerate(trends):
                    predictors = np.hstack([places.trends[:, analyte, list(trend)], nuisance[:, analyte]])
                    design = _Design(spectrum, rows, values[:, analyte], predictors)
                    noise, deviance = design.likeliest_noise(shrink, volume)
                    if deviance < deviances[analyte, index]:
                        deviances[analyte, index], best[analyte, index] = deviance, (design, noise, trend)
        gains = deviances[:, :1] - deviances
        gains[:, 1:] -= TREND_MARGIN * (np.median(gains[:, 1:], axis=0) <= 0)
        return cls([Process(*best[choice]) for choice in enumerate(gains.argmax(axis=1).tolist())])

    def predict(self, places: Places) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, len(places), len(self.each)))
        for start in range(0, len(places), _PLACES_AT_ONCE):
            some = slice(start, start + _PLACES_AT_ONCE)
            covariances: dict[tuple[int, bytes], np.ndarray] = {}
            for analytes in groups(np.array([id(process.spectrum) for process in self.each])):
                spectrum = self.each[analytes[0]].spectrum
                # Kernels that differ only in their site share have one module.
                key = id(spectrum.kernel.module), spectrum.centres.degrees.tobytes()
                if key not in covariances:
                    covariances[key] = spectrum.kernel(places[some], spectrum.centres)
                projected = covariances[key] @ spectrum.projection
                squared = projected**2
                for index in analytes:
                    prediction = self.each[index].predict(projected, squared, places.trends[some, index])
                    mean[some, index], variance[some, index] = prediction
        return mean, variance

    def left_out(self, site: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leave-site-out residuals and their variances, over (sample, analyte)."""
        residual, variance = np.array([process.left_out(site) for process in self.each]).transpose(1, 2, 0)
        return residual, variance
