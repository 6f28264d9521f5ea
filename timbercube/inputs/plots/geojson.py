"""GeoJSON: a feature collection, one feature, a bare geometry, or a list of features."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.encodings import UTF_8, encoding_of
from timbercube.inputs.plots import wkb
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.features import BATCH_ROWS, Features, noting_encoding
from timbercube.inputs.plots.gdal import read_esri_json
from timbercube.inputs.plots.mappings import KINDS, Unusable, from_mappings, with_properties

_ESRI = re.compile(rb'"esri(Geometry|FieldType)|"(rings|paths|spatialReference)"\s*:')
_BATCH_BYTES = 2**23
_BLOCK_BYTES = 2**24


class _Document(msgspec.Struct):
    """Features stay as spans of the file until their turn, so memory never holds them all as Python objects."""

    features: list[msgspec.Raw] | None = None
    crs: Any = None


class _Geometry(msgspec.Struct, gc=False):
    type: str = ""
    coordinates: msgspec.Raw = msgspec.Raw()


class _Feature(msgspec.Struct, gc=False):
    geometry: _Geometry | None
    properties: dict[str, Any] | None = None
    id: Any = None


def read_geojson(name: str, path: Path, attributes: Attributes) -> Iterator[Features]:
    limits.check(name, path.stat().st_size, limits.FILE_BYTES, "bytes")
    content = path.read_bytes()
    if not content.isascii() and (encoding := encoding_of(path)) != UTF_8:
        return noting_encoding(name, encoding, read_json(name, content.decode(encoding).encode(), attributes))
    return read_json(name, content, attributes)


def read_json(name: str, content: bytes, attributes: Attributes) -> Iterator[Features]:
    """GeoJSON, or the JSON that ArcGIS writes."""
    text = memoryview(content.removeprefix(codecs.BOM_UTF8))
    try:
        try:
            document = msgspec.json.decode(text, type=_Document | list[msgspec.Raw])
        except msgspec.DecodeError:
            # Python's json module writes these for missing numbers, though JSON has no such words.
            for word in (b"NaN", b"-Infinity", b"Infinity"):
                text = memoryview(re.sub(word + rb"(?=\s*[,\]}])", b"null", text))
            document = msgspec.json.decode(text, type=_Document | list[msgspec.Raw])
        document = _Document(document) if isinstance(document, list) else document
        spans = [msgspec.Raw(text)] if document.features is None else document.features
        limits.check_plots(name, len(spans))
        sizes = np.fromiter(map(len, spans), np.int64, len(spans))
        for row in np.flatnonzero(sizes > limits.VERTICES):
            _check_size(name, memoryview(spans[row]))
        if _ESRI.search(text[: 2**16]) and b'"coordinates"' not in content:
            yield from read_esri_json(name, text, attributes)
        elif document.features is None:
            yield from read_mapping(msgspec.json.decode(text), attributes)
        else:
            crs = _crs(name, document.crs)
            batch_of = np.arange(len(spans)) // BATCH_ROWS + np.cumsum(sizes) // _BATCH_BYTES
            starts = np.flatnonzero(np.diff(batch_of, prepend=-1)).tolist()
            for start, stop in zip(starts, [*starts[1:], len(spans)], strict=False):
                yield from _read_batch(spans[start:stop], attributes, crs)
    except msgspec.DecodeError as error:
        raise InputError(f"{name} is not GeoJSON ({error}). Export it again.") from None


def read_mapping(mapping: dict[str, Any], attributes: Attributes) -> Iterator[Features]:
    name, kind = attributes.name, mapping.get("type")
    if isinstance(members := mapping.get("features"), list | tuple):
        limits.check_plots(name, len(members))
    elif kind == "Feature" or str(kind) in KINDS:
        members = [mapping]
    else:
        raise InputError(f"{name} is not GeoJSON: it has no list of features and no geometry. Export it as GeoJSON.")
    return from_mappings(members, attributes, _crs(name, mapping.get("crs")))


def _check_size(name: str, feature: memoryview) -> None:
    """Refuse a huge feature by its punctuation: as Python objects it would take twenty times its size."""
    limits.check(name, len(feature), limits.FEATURE_BYTES, "bytes in one plot", "Simplify the outline.")
    lists = values = 0
    for start in range(0, len(feature), _BLOCK_BYTES):
        block = bytes(feature[start : start + _BLOCK_BYTES])
        lists, values = lists + block.count(b"[") + block.count(b"{"), values + block.count(b",")
        # A vertex is a list of up to four numbers, and each ring of four or more vertices adds a list.
        limits.check_vertices(name, max(lists * 4 // 5, values // 4))


def _read_batch(spans: list[msgspec.Raw], attributes: Attributes, crs: str) -> Iterator[Features]:
    """Only the geometries that are not plain are decoded into Python's lists, which takes far longer."""
    try:
        features = msgspec.json.decode(b"[" + b",".join(spans) + b"]", type=list[_Feature])
    except msgspec.DecodeError:
        return from_mappings(map(_decoded, spans), attributes, crs)
    absent = _Geometry()
    written = [feature.geometry or absent for feature in features]
    geometries: list[Any] = wkb.from_plain_json([each.type for each in written], [each.coordinates for each in written])
    for row in [row for row, shape in enumerate(geometries) if shape is None]:
        feature = _decoded(spans[row])
        geometries[row] = feature if isinstance(feature, Unusable) else feature["geometry"]
    properties, ids = [feature.properties or {} for feature in features], [feature.id for feature in features]
    return iter([with_properties(geometries, properties, ids, attributes).in_crs(crs)])


def _decoded(span: msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(span)
    except msgspec.DecodeError as error:
        return Unusable(f"The feature cannot be read ({error}). Export it again.")


def _crs(name: str, member: Any) -> str:
    """Only a code is taken from the file: a link or a PROJ string could name other files."""
    if not member:
        return ""
    properties = member.get("properties") if isinstance(member, dict) else None
    written = properties.get("name", f"EPSG:{properties.get('code')}") if isinstance(properties, dict) else member
    if isinstance(written, str) and re.search(r"(CRS:?84h?|WGS ?84)$", written, re.IGNORECASE):
        return ""
    if code := re.fullmatch(r".{0,40}(EPSG|ESRI).{0,12}[:/#](\d{4,6})", str(written), re.IGNORECASE):
        return f"{code[1].upper()}:{code[2]}"
    raise InputError(f"{name}: its crs is not an EPSG code, and links are never followed. Export it in EPSG:4326.")
