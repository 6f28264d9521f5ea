"""Features from GeoJSON-like mappings, whichever format they were parsed from."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, starmap
from typing import Any

from timbercube.inputs import limits
from timbercube.inputs.plots import wkb
from timbercube.inputs.plots.attributes import OWN_ID, Attributes
from timbercube.inputs.plots.features import BATCH_ROWS, Features
from timbercube.inputs.tables.sheet import column_of

_TYPES = ("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection")
KINDS = {spelling: kind for kind, name in enumerate(_TYPES, 1) for spelling in (name, name.lower(), name.upper())}
_MALFORMED = "The coordinates are not numbers, nested as the geometry's type needs. Export the plot again."
_QUOTED = "Quoted coordinates were read as numbers."
_RENESTED = "The coordinates had more or fewer brackets than their type needs, and were read by their nesting."
_header, _count, _vertex = struct.Struct("<BII").pack, struct.Struct("<I").pack, struct.Struct("<2d").pack


class Unusable(Exception):
    """Why one feature has no geometry. A parser gives it in place of the feature or of its geometry."""


def from_mappings(mappings: Iterable[Any], attributes: Attributes, crs: str = "") -> Iterator[Features]:
    remaining = iter(mappings)
    while True:
        shapes, properties, ids = [], [], []
        for feature in islice(remaining, BATCH_ROWS):
            if not isinstance(feature, dict):
                feature = {"geometry": feature if isinstance(feature, Unusable) else None}
            shapes.append(_packed_if_sound(feature.get("geometry", feature)))
            properties.append(own if isinstance(own := feature.get("properties"), dict) else {})
            ids.append(feature.get("id"))
        if not shapes:
            return
        yield with_properties(shapes, properties, ids, attributes).in_crs(crs)


def with_properties(
    geometries: Iterable[Any], properties: list[dict[str, Any]], ids: list[Any], attributes: Attributes
) -> Features:
    """A batch of features, from each one's geometry, properties and own id."""
    headers = attributes.wanted(sorted(key for key in set().union(*properties) if isinstance(key, str)))
    columns = [(header, column_of([each.get(header) for each in properties])) for header in headers]
    if ids.count(None) < len(ids):
        columns.append((OWN_ID, column_of(ids)))
    return attributes.fill(from_geometries(geometries), columns)


def from_geometries(geometries: Iterable[Any]) -> Features:
    """Each is a GeoJSON geometry, WKB, `Unusable` or None."""
    shapes = [each if type(each) is bytes else _packed_if_sound(each) for each in geometries]
    remarks = {}
    for row in [row for row, shape in enumerate(shapes) if type(shape) is not bytes]:
        shapes[row], remarks[row] = _pack_leniently(shapes[row])
    features = Features.from_wkb(shapes)
    for row, remark in remarks.items():
        (features.notes if shapes[row] else features.faults)[row] = remark
    return features


def _packed_if_sound(geometry: Any) -> Any:
    """WKB, which takes a tenth of the memory, or the geometry as it is. Shapely's `shape` takes five times as long."""
    try:
        return _pack(geometry, _vertex, 0)
    except (struct.error, TypeError, LookupError, OverflowError):
        return geometry


def _pack(geometry: Any, vertex: Callable[..., bytes], depth: int) -> bytes:
    if depth > limits.NESTING:
        raise RecursionError
    kind = KINDS[geometry["type"]]
    if kind != wkb.COLLECTION:
        return _pack_coordinates(kind, geometry["coordinates"], vertex)
    parts = [_pack(part, vertex, depth + 1) for part in geometry["geometries"]]
    return _header(1, kind, len(parts)) + b"".join(parts)


def _pack_coordinates(kind: int, coordinates: Any, vertex: Callable[..., bytes]) -> bytes:
    if kind == wkb.POINT:
        return wkb.POINT_HEADER + _each(vertex, [coordinates])
    packed = [_header(1, kind, len(coordinates))]
    if kind == wkb.POLYGON:
        for ring in coordinates:
            packed += _count(len(ring)), _each(vertex, ring)
    elif kind == wkb.LINE:
        packed.append(_each(vertex, coordinates))
    else:
        packed += [_pack_coordinates(kind - 3, part, vertex) for part in coordinates]
    return b"".join(packed)


def _each(vertex: Callable[..., bytes], positions: Any) -> bytes:
    return b"".join(starmap(vertex, positions) if vertex is _vertex else map(vertex, positions))


def _pack_leniently(geometry: Any) -> tuple[bytes | None, str]:
    """WKB and a note for heights, quoted numbers and miscounted brackets, or None and the cause for anything worse."""
    if not isinstance(geometry, dict) or geometry.get("type") == "Feature":
        return None, str(geometry) if isinstance(geometry, Unusable) else ""
    if str(geometry.get("type")) not in KINDS:
        return None, f"{str(geometry.get('type'))[:40]!r} is not a GeoJSON geometry type. Use Polygon or Point."
    renested = _renested(geometry)
    geometry, notes = renested or geometry, {_RENESTED} if renested else set()

    def vertex(position: Any) -> bytes:
        if isinstance(position, dict):
            position = position["x"], position["y"]
        # Four numbers are as likely to be a pair with decimal commas as a place with a height and a time.
        if isinstance(position, str) or (len(position) > 3 and all(type(number) is int for number in position)):
            raise TypeError
        lon, lat = position[0], position[1]
        if isinstance(lon, str) or isinstance(lat, str):
            notes.add(_QUOTED)
            lon, lat = (float(str(number).replace(",", ".").replace("−", "-")) for number in (lon, lat))
        return _vertex(lon, lat)

    try:
        shape = _pack(geometry, vertex, 0)
    except (struct.error, TypeError, ValueError, LookupError, OverflowError):
        return None, _MALFORMED
    return shape, " ".join(sorted(notes))


def _renested(geometry: dict[str, Any]) -> dict[str, Any] | None:
    """The multi-part geometry that a point or polygon must mean, if its brackets do not fit its type."""
    kind, depth = KINDS[geometry["type"]], 0
    inner = coordinates = geometry.get("coordinates")
    while isinstance(inner, list | tuple) and inner and depth < 5:
        inner, depth = inner[0], depth + 1
    if not isinstance(inner, float | int | str):
        return None
    if (kind, depth) in ((wkb.POINT, 2), (wkb.MULTIPOINT, 1)):
        return {"type": "MultiPoint", "coordinates": coordinates if depth == 2 else [coordinates]}
    if (kind, depth) in ((wkb.POLYGON, 2), (wkb.MULTIPOLYGON, 2), (wkb.POLYGON, 4)):
        return {"type": "MultiPolygon", "coordinates": coordinates if depth == 4 else [[coordinates]]}
    if (kind, depth) == (wkb.MULTIPOLYGON, 3):
        # A later ring may be a hole or another part. As a part it loses no ground.
        return {"type": "MultiPolygon", "coordinates": [[ring] for ring in geometry["coordinates"]]}
    return None
