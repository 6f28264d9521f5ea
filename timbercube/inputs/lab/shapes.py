"""Bring long and transposed tables to the one shape that the rest reads: a row a sample, a column an analyte."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.header_rows import row_text
from timbercube.inputs.lab.clues import understood_headers
from timbercube.inputs.lab.headers import Vocabulary
from timbercube.inputs.lab.long_tables import LongColumns, spread
from timbercube.inputs.lab.roles import REFERENCE_ROLES, SAMPLE_ROLES
from timbercube.inputs.sheets import Sheet, by_table, check_size, stacked
from timbercube.inputs.units import read_unit

_ROWS_LOOKED_AT = 500
_LABEL_COLUMNS = 3
_ID_OR_COUNTRY = r"[A-Z]{1,2}|[a-z]{1,2}|[A-Za-z]{1,2}[ _-]?\d+|\d+[A-Za-z]"


def wide_batches(batches: Iterator[Sheet], words: Vocabulary) -> Iterator[Sheet]:
    """The batches of a file's tables. One that is wide already passes through, and any other comes whole."""
    for first, table in by_table(batches):
        if long := _as_long(first, words):
            yield spread(stacked(table), long, words)
        elif (labels := _label_column(first, words)) is not None:
            yield _turned(stacked(table), labels, words)
        else:
            yield from table


def is_wide(sheet: Sheet, words: Vocabulary) -> bool:
    """Whether the table that starts with this batch has a row for each sample."""
    return _as_long(sheet, words) is None and _label_column(sheet, words) is None


def _first_cells(sheet: Sheet, index: int) -> list[str]:
    return cells.text(sheet.columns[index][:_ROWS_LOOKED_AT]).to_pylist()


def _as_long(sheet: Sheet, words: Vocabulary) -> LongColumns | None:
    """A long table has a column of results, and one whose cells are the names of analytes."""
    ranked = sorted((role, index) for index, header in enumerate(sheet.headers) if (role := _role(header, words)))
    # Only the best of several ids counts, since the lab's own may differ between one sample's instruments.
    roles = {role: index for (role, _), index in reversed(ranked)}
    if "result" not in roles or not {"sample_id", "lon", "site"} & set(roles):
        return None
    analyte, result = _column_of_names(sheet, roles.get("analyte"), words), roles["result"]
    if analyte is None:
        return None

    headers = understood_headers(sheet, words)
    units, qualifiers = (
        [at for at, header in enumerate(headers) if words.companion(header) == (what, "")]
        for what in ("unit", "qualifier")
    )
    keys = [index for role, index in roles.items() if role in (*SAMPLE_ROLES, *REFERENCE_ROLES)]
    keys += [at for at, header in enumerate(headers) if header == "type" and at not in keys]
    return LongColumns(
        analyte=analyte,
        result=result,
        unit=min(units, key=lambda at: abs(at - result), default=None),
        qualifiers=tuple(qualifiers),
        result_unit=_split_unit(sheet.headers[result])[1],
        keys=tuple(keys),
        sample_id=roles.get("sample_id"),
    )


def _role(header: str, words: Vocabulary) -> tuple[str, int] | None:
    return words.role(header) or words.role(_split_unit(header)[0])


def _split_unit(header: str) -> tuple[str, str]:
    """Result and mg/kg, from "Result (mg/kg)"."""
    stem, _, bracket = header.replace("[", "(").partition("(")
    return (stem, unit) if (unit := read_unit(bracket)) else (header, "")


def _column_of_names(sheet: Sheet, headed: int | None, words: Vocabulary) -> int | None:
    """The column that names each row's analyte: the one `headed` so, or else the one that names the most."""

    def count(index: int) -> int:
        return sum(words.analyte(cell) is not None for cell in set(_first_cells(sheet, index)))

    if headed is not None and count(headed):
        return headed
    if _clear_analytes(sheet.headers, words):
        return None
    best = max((at for at, header in enumerate(sheet.headers) if not words.role(header)), key=count, default=None)
    return best if best is not None and count(best) else None


def _label_column(sheet: Sheet, words: Vocabulary) -> int | None:
    """The column that holds a transposed table's analytes, or None if the table is not transposed."""
    if any(_clear_analytes([header], words) for header in sheet.headers[_LABEL_COLUMNS:]):
        return None
    for index in range(min(_LABEL_COLUMNS, len(sheet.headers) - 1)):
        beside = sheet.headers[:index] + sheet.headers[index + 1 :]
        roles = [role[0] for role in map(words.role, beside) if role]
        if _clear_analytes(beside, words) or {"sample_id", "genus", "claim", "lon"} & set(roles):
            continue
        below = _first_cells(sheet, index)
        labels = [row[index] for row in map(row_text, sheet.top) if index < len(row)] + below
        # A sheet in capitals has SR and NI for its labels, but then nothing in its first row may read as an analyte.
        found = _clear_analytes(labels, words)
        if not any(map(words.analyte, beside)):
            found += [label for label in below if len(label) == 2 and label.isalpha() and words.analyte(label)]
        # Labels that keep coming back are those of a long table whose other columns are not understood.
        if set(found) - {sheet.headers[index]} and 2 * len(set(found)) > len(found):
            return index
    return None


def _clear_analytes(texts: list[str], words: Vocabulary) -> list[str]:
    """The texts that name analytes, apart from those that may be ids such as S34, or countries such as SE."""
    return [text for text in texts if words.analyte(text) and not re.fullmatch(_ID_OR_COUNTRY, text)]


def _turned(sheet: Sheet, label_at: int, words: Vocabulary) -> Sheet:
    """A transposed table, with its labels as headers."""
    top = list(map(row_text, sheet.top)) or [sheet.headers]
    check_size(sheet.name, 0, len(top) + len(sheet))
    width = len(sheet.headers)
    body = zip(*(cells.text(column).to_pylist() for column in sheet.columns), strict=True)
    rows = [(row + [""] * width)[:width] for row in top] + list(map(list, body))
    for at, fault in sheet.faults.items():
        if words.knows(rows[len(top) + at][label_at]):
            raise InputError(f"{sheet.name} row {sheet.row_numbers[at]}: {fault}")
    # A row that has only a label is a title, or a heading for the analytes below it. Turned, they are on its right.
    is_kept = [any(row[label_at + 1 :]) for row in rows]
    places = np.cumsum(is_kept).tolist()
    titles = [[""] * at + [" ".join(row)] for at, row, kept in zip(places, rows, is_kept, strict=True) if not kept]
    rows = list(compress(rows, is_kept))
    labels = [row[label_at] for row in rows]
    first_analyte = next((at for at, label in enumerate(labels) if words.analyte(label)), 0)
    roles = list(map(words.role_name, labels))
    # The corner above the analytes is often empty, or says "Element". That row names the samples.
    corners = [at for at in range(first_analyte) if roles[at] in ("", "analyte")]
    corner = max(corners, key=lambda at: (len(set(rows[at])), at), default=None)
    if "sample_id" not in roles and corner is not None:
        labels[corner] = "sample_id"
    columns = [list(column) for column in zip(*rows, strict=True)]
    unit_at = next((at for at, column in enumerate(columns) if at != label_at and _holds_units(column, words)), None)
    samples = [at for at in range(label_at + 1, width) if at != unit_at and any(columns[at])]
    units = () if unit_at is None else tuple("" if words.companion(cell) else cell for cell in columns[unit_at])
    return replace(
        sheet,
        headers=labels,
        columns=[pa.array([row[at] for at in samples], pa.string()) for row in rows],
        units=units,
        row_numbers=np.array(samples, int) + 1,
        faults={},
        top=[*titles, labels],
        notes=[*sheet.notes, f"{sheet.name} has a column for each sample, so its row numbers count columns."],
    )


def _holds_units(column: list[str], words: Vocabulary) -> bool:
    has_numbers = any(re.fullmatch(r"[-−<]?[\d.,]+", cell) for cell in column[1:])
    return not has_numbers and any(words.companion(cell) == ("unit", "") or read_unit(cell) for cell in column)
