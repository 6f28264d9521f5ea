"""A stored cube as the models, cells and ground that inference works on."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from threading import RLock

import numpy as np
import shapely

from timbercube.cube.footprints import native_ground, outline, share_within
from timbercube.cube.reading import Cube, Expectations
from timbercube.cube.sphere import to_xyz
from timbercube.errors import ClusterError, StoreError, TimbercubeError
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.model import GenusModel
from timbercube.inference.origin.fit.panel import Cells, Panels
from timbercube.inference.origin.whereabouts.locating import MappedCells
from timbercube.inputs.regions import countries
from timbercube.locations import Location
from timbercube.storage import concurrently


class GenusMap:
    """`columns` are the positions of the genus's analytes among the cube's. Layers are flat, by cell id."""

    def __init__(self, cube: Cube, index: int) -> None:
        self.cube, self.index, self.genus = cube, index, cube.genera[index]
        self.summary = cube.attributes["summary"][self.genus]
        self.analytes: list[str] = self.summary["analytes"]
        self.columns = np.array([cube.analytes.index(name) for name in self.analytes])
        arrays = cube.model_arrays(index)
        self.model = GenusModel.from_arrays(arrays, cube.grid, cube.reach_km)
        self.range = shapely.from_wkb(arrays["range_wkb"].tobytes()) if "range_wkb" in arrays else None
        self.panels = Panels(self.model)
        self.prior, self.zone, self.distance_km = (
            layer.ravel() for layer in cube.layers(["prior", "zone", "distance_km"], index)
        )
        self.within_reach = self.zone >= 0
        self._expectations = Expectations(cube, index, self.columns)

    def cells(self, ids: np.ndarray) -> Cells:
        """Cells within reach."""
        position = self.model.ranking.hull.position(to_xyz(*self.cube.grid.centres(ids)), self.distance_km[ids])
        return Cells(ids, Surface(*self._expectations.at(ids), self.zone[ids]), position, self.prior[ids])

    @cached_property
    def mapped(self) -> MappedCells:
        return MappedCells(self.cube.grid, self.cells(np.flatnonzero(self.prior)), self.model.anchors.cell)

    @cached_property
    def anchor_countries(self) -> list[str]:
        world = countries()
        found = world.at(*self.cube.grid.centres(self.model.anchors.cell))
        return [world.names[index] if index >= 0 else "" for index in found]

    @cached_property
    def reach(self) -> shapely.Geometry:
        return outline(self.cube.grid, self.within_reach)

    def covered(self, region: shapely.Geometry) -> float:
        """The share of a region's ground within the genus range that is within reach."""
        return share_within(native_ground(np.array([region], object), self.range)[0], self.reach)


class Atlas:
    """A cube's genera, each loaded when first needed.

    A process has one atlas for each cube, and a task carries only the cube's address and id.
    """

    def __init__(self, url: str, cube_id: str) -> None:
        self.url, self.id = url, cube_id
        self._cube: Cube | None = None
        self._maps: dict[int, GenusMap] = {}
        self._genus_locks: dict[int, RLock] = {}
        self._lock = RLock()

    @staticmethod
    def open(cube: Location) -> "Atlas":
        opened = cube if isinstance(cube, Cube) else Cube(cube)
        atlas = _atlas_of(opened.url, opened.id)
        # A cube that was built again keeps its id and its models, but may have another name and date.
        atlas._cube = opened
        return atlas

    @property
    def cube(self) -> Cube:
        with self._lock:
            self._cube = self._cube or self._reopen()
            return self._cube

    @property
    def record(self) -> dict[str, str]:
        """How a run's record names the cube."""
        return {"url": self.url, "id": self.id, "name": self.cube.name, "issued": self.cube.issued}

    def load(self, genera: Sequence[int]) -> None:
        """Load genera together, so that their waits for a bucket overlap."""
        concurrently(self.__getitem__, genera, self.url)

    def __getitem__(self, genus: int) -> GenusMap:
        with self._genus_locks.setdefault(genus, RLock()):
            if genus not in self._maps:
                self._maps[genus] = GenusMap(self.cube, int(genus))
            return self._maps[genus]

    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return _atlas_of, (self.url, self.id)

    def _reopen(self) -> Cube:
        try:
            cube = Cube(self.url)
        except TimbercubeError as error:
            raise ClusterError(f"On a worker: {error} {ClusterError.SHARING}") from None
        if cube.id != self.id:
            raise StoreError(
                f"{self.url} is now cube {cube.id}, not {self.id}. Give the cube that the work began with."
            )
        return cube


@lru_cache(4)
def _atlas_of(url: str, cube_id: str) -> Atlas:
    return Atlas(url, cube_id)
