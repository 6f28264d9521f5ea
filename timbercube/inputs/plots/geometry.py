"""Check, repair and measure a batch of geometries. Each step takes only the rows that the quicker ones left."""

import numpy as np
import pyarrow as pa
import shapely

from timbercube.errors import InputError
from timbercube.inputs.plots import repair, rings, wkb
from timbercube.inputs.plots.crs import is_wgs84, to_wgs84
from timbercube.inputs.plots.features import Features
from timbercube.inputs.plots.mappings import Unusable

MEASURES = ("lon", "lat", "area_ha", "west", "south", "east", "north")
_MIN_AREA_HA = 1e-6
_NO_GEOMETRY = "The feature has no geometry. Give its polygon or point."
_NOT_FINITE = "A coordinate is missing or is not a finite number. Export the plot again."
_PROJECTED = (
    "The coordinates are not degrees: they look projected, or have lost their decimal point, and no coordinate system "
    "explains them. Export the file in EPSG:4326."
)
_SWAPPED = "A latitude is past 90°, so latitude and longitude are likely swapped. Put the longitude first."
_PAST_180 = "The longitudes are past 180°. Write them from -180 to 180."
_NULL_ISLAND = "The plot lies at 0°, 0°, which devices write when they have no position. Give its real place."
_NOT_METRES = "The file declares a projection, but these coordinates look like degrees. Export it in EPSG:4326."
_OFF_PROJECTION = "The coordinates lie outside the file's declared coordinate system. Export it in EPSG:4326."


class Shapes:
    """The geometries of some features. `check` measures them, and adds to those features' own notes and faults."""

    def __init__(self, features: Features) -> None:
        self.given, self.declared_ha, self.crs = features.wkb, features.area_ha, features.crs
        self.notes, self.faults = features.notes, features.faults
        self.measures = np.full((len(MEASURES), len(features)), np.nan)
        self.has_holes = np.zeros(len(features), bool)
        self.pending = self.faults == ""  # neither accepted nor failed yet
        self.rewritten: list[tuple[np.ndarray, pa.Array]] = []  # rows, and the WKB that replaces theirs

    def check(self) -> pa.Array:
        """Valid WGS84 polygons as WKB, null where a row has a fault."""
        projections = [crs for crs in set(self.crs) if not is_wgs84(crs)]
        in_wgs84 = ~np.isin(self.crs, np.array(projections, object))
        with np.errstate(all="ignore"):
            self._single_rings(in_wgs84)
            shapes, unchanged = self._parse()
            for crs in projections:
                self._reproject(shapes, np.flatnonzero(self.pending & (self.crs == crs)), crs)
            bounds = self._check_degrees(shapes)
            self._points(shapes, bounds)
            self._polygons(shapes, bounds, unchanged & in_wgs84)
        lon, lat, area_ha = self.measures[:3]
        self.faults[area_ha < _MIN_AREA_HA] = repair.NO_AREA
        self.faults[(np.abs(lon) < 1e-6) & (np.abs(lat) < 1e-6) & (area_ha < 100)] = _NULL_ISLAND
        return self._assemble()

    def _fail(self, rows: np.ndarray | int, fault: str) -> None:
        self.faults[rows], self.pending[rows] = fault, False

    def _accept(self, rows: np.ndarray, measures: np.ndarray) -> None:
        self.measures[:, rows], self.pending[rows] = measures, False

    def _note(self, rows: np.ndarray | int, note: np.ndarray | str) -> None:
        self.notes[rows] += " " + note

    def _single_rings(self, in_wgs84: np.ndarray) -> None:
        """Accept the plain outlines, which are most plots, without making Shapely objects of them."""
        rows, vertices, counts = wkb.single_rings(self.given)
        measures, valid = rings.measure_rings(vertices, counts)
        valid &= _on_one_side(measures[3:]) & in_wgs84[rows] & self.pending[rows]
        self._accept(rows[valid], measures[:, valid])

    def _parse(self) -> tuple[np.ndarray, np.ndarray]:
        """Flat Shapely objects for the pending rows, and which of them the given WKB still describes."""
        self._fail(self.pending & (wkb.sizes(self.given) == 0), _NO_GEOMETRY)
        kind, values = wkb.kinds(self.given), np.full(len(self.given), None)
        values[self.pending] = self.given.filter(self.pending).to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(self.pending & ~np.isin(kind, wkb.SIMPLE_KINDS)).tolist():
            if fault := wkb.structure_fault(values[row]):
                self._fail(row, fault)
        shapes = np.full(len(values), None)
        shapes[self.pending] = shapely.from_wkb(values[self.pending], on_invalid="ignore")
        unclosed = self.pending & shapely.is_missing(shapes)
        shapes[unclosed] = shapely.from_wkb(values[unclosed], on_invalid="fix")
        self._note(np.flatnonzero(unclosed), repair.CLOSED)
        self._fail(unclosed & shapely.is_missing(shapes), wkb.UNREADABLE)
        self._fail(shapely.is_empty(shapes), _NO_GEOMETRY)
        deep = shapely.get_coordinate_dimension(shapes) > 2
        shapes[deep] = shapely.force_2d(shapes[deep])
        return shapes, np.isin(kind, (wkb.POLYGON, wkb.MULTIPOLYGON)) & ~unclosed & ~deep

    def _reproject(self, shapes: np.ndarray, rows: np.ndarray, crs: str) -> None:
        try:
            transformer = to_wgs84(crs)
        except InputError as error:
            self._fail(rows, str(error))
            return
        xy, owner = shapely.get_coordinates(shapes[rows], return_index=True)
        lonlat = np.column_stack(transformer.transform(*xy.T))
        if transformer.source_crs and transformer.source_crs.is_projected:
            self._fail(rows[(np.abs(shapely.bounds(shapes[rows])) <= 180).all(axis=1)], _NOT_METRES)
        self._fail(rows[owner[~np.isfinite(lonlat).all(axis=1)]], _OFF_PROJECTION)
        shapes[rows] = shapely.set_coordinates(shapes[rows], np.nan_to_num(lonlat))

    def _check_degrees(self, shapes: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(self.pending)
        bounds = np.full((4, len(shapes)), np.nan)
        bounds[:, rows] = shapely.bounds(shapes[rows]).T
        xy, owner = shapely.get_coordinates(shapes[rows], return_index=True)
        west, south, east, north = bounds
        lon, lat = np.maximum(-west, east), np.maximum(-south, north)
        # A shape that starts within 180° and runs a little past it only crosses the antimeridian.
        past = (west > 180) | (east < -180) | (lon > 200)
        self._fail(past, _PAST_180)
        self._fail((lat > 90 + 1e-6) | (lon > 360), _PROJECTED)
        self._fail((lat > 90 + 1e-6) & (lat <= 180) & (lon <= 90), _SWAPPED)
        self._fail(rows[owner[~np.isfinite(xy.sum(axis=1))]], _NOT_FINITE)
        return bounds

    def _points(self, shapes: np.ndarray, bounds: np.ndarray) -> None:
        rows = np.flatnonzero(self.pending & (shapely.get_type_id(shapes) == shapely.GeometryType.POINT))
        lon, lat = bounds[:2, rows]
        area_ha, notes = repair.point_areas(self.declared_ha[rows])
        xy = rings.discs(lon, lat, area_ha)
        east, north, west, south = (xy[:, quarter * rings.DISC_VERTICES // 4, quarter % 2] for quarter in range(4))
        measures = np.array([lon, lat, area_ha, west, south, east, north])
        plain = _on_one_side(measures[3:])
        self._accept(rows[plain], measures[:, plain])
        self.rewritten.append((rows[plain], wkb.from_rings(xy if plain.all() else xy[plain])))
        noted = plain & (notes != "")
        self._note(rows[noted], notes[noted])

    def _polygons(self, shapes: np.ndarray, bounds: np.ndarray, unchanged: np.ndarray) -> None:
        polygonal = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
        sound = self.pending & np.isin(shapely.get_type_id(shapes), polygonal) & _on_one_side(bounds)
        sound[sound] = shapely.is_valid(shapes[sound])
        for row in np.flatnonzero(self.pending & ~sound).tolist():
            try:
                shapes[row], note = repair.repair(shapes[row], self.declared_ha[row])
                self._note(row, note)
            except Unusable as fault:
                self._fail(row, str(fault))
            except shapely.errors.GEOSException:
                self._fail(row, wkb.UNREADABLE)
        self._fail(self.pending & shapely.is_empty(shapes), repair.NO_AREA)
        changed = np.flatnonzero(self.pending & ~(sound & unchanged))
        self.rewritten.append((changed, pa.array(shapely.to_wkb(shapes[changed]), pa.large_binary())))
        rows = np.flatnonzero(self.pending)
        parts, owner = shapely.get_parts(shapes[rows], return_index=True)
        self.has_holes[rows[owner[shapely.get_num_interior_rings(parts) > 0]]] = True
        self._accept(rows, _measure(shapes[rows]))

    def _assemble(self) -> pa.Array:
        """The given WKB, with the rewritten rows replaced and the failed ones null."""
        failed = self.faults != ""
        pieces = [(rows, values) for rows, values in self.rewritten if len(rows)]
        if not failed.any() and not pieces:
            return self.given
        if not failed.any() and len(pieces[0][0]) == len(self.given):
            return pieces[0][1]
        order, start = np.arange(len(self.given)), len(self.given)
        for rows, _ in pieces:
            order[rows] = np.arange(start, start := start + len(rows))
        return pa.concat_arrays([self.given, *(values for _, values in pieces)]).take(pa.array(order, mask=failed))


def _on_one_side(bounds: np.ndarray) -> np.ndarray:
    """Which bounds are degrees, and clear of any question about the antimeridian."""
    west, south, east, north = bounds
    return (west >= -180) & (east <= 180) & (south >= -90) & (north <= 90) & (east - west <= repair.ANTIMERIDIAN_JUMP)


def _measure(shapes: np.ndarray) -> np.ndarray:
    bounds = shapely.bounds(shapes).T
    lon, lat = shapely.bounds(shapely.centroid(shapes)).T[:2]
    for row in np.flatnonzero(bounds[2] - bounds[0] > 180):
        parts = [part for part in shapely.get_parts(shapes[row]) if not part.is_empty]
        turns = np.exp(1j * np.radians(shapely.get_x(shapely.centroid(parts))))
        lon[row] = np.degrees(np.angle(turns @ shapely.area(parts)))
    return np.array([lon, lat, rings.hectares(shapely.area(shapes), lat), *bounds])
