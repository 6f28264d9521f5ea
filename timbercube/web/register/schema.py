"""The register's tables. A change here needs a revision in `migrations/versions/`."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    Text,
    TypeDecorator,
    func,
)
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class AnyText(TypeDecorator[str]):
    """Text as users send it. PostgreSQL refuses the NUL character."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}")


class UtcTime(TypeDecorator[datetime]):
    """SQLite keeps no time zone, so times are stored in UTC with none."""

    impl, cache_ok = DateTime, True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: AnyText,
        datetime: UtcTime,
        # SQLite numbers new rows only in a column that is called INTEGER.
        int: BigInteger().with_variant(Integer, "sqlite"),
        dict[str, Any]: JSON(none_as_null=True),
    }


class StoreRow(Base):
    """The one store that this database belongs to. The store's `store.json` has the same id."""

    __tablename__ = "store"
    id: Mapped[str] = mapped_column(primary_key=True)
    is_bound: Mapped[bool]  # false until the store's earlier batches have been entered


class BatchRow(Base):
    """A run: an upload, one given with --run, or one that screened shipments `again`.

    `organisation` is the name of its folder in the store, here and in the other tables. `state` is `pending` while
    the run is made, then `live`, and perhaps `withdrawn`.
    """

    __tablename__ = "batches"
    __table_args__ = (
        Index("batches_by_name", "name", "organisation", unique=True),
        Index("batches_by_state", "organisation", "state", "id"),
        Index("batches_by_key", "run_key"),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    organisation: Mapped[str]
    name: Mapped[str]
    kind: Mapped[str]
    state: Mapped[str]
    created: Mapped[datetime]
    run_folder: Mapped[str] = mapped_column(default="")  # below the batch's folder, or the URL given with --run
    run_key: Mapped[str] = mapped_column(default="")
    summary: Mapped[dict[str, Any]] = mapped_column(default=dict)
    fields: Mapped[dict[str, Any]] = mapped_column(default=dict)  # the form's text fields, as they were posted
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)  # those with which to screen its shipments again
    inputs: Mapped[dict[str, Any]] = mapped_column(default=dict)  # the SHA-256 of each file below `inputs/`
    withdrawn: Mapped[dict[str, Any] | None]
    replaced_by: Mapped[str | None]
    taken_place: Mapped[int | None]  # the `place` of the batch that it replaces
    damaged: Mapped[str] = mapped_column(default="")

    @hybrid_property
    def place(self) -> int:
        """Its place in the history. A replacement takes the old batch's, so that it undoes no later correction."""
        return self.taken_place or self.id

    @place.inplace.expression
    @classmethod
    def _place_in_sql(cls) -> ColumnElement[int]:
        return func.coalesce(cls.taken_place, cls.id)


class ResultColumns:
    """What a run found on a shipment. A shipment has a copy of its latest, so that lists need no join."""

    run: Mapped[str]
    shipment_id: Mapped[str]
    id_key: Mapped[str]
    supplier: Mapped[str]
    supplier_key: Mapped[str]
    verdict: Mapped[str]
    p_value: Mapped[float | None]
    action: Mapped[str]
    samples: Mapped[int]
    priority: Mapped[float]
    date: Mapped[str]  # as the files gave it, or else the day on which the shipment first came
    search: Mapped[str]  # the key of each name that finds it, one on a line
    evidence: Mapped[str]  # a hash of all that a release rests on
    shown: Mapped[dict[str, Any]]  # the rest of its entry


class ShipmentRow(ResultColumns, Base):
    """A shipment as it stands now. `id` is the register's own, and outlasts a batch that is replaced."""

    __tablename__ = "shipments"
    __table_args__ = (
        Index("shipments_by_record", "record_id", "organisation", "simulated"),
        Index("shipments_by_supplier", "organisation", "supplier_key", "simulated", "withdrawn", "date", "id_key"),
        Index("shipments_by_urgency", "organisation", "simulated", "withdrawn", "settled", "priority", "id_key", "id"),
        Index("shipments_by_verdict", "organisation", "simulated", "withdrawn", "verdict", "decision", "date"),
        Index("shipments_to_screen", "organisation", "simulated", "withdrawn", "stale"),
        # PostgreSQL cannot index text so long.
        Index("shipments_by_name", "organisation", "simulated", "withdrawn", "search", "id").ddl_if(dialect="sqlite"),
    )
    id: Mapped[str] = mapped_column(primary_key=True)
    organisation: Mapped[str]
    simulated: Mapped[bool]
    record_id: Mapped[str]
    version: Mapped[int] = mapped_column(default=0)  # the id of the last event that touched it
    verdict_before: Mapped[str] = mapped_column(default="")  # the one that it showed before its latest result
    last_decision: Mapped[str | None]
    decided_on: Mapped[str | None]  # the `evidence` that the last decision saw
    decision: Mapped[str | None]  # the last decision, unless it is a release and the evidence has changed
    settled: Mapped[bool] = mapped_column(default=False)  # it needs no action
    withdrawn: Mapped[bool] = mapped_column(default=False)  # no live batch holds it
    stale: Mapped[bool] = mapped_column(default=False)  # it waits to be screened again
    damaged: Mapped[str] = mapped_column(default="")


class ResultRow(ResultColumns, Base):
    """A shipment in one run. `rank` is its place in that run's queue, from 0."""

    __tablename__ = "results"
    __table_args__ = (
        Index("results_by_batch", "batch", "rank"),
        Index("results_by_shipment", "shipment", "batch"),
        Index("results_by_ground", "west", "east", "south", "north", "shipment"),
        Index("results_by_supplier", "supplier_key", "shipment"),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    batch: Mapped[int] = mapped_column(ForeignKey("batches.id"))
    shipment: Mapped[str] = mapped_column(ForeignKey("shipments.id"))
    rank: Mapped[int]
    details: Mapped[dict[str, Any]]  # its files and its changes, for the timeline
    standing: Mapped[str | None]  # as JSON; None if it rests on a batch that has since been withdrawn
    has_finding: Mapped[bool]  # of the checks on paperwork
    west: Mapped[float | None]  # the bounds of all that it claims
    south: Mapped[float | None]
    east: Mapped[float | None]
    north: Mapped[float | None]


class MarkRow(Base):
    """A way in which a later batch can find a shipment: its id, or the fingerprint of a sample's values."""

    __tablename__ = "marks"
    __table_args__ = (
        Index("marks_by_mark", "mark"),
        Index("marks_by_shipment", "shipment"),
        Index("marks_by_batch", "batch"),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    mark: Mapped[str]
    batch: Mapped[int] = mapped_column(ForeignKey("batches.id"))
    shipment: Mapped[str] = mapped_column(ForeignKey("shipments.id"))


class SupplierRow(Base):
    """A supplier's test over all its shipments, as it stands now."""

    __tablename__ = "suppliers"
    organisation: Mapped[str] = mapped_column(primary_key=True)
    simulated: Mapped[bool] = mapped_column(primary_key=True)
    supplier_key: Mapped[str] = mapped_column(primary_key=True)
    shown: Mapped[dict[str, Any] | None]  # None while it waits to be tested again


class EventRow(Base):
    """The log, which only grows. `kind` is result, decision, withdrawn or purged."""

    __tablename__ = "events"
    __table_args__ = (
        Index("events_by_organisation", "organisation", "id"),
        Index("events_by_shipment", "shipment"),
        Index("events_by_run", "run", "shipment"),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    organisation: Mapped[str]
    time: Mapped[datetime]
    user: Mapped[str]
    kind: Mapped[str]
    run: Mapped[str]
    run_title: Mapped[str]
    note: Mapped[str] = mapped_column(default="")
    shipment: Mapped[str | None]
    decided: Mapped[dict[str, Any] | None]  # a decision, with the result that it was made on
