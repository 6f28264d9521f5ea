"""Tables that pass from task to task through the local disk, so that a batch never has to fit in memory."""

import atexit
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import groups
from timbercube.storage import store_errors

# Windows refuses to remove a file while a table is still mapped from it, so such a file waits here for a later try.
_unwanted: set[Path] = set()


class Spilled:
    """An Arrow table in a temporary file, which lasts as long as this object. It pickles as the file's content."""

    def __init__(self) -> None:
        handle, name = tempfile.mkstemp(prefix="timbercube-", suffix=".arrow")
        os.close(handle)
        self._path, self.rows = Path(name), 0
        weakref.finalize(self, _remove, self._path)

    @classmethod
    def of(cls, table: pa.Table) -> "Spilled":
        return cls.of_batches(table.schema, table.combine_chunks().to_batches())

    @classmethod
    def of_batches(cls, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> "Spilled":
        spilled = cls()
        with store_errors(spilled._path), pa.ipc.new_file(str(spilled._path), schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                spilled.rows += len(batch)
        return spilled

    def read(self) -> pa.Table:
        """The table, mapped from its file: only the rows and columns that are used take memory."""
        return pa.ipc.open_file(pa.memory_map(str(self._path))).read_all()

    def __getstate__(self) -> tuple[int, bytes]:
        return self.rows, self._path.read_bytes()

    def __setstate__(self, state: tuple[int, bytes]) -> None:
        Spilled.__init__(self)
        self.rows, content = state
        self._path.write_bytes(content)


def _remove(path: Path) -> None:
    _unwanted.add(path)
    _remove_unwanted()


@atexit.register
def _remove_unwanted() -> None:
    for path in _unwanted.copy():
        with suppress(OSError):
            path.unlink(missing_ok=True)
            _unwanted.discard(path)


@dataclass
class Chunks:
    """Consecutive rows of a large table, as one task made them."""

    chunks: list[Spilled]

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)


# Some or all of a large table. The keys are the numbers of the first rows.
Spread: TypeAlias = Mapping[int, Chunks]


def first_rows(pieces: Sequence[Chunks]) -> list[int]:
    """The number of each piece's first row, if the pieces are laid end to end."""
    return [0, *accumulate(piece.rows for piece in pieces)][:-1]


def end_to_end(pieces: Sequence[Chunks]) -> Spread:
    return dict(zip(first_rows(pieces), pieces, strict=True))


def each_chunk(spread: Spread) -> Iterator[tuple[int, Spilled]]:
    """The chunks in order, each with the number of its first row."""
    for first, piece in sorted(spread.items()):
        for chunk in piece.chunks:
            yield first, chunk
            first += chunk.rows


def numbered(spread: Spread, number: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Some columns of every chunk, with the rows' numbers in the column `number`."""
    for first, chunk in each_chunk(spread):
        yield chunk.read().select(columns).append_column(number, [np.arange(first, first + chunk.rows, dtype=np.int32)])


def take(spread: Spread, rows: np.ndarray, without: Sequence[str] = ()) -> pa.Table:
    """Some rows, in the order given, `without` some columns. A column that only some chunks have is null elsewhere."""
    starts, chunks = zip(*each_chunk(spread), strict=True)
    chunk_of = np.searchsorted(starts, rows, "right") - 1
    by_chunk = groups(chunk_of)
    pieces = [chunks[0].read().drop_columns(without).schema.empty_table()] if not len(rows) else []
    for mine in by_chunk:
        index = chunk_of[mine[0]]
        pieces.append(chunks[index].read().drop_columns(without).take(rows[mine] - starts[index]))
    found = pa.concat_tables(pieces, promote_options="permissive").combine_chunks()
    return found if (np.diff(chunk_of) >= 0).all() else found.take(np.argsort(np.concatenate(by_chunk)))
