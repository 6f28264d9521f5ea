"""What an organisation's register holds: its batches, shipments, timelines, suppliers and log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Executable, Row, Select, and_, case, func, select
from sqlalchemy.orm import Session, aliased

from timbercube.errors import NotFoundError
from timbercube.names import name_key
from timbercube.web.answers import ReviewDecision
from timbercube.web.register.database import Database
from timbercube.web.register.filters import Paging, Period, ShipmentFilter
from timbercube.web.register.findings import key_of
from timbercube.web.register.schema import BatchRow, EventRow, ResultRow, ShipmentRow, SupplierRow

Entry = dict[str, Any]
AWAITS_SCREENING = "This result is out of date. The shipment will be screened again with the next upload."
_AS_STORED = (
    *("id", "shipment_id", "supplier", "date", "verdict", "p_value", "action", "verdict_before", "decision"),
    *("samples", "withdrawn", "version", "run"),
)
_AWAITS = ShipmentRow.stale & (ShipmentRow.damaged == "")
_ENTRY = select(
    *(ShipmentRow.__table__.c[name] for name in _AS_STORED),
    ShipmentRow.last_decision.is_distinct_from(ShipmentRow.decision).label("fresh_look"),
    (~ShipmentRow.settled).label("needs_action"),
    case((_AWAITS, AWAITS_SCREENING), else_=ShipmentRow.damaged).label("damaged"),
    ShipmentRow.shown,
)
_ENTRY_NAMES = _ENTRY.selected_columns.keys()
_ORDERS: dict[str, list[Any]] = {
    "urgency": [ShipmentRow.settled, ShipmentRow.priority, ShipmentRow.id_key],
    "date": [ShipmentRow.date, ShipmentRow.id_key],
    "shipment_id": [ShipmentRow.id_key],
    "supplier": [ShipmentRow.supplier_key, ShipmentRow.date],
    "p_value": [func.coalesce(ShipmentRow.p_value, 2), ShipmentRow.id_key],
}


@dataclass(frozen=True)
class Register:
    """One organisation's register. It lists simulated shipments for a `simulated` cube, and else real ones."""

    database: Database
    organisation: str
    simulated: bool

    @property
    def listed(self) -> ColumnElement[bool]:
        return and_(
            ShipmentRow.organisation == self.organisation,
            ShipmentRow.simulated == self.simulated,
            ShipmentRow.withdrawn == False,  # noqa: E712 (SQLite uses an index only for a comparison)
        )

    def batch(self, name: str) -> BatchRow:
        query = select(BatchRow).filter_by(name=name, organisation=self.organisation).where(BatchRow.state != "pending")
        with self.database.reading() as session:
            if batch := session.scalar(query):
                return batch
        # Another organisation's batch gets the same answer as one that never was.
        raise NotFoundError(f"There is no run {name} that you may see. /runs lists yours.")

    def batches(self, withdrawn: bool, again: bool, offset: int, limit: int | None) -> list[Entry]:
        """Their summaries, newest first."""
        columns = BatchRow.summary, BatchRow.kind, BatchRow.withdrawn, BatchRow.replaced_by, BatchRow.damaged
        query = select(*columns).filter_by(organisation=self.organisation).order_by(BatchRow.id.desc())
        query = query.where(BatchRow.state != "pending" if withdrawn else BatchRow.state == "live")
        query = query if again else query.where(BatchRow.kind != "again")
        return [summary_of(row) for row in self._all(query.offset(offset).limit(limit))]

    def batches_where(self, *conditions: ColumnElement[bool]) -> list[BatchRow]:
        """Oldest first."""
        query = select(BatchRow).filter_by(organisation=self.organisation).where(*conditions)
        return [batch for (batch,) in self._all(query.order_by(BatchRow.id))]

    def superseded(self, batch: BatchRow) -> int:
        """How many of a batch's shipments have a later result."""
        later = aliased(ResultRow)
        has_later = select(later.id).join(BatchRow).where(later.shipment == ResultRow.shipment, later.batch > batch.id)
        query = select(func.count()).where(ResultRow.batch == batch.id)
        return self._all(query.where(has_later.where(BatchRow.state == "live").exists()))[0][0]

    def page(self, wanted: ShipmentFilter) -> Entry:
        found, filters = self._found_by(wanted.search), _conditions(wanted)
        with self.database.reading() as session:
            total, rows = _page_of(session, self._matches(wanted), wanted)
            unfiltered = session.scalar(select(func.count()).where(found)) if wanted.search and filters else total
        return {"total": total, "hidden": (unfiltered or 0) - total, "entries": [_entry(row) for row in rows]}

    def entries(self, wanted: ShipmentFilter) -> Iterator[list[Entry]]:
        """All that match, some thousands at a time."""
        with self.database.reading() as session:
            for rows in session.execute(self._matches(wanted)).partitions(10_000):
                yield [_entry(row) for row in rows]

    def entry(self, id: str) -> Entry:
        for row in self._all(_ENTRY.where(ShipmentRow.id == id, ShipmentRow.organisation == self.organisation)):
            return _entry(row)
        raise NotFoundError(f"There is no shipment {id} that you may see. Take its `id` from /shipments.")

    def result(self, batch: BatchRow, rank: int) -> ResultRow | None:
        with self.database.reading() as session:
            return session.scalar(select(ResultRow).filter_by(batch=batch.id, rank=rank))

    def results(self, id: str) -> Sequence[Row[ResultRow, BatchRow]]:
        """A shipment's results with their batches, oldest first."""
        return self._all(
            select(ResultRow, BatchRow).join(BatchRow).where(ResultRow.shipment == id).order_by(BatchRow.id)
        )

    def timeline(self, id: str) -> list[Entry]:
        """A shipment's results, decisions and withdrawals, oldest first."""
        results = {batch.name: (result, batch) for result, batch in self.results(id)}
        on_batches = select(EventRow).where(EventRow.run.in_(results), EventRow.shipment.is_(None))
        on_batches = on_batches.where(EventRow.organisation == self.organisation, EventRow.kind != "decision")
        timeline = []
        for (event,) in [*self._all(on_batches), *self._all(select(EventRow).filter_by(shipment=id))]:
            timeline.append(entry := _logged(event))
            if event.kind == "result":
                result, batch = results[event.run]
                entry |= {name: result.shown[name] for name in ("p_text", "row", "cube")} | result.details
                entry |= {name: getattr(result, name) for name in ("verdict", "action", "samples")}
                entry["withdrawn"] = batch.state != "live"
        return sorted(timeline, key=lambda entry: (entry["time"], entry["version"]))

    def decisions(self, *conditions: ColumnElement[bool]) -> list[ReviewDecision]:
        """Oldest first."""
        query = select(EventRow).filter_by(organisation=self.organisation, kind="decision").where(*conditions)
        return [
            ReviewDecision(**event.decided, user=event.user, time=event.time, note=event.note, version=event.id)
            for (event,) in self._all(query.order_by(EventRow.id))
        ]

    def decisions_on(self, id: str) -> list[ReviewDecision]:
        return self.decisions(EventRow.shipment == id)

    def decisions_in(self, batch: BatchRow) -> list[ReviewDecision]:
        """All on its shipments, whichever result they were made on."""
        theirs = EventRow.shipment.in_(select(ResultRow.shipment).filter_by(batch=batch.id))
        return self.decisions(theirs | (EventRow.run == batch.name))

    def decisions_during(self, period: Period) -> list[ReviewDecision]:
        first = datetime.combine(period.first or date(1970, 1, 1), time.min, UTC)
        return self.decisions(EventRow.time.between(first, datetime.combine(period.last or date.max, time.max, UTC)))

    def standing_decisions(self, batch: BatchRow) -> dict[int, Any]:
        """The decision that stands on each decided shipment of a batch, by its rank from 1."""
        query = select(ResultRow.rank + 1, ShipmentRow.decision).join(ShipmentRow).where(ResultRow.batch == batch.id)
        return dict(self._all(query.where(ShipmentRow.decision.is_not(None))))

    def suppliers(self) -> dict[str, Entry | None]:
        """Each supplier's test and counts, by its key. None if it waits to be tested again."""
        query = select(SupplierRow.supplier_key, SupplierRow.shown)
        return dict(self._all(query.filter_by(organisation=self.organisation, simulated=self.simulated)))

    def shipments_of(self, supplier_key: str, limit: int) -> list[Entry]:
        """A supplier's latest shipments, oldest first. A date is at noon, the same day in nearly every time zone."""
        names = "id", "run", "shipment_id", "verdict", "p_value", "decision", "version", "date", "shown"
        query = select(*(getattr(ShipmentRow, name) for name in names))
        query = query.where(self.listed, ShipmentRow.supplier_key == supplier_key)
        rows = self._all(query.order_by(ShipmentRow.date.desc(), ShipmentRow.id_key.desc()).limit(limit))
        shipments = [dict(zip(names, row, strict=True)) for row in reversed(rows)]
        for shipment in shipments:
            shown = shipment.pop("shown")
            shipment |= {name: shown[name] for name in ("row", "p_text", "run_title")}
            shipment["date"] += "T12:00:00Z"
        return shipments

    def stale(self) -> list[tuple[dict[str, Any], list[str]]]:
        """The record ids of the shipments that wait to be screened again, under the options that each last had."""
        query = select(BatchRow.options, ShipmentRow.record_id).join(ShipmentRow, ShipmentRow.run == BatchRow.name)
        query = query.where(BatchRow.organisation == self.organisation, self.listed, ShipmentRow.stale == True)  # noqa: E712
        groups: dict[str, tuple[dict[str, Any], list[str]]] = {}
        for options, record_id in self._all(query.where(ShipmentRow.damaged == "")):
            groups.setdefault(repr(options), (options, []))[1].append(record_id)
        return list(groups.values())

    def log(self, page: Paging) -> Entry:
        query = select(EventRow.__table__).filter_by(organisation=self.organisation).order_by(EventRow.id.desc())
        with self.database.reading() as session:
            total, rows = _page_of(session, query, page)
        return {"total": total, "entries": [_logged(event) for event in rows]}

    def _matches(self, wanted: ShipmentFilter) -> Select[Any]:
        order = [each.desc() if wanted.sort.startswith("-") else each for each in _ORDERS[wanted.sort.lstrip("-")]]
        if wanted.search:
            order.insert(0, ShipmentRow.id_key != key_of(wanted.search))
        return _ENTRY.where(self._found_by(wanted.search), *_conditions(wanted)).order_by(*order, ShipmentRow.id)

    def _found_by(self, search: str) -> ColumnElement[bool]:
        if not search:
            return self.listed
        # As a query of its own, this reads only an index.
        has_name = ShipmentRow.search.contains(name_key(search), autoescape=True)
        return ShipmentRow.id.in_(select(ShipmentRow.id).where(self.listed, has_name).correlate(None))

    def _all(self, query: Executable) -> Sequence[Any]:
        with self.database.reading() as session:
            return session.execute(query).all()


def summary_of(batch: BatchRow | Row[Any]) -> Entry:
    """A `RunSummary`."""
    return batch.summary | {name: getattr(batch, name) for name in ("kind", "withdrawn", "replaced_by", "damaged")}


def _conditions(wanted: ShipmentFilter) -> list[ColumnElement[bool]]:
    conditions = []
    if wanted.verdict:
        conditions.append(ShipmentRow.verdict == wanted.verdict)
    if wanted.action == "any":
        conditions.append(ShipmentRow.settled == False)  # noqa: E712
    elif wanted.action:
        conditions.append(ShipmentRow.action == wanted.action)
    if wanted.decision:
        conditions.append(ShipmentRow.decision == (None if wanted.decision == "none" else wanted.decision))
    if wanted.supplier:
        conditions.append(ShipmentRow.supplier_key == key_of(wanted.supplier))
    if wanted.first or wanted.last:
        conditions.append(ShipmentRow.date.between(str(wanted.first or date.min), str(wanted.last or date.max)))
    if wanted.changed:
        conditions += [ShipmentRow.verdict_before != "", ShipmentRow.verdict_before != ShipmentRow.verdict]
    return conditions


def _page_of(session: Session, query: Select[Any], page: Paging) -> tuple[int, Sequence[Any]]:
    """How many rows a query has, and one page of them."""
    rows = session.execute(query.offset(page.offset).limit(page.limit)).all()
    if len(rows) < page.limit and (rows or not page.offset):
        return page.offset + len(rows), rows
    return session.scalar(query.order_by(None).with_only_columns(func.count(), maintain_column_froms=True)) or 0, rows


def _entry(row: Row[Any]) -> Entry:
    entry = dict(zip(_ENTRY_NAMES, row, strict=True))
    return entry.pop("shown") | entry


def _logged(event: EventRow | Row[Any]) -> Entry:
    decided = event.decided or {}
    entry = {name: getattr(event, name) for name in ("time", "user", "kind", "run", "run_title", "note")}
    return entry | {"version": event.id} | {name: decided.get(name) for name in ("shipment_id", "decision", "verdict")}
