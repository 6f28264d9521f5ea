"""Every change to an organisation's register. Each one is logged, and gives its shipments a new version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnElement, Integer, Select, case, delete, exists, func, insert, or_, select, update
from sqlalchemy.orm import Session, aliased

from timbercube.inference.origin.shipments.actions import ACTIONS, NO_ACTION, NOT_SAMPLED
from timbercube.runs.result import Run
from timbercube.web.answers import ReviewDecision
from timbercube.web.register.database import Database
from timbercube.web.register.findings import findings_of, key_of, options_of
from timbercube.web.register.schema import (
    BatchRow,
    EventRow,
    MarkRow,
    ResultColumns,
    ResultRow,
    ShipmentRow,
    SupplierRow,
)

# Entering this many takes half a minute and 400 MB of the database.
MOST_GIVEN_SHIPMENTS = 100_000
Chosen = ColumnElement[bool]
_RESULT_COLUMNS = list(ResultColumns.__annotations__)
_COUNTS = (
    ShipmentRow.supplier_key,
    func.max(ShipmentRow.supplier).label("supplier"),
    func.count().label("shipments"),
    *(func.count().filter(ShipmentRow.verdict == each).label(each) for each in ("rejected", "not_assessed")),
    func.count().filter(ShipmentRow.action.startswith("inspect")).label("to_inspect"),
    func.sum(ShipmentRow.samples).cast(Integer).label("samples"),
)
_UNTESTED = {"tested_shipments": 0, "p_value": None, "q_value": None, "reason": ""}


@dataclass(frozen=True)
class Writer:
    """Changes that `user` makes at `time`, within one transaction."""

    session: Session
    organisation: str
    user: str
    time: datetime

    def enter(self, batch: BatchRow, run: Run | None, note: str = "", is_pooled: bool = False) -> None:
        """Make a batch live, and its results its shipments' current ones. A damaged batch has no `run`.

        What it shares with batches that it did not see must be screened again: any, unless it `is_pooled` with the
        register's history, and for a replacement those that came after the batch that it replaces.
        """
        batch.state = "live"
        self.session.add(batch)
        version = self._log("result", batch, note)
        if run is None or run.job != "screen":
            return
        shipments = run.stored.length("shipments")
        if batch.kind == "given" and shipments > MOST_GIVEN_SHIPMENTS:
            return
        batch.options = options_of(run)
        for findings in findings_of(run, batch.summary["title"], range(shipments)):
            self._add_results(batch, findings)
        self._absorb_withdrawn(batch)
        self._show_latest(held_by(batch), version)
        suppliers = self._outdate_suppliers(batch)
        others = _live_batches(batch).where(BatchRow.id != batch.id)
        if not is_pooled and self.session.scalar(others.limit(1)):
            self.mark_stale(ShipmentRow.id.in_(_sharing_marks(batch, "own")))
            return
        self.mark_stale(held_by(batch), stale=False)
        later = select(ResultRow.shipment).where(results_after(batch), ResultRow.standing.is_not(None))
        if batch.taken_place and self.session.scalar(later.limit(1)):
            self.mark_stale(ShipmentRow.id.in_(later))
        else:
            self.show_suppliers(batch.summary["simulated"], run.table("suppliers"), run.alpha, suppliers)

    def result(self, batch: BatchRow, run: Run, rank: int) -> ResultRow:
        """A run that is too large to enter has each shipment entered when it is wanted, so that it can be decided on.

        Those are no fair draw of their suppliers' shipments, so they get no standing and join no record.
        """
        query = select(ResultRow).filter_by(batch=batch.id, rank=rank)
        if self.session.scalar(query) is None:
            [[finding]] = findings_of(run, batch.summary["title"], range(rank, rank + 1))
            self._add_results(batch, [finding | {"standing": None, "record_id": token_hex(8), "absorbed": []}])
            self._show_latest(ShipmentRow.id == self.session.scalars(query).one().shipment, 0)
        return self.session.scalars(query).one()

    def enter_restored(self, batch: BatchRow, run: Run) -> None:
        """Enter a batch that was damaged when its store was migrated. The log already has its decisions."""
        batch.run_key = run.record.key
        self.enter(batch, run, "Restored.")
        logged = select(EventRow).filter_by(organisation=self.organisation, run=batch.name, kind="decision")
        for event in self.session.scalars(logged).all():
            rank = (event.decided or {})["rank"] - 1
            event.shipment = self.session.scalar(select(ResultRow.shipment).filter_by(batch=batch.id, rank=rank))
            self._take_last_decision(event.shipment)
        self._settle(held_by(batch))

    def withdraw(self, batch: BatchRow, note: str) -> None:
        """Its shipments must then be screened again without it, and so must later ones that it may have flagged."""
        self.session.add(batch)
        if batch.state != "live":
            return
        batch.state, batch.withdrawn = "withdrawn", {"user": self.user, "time": self.time, "note": note}
        version = self._log("withdrawn", batch, note)
        self.session.execute(update(ResultRow).where(rests_on(batch)).values(standing=None))
        self._show_latest(held_by(batch), version)
        akin = ResultRow.has_finding | ResultRow.shipment.in_(_sharing_marks(batch, "other"))
        later = select(ResultRow.shipment).join(BatchRow).filter_by(organisation=self.organisation)
        self.mark_stale(held_by(batch) | ShipmentRow.id.in_(later.where(BatchRow.id > batch.id, akin)))
        self._outdate_suppliers(batch)

    def set_aside(self, batch: BatchRow) -> None:
        """Withdraw a --run run whose folder now holds another, and free its name for that one."""
        name, batch.replaced_by = batch.name, batch.name
        self.withdraw(batch, "The run was redone.")
        batch.name = f"{name}-{token_hex(4)}"
        batch.summary = batch.summary | {"name": batch.name}
        self.session.execute(
            update(EventRow).filter_by(organisation=self.organisation, run=name).values(run=batch.name)
        )
        self._update(held_by(batch) & (ShipmentRow.run == name), run=batch.name)
        self.session.execute(update(ResultRow).filter_by(batch=batch.id).values(run=batch.name))

    def purge(self, batch: BatchRow) -> list[BatchRow]:
        """Forget a withdrawn batch and the runs that rest on it, and return them. The log keeps their decisions."""
        resting = select(ResultRow.batch).where(rests_on(batch), ResultRow.standing.is_(None))
        batches = [batch, *self.session.scalars(select(BatchRow).where(BatchRow.id.in_(resting)))]
        for each in batches:
            self.withdraw(each, "It held copies of a purged batch's samples.")
            self._log("purged", each)
            for table in (MarkRow, ResultRow):
                self.session.execute(delete(table).filter_by(batch=each.id))
            # Its files are erased next, as those of an upload that was cut off are.
            each.state = "pending"
        has_results = exists().where(ResultRow.shipment == ShipmentRow.id)
        self.session.execute(delete(ShipmentRow).where(ShipmentRow.organisation == self.organisation, ~has_results))
        return batches

    def decide(self, batch: BatchRow, result: ResultRow | None, decision: ReviewDecision) -> ReviewDecision:
        """`result` is the one that its maker saw. It is None for a decision of format 1 whose shipment is gone."""
        saw = result.evidence if result and decision.run_key == batch.run_key else ""
        decided = decision.model_dump(exclude={"user", "time", "note", "version"}) | {"evidence": saw}
        version = self._log("decision", batch, decision.note, shipment=result and result.shipment, decided=decided)
        if result:
            chosen = ShipmentRow.id == result.shipment
            self._update(chosen, last_decision=decision.decision, decided_on=saw, version=version)
            self._settle(chosen)
        return decision.model_copy(update={"version": version})

    def note_damage(self, batch: BatchRow, damage: str) -> None:
        """Flag a damaged batch's shipments. Once it is restored, they are screened again with it."""
        self.session.execute(update(BatchRow).filter_by(id=batch.id).values(damaged=damage))
        batch.damaged = damage
        self._settle(held_by(batch))
        if not damage:
            self.mark_stale(held_by(batch))

    def mark_stale(self, chosen: Chosen, stale: bool = True) -> None:
        on_record = exists().where(ResultRow.shipment == ShipmentRow.id, ResultRow.standing.is_not(None))
        self._update(chosen, stale=~ShipmentRow.withdrawn & on_record if stale else False)
        self._settle(chosen)

    def show_suppliers(self, simulated: bool, tests: pa.Table, alpha: float, keys: Select[str] | None = None) -> None:
        """Give outdated suppliers, or those with these `keys`, their rows of `tests` and their shipments' counts."""
        book = {"organisation": self.organisation, "simulated": simulated}
        outdated = select(SupplierRow.supplier_key).filter_by(**book).where(SupplierRow.shown.is_(None))
        outdated = outdated if keys is None else outdated.where(SupplierRow.supplier_key.in_(keys))
        query = select(*_COUNTS).filter_by(withdrawn=False, **book).where(ShipmentRow.supplier_key.in_(outdated))
        counted = self.session.execute(query.group_by(ShipmentRow.supplier_key)).all()
        self.session.execute(delete(SupplierRow).filter_by(**book).where(SupplierRow.supplier_key.in_(outdated)))
        found = {key_of(each["supplier"]): each for each in tests.to_pylist()}
        for counts in counted:
            test = found.get(counts.supplier_key) or _UNTESTED
            shown = {name: value for name, value in test.items() if not name.startswith("earlier_")} | counts._asdict()
            self.session.add(
                SupplierRow(supplier_key=shown.pop("supplier_key"), shown=shown | {"alpha": alpha}, **book)
            )

    def _outdate_suppliers(self, batch: BatchRow) -> Select[str]:
        """All who have supplied a batch's shipments wait for `show_suppliers`. Returns a query of their keys."""
        keys = select(ResultRow.supplier_key).join(ShipmentRow).where(held_by(batch), ResultRow.supplier_key != "")
        book = {"organisation": self.organisation, "simulated": batch.summary["simulated"]}
        self.session.execute(delete(SupplierRow).filter_by(**book).where(SupplierRow.supplier_key.in_(keys)))
        self.session.add_all(
            SupplierRow(supplier_key=key, **book) for key in self.session.scalars(keys.distinct()).all()
        )
        return keys

    def _add_results(self, batch: BatchRow, findings: Sequence[dict[str, Any]]) -> None:
        """Each goes to the shipment that has its `record_id`, or else to a withdrawn one, or else to a new one."""
        book = {"organisation": self.organisation, "simulated": batch.summary["simulated"]}
        record_ids = [record_id for each in findings for record_id in (each["record_id"], *each["absorbed"])]
        known = select(ShipmentRow.record_id, ShipmentRow.id).where(ShipmentRow.record_id.in_(record_ids))
        ids = dict(self.session.execute(known.filter_by(**book)).all())
        self._take_over_withdrawn(batch, [each for each in findings if each["record_id"] not in ids], ids)
        new = [each | book | {"id": token_hex(8)} for each in findings if each["record_id"] not in ids]
        if new:
            first_seen = {"verdict": "", "date": f"{batch.created:%Y-%m-%d}"}
            self.session.execute(insert(ShipmentRow), [each | first_seen for each in new])
            ids |= {each["record_id"]: each["id"] for each in new}
        rows: list[dict[str, Any]] = [
            each | {"batch": batch.id, "shipment": ids[each["record_id"]]} for each in findings
        ]
        self.session.execute(insert(ResultRow), rows)
        marks = [
            {"mark": mark, "batch": batch.id, "shipment": row["shipment"]} for row in rows for mark in row["marks"]
        ]
        self.session.execute(insert(MarkRow), marks)
        for row in rows:
            for record_id in ids.keys() & row["absorbed"]:
                self._absorb(ids[record_id], row["shipment"])

    def _absorb_withdrawn(self, batch: BatchRow) -> None:
        """A withdrawn shipment's samples may come back under the same id, or under any in a replacement."""
        old, new, heir = aliased(MarkRow), aliased(MarkRow), aliased(ShipmentRow)
        query = select(old.shipment, new.shipment).join(new, old.mark == new.mark).join(heir, heir.id == new.shipment)
        query = query.join(ShipmentRow, ShipmentRow.id == old.shipment).join(BatchRow, BatchRow.id == old.batch)
        query = query.where(
            new.batch == batch.id, new.mark.startswith("values"), ShipmentRow.withdrawn, ~held_by(batch)
        )
        is_same = (BatchRow.replaced_by == batch.name) | (heir.id_key == ShipmentRow.id_key)
        for gone, into in dict(
            self.session.execute(query.where(BatchRow.organisation == self.organisation, is_same)).all()
        ).items():
            self._absorb(gone, into)

    def _absorb(self, gone: str, into: str) -> None:
        """Two rows have turned out to be one shipment."""
        for table in (ResultRow, MarkRow, EventRow):
            self.session.execute(update(table).filter_by(shipment=gone).values(shipment=into))
        self.session.execute(delete(ShipmentRow).filter_by(id=gone))
        self._take_last_decision(into)

    def _take_last_decision(self, id: str | None) -> None:
        if last := self.session.scalar(select(EventRow.decided).filter_by(shipment=id).order_by(EventRow.time.desc())):
            self._update(ShipmentRow.id == id, last_decision=last["decision"], decided_on=last["evidence"])

    def _take_over_withdrawn(self, batch: BatchRow, unknown: Sequence[dict[str, Any]], ids: dict[str, str]) -> None:
        """A shipment whose record began in a withdrawn batch comes back with a new record, but keeps its decisions.

        Unless this batch replaces the one that held it, it must have an id of its own, and the same or no supplier.
        """
        replaced = select(ResultRow.shipment).join(BatchRow).where(BatchRow.replaced_by == batch.name)
        earlier = _live_batches(batch).where(BatchRow.place < batch.place)
        began_earlier = exists().where(ResultRow.shipment == ShipmentRow.id, ResultRow.batch.in_(earlier))
        query = select(ShipmentRow, ShipmentRow.id.in_(replaced)).where(
            ShipmentRow.id_key.in_([each["id_key"] for each in unknown]),
            ShipmentRow.organisation == self.organisation,
            ShipmentRow.simulated == batch.summary["simulated"],
            ShipmentRow.withdrawn | (ShipmentRow.id.in_(replaced) & ~began_earlier),
        )
        waiting: dict[str, list[tuple[ShipmentRow, bool]]] = {}
        for row, is_replaced in self.session.execute(query.order_by(ShipmentRow.version.desc())):
            waiting.setdefault(row.id_key, []).append((row, is_replaced))
        taken = set(ids.values())
        for exactly in (True, False):
            for finding in unknown:
                for row, is_replaced in waiting.get(finding["id_key"], ()):
                    suppliers = {row.supplier_key, finding["supplier_key"]}
                    is_like = not finding["is_lone"] and len(suppliers - {""}) < 2
                    fits = (is_replaced or is_like) and (len(suppliers) == 1 or not exactly)
                    if fits and row.id not in taken and finding["record_id"] not in ids:
                        row.record_id, ids[finding["record_id"]] = finding["record_id"], row.id
                        taken.add(row.id)

    def _show_latest(self, chosen: Chosen, version: int) -> None:
        """Copy each shipment's latest live result into its row. One with none keeps what it last showed."""
        own = aliased(ResultRow)
        live = select(own.batch).join(BatchRow).where(own.shipment == ShipmentRow.id, BatchRow.state == "live")
        live = live.correlate(ShipmentRow)
        latest = live.order_by(own.batch.desc()).limit(1).scalar_subquery()
        values = {name: getattr(ResultRow, name) for name in _RESULT_COLUMNS}
        values["date"] = func.coalesce(func.nullif(ResultRow.date, ""), ShipmentRow.date)
        current = (ResultRow.shipment == ShipmentRow.id) & (ResultRow.batch == latest)
        self._update(chosen & current, verdict_before=ShipmentRow.verdict, **values)
        self._update(chosen, version=version, withdrawn=~live.where(BatchRow.kind != "again").exists())
        self._settle(chosen)

    def _settle(self, chosen: Chosen) -> None:
        """Work out whether each shipment's decision still stands, and then whether it needs any action."""
        damage = select(BatchRow.damaged).join(ResultRow).where(ResultRow.shipment == ShipmentRow.id)
        damage = damage.where(BatchRow.state == "live", BatchRow.damaged != "").limit(1)
        has_lapsed = (ShipmentRow.last_decision == "release") & (ShipmentRow.decided_on != ShipmentRow.evidence)
        self._update(
            chosen,
            decision=case((has_lapsed, None), else_=ShipmentRow.last_decision),
            damaged=func.coalesce(damage.scalar_subquery(), ""),
        )
        settled = case(
            (or_(ShipmentRow.damaged != "", ShipmentRow.stale), False),
            (ShipmentRow.last_decision.is_(None), ShipmentRow.action.in_([ACTIONS[NO_ACTION], ACTIONS[NOT_SAMPLED]])),
            (ShipmentRow.decision.in_(["release", "refuse"]), True),
            else_=False,
        )
        self._update(chosen, settled=settled)

    def _update(self, chosen: Chosen, **values: Any) -> None:
        statement = update(ShipmentRow).where(chosen).values(values)
        self.session.execute(statement, execution_options={"synchronize_session": False})

    def _log(self, kind: str, batch: BatchRow, note: str = "", **of_a_decision: Any) -> int:
        about = {"kind": kind, "run": batch.name, "run_title": batch.summary["title"], "note": note}
        event = EventRow(organisation=self.organisation, time=self.time, user=self.user, **about, **of_a_decision)
        self.session.add(event)
        self.session.flush()
        return event.id


@contextmanager
def writing(database: Database, organisation: str, user: str) -> Iterator[Writer]:
    with database.writing(organisation) as session:
        yield Writer(session, organisation, user, datetime.now(UTC))


def held_by(batch: BatchRow) -> Chosen:
    """The shipments on which a batch has a result."""
    own = aliased(ResultRow)
    return ShipmentRow.id.in_(select(own.shipment).where(own.batch == batch.id))


def rests_on(batch: BatchRow) -> Chosen:
    """The results in which a batch's shipments were later screened again, and which have no other source."""
    again = select(BatchRow.id).where(BatchRow.kind == "again", BatchRow.id > batch.id)
    own = aliased(ResultRow)
    return ResultRow.batch.in_(again) & ResultRow.shipment.in_(select(own.shipment).where(own.batch == batch.id))


def results_after(batch: BatchRow) -> Chosen:
    """The results on a batch's shipments that come later in the history."""
    own, later = aliased(ResultRow), _live_batches(batch).where(BatchRow.place > batch.place)
    return ResultRow.batch.in_(later) & ResultRow.shipment.in_(select(own.shipment).where(own.batch == batch.id))


def _live_batches(batch: BatchRow) -> Select[int]:
    """The ids of all that count in this one's organisation."""
    return select(BatchRow.id).filter_by(organisation=batch.organisation, state="live").correlate(None)


def _sharing_marks(batch: BatchRow, side: str) -> Select[str]:
    """Where a batch shares an id or a sample's values with another live one: its `own` shipments, or the `other`s."""
    own, other = aliased(MarkRow), aliased(MarkRow)
    query = select((own if side == "own" else other).shipment).select_from(own).join(other, own.mark == other.mark)
    query = query.join(BatchRow, BatchRow.id == other.batch).filter_by(organisation=batch.organisation, state="live")
    return query.where(own.batch == batch.id, other.batch != batch.id).correlate(None)
