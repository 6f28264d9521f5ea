"""Join the measurements of a sample that came in several runs. A later value replaces an earlier one."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.cube.reading import Cube
from timbercube.inputs.analytes import label
from timbercube.inputs.cells import distinct_rows
from timbercube.inputs.lab import LabTable
from timbercube.inputs.lab.remarks import gathered
from timbercube.inputs.units import conversion
from timbercube.reports.phrases import text
from timbercube.samples.certificates import fingerprints
from timbercube.samples.prepared import with_columns
from timbercube.samples.scales import SOURCE_COLUMNS


def by_name(rows: pa.Table, analytes: Sequence[str]) -> pa.Table:
    """Rows of `LabTable.to_arrow` as a run stores them, with `value:3` as `value:Sr`, for any cube to read."""
    parts = (column.partition(":") for column in rows.column_names)
    return rows.rename_columns([f"{kind}:{analytes[int(number)]}" if number else kind for kind, _, number in parts])


def by_position(stored: pa.Table, units_then: Mapping[str, str], cube: Cube) -> pa.Table:
    """The reverse of `by_name`, for a cube's analytes and in its units. What cannot be converted is left out."""
    columns = {name: stored[name] for name in stored.column_names if ":" not in name}
    for number, analyte in enumerate(cube.analytes):
        factor = np.float32(conversion(units_then.get(analyte, ""), cube.units.get(analyte, "")) or np.nan)
        columns[f"value:{number}"] = np.full(len(stored), np.nan, np.float32)
        for kind in ("value", "uncertainty", "censored", "material"):
            if f"{kind}:{analyte}" in stored.column_names and not np.isnan(factor):
                column = stored[f"{kind}:{analyte}"]
                is_amount = kind in ("value", "uncertainty") and factor != 1
                columns[f"{kind}:{number}"] = pc.multiply(column, factor) if is_amount else column
    return pa.table(columns)


def joined(table: LabTable, samples: Ragged) -> LabTable:
    """A row for each of `samples`, which list the table's rows, oldest first.

    Its text is that of its last row. An earlier row's notes and faults stay while any of that row's values does.
    """
    last, chosen = _last_rows(samples), _latest_values(table, samples)
    arrays = table.values, table.censored, table.uncertainty
    values, censored, uncertainty = (np.take_along_axis(each, chosen, 0) for each in arrays)
    in_use = np.isin(samples.values, np.append(chosen, last))
    used, owners = samples.values[in_use], samples.owners[in_use]
    said = {name: gathered(text(table.rows[name]).take(used), owners, len(samples), " ") for name in ("note", "fault")}
    said["measured_by"] = gathered(text(table.rows["lab"]).take(used), owners, len(samples), ", ")
    said["sources"] = _sources(table, chosen, last)
    marks = fingerprints(np.where(censored, np.nan, values), table.analytes)
    said["fingerprint"] = pc.if_else(samples.counts > 1, marks, table.rows["fingerprint"].take(last))
    rows = with_columns(table.rows.take(last), **said)
    return LabTable(rows, table.analytes, values, censored, uncertainty=uncertainty)


def corrections(table: LabTable, samples: Ragged) -> list[tuple[int, str, str]]:
    """Each sample whose last row replaces earlier values with others, and those values before and after."""
    repeated = np.flatnonzero(samples.counts > 1)
    samples = samples.take(repeated)
    last = _last_rows(samples)
    before = _latest_values(table, samples.where(samples.values != last[samples.owners]))
    after = np.broadcast_to(last[:, None], before.shape)
    old, new = (np.take_along_axis(table.values, rows, 0) for rows in (before, after))
    old_sign, new_sign = (np.take_along_axis(table.censored, rows, 0) for rows in (before, after))
    differs = ~np.isnan(old) & ~np.isnan(new) & (~np.isclose(old, new, rtol=1e-6, atol=0) | (old_sign != new_sign))

    def written(values: np.ndarray, signs: np.ndarray, columns: np.ndarray) -> str:
        return ", ".join(
            f"{label(table.analytes[each])} {['', '>', '<'][signs[each]]}{values[each]:g}" for each in columns
        )

    found = []
    for row in np.flatnonzero(differs.any(axis=1)):
        columns = np.flatnonzero(differs[row])
        found.append(
            (repeated[row], written(old[row], old_sign[row], columns), written(new[row], new_sign[row], columns))
        )
    return found


def _last_rows(samples: Ragged) -> np.ndarray:
    return samples.values[samples.offsets[1:] - 1]


def _latest_values(table: LabTable, samples: Ragged) -> np.ndarray:
    """Over (sample, analyte), the last of the sample's rows that has a value, or else its last row."""
    has_value = ~np.isnan(table.values[samples.values]).T
    position = samples.reduce(np.maximum, np.where(has_value, np.arange(len(samples.values)), -1), -1).T
    return np.where(position < 0, _last_rows(samples)[:, None], samples.values[position])


def _sources(table: LabTable, chosen: np.ndarray, last: np.ndarray) -> pa.Array:
    """For a sample whose values came from several labs, materials or bridges, each analyte's as a JSON list."""
    names = [name for name in table.rows.column_names if name.partition(":")[0] in SOURCE_COLUMNS]
    source, first = distinct_rows([table.rows[name].combine_chunks() for name in names])
    distinct, of_value = table.rows.select(names).take(first).to_pylist(), source[chosen]
    is_mixed = (of_value != source[last][:, None]).any(axis=1)
    mixes, mix = np.unique(of_value[is_mixed], axis=0, return_inverse=True)
    position = np.zeros(len(last), int)
    position[is_mixed] = mix.ravel() + 1
    return text(["", *(json.dumps([distinct[each] for each in row]) for row in mixes)]).take(position)
