"""From a file to tidy tables, in which every column and row is either used or named as unused."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING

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
from timbercube.inputs.tables.workbooks import table_names
from timbercube.locations import Location, public_url
from timbercube.storage import InputFile, fetch

if TYPE_CHECKING:
    import pandas as pd

_LARGE_BYTES = 2**22


@dataclass
class Table:
    """One table of a file, with a row for each record."""

    sheet: Sheet  # its first batch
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

    def whole(self) -> Table:
        """The table with all its rows in `sheet`."""
        return replace(self, sheet=stacked(self.batches()))

    def problem(self, wanted: Wanted) -> str:
        """Why the table cannot be used, or ""."""
        if self.sheet.passed_over:
            return self.sheet.passed_over
        lacks = [" or ".join(group) for group in wanted.required if not self.layout.roles.keys() & set(group)]
        if wanted.measures and not self.layout.measured:
            lacks.append(f"any analyte (such as {', '.join((wanted.analytes or ('d18O', 'Sr', 'CaO'))[:8])})")
        remedy = "Add the column, or say what the headers mean with --columns"
        return self.layout.problem or f"no column gives {' or '.join(lacks)}. {remedy}" * bool(lacks)

    def refusal(self, cause: str) -> InputError:
        if self.sheet.passed_over:
            return InputError(self.sheet.notes[0])
        if self.read_as == COLUMNS:
            cause = f"{cause}. The table {_how_turned(self.sheet)}"
        return InputError(refusal(self.sheet, self.own_headers, self.layout, cause))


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

    >>> import pandas as pd
    >>> read_records(pd.DataFrame({"File name": ["a.jpg"], "Size": [3]}), ["path", "label"]).to_dict("records")
    [{'place': 'DataFrame row 1', 'fault': '', 'path': 'a.jpg'}]
    """
    import pandas as pd

    if isinstance(source, str | os.PathLike):
        if len(files := fetch(source, TABLE_SUFFIXES)) > 1:
            raise InputError(f"{public_url(source)} holds {len(files)} tables. Name one of them.")
        source = files[0]
    wanted = Wanted(tuple(roles), tuple((role,) for role in required))
    tables = [table.whole() for table in read_tables(source, wanted)]
    best = max(tables, key=lambda table: (not table.problem(wanted), len(table.layout.roles)))
    if problem := best.problem(wanted):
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
    own_headers, said = first.headers, wanted.columns.of_table(*table_names(first.name, first.title, first.headers))
    if reason := first.passed_over or "--columns says so" * (said == IGNORE):
        remedy = f" To read it, have --columns call {_key(first)!r} {ROWS}." * (said != IGNORE)
        note = f"{first.name} was not read, because {reason}.{remedy}"
        return Table(replace(first, passed_over=reason, notes=[note]), own_headers)

    long = long_columns(_by_place(first, wanted), wanted) if wanted.measures and said != COLUMNS else None
    labels = None if long or said == ROWS else label_column(first, wanted)
    if said == COLUMNS or labels is not None:
        first = turned(stacked([first, *batches]), labels or 0, wanted).noting(f"{first.name} {_how_turned(first)}.")
    elif long and long.is_keyed:
        first = spread(_by_place(stacked([first, *batches]), wanted), long, wanted)
    first = _tidy(Rows(first.headers, wanted).take_header_rows(_by_place(first, wanted)), wanted)

    rows = Rows(first.headers, wanted)
    sheet = rows.records(first)
    layout = lay_out(sheet, wanted, rows.text_around(first))
    first.number_columns.update(column.index for column in layout.measured)
    if wanted.has_margins:
        add_doubts(sheet, layout, wanted)
    if long and not long.is_keyed:
        layout.problem = "it has a row for each measurement, but no column gives sample_id. Say which with --columns"
    headers = _by_place(replace(first, headers=own_headers), wanted).headers
    later = (_tidy(replace(batch, headers=headers, units=first.units), wanted) for batch in batches)
    rest = (rows.records(replace(batch, headers=first.headers)) for batch in later)
    is_turned = said == COLUMNS or labels is not None
    return Table(sheet, own_headers, COLUMNS if is_turned else ROWS, layout, rest, is_turned or long is not None)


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


def _tidy(sheet: Sheet, wanted: Wanted) -> Sheet:
    """The sheet with each coordinate in a column of its own."""
    if "lon" not in wanted.roles:
        return sheet
    sheet = with_whole_degrees(sheet, wanted)
    return with_split_position(sheet, wanted) if wanted.measures else sheet


def _read_ahead(batches: Iterator[Sheet]) -> Iterator[Sheet]:
    """Split the next batch into cells while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (sheet := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield sheet
