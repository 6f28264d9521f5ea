"""From a file to tidy tables, in which every column and row is either used or named as unused."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.tables.files import TABLE_SUFFIXES, read_sheets
from timbercube.inputs.tables.hints import add_doubts, refusal
from timbercube.inputs.tables.layout import Layout, lay_out
from timbercube.inputs.tables.long_tables import long_columns, spread
from timbercube.inputs.tables.orientation import label_column, turned
from timbercube.inputs.tables.places import with_split_position, with_whole_degrees
from timbercube.inputs.tables.rows import Rows
from timbercube.inputs.tables.sheet import Sheet, stacked
from timbercube.inputs.tables.wanted import COLUMNS, IGNORE, ROWS, Wanted
from timbercube.inputs.tables.workbooks import SAID_TO_IGNORE, table_names
from timbercube.inputs.vocabulary import key_of
from timbercube.locations import Location, public_url
from timbercube.storage import InputFile, fetch

_LARGE_BYTES = 2**22


@dataclass
class Table:
    """One table of a file, with a row for each record."""

    sheet: Sheet  # its first batch
    wanted: Wanted
    own_headers: list[str]  # as the file has them
    read_as: str = IGNORE  # one of `TABLE_MEANINGS`
    layout: Layout = field(default_factory=Layout)
    rest: Iterator[Sheet] = field(default_factory=lambda: iter(()))
    is_reshaped: bool = False
    completes_others: bool = False  # it only gives another table some columns

    @property
    def key(self) -> str:
        """What --columns can call it."""
        return _key(self.sheet)

    def batches(self) -> Iterator[Sheet]:
        """All its batches, which can be read only once."""
        return chain([self.sheet], self.rest)

    def whole(self) -> Self:
        """The table with all its rows in `sheet`."""
        return replace(self, sheet=stacked(self.batches()))

    @property
    def problem(self) -> str:
        """Why the table cannot be used, or ""."""
        if self.sheet.passed_over:
            return self.sheet.passed_over
        wanted = self.wanted
        lacks = [" or ".join(group) for group in wanted.required if not self.layout.roles.keys() & set(group)]
        if wanted.measures and not self.layout.measured:
            lacks.append(f"any analyte (such as {', '.join((wanted.analytes or ('d18O', 'Sr', 'CaO'))[:8])})")
        if self.layout.problem or not lacks:
            return self.layout.problem
        return f"no column gives {' or '.join(lacks)}. Add the column, or say what the headers mean with --columns"

    def refusal(self, cause: str) -> InputError:
        if self.sheet.passed_over:
            return InputError(self.sheet.notes[0])
        if self.read_as == COLUMNS:
            cause = f"{cause}. The table {_how_turned(self.sheet)}"
        return InputError(refusal(self.sheet, self.own_headers, self.layout, self.wanted, cause))


def read_tables(source: InputFile | pd.DataFrame, wanted: Wanted) -> Iterator[Table]:
    """Each table of a file, even one that is passed over or lacks something. Its batches have `notes` for the user."""
    is_large = isinstance(source, InputFile) and source.path.stat().st_size > _LARGE_BYTES
    for batches in read_sheets(source, wanted):
        yield _table(_read_ahead(batches) if is_large else batches, wanted)


def read_records(
    source: Location | InputFile | pd.DataFrame,
    roles: Sequence[str],
    required: Sequence[str] = (),
    secret: bool = False,
) -> pd.DataFrame:
    """A small table as text: a column for each of `roles` that it has, and each row's `place` and `fault`.

    Worksheets that have the same roles are joined. The refusal of a `secret` table quotes nothing of it.

    >>> read_records(pd.DataFrame({"File name": ["a.jpg"], "Size": [3]}), ["path", "label"]).to_dict("records")
    [{'place': 'DataFrame row 1', 'fault': '', 'path': 'a.jpg'}]
    """
    if isinstance(source, str | os.PathLike):
        if len(files := fetch(source, TABLE_SUFFIXES)) > 1:
            raise InputError(f"{public_url(source)} holds {len(files)} tables. Name one of them.")
        source = files[0]
    wanted = Wanted(tuple(roles), tuple((role,) for role in required))
    tables = [table.whole() for table in read_tables(source, wanted)]
    best = max(tables, key=lambda table: (not table.problem, len(table.layout.roles)))
    if problem := best.problem:
        # --columns has no say over these tables.
        problem = problem.replace(", or say what the headers mean with --columns", "").partition(", or have")[0]
        shown = "" if secret else f" Its headers are: {', '.join(best.own_headers[:30])}."
        raise InputError(f"{best.sheet.name}: {problem}.{shown}")
    frames = []
    for table in (table for table in tables if len(table.layout.roles) == len(best.layout.roles)):
        sheet = table.sheet
        if table.layout.roles.keys() != best.layout.roles.keys():
            raise InputError(
                f"{best.sheet.name} and {sheet.name} are different tables. Save each as a file of its own."
            )
        columns = {"place": [f"{sheet.name} row {number}" for number in sheet.row_numbers]}
        columns["fault"] = [sheet.faults.get(at, "") for at in range(len(sheet))]
        columns |= {role: cells.text(sheet.columns[at]).to_pylist() for role, at in table.layout.roles.items()}
        frames.append(pd.DataFrame(columns, dtype="str"))
    return pd.concat(frames, ignore_index=True)


def _table(batches: Iterator[Sheet], wanted: Wanted) -> Table:
    first = next(batches)
    said = wanted.columns.of_table(*table_names(first.name, first.title, first.headers))
    if said == IGNORE or first.passed_over:
        reason = first.passed_over or SAID_TO_IGNORE
        remedy = "" if reason == SAID_TO_IGNORE else f" To read it, have --columns call {_key(first)!r} {ROWS}."
        note = f"{first.name} was not read, because {reason}.{remedy}"
        return Table(replace(first, passed_over=reason, notes=[note]), wanted, first.headers)

    table = _oriented(first, batches, wanted, said)
    first = _by_place(table.sheet, wanted)
    headers_as_read = first.headers
    first = _with_plain_columns(Rows(first.headers, wanted).take_header_rows(first), wanted)
    rows = Rows(first.headers, wanted)
    table.sheet = rows.records(first)
    layout = lay_out(table.sheet, wanted, rows.text_around(first))
    layout.problem = table.layout.problem or layout.problem
    if wanted.has_margins:
        add_doubts(table.sheet, layout, wanted)
    first.number_columns.update(column.index for column in layout.measured)

    def like_the_first(batch: Sheet) -> Sheet:
        batch = _with_plain_columns(replace(batch, headers=headers_as_read), wanted)
        return rows.records(replace(batch, headers=first.headers, units=first.units))

    return replace(table, layout=layout, rest=map(like_the_first, batches))


def _oriented(first: Sheet, rest: Iterator[Sheet], wanted: Wanted, said: str) -> Table:
    """The table with a row for each record. One that has to be reshaped takes all the `rest` of its batches."""
    long = long_columns(_by_place(first, wanted), wanted) if wanted.measures and said != COLUMNS else None
    if long and not long.is_keyed:
        problem = "it has a row for each measurement, but no column gives sample_id. Say which with --columns"
        return Table(first, wanted, first.headers, ROWS, Layout(problem=problem))
    if long:
        sheet = _by_place(stacked([first, *rest]), wanted)
        sheet = spread(Rows(sheet.headers, wanted).without_dittos(sheet), long, wanted)
        return Table(sheet, wanted, first.headers, ROWS, is_reshaped=True)
    labels = None if said == ROWS else label_column(first, wanted)
    if labels is None and said != COLUMNS:
        return Table(first, wanted, first.headers, ROWS)
    sheet = turned(stacked([first, *rest]), labels or 0, wanted)
    sheet = sheet.noting(f"{first.name} {_how_turned(first)}.")
    return Table(sheet, wanted, first.headers, COLUMNS, is_reshaped=True)


def _key(sheet: Sheet) -> str:
    return f"[{sheet.title}]" if sheet.title else sheet.name


def _how_turned(sheet: Sheet) -> str:
    return (
        "was read with a column for each record, so its row numbers count columns. "
        f"If that is wrong, have --columns call {_key(sheet)!r} {ROWS}"
    )


def _by_place(sheet: Sheet, wanted: Wanted) -> Sheet:
    """The sheet with "column 3" as the header of its third column, where the user calls it so."""
    places = [f"column {number}" for number in range(1, len(sheet.headers) + 1)] if wanted.columns else []
    said = {at: place for at, place in enumerate(places) if wanted.columns.meaning(place)}
    return replace(sheet, headers=[said.get(at, header) for at, header in enumerate(sheet.headers)]) if said else sheet


def _with_plain_columns(sheet: Sheet, wanted: Wanted) -> Sheet:
    """The sheet with each coordinate in a column of its own, and all of a row's claims or genera in one."""
    if "claim" in wanted.roles:
        return _with_lists_joined(sheet, wanted)
    if "lon" not in wanted.roles:
        return sheet
    sheet = with_whole_degrees(sheet, wanted)
    return with_split_position(sheet, wanted) if wanted.measures else sheet


def _with_lists_joined(sheet: Sheet, wanted: Wanted) -> Sheet:
    """Columns such as "Claim" and "Claim 2" become one. Testing only the first could accuse honest wood."""
    stems = [header.rstrip("0123456789 _.#") for header in sheet.headers]
    lists: dict[str, list[int]] = {}
    for at, stem in enumerate(stems):
        if wanted.role(stem) in ("claim", "genus") and not wanted.is_said(sheet.headers[at]):
            lists.setdefault(key_of(stem), []).append(at)
    headers, columns = list(sheet.headers), list(sheet.columns)
    for listed in lists.values():
        if any(headers[at] != stems[at] for at in listed):
            joined = cells.join(*(cells.text(columns[at]) for at in listed), between=";")
            for at in listed:
                headers[at], columns[at] = "", pa.nulls(len(sheet), pa.string())
            headers[listed[0]] = stems[listed[0]]
            columns[listed[0]] = pc.replace_substring_regex(pc.utf8_trim(joined, ";"), ";+", ";")
    return replace(sheet, headers=headers, columns=columns)


def _read_ahead(batches: Iterator[Sheet]) -> Iterator[Sheet]:
    """Split the next batch into cells while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (sheet := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield sheet
