"""How much of each plot a forest map counts, from the exact fraction of each pixel that the plot covers.

Plots are taken in the order of the map's blocks, so each block is unpacked once. Most plots lie on pixels that are all
alike, and only the others go to exactextract.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import exactextract
import numpy as np
import pyarrow as pa
import shapely
from exactextract.feature import Feature, FeatureSource
from exactextract.raster import RasterSource
from rasterio.windows import Window

from timbercube.cube.forest_maps import (
    LOSS,
    NO_DATA,
    ForestMap,
    Legend,
    Tile,
    check_not_forest_cover,
    open_tile,
    read_codes,
)
from timbercube.cube.ragged import groups
from timbercube.inputs.plots.rings import hectares

# A plot gets a figure if the map has data for this much of it.
LEAST_COVER = 0.99
# Ground this large is a region, and would take minutes.
MAX_PLOT_HA = 1_000_000
# A wider plot is measured in squares of this many degrees, so that its pixels need little memory.
_SQUARE_DEGREES = 0.125
# Maps that are stored in strips of one row are read this many at a time.
_LEAST_ROWS = 16
# GDAL keeps the blocks that it has unpacked until their file is closed, so it is opened again after this many pixels.
_PIXELS_AN_OPENING = 2**25


@dataclass(frozen=True)
class _Pieces:
    """Plots, or parts of them, that each lie in one tile. `plot` is the position of the plot that each is of."""

    plot: np.ndarray
    bounds: np.ndarray
    area_ha: np.ndarray
    wkb: np.ndarray


def counted_hectares(forest_map: ForestMap, bounds: np.ndarray, area_ha: np.ndarray, wkb: pa.Array) -> np.ndarray:
    """Each plot's hectares of forest, or of loss after 2020; NaN where the map does not cover it."""
    counted, mapped = np.zeros((2, len(area_ha)))
    plots = _Pieces(np.arange(len(area_ha)), bounds, area_ha, wkb.to_numpy(zero_copy_only=False))
    for tile, pieces in _by_tile(forest_map.tiles, plots):
        for total, share in zip((counted, mapped), _shares(forest_map.legend, tile, pieces), strict=True):
            total += np.bincount(pieces.plot, share * pieces.area_ha, len(total))
    return np.where(mapped >= LEAST_COVER * area_ha, np.minimum(counted, area_ha), np.nan)


def _by_tile(tiles: list[Tile], plots: _Pieces) -> Iterator[tuple[Tile, _Pieces]]:
    """Where tiles overlap, the ground is the first one's."""
    lower, upper = plots.bounds[:, :2], plots.bounds[:, 2:]
    is_small, waiting = (upper - lower).max(axis=1) <= _SQUARE_DEGREES, plots.area_ha <= MAX_PLOT_HA
    if not waiting.any():
        return
    first, last = lower[waiting].min(axis=0), upper[waiting].max(axis=0)
    remainders: dict[int, shapely.Geometry] = {}  # of the plots that earlier tiles hold a part of
    for tile in tiles:
        start, end = np.array(tile.bounds[:2]), np.array(tile.bounds[2:])
        if (start >= last).any() or (end <= first).any():
            continue
        meets = waiting & (lower < end).all(axis=1) & (upper > start).all(axis=1)
        whole = meets & is_small & (lower >= start).all(axis=1) & (upper <= end).all(axis=1)
        whole[list(remainders)] = False
        waiting &= ~whole
        if whole.any():
            yield tile, _Pieces(plots.plot[whole], plots.bounds[whole], plots.area_ha[whole], plots.wkb[whole])
        owners, parts = [], []
        for row in np.flatnonzero(meets & ~whole).tolist():
            shape = remainders[row] if row in remainders else shapely.from_wkb(plots.wkb[row])
            parts += (squares := _squares(shape.intersection(shapely.box(*tile.bounds))))
            owners += [row] * len(squares)
            remainders[row] = shape.difference(shapely.box(*tile.bounds))
        if parts:
            area_ha = hectares(shapely.area(parts), shapely.get_y(shapely.centroid(parts)))
            yield tile, _Pieces(np.array(owners), shapely.bounds(parts), area_ha, shapely.to_wkb(parts))


def _squares(shape: shapely.Geometry) -> list[shapely.Geometry]:
    """A shape's polygons, halved until each is small."""
    squares = []
    for part in shapely.get_parts(shape):
        west, south, east, north = part.bounds
        if not part.area:
            continue
        if max(east - west, north - south) <= _SQUARE_DEGREES:
            squares.append(part)
            continue
        wide = east - west > north - south
        half = shapely.box(west, south, (west + east) / 2 if wide else east, north if wide else (south + north) / 2)
        squares += _squares(part.intersection(half)) + _squares(part.difference(half))
    return squares


def _shares(legend: Legend, tile: Tile, pieces: _Pieces) -> np.ndarray:
    """The share of each piece that the map counts, and the share that it has data for."""
    shares = np.repeat([[0.0], [1.0]], len(pieces.plot), axis=1)
    with open_tile(legend, tile.name, tile.location) as source:
        cutouts = _Cutouts(tile, source.res)
        windows, block = _pixel_windows(source, pieces.bounds), source.block_shapes[0]

    places: list[tuple[int, int]] = []  # where in `shares` each of exactextract's results belongs

    def mixed() -> Iterator[Feature]:
        for row, codes in _pixels(legend, tile, windows, block):
            if (highest := codes.max()) < legend.first_counted:
                continue
            counted = codes >= legend.first_counted
            if highest != NO_DATA and counted.all():
                shares[0, row] = 1
                continue
            masks = [counted] if highest != NO_DATA else [counted & (codes != NO_DATA), codes != NO_DATA]
            for which, mask in enumerate(masks):
                cutouts.show(mask, windows[row])
                places.append((which, row))
                yield _Outline(pieces.wkb[row])

    results = exactextract.exact_extract(cutouts, _Outlines(mixed()), "mean")
    for place, result in zip(places, results, strict=True):
        shares[place] = result["properties"]["mean"]
    return np.nan_to_num(shares)


def _pixel_windows(source: Any, bounds: np.ndarray) -> np.ndarray:
    """The top, left, bottom and right of the pixels under each box. Bottom and right are one past the last."""
    origin, step = np.array([source.bounds.top, source.bounds.left]), np.array([-source.res[1], source.res[0]])
    first = np.clip(np.floor((bounds[:, [3, 0]] - origin) / step), 0, np.array(source.shape) - 1)
    last = np.clip(np.ceil((bounds[:, [1, 2]] - origin) / step), first + 1, source.shape)
    return np.hstack([first, last]).astype(np.int64)


def _pixels(
    legend: Legend, tile: Tile, windows: np.ndarray, block: tuple[int, int]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each window's position and codes. The windows that lie on the same blocks are read as one."""
    size = np.array([max(block[0], _LEAST_ROWS), block[1]])
    first, last = windows[:, :2] // size, (windows[:, 2:] - 1) // size
    alike = groups(np.ravel_multi_index((*first.T, *last.T), np.tile(last.max(axis=0) + 1, 2)))
    may_be_forest_cover = legend == LOSS
    while alike:
        with open_tile(legend, tile.name, tile.location) as source:
            blocks: set[tuple[int, int]] = set()
            while alike and len(blocks) * size.prod() < _PIXELS_AN_OPENING:
                rows = alike.pop()
                tops, lefts, bottoms, rights = windows[rows].T.tolist()
                top, left = min(tops), min(lefts)
                window = Window(left, top, max(rights) - left, max(bottoms) - top)
                codes = read_codes(legend, tile.name, source, window)
                if may_be_forest_cover and (highest := codes.max()):
                    if highest == 1:
                        check_not_forest_cover(tile.name, source, window)
                    may_be_forest_cover = False
                blocks |= {tuple(first[rows[0]].tolist()), tuple(last[rows[0]].tolist())}
                for row, y0, x0, y1, x1 in zip(rows.tolist(), tops, lefts, bottoms, rights, strict=True):
                    yield row, codes[y0 - top : y1 - top, x0 - left : x1 - left]


class _Cutouts(RasterSource):
    """A tile as exactextract sees it: the pixels under the plot whose turn it is, which are already in memory."""

    def __init__(self, tile: Tile, resolution: tuple[float, float]) -> None:
        super().__init__()
        self._bounds, self._resolution = tile.bounds, resolution
        self.show(np.zeros((1, 1), bool), np.zeros(4, int))

    def show(self, mask: np.ndarray, window: np.ndarray) -> None:
        self._mask, (self._top, self._left) = mask.view(np.uint8), window[:2].tolist()

    def read_window(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        if (top, left, (height, width)) == (self._top, self._left, self._mask.shape):
            return self._mask
        # Rounding can add a row or a column that the plot only touches.
        rows, columns = np.arange(height) + top - self._top, np.arange(width) + left - self._left
        return self._mask.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")

    def res(self) -> tuple[float, float]:
        return self._resolution

    def extent(self) -> tuple[float, float, float, float]:
        return self._bounds

    def nodata_value(self) -> None:
        return None

    def srs_wkt(self) -> None:
        return None


class _Outline(Feature):
    def __init__(self, wkb: bytes) -> None:
        super().__init__()
        self._wkb = wkb

    def geometry(self) -> bytes:
        return self._wkb


class _Outlines(FeatureSource):
    def __init__(self, outlines: Iterator[Feature]) -> None:
        super().__init__()
        self._outlines = outlines

    def count(self) -> int:
        """Only a progress bar would use it."""
        return 0

    def __iter__(self) -> Iterator[Feature]:
        return self._outlines

    def srs_wkt(self) -> None:
        return None
