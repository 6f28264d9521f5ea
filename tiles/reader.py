"""A reader for TiTiler. The grid is regular in degrees, so a web tile is two index vectors."""

import math
from contextlib import AbstractContextManager

import numpy as np
from morecantile import Tile, TileMatrixSet
from rio_tiler.constants import WEB_MERCATOR_CRS, WEB_MERCATOR_TMS
from rio_tiler.models import ImageData

from timbercube.cube.grid import Bounds, Grid
from timbercube.errors import InputError, NotFoundError
from timbercube.tiles.layers import Layer

TILE_SIZE = 256
MOST_TILE_SIZE = 1024
MOST_ZOOM = 24
_MERCATOR_EDGE = 85.051128


def most_zoom(grid: Grid) -> int:
    """Where a cell is a tile wide, so that clients which enlarge the last zoom keep cells' edges in place."""
    return min(max(math.ceil(math.log2(360 / grid.resolution)), 0), MOST_ZOOM)


def geographic_bounds(grid: Grid) -> Bounds:
    """The box that holds a grid's tiles. Clients know no box across the antimeridian, so that spans the world."""
    west, south, east, north = grid.bounds
    if east > 180:
        west, east = -180, 180
    return west, max(south, -_MERCATOR_EDGE), east, min(north, _MERCATOR_EDGE)


class LayerReader(AbstractContextManager["LayerReader"]):
    """Web Mercator tiles. Each pixel takes the cell under its centre, as the stock reader's warp does."""

    def __init__(self, layer: Layer, tms: TileMatrixSet = WEB_MERCATOR_TMS) -> None:
        self.layer, self.grid, self.tms = layer, layer.cube.grid, tms

    def __exit__(self, *_: object) -> None:
        """A layer is in memory, so there is nothing to close."""

    def tile(self, x: int, y: int, z: int, tilesize: int | None = None) -> ImageData:
        size = tilesize or TILE_SIZE
        if size > MOST_TILE_SIZE:
            raise InputError(f"tilesize is {size}, and the limit is {MOST_TILE_SIZE}. Ask for smaller tiles.")
        if not (0 <= z <= MOST_ZOOM and 0 <= x < 2**z and 0 <= y < 2**z):
            raise NotFoundError(f"There is no tile {z}/{x}/{y}. Zooms run from 0 to {MOST_ZOOM}, x and y below 2^zoom.")
        centres = (np.arange(size) + 0.5) / size
        columns = self.grid.column((x + centres) / 2**z * 360 - 180)
        rows = self.grid.row(np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * (y + centres) / 2**z)))))
        values = self.layer.values.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        values[(rows < 0) | (rows >= self.grid.height)] = np.nan
        values[:, (columns < 0) | (columns >= self.grid.width)] = np.nan
        return ImageData(
            np.ma.MaskedArray(values, np.isnan(values)),
            bounds=self.tms.xy_bounds(Tile(x, y, z)),
            crs=WEB_MERCATOR_CRS,
            metadata={"scale": self.layer.scale},
        )

    def value_at(self, lon: float, lat: float) -> float | None:
        cell = self.grid.cell_at(lon, lat)
        value = float(self.layer.values.flat[cell]) if cell >= 0 else math.nan
        return None if math.isnan(value) else value
