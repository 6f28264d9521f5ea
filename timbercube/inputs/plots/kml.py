"""KML: every placemark, in every folder. Nothing that the file links to is opened."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from timbercube.inputs import limits
from timbercube.inputs.plots.attributes import PLACEMARK_ID, Attributes
from timbercube.inputs.plots.features import Features
from timbercube.inputs.plots.mappings import Unusable, from_mappings
from timbercube.inputs.xml_files import elements

_SHAPES = ("Point", "LineString", "LinearRing", "Polygon", "Track", "MultiGeometry", "MultiTrack")
_ROW = re.compile(r"<tr[^<>]*>\s*<t[dh][^<>]*>([^<>]+)</t[dh]>\s*<td[^<>]*>(?!&lt;Null)([^<>]*)</td>\s*</tr>", re.I)
_UNTITLED = re.compile(r"\s*(Untitled (Polygon|Path|Placemark)|$)")
_PLACEMARKS_COMPARED = 1000
_LINK = "A NetworkLink points to another file, which is never opened. Save the linked places in the KML itself."


def read_kml(name: str, path: Path, attributes: Attributes) -> Iterator[Features]:
    placemarks = elements(name, path, ("Placemark", "NetworkLink"))
    folder_name = lru_cache(limits.NESTING)(_folder_name)
    mappings = (
        {"properties": _properties(each), "geometry": _geometry(name, each), "folder": folder_name(parent)}
        for each, parent in placemarks
    )
    return from_mappings(_named_by_folders(mappings), attributes)


def _folder_name(parent: ElementTree.Element | None) -> str:
    name = "" if parent is None else parent.findtext("name", "").strip()
    return re.sub(r"(?i)\.km[lz]$", "", name)


def _named_by_folders(mappings: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Where folders tell the placemarks apart, one without a name of its own takes its folder's.

    A name that every placemark has, such as "Boundary", is not its own. Nor is the one that Google Earth offers.
    """
    first = list(islice(mappings, _PLACEMARKS_COMPARED))
    by_folder = len({each["folder"] for each in first}) > 1 or len(first) == 1
    names = {each["properties"]["name"] for each in first}
    not_own = {None, "", *(names if len(names) == 1 < len(first) else ())}
    for each in chain(first, mappings):
        name = each["properties"]["name"]
        if by_folder and each["folder"] and (name in not_own or _UNTITLED.match(name)):
            each["properties"]["name"] = each["folder"]
        yield each


def _properties(placemark: ElementTree.Element) -> dict[str, Any]:
    # Exporters number the id attribute themselves, so it ranks below the name.
    properties = {PLACEMARK_ID: placemark.get("id"), "name": placemark.findtext("name")}
    # ArcGIS writes the attributes as a table in the description.
    properties |= {
        key.strip(): html.unescape(cell) for key, cell in _ROW.findall(placemark.findtext("description", ""))
    }
    properties |= {data.get("name", ""): data.findtext("value") for data in placemark.iter("Data")}
    return properties | {data.get("name", ""): data.text for data in placemark.iter("SimpleData")}


def _geometry(name: str, placemark: ElementTree.Element) -> dict[str, Any] | Unusable | None:
    if placemark.tag == "NetworkLink":
        return Unusable(_LINK)
    limits.check_vertices(name, sum((each.text or "").count(",") for each in placemark.iter("coordinates")) // 2)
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
