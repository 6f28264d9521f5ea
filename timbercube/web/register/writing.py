"""Every change to an organisation's register. Each one is logged, and gives its shipments a new version."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnElement, Select, case, delete, exists, func, insert, or_, select, update
from sqlalchemy.orm import Session, aliased

from timbercube.inference.origin.shipments.actions import ACTIONS, NO_ACTION, NOT_SAMPLED
from timbercube.runs.result import Run
from timbercube.web.answers import ReviewDecision
from timbercube.web.register.database import Database
from timbercube.web.register.findings import findings_of, key_of, options_of
from timbercube.web.register.schema import BatchRow, EventRow, Finding, MarkRow, ResultRow, ShipmentRow, SupplierRow

Chosen = ColumnElement[bool]
_FINDING = list(Finding.__annotations__)


@dataclass(frozen=True)
class Writer:
    """Changes that `user` makes at `time`, within one transaction."""

    session: Session
    organisation: str
    user: str
    time: datetime

    def enter(self, batch: BatchRow, run: Run | None, note: str = "", is_pooled: bool = False) -> None:
        """Make a batch live, and its results its shipments' current ones. A damaged batch has no `run`.

        Unless it `is_pooled` with the register's history, what it shares with other batches must be screened again.
        """
        batch.state = "live"
        self.session.add(batch)
        version = self._log("result", batch, note)
        if run is None or run.job != "screen":
            return
        batch.options = options_of(run)
        for findings in findings_of(run, batch.summary["title"]):
            ids = self._identify(batch, findings)
            rows = [each | {"batch": batch.id, "shipment": id} for each, id in zip(findings, ids, strict=True)]
            self.session.execute(insert(ResultRow), rows)
            self.session.execute(insert(MarkRow), [row | {"mark": mark} for row in rows for mark in row["marks"]])
            for row in rows:
                for record_id in row["absorbed"]:
                    self._absorb(record_id, row["shipment"])
        self._show_latest(held_by(batch), version)
        if is_pooled:
            self.mark_stale(held_by(batch), stale=False)
        else:
            self.mark_stale(ShipmentRow.id.in_(_sharing_marks(batch, "own")))
        suppliers = self._outdate_suppliers(batch)
        if is_pooled:
            self.show_suppliers(batch.summary["simulated"], suppliers, run.table("suppliers"), run.alpha)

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

    def purge(self, batch: BatchRow) -> None:
        """Forget a withdrawn batch, and the shipments that only it brought. The log keeps their decisions."""
        self.session.add(batch)
        self._log("purged", batch)
        for table in (MarkRow, ResultRow):
            self.session.execute(delete(table).filter_by(batch=batch.id))
        has_results = exists().where(ResultRow.shipment == ShipmentRow.id)
        self.session.execute(delete(ShipmentRow).where(ShipmentRow.organisation == self.organisation, ~has_results))
        # Its files are erased next, as those of an upload that was cut off are.
        batch.state = "pending"

    def decide(self, batch: BatchRow, result: ResultRow | None, decision: ReviewDecision) -> ReviewDecision:
        """`result` is the one that its maker saw. It is None for a decision of format 1 whose shipment is gone."""
        version = self._log("decision", batch, decision.note, shipment=result and result.shipment, decided=decision)
        if result:
            saw = result.evidence if decision.run_key == batch.run_key else ""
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
        self._update(chosen, stale=~ShipmentRow.withdrawn if stale else False)
        self._settle(chosen)

    def show_suppliers(self, simulated: bool, keys: Collection[str], tests: pa.Table, alpha: float) -> None:
        """Store some suppliers' rows of `tests`, with counts of all their shipments. One with none is removed."""
        book = {"organisation": self.organisation, "simulated": simulated}
        counts = {name: func.count().filter(ShipmentRow.verdict == name) for name in ("rejected", "not_assessed")}
        counts |= {"shipments": func.count(), "to_inspect": func.count().filter(ShipmentRow.action.like("inspect%"))}
        query = select(*(count.label(name) for name, count in counts.items()), func.sum(ShipmentRow.samples))
        found = {key_of(each["supplier"]): each for each in tests.to_pylist()}
        for key in keys:
            self.session.execute(delete(SupplierRow).filter_by(supplier_key=key, **book))
            if key in found:
                *numbers, samples = self.session.execute(
                    query.filter_by(supplier_key=key, withdrawn=False, **book)
                ).one()
                test = {name: value for name, value in found[key].items() if not name.startswith("earlier_")}
                shown = test | dict(zip(counts, numbers, strict=True)) | {"samples": int(samples or 0), "alpha": alpha}
                self.session.add(SupplierRow(supplier_key=key, shown=shown, **book))

    def _outdate_suppliers(self, batch: BatchRow) -> list[str]:
        """The keys of all who have supplied a batch's shipments. They wait for `show_suppliers`."""
        query = select(ResultRow.supplier_key).join(ShipmentRow).where(held_by(batch), ResultRow.supplier_key != "")
        book = {"organisation": self.organisation, "simulated": batch.summary["simulated"]}
        for key in (keys := list(self.session.scalars(query.distinct()))):
            self.session.merge(SupplierRow(supplier_key=key, shown=None, **book))
        return keys

    def _absorb(self, record_id: str, into: str) -> None:
        """Two rows have turned out to be one shipment. The later decision on either stands, unless it is a release."""
        query = select(ShipmentRow.id).filter_by(organisation=self.organisation, record_id=record_id)
        if not (gone := self.session.scalar(query.where(ShipmentRow.id != into))):
            return
        for table in (ResultRow, MarkRow, EventRow):
            self.session.execute(update(table).filter_by(shipment=gone).values(shipment=into))
        self.session.execute(delete(ShipmentRow).filter_by(id=gone))
        if last := self.session.scalar(
            select(EventRow.decided).filter_by(shipment=into).order_by(EventRow.time.desc())
        ):
            self._update(ShipmentRow.id == into, last_decision=last["decision"], decided_on="")

    def _identify(self, batch: BatchRow, findings: Sequence[dict[str, Any]]) -> list[str]:
        """The register's id of each shipment. Those that are new get a row."""
        book = {"organisation": self.organisation, "simulated": batch.summary["simulated"]}
        columns = ShipmentRow.record_id, ShipmentRow.id
        named = select(*columns).filter_by(**book).where(columns[0].in_([each["record_id"] for each in findings]))
        ids = dict(self.session.execute(named).all())
        unknown = [each for each in findings if each["record_id"] not in ids]
        self._take_over_withdrawn(batch, unknown, ids)
        new = [each for each in unknown if each["record_id"] not in ids]
        ids |= {each["record_id"]: token_hex(8) for each in new}
        first_seen = {"verdict": "", "date": f"{batch.created:%Y-%m-%d}"}
        if rows := [each | book | first_seen | {"id": ids[each["record_id"]]} for each in new]:
            self.session.execute(insert(ShipmentRow), rows)
        return [ids[each["record_id"]] for each in findings]

    def _take_over_withdrawn(self, batch: BatchRow, unknown: Sequence[dict[str, Any]], ids: dict[str, str]) -> None:
        """A withdrawn shipment that comes back has a new record, but keeps its decisions.

        Its supplier must be the same or blank, unless this batch replaces the one that held it.
        """
        replaced = select(ResultRow.shipment).join(BatchRow).where(BatchRow.replaced_by == batch.name)
        query = select(ShipmentRow, ShipmentRow.id.in_(replaced)).where(
            ShipmentRow.id_key.in_([each["id_key"] for each in unknown]),
            ShipmentRow.organisation == self.organisation,
            ShipmentRow.simulated == batch.summary["simulated"],
            ShipmentRow.withdrawn,
        )
        waiting: dict[str, list[tuple[ShipmentRow, bool]]] = {}
        for row, is_replaced in self.session.execute(query.order_by(ShipmentRow.version.desc())):
            waiting.setdefault(row.id_key, []).append((row, is_replaced))
        taken = set(ids.values())
        for exactly in (True, False):
            for finding in unknown:
                for row, is_replaced in waiting.get(finding["id_key"], ()):
                    suppliers = {row.supplier_key, finding["supplier_key"]}
                    fits = len(suppliers) == 1 or (not exactly and (is_replaced or "" in suppliers))
                    if fits and row.id not in taken and finding["record_id"] not in ids:
                        row.record_id, ids[finding["record_id"]] = finding["record_id"], row.id
                        taken.add(row.id)

    def _show_latest(self, chosen: Chosen, version: int) -> None:
        """Copy each shipment's latest live result into its row. One with none keeps what it last showed."""
        own = aliased(ResultRow)
        live = select(own.batch).join(BatchRow).where(own.shipment == ShipmentRow.id, BatchRow.state == "live")
        live = live.correlate(ShipmentRow)
        latest = live.order_by(own.batch.desc()).limit(1).scalar_subquery()
        values = {name: getattr(ResultRow, name) for name in _FINDING}
        values["date"] = func.coalesce(func.nullif(ResultRow.date, ""), ShipmentRow.date)
        current = (ResultRow.shipment == ShipmentRow.id) & (ResultRow.batch == latest)
        self._update(chosen & current, earlier_verdict=ShipmentRow.verdict, **values)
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

    def _log(
        self,
        kind: str,
        batch: BatchRow,
        note: str = "",
        shipment: str | None = None,
        decided: ReviewDecision | None = None,
    ) -> int:
        event = EventRow(
            organisation=self.organisation,
            time=self.time,
            user=self.user,
            kind=kind,
            run=batch.name,
            run_title=batch.summary["title"],
            note=note,
            shipment=shipment,
            decided=decided and decided.model_dump(exclude={"user", "time", "note", "version"}),
        )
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


def _sharing_marks(batch: BatchRow, side: str) -> Select[str]:
    """Where a batch shares an id or a sample's values with another live one: its `own` shipments, or the `other`s."""
    own, other = aliased(MarkRow), aliased(MarkRow)
    query = select((own if side == "own" else other).shipment).select_from(own).join(other, own.mark == other.mark)
    query = query.join(BatchRow, BatchRow.id == other.batch).filter_by(organisation=batch.organisation, state="live")
    return query.where(own.batch == batch.id, other.batch != batch.id).correlate(None)
