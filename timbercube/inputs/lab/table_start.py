"""A table's layout, from its headers and from all else that its first batch says of its columns."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.analytes import kind
from timbercube.inputs.header_rows import row_text
from timbercube.inputs.lab.clues import understood_headers
from timbercube.inputs.lab.headers import Layout, Vocabulary, lay_out
from timbercube.inputs.lab.margins import footer_rows, take_header_rows
from timbercube.inputs.lab.titles import title_units
from timbercube.inputs.sheets import Sheet


def start_table(sheet: Sheet, roles: tuple[str, ...], words: Vocabulary) -> tuple[Sheet, Layout]:
    """The first batch, without the rows that belong to its header, and the layout of the whole table."""
    layout = lay_out(tuple(sheet.headers), sheet.units, roles, words)
    if not layout.analytes:
        return sheet, layout
    sheet = take_header_rows(sheet, layout, words)
    layout = lay_out(understood_headers(sheet, words), sheet.units, roles, words)
    _check_one_table(sheet, layout, words)
    return _with_title_units(sheet, layout)


def _with_title_units(sheet: Sheet, layout: Layout) -> tuple[Sheet, Layout]:
    bare = {
        column.index: column.heading.name
        for column in layout.measured
        if not column.heading.unit and column.unit_at is None and kind(column.heading.name) == "element"
    }
    if not bare:
        return sheet, layout
    around = [[sheet.title], *([" ".join(row)] for row in footer_rows(sheet, layout)), *map(row_text, sheet.top[:-1])]
    if not (units := title_units(around, bare)):
        return sheet, layout
    columns = (
        replace(column, heading=replace(column.heading, unit=units.get(column.index, column.heading.unit)))
        for column in layout.measured
    )
    stated = ", ".join(dict.fromkeys(units.values()))
    note = f"{sheet.name}: elements with no unit of their own are in {stated}, as the text around the table says."
    return replace(sheet, notes=[*sheet.notes, note]), layout.with_columns(columns)


def _check_one_table(sheet: Sheet, layout: Layout, words: Vocabulary) -> None:
    """Refuse two tables side by side that list their samples in different orders."""
    own = layout.roles.get("sample_id")
    for at, header in enumerate(sheet.headers):
        if own is None or at == own or words.role_name(header) != "sample_id":
            continue
        ids, others = cells.text(sheet.columns[own]), cells.text(sheet.columns[at])
        moved = np.asarray(pc.is_in(others, ids)) & np.asarray(pc.not_equal(others, ids)) & cells.filled(others)
        is_between = min(own, at) < layout.measured[0].index < max(own, at) < max(c.index for c in layout.measured)
        if is_between and moved.any():
            raise InputError(
                f"the columns {sheet.headers[own]!r} and {header!r} list the samples in different orders, as two "
                "tables side by side do. Save each table as a file of its own."
            )
