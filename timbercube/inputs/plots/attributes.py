"""Which of a file's columns give each plot's id, shipment, country and area, and which others may have been meant."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.plots.features import Features
from timbercube.inputs.tables import Wanted
from timbercube.inputs.tables.wanted import ColumnMap
from timbercube.inputs.vocabulary import key_of, phrases, words_of

OWN_ID, PLACEMARK_ID = "feature id", "placemark id"
FIELDS = ("plot_id", "alias", "shipment_id", "producer_country", "area", "area_unit", "region_name", "region_code")
PLACE_ROLES = ("geometry", "corner", "crs", "zone", "datum", "side", "lon", "lat")
_HECTARES_IN = {"hectares": 1, "square_metres": 1e-4, "square_kilometres": 100, "acres": 0.404_685_6}
# Where no header names an id, this many other columns are searched for one.
_SEARCHED = 30


class Attributes:
    """Reads one file's attributes, a batch at a time."""

    def __init__(self, name: str, columns: ColumnMap) -> None:
        self.name, self.of_table = name, _plot_table(columns)
        self._guessed_id = ""  # every batch of a file must take its ids from the same column

    def wanted(self, headers: Iterable[str]) -> list[str]:
        """The columns that are worth reading."""
        headers = [header for header in headers if self.of_table.meaning(header)]
        named = any(header not in phrases("counter") for header in self._ranked(headers, "plot_id"))
        likely = set(filter(self._is_likely, headers))
        others = [] if named else [header for header in headers if header not in likely][:_SEARCHED]
        return [header for header in headers if header in likely or header in others]

    def fill(
        self, batch: Features, columns: list[tuple[str, pa.Array]], comma: bool = False, repeats: bool = False
    ) -> Features:
        """Give a batch its fields, each row's from the best of their headers that is filled there.

        `comma` is `Sheet.decimal_comma`. `repeats` says that a plot takes several rows, so that its id repeats.
        """
        wanted, given = self.wanted(header for header, _ in columns), dict[str, pa.Array]()
        areas = self._ranked(wanted, "area")
        for header, column in columns:
            if header in wanted and header not in areas and cells.given(text := cells.text(column)).any():
                given[header] = _first_filled(given.get(header), text)
        ids = self._ranked(given, "plot_id")
        if repeats and any(not _is_distinct(given[header]) for header in ids):
            # An id that each corner has for itself is not the plot's.
            given = {header: text for header, text in given.items() if header not in ids or not _is_distinct(text)}
        for role in FIELDS:
            field = role.removeprefix("producer_")
            for header in self._ranked(given, role):
                batch.text[field] = _first_filled(batch.text.get(field), given[header])
        for header, column in (pair for header in areas for pair in columns if pair[0] == header):
            self._add_areas(batch, header, column, comma)
        batch.add_remarks(self._settle_ids(batch, given, repeats), *self._unused(batch, given))
        return batch

    def _add_areas(self, batch: Features, header: str, column: pa.Array, comma: bool) -> None:
        """Give the rows that have no area this column's. Its unit is the user's, the header's, the row's, or ha."""
        said = self.of_table.columns.meaning(header)
        scale = (said and _hectares_in(f"{said.name} {said.unit}")) or _hectares_in(header)
        hectares = _hectares(column, scale or 1, comma)
        if "area_unit" in batch.text and not scale:
            units = batch.text["area_unit"]
            scales = cells.each_distinct(units, _hectares_in, pa.float64())
            hectares *= scales.fill_null(1).to_numpy()
            for unit in units.filter(np.asarray(scales.is_null()) & cells.given(units))[:1].to_pylist():
                batch.add_remarks(f"{self.name}: {unit[:40]!r} is no known unit, so {header!r} was read as hectares.")
        batch.area_ha = np.where(np.isnan(batch.area_ha), hectares, batch.area_ha)

    def _is_field(self, header: str) -> bool:
        return not self.of_table.ranks(header).keys().isdisjoint(FIELDS)

    def _is_likely(self, header: str) -> bool:
        return self._is_field(header) or bool(_resemblance(header))

    def _ranked(self, headers: Iterable[str], role: str) -> list[str]:
        """The headers that give a role: first those that the user has given it, and then the best."""
        ranks = {header: rank for header in headers if (rank := self.of_table.ranks(header).get(role)) is not None}
        return sorted(ranks, key=ranks.__getitem__)

    def _settle_ids(self, batch: Features, given: dict[str, pa.Array], repeats: bool) -> str:
        """Where the id is in doubt, a plot answers to a second column too, so that no claim gets the wrong plot."""
        best = next(iter(self._ranked(given, "plot_id")), "")
        if best and (self.of_table.is_said(best) or (best in phrases("land_code") and _varies(given[best]))):
            return ""
        others = [header for header in given if header != best and not self.of_table.is_said(header)]
        rivals = [header for header in others if _resemblance(header) == "id" and (not best or _varies(given[header]))]
        if key_of(best).startswith("plot"):
            rivals = [header for header in rivals if header in phrases("land_code")]
        rivals.sort(key=lambda h: (h != self._guessed_id, not _varies(given[h]), not self._ranked([h], "plot_id")))
        taken = ""
        if not best and rivals and (repeats or rivals[0] == self._guessed_id or _varies(given[rivals[0]])):
            best = self._guessed_id = rivals.pop(0)
            batch.text["plot_id"] = given[best]
            taken = f"{self.name} has no plot_id, so its column {best!r} was taken for it."
        is_only_a_count = (taken or best in phrases("counter")) and _counts_rows(given[best])
        if not rivals and (not best or is_only_a_count):
            # Any column may hold the ids, under a word that we do not know.
            unknown = [header for header in others if header != best and not self._is_likely(header)]
            rivals = [header for header in unknown if _could_be_ids(given[header], repeats)]
            rivals.sort(key=lambda header: -len(given[header].unique()))
        if not rivals or given[rivals[0]].equals(batch.text.get("plot_id", pa.nulls(0))):
            return taken
        batch.text["alias"] = _first_filled(batch.text.get("alias"), given[rivals[0]])
        ids = f"takes its ids from {best!r}" if best else "has no ids, so its plots are numbered in order"
        return f"{self.name} {ids}, but they could be in {_listed(rivals)}. Say which is the plot_id with --columns."

    def _unused(self, batch: Features, given: dict[str, pa.Array]) -> Iterable[str]:
        def like(what: str) -> list[str]:
            return [header for header in given if _resemblance(header) == what and not self._is_field(header)]

        if "shipment_id" not in batch.text and (found := like("shipment")):
            yield f"{self.name}: {_listed(found)} was not used. If it names shipments, say so with --columns."
        if found := [header for header in like("outline") if cells.matches(given[header], r"(\d[.,]\d.*){6}").any()]:
            yield f"{self.name}: {_listed(found)} looks like an outline, but was not used. Make it the geometry."
        if np.isnan(batch.area_ha).any() and (found := like("radius")):
            yield f"{self.name}: {_listed(found)} was not used. Give a point's extent as its area."
        if np.isnan(batch.area_ha).any() and (found := like("size")):
            yield f"{self.name}: {_listed(found)} was not used. If it is the area, say so with --columns."


@lru_cache(1)
def _plot_table(columns: ColumnMap) -> Wanted:
    """One for all the files, since it remembers what headers mean."""
    return Wanted(FIELDS + PLACE_ROLES, columns=columns)


@lru_cache(4096)
def _resemblance(header: str) -> str:
    """What a header looks like: "radius", "size", "shipment", "id", "outline" or nothing."""
    words, code = words_of(header), phrases("code")
    if not words or header in phrases("counter"):
        return ""
    if "radius" in words or phrases("shipment_hint").found_in(header):
        return "radius" if "radius" in words else "shipment"
    is_glued = len(words) == 1 and words[0].endswith(("id", "code", "nummer"))
    is_id = is_glued or words[0] in code or words[-1] in code or key_of(header).removesuffix("name") in phrases("land")
    if is_id and not phrases("of_another").found_in(header):
        return "id"
    return "size" if phrases("size").found_in(header) else "outline" if phrases("outline_hint").found_in(header) else ""


def _listed(headers: list[str]) -> str:
    return "the column " + " or ".join(repr(header[:40]) for header in headers[:3])


def _is_distinct(column: pa.Array) -> bool:
    filled = column.filter(cells.filled(column))
    return len(filled.unique()) == len(filled) > len(column) / 2


def _varies(column: pa.Array) -> bool:
    """Whether most cells differ. A plot in several pieces repeats its id."""
    return len(column.filter(cells.filled(column)).unique()) > len(column) / 2


def _counts_rows(column: pa.Array) -> bool:
    """Whether a program numbered these, as in 0, 1, 2 or stands.1, stands.2."""
    numbers = cells.numbers(pc.replace_substring_regex(column[:100], r"^\D*", ""))
    return bool((np.diff(numbers) == 1).all() and numbers[0] <= 1)


def _could_be_ids(column: pa.Array, repeats: bool) -> bool:
    """Short labels that vary, and are not measurements, dates or the rows' own numbers."""
    other = cells.matches(column[:100], r"^-?\d*[.,]\d+$|^\d{4}-\d\d-|^\d\d?[./]\d\d?[./]\d{4}|^.{41}").any()
    numbered = column[0].as_py() in ("0", "1") and _counts_rows(column)
    return len(column) > 1 and not other and not numbered and (repeats or _varies(column))


def _first_filled(first: pa.Array | None, second: pa.Array) -> pa.Array:
    return second if first is None else pc.if_else(cells.filled(first), first, second)


def _hectares_in(text: str) -> float | None:
    """The size of the unit of area that a text names."""
    return next((scale for unit, scale in _HECTARES_IN.items() if phrases(unit).found_in(text)), None)


def _hectares(column: pa.Array, scale: float, comma: bool) -> np.ndarray:
    """A column of areas in hectares: NaN where a cell says nothing, and negative where it cannot be read."""
    if not pa.types.is_floating(column.type):
        blank = r"(?i)^(n/?a|nan|null|none|-)$" + (r"|\s*(ha|hectares?)$" if scale == 1 else "")
        column = pc.replace_substring_regex(cells.text(column), blank, "")
    numbers = cells.read_numbers([column], comma)
    numbers.values[0][numbers.unread] = -1
    return numbers.values[0] * scale
