"""Which of a file's columns give each plot's id, shipment, country and area, and which others may have been meant."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.columns import IGNORE, ColumnMap
from timbercube.inputs.header_rows import header_words
from timbercube.inputs.plots.features import Features

Column: TypeAlias = pa.Array | Sequence[Any]

OWN_ID, PLACEMARK_ID = "feature id", "placemark id"
_LAND = "(plot|plantation|parcell?[ae]?|farm|stand|field|polygon|compartment|block|site|estate|garden)"
_CODE = "(id|uid|identifier|code|no|nr|num|number|ref|reference)"
_LAND_CODE = f"{_LAND} ?{_CODE}|{_CODE} (de |of )?{_LAND}"
_AREA = "area|size|surface|superficie|flache|powierzchnia|plocha|platiba|plotas|pindala|luas|площадь"
_SURFACE = f"({_LAND} |land |total |gis |net |harvest(ed)? )?({_AREA})( in)?"
_HECTARES_IN = {"ha|hectares?": 1, "m ?2|sq ?m|square met(er|re)s": 1e-4, "km ?2|sq ?km": 100, "acres?|ac": 0.404_685_6}
# Each field's headers, best first, as patterns of `header_words`. A shapefile cuts headers to ten characters.
_FIELDS = {
    "plot_id": (
        *("plotid", "id", "featureid", "name", "productionplace", "production"),
        *("plot", "plotno", "plotnumber", "plotcode", "plotname", _LAND_CODE),
        *("placemarkid", "gmlid"),
    ),
    "alias": ("productionplace", "production"),
    "shipment_id": ("shipmentid", "shipmenti", "shipment", f"shipment{_CODE}"),
    "country": (
        *("producercountry", "producerco", "country", "countrycode", "isoa2", "isoa3"),
        "countryof(origin|production|harvest)|(origin|production|harvest)country",
    ),
    "area": (
        "area",
        "area(in)?(ha|hectares)|hectares|hectarage",
        f"{_LAND} area|{_SURFACE} ({'|'.join(_HECTARES_IN)})|ha|acres",
    ),
    "area_unit": ("area(units?|uom)", "units?|uom"),
    "region_name": ("name", "region", "province", "concession", "name2", "name1", "namelatn", "nameen", "shapename"),
    "region_code": ("iso31662", "shapeiso", "nutsid", "code"),
}
# The other meanings that --columns may give: see `layout`.
_PLACES = r"lon|lat|longitude|latitude|x|y|easting|northing|l(on|at)\w* l(at|on)\w*|outline|geometry|wkt|corner|crs"
_LIKE_AN_ID = re.compile(rf"(.* )?{_CODE}|(id|cod|codigo|nr|no) .*|\w*(id|code|nummer)|{_LAND}( name)?")
_OF_SOMETHING_ELSE = re.compile(
    r"\b(supplier|operator|country|species|hs|post(al|code)?|zip|phone|device|instance|point|vertex|corner|epsg|srid"
    r"|valid|paid|grid|centroid|fid|object ?id|oid|index|tessellate|extrude|visibility|draw order)\b"
)
_LIKE_A_SHIPMENT = re.compile(r"\b(shipment|consignment|container|batch|invoice|delivery|lading|b ?l|dds|cargo)\b")
_LIKE_AN_OUTLINE = re.compile(r"\b(wkt|geojson|geoshape|geotrace|outline|boundary|polygon|geom|geometry|coordinates)\b")
_COUNTERS = ("featureid", "placemarkid", "gmlid")
# Where no header names an id, this many other columns are searched for one.
_SEARCHED = 30


@lru_cache(4096)
def _ranks(header: str) -> dict[str, int]:
    """The fields that a header can give, and how good it is for each."""
    spaced = re.sub(" (required|mandatory|optional)$", "", header_words(header))
    spellings = spaced, spaced.replace(" ", "")
    return {
        name: rank
        for name, patterns in _FIELDS.items()
        for rank, pattern in reversed(list(enumerate(patterns)))
        if any(re.fullmatch(pattern, spelling) for spelling in spellings)
    }


@lru_cache(256)
def _headers_by_field(meanings: tuple[tuple[str, str], ...]) -> dict[str, list[str]]:
    """The headers that give each field: first those that the user has given a meaning, and then the best."""
    fields: dict[str, list[str]] = {}
    ranked = [
        (meaning == header, rank, header, name)
        for header, meaning in meanings
        for name, rank in _ranks(meaning).items()
    ]
    for *_, header, name in sorted(ranked):
        fields.setdefault(name, []).append(header)
    return fields


class Attributes:
    """Reads one file's attributes, a batch at a time."""

    def __init__(self, name: str, columns: ColumnMap) -> None:
        self.name, self._columns = name, columns
        self._guessed_id = ""  # every batch of a file must take its ids from the same column

    def meaning(self, header: str) -> str:
        """The header to read a column by: the user's meaning if that concerns plots, and "" to ignore it."""
        said = self._columns.meaning(header) if self._columns else None
        if said is None:
            return header
        if said.name == IGNORE:
            return ""
        if header_words(said.name) == "area":
            return f"area {said.unit or _area_unit(header) or 'ha'}"
        return said.name if _ranks(said.name) or re.fullmatch(_PLACES, header_words(said.name)) else header

    def is_field(self, header: str) -> bool:
        return bool(_ranks(self.meaning(header)))

    def wanted(self, headers: Iterable[str]) -> list[str]:
        """The columns that are worth reading."""
        headers = [header for header in headers if self.meaning(header)]
        named = any(_key(header) not in _COUNTERS for header in self._ranked(headers).get("plot_id", []))
        likely = {header for header in headers if self.is_field(header) or _resemblance(header)}
        others = [] if named else [header for header in headers if header not in likely][:_SEARCHED]
        return [header for header in headers if header in likely or header in others]

    def fill(
        self, batch: Features, columns: Iterable[tuple[str, Column]], comma: bool = False, repeats: bool = False
    ) -> Features:
        """Give a batch its fields, each row's from the best of their headers that is filled there.

        `comma` is `Sheet.decimal_comma`. `repeats` says that a plot takes several rows, so that its id repeats.
        """
        columns = list(columns)
        wanted, given = self.wanted(header for header, _ in columns), dict[str, pa.Array]()
        areas = self._ranked(wanted).get("area", [])
        for header, column in columns:
            if header in wanted and header not in areas and cells.filled(text := cells.text(_arrow(column))).any():
                given[header] = _first_filled(given.get(header), text)
        for name, headers in self._ranked(given).items():
            for header in headers:
                batch.text[name] = _first_filled(batch.text.get(name), given[header])
        row_units = batch.text.pop("area_unit", None)
        for header, column in (pair for header in areas for pair in columns if pair[0] == header):
            unit = _area_unit(self.meaning(header))
            hectares = _hectares(column, unit, comma)
            if row_units is not None and not unit and _key(header) == "area":
                units = row_units.dictionary_encode()
                scales = np.array([_hectares_in(header_words(each)) for each in units.dictionary.to_pylist()])
                hectares = hectares * scales[units.indices.to_numpy()]
            batch.area_ha = np.where(np.isnan(batch.area_ha), hectares, batch.area_ha)
        remarks = [batch.remark, self._settle_ids(batch, given, repeats), *self._unused(batch, given)]
        batch.remark = " ".join(filter(None, remarks))
        return batch

    def _ranked(self, headers: Iterable[str]) -> dict[str, list[str]]:
        return _headers_by_field(tuple((header, self.meaning(header)) for header in headers))

    def _settle_ids(self, batch: Features, given: dict[str, pa.Array], repeats: bool) -> str:
        """Where the id is in doubt, a plot answers to a second column too, so that no claim gets the wrong plot."""
        best = self._ranked(given).get("plot_id", [""])[0]
        if header_words(self.meaning(best)).startswith("plot") or (
            re.fullmatch(_LAND_CODE, header_words(best)) and _is_distinct(given[best])
        ):
            return ""
        others = [header for header in given if header != best and self.meaning(header) == header]
        rivals = [header for header in others if _resemblance(header) == "id"]
        rivals = [header for header in rivals if not best or _is_distinct(given[header])]
        rivals.sort(key=lambda h: (h != self._guessed_id, not _is_distinct(given[h]), "plot_id" not in _ranks(h)))
        remedy = "Use --columns to say which is the plot_id."

        def labels() -> list[str]:
            """The columns whose cells could be ids, though their headers do not say so."""
            found = [header for header in others if _could_be_ids(given[header], repeats) and not _resemblance(header)]
            return [header for header in found if not _ranks(header).keys() & {"country", "shipment_id"}]

        if not best and rivals and (repeats or rivals[0] == self._guessed_id or _is_distinct(given[rivals[0]])):
            best = self._guessed_id = rivals.pop(0)
            batch.text["plot_id"] = given[best]
            if not rivals and _counts_rows(given[best]):
                rivals = labels()
            if not rivals:
                return f"{self.name} has no plot_id, so its column {best!r} was taken for it."
        elif not rivals and (not best or (_key(best) in _COUNTERS and _counts_rows(given[best]))):
            rivals = labels()
        if not rivals or given[rivals[0]].equals(batch.text.get("plot_id", pa.nulls(0))):
            return ""
        batch.text["alias"] = _first_filled(batch.text.get("alias"), given[rivals[0]])
        ids = f"takes its ids from {best!r}" if best else "has no ids, so its plots are numbered in order"
        return f"{self.name} {ids}, but they could be in {_listed(rivals)}. {remedy}"

    def _unused(self, batch: Features, given: dict[str, pa.Array]) -> Iterable[str]:
        unused = [header for header in given if not self.is_field(header)]
        shipments = [header for header in unused if _resemblance(header) == "shipment"]
        if shipments and "shipment_id" not in batch.text:
            yield f"{self.name}: {_listed(shipments)} was not used. If it names shipments, say so with --columns."
        outlines = [header for header in unused if _resemblance(header) == "outline"]
        if outlines := [header for header in outlines if cells.matches(given[header], r"(\d[.,]\d.*){6}").any()]:
            yield f"{self.name}: {_listed(outlines)} looks like an outline, but was not used. Make it the geometry."
        if (radii := [header for header in unused if _resemblance(header) == "radius"]) and np.isnan(
            batch.area_ha
        ).any():
            yield f"{self.name}: {_listed(radii)} was not used. Give a point's extent as its area."


@lru_cache(4096)
def _resemblance(header: str) -> str:
    """What a header looks like: "shipment", "id", "outline", "radius" or nothing."""
    spaced = header_words(header)
    if "radius" in spaced.split():
        return "radius"
    if _LIKE_A_SHIPMENT.search(spaced):
        return "shipment"
    if _LIKE_AN_ID.fullmatch(spaced) and not _OF_SOMETHING_ELSE.search(spaced) and _key(header) not in _COUNTERS:
        return "id"
    return "outline" if _LIKE_AN_OUTLINE.search(spaced) else ""


def _key(header: str) -> str:
    return header_words(header).replace(" ", "")


def _listed(headers: list[str]) -> str:
    return "the column " + " or ".join(repr(header[:40]) for header in headers[:3])


def _is_distinct(column: pa.Array) -> bool:
    filled = column.filter(cells.filled(column))
    return len(filled.unique()) == len(filled) > len(column) / 2


def _counts_rows(column: pa.Array) -> bool:
    """Whether a program numbered these, as in 0, 1, 2 or stands.1, stands.2."""
    numbers = cells.numbers(pc.replace_substring_regex(column[:100], r"^\D*", ""))
    return bool((np.diff(numbers) == 1).all() and numbers[0] <= 1)


def _could_be_ids(column: pa.Array, repeats: bool) -> bool:
    """Distinct short labels, which are not measurements, dates or the rows' own numbers."""
    other = cells.matches(column[:100], r"^-?\d*[.,]\d+$|^\d{4}-\d\d-|^\d\d?[./]\d\d?[./]\d{4}|^.{41}").any()
    numbered = cells.matches(column[:1], r"^[01]$").all() and _counts_rows(column)
    return len(column) > 1 and not other and not numbered and (repeats or _is_distinct(column))


def _first_filled(first: pa.Array | None, second: pa.Array) -> pa.Array:
    return second if first is None else pc.if_else(cells.filled(first), first, second)


def _area_unit(header: str) -> str:
    found = re.search(rf"\b({'|'.join(_HECTARES_IN)})$", header_words(header))
    return found[0] if found else ""


def _hectares_in(unit: str) -> float:
    return next((scale for pattern, scale in _HECTARES_IN.items() if re.fullmatch(pattern, unit)), 1)


def _hectares(column: Column, unit: str, comma: bool) -> np.ndarray:
    scale = _hectares_in(unit)
    if not isinstance(column, pa.Array) and all(type(cell) in (float, int) and abs(cell) < 1e300 for cell in column):
        return np.array(column, float) * scale
    blank = r"(?i)^(n/?a|nan|null|none|-)$" + (r"|\s*(ha|hectares?)$" if scale == 1 else "")
    numbers = cells.read_numbers([pc.replace_substring_regex(cells.text(_arrow(column)), blank, "")], comma)
    numbers.values[0][numbers.unread] = -1
    return numbers.values[0] * scale


def _arrow(column: Column) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {str} or kinds == {float}:
        return pa.array(column, pa.float64() if float in kinds else pa.string())
    return pa.array([_cell_text(cell) for cell in column], pa.string())


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
