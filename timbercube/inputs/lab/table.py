"""The result of reading lab tables, and the parts from which it is put together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from timbercube.inputs.lab.remarks import Remarks, empty_text
from timbercube.inputs.tables.qualifiers import ABOVE_LIMIT, BELOW_LIMIT

__all__ = ["ABOVE_LIMIT", "BELOW_LIMIT", "TEXT_COLUMNS", "UNNAMED", "LabTable", "Part", "assemble", "file_of"]

TEXT_COLUMNS = (
    *("sample_id", "genus", "claim", "shipment_id", "supplier", "replicate", "lab", "site", "country", "material"),
    *("reference", "date"),
)
UNNAMED = "The row has no sample_id, so it is named after its place."


def file_of(table_name: str) -> str:
    """A table's name without that of its worksheet."""
    return table_name.rpartition(" [")[0] or table_name if table_name.endswith("]") else table_name


@dataclass
class LabTable:
    """One row for each sample of the input, in order.

    `rows` has these columns. Text is `large_string`, and "" where absent.

    - The `TEXT_COLUMNS`. `genus` lists several declared genera as `Betula;Pinus`. `reference` and `date` are those of
      the shipment's statement.
    - `material:NAME`, only where a header states the material of one analyte. Where not "", it overrides `material`.
    - `file`, and `row` as the user's editor numbers it, or 0 for a file that could not be read.
    - `note`, which is harmless, and `fault`, which says that something on the row is suspect. That value is NaN, and
      the others can be trusted.
    - For samples, `volume` (the shipment's, in m³, or null), `unsampled` (a manifest row that no sample matches) and
      `unnamed` (it had no id, and is named after its place).
    - With a manifest, `listed_claim` and `listed_genus`, which it gives the whole shipment.
    - For a reference, `lon` and `lat`.
    """

    rows: pa.Table
    analytes: list[str]
    values: np.ndarray  # float64 (rows, analytes), NaN where missing
    censored: np.ndarray  # int8 (rows, analytes): BELOW_LIMIT or ABOVE_LIMIT where the value is a limit, and else 0
    units: dict[str, str] = field(default_factory=dict)  # only those stated
    columns_used: dict[str, str] = field(default_factory=dict)  # header as written -> what it was read as
    columns_ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # about the whole input
    # float32 (rows, analytes): one standard deviation as the lab states it, in the value's unit, and else 0
    uncertainty: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not self.uncertainty.size:
            self.uncertainty = np.zeros(self.values.shape, np.float32)

    @classmethod
    def unmeasured(cls, rows: pa.Table, analytes: Sequence[str]) -> LabTable:
        shape = len(rows), len(analytes)
        return cls(rows, list(analytes), np.full(shape, np.nan), np.zeros(shape, np.int8))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray | slice) -> LabTable:
        """Some rows, chosen by positions, a mask or a slice."""
        chosen = self.rows[rows] if isinstance(rows, slice) else self.rows.take(np.arange(len(self))[rows])
        values, censored, uncertainty = self.values[rows], self.censored[rows], self.uncertainty[rows]
        return replace(self, rows=chosen, values=values, censored=censored, uncertainty=uncertainty)

    def to_arrow(self) -> pa.Table:
        """All that is per row, as one flat table.

        Columns about an analyte are named by its position, as in `value:0`, because DuckDB takes Co and CO for one
        name. `censored:N`, `uncertainty:N` and `material:N` are there only where needed, so concatenate such tables
        by name.
        """
        by_position = {f"material:{name}": f"material:{index}" for index, name in enumerate(self.analytes)}
        columns = {by_position.get(name, name): self.rows[name] for name in self.rows.column_names}
        columns |= {f"value:{index}": column for index, column in enumerate(self.values.T)}
        for name, sparse in (("censored", self.censored), ("uncertainty", self.uncertainty)):
            if sparse.any():
                columns |= {f"{name}:{index}": sparse[:, index] for index in np.flatnonzero(sparse.any(axis=0))}
        return pa.table(columns)

    @classmethod
    def from_arrow(cls, table: pa.Table, analytes: Sequence[str], units: Mapping[str, str] | None = None) -> LabTable:
        """The reverse of `to_arrow`, for the same `analytes`. Columns added since then stay in `rows`."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        values, censored = np.empty((len(analytes), len(table))), np.zeros((len(table), len(analytes)), np.int8)
        uncertainty, materials = np.zeros(censored.shape, np.float32), {}
        for index, name in enumerate(analytes):
            values[index] = columns.pop(f"value:{index}").to_numpy()
            for kind, sparse in (("censored", censored), ("uncertainty", uncertainty)):
                if f"{kind}:{index}" in columns:
                    sparse[:, index] = columns.pop(f"{kind}:{index}").fill_null(0).to_numpy()
            if f"material:{index}" in columns:
                materials[f"material:{name}"] = columns.pop(f"material:{index}")
        columns |= materials
        for name in columns.keys() & {*TEXT_COLUMNS, "file", "note", "fault", *materials}:
            columns[name] = columns[name].cast(pa.large_string()).fill_null("")
        rows = pa.table(columns).combine_chunks()
        return cls(rows, list(analytes), values.T.copy(), censored, dict(units or {}), uncertainty=uncertainty)


@dataclass
class Part:
    """Consecutive rows of one file."""

    file: str
    row_numbers: np.ndarray
    text: dict[str, pa.Array]  # those of `TEXT_COLUMNS` that the file has, and any `material:NAME`
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # by analyte, and `lon`, `lat` or `volume`
    censored: dict[str, np.ndarray] = field(default_factory=dict)  # for the analytes that have a limit in some cell
    uncertainty: dict[str, np.ndarray] = field(default_factory=dict)  # for those that state one in some cell
    row_notes: Remarks = field(default_factory=Remarks)
    faults: Remarks = field(default_factory=Remarks)

    def __len__(self) -> int:
        return len(self.row_numbers)


def assemble(parts: Iterable[Part], names: Sequence[str], more_text: Sequence[str] = ()) -> LabTable:
    """Parts laid end to end, with the numbers of `names` first. They are emptied, so that nothing is held twice."""
    parts = list(parts)
    names = list(dict.fromkeys([*names, *(name for part in parts for name in part.numbers)]))
    sizes = list(map(len, parts))
    shape = sum(sizes), len(names)
    values, censored, uncertainty = np.empty(shape), np.zeros(shape, np.int8), np.zeros(shape, np.float32)
    notes, faults = Remarks(), Remarks()
    for part, start in zip(parts, accumulate(sizes, initial=0), strict=False):
        rows, absent = slice(start, start + len(part)), np.full(len(part), np.nan)
        values[rows] = np.array([part.numbers.pop(name, absent) for name in names]).T
        for whole, own in ((censored, part.censored), (uncertainty, part.uncertainty)):
            for name, column in own.items():
                whole[rows, names.index(name)] = column
        notes.extend(part.row_notes, start)
        faults.extend(part.faults, start)

    materials = sorted({name for part in parts for name in part.text if name.startswith("material:")})
    columns = {role: _pop_text(parts, role) for role in (*TEXT_COLUMNS, *more_text, *materials)}
    files = pa.array([part.file for part in parts], pa.large_string())
    columns["file"] = files.take(np.repeat(np.arange(len(parts), dtype=np.int32), sizes))
    columns["note"], columns["fault"] = notes.column(len(values)), faults.column(len(values))
    columns["row"] = np.concatenate([part.row_numbers for part in parts]).astype(np.int64, copy=False)
    return LabTable(pa.table(columns), names, values, censored, uncertainty=uncertainty)


def _pop_text(parts: list[Part], role: str) -> pa.Array:
    """A whole column, "" where a file lacks it."""
    empty = empty_text(sum(map(len, parts)))
    if not any(role in part.text for part in parts):
        return empty
    return pa.concat_arrays([part.text.pop(role, empty[: len(part)]).cast(empty.type) for part in parts])
