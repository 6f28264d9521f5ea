"""Which of a table's columns say where its plots are."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.plots.cell_shapes import BINARY, GEOJSON, HEX_WKB, WKT, decoded, read_shapes
from timbercube.inputs.positions import LABELLED, axis_of, stated_order
from timbercube.inputs.tables import Sheet, Table
from timbercube.inputs.tables.places import coordinate_pairs
from timbercube.inputs.vocabulary import key_of, phrases, words_of

_ONLY_NUMBERS = r"^[\PLNSEWº]+$"
# Six numbers as precise as coordinates are the least that an outline has.
_SIX_NUMBERS = r"(?s)(\d([.,]\d{3}|\s*[°º]).*){6}"
_GEOMETRY_AS_HEADER = rf"{WKT}[\s(]*-?\d|{GEOJSON}|{_SIX_NUMBERS}"
_TWO_NUMBERS = r"\d([.,]\d|\s*°).*\d([.,]\d|\s*°)"
_SAMPLED_ROWS = 200
# Two notations of one outline differ by their rounding, which is less than this share of its size.
_SAME_OUTLINE = 0.05


@dataclass
class GeometryColumns:
    """Columns by their position. A row's geometry comes from the first that is filled of those above `others`."""

    outlines: list[int]
    corners: list[int]  # of one outline, each with both coordinates in its cell
    pairs: list[tuple[int, int]]  # one point, or the numbered corners of an outline; longitude first
    points: list[int]  # both coordinates in one cell
    others: dict[str, int]  # by role: corner, crs, zone, datum and side
    remark: str = ""

    @property
    def geometries(self) -> set[int]:
        return {*self.outlines, *self.corners, *self.points, *(at for pair in self.pairs for at in pair)}


def geometry_columns(table: Table, sheet: Sheet) -> GeometryColumns | None:
    """None if nothing in a batch gives a geometry. An outline is known by its content, whatever its header."""
    wanted = table.wanted
    headers = [wanted.meaning(header) if header else " " for header in sheet.headers]
    areas, named, points, unread = [], [], [], []
    for at, header in enumerate(headers):
        is_place = bool(stated_order(header) or phrases("position").found_in(header))
        is_geometry = header in phrases("geometry")
        content = _content(sheet.columns[at], is_place) if header and (is_geometry or not axis_of(header)) else ""
        if content and cells.matches(pa.array([sheet.headers[at]]), _GEOMETRY_AS_HEADER).any():
            raise InputError(f"{sheet.name} has no header row. Add one, such as plot_id,geometry.")
        if content == "outline":
            areas.append(at)
        elif is_geometry:
            named.append(at)
        elif content == "point" or (content == "numbers" and (is_place or _is_corner(header))):
            points.append(at)
        elif content == "unknown outline":
            unread.append(at)
    chosen = [at for at in areas if wanted.is_said(sheet.headers[at])]
    chosen = _agreeing(sheet, headers, chosen or [at for at in areas if headers[at] in phrases("geometry")] or areas)
    found = coordinate_pairs(sheet, wanted, is_needed=not (areas or named or points))
    if found.problem:
        raise table.refusal(found.problem)
    remarks = [f"{sheet.name}: {found.remark}"] if found.remark else []
    if unused := [repr(sheet.headers[at]) for at in areas + unread if at not in chosen]:
        remarks.append(f"{sheet.name}: the column {unused[0]} looks like an outline, but was not used. Give it as WKT.")
    others = {role: at for role, at in table.layout.roles.items() if role in ("corner", "crs", "zone", "datum", "side")}
    corners = _numbered(headers, points)
    if not (chosen or named or found.pairs or points):
        return None
    points = [at for at in points if at not in corners]
    return GeometryColumns(chosen + named, corners, found.pairs, points, others, " ".join(remarks))


def _is_corner(header: str) -> bool:
    """Whether a header is like P1 or "Corner 2"."""
    word = key_of(header).rstrip("0123456789")
    return word != key_of(header) and (word == "p" or word in phrases("corner"))


def _agreeing(sheet: Sheet, headers: list[str], outlines: list[int]) -> list[int]:
    """Columns of outlines, with the one that reads best first. They may differ in notation, but not in their ground."""
    if len(outlines) < 2:
        return outlines
    shapes = {}
    for at in outlines:
        read = read_shapes(sheet.name, headers[at], sheet.columns[at][:_SAMPLED_ROWS])
        shapes[at] = shapely.from_wkb(read.wkb.to_numpy(zero_copy_only=False), on_invalid="ignore")
    best, *others = sorted(outlines, key=lambda at: shapely.is_missing(shapes[at]).sum())
    bounds = shapely.bounds(shapes[best])
    tolerance = _SAME_OUTLINE * (bounds[:, 2:] - bounds[:, :2]).max(axis=1, keepdims=True)
    for at in others:
        if (np.abs(shapely.bounds(shapes[at]) - bounds) > tolerance).any():
            raise InputError(
                f"{sheet.name}: the columns {sheet.headers[best]!r} and {sheet.headers[at]!r} give different outlines. "
                "Keep one, or have --columns ignore one."
            )
    return [best, *others]


def _numbered(headers: list[str], columns: list[int]) -> list[int]:
    """Three or more columns whose headers differ only in a number, in the order of those numbers."""
    numbers = {at: [int(word[:9]) for word in words_of(headers[at]) if word.isdecimal()] for at in columns}
    stems = {at: re.sub(r"\d", "", headers[at]) for at in columns if numbers[at]}
    alike = [at for at in stems if stems[at] == stems[min(stems)]]
    return sorted(alike, key=lambda at: numbers[at][-1]) if len(alike) >= 3 else []


def _content(column: pa.Array, is_place: bool) -> str:
    """What a column's first cells hold: an "outline", an "unknown outline", a "point", two "numbers", or "".

    `is_place` says that its header speaks of a position, so that less precise numbers are coordinates too.
    """
    is_binary = isinstance(column, pa.ExtensionArray) or column.type in BINARY
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or is_binary:
        return ""
    sample = cells.text(column[:_SAMPLED_ROWS])
    if not cells.filled(sample).any():
        sample = cells.text(column)
    sample = decoded(sample)
    shaped = np.any([cells.matches(sample, pattern) for pattern in (WKT, GEOJSON, HEX_WKB)], axis=0)
    pointed = cells.matches(sample, r'(?i)^(SRID=\d+;\s*)?point|"point"|^(\\x)?0101')
    many = cells.matches(sample, _SIX_NUMBERS.replace("{3}", "") if is_place else _SIX_NUMBERS)
    if (shaped & ~pointed).any() or (many & cells.matches(sample, f"{_ONLY_NUMBERS}|(?s:(?:{LABELLED}).*){{3}}")).any():
        return "outline"
    if (many & ~shaped).any():
        return "unknown outline"
    is_point = shaped.any() or cells.matches(sample, LABELLED).any()
    return "point" if is_point else "numbers" if cells.matches(sample, _TWO_NUMBERS).any() else ""
