"""The forest maps that a job was given, and the figures that they give its plots."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from timbercube.locations import Location

if TYPE_CHECKING:
    from timbercube.cube.forest_maps import ForestMap

FOREST_COLUMNS = ["forest_ha", "loss_ha"]
# What a task needs of a plot.
MEASURED = ["west", "south", "east", "north", "area_ha", "geometry"]
PLOTS_A_TASK = 4096
_TILE_DEGREES = 10


@dataclass(frozen=True)
class ForestMaps:
    forest: "ForestMap | None" = None
    loss: "ForestMap | None" = None

    @classmethod
    def find(cls, forest: Location | None, loss: Location | None) -> Self:
        if forest is None and loss is None:
            return cls()
        from timbercube.cube.forest_maps import FOREST, LOSS, find_map

        return cls(None if forest is None else find_map(FOREST, forest), None if loss is None else find_map(LOSS, loss))

    @property
    def given(self) -> dict[str, "ForestMap"]:
        return {name: each for name, each in (("forest", self.forest), ("loss", self.loss)) if each}

    @property
    def urls(self) -> list[str]:
        return [each.url for each in self.given.values()]

    def measure(self, plots: pa.Table) -> np.ndarray:
        """The `FOREST_COLUMNS` of some plots, over (column, plot)."""
        from timbercube.cube.forest_areas import counted_hectares

        bounds = np.column_stack([plots[name].to_numpy() for name in MEASURED[:4]])
        figures = np.full((2, len(plots)), np.nan)
        for column, each in enumerate((self.forest, self.loss)):
            if each:
                figures[column] = counted_hectares(each, bounds, plots["area_ha"].to_numpy(), plots["geometry"])
        return figures


@dataclass(frozen=True)
class ForestFigures:
    """The `FOREST_COLUMNS` of a batch's claimed plots, over (column, plot). `places` are their numbers, in order."""

    places: np.ndarray
    figures: np.ndarray
    has_maps: bool = True

    def of(self, places: np.ndarray) -> np.ndarray:
        found, position = np.full((len(FOREST_COLUMNS), len(places)), np.nan), np.searchsorted(self.places, places)
        is_measured = np.searchsorted(self.places, places, "right") > position
        found[:, is_measured] = self.figures[:, position[is_measured]]
        return found

    def columns(self, places: np.ndarray) -> dict[str, pa.Array]:
        """For a run's table of `grounds`."""
        figures = (pa.array(each, from_pandas=True) for each in self.of(places))
        return dict(zip(FOREST_COLUMNS, figures, strict=True)) if self.has_maps else {}


def neighbourhoods(lon: np.ndarray, lat: np.ndarray) -> list[np.ndarray]:
    """The plots' positions, a task's worth at a time. Bands across a published tile share few of its blocks."""
    order = np.lexsort([lat, lon // _TILE_DEGREES])
    return np.array_split(order, len(order) // PLOTS_A_TASK + 1)
