"""Rows under the header that are not samples: units, repeated headers, comments, summaries and footers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.lab.headers import Layout, Vocabulary, is_known
from timbercube.inputs.sheets import Sheet
from timbercube.inputs.units import read_unit, units_mentioned

_SUMMARY = re.compile(
    r"(mean|average|median|sum|totals?|count|min(imum)?|max(imum)?|r?sd|st(d|andard)?\.? ?dev(iation)?\.?|"
    r"lo[dqr]|m?dl|rl|(lower )?(detection|reporting) limits?|limit of (detection|quantification)|(analysis )?method|"
    r"uncertainty|error|remarks?|comments?)[ :]*",
    re.IGNORECASE,
)
_PROSE = re.compile(
    r"[*(<©]|#(?!\S*\d\S*$)|[\W_]+$|.*(: | = )|(\S+ +){3}\S|"
    r"(end|notes?|page|totals?|source|generated|exported|printed)( |$)|\d+ (rows|records|samples)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-−<> ]*[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_EDGE_ROWS = 30


def take_header_rows(sheet: Sheet, layout: Layout, words: Vocabulary) -> Sheet:
    """The sheet without the rows that continue its header. They may give its `units`, and headers that it lacks."""
    headers, units = list(sheet.headers), sheet.units
    taken, unlabelled = list[int](), list[int]()
    for at in range(min(len(sheet), _EDGE_ROWS)):
        if _has_measurement(sheet, at, layout):
            if _is_summary(sheet, at, layout):
                continue
            break
        row = _row(sheet, at)
        roles = {index: cell for index, cell in enumerate(row) if _is_lacking(cell, layout, words)}
        roles = {index: cell for index, cell in roles.items() if index not in layout.read_as}
        is_units = not units and _is_units(sheet, at, layout)
        if roles or is_units:
            headers = [roles.get(index, header) for index, header in enumerate(headers)]
            units = tuple(row) if is_units else units
            taken, unlabelled = [*taken, *unlabelled, at], []
        elif not any(row[index] for index in layout.roles.values()):
            unlabelled.append(at)  # such as each analyte's method
        elif not _is_summary(sheet, at, layout):
            break
    return replace(sheet.without(taken), headers=headers, units=units) if taken else sheet


def footer_rows(sheet: Sheet, layout: Layout) -> list[list[str]]:
    """The lines of text under the last measurement."""
    last = reversed(range(max(len(sheet) - _EDGE_ROWS, 0), len(sheet)))
    below = takewhile(lambda at: not _has_measurement(sheet, at, layout), last)
    return [_row(sheet, at) for at in below if _is_prose(sheet, at, layout)]


def without_margins(sheet: Sheet, layout: Layout, notes: list[str]) -> Sheet:
    """The sheet's samples. Each row that is left out is named in `notes`."""
    first = min((at for role, at in layout.roles.items() if role not in ("sample_type", "is_control")), default=0)
    lead = cells.text(sheet.columns[first])
    # Nearly every id has a digit and no space, and so needs no closer look.
    odd = cells.have_any(lead, b" #*:") | ~cells.have_any(lead, b"0123456789")
    if not odd.any():
        return sheet
    margins = set()
    for at in range(len(sheet) - 1, max(len(sheet) - _EDGE_ROWS, 0) - 1, -1):
        if odd[at] and (_is_summary(sheet, at, layout) or _is_prose(sheet, at, layout)):
            margins.add(at)
        elif _has_measurement(sheet, at, layout):
            break
    for at in range(min(len(sheet), _EDGE_ROWS)):
        if not (odd[at] and _is_summary(sheet, at, layout)):
            break
        margins.add(at)
    for at in np.flatnonzero(odd & cells.matches(lead, r"^#($|\D)")).tolist():
        if _is_prose(sheet, at, layout):
            margins.add(at)
    if sheet.headers[first]:
        margins.update(_repeated_headers(sheet, np.flatnonzero(pc.equal(lead, sheet.headers[first])), layout))
    for at in sorted(margins):
        shown = " ".join(filter(None, _row(sheet, at)))[:60]
        notes.append(f"{sheet.name} row {sheet.row_numbers[at]} ({shown}) was not read as a sample.")
    # Between samples, a row called Mean or SD may be either, so it stays but is not tested.
    summaries = np.flatnonzero(cells.matches(lead, f"(?i)^{_SUMMARY.pattern}$")).tolist()
    doubts = {
        at: f"The row is called {lead[at]}, like a summary of other rows. Remove it, or give the sample another id."
        for at in summaries
        if _is_summary(sheet, at, layout)
    }
    return replace(sheet, faults=sheet.faults | doubts).without(sorted(margins))


def _repeated_headers(sheet: Sheet, rows: np.ndarray, layout: Layout) -> Iterator[int]:
    """Files pasted together repeat their header. Under a different one, values would be read as the wrong analyte."""
    for at in rows.tolist():
        row = _row(sheet, at)
        has_units = at + 1 < len(sheet) and _is_units(sheet, at + 1, layout)
        if row == sheet.headers and (not has_units or tuple(_row(sheet, at + 1)) == layout.units_row):
            yield from range(at, at + 1 + has_units)
        elif not _has_measurement(sheet, at, layout) and sum(is_known(cell, None) for cell in row) > 1:
            raise InputError(
                f"{sheet.name} row {sheet.row_numbers[at]} starts a second table with other columns or units. "
                "Save each table as a file of its own."
            )


def _is_lacking(cell: str, layout: Layout, words: Vocabulary) -> bool:
    """Whether a cell is the header of a column that the table has not shown so far."""
    role = words.role_name(cell)
    return role in ("sample_id", "genus", "claim", "shipment_id") and role not in layout.roles


def _analyte_columns(layout: Layout) -> list[int]:
    return [column.index for column in layout.measured]


def _cell(sheet: Sheet, at: int, index: int) -> str:
    cell = sheet.columns[index][at : at + 1]
    return " ".join(((cell if cell.type == pa.string() else cells.text(cell))[0].as_py() or "").split())


def _row(sheet: Sheet, at: int) -> list[str]:
    return [_cell(sheet, at, index) for index in range(len(sheet.columns))]


def _has_measurement(sheet: Sheet, at: int, layout: Layout) -> bool:
    return any(_NUMBER.fullmatch(_cell(sheet, at, index)) for index in _analyte_columns(layout))


def _is_units(sheet: Sheet, at: int, layout: Layout) -> bool:
    """A row with no measurement that has a unit under some analyte, or is called Units, or has only dashes."""
    if not layout.analytes or _has_measurement(sheet, at, layout):
        return False
    units = [read_unit(_cell(sheet, at, index)) for index in _analyte_columns(layout)]
    labels = re.sub(r"\W", "", "".join(_cell(sheet, at, index) for index in layout.roles.values())).lower()
    return any(units) or labels in ("unit", "units") or not re.search(r"\w", "".join(_row(sheet, at)))


def _is_summary(sheet: Sheet, at: int, layout: Layout) -> bool:
    """Mean, LOD and the like, with no genus, claim or other label that a sample would have."""
    written = (_cell(sheet, at, index) for role, index in layout.roles.items() if role not in ("lon", "lat", "volume"))
    labels = list(islice(filter(None, written), 2)) or [_cell(sheet, at, 0)]
    return len(labels) == 1 and _SUMMARY.fullmatch(labels[0]) is not None


def _is_prose(sheet: Sheet, at: int, layout: Layout) -> bool:
    """A label such as "Date:", or a sentence that is alone on its row or has been cut at its commas."""
    if _cell(sheet, at, 0).endswith(":"):
        return True
    if _has_measurement(sheet, at, layout):
        return False
    written = list(filter(None, _row(sheet, at)))
    if not written or (len(written) > 1 and at not in sheet.faults):
        return False
    return bool(_PROSE.match(written[0]) or units_mentioned(written[0]))
