"""Sentences about some of a table's rows, kept sparse until they become a column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells


def empty_text(size: int) -> pa.Array:
    """A column of "". Zeros that are never written to take no memory."""
    offsets = pa.py_buffer(np.zeros(size + 1, np.int64))
    return pa.Array.from_buffers(pa.large_string(), size, [None, offsets, pa.py_buffer(b"")])


class Remarks:
    """The notes, or the faults, of one table."""

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._sentences: list[pa.Array] = []

    def add(self, rows: np.ndarray | Sequence[int], sentences: str | Sequence[str] | pa.Array) -> None:
        """One sentence for all these rows, or one for each."""
        if len(rows):
            self._rows.append(np.asarray(rows))
            each = pa.repeat(sentences, len(rows)) if isinstance(sentences, str) else sentences
            self._sentences.append(each if isinstance(each, pa.Array) else pa.array(each, pa.string()))

    def add_column(self, sentences: pa.Array) -> None:
        """A sentence for each row of the table, or "" for none."""
        rows = np.flatnonzero(cells.given(sentences))
        self.add(rows, sentences.take(rows))

    def extend(self, other: "Remarks", first_row: int) -> None:
        for rows, sentences in zip(other._rows, other._sentences, strict=True):
            self.add(rows + first_row, sentences)

    def column(self, size: int, between: str = " ") -> pa.Array:
        """Each row's sentences in the order they were added, or ""."""
        if not self._rows:
            return empty_text(size)
        rows = np.concatenate(self._rows)
        sentences = pa.concat_arrays([part.cast(pa.large_string()) for part in self._sentences])
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=size))])
        lists = pa.LargeListArray.from_arrays(starts, sentences.take(np.argsort(rows, kind="stable")))
        return pc.binary_join(lists, pa.scalar(between, pa.large_string()))

    def after(self, earlier: pa.Array | pa.ChunkedArray) -> pa.Array:
        """A column of sentences, with these added to its rows."""
        earlier = earlier.combine_chunks() if isinstance(earlier, pa.ChunkedArray) else earlier
        if not self._rows:
            return earlier
        both = Remarks()
        both.add_column(earlier)
        both.extend(self, 0)
        return both.column(len(earlier))


def gathered(texts: pa.Array, groups: np.ndarray, size: int, between: str) -> pa.Array:
    """For each of `size` groups, its rows' distinct texts in order of appearance."""
    given = np.flatnonzero(pc.binary_length(texts))
    first = given[cells.distinct_rows([groups[given], texts.take(given)])[1]]
    remarks = Remarks()
    remarks.add(groups[first], texts.take(first))
    return remarks.column(size, between)
