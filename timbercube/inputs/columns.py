"""The table given as --columns: what a lab's or a supplier's own headers mean."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.tables import TABLE_SUFFIXES, read_records
from timbercube.inputs.tables.wanted import IGNORE, NO_COLUMNS, ColumnMap, Meaning
from timbercube.inputs.vocabulary import key_of, phrases
from timbercube.locations import Location
from timbercube.storage import InputFile, fetch

__all__ = ["IGNORE", "NO_COLUMNS", "ColumnMap", "ColumnsInput", "Meaning", "read_columns"]

ColumnsInput: TypeAlias = Location | pd.DataFrame | Mapping[str, str | None] | Sequence[InputFile] | ColumnMap

_ROLES = ["header", "means", "unit", "material"]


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
    rows = read_records(table, _ROLES, required=_ROLES[:2])
    limits.check("The --columns table", len(rows), limits.MEANINGS, "rows", "Is it another table?")
    for row in rows[rows["fault"] != ""].itertuples():
        raise InputError(f"{row.place}: {row.fault}")
    return (_meaning(*row) for row in rows.reindex(columns=_ROLES, fill_value="").itertuples(index=False) if row[0])


def _meaning(header: str, name: str, unit: str = "", material: str = "") -> Meaning:
    is_ignored = not key_of(name) or name in phrases(IGNORE)
    return Meaning(" ".join(header.split()), IGNORE if is_ignored else name.strip(), unit, material)
