"""The countries and regions that a located sample's posterior is summed over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from timbercube.cube.footprints import cell_shares, cells_of, extent
from timbercube.cube.grid import Grid
from timbercube.inference.origin.whereabouts.locating import MappedCells
from timbercube.inputs.gazetteer import Gazetteer

_DENSE_UP_TO = 64


@dataclass(frozen=True)
class Origins:
    """Those on a genus's ground, with their prior mass as a dense or sparse matrix over (ground cell, origin)."""

    names: list[str]
    is_country: np.ndarray
    prior: Any


class CellOrigins:
    """The share of each cell's land that lies in each country and region."""

    def __init__(self, grid: Grid, gazetteer: Gazetteer) -> None:
        near = np.flatnonzero(shapely.intersects(shapely.envelope(gazetteer.geometries), extent(grid)))
        found = [(np.zeros(0, int), np.zeros(0)), *(_shares(grid, gazetteer, index) for index in near.tolist())]
        cells, share = map(np.concatenate, zip(*found, strict=True))
        origin = np.repeat(near, [len(each) for each, _ in found[1:]])
        share /= np.maximum(np.bincount(cells, share * (origin >= gazetteer.own), grid.size)[cells], share)
        replaced = [index for index in near if index not in gazetteer.find(gazetteer.names[index])]
        kept = ~np.isin(origin, replaced)
        self._gazetteer, self._origin, self._cells, self._share = gazetteer, origin[kept], cells[kept], share[kept]

    def on(self, mapped: MappedCells) -> Origins:
        on_map = mapped.position(self._cells) >= 0
        position = mapped.position(self._cells[on_map])
        origins, column = np.unique(self._origin[on_map], return_inverse=True)
        mass = (self._share[on_map] * mapped.cells.prior[position]).astype(np.float32)
        shape = (len(mapped.area_km2), len(origins))
        if len(origins) <= _DENSE_UP_TO:
            prior = np.zeros(shape, np.float32)
            prior[position, column] = mass
        else:
            from scipy.sparse import csc_array

            prior = csc_array((mass, (position, column)), shape=shape)
        is_country = np.array([self._gazetteer.is_country(index) for index in origins], bool)
        return Origins([self._gazetteer.names[index] for index in origins], is_country, prior)


def _shares(grid: Grid, gazetteer: Gazetteer, index: int) -> tuple[np.ndarray, np.ndarray]:
    cells, shares = cell_shares(grid, gazetteer.geometries[index])
    if index >= gazetteer.own:
        # An islet too small to measure still gives its cell a prior, and that belongs to its country.
        slivers = np.setdiff1d(cells_of(grid, gazetteer.geometries[index]), cells)
        cells, shares = np.append(cells, slivers), np.append(shares, np.full(len(slivers), 1e-4))
    return cells, shares
