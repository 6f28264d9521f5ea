"""Tables that wait on the local disk between tasks, so that a batch never has to fit in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import groups
from timbercube.storage import scratch_folder, store_errors


class LargeTable:
    """One or more Arrow tables, end to end, in temporary files that last as long as this object."""

    def __init__(self, pieces: Iterable[pa.Table]) -> None:
        self._folder, self._bytes = scratch_folder(), 0
        self.about: Any = None  # what the task that made it has to say of it
        self.starts = [0]  # each piece's first row, and then the length
        for number, piece in enumerate(pieces):
            with store_errors(self._path(number)), pa.ipc.new_file(self._path(number), piece.schema) as writer:
                writer.write_table(piece.combine_chunks())
            self.starts.append(self.starts[-1] + len(piece))
            self._bytes += piece.nbytes

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.piece, range(len(self.starts) - 1))

    def __sizeof__(self) -> int:
        """Dask goes by this when it chooses between moving a result and moving the task that needs it."""
        return self._bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return LargeTable, (list(self),), {"about": self.about}

    def piece(self, number: int) -> pa.Table:
        """It is mapped from its file, so only the rows and columns that are used take memory."""
        return pa.ipc.open_file(pa.memory_map(self._path(number))).read_all()

    def _path(self, number: int) -> str:
        return str(Path(self._folder.name, f"{number}.arrow"))


# All or some of the large tables that make up one input, by the numbers of their first rows in it.
Input: TypeAlias = Mapping[int, LargeTable]


def first_rows(tables: Sequence[LargeTable]) -> list[int]:
    """The number of each table's first row, if they are laid end to end."""
    return [0, *accumulate(map(len, tables))][:-1]


def end_to_end(tables: Sequence[LargeTable]) -> dict[int, LargeTable]:
    return dict(zip(first_rows(tables), tables, strict=True))


def numbered(tables: Input, number: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Some columns of every piece, with the rows' numbers in the column `number`."""
    for first, table in tables.items():
        for start, piece in zip(table.starts, table, strict=False):
            yield piece.select(columns).append_column(number, [np.arange(len(piece), dtype=np.int32) + first + start])


def take(tables: Input, rows: np.ndarray, without: Sequence[str] = (), only: Sequence[str] = ()) -> pa.Table:
    """Some rows, in the order given, `without` or with `only` some columns. A column that a piece lacks is null."""
    places = [(first + start, table, n) for first, table in tables.items() for n, start in enumerate(table.starts[:-1])]
    piece_of = np.searchsorted([start for start, *_ in places], rows, "right") - 1
    by_piece, taken = groups(piece_of) or [np.zeros(0, int)], []
    for mine in by_piece:
        start, table, number = places[piece_of[mine[0]] if len(mine) else 0]
        piece, wanted = table.piece(number), rows[mine] - start
        piece = piece.select(only) if only else piece.drop_columns(without)
        is_range = len(wanted) and (np.diff(wanted) == 1).all()
        taken.append(piece.slice(wanted[0], len(wanted)) if is_range else piece.take(wanted))
    found = pa.concat_tables(taken, promote_options="permissive").combine_chunks()
    return found if (np.diff(piece_of) >= 0).all() else found.take(np.argsort(np.concatenate(by_piece)))


def merged(tables: Iterable[pa.Table], by: str, blocks: Sequence[range]) -> Iterator[pa.Table]:
    """The rows of these tables, sorted `by` a column of numbers, a block of numbers at a time."""
    if len(blocks) == 1:
        yield pa.concat_tables(tables).combine_chunks().sort_by(by)
        return
    waiting = LargeTable(table.sort_by(by) for table in tables)
    for block in blocks:
        # A slice would keep every piece's file mapped until the block is done.
        ends = [block.start, block.stop]
        pieces = [piece.take(np.arange(*np.searchsorted(piece[by].to_numpy(), ends))) for piece in waiting]
        yield pa.concat_tables(pieces).combine_chunks().sort_by(by)


def blocks_of(count: int, size: int) -> list[range]:
    """The numbers below `count`, `size` at a time. There is always one block, so that a table has its columns."""
    return [range(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
