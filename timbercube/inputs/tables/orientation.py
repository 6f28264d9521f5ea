"""Bring a table to a row for each record. It is taken as it stands, unless another reading explains far more of it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs import cells, limits
from timbercube.inputs.analytes import Heading, guess, kind
from timbercube.inputs.tables.sheet import FIRST_CELLS, Sheet, is_number
from timbercube.inputs.tables.wanted import Wanted
from timbercube.inputs.units import read_unit

_LABEL_COLUMNS = 3
# Of the rows of a transposed table, at least this share have a label that is known.
_LEAST_KNOWN = 1 / 3


def analyte_evidence(texts: Iterable[str], wanted: Wanted) -> float:
    """How surely some cells name analytes, in which 1 is enough. Each analyte counts once.

    δ18O or "Sr (ppm)" is enough alone. Sr needs another like it. CA could be a country and Co57 an id, so those need
    three, and a single letter shows nothing.
    """
    weights: dict[str, float] = {}
    for text in set(texts):
        if heading := wanted.analyte(text):
            weights[heading.name] = max(_weight(text, heading, wanted), weights.get(heading.name, 0))
    return sum(weights.values())


def _weight(text: str, heading: Heading, wanted: Wanted) -> float:
    could_be_code = kind(heading.name) == "element" and (len(text) <= 2 or text.upper() == text)
    if heading.unit or not (heading.by_channel or (could_be_code and not wanted.is_said(text))):
        return 1
    return 0 if len(text) == 1 else 0.5 if text == heading.name else 0.34


def label_column(sheet: Sheet, wanted: Wanted) -> int | None:
    """The column that holds a transposed table's headers, or None if the table is to be taken as it stands."""
    if not wanted.measures or analyte_evidence(sheet.headers[_LABEL_COLUMNS:], wanted) >= 1:
        return None
    for index in range(min(_LABEL_COLUMNS, len(sheet.headers) - 1)):
        beside = sheet.headers[:index] + sheet.headers[index + 1 :]
        if {"sample_id", "genus", "claim"} & set(map(wanted.role, sheet.headers[index + 1 :])):
            continue
        labels = [row[index] for row in sheet.top if index < len(row)] + sheet.first_cells(index)
        found = [heading.name for heading in map(wanted.analyte, labels) if heading]
        down = analyte_evidence(set(labels) - {sheet.headers[index]} or labels, wanted)
        # One label decides only if no other is unknown.
        if down and all(map(wanted.knows, filter(None, labels))):
            down += len(set(map(wanted.role, labels)) - {"", "analyte"}) / 2
        guesses = [guess(text) for text in beside if not wanted.analyte(text)]
        across = analyte_evidence(beside, wanted) + sum(bool(each and (each.unit or each.name[1:])) for each in guesses)
        # Labels that keep coming back are those of a long table whose other columns are not understood.
        is_list = 2 * len(set(found)) > len(found) and sum(map(wanted.knows, labels)) >= _LEAST_KNOWN * len(labels)
        if down >= 1 and down > 2 * across and is_list and len(sheet) < FIRST_CELLS:
            return index
    return None


def turned(sheet: Sheet, label_at: int, wanted: Wanted) -> Sheet:
    """A transposed table, with its labels as headers."""
    top, width = sheet.top or [sheet.headers], len(sheet.headers)
    limits.check_size(sheet.name, 0, len(top) + len(sheet))
    body = zip(*(cells.text(column).to_pylist() for column in sheet.columns), strict=True)
    rows = [(row + [""] * width)[:width] for row in top] + list(map(list, body))
    for at, fault in sheet.faults.items():
        if wanted.knows(rows[len(top) + at][label_at]):
            raise InputError(f"{sheet.name} row {sheet.row_numbers[at]}: {fault}")
    # A row that has only a label is a title, or a heading for the analytes below it. Turned, they are on its right.
    is_kept = [any(row[label_at + 1 :]) for row in rows]
    places = np.cumsum(is_kept).tolist()
    titles = [[""] * at + [" ".join(row)] for at, row, kept in zip(places, rows, is_kept, strict=True) if not kept]
    rows = list(compress(rows, is_kept))
    labels = [row[label_at] for row in rows]
    first_analyte = next((at for at, label in enumerate(labels) if wanted.analyte(label)), 0)
    roles = list(map(wanted.role, labels))
    # The corner above the analytes is often empty, or says "Element". That row names the samples.
    corners = [at for at in range(first_analyte) if roles[at] in ("", "analyte")]
    corner = max(corners, key=lambda at: (len(set(rows[at])), at), default=None)
    if "sample_id" not in roles and corner is not None:
        labels[corner] = "sample_id"
    columns = [list(column) for column in zip(*rows, strict=True)]
    unit_at = next((at for at, column in enumerate(columns) if at != label_at and _holds_units(column, wanted)), None)
    records = [at for at in range(label_at + 1, len(columns)) if at != unit_at and any(columns[at])]
    units = () if unit_at is None else tuple("" if wanted.companion(cell) else cell for cell in columns[unit_at])
    return replace(
        sheet,
        headers=labels,
        columns=[pa.array([row[at] for at in records], pa.string()) for row in rows],
        units=units,
        row_numbers=np.array(records, int) + 1,
        faults={},
        top=[*titles, labels],
    )


def _holds_units(column: list[str], wanted: Wanted) -> bool:
    has_numbers = any(map(is_number, column[1:]))
    return not has_numbers and any(wanted.companion(cell) == ("unit", "") or read_unit(cell) for cell in column)
