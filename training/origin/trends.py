"""Candidate trends in a genus's mean: covariate rasters, and the maps of better-sampled genera."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import unwrapped
from timbercube.training.origin.folds import TOGETHER_SHARE_OF_SPAN, span_km
from timbercube.training.origin.isoscape import Isoscape
from timbercube.training.origin.kernels import Places

# A genus with fewer sites than this may borrow from those with at least twice as many.
THIN_SITES = 60
MOST_DONORS = 3


@dataclass(frozen=True)
class Donor:
    """Another genus's fit. `columns` gives the donor's column for each of the borrower's analytes, or -1."""

    isoscape: Isoscape
    trends: "Trends"
    columns: np.ndarray

    def at(self, lon: np.ndarray, lat: np.ndarray, sampled: bool) -> np.ndarray:
        places = self.trends.places(lon, lat)
        mean = self.isoscape.processes.predict(places)[0]
        if sampled:
            # Where both genera were sampled together, the donor knows the site as it will not know a claim.
            own = self.isoscape.samples.places.xyz
            gap, nearest = KDTree(own).query(places.xyz)
            left_out = self.isoscape.left_out_mean[nearest]
            shared = (gap <= span_km(own) * TOGETHER_SHARE_OF_SPAN)[:, None] & ~np.isnan(left_out)
            mean = np.where(shared, left_out, mean)
        return np.where(self.columns >= 0, mean[:, self.columns], 0)


@dataclass(frozen=True)
class Trends:
    """Each covariate is a standardised array over (cell, column)."""

    grid: Grid
    analytes: int
    covariates: dict[str, np.ndarray]
    donors: dict[str, Donor]

    @property
    def names(self) -> list[str]:
        """The source of each trend column."""
        return [name for name, values in self.covariates.items() for _ in values.T] + list(self.donors)

    @property
    def sets(self) -> Sequence[Sequence[int]]:
        """The candidates: each source alone, and all together."""
        names = np.array(self.names)
        alone = [tuple(np.flatnonzero(names == name).tolist()) for name in dict.fromkeys(self.names)]
        return [*alone, tuple(range(len(names)))] if len(alone) > 1 else alone

    def places(self, lon: np.ndarray, lat: np.ndarray, sampled: bool = False) -> Places:
        """`sampled` marks the places of the genus's own reference samples."""
        cell = self.grid.cell_at(lon, lat)
        columns = [np.zeros((len(lon), self.analytes, 0))]
        for values in self.covariates.values():
            columns.append(np.repeat((values[cell] * (cell >= 0)[:, None])[:, None], self.analytes, axis=1))
        columns += [donor.at(lon, lat, sampled)[..., None] for donor in self.donors.values()]
        # The published kernel works in degrees, which must not jump at the antimeridian.
        return Places(unwrapped(lon, self.grid.bounds), lat, np.concatenate(columns, axis=2))
