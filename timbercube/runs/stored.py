"""The stored tables of a run of any format, read a part at a time or queried with SQL."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from threading import Lock, RLock, Semaphore

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from timbercube.errors import NotFoundError
from timbercube.runs import sql
from timbercube.runs.folder import PARTS
from timbercube.runs.large_tables import blocks_of, merged
from timbercube.runs.parts import ROW_NUMBERS, DamagedError, check_part, part_name, read_part, write_part
from timbercube.runs.record import FORMAT_VERSION, RunRecord
from timbercube.runs.upgrades import added_tables, upgraded
from timbercube.storage import Download, filesystem, localise, scratch_folder

_RECENT_PART_BYTES = 64 * 2**20
# A table with few rows takes more memory than its buffers do.
_LEAST_CHARGE_BYTES = 2**15
# A query of this many rows can take hundreds of megabytes, and uses several cores already.
_LARGE_ROWS = 100_000
_LARGE_QUERIES = Semaphore(2)
# In a claim of very many plots, the stored check of one stands for others. A query sees a check for each.
_EVERY_CHECK = """
FROM tested_checks UNION ALL
SELECT tested_checks.* REPLACE (others.ground AS ground) FROM tested_checks JOIN tested_samples USING (sample_row)
JOIN (SELECT DISTINCT claim_number, ground, stand_in FROM tested_claims WHERE stand_in >= 0) AS others
    ON others.claim_number = tested_samples.claim_number AND stand_in = tested_checks.ground
"""


class StoredTables:
    """The tables of the run at `url`. Safe to use from several threads.

    A server asks for a few rows again and again, from many threads. With `is_served`, recent parts stay in memory,
    and queries of a large run take turns.
    """

    def __init__(self, url: str, record: RunRecord) -> None:
        self._url, self._record, self.is_served = url, record, False
        self._on_disk: dict[str, tuple[list[Path], Download | None]] = {}
        self._contents: dict[tuple[str, str | None], np.ndarray] = {}
        self._checked: dict[Path, int] = {}
        self._lock = RLock()

    def __reduce__(self) -> tuple[object, ...]:
        return StoredTables, (self._url, self._record)

    def paths(self, name: str) -> list[Path]:
        """A table's parts on this machine's disk, checked, and in today's format."""
        try:
            with self._lock:
                if name not in self._on_disk:
                    is_old = self._record.format_version < FORMAT_VERSION
                    self._on_disk[name] = self._upgraded(name) if is_old else self._fetched(name)
            for path in self._on_disk[name][0]:
                self._check(path)
        except DamagedError as error:
            raise DamagedError(error.part, self._url) from None
        return self._on_disk[name][0]

    def parts(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (read_part(path, columns) for path in self.paths(name))

    def in_order(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The same rows as `parts`, with samples and checks in the order of the samples given.

        A partition holds whole shipments, and those may have been scattered through the sheets.
        """
        if name not in ("samples", "checks") or self._samples_are_in_order:
            yield from self.parts(name, columns)
            return
        samples, wanted = self.length("samples"), columns and list(dict.fromkeys([*columns, "sample_row"]))
        blocks = blocks_of(samples, -(-samples // len(self.paths("samples"))))
        for table in merged(self.parts(name, wanted), "sample_row", blocks):
            yield table.select(columns or table.column_names)

    def length(self, name: str) -> int:
        return int(self._contents_of(name)[:, 0].sum())

    def rows(self, name: str, rows: np.ndarray, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows with these `ROW_NUMBERS`, in the order given. Only the parts that hold them are read."""
        paths, wanted, pieces, found = self.paths(name), np.unique(rows), [], []
        for path, (_, least, greatest) in zip(paths, self._contents_of(name), strict=True):
            if len(near := wanted[np.searchsorted(wanted, least) : np.searchsorted(wanted, greatest, "right")]):
                numbers = self._read(path, [ROW_NUMBERS[name]])[0].to_numpy()
                positions = np.searchsorted(numbers, near)
                if len(positions := positions[numbers[positions] == near]):
                    pieces.append(self._read(path, columns).take(positions))
                    found.append(numbers[positions])
        if sum(map(len, found)) < len(wanted):
            raise NotFoundError(f"The run has no such row among its {name}.")
        if not pieces:
            return self._read(paths[0], columns)[:0]
        order = np.argsort(np.concatenate(found))
        return pa.concat_tables(pieces, promote_options="permissive").take(order[np.searchsorted(wanted, rows)])

    def positions(self, name: str) -> np.ndarray:
        """For each row number, where that row stands if the parts are laid end to end."""
        numbers = np.concatenate([part[0].to_numpy() for part in self.parts(name, [ROW_NUMBERS[name]])])
        positions = np.zeros(numbers.max(initial=-1) + 1, np.int32)
        positions[numbers] = np.arange(len(numbers))
        return positions

    def of_shipments(self, name: str, keys: np.ndarray) -> Iterator[pa.Table]:
        """The rows that have any of these `shipment_key`s. Parts that cannot hold one are not read."""
        for path, (_, least, greatest) in zip(self.paths(name), self._contents_of(name, "shipment_key"), strict=True):
            if ((keys >= least) & (keys <= greatest)).any():
                table = self._read(path, None)
                yield table.filter(np.isin(table["shipment_key"].to_numpy(), keys))

    def query(self, query: str, parameters: object = None) -> pa.Table:
        rows = self._record.samples
        turn = _LARGE_QUERIES if self.is_served and rows > _LARGE_ROWS else nullcontext()
        with turn, sql.database(rows) as db:
            for name in {*self._record.parts, *added_tables(self._record)} & set(re.findall(r"\w+", query)):
                self.view(db, name, name)
            return sql.fetch(db, query, parameters)

    def view(self, db: sql.Database, name: str, view: str) -> None:
        """Make the table `name` known to a database as `view`."""
        files = [glob.escape(str(path)) for path in self.paths(name)]
        is_abridged = name == "checks" and self._record.format_version > 2 and self._has_stand_ins
        db.read_parquet(files, hive_partitioning=False).create_view("tested_checks" if is_abridged else view)
        if is_abridged:
            self.view(db, "samples", "tested_samples")
            self.view(db, "claims", "tested_claims")
            db.execute(f"CREATE OR REPLACE VIEW {view} AS {_EVERY_CHECK}")

    @cached_property
    def _has_stand_ins(self) -> bool:
        return bool((self._contents_of("claims", "stand_in")[:, 2] >= 0).any())

    @cached_property
    def _samples_are_in_order(self) -> bool:
        size, least, greatest = self._contents_of("samples").T
        return bool((greatest - least + 1 == size).all() and (np.diff(least) > 0).all())

    def _contents_of(self, name: str, column: str | None = None) -> np.ndarray:
        """For each part: how many rows it has, and the least and greatest of their numbers, or of another `column`."""
        column = column or ROW_NUMBERS.get(name)
        if (name, column) not in self._contents:
            self._contents[name, column] = np.array([_contents(path, column) for path in self.paths(name)])
        return self._contents[name, column]

    def _check(self, path: Path) -> None:
        """A part is checked again only if its file has changed."""
        changed = path.stat().st_ctime_ns if path.exists() else 0
        if self._checked.get(path) != changed:
            check_part(path)
            self._checked[path] = changed

    def _read(self, path: Path, columns: Sequence[str] | None) -> pa.Table:
        return (_recent_part if self.is_served else read_part)(path, columns)

    def _fetched(self, name: str) -> tuple[list[Path], Download | None]:
        url = f"{self._url}/{PARTS}/{self._record.key}"
        names = [part_name(name, number) for number in range(self._record.parts[name])]
        try:
            return localise(url, {each: f"{filesystem(url)[1].rstrip('/')}/{each}" for each in names})
        except NotFoundError:
            raise DamagedError(Path(f"{name}-*.parquet")) from None

    def _upgraded(self, name: str) -> tuple[list[Path], Download]:
        def stored(table: str) -> Iterator[pa.Table]:
            paths, _download = self._fetched(table)
            yield from map(read_part, paths)

        folder, paths = scratch_folder(), []
        for number, table in enumerate(upgraded(name, self._record, stored)):
            paths.append(Path(folder.name, part_name(name, number)))
            write_part(str(paths[-1]), table)
        return paths, folder


@cached(
    LRUCache(_RECENT_PART_BYTES, lambda table: max(table.nbytes, _LEAST_CHARGE_BYTES)),
    key=lambda path, columns: (path, columns and tuple(columns)),
    lock=Lock(),
)
def _recent_part(path: Path, columns: Sequence[str] | None) -> pa.Table:
    return read_part(path, columns)


def _contents(path: Path, number: str | None) -> tuple[int, int, int]:
    about = pq.read_metadata(path)
    if number is None or not about.num_rows:
        return about.num_rows, 0, -1
    column = about.schema.names.index(number)
    ranges = [about.row_group(each).column(column).statistics for each in range(about.num_row_groups)]
    return about.num_rows, min(each.min for each in ranges), max(each.max for each in ranges)
