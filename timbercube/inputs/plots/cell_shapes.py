"""Geometries from a table's cells: a whole shape in one cell, or a coordinate in each of two."""

import base64
import re
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.inputs import cells, limits
from timbercube.inputs.plots import wkb
from timbercube.inputs.plots.features import Features
from timbercube.inputs.plots.mappings import Unusable, from_geometries
from timbercube.inputs.plots.repair import CLOSED
from timbercube.inputs.positions import LABELLED, LAT_FIRST, LON_FIRST, read_positions, stated_order, to_degrees
from timbercube.inputs.tables import Sheet
from timbercube.inputs.vocabulary import key_of, phrases

BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
WKT = r"(?i)^(SRID=\d+;\s*)?(multi|curve|geometry)?(point|linestring|polygon|collection|surface)\s*[zm]*\s*\("
GEOJSON = r"""(?s)^\{.*["'](coordinates|geometry|geometries)["']"""
HEX_WKB = r"^(\\x)?0[01][0-9A-Fa-f]{40,}$"
# The brace that opens JSON, in base64, which is how TRACES holds a plot.
_BASE64_JSON = r"^e[wy][A-Za-z0-9+/\s]{40,}=*$"
# pandas saves a mapping as Python prints it.
_PYTHON_TO_JSON = str.maketrans("'()", '"[]')
_WKT_ORDER = (
    "The header puts the latitude first, but WKT puts the longitude first. "
    "Swap the numbers if the header is right, and say with --columns that the column is the outline."
)


def read_shapes(name: str, header: str, column: pa.Array, wanted: np.ndarray | bool = True) -> Features:
    """The wanted rows' geometries, from WKB, WKT, GeoJSON or a list of positions. The other rows get none."""
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if column.type in BINARY:
        return Features.from_wkb(column)
    text = pc.replace_substring(decoded(cells.text(column)), "−", "-")
    limits.check_vertices(name, (pc.max(pc.count_substring(text, ",")).as_py() or 0) // 2)
    is_wkt = wanted & cells.matches(text, "^[A-Za-z]{4}") & ~cells.matches(text, LABELLED)
    batch = _from_wkt(name, pc.if_else(is_wkt, text, ""))
    order = stated_order(header)
    if order == LAT_FIRST and re.search("(?i)lat.*(lon|lng)", header):
        batch.faults[is_wkt] = _WKT_ORDER
    if (is_other := wanted & cells.given(text) & ~is_wkt).any():
        # Under a header such as "geometry", a list in square brackets is GeoJSON's.
        list_order = order or LON_FIRST * (header in phrases("geometry") or "json" in key_of(header))
        others = pc.if_else(is_other, text, "").to_pylist()
        batch.fill(from_geometries(cell and _shape(cell, list_order if cell[0] == "[" else order) for cell in others))
    return batch


def decoded(text: pa.Array) -> pa.Array:
    """Cells, with any JSON in base64 written out."""
    if not (found := cells.matches(text, _BASE64_JSON)).any():
        return text
    packed = ("".join(cell.split()).rstrip("=") for cell in text.filter(found).to_pylist())
    # One character left over is no byte.
    written = [base64.b64decode(cell[: len(cell) - (len(cell) % 4 == 1)] + "==") for cell in packed]
    return pc.replace_with_mask(text, found, pa.array([each.decode(errors="replace") for each in written], text.type))


def _shape(cell: str, order: str) -> Any:
    try:
        if re.match(HEX_WKB, cell):
            return bytes.fromhex(cell.removeprefix("\\x"))
        if cell.startswith("{") and (re.match(GEOJSON, cell) or not re.search(LABELLED, cell)):
            text = cell if '"' in cell else cell.replace(",)", ")").translate(_PYTHON_TO_JSON)
            return _geometry(msgspec.json.decode(text))
        if order == LON_FIRST and re.match(r"(\[\s*){3}", cell):
            depth = cell[: len(cell) - len(cell.lstrip("[ \n"))].count("[")
            return {"type": "Polygon" if depth == 3 else "MultiPolygon", "coordinates": msgspec.json.decode(cell)}
    except (msgspec.DecodeError, ValueError):
        return Unusable(f"{cell[:40]!r} is not complete GeoJSON or WKB. Export the plot again.")
    try:
        positions = read_positions(cell, order)
    except ValueError as error:
        return Unusable(str(error))
    if len(positions) == 1:
        return {"type": "Point", "coordinates": positions[0]}
    if len(set(positions)) < 3:
        return {"type": "MultiPoint", "coordinates": positions}
    return {"type": "Polygon", "coordinates": [positions]}


def _geometry(mapping: Any) -> Any:
    """The geometry of a GeoJSON feature, or of all those in a collection."""
    if isinstance(mapping, dict) and isinstance(mapping.get("features"), list):
        return {"type": "GeometryCollection", "geometries": list(map(_geometry, mapping["features"]))}
    return mapping.get("geometry", mapping) if isinstance(mapping, dict) else None


def _from_wkt(name: str, text: pa.Array) -> Features:
    batch = Features.from_wkb(pa.nulls(len(text)))
    if (has_code := cells.matches(text, r"(?i)^SRID=\d+;")).any():
        batch.crs[has_code] = pc.replace_substring_regex(text.filter(has_code), r"(?s)\D+(\d+).*", r"EPSG:\1")
        text = pc.replace_substring_regex(text, r"(?i)^SRID=\d+;", "")
    # GEOS recurses without limit, and Shapely cannot hold curves.
    if (pc.max(pc.count_substring_regex(text, "(?i)collection")).as_py() or 0) > limits.NESTING:
        raise limits.too_deep(name)
    is_curved = cells.matches(text, "(?i)curve|circular|surface")
    batch.faults[is_curved] = wkb.CURVED
    wanted = cells.given(text) & ~is_curved
    written = pc.if_else(wanted, text, None).to_numpy(zero_copy_only=False)
    with np.errstate(all="ignore"):
        shapes = shapely.from_wkt(written, on_invalid="ignore")
        is_odd = shapely.is_missing(shapes) & wanted
        shapes[is_odd] = shapely.from_wkt(written[is_odd], on_invalid="fix")
    batch.notes[is_odd] = CLOSED
    for row in np.flatnonzero(is_odd & shapely.is_missing(shapes)):
        batch.faults[row] = f"{written[row][:40]!r} is not complete WKT. Export the plot again."
    batch.wkb = pa.array(shapely.to_wkb(shapes, output_dimension=2), pa.large_binary())
    return batch


def read_points(sheet: Sheet, pair: tuple[int, int], faults: np.ndarray) -> np.ndarray:
    """The two coordinates of each row. One that is blank is NaN, and one that is unreadable also goes in `faults`."""
    numbers = cells.read_numbers([sheet.columns[at] for at in pair], sheet.decimal_comma)
    for position, cell in zip(numbers.unread.tolist(), numbers.written.to_pylist(), strict=True):
        axis, row = divmod(position, len(sheet))
        # 57,125 must be degrees, but 396,774 could be metres.
        degrees = to_degrees(cell, ("EW", "NS")[axis])
        if abs(degrees) <= 180:
            numbers.values[axis, row] = degrees
        elif not faults[row]:
            faults[row] = f"The coordinate {cell[:40]!r} is not clearly a number. Write decimal degrees."
    return numbers.values


def from_corners(corner_xy: np.ndarray) -> Features:
    """From coordinates over (corner, axis, row). A row may leave its last corners blank, and one corner is a point."""
    if len(corner_xy) == 1:
        return Features.from_wkb(pc.if_else(np.isnan(corner_xy[0]).all(axis=0), None, wkb.from_points(*corner_xy[0])))
    rings = ([corner for corner in row if not np.isnan(corner).all()] for row in corner_xy.transpose(2, 0, 1).tolist())
    return from_geometries(
        {"type": "Polygon", "coordinates": [ring + ring[:1]]}
        if ring[2:]
        else {"type": "MultiPoint", "coordinates": ring}
        for ring in rings
    )


def coordinates_of(points: Features) -> np.ndarray:
    """The two coordinates of each row, NaN where it has no point."""
    shapes = shapely.from_wkb(points.wkb.to_numpy(zero_copy_only=False), on_invalid="ignore")
    return np.array([shapely.get_x(shapes), shapely.get_y(shapes)])
