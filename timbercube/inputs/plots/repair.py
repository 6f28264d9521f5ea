"""The one sensible reading of a geometry that is not yet a valid polygon, or the reason that it has none."""

import numpy as np
import shapely
from shapely import Geometry, LineString, Point, Polygon

from timbercube.inputs.plots.mappings import Unusable
from timbercube.inputs.plots.rings import discs, metres_per_degree

DEFAULT_AREA_HA = 4.0
MAX_POINT_AREA_HA = 1e6
# An edge that spans more longitude than this is a short step over the antimeridian.
ANTIMERIDIAN_JUMP = 350
CLOSED = "An open ring was closed."
NO_AREA = "The outline encloses no area. Give at least three corners that are not in line."
LARGE_POINT = "A point declares over 4 ha, where the EUDR asks for a polygon; it was read as a disc of that area."
ZERO_AREA = "An Area of 0 was read as none, so the point stands for 4 ha."
BAD_AREA = f"The point's Area is not a number of hectares from 0 to {MAX_POINT_AREA_HA:,.0f}. Correct or remove it."
_MAX_GAP_SHARE = 0.1
_SLIVER_DEGREES = 1e-7


def point_areas(declared_ha: np.ndarray, points: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The hectares that each of a plot's points stands for (NaN if unusable), and a note on each."""
    area_ha = np.where(np.isnan(declared_ha) | (declared_ha == 0), DEFAULT_AREA_HA, declared_ha / points)
    area_ha[(area_ha < 0) | (area_ha > MAX_POINT_AREA_HA)] = np.nan
    return area_ha, np.array(["", LARGE_POINT, ZERO_AREA], object)[(area_ha > DEFAULT_AREA_HA) + 2 * (declared_ha == 0)]


def repair(geometry: Geometry, declared_ha: float) -> tuple[Geometry, str]:
    """A valid (multi)polygon that loses none of the geometry's ground, and what had to be changed."""
    notes: list[str] = []
    parts = _simple_parts(geometry)
    outlines = [part for part in parts if isinstance(part, Polygon)]
    lines = [part for part in parts if isinstance(part, LineString)]
    if len(lines) > 1:
        lines = [line for line in lines if line.is_closed] + _joined([line for line in lines if not line.is_closed])
    walks = [line for line in lines if _returns(line)]
    if walks:
        notes.append("A line that returns to its start was read as the boundary.")
    outlines += [Polygon(line.coords) for line in walks]
    pieces = [_valid(_unwrapped(outline), notes) for outline in outlines]
    if pieces and all(piece.is_empty for piece in pieces):
        raise Unusable(NO_AREA)
    ground = shapely.union_all([_wrapped(piece, notes) for piece in pieces])
    if geometry.geom_type == "MultiPolygon" and not notes:
        notes.append("Parts that overlap or touch were merged.")
    if not all(ground.covers(line) for line in lines if not _returns(line)):
        raise Unusable("The line does not return to its start, so it encloses nothing. Give the whole boundary.")

    # A part with no area still says where the plot is, so it stays, as a sliver.
    flat = [outline for outline, piece in zip(outlines, pieces, strict=True) if piece.is_empty]
    extra = [shapely.multipoints(_unwrapped(part).exterior.coords).convex_hull.buffer(_SLIVER_DEGREES) for part in flat]
    extra += _discs([part for part in parts if isinstance(part, Point)], ground, declared_ha, notes)
    if extra:
        ground = shapely.union_all([ground, *(_wrapped(piece, notes) for piece in extra)])
    # Rounding at new crossings can leave a repaired shape invalid by a hair.
    return _made_valid(ground), " ".join(dict.fromkeys(filter(None, notes)))


def _simple_parts(geometry: Geometry) -> list[Geometry]:
    if not hasattr(geometry, "geoms"):
        return [] if geometry.is_empty else [geometry]
    return [simple for part in shapely.get_parts(geometry) for simple in _simple_parts(part)]


def _joined(lines: list[LineString]) -> list[LineString]:
    """Sides drawn one by one, joined at their ends. A line of no length has no ends, and stays as it is."""
    joined = _simple_parts(shapely.line_merge(shapely.MultiLineString(lines))) + [x for x in lines if not x.length]
    if len(lines) > 1 and not any(map(_returns, joined)):
        # A receiver that is paused on the walk leaves small gaps.
        xy, owner = shapely.get_coordinates(lines, return_index=True)
        if _goes_round(xy, np.diff(owner, append=-1) != 0):
            return [LineString(xy)]
    return joined


def _returns(line: LineString) -> bool:
    xy = shapely.get_coordinates(line)
    return _goes_round(xy, np.arange(len(xy)) == len(xy) - 1)


def _goes_round(xy: np.ndarray, is_gap: np.ndarray) -> bool:
    """Whether little of the way through these vertices and back is missing. `is_gap` is about the step from each."""
    steps = np.diff(xy, axis=0, append=xy[:1])
    steps[:, 0] = (steps[:, 0] + 180) % 360 - 180
    metres = np.hypot(*(steps * metres_per_degree(xy[0, 1])).T)
    return len(xy) >= 4 and metres[is_gap].sum() <= _MAX_GAP_SHARE * metres[~is_gap].sum()


def _discs(points: list[Point], ground: Geometry, declared_ha: float, notes: list[str]) -> list[Polygon]:
    """A point inside the plot's own outline is only its marker."""
    lon, lat = shapely.get_coordinates(points).T
    outside = ~shapely.intersects_xy(ground, lon, lat)
    if not outside.any():
        return []
    area_ha, note = point_areas(np.array([declared_ha if ground.is_empty else np.nan]), len(points))
    if np.isnan(area_ha[0]):
        raise Unusable(BAD_AREA)
    notes.append(note[0])
    return list(shapely.polygons(discs(lon[outside], lat[outside], area_ha)))


def _unwrapped(polygon: Polygon) -> Polygon:
    """A small polygon that steps over the antimeridian, with its longitudes running on past 180."""
    west, south, east, north = polygon.bounds
    if east - west <= ANTIMERIDIAN_JUMP or north - south > 20:
        return polygon
    jumps = np.abs(np.diff(shapely.get_coordinates(polygon.exterior)[:, 0]))
    if not ((jumps > ANTIMERIDIAN_JUMP) & (jumps < 360)).any():
        return polygon
    return shapely.transform(polygon, lambda xy: xy + (xy[:, :1] < 0) * [360, 0])


def _wrapped(shape: Geometry, notes: list[str]) -> Geometry:
    west, south, east, north = shape.bounds
    if shape.is_empty or (west >= -180 and east <= 180 and south >= -90 and north <= 90):
        return shape
    notes.append("The plot was cut in two at the antimeridian.")
    turns = [shapely.transform(shape, lambda xy, turn=turn: xy + np.array([turn, 0])) for turn in (-360, 0, 360)]
    cut = shapely.intersection(shapely.make_valid(turns), shapely.box(-180, -90, 180, 90))
    return shapely.union_all([_polygonal(piece) for piece in cut])


def _valid(polygon: Polygon, notes: list[str]) -> Geometry:
    if polygon.is_valid:
        return polygon
    if _tangled(polygon):
        raise Unusable("The outline crosses itself too often to repair. Put its vertices in order round the boundary.")
    cause = shapely.is_valid_reason(polygon).partition("[")[0].lower()
    notes.append(f"The outline was not a valid polygon ({cause}); all the ground that it encloses was kept.")
    return _made_valid(polygon)


def _made_valid(shape: Geometry) -> Geometry:
    return _polygonal(shapely.make_valid(shape, method="structure", keep_collapsed=False))


def _polygonal(shape: Geometry) -> Geometry:
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    return shapely.union_all([part for part in _simple_parts(shape) if isinstance(part, Polygon)])


def _tangled(polygon: Polygon) -> bool:
    """Repair takes time for each pair of edges that come close, and a scribble has the square of its vertices."""
    if shapely.get_num_coordinates(polygon) < 100:
        return False
    xy, ring = shapely.get_coordinates(shapely.get_rings(polygon), return_index=True)
    real = (ring[1:] == ring[:-1]) & (xy[1:] != xy[:-1]).any(axis=1)
    edges = shapely.linestrings(np.stack([xy[:-1], xy[1:]], axis=1)[real])
    tree, allowed = shapely.STRtree(edges), 20_000 + 20 * len(edges)
    for start in range(0, len(edges), 64):
        if (allowed := allowed - tree.query(edges[start : start + 64]).shape[1]) < 0:
            return True
    return False
