"""The table given as --columns: what a lab's or a supplier's own headers mean."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.sheets import TABLE_SUFFIXES, read_sheet
from timbercube.locations import Location
from timbercube.storage import InputFile, fetch

if TYPE_CHECKING:
    import pandas as pd

ColumnsInput: TypeAlias = "Location | pd.DataFrame | Mapping[str, str | None] | Sequence[InputFile] | ColumnMap"

IGNORE = "ignore"
MAX_ENTRIES = 10_000

_OWN_HEADERS = {
    "header": "header headers column columns columnname theirs from source original",
    "means": "means meaning role analyte as readas ours to target field",
    "unit": "unit units",
    "material": "material",
}
_WORDS_FOR_IGNORE = ("", "-", "ignore", "ignored", "skip", "none")


@dataclass(frozen=True)
class Meaning:
    """What one header means. `name` is a role such as shipment_id, an analyte such as d18O, or `IGNORE`."""

    header: str
    name: str
    unit: str = ""
    material: str = ""


@dataclass(frozen=True)
class ColumnMap:
    """The meanings that a user has given to headers. It can be hashed and pickled, and is false when empty.

    >>> columns = read_columns({"Container": "shipment_id", "rh": "ignore"})
    >>> columns.meaning("CONTAINER").name, columns.meaning("Sr")
    ('shipment_id', None)
    """

    meanings: tuple[Meaning, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.meanings)

    def meaning(self, header: str) -> Meaning | None:
        """What the user said of this header. An exact match comes first, then one that differs in case or spacing."""
        return self._by_header.get(header) or self._by_header.get(_folded(header)) if self.meanings else None

    @property
    def record(self) -> list[list[str]]:
        """The meanings as plain lists, for the record and the key of a run or cube."""
        return [[each.header, each.name, each.unit, each.material] for each in self.meanings]

    @cached_property
    def _by_header(self) -> dict[str, Meaning]:
        return {_folded(each.header): each for each in self.meanings} | {each.header: each for each in self.meanings}


NO_COLUMNS = ColumnMap()


def read_columns(given: ColumnsInput | None) -> ColumnMap:
    """Read what headers mean.

    `given` is a table with the columns `header` and `means`, and optionally `unit` and `material`: a path, a URL, a
    DataFrame or fetched files. It may also be a mapping from header to meaning, a `ColumnMap`, or None.

    >>> read_columns({"O-iso": "d18O"}).record
    [['O-iso', 'd18O', '', '']]
    """
    if given is None or isinstance(given, ColumnMap):
        return given or NO_COLUMNS
    if isinstance(given, Mapping):
        meanings = [_meaning(str(header), str(name or "")) for header, name in given.items()]
    else:
        tables = fetch(given, TABLE_SUFFIXES) if isinstance(given, str | os.PathLike) else given
        meanings = [each for table in (tables if isinstance(tables, Sequence) else [tables]) for each in _rows(table)]
    distinct: dict[str, Meaning] = {}
    for each in meanings:
        if distinct.setdefault(each.header, each) != each:
            raise InputError(f"--columns gives the header {each.header!r} two meanings. Keep one.")
    return ColumnMap(tuple(distinct.values()))


def _rows(table: InputFile | pd.DataFrame) -> Iterator[Meaning]:
    sheet = read_sheet(table, lambda header: _own_role(header) is not None)
    at = {_own_role(header): index for index, header in reversed(list(enumerate(sheet.headers)))}
    if "header" not in at or "means" not in at:
        raise InputError(
            f"{sheet.name} needs the columns header and means, with rows such as Container,shipment_id. "
            f"Its headers are: {', '.join(sheet.headers[:10])}."
        )
    if len(sheet) > MAX_ENTRIES:
        raise InputError(f"{sheet.name} has more than the limit of {MAX_ENTRIES:,} rows. Is it the --columns table?")
    for position, fault in sheet.faults.items():
        raise InputError(f"{sheet.name} row {sheet.row_numbers[position]}: {fault}")
    given = [
        cells.text(sheet.columns[at[role]]).to_pylist() if role in at else [""] * len(sheet) for role in _OWN_HEADERS
    ]
    return (_meaning(*row) for row in zip(*given, strict=True) if row[0])


def _meaning(header: str, name: str, unit: str = "", material: str = "") -> Meaning:
    name = name.strip()
    return Meaning(" ".join(header.split()), IGNORE if name.lower() in _WORDS_FOR_IGNORE else name, unit, material)


def _own_role(header: str) -> str | None:
    key = re.sub(r"[\W_]", "", header.lower())
    return next((role for role, names in _OWN_HEADERS.items() if key in names.split()), None)


def _folded(header: str) -> str:
    return "".join(unicodedata.normalize("NFKC", header).casefold().replace("_", " ").split())
