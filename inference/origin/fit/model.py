"""One genus's fitted model, as arrays: everything but the rasters."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self, get_type_hints

import numpy as np

from timbercube.cube.transform import Transform
from timbercube.inference.origin.fit.likelihood import Surface

FEWEST_RANKED_SITES, FEWEST_RANKED_SAMPLES = 10, 60
# What a cube of format 1 lacks, as the values that give the p-values it always gave.
_FORMAT_1 = {"ranking/reach_km": np.array(np.inf), "ranking/most_per_site": np.array(np.inf)}


@dataclass(frozen=True)
class Anchors:
    """Fixed cells, spread by the prior, that stand for the whole map. `weight` and `area` each sum to 1."""

    cell: np.ndarray
    weight: np.ndarray
    area: np.ndarray
    distance_km: np.ndarray


@dataclass(frozen=True)
class Fit:
    """The likelihood's parameters from one set of reference samples; `off_*` describe wood from off the map."""

    scatter: np.ndarray
    dof: np.ndarray
    off_centre: np.ndarray
    off_shape: np.ndarray
    anchors: Surface


@dataclass(frozen=True)
class HeldOut:
    """Reference samples as the fold that left them out sees them.

    `values` are on that fold's modelled scale; where `measured` is false they are drawn from its model.
    """

    fold: np.ndarray
    by_block: np.ndarray
    row: np.ndarray
    site: np.ndarray
    distance_km: np.ndarray
    values: np.ndarray
    measured: np.ndarray
    truth: Surface


@dataclass(frozen=True)
class Reference:
    """The samples that were fitted, in the lab's units."""

    lon: np.ndarray
    lat: np.ndarray
    site: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Ranking:
    """Which held-out samples a p-value is a rank among, and how many independent samples one site counts as at most."""

    reach_km: np.ndarray
    most_per_site: np.ndarray

    def counted(self, distance_km: np.ndarray, site: np.ndarray) -> np.ndarray:
        """Marks the held-out samples within reach of their fold's, and the next nearest where those are too few.

        Beyond reach no claim is tested. The map says little there, so nothing fits it badly, and ranks among such
        samples would make honest wood beside a reference site look rare.
        """
        order = np.argsort(distance_km)
        first_of_each_site = np.sort(np.unique(site[order], return_index=True)[1])
        last = max(first_of_each_site[:FEWEST_RANKED_SITES][-1], min(FEWEST_RANKED_SAMPLES, len(order)) - 1)
        return distance_km <= max(self.reach_km, distance_km[order[last]])


@dataclass(frozen=True)
class GenusModel:
    """`folds` is a `Fit` whose arrays have a leading axis of folds. `plausible` is (low, high) for each analyte."""

    transform: Transform
    plausible: np.ndarray
    anchors: Anchors
    fit: Fit
    sharpness: np.ndarray
    band_edges_km: np.ndarray
    folds: Fit
    held_out: HeldOut
    reference: Reference
    ranking: Ranking

    @property
    def published(self) -> bool:
        return bool(np.isinf(self.fit.dof))

    def band(self, distance_km: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.band_edges_km, distance_km)

    def fold(self, index: int) -> Fit:
        folds = self.folds
        shared = (folds.scatter, folds.dof, folds.off_centre, folds.off_shape)
        scatter, dof, centre, shape = (array[index] for array in shared)
        return Fit(scatter, dof, centre, shape, folds.anchors[index])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return unflatten(cls, {**_FORMAT_1, **arrays})


def flatten(record: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays of nested dataclasses under names such as `fit/anchors/mean`."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in vars(record).items():
        arrays |= flatten(value, f"{prefix}{name}/") if is_dataclass(value) else {prefix + name: np.asarray(value)}
    return arrays


def unflatten(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    hints = get_type_hints(kind)
    return kind(
        *(
            unflatten(hints[field.name], arrays, f"{prefix}{field.name}/")
            if is_dataclass(hints[field.name])
            else arrays[prefix + field.name]
            for field in fields(kind)
        )
    )
