"""The cube's grid: regular in degrees, north at the top. A cell's id is `row * width + column`.

A grid across the antimeridian runs on past 180°, as a raster must. Its `bounds`, `lon` and `transform` do so too. All
else takes and gives ordinary longitudes.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from timbercube.cube.sphere import KM_PER_DEGREE, unwrapped, wrapped
from timbercube.errors import InputError, LimitError

MAX_CELLS = 8_000_000
# Bounds that would cross the antimeridian and be wider than this have their west and east swapped.
WIDEST_CROSSING = 270
Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Grid:
    west: float
    north: float
    resolution: float
    height: int
    width: int

    @classmethod
    def covering(cls, bounds: Bounds, resolution: float) -> Self:
        """Across the antimeridian, east may be given either way: as -178 or as 182."""
        west, south, east, north = bounds
        east = east + 360 if -180 <= east < west else east
        fits = east <= 180 or east - west <= WIDEST_CROSSING
        if not (-180 <= west < min(east, 180) and fits and -90 <= south < north <= 90):
            raise InputError(f"The bounds {bounds} are not west, south, east and north in degrees. Check their order.")
        width, height = (math.ceil(round(span / resolution, 6)) for span in (east - west, north - south))
        if width * height > MAX_CELLS:
            raise LimitError(
                f"A resolution of {resolution}° gives {width * height:,} cells, and the limit is {MAX_CELLS:,}. "
                "Choose a coarser --resolution or smaller --bounds."
            )
        return cls(west, round(south + height * resolution, 9), resolution, height, width)

    @classmethod
    def around(cls, lon: np.ndarray, lat: np.ndarray, reach_km: float, resolution: float) -> Self:
        """The grid, aligned on multiples of the resolution, that holds all ground within reach of the points."""
        margin = reach_km / KM_PER_DEGREE
        sine = np.sin(np.radians(min(margin, 90))) / np.cos(np.radians(lat))
        sideways = np.where(sine < 1, np.degrees(np.arcsin(np.minimum(sine, 1))), 360)
        # The grid begins after the widest stretch of longitude that has no point.
        circle = np.sort(lon)
        first = circle[np.diff(circle, prepend=circle[-1] - 360).argmax()]
        crossing = np.where(lon < first, lon + 360, lon)
        west, east = _aligned((crossing - sideways).min(), (crossing + sideways).max(), resolution)
        if east - west > WIDEST_CROSSING:
            west, east = np.clip(_aligned((lon - sideways).min(), (lon + sideways).max(), resolution), -180, 180)
        elif west < -180:
            west, east = round(west + 360, 9), round(east + 360, 9)
        south, north = np.clip(_aligned(lat.min() - margin, lat.max() + margin, resolution), -90, 90)
        return cls.covering((float(west), float(south), float(east), float(north)), resolution)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    @property
    def bounds(self) -> Bounds:
        south, east = self.north - self.height * self.resolution, self.west + self.width * self.resolution
        return self.west, round(south, 9), round(east, 9), self.north

    @property
    def transform(self) -> Any:
        """The affine transform from (column, row) to degrees."""
        from rasterio.transform import Affine

        return Affine(self.resolution, 0, self.west, 0, -self.resolution, self.north)

    @property
    def lon(self) -> np.ndarray:
        return np.round(self.west + (np.arange(self.width) + 0.5) * self.resolution, 9)

    @property
    def lat(self) -> np.ndarray:
        return np.round(self.north - (np.arange(self.height) + 0.5) * self.resolution, 9)

    def column(self, lon: ArrayLike) -> np.ndarray:
        """May lie outside the grid, as may `row`."""
        return np.floor((unwrapped(lon, self.bounds) - self.west) / self.resolution).astype(np.int64)

    def row(self, lat: ArrayLike) -> np.ndarray:
        return np.floor((self.north - np.asarray(lat)) / self.resolution).astype(np.int64)

    def cell_at(self, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
        """Cell ids, or -1 outside the grid."""
        row, column = self.row(lat), self.column(lon)
        inside = (row >= 0) & (row < self.height) & (column >= 0) & (column < self.width)
        return np.where(inside, row * self.width + column, -1)

    def centres(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row, column = np.divmod(cells, self.width)
        return wrapped(self.lon)[column], self.lat[row]

    def snap(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres of the points' cells, as if the grid had no edges."""
        column, row = self.column(lon) + 0.5, self.row(lat) + 0.5
        return wrapped(self.west + column * self.resolution), self.north - row * self.resolution

    def area_km2(self, cells: np.ndarray) -> np.ndarray:
        return ((self.resolution * KM_PER_DEGREE) ** 2 * np.cos(np.radians(self.lat)))[cells // self.width]

    def paint(self, cells: np.ndarray, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Rasters (..., y, x) from values (..., cells)."""
        raster = np.full((*values.shape[:-1], self.size), fill, values.dtype)
        raster[..., cells] = values
        return raster.reshape(*values.shape[:-1], *self.shape)


def _aligned(low: float, high: float, step: float) -> tuple[float, float]:
    return round(math.floor(low / step) * step, 9), round(math.ceil(high / step) * step, 9)
