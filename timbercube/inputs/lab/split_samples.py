"""Make one row of a sample whose results came on several, as they do from several instruments."""

import posixpath
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.remarks import Remarks, gathered
from timbercube.inputs.lab.table import TEXT_COLUMNS, UNNAMED, LabTable, file_of

# Rows that differ in any of these are not one sample. Materials may differ: each analyte keeps its own.
_MUST_AGREE = ("genus", "claim", "shipment_id", "replicate", "lab", "site", "lon", "lat")
# Sheets often number their samples from 1, so such an id alone does not tie two files together.
_SERIAL_NUMBER = r"^\d{1,3}$"


def without_repeats(table: LabTable, notes: list[str], across_files: bool) -> LabTable:
    """The table without the rows that only repeat, in whole or in part, a row of another worksheet or file."""
    if not len(table) or table.rows["file"][0] == table.rows["file"][-1]:
        return table
    names = table.rows["file"].combine_chunks().dictionary_encode()
    files = cells.each_distinct(names.dictionary, (lambda _: "") if across_files else file_of)
    if len(files.unique()) == len(files):
        return table
    sheet, measured = names.indices.to_numpy(), ~np.isnan(table.values)
    ids = pc.if_else(pc.match_substring(table.rows["note"], UNNAMED), "", table.rows["sample_id"])
    sample = cells.distinct_rows([files.take(sheet), ids.combine_chunks()])[0]
    # The fullest rows come first, so that each value is traced to the fullest row of its sample that has it.
    order = np.argsort(-measured.sum(axis=1), kind="stable")
    origin = np.full(len(table), -1)
    for column, has_value in zip(table.values.T, measured.T, strict=True):
        if (rows := order[has_value[order]]).size:
            codes, first = cells.distinct_rows([sample[rows], column[rows]])
            origin[rows] = np.maximum(origin[rows], np.argsort(order)[rows[first[codes]]])
    origin = np.where(origin < 0, np.arange(len(table)), order[origin])
    repeats = (sheet[origin] != sheet) & ((table.values == table.values[origin]) | ~measured).all(axis=1)
    # Without an id or a place, one or two equal values may be chance. A faulty row stays, to be seen.
    repeats &= cells.given(ids) | (measured.sum(axis=1) > 2) | ("lon" in table.rows.column_names)
    repeats &= np.asarray(pc.equal(table.rows["fault"], table.rows["fault"].take(origin)))
    for label in _labels(table.rows).values():
        repeats &= np.asarray(pc.or_(pc.equal(label, label.take(origin)), pc.equal(label, "")))
    for at, count in zip(*np.unique(sheet[repeats], return_counts=True), strict=True):
        notes.append(
            f"{names.dictionary[at]}: {count:,} rows repeat those of another worksheet or file, and count once."
        )
    return table.take(~repeats)


def merge_split_samples(table: LabTable) -> LabTable:
    """The table with one row for each set of rows that share an id, share no analyte, and contradict nothing."""
    missing = np.isnan(table.values)
    if not missing.any():
        return table
    measured = ~missing
    counts = np.count_nonzero(measured, axis=1)
    # Two rows that share no analyte have no more between them than the table has.
    room = np.count_nonzero(measured.any(axis=0)) - counts[counts > 0].min(initial=len(table.analytes))
    partial = np.flatnonzero((counts > 0) & (counts <= room))
    identity, first = cells.distinct_rows([table.rows["sample_id"].take(partial).combine_chunks()])
    if len(first) == len(partial):
        return table
    candidates = partial[np.bincount(identity)[identity] > 1]
    leader = np.arange(len(table))
    rows = table.rows.take(candidates)
    labels, files = _labels(rows), rows["file"].combine_chunks()
    labels["file"] = cells.each_distinct(files, file_of)
    keys, left = [rows["sample_id"].combine_chunks()], np.ones(len(candidates), bool)
    # Where an id alone lumps several samples together, each further key may tell them apart.
    for further in (None, labels["shipment_id"], cells.each_distinct(files, posixpath.dirname), labels["replicate"]):
        keys += [] if further is None else [further]
        group, first = cells.distinct_rows(keys)
        is_one = _is_one_sample(group, first, measured[candidates], labels, keys[0])[group] & left
        leader[candidates[is_one]] = candidates[first[group[is_one]]]
        left &= ~is_one
    return table if left.all() else _merged(table, leader)


def _labels(rows: pa.Table) -> dict[str, pa.Array]:
    names = [name for name in _MUST_AGREE if name in rows.column_names]
    return {name: rows[name].combine_chunks().cast(pa.large_string()) for name in names}


def _is_one_sample(
    group: np.ndarray, first: np.ndarray, measured: np.ndarray, labels: dict[str, pa.Array], ids: pa.Array
) -> np.ndarray:
    """For each group, whether its rows are pieces of one sample."""
    size = np.bincount(group)
    is_one = size > 1
    for column in measured.T:
        is_one &= np.bincount(group, column) <= 1
    tied = ~cells.matches(ids.take(first), _SERIAL_NUMBER)
    for name, column in labels.items():
        stated = cells.given(column)
        distinct = cells.distinct_rows([group, column])[1]
        agree = np.bincount(group[distinct], stated[distinct]) <= 1
        if name != "file":
            is_one &= agree
        if name in ("file", "claim", "shipment_id", "lon"):
            tied |= agree & (np.bincount(group, stated) == size)
    return is_one & tied


def _merged(table: LabTable, leader: np.ndarray) -> LabTable:
    """Each row is folded into its `leader`, which keeps its place."""
    kept = np.flatnonzero(leader == np.arange(len(table)))
    target = np.searchsorted(kept, leader)
    merged = table.take(kept)
    rows, analytes = np.nonzero(~np.isnan(table.values))
    merged.values[target[rows], analytes] = table.values[rows, analytes]
    merged.censored[target[rows], analytes] = table.censored[rows, analytes]
    merged.uncertainty[target[rows], analytes] = table.uncertainty[rows, analytes]

    columns = {name: merged.rows[name] for name in merged.rows.column_names}
    for name in TEXT_COLUMNS:
        stated = np.flatnonzero(pc.binary_length(table.rows[name]))
        if stated.size and name != "material":
            columns[name] = _of_first(table.rows[name], stated, target, len(kept))
    for index, name in enumerate(f"material:{analyte}" for analyte in table.analytes):
        # An analyte keeps the material of the row that it came from.
        material = table.rows["material"]
        if name in columns:
            material = pc.if_else(pc.equal(table.rows[name], ""), material, table.rows[name])
        own = _of_first(material, rows[analytes == index], target, len(kept))
        if name in columns or pc.any(pc.and_(pc.not_equal(own, ""), pc.not_equal(own, columns["material"]))).as_py():
            columns[name] = own
    notes, pieces = Remarks(), np.bincount(target)
    notes.add(np.flatnonzero(pieces > 1), cells.join("Its results came on ", pa.array(pieces[pieces > 1]), " rows."))
    columns["note"] = notes.after(gathered(table.rows["note"].combine_chunks(), target, len(kept), " "))
    columns["fault"] = gathered(table.rows["fault"].combine_chunks(), target, len(kept), " ")
    return replace(merged, rows=pa.table(columns))


def _of_first(column: pa.ChunkedArray, rows: np.ndarray, target: np.ndarray, size: int) -> pa.ChunkedArray:
    """For each merged row, the text on the first of `rows` that went into it, or ""."""
    source = np.full(size, -1)
    source[target[rows[::-1]]] = rows[::-1]
    return column.take(pa.array(source, mask=source < 0)).fill_null("")
