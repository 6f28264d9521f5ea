"""Samples' values as the test takes them, with what is known against each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.cube.ragged import groups
from timbercube.inference.origin.fit.panel import Panels


@dataclass(frozen=True)
class Measurements:
    """Arrays over (sample, analyte).

    - `values` are float32 in the lab's units, and NaN where blank or left out.
    - `censored` is -1 where the lab wrote "<limit" and +1 for ">limit". The value is then NaN, and `limits` has it.
    - `doubtful` marks values that may be on another scale than the reference's. No rejection may rest on them.
    - `noise` is the error that bridging added, as `Panels.with_noise` takes it.
    """

    values: np.ndarray
    censored: np.ndarray
    limits: np.ndarray
    doubtful: np.ndarray
    noise: np.ndarray

    @classmethod
    def plain(cls, values: np.ndarray) -> Self:
        """Values that were measured as the reference was."""
        rest = (np.zeros(values.shape, kind) for kind in (np.int8, np.float32, bool, np.float32))
        return cls(values.astype(np.float32), *rest)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Self:
        """A copy of some samples, and with `columns` of only those analytes."""
        arrays = [array.take(rows, axis=0) for array in vars(self).values()]
        if columns is None or np.array_equal(columns, np.arange(self.values.shape[1])):
            return type(self)(*arrays)
        return type(self)(*(array.take(columns, axis=1) for array in arrays))

    def put(self, rows: np.ndarray, columns: np.ndarray, part: Self) -> None:
        """The reverse of `take`."""
        for name, array in vars(self).items():
            put_cells(array, rows, columns, getattr(part, name))

    def by_noise(self, panels: Panels) -> Iterator[tuple[Panels, np.ndarray]]:
        """The panels that allow for each distinct noise, with the samples that have it."""
        if not self.noise.any():
            yield panels, np.arange(len(self))
            return
        for rows in groups(np.einsum("ij,j->i", self.noise, np.sqrt(np.arange(self.noise.shape[1]) + np.pi))):
            yield panels.with_noise(self.noise[rows[0]]), rows


def put_cells(array: np.ndarray, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> None:
    """Write some rows' cells in some columns. Whole rows are several times quicker, so they are written as such."""
    whole = np.array_equal(columns, np.arange(array.shape[1]))
    array[rows if whole else np.ix_(rows, columns)] = cells
