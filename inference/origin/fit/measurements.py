"""Samples' values as the test takes them, with what is known against each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.inference.origin.constants import MOST_SET_ASIDE


@dataclass(frozen=True)
class Measurements:
    """Arrays over (sample, analyte).

    - `values` are float32 in the lab's units, and NaN where blank or left out.
    - `censored` is -1 where the lab wrote "<limit" and +1 for ">limit".
    - `written` has the number where a value is left out as only a limit or as too uncertain, and is otherwise NaN.
    - `doubtful` marks values that may be on another scale than the reference's. No rejection may rest on them.
    - `noise` is the error that a bridge or a stated uncertainty adds, as `Panels.with_noise` takes it.
    - `uncertain` marks values whose stated uncertainty is allowed for, and `odd` those left out as implausible.
    """

    values: np.ndarray
    censored: np.ndarray
    written: np.ndarray
    doubtful: np.ndarray
    noise: np.ndarray
    uncertain: np.ndarray
    odd: np.ndarray

    @classmethod
    def plain(cls, values: np.ndarray) -> Self:
        """Values that were measured as the reference was."""
        censored, written = np.zeros(values.shape, np.int8), np.full(values.shape, np.nan, np.float32)
        rest = (np.zeros(values.shape, kind) for kind in (bool, np.float32, bool, bool))
        return cls(values.astype(np.float32), censored, written, *rest)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def set_aside(self) -> np.ndarray:
        """The `odd` values of samples that have few. Those are tested on the rest, and ranked as if they had all."""
        return self.odd & ~self.too_odd[:, None]

    @property
    def too_odd(self) -> np.ndarray:
        """The samples with so many implausible values that the others cannot be trusted to pass them."""
        return np.count_nonzero(self.odd, axis=1) > MOST_SET_ASIDE

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Self:
        """A copy of some samples, and with `columns` of only those analytes."""
        return type(self)(*(take_cells(array, rows, columns) for array in vars(self).values()))

    def put(self, rows: np.ndarray, columns: np.ndarray, part: Self) -> None:
        """The reverse of `take`."""
        for name, array in vars(self).items():
            put_cells(array, rows, columns, getattr(part, name))


def take_cells(array: np.ndarray, rows: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    """Some rows' cells in some columns. Whole rows are several times quicker, so they are taken as such."""
    whole = columns is None or np.array_equal(columns, np.arange(array.shape[1]))
    return array.take(rows, axis=0) if whole else array[np.ix_(rows, np.asarray(columns))]


def put_cells(array: np.ndarray, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> None:
    """The reverse of `take_cells`."""
    whole = np.array_equal(columns, np.arange(array.shape[1]))
    array[rows if whole else np.ix_(rows, columns)] = cells
