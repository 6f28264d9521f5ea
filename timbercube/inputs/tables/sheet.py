"""Some rows of a table, as its headers, Arrow columns and the file's own row numbers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from timbercube.inputs import cells

# What a column holds is judged from this many cells.
FIRST_CELLS = 500
_NUMBER = re.compile(r"[-−+<>≤ ]*[.,]?\d[\d., ]*([eE][-+]?\d+)? *(‰|(±|\+/?-).*)?")


@dataclass
class Sheet:
    """The rows under a header. Read `columns` through `timbercube.inputs.cells`."""

    name: str
    headers: list[str]  # trimmed; they may repeat or be ""
    columns: list[pa.Array]  # text from a CSV file, any type from the other formats
    row_numbers: np.ndarray  # as a spreadsheet shows them; from 1 in Parquet and DataFrames
    faults: dict[int, str] = field(default_factory=dict)  # position -> why that row's values cannot be trusted
    notes: list[str] = field(default_factory=list)
    decimal_comma: bool = False  # semicolons part the cells, as they do where 1,234 is a little over one
    title: str = ""  # of a worksheet
    top: list[list[str]] = field(default_factory=list)  # the rows down to the header, as written
    units: tuple[str, ...] = ()  # of each column, where they stand apart from the headers
    encoding_note: str = ""  # says that the encoding was assumed, where that could change a word
    # A table's batches share this. Its reader may give the columns that are added to it as numbers from then on.
    number_columns: set[int] = field(default_factory=set)
    passed_over: str = ""  # why a worksheet is not read

    def __len__(self) -> int:
        return len(self.row_numbers)

    def row(self, at: int) -> list[str]:
        return [self.cell(at, index) for index in range(len(self.columns))]

    def cell(self, at: int, index: int) -> str:
        return cell_text(self.columns[index][at].as_py())

    def column_name(self, index: int) -> str:
        """What --columns can call a column: its header, or its place if that is missing or shared."""
        header = self.headers[index]
        return header if header and self.headers.count(header) == 1 else f"column {index + 1}"

    def first_cells(self, index: int) -> list[str]:
        """The filled cells at the top of a column."""
        return list(filter(None, cells.text(self.columns[index][:FIRST_CELLS]).to_pylist()))

    def holds_numbers(self, index: int) -> bool:
        """Whether a column has numbers at its top, among few kinds of other cell, such as n.d."""
        distinct = set(self.first_cells(index))
        return 2 * sum(map(is_number, distinct)) >= len(distinct) > 0

    def without(self, positions: Sequence[int] | np.ndarray) -> Self:
        if not len(positions):
            return self
        kept = np.delete(np.arange(len(self)), positions)
        moved = np.searchsorted(kept, list(self.faults)).tolist()
        gone = set(np.asarray(positions).tolist())
        faults = {new: self.faults[old] for old, new in zip(self.faults, moved, strict=True) if old not in gone}
        columns = pa.record_batch(self.columns, names=self.headers).take(kept).columns
        return replace(self, columns=columns, row_numbers=self.row_numbers[kept], faults=faults)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])


def stacked(table: Iterable[Sheet]) -> Sheet:
    """Batches that have the same headers, as one."""
    batches = list(table)
    if len(batches) == 1:
        return batches[0]
    starts = np.cumsum([0, *map(len, batches)]).tolist()
    columns = [
        pa.concat_arrays(parts if len({part.type for part in parts}) == 1 else [cells.text(part) for part in parts])
        for parts in zip(*(batch.columns for batch in batches), strict=True)
    ]
    return replace(
        batches[0],
        columns=columns,
        row_numbers=np.concatenate([batch.row_numbers for batch in batches]),
        faults={start + at: why for start, b in zip(starts, batches, strict=False) for at, why in b.faults.items()},
        notes=[note for batch in batches for note in batch.notes],
    )


def is_number(cell: str) -> bool:
    """Whether a cell is a number, perhaps as a limit or with its uncertainty."""
    return _NUMBER.fullmatch(cell) is not None


def cell_text(cell: Any) -> str:
    """One of Python's values as a cell, on one line."""
    if isinstance(cell, float) and (cell.is_integer() or cell != cell):
        return str(int(cell)) if cell == cell else ""
    if isinstance(cell, list | tuple | np.ndarray) and all(isinstance(each, str) for each in cell):
        return ";".join(cell)
    return "" if cell is None else " ".join(str(cell).split())


def row_text(row: Iterable[Any]) -> list[str]:
    return list(map(cell_text, row))


def column_of(values: list[Any]) -> pa.Array:
    """Python's values as numbers if all are, and otherwise as text."""
    if sum(type(cell) is float for cell in values) + values.count("") == len(values):
        return pa.array([None if cell == "" else cell for cell in values], pa.float64())
    return pa.array([cell if type(cell) is str else cell_text(cell) for cell in values], pa.string())
