"""Tables with a row for each measurement, spread into a row for each sample."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells, limits
from timbercube.inputs.tables.layout import find_roles
from timbercube.inputs.tables.measured import companion_of
from timbercube.inputs.tables.orientation import analyte_evidence
from timbercube.inputs.tables.places import axis_columns
from timbercube.inputs.tables.qualifiers import limit_signs, with_signs
from timbercube.inputs.tables.rows import looks_merged
from timbercube.inputs.tables.sheet import Sheet, is_number
from timbercube.inputs.tables.wanted import Wanted, split_bracket
from timbercube.inputs.units import one_unit, stated_unit

_NO_SAMPLE = "The row has no sample_id, so its result belongs to no sample. Give it one."
_NO_ANALYTE = "The row has a result, but names no analyte. Give it one."


@dataclass(frozen=True)
class LongColumns:
    """The positions of a long table's columns."""

    analyte: int
    result: int
    unit: int | None
    qualifiers: tuple[int, ...]
    uncertainty: int | None
    keys: tuple[int, ...]  # those that tell one sample from another
    sample_id: int | None
    is_keyed: bool  # the keys are enough to do so


def long_columns(sheet: Sheet, wanted: Wanted) -> LongColumns | None:
    """None unless the table has a column of results, and one whose cells are the names of analytes."""
    roles = list(map(wanted.role, sheet.headers))
    results = [at for at, role in enumerate(roles) if role == "result" and sheet.holds_numbers(at)]
    if not results:
        return None
    result = min(results, key=lambda at: wanted.ranks(sheet.headers[at])["result"])
    is_wide = analyte_evidence(sheet.headers, wanted) >= 1

    def evidence(at: int) -> float:
        names = sheet.first_cells(at)
        if roles[at] == "analyte":
            return analyte_evidence(names, wanted) + any(map(wanted.analyte, set(names)))
        return 0 if is_wide or roles[at] not in ("", "result") else analyte_evidence(names, wanted)

    analyte = max((at for at in range(len(roles)) if at not in results), key=evidence, default=None)
    if analyte is None or evidence(analyte) < 0.5:
        return None
    companions = {at: companion_of(sheet, at, wanted) for at in range(len(roles)) if at not in (analyte, result)}

    def nearest(what: str) -> list[int]:
        return sorted((at for at in companions if companions[at] == (what, "")), key=lambda at: abs(at - result))

    # Only the best of several ids counts, since the lab's own may differ between one sample's instruments.
    keys = {role: at for role, at in find_roles(sheet, wanted).roles.items() if role not in ("check", "peak")}
    places = axis_columns(sheet, wanted) if "lon" in wanted.roles else {}
    # A certificate for one sample starts with its analytes, and names each once.
    names = sheet.first_cells(analyte)
    is_one_sample = len(set(names)) == len(names) and all(len(set(sheet.first_cells(at))) < 2 for at in range(analyte))
    return LongColumns(
        analyte=analyte,
        result=result,
        unit=next(iter(nearest("unit")), None),
        qualifiers=tuple(nearest("qualifier")),
        uncertainty=next(iter(nearest("uncertainty")), None),
        keys=tuple({*keys.values(), *places} - {analyte, result}),
        sample_id=keys.get("sample_id"),
        is_keyed=bool(is_one_sample or places or keys.keys() & {"sample_id", "site"}),
    )


def spread(sheet: Sheet, long: LongColumns, wanted: Wanted) -> Sheet:
    """The table with a column for each analyte and unit. An analyte that a sample repeats starts another row."""
    sheet, result_unit = _without_header_rows(sheet, long)
    sheet = _unmerged(sheet, long)
    names = cells.text(sheet.columns[long.analyte])
    units = pa.repeat("", len(sheet)) if long.unit is None else cells.text(sheet.columns[long.unit])
    results = sheet.columns[long.result]
    for at in long.qualifiers:
        results = with_signs(results, limit_signs(sheet.columns[at], sheet.headers[at]))
    apart = np.zeros(len(sheet), np.int64)
    apart[list(sheet.faults)] = np.arange(len(sheet.faults)) + 1
    sample, _ = cells.distinct_rows([apart, *(cells.text(sheet.columns[index]) for index in long.keys)])
    measured, _ = cells.distinct_rows([sample, names])
    row, first_rows = cells.distinct_rows([sample, _earlier_equals(measured)])
    column, first_of_column = cells.distinct_rows([names, units])
    limits.check_size(sheet.name, len(first_rows), len(first_of_column))
    limits.check(sheet.name, len(first_rows) * len(first_of_column), limits.SPREAD_CELLS, "samples times analytes")
    source = np.full((len(first_of_column), len(first_rows)), -1, np.int32)
    source[column, row] = np.arange(len(sheet))

    analytes = names.take(first_of_column).to_pylist()
    gone = (long.analyte, long.result, long.unit, long.uncertainty, *long.qualifiers)
    # What else a long table has is about one result, as SE and N are, and is no analyte.
    kept = [at for at, header in enumerate(sheet.headers) if at not in gone and not wanted.analyte(header)]
    headers, columns = [sheet.headers[at] for at in kept], [sheet.columns[at].take(first_rows) for at in kept]
    stated = [""] * len(kept)
    analyte_units = _column_units(analytes, units.take(first_of_column).to_pylist(), result_unit)
    for name, unit, rows in zip(analytes, analyte_units, source, strict=True):
        taken = pa.array(rows, mask=rows < 0)
        headers, stated = [*headers, name], [*stated, unit]
        columns.append(results.take(taken))
        if long.uncertainty is not None:
            headers, stated = [*headers, f"± {wanted.meaning(sheet.headers[long.uncertainty])}"], [*stated, ""]
            columns.append(sheet.columns[long.uncertainty].take(taken))
    return replace(
        sheet,
        headers=headers,
        columns=columns,
        units=tuple(stated),
        row_numbers=sheet.row_numbers[first_rows],
        faults={int(row[at]): fault for at, fault in sheet.faults.items()},
    )


def _without_header_rows(sheet: Sheet, long: LongColumns) -> tuple[Sheet, str]:
    """The table without a row of units or a header that each page repeats, and the unit of all its results."""
    names, unit = cells.text(sheet.columns[long.analyte]), split_bracket(sheet.headers[long.result])[1]
    again = np.asarray(pc.equal(names, sheet.headers[long.analyte])).copy()
    again &= np.asarray(pc.equal(cells.text(sheet.columns[long.result]), sheet.headers[long.result]))
    if len(sheet) and not names[0].as_py() and 0 not in sheet.faults:
        cell = sheet.cell(0, long.result)
        if cell and not is_number(cell):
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
    return labels.take(cells.last_filled(labels)) if looks_merged(labels) else labels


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
