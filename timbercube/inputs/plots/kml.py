"""KML: every placemark, in every folder. Nothing that the file links to is opened."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from timbercube.errors import InputError
from timbercube.inputs.plots import limits
from timbercube.inputs.plots.features import PLACEMARK_ID, Features
from timbercube.inputs.plots.mappings import Unusable, from_mappings

_SHAPES = ("Point", "LineString", "LinearRing", "Polygon", "Track", "MultiGeometry", "MultiTrack")
_LINK = "A NetworkLink points to another file, which is never opened. Save the linked places in the KML itself."


def read_kml(name: str, path: Path) -> Iterator[Features]:
    limits.check(name, path.stat().st_size, limits.FILE_BYTES, "bytes")
    try:
        _check_start(name, path)
        yield from from_mappings(_placemarks(name, path))
    except (ElementTree.ParseError, expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not well-formed KML ({error}). Export it again, as UTF-8.") from None


def _check_start(name: str, path: Path) -> None:
    """Refuse other kinds of XML, and a DOCTYPE, which is the only place where entities can be declared."""

    def refuse(*_: object) -> None:
        raise InputError(f"{name} has a DOCTYPE, which KML never needs and which can name other files. Remove it.")

    parser, elements = expat.ParserCreate(), []
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = lambda tag, _: elements.append(tag)
    with path.open("rb") as file:
        size = 256
        while not elements and (block := file.read(size := size * 2)):
            parser.Parse(block)
    if elements and elements[0].rpartition(":")[2] not in ("kml", "Document", "Folder", "Placemark"):
        raise InputError(f"{name} is XML of the kind <{elements[0][:40]}>, not KML. Export it as GeoJSON or KML.")


def _placemarks(name: str, path: Path) -> Iterator[dict[str, Any]]:
    depth = 0
    with path.open("rb") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start":
                if (depth := depth + 1) > limits.NESTING:
                    raise limits.too_deep(name)
                continue
            depth -= 1
            element.tag = element.tag.rpartition("}")[2]
            if element.tag in ("Placemark", "NetworkLink"):
                yield {"properties": _properties(element), "geometry": _geometry(element)}
                element.clear()


def _properties(placemark: ElementTree.Element) -> dict[str, Any]:
    # Exporters number the id attribute themselves, so it ranks below the name.
    properties = {PLACEMARK_ID: placemark.get("id"), "name": placemark.findtext("name")}
    properties |= {data.get("name", ""): data.findtext("value") for data in placemark.iter("Data")}
    return properties | {data.get("name", ""): data.text for data in placemark.iter("SimpleData")}


def _geometry(placemark: ElementTree.Element) -> dict[str, Any] | Unusable | None:
    if placemark.tag == "NetworkLink":
        return Unusable(_LINK)
    try:
        shapes = _shapes(placemark)
    except ValueError:
        return Unusable("The coordinates are not longitude,latitude pairs parted by spaces. Export the plot again.")
    return shapes[0] if len(shapes) == 1 else {"type": "GeometryCollection", "geometries": shapes}


def _shapes(parent: ElementTree.Element) -> list[dict[str, Any]]:
    shapes: list[dict[str, Any]] = []
    for element in (child for child in parent if child.tag in _SHAPES):
        if element.tag.startswith("Multi"):
            shapes += _shapes(element)
        elif element.tag == "Point":
            (position,) = _positions(element)
            shapes.append({"type": "Point", "coordinates": position})
        elif element.tag == "Polygon":
            holes = [ring for inner in element.findall("innerBoundaryIs") for ring in inner.findall("LinearRing")]
            for outer in element.findall("outerBoundaryIs") or [ElementTree.Element("")]:
                shapes.append({"type": "Polygon", "coordinates": [_positions(ring) for ring in (outer, *holes)]})
        else:
            shapes.append({"type": "LineString", "coordinates": _positions(element)})
    return shapes


def _positions(element: ElementTree.Element) -> list[tuple[float, float]]:
    text = " ".join(coordinates.text or "" for coordinates in element.iter("coordinates"))
    if ", " in text or " ," in text:
        text = re.sub(" ?, ?", ",", " ".join(text.split()))
    rows = [word.split(",") for word in text.split()] or [(c.text or "").split() for c in element.iter("coord")]
    if any(len(row) not in (2, 3) for row in rows):
        raise ValueError
    return [(float(row[0]), float(row[1])) for row in rows]
