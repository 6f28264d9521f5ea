"""The result of reading lab tables, and the draft that grows into it batch by batch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from timbercube.inputs.lab.remarks import Remarks, empty_text

if TYPE_CHECKING:
    import pandas as pd

TEXT_COLUMNS = ("sample_id", "genus", "claim", "shipment_id", "supplier", "replicate", "lab", "site", "country")


@dataclass
class LabTable:
    """One row for each data row of the input, in order.

    `rows` has the `TEXT_COLUMNS`, `file`, `note` and `fault` ("" where absent), `row` as the user's editor numbers it
    (0 for a file that could not be read), and for a reference `lon` and `lat`. A note is harmless. A fault says that
    something on the row is suspect: that value is NaN, and the others can be trusted.
    """

    rows: pd.DataFrame
    analytes: list[str]
    values: np.ndarray  # float64 (rows, analytes), NaN where missing
    units: dict[str, str]  # only those stated
    columns_used: dict[str, str]  # header as written -> what it was read as
    columns_ignored: list[str]
    notes: list[str]  # about the whole input


@dataclass
class Part:
    """Consecutive rows of one file."""

    file: str
    row_numbers: np.ndarray
    text: dict[str, pa.Array]  # those of `TEXT_COLUMNS` that the file has
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # by analyte, and `lon` and `lat`
    row_notes: Remarks = field(default_factory=Remarks)
    faults: Remarks = field(default_factory=Remarks)

    def __len__(self) -> int:
        return len(self.row_numbers)


class Draft:
    """Parts laid end to end. Their numbers move into one growing array, so that they are never held twice."""

    def __init__(self, names: list[str]) -> None:
        self.names = list(names)
        self.values = np.empty((0, len(names)))
        self.row_notes, self.faults = Remarks(), Remarks()
        self.parts: list[Part] = []

    def __len__(self) -> int:
        return len(self.values)

    def append(self, part: Part) -> None:
        start = len(self)
        if new := [name for name in part.numbers if name not in self.names]:
            self.names += new
            self.values = np.hstack([self.values, np.full((start, len(new)), np.nan)])
        self.values.resize((start + len(part), len(self.names)), refcheck=False)
        absent = np.full(len(part), np.nan)
        if self.names:
            self.values[start:] = np.array([part.numbers.get(name, absent) for name in self.names]).T
        self.row_notes.extend(part.row_notes, start)
        self.faults.extend(part.faults, start)
        text = {role: column.cast(pa.large_string()) for role, column in part.text.items()}
        self.parts.append(Part(part.file, part.row_numbers, text))

    def pop_text(self, role: str) -> pa.Array:
        """A whole column, "" where a file lacks it. The parts let go of their pieces."""
        empty = empty_text(len(self))
        if not any(role in part.text for part in self.parts):
            return empty
        return pa.concat_arrays([part.text.pop(role, empty[: len(part)]) for part in self.parts])

    def each_row(self, by_part: list[str]) -> pa.Array:
        """One text for each part, repeated on its rows."""
        which = np.repeat(np.arange(len(self.parts), dtype=np.int32), list(map(len, self.parts)))
        return pa.array(by_part, pa.large_string()).take(which)

    def frame(self, text: dict[str, pa.Array]) -> pd.DataFrame:
        import pandas as pd

        columns = text | {
            "file": self.each_row([part.file for part in self.parts]),
            "note": self.row_notes.column(len(self)),
            "fault": self.faults.column(len(self)),
        }
        frame = pd.DataFrame({name: pd.array(column, dtype="str") for name, column in columns.items()}, copy=False)
        frame["row"] = np.concatenate([part.row_numbers for part in self.parts]).astype(np.int64, copy=False)
        return frame
