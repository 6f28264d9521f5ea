"""GPyTorch kernels, and the eigendecomposition that lets one kernel serve every analyte and noise level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import gpytorch
import numpy as np
import torch

from timbercube.cube.sphere import spread_out, to_xyz

SHORT_RANGE_RATIO = 1 / 6
SHORT_RANGE_SHARE = 0.3
# Above EXACT_UP_TO distinct places, cost is kept linear: the kernel is represented by RANK inducing points, and only
# the MOST_SITE_TERMS largest sites get a term of their own. A small site's term is hard to tell from noise anyway.
EXACT_UP_TO = 1200
RANK = 800
MOST_SITE_TERMS = 400


@dataclass(frozen=True)
class Places:
    """Points to fit or predict at. `trends` holds candidate predictors over (point, analyte, predictor)."""

    lon: np.ndarray
    lat: np.ndarray
    trends: np.ndarray

    @classmethod
    def at(cls, lon: np.ndarray, lat: np.ndarray, analytes: int) -> Self:
        return cls(lon, lat, np.zeros((len(lon), analytes, 0)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.lon[index], self.lat[index], self.trends[index])

    def __len__(self) -> int:
        return len(self.lon)

    @property
    def xyz(self) -> np.ndarray:
        return to_xyz(self.lon, self.lat)

    @property
    def degrees(self) -> np.ndarray:
        return np.column_stack([self.lon, self.lat])


@dataclass(frozen=True)
class Kernel:
    """A spatial correlation of unit variance, plus a variance `site_share` that one site's trees have in common."""

    module: gpytorch.kernels.Kernel
    coordinates: Callable[[Places], np.ndarray]
    settings: dict[str, float]
    site_share: float = 0

    def __call__(self, a: Places, b: Places) -> np.ndarray:
        with torch.no_grad():
            x1, x2 = torch.from_numpy(self.coordinates(a)), torch.from_numpy(self.coordinates(b))
            return self.module(x1, x2).to_dense().numpy()


def matern(*ranges: float) -> gpytorch.kernels.MaternKernel:
    kernel = gpytorch.kernels.MaternKernel(nu=1.5, ard_num_dims=len(ranges) if len(ranges) > 1 else None).double()
    kernel.lengthscale = torch.tensor(ranges, dtype=torch.float64)
    return kernel


def scaled(kernel: gpytorch.kernels.Kernel, variance: float) -> gpytorch.kernels.ScaleKernel:
    result = gpytorch.kernels.ScaleKernel(kernel).double()
    result.outputscale = torch.tensor(variance, dtype=torch.float64)
    return result


def two_range_kernels(span_km: float, site_shares: tuple[float, ...]) -> list[Kernel]:
    """The calibrated method's candidates: a long and a short Matérn 3/2 on straight-line kilometres."""
    kernels = []
    for range_km in span_km * np.geomspace(0.04, 0.8, 5):
        short = scaled(matern(range_km * SHORT_RANGE_RATIO), SHORT_RANGE_SHARE)
        module = short + scaled(matern(range_km), 1 - SHORT_RANGE_SHARE)
        kernels += [
            Kernel(module, _kilometres, {"range_km": range_km, "site_share": share}, share) for share in site_shares
        ]
    return kernels


def axis_kernel(east_degrees: float, north_degrees: float) -> Kernel:
    """The published kernel: Matérn 3/2 with separate east–west and north–south ranges."""
    settings = {"range_east_degrees": east_degrees, "range_north_degrees": north_degrees}
    return Kernel(matern(east_degrees, north_degrees), _degrees, settings)


def _kilometres(places: Places) -> np.ndarray:
    return places.xyz


def _degrees(places: Places) -> np.ndarray:
    return places.degrees


@dataclass(frozen=True)
class Spectrum:
    """The samples' kernel matrix as `vectors · diag(values) · vectorsᵀ`.

    `kernel(places, centres) @ projection` gives new places' covariances with the samples, in the basis of `vectors`.
    """

    kernel: Kernel
    values: np.ndarray
    vectors: np.ndarray
    centres: Places
    projection: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, places: Places, site: np.ndarray) -> Self:
        """Samples at one place share a row of the kernel matrix, so only distinct places are decomposed."""
        _, first, place, count = np.unique(
            np.column_stack([places.degrees, site]), axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        decompose = _exact if len(first) <= EXACT_UP_TO else _low_rank
        weight = np.sqrt(count)[:, None]
        values, vectors, centres, projection = decompose(kernel, places[first], site[first], weight)
        return cls(kernel, values, (vectors / weight)[place], centres, projection)


_Decomposition = tuple[np.ndarray, np.ndarray, Places, np.ndarray]


def _exact(kernel: Kernel, places: Places, site: np.ndarray, weight: np.ndarray) -> _Decomposition:
    matrix = kernel(places, places) + kernel.site_share * (site[:, None] == site)
    values, vectors = np.linalg.eigh(weight * matrix * weight.T)
    return np.maximum(values, 0), vectors, places, weight * vectors


def _low_rank(kernel: Kernel, places: Places, site: np.ndarray, weight: np.ndarray) -> _Decomposition:
    centres = places[spread_out(places.xyz, RANK)]
    root = np.linalg.cholesky(kernel(centres, centres) + 1e-6 * np.eye(len(centres)))
    whitener = np.linalg.inv(root).T
    samples = np.bincount(site, weight[:, 0] ** 2)
    largest = np.argsort(-samples, kind="stable")[: MOST_SITE_TERMS if kernel.site_share else 0]
    site_terms = np.sqrt(kernel.site_share) * (site[:, None] == largest)
    features = weight * np.hstack([kernel(places, centres) @ whitener, site_terms])
    values, rotation = np.linalg.eigh(features.T @ features)
    values, rotation = values[values > 1e-8], rotation[:, values > 1e-8]
    size = np.sqrt(values)
    # A new place is at a new site, so it has no part in the site terms.
    return values, features @ rotation / size, centres, whitener @ rotation[: len(centres)] * size
