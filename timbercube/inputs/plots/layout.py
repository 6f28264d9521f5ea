"""Which of a table's columns say where its plots are."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.header_rows import header_words
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.positions import LABELLED, stated_order
from timbercube.inputs.sheets import Sheet

BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
WKT = r"(?i)^(SRID=\d+;\s*)?(multi|curve|geometry)?(point|linestring|polygon|collection|surface)\s*[zm]*\s*\("
GEOJSON = r"""(?s)^\{.*["'](coordinates|geometry|geometries)["']"""
HEX_WKB = r"^(\\x)?0[01][0-9A-Fa-f]{40,}$"
_ONLY_NUMBERS = r"^[\PLNSEWº]+$"
# Six numbers as precise as coordinates are the least that an outline has.
_SIX_NUMBERS = r"(?s)(\d([.,]\d{3}|\s*[°º]).*){6}"
_GEOMETRY_AS_HEADER = rf"{WKT}[\s(]*-?\d|{GEOJSON}|{_SIX_NUMBERS}"
_TWO_NUMBERS = r"\d([.,]\d|\s*°).*\d([.,]\d|\s*°)"
_GEOMETRY = re.compile("wkt|wktgeom(etry)?|geom(etry)?(wkt)?|thegeom|wkbgeometry|wkb|polygon|outline")
_POSITION = re.compile(r"\b(coord\w*|koord\w*|gps|location|position|geo|geo ?json|geolocation|boundary)\b")
_AXES = {
    "lon": "lon|long|lng|longitude?|longitudine|langengrad|długosc geograficzna|долгота",
    "lat": "lat|latitude?|latitudine|breitengrad|szerokosc geograficzna|широта",
    "x": "x|easting|eastings|utm e|rechtswert",
    "y": "y|northing|northings|utm n|hochwert",
}
_UNITS = re.compile(
    r"\b(wgs ?84|epsg \d+|utm( zone)?( \d+ [a-z]\b)?|dd|deg|degrees?|decimal|[dnsewm]|north|south|east|west)\b"
)
# A pair of columns with only these words beside the axes' names gives the plot's own place.
_OWN_PLACE = re.compile(
    r"(\b(gps|location|position|point|plot|farm|stand|parcel|site|centroid|centre|center|geo|geopoint|geolocation|dms"
    r"|coords?|coordinates?|corner|vertex|of)\b ?)*"
)
_OTHERS = {
    "corner": "(point|pt|vertex|corner|node|waypoint|wp|beacon|ponto|punto|punkts?|titik|sommet)"
    "( (no|nr|num|number|id|index|order))?|vertice|seq|sequence",
    "crs": "epsg( code)?|srid|crs|srs|coordinate system|projection",
    "zone": "(utm )?(zone|zona|fuso|huso)( utm)?|utm",
    "datum": "(geodetic |map )?datum",
    "side": "hemisphere|(latitude )?band",
}
_CORNER_CELL = re.compile(rf"(p|{_OTHERS['corner']}) \d+")
_SAMPLED_ROWS = 200


@dataclass
class PlotColumns:
    """Columns by their position. A row's geometry comes from the first that is filled of those above `others`."""

    outlines: list[int]
    corners: list[int]  # of one outline, each with both coordinates in its cell
    pairs: list[tuple[int, int]]  # one point, or the numbered corners of an outline; longitude first
    points: list[int]  # both coordinates in one cell
    others: dict[str, int]  # see `_OTHERS`
    remark: str = ""

    @property
    def used(self) -> set[int]:
        return {
            *self.outlines,
            *self.corners,
            *self.points,
            *(at for pair in self.pairs for at in pair),
            *self.others.values(),
        }


@lru_cache(4096)
def names_a_place(header: str) -> bool:
    """Whether a header is one that `find_layout` knows."""
    return bool(is_geometry(header) or _axis(header) or stated_order(header) or _other(header))


def axis_of(header: str) -> str:
    """The one coordinate that a header names, such as "lon", or "" if there is none."""
    return (_axis(header) or [""])[0]


def is_geometry(header: str) -> bool:
    return _GEOMETRY.fullmatch(header_words(header).replace(" ", "")) is not None


def find_layout(sheet: Sheet, attributes: Attributes) -> PlotColumns | None:
    """None if nothing in the sheet gives a geometry. An outline is known by its content, whatever its header."""
    headers = [attributes.meaning(header) if header else " " for header in sheet.headers]
    said = {at for at, header in enumerate(headers) if header.strip() and header != sheet.headers[at]}
    areas, named, points, unread = [], [], [], []
    for at, header in enumerate(headers):
        is_place = bool(stated_order(header) or _POSITION.search(header_words(header)))
        content = _content(sheet.columns[at], is_place) if header and (is_geometry(header) or not _axis(header)) else ""
        if content and cells.matches(pa.array([sheet.headers[at]]), _GEOMETRY_AS_HEADER).any():
            raise InputError(f"{sheet.name} has no header row. Add one, such as plot_id,geometry.")
        if content == "outline":
            areas.append(at)
        elif is_geometry(header):
            named.append(at)
        elif content == "point" or (
            content == "numbers" and (is_place or _CORNER_CELL.fullmatch(header_words(header)))
        ):
            points.append(at)
        elif content == "unknown outline":
            unread.append(at)
    chosen = [at for at in areas if at in said] or [at for at in areas if is_geometry(headers[at])] or areas
    _check_same(sheet, chosen)
    pairs, remark = _pairs(sheet, headers, said, needed=not (areas or named or points))
    if unused := [repr(sheet.headers[at]) for at in areas + unread if at not in chosen]:
        remark += f" {sheet.name}: the column {unused[0]} looks like an outline, but was not used. Give it as WKT."
    others = {role: at for at in sorted(range(len(headers)), key=said.__contains__) if (role := _other(headers[at]))}
    outlines = chosen[:1] + named
    corners = _numbered(headers, points)
    if not (outlines or pairs or points):
        return None
    return PlotColumns(outlines, corners, pairs, [at for at in points if at not in corners], others, remark.strip())


def _numbered(headers: list[str], columns: list[int]) -> list[int]:
    """Three or more columns whose headers differ only in a number, in the order of those numbers."""
    numbered = [at for at in columns if re.search(r"\d", headers[at])]
    alike = [at for at in numbered if re.sub(r"\d", "", headers[at]) == re.sub(r"\d", "", headers[numbered[0]])]
    return sorted(alike, key=lambda at: _last_number(headers[at])) if len(alike) >= 3 else []


def _content(column: pa.Array, is_place: bool) -> str:
    """What a column's first cells hold: an "outline", an "unknown outline", a "point", two "numbers", or "".

    `is_place` says that its header speaks of a position, so that less precise numbers are coordinates too.
    """
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or _is_binary(column):
        return ""
    sample = cells.text(column[:_SAMPLED_ROWS])
    if not cells.filled(sample).any():
        sample = cells.text(column)
    shaped = np.any([cells.matches(sample, pattern) for pattern in (WKT, GEOJSON, HEX_WKB)], axis=0)
    pointed = cells.matches(sample, r'(?i)^(SRID=\d+;\s*)?point|"point"|^(\\x)?0101')
    many = cells.matches(sample, _SIX_NUMBERS.replace("{3}", "") if is_place else _SIX_NUMBERS)
    if (shaped & ~pointed).any() or (many & cells.matches(sample, f"{_ONLY_NUMBERS}|(?s:(?:{LABELLED}).*){{3}}")).any():
        return "outline"
    if (many & ~shaped).any():
        return "unknown outline"
    is_point = shaped.any() or cells.matches(sample, LABELLED).any()
    return "point" if is_point else "numbers" if cells.matches(sample, _TWO_NUMBERS).any() else ""


def _is_binary(column: pa.Array) -> bool:
    return isinstance(column, pa.ExtensionArray) or column.type in BINARY


def _pairs(sheet: Sheet, headers: list[str], said: set[int], needed: bool) -> tuple[list[tuple[int, int]], str]:
    """The pair of coordinate columns that gives the plots, or the pairs that give their corners; and any remark.

    Two columns are a pair if their headers have the same other words, as "GPS lat" and "GPS lon" do.
    """
    found: dict[tuple[str, str], list[int]] = {}
    for at, header in enumerate(headers):
        if named := _axis(header):
            found.setdefault(named, []).append(at)

    def axis(name: str, rest: str) -> int:
        same = [at for at in found[name, rest] if at in said] or found[name, rest]
        _check_same(sheet, same)
        return same[0]

    pairs = [(x, y, rest) for x, y in (("lon", "lat"), ("x", "y")) for name, rest in found if name == x]
    pairs = [(x, y, rest) for x, y, rest in pairs if (y, rest) in found]
    numbered = [pair for pair in pairs if re.search(r"\d", pair[2])]
    if len(corners := [pair for pair in numbered if pair[0] == numbered[0][0]]) >= 3:
        corners.sort(key=lambda pair: _last_number(pair[2]))
        return [(axis(x, rest), axis(y, rest)) for x, y, rest in corners], ""
    own = [pair for pair in pairs if _OWN_PLACE.fullmatch(pair[2])]
    best = [pair for pair in own if not pair[2]][:1] or [pair for pair in own if pair[0] == "lon"] or own
    best = best or [pair for pair in pairs if pair[0] == "lon" and needed]
    names = [repr(sheet.headers[found[name, rest][0]]) for *axes, rest in best for name in axes]
    if len(best) > 1 and needed:
        raise InputError(
            f"{sheet.name} has several pairs of coordinates ({', '.join(names[:6])}). "
            "Use --columns to say which are the plots' longitude and latitude."
        )
    remark = f"{sheet.name}: the plots' places were taken from {' and '.join(names)}." if best and not own else ""
    # A plain "Latitude" beside "Harvest latitude" may be the supplier's office.
    rivals = [found["lat", rest][0] for x, _, rest in pairs if x == "lon" and rest]
    if needed and rivals and best and not best[0][2] and not said.intersection(found[best[0][0], ""]):
        remark = (
            f"{sheet.name}: the plots' places were taken from {' and '.join(names)}, but could be in "
            f"{sheet.headers[rivals[0]]!r} and its longitude. Use --columns to say which."
        )
    return [(axis(x, rest), axis(y, rest)) for x, y, rest in best if len(best) == 1], remark


@lru_cache(4096)
def _axis(header: str) -> tuple[str, str] | None:
    """The one axis that a header names, and its other words."""
    spaced = header_words(re.sub("(?i)(longitude|latitude|gps|wgs|coordinates?|coords?)", r" \1 ", header))
    spaced = re.sub(r"\b(long?|lng|lat)(dd|deg\w*|decimal\w*|e|n)\b", r"\1", spaced)
    found = [(name, match) for name, pattern in _AXES.items() if (match := re.search(rf"\b({pattern})\b", spaced))]
    names = [name for name, _ in found]
    if not found or {"lon", "lat"} <= set(names) or {"x", "y"} <= set(names):
        return None
    for _, match in found:
        spaced = re.sub(rf"\b{match[0]}\b", " ", spaced, count=1)
    return names[0], " ".join(_UNITS.sub(" ", spaced).split())


def _other(header: str) -> str:
    return next((role for role, pattern in _OTHERS.items() if re.fullmatch(pattern, header_words(header))), "")


def _last_number(text: str) -> int:
    return int(re.findall(r"\d{1,9}", text)[-1])


def _check_same(sheet: Sheet, columns: Iterable[int]) -> None:
    found = list(columns)
    if any(not sheet.columns[at].equals(sheet.columns[found[0]]) for at in found[1:]):
        headers = " and ".join(repr(sheet.headers[at]) for at in found)
        raise InputError(
            f"{sheet.name}: the columns {headers} mean the same but differ. Keep one, or ignore one with --columns."
        )
