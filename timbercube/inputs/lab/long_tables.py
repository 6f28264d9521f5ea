"""Tables with a row for each measurement, spread into a row for each sample."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import LimitError
from timbercube.inputs import cells
from timbercube.inputs.lab.headers import Vocabulary
from timbercube.inputs.lab.limits import limit_signs, with_signs
from timbercube.inputs.sheets import Sheet, check_size
from timbercube.inputs.units import one_unit, stated_unit

# A long table is spread into a rectangle, which a few rows for each of many analytes would make huge.
MAX_SPREAD_CELLS = 200_000_000
# Merged cells leave at least half of a column empty, or a little less if some samples have only one result.
_LEAST_GAPS = 1 / 3
_NO_SAMPLE = "The row has no sample_id, so its result belongs to no sample. Give it one."
_NO_ANALYTE = "The row has a result, but names no analyte. Give it one."


@dataclass(frozen=True)
class LongColumns:
    """The positions of a long table's columns."""

    analyte: int
    result: int
    unit: int | None
    qualifiers: tuple[int, ...]
    result_unit: str  # from a header such as "Result (mg/kg)"
    keys: tuple[int, ...]  # those that tell one sample from another
    sample_id: int | None


def spread(sheet: Sheet, long: LongColumns, words: Vocabulary) -> Sheet:
    """The table with a column for each analyte and unit. An analyte that a sample repeats starts another row."""
    sheet, result_unit = _without_header_rows(sheet, long)
    sheet = _unmerged(sheet, long)
    names = cells.text(sheet.columns[long.analyte])
    units = pa.repeat("", len(sheet)) if long.unit is None else cells.text(sheet.columns[long.unit])
    results = sheet.columns[long.result]
    for at in long.qualifiers:
        results = with_signs(cells.text(results), limit_signs(sheet.columns[at], sheet.headers[at]))
    apart = np.zeros(len(sheet), np.int64)
    apart[list(sheet.faults)] = np.arange(len(sheet.faults)) + 1
    sample, _ = cells.distinct_rows([apart, *(cells.text(sheet.columns[index]) for index in long.keys)])
    measured, _ = cells.distinct_rows([sample, names])
    row, first_rows = cells.distinct_rows([sample, _earlier_equals(measured)])
    column, first_of_column = cells.distinct_rows([names, units])
    check_size(sheet.name, len(first_rows), len(first_of_column))
    if len(first_rows) * len(first_of_column) > MAX_SPREAD_CELLS:
        raise LimitError(
            f"{sheet.name} has more than the limit of {MAX_SPREAD_CELLS:,} samples times analytes. Split it."
        )
    source = np.full((len(first_of_column), len(first_rows)), -1, np.int32)
    source[column, row] = np.arange(len(sheet))

    analytes = names.take(first_of_column).to_pylist()
    gone = (long.analyte, long.result, long.unit, *long.qualifiers)
    # What else a long table has is about one result, as SE and N are, and is no analyte.
    kept = [at for at, header in enumerate(sheet.headers) if at not in gone and not words.analyte(header)]
    return replace(
        sheet,
        headers=[sheet.headers[at] for at in kept] + analytes,
        columns=[sheet.columns[at].take(first_rows) for at in kept]
        + [results.take(pa.array(at, mask=at < 0)) for at in source],
        units=("",) * len(kept) + _column_units(analytes, units.take(first_of_column).to_pylist(), result_unit),
        row_numbers=sheet.row_numbers[first_rows],
        faults={int(row[at]): fault for at, fault in sheet.faults.items()},
    )


def _without_header_rows(sheet: Sheet, long: LongColumns) -> tuple[Sheet, str]:
    """The table without a row of units or a header that each page repeats, and the unit of all its results."""
    names, unit = cells.text(sheet.columns[long.analyte]), long.result_unit
    again = np.asarray(pc.equal(names, sheet.headers[long.analyte])).copy()
    again &= np.asarray(pc.equal(cells.text(sheet.columns[long.result]), sheet.headers[long.result]))
    if len(sheet) and not names[0].as_py() and 0 not in sheet.faults:
        cell = cells.text(sheet.columns[long.result][:1])[0].as_py()
        if cell and not re.search(r"^[-<>]?[\d.,]+$", cell):
            again[0], unit = True, stated_unit(cell) or unit
    return sheet.without(np.flatnonzero(again)), unit


def _unmerged(sheet: Sheet, long: LongColumns) -> Sheet:
    """Fill in what stands only on the first row of a sample or of an analyte, as merged cells leave it."""
    columns, has_result = list(sheet.columns), cells.filled(sheet.columns[long.result])
    columns[long.analyte] = pc.if_else(
        has_result, _filled_down(columns[long.analyte]), cells.text(columns[long.analyte])
    )
    faults = dict.fromkeys(np.flatnonzero(has_result & ~cells.filled(columns[long.analyte])).tolist(), _NO_ANALYTE)
    if long.sample_id is not None:
        had_id, ids = cells.filled(columns[long.sample_id]), _filled_down(columns[long.sample_id])
        starts = np.diff(cells.distinct_rows([ids])[0], prepend=-1) != 0
        for at in long.keys:
            # An empty cell may mean something, as among types, unless the column is filled only where a sample starts.
            if not had_id.all() or not (cells.filled(columns[at]) & ~starts).any():
                columns[at] = columns[at].take(cells.last_filled(columns[at], starts))
        if not had_id.all():
            # Where an analyte comes again under one id, the id of the next sample may have been forgotten.
            measured, _ = cells.distinct_rows([cells.text(columns[at]) for at in (*long.keys, long.analyte)])
            lost = ~cells.filled(ids) | (~had_id & has_result & (_earlier_equals(measured) > 0))
            columns[long.sample_id] = pc.if_else(lost, "", ids)
            faults |= dict.fromkeys(np.flatnonzero(lost).tolist(), _NO_SAMPLE)
    return replace(sheet, columns=columns, faults=faults | sheet.faults)


def _filled_down(column: pa.Array) -> pa.Array:
    """Labels with their gaps filled from above, if they are written once for each run of rows. Else a gap is a slip."""
    labels = cells.text(column)
    filled = cells.filled(labels)
    if (
        filled.sum() > (1 - _LEAST_GAPS) * len(labels)
        or (filled[1:] & np.asarray(pc.equal(labels[1:], labels[:-1]))).any()
    ):
        return labels
    return labels.take(cells.last_filled(labels))


def _column_units(names: list[str], units: list[str], for_all: str) -> tuple[str, ...]:
    """Rows that give no unit take their analyte's. If it has several, they get one that cannot be converted."""
    stated: dict[str, list[str]] = {}
    for name, unit in zip(names, units, strict=True):
        stated.setdefault(name, []).extend(filter(None, [stated_unit(unit)]))
    return tuple(unit or for_all or one_unit(stated[name]) for name, unit in zip(names, units, strict=True))


def _earlier_equals(codes: np.ndarray) -> np.ndarray:
    """How many times each code has come before."""
    order = np.argsort(codes, kind="stable")
    counts = np.empty(len(codes), np.int64)
    counts[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return counts
