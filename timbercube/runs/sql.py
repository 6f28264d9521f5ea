"""DuckDB, for the joins, group-bys and sorts that span a whole batch. What does not fit its memory goes to disk."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from uuid import uuid4

import duckdb
import pyarrow as pa

from timbercube.errors import StoreError
from timbercube.execution.workers import cores
from timbercube.names import name_keys
from timbercube.runs.large_tables import LargeTable
from timbercube.scratch import Scratch, temporary_place
from timbercube.storage import scratch_folder

Database = duckdb.DuckDBPyConnection

# More threads would each need memory of their own, and gain little on a step that is a small part of a job.
_MOST_THREADS = 4
_BYTES_A_THREAD = 160_000_000
# A join on disk still keeps some bytes of each row in memory.
_BYTES_A_ROW = 40
_SMALL_ROWS = 500_000
_SHARED_BYTES = 2_000_000_000
_ROWS_A_PIECE = 65_536


@contextmanager
def database(rows: int = 0) -> Iterator[Database]:
    """An empty database for about this many rows. Only ORDER BY orders its results."""
    try:
        if rows <= _SMALL_ROWS:
            name = f"db_{uuid4().hex}"
            with _shared_engine()[0].cursor() as db:
                db.execute(f"ATTACH ':memory:' AS {name}; USE {name}")
                try:
                    yield db
                finally:
                    db.execute(f"USE memory; DETACH {name}")
        else:
            db, folder = _engine(rows)
            with folder, db:
                yield db
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).splitlines()[0]
        raise StoreError(f"{cause}. Check the free space in {temporary_place()}, or set TMPDIR.") from None


def _engine(rows: int) -> tuple[Database, Scratch]:
    threads, folder = min(cores(), _MOST_THREADS), scratch_folder()
    settings: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "memory_limit": f"{max(max(threads, 2) * _BYTES_A_THREAD, rows * _BYTES_A_ROW)}B",
        "temp_directory": folder.name,
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
        "arrow_large_buffer_size": True,
        "python_enable_replacements": False,
    }
    db = duckdb.connect(config=settings)
    db.create_function("name_key", name_keys, ["VARCHAR"], "VARCHAR", type="arrow")  # type: ignore[call-overload]
    return db, folder


@cache
def _shared_engine() -> tuple[Database, Scratch]:
    """Starting an engine costs more than a small batch's queries, so those share one, with room for many at once."""
    return _engine(_SHARED_BYTES // _BYTES_A_ROW)


def load(db: Database, name: str, pieces: Iterable[pa.Table], select: str = "*") -> None:
    """Create a table from the `select` of one or more Arrow tables, which are taken one at a time."""
    statement = f"CREATE TABLE {name} AS"
    for piece in pieces:
        db.register("piece", piece)
        db.execute(f"{statement} SELECT {select} FROM piece")
        db.unregister("piece")
        statement = f"INSERT INTO {name}"


def fetch(db: Database, query: str, parameters: object = None) -> pa.Table:
    return db.sql(query, params=parameters).to_arrow_table()


def value(db: Database, query: str) -> Any:
    return fetch(db, query)[0][0].as_py()


def pieces(db: Database, query: str) -> Iterator[pa.Table]:
    """A query's result, some rows at a time. An empty one is a table with no rows."""
    reader = db.sql(query).to_arrow_reader(_ROWS_A_PIECE)
    tables = (pa.Table.from_batches([batch]) for batch in reader)
    yield next(tables, reader.schema.empty_table())
    yield from tables


def rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def large(db: Database, query: str) -> LargeTable:
    return LargeTable(pieces(db, query))
