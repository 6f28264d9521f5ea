"""Open the register's database, SQLite or PostgreSQL, and keep its writers apart."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock, Timeout
from sqlalchemy import URL, create_engine, func, insert, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlalchemy.orm import Session

from timbercube.errors import BusyError, InputError, StoreError
from timbercube.storage import store_errors
from timbercube.web.register.schema import Base

SQLITE_FILE = "register.sqlite"
# A SQLite writer waits this long for another, which may be entering a batch of many thousand shipments.
_WAIT_SECONDS = 120
# PostgreSQL's advisory locks are named by two numbers: one of these, and a hash of the organisation.
_WRITING, _WORKING = 1, 2


def database_url(given: str | None, store: str) -> URL:
    """`--database`, or else a SQLite file in the store's folder."""
    example = "--database postgresql://USER:PASSWORD@HOST/NAME"
    if not given:
        if "://" in store:
            raise InputError(f"{store} is a bucket, which cannot hold the register's database. Give {example}.")
        return URL.create("sqlite", database=f"{store}/{SQLITE_FILE}")
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        raise InputError(f"--database is not a URL. Give {example}.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"--database must name PostgreSQL or a SQLite file. Give {example}, or sqlite:///FILE.")
    return url


class Database:
    """Opening it creates its tables, or migrates them to this release's."""

    def __init__(self, url: URL) -> None:
        self._file = Path(str(url.database)) if url.drivername == "sqlite" else None
        self.name = url.set(query={}).render_as_string(hide_password=True)
        options = {"connect_args": {"timeout": _WAIT_SECONDS}} if self._file else {"pool_pre_ping": True}
        self.engine = create_engine(
            url,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
            hide_parameters=True,
            pool_size=10,
            max_overflow=40,
            **options,
        )
        if self._file:
            with store_errors(self._file.parent):
                Path(f"{self._file}-locks").mkdir(parents=True, exist_ok=True)
        with self.turn(""):
            if self._file:
                # With a write-ahead log, pages are still read while a batch is entered.
                with self.reading() as session:
                    session.connection().exec_driver_sql("PRAGMA journal_mode = WAL")
            self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._errors(), Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def writing(self, organisation: str) -> Iterator[Session]:
        """One transaction. An organisation has one at a time, so its events are numbered in their true order."""
        with self.reading() as session, session.begin():
            if self._file:
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            else:
                session.execute(select(func.pg_advisory_xact_lock(_WRITING, _number(organisation))))
            yield session

    @contextmanager
    def turn(self, organisation: str, wait: bool = True) -> Iterator[None]:
        """The sole right, among all servers, to change an organisation's batches. A killed server loses it at once."""
        busy, number = BusyError("Another server is working on this organisation's batches."), _number(organisation)
        if self._file:
            try:
                held = FileLock(f"{self._file}-locks/{number}").acquire(blocking=wait)
            except Timeout:
                raise busy from None
            with held:
                yield
            return
        with self._errors(), self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            take = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
            if connection.scalar(select(take(_WORKING, number))) is False:
                raise busy
            try:
                yield
            finally:
                connection.execute(select(func.pg_advisory_unlock(_WORKING, number)))

    def copy_from(self, source: Session, session: Session) -> None:
        """Fill this empty database with another's rows, as when a server moves from SQLite to PostgreSQL."""
        for table in Base.metadata.sorted_tables:
            for rows in source.execute(select(table)).mappings().partitions(10_000):
                session.execute(insert(table), [dict(row) for row in rows])
            if table.autoincrement_column is not None and not self._file:
                sequence = func.pg_get_serial_sequence(table.name, "id")
                session.execute(select(func.setval(sequence, func.max(table.c.id))))

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "timbercube.web.register:migrations")
        with self.writing("") as session:
            config.attributes["connection"] = connection = session.connection()
            if not inspect(connection).has_table("alembic_version"):
                Base.metadata.create_all(connection, checkfirst=False)
                command.stamp(config, "head")
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise StoreError(f"{self.name} was written by a later Timbercube, or by another program.") from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            raise StoreError(f"{self.name}: {str(error.orig).splitlines()[0]}. Check the database.") from None


def _number(organisation: str) -> int:
    return zlib.crc32(organisation.encode()) >> 1
