"""Which cells a shape touches, and how much of a shape a set of cells covers."""

import json
from threading import Lock

import numpy as np
import pyarrow as pa
import shapely

from timbercube.cube.grid import Bounds, Grid
from timbercube.cube.ragged import Ragged, positions_within
from timbercube.cube.sphere import unwrapped

# Above this many cells in a shape's bounding box, burning it into a raster beats a predicate for each cell.
_BURN_ABOVE = 400
_SHAPES_AT_ONCE = 5000
# rasterio.features changes the warning filters as it goes, which threads must not do at once.
_RASTERIO = Lock()


def touched_cells(grid: Grid, bounds: np.ndarray, wkb: pa.Array | pa.ChunkedArray) -> tuple[Ragged, np.ndarray]:
    """The cells that each shape touches, and the share of its bounding box's cells that lie in the grid.

    A 4 ha plot rarely holds a cell centre, so every touched cell counts. NaN bounds give no cells.
    """
    valid = ~np.isnan(bounds[:, 0])
    if len(far := np.flatnonzero(valid & (unwrapped(bounds[:, 0], grid.bounds) != bounds[:, 0]))):
        bounds = bounds.copy()
        bounds[far] = shapely.bounds(_shapes(grid, wkb, far))
    top, bottom, left, right, inside = _window(grid, *np.nan_to_num(bounds).T)
    rows, columns = bottom - top, right - left
    count = np.where(valid, rows * columns, 0)
    # A shape reaches all four sides of its box, so it touches every cell of a box of one or two.
    certain = (count <= 2) & (inside == 1)

    def box_cells(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owner = np.repeat(shapes, count[shapes])
        row, column = np.divmod(positions_within(count[shapes]), columns[owner])
        return owner, (top[owner] + row) * grid.width + left[owner] + column

    found = [box_cells(np.flatnonzero(certain))]
    doubtful = np.flatnonzero(~certain & (count > 0))
    for start in range(0, len(doubtful), _SHAPES_AT_ONCE):
        some = doubtful[start : start + _SHAPES_AT_ONCE]
        shapes = _shapes(grid, wkb, some)
        large = count[some] > _BURN_ABOVE
        owner, cells = box_cells(some[~large])
        lon, lat = grid.lon[cells % grid.width], grid.lat[cells // grid.width]
        half = grid.resolution / 2
        boxes = shapely.box(lon - half, lat - half, lon + half, lat + half)
        shapely.prepare(shapes)
        hit = shapely.intersects(shapes[np.searchsorted(some, owner)], boxes)
        found.append((owner[hit], cells[hit]))
        for index, shape in zip(some[large], shapes[large], strict=True):
            cells = cells_of(grid, shape)
            found.append((np.full(len(cells), index), cells))
    owners, cells = map(np.concatenate, zip(*found, strict=True))
    return Ragged.from_pairs(owners, cells.astype(np.int32), len(bounds)), np.where(valid, inside, 0)


def cells_of(grid: Grid, shape: shapely.Geometry) -> np.ndarray:
    """The cells that one large shape touches."""
    return _burn(grid, shape, 1, all_touched=True)[0]


def cell_shares(grid: Grid, shape: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The cells that a shape overlaps, and about what share of each."""
    cells_across = np.sqrt(shape.area) / grid.resolution
    cells, shares = _burn(grid, shape, 5 if cells_across < 300 else 1, all_touched=False)
    if cells_across < 1:
        cells = cells_of(grid, shape)
        shares = np.full(len(cells), min(1, cells_across**2 / max(len(cells), 1)))
    return cells, shares


def outline(grid: Grid, mask: np.ndarray) -> shapely.Geometry:
    """The ground that a boolean raster's true cells cover."""
    from rasterio.features import shapes

    mask = mask.reshape(grid.shape)
    with _RASTERIO:
        patches = list(shapes(mask.view(np.uint8), mask, transform=grid.transform))
    return _cut_at_antimeridian(shapely.MultiPolygon([shapely.geometry.shape(patch) for patch, _ in patches]))


def extent(grid: Grid) -> shapely.Geometry:
    """The ground that a grid covers: one box, or two across the antimeridian."""
    return _cut_at_antimeridian(shapely.box(*grid.bounds))


def unwrapped_shapes(shapes: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Shapes as a map whose `bounds` run on past 180° has them: parts beyond the antimeridian move by 360°."""
    if bounds[2] <= 180:
        return shapes
    parts = shapely.get_parts(shapes)
    east = shapely.bounds(parts)[:, 2]
    shift = np.repeat(np.where(unwrapped(east, bounds) > east, 360, 0), shapely.get_num_coordinates(parts))
    return shapely.transform(shapes, lambda xy: xy + np.outer(shift, [1, 0]))


def native_ground(shapes: np.ndarray, genus_range: shapely.Geometry | None) -> np.ndarray:
    """Each shape's ground within a genus's range, or the whole shape if it has none there."""
    if genus_range is None:
        return shapes
    native = shapely.intersection(shapes, genus_range)
    return np.where(shapely.area(native) > 0, native, shapes)


def share_within(shape: shapely.Geometry, ground: shapely.Geometry) -> float:
    """The share of a shape's area that lies on `ground`."""

    def area(geometry: shapely.Geometry) -> float:
        dense = shapely.segmentize(geometry, 1)
        return shapely.transform(dense, lambda xy: np.column_stack([xy[:, 0], np.sin(np.radians(xy[:, 1]))])).area

    return min(1.0, area(shapely.intersection(shape, ground)) / area(shape))


def _shapes(grid: Grid, wkb: pa.Array | pa.ChunkedArray, rows: np.ndarray) -> np.ndarray:
    return unwrapped_shapes(shapely.from_wkb(wkb.take(rows).to_numpy(zero_copy_only=False)), grid.bounds)


def _cut_at_antimeridian(shape: shapely.Geometry) -> shapely.Geometry:
    if not shape.bounds[2] > 180:
        return shape
    near, far = shapely.intersection(shape, shapely.box([-180, 180], -90, [180, 540], 90))
    parts = shapely.get_parts([near, shapely.transform(far, lambda xy: xy - [360, 0])])
    return shapely.MultiPolygon([part for part in parts if part.area > 0])


def _window(grid: Grid, *bounds: np.ndarray) -> tuple[np.ndarray, ...]:
    west, south, east, north = bounds
    top, bottom = grid.row(north), grid.row(south) + 1
    left, right = (np.floor((lon - grid.west) / grid.resolution).astype(np.int64) for lon in (west, east))
    right = right + 1
    whole = (bottom - top) * (right - left)
    top, bottom = np.clip([top, bottom], 0, grid.height)
    left, right = np.clip([left, right], 0, grid.width)
    return top, bottom, left, right, (bottom - top) * (right - left) / whole


def _burn(grid: Grid, shape: shapely.Geometry, fineness: int, all_touched: bool) -> tuple[np.ndarray, np.ndarray]:
    from rasterio.features import rasterize
    from rasterio.transform import Affine

    shape = unwrapped_shapes(np.array([shape], object), grid.bounds)[0]
    near = shapely.clip_by_rect(shape, *(np.array(grid.bounds) + np.array([-1, -1, 1, 1]) * grid.resolution))
    if near.is_empty:
        return np.zeros(0, np.int64), np.zeros(0)
    top, bottom, left, right, _ = _window(grid, *near.bounds)
    if top == bottom or left == right:
        return np.zeros(0, np.int64), np.zeros(0)
    step = grid.resolution / fineness
    transform = Affine(step, 0, grid.west + left * grid.resolution, 0, -step, grid.north - top * grid.resolution)
    size = ((bottom - top) * fineness, (right - left) * fineness)
    with _RASTERIO:
        burnt = rasterize(
            [json.loads(shapely.to_geojson(near))], size, transform=transform, all_touched=all_touched, dtype="uint8"
        )
    shares = burnt.reshape(bottom - top, fineness, right - left, fineness).mean(axis=(1, 3))
    row, column = np.nonzero(shares)
    return (top + row) * grid.width + left + column, shares[row, column]
