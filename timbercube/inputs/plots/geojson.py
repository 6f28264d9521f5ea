"""GeoJSON: a feature collection, one feature, a bare geometry, or a list of features."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from timbercube.errors import InputError
from timbercube.inputs.encodings import UTF_8, encoding_of
from timbercube.inputs.plots import limits
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.features import Features
from timbercube.inputs.plots.gdal import read_esri_json
from timbercube.inputs.plots.mappings import KINDS, Unusable, from_mappings

_ESRI = re.compile(rb'"esri(Geometry|FieldType)|"(rings|paths|spatialReference)"\s*:')


class _Document(msgspec.Struct):
    """Features stay as spans of the file until their turn, so memory never holds them all as Python objects."""

    features: list[msgspec.Raw] | None = None
    crs: Any = None


def read_geojson(name: str, path: Path, attributes: Attributes) -> Iterator[Features]:
    limits.check(name, path.stat().st_size, limits.FILE_BYTES, "bytes")
    content = path.read_bytes()
    if not content.isascii() and (encoding := encoding_of(path)) != UTF_8:
        content = content.decode(encoding).encode()
    return read_json(name, content, attributes)


def read_json(name: str, content: bytes, attributes: Attributes) -> Iterator[Features]:
    """GeoJSON, or the JSON that ArcGIS writes."""
    text = memoryview(content)
    text = text[3:] if text[:3] == codecs.BOM_UTF8 else text
    if _ESRI.search(text[: 2**16]) and b'"coordinates"' not in content:
        yield from read_esri_json(name, text, attributes)
        return
    try:
        try:
            document = msgspec.json.decode(text, type=_Document | list[msgspec.Raw])
        except msgspec.DecodeError:
            # Python's json module writes these for missing numbers, though JSON has no such words.
            for word in (b"NaN", b"-Infinity", b"Infinity"):
                text = memoryview(re.sub(word + rb"(?=\s*[,\]}])", b"null", text))
            document = msgspec.json.decode(text, type=_Document | list[msgspec.Raw])
        document = _Document(document) if isinstance(document, list) else document
        if document.features is None:
            yield from read_mapping(name, msgspec.json.decode(text), attributes)
        else:
            limits.check_plots(name, len(document.features))
            yield from from_mappings(_decoded(document.features), attributes, _crs(name, document.crs))
    except msgspec.DecodeError as error:
        raise InputError(f"{name} is not GeoJSON ({error}). Export it again.") from None


def read_mapping(name: str, mapping: dict[str, Any], attributes: Attributes) -> Iterator[Features]:
    kind = mapping.get("type")
    if isinstance(members := mapping.get("features"), list | tuple):
        limits.check_plots(name, len(members))
    elif kind == "Feature" or str(kind) in KINDS:
        members = [mapping]
    else:
        raise InputError(f"{name} is not GeoJSON: it has no list of features and no geometry. Export it as GeoJSON.")
    return from_mappings(members, attributes, _crs(name, mapping.get("crs")))


def _decoded(spans: list[msgspec.Raw]) -> Iterator[Any]:
    decode = msgspec.json.Decoder().decode
    for span in spans:
        try:
            yield decode(span)
        except msgspec.DecodeError as error:
            yield Unusable(f"The feature cannot be read ({error}). Export it again.")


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
