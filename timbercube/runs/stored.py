"""The stored tables of a run of any format, read a part at a time or queried with SQL."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from threading import Lock, Semaphore

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from timbercube.errors import StoreError
from timbercube.runs import sql
from timbercube.runs.parts import ROW_NUMBERS, part_name, read_part, write_part
from timbercube.runs.spill import Chunks, Spilled, Spread
from timbercube.samples.certificates import fingerprints
from timbercube.storage import Download, filesystem, localise, scratch_folder

_RECENT_PART_BYTES = 64 * 2**20
# A table with few rows takes more memory than its buffers do.
_LEAST_CHARGE_BYTES = 2**15
# A query of this many rows can take hundreds of megabytes, and uses several cores already.
_LARGE_ROWS = 100_000
_LARGE_QUERIES = Semaphore(2)


class StoredTables:
    """The tables in the folder `url`. `parts` says how many parts each has. Safe to use from several threads.

    A server asks for a few rows again and again, from many threads. With `is_served`, recent parts stay in memory,
    and queries of a large run take turns.
    """

    def __init__(self, url: str, parts: dict[str, int], format_version: int) -> None:
        self._url, self._parts, self._format_version = url, parts, format_version
        self.is_served = False
        self._on_disk: dict[str, tuple[list[Path], Download | None]] = {}
        self._starts: dict[str, np.ndarray] = {}
        self._locks = {name: Lock() for name in parts}

    def __reduce__(self) -> tuple[object, ...]:
        return StoredTables, (self._url, self._parts, self._format_version)

    def paths(self, name: str) -> list[Path]:
        """A table's parts on this machine's disk, in today's format."""
        with self._locks[name]:
            if name not in self._on_disk:
                names, root = (
                    [part_name(name, block) for block in range(self._parts[name])],
                    filesystem(self._url)[1].rstrip("/"),
                )
                found = localise(self._url, {each: f"{root}/{each}" for each in names})
                upgrade = self._format_version == 1 and name in ROW_NUMBERS
                self._on_disk[name] = _from_format_1(name, found[0]) if upgrade else found
        return self._on_disk[name][0]

    def parts(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (read_part(path, columns) for path in self.paths(name))

    def length(self, name: str) -> int:
        return int(self._starts_of(name)[-1])

    def rows(self, name: str, rows: np.ndarray, columns: Sequence[str] | None = None) -> pa.Table:
        """Some rows, in the order given. Only the parts that hold them are read."""
        paths, starts = self.paths(name), self._starts_of(name)
        part_of = np.searchsorted(starts, rows, "right") - 1
        pieces = [
            self._read(paths[part], columns).take(rows[part_of == part] - starts[part])
            for part in (np.unique(part_of) if len(rows) else [0])
        ]
        if len(pieces) == 1:
            return pieces[0]
        return pa.concat_tables(pieces).take(np.argsort(np.argsort(part_of, kind="stable")))

    def first_row(self, name: str, column: str, value: str) -> int | None:
        """The first row that has this value in a column."""
        for path, start in zip(self.paths(name), self._starts_of(name).tolist(), strict=False):
            if (row := pc.index(self._read(path, [column])[0], value).as_py()) >= 0:
                return start + row
        return None

    def spilled(self, name: str, columns: Sequence[str]) -> Spread:
        """Some columns, in a form from which rows can be taken again and again at little cost."""
        return {0: Chunks([Spilled.of(part) for part in self.parts(name, columns)])}

    def query(self, query: str, parameters: object = None, rows: int = 0) -> pa.Table:
        turn = _LARGE_QUERIES if self.is_served and rows > _LARGE_ROWS else nullcontext()
        with turn, sql.database(rows) as db:
            try:
                for name in self._parts.keys() & set(re.findall(r"\w+", query)):
                    self.view(db, name, name)
                return sql.fetch(db, query, parameters)
            except (duckdb.InvalidInputException, duckdb.IOException) as error:
                cause = str(error).splitlines()[0]
                raise StoreError(f"{self._url} is damaged ({cause}). Run it again in a new folder.") from None

    def view(self, db: sql.Database, name: str, view: str) -> None:
        """Make the table `name` known to a database as `view`."""
        db.read_parquet([glob.escape(str(path)) for path in self.paths(name)], hive_partitioning=False).create_view(
            view
        )

    def _starts_of(self, name: str) -> np.ndarray:
        """Each part's first row, and then the table's length."""
        if name not in self._starts:
            self._starts[name] = np.cumsum([0, *(_length(path) for path in self.paths(name))])
        return self._starts[name]

    def _read(self, path: Path, columns: Sequence[str] | None) -> pa.Table:
        return (_recent_part if self.is_served else read_part)(path, columns)


@cached(
    LRUCache(_RECENT_PART_BYTES, lambda table: max(table.nbytes, _LEAST_CHARGE_BYTES)),
    key=lambda path, columns: (path, columns and tuple(columns)),
    lock=Lock(),
)
def _recent_part(path: Path, columns: Sequence[str] | None) -> pa.Table:
    return read_part(path, columns)


def _length(path: Path) -> int:
    try:
        return pq.read_metadata(path).num_rows
    except (OSError, pa.ArrowException):
        return len(read_part(path))


def _from_format_1(name: str, paths: list[Path]) -> tuple[list[Path], Download]:
    """Copies of a table's parts, with the row numbers and fingerprints that format 2 added."""
    folder, first = scratch_folder(), 0
    for path in paths:
        table = read_part(path)
        table = table.append_column(ROW_NUMBERS[name], [np.arange(first, first := first + len(table))])
        if values := [column for column in table.column_names if column.startswith("value:")]:
            analytes = [column.removeprefix("value:") for column in values]
            marks = fingerprints(np.column_stack([table[column].to_numpy() for column in values]), analytes)
            table = table.append_column("fingerprint", marks)
        write_part(f"{folder.name}/{path.name}", table)
    return [Path(folder.name, path.name) for path in paths], folder
