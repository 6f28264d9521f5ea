"""One genus's fitted model, as arrays: everything but the rasters."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self, get_type_hints

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import KM_PER_DEGREE, to_xyz
from timbercube.cube.transform import Transform
from timbercube.inference.origin.constants import NEAR_GAPS
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.positions import Hull

# What a fold holds out: single sites, blocks of the map, or a slab on one side of it.
BY_SITE, BY_BLOCK, BY_SLAB = range(3)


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

    `kind` is the fold's, such as `BY_SITE`. `values` are on its modelled scale; where `measured` is false they are
    drawn from its model. `distance_km` is from the sample's cell to the nearest sample that the fold kept.
    """

    fold: np.ndarray
    kind: np.ndarray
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
    """The reference's `hull`, the position of each anchor in it, and that of each held-out sample in its fold's."""

    reach_km: np.ndarray
    hull: Hull
    of_anchors: np.ndarray
    of_held_out: np.ndarray

    @classmethod
    def of(cls, reference: Reference, held_out: HeldOut, anchors: Anchors, grid: Grid, reach_km: float) -> Self:
        xyz, distance_km = to_xyz(reference.lon, reference.lat), held_out.distance_km
        # The cell that a sample lies in is always near it.
        gap_km = float(np.median(distance_km[held_out.kind == BY_SITE]))
        near_km = max(NEAR_GAPS * gap_km, grid.resolution * KM_PER_DEGREE)
        of_held_out = np.empty(len(distance_km), np.int8)
        for fold in np.unique(held_out.fold):
            mine = held_out.fold == fold
            kept = Hull.around(np.delete(xyz, held_out.row[mine], axis=0), near_km)
            of_held_out[mine] = kept.position(xyz[held_out.row[mine]], distance_km[mine])
        hull = Hull.around(xyz, near_km)
        of_anchors = hull.position(to_xyz(*grid.centres(anchors.cell)), anchors.distance_km)
        return cls(np.array(float(reach_km)), hull, of_anchors, of_held_out)


@dataclass(frozen=True)
class GenusModel:
    """`folds` is a `Fit` whose arrays have a leading axis of folds. `plausible` is (low, high) for each analyte."""

    transform: Transform
    plausible: np.ndarray
    anchors: Anchors
    fit: Fit
    sharpness: np.ndarray
    folds: Fit
    held_out: HeldOut
    reference: Reference
    ranking: Ranking

    @property
    def published(self) -> bool:
        return bool(np.isinf(self.fit.dof))

    def fold(self, index: int) -> Fit:
        folds = self.folds
        shared = (folds.scatter, folds.dof, folds.off_centre, folds.off_shape)
        scatter, dof, centre, shape = (array[index] for array in shared)
        return Fit(scatter, dof, centre, shape, folds.anchors[index])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], grid: Grid, reach_km: float) -> Self:
        """The reverse of `to_arrays`. Cubes of formats 1 and 2 have no slabs, and mark the folds of blocks."""
        if "held_out/by_block" in arrays:
            arrays = {**arrays, "held_out/kind": np.where(arrays["held_out/by_block"], BY_BLOCK, BY_SITE)}
        parts = {"reference/": Reference, "held_out/": HeldOut, "anchors/": Anchors}
        reference, held_out, anchors = (unflatten(kind, arrays, prefix) for prefix, kind in parts.items())
        return unflatten(
            cls, {**arrays, **flatten(Ranking.of(reference, held_out, anchors, grid, reach_km), "ranking/")}
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What a cube stores. The ranking follows from the rest."""
        return {name: array for name, array in flatten(self).items() if not name.startswith("ranking/")}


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
