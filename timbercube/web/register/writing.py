"""Every change to an organisation's register. Each one is logged, and gives its shipments a new version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

from sqlalchemy import ColumnElement, case, delete, exists, func, insert, or_, select, update
from sqlalchemy.orm import Session, aliased

from timbercube.inference.origin.shipments.actions import ACTIONS, NO_ACTION, NOT_SAMPLED
from timbercube.runs.result import Run
from timbercube.web.answers import ReviewDecision
from timbercube.web.register.database import Database
from timbercube.web.register.findings import findings_of, key_of
from timbercube.web.register.schema import BatchRow, EventRow, Finding, ResultRow, ShipmentRow, SupplierRow

Chosen = ColumnElement[bool]
_FINDING = list(Finding.__annotations__)


@dataclass(frozen=True)
class Writer:
    """Changes that `user` makes at `time`, within one transaction."""

    session: Session
    organisation: str
    user: str
    time: datetime

    def enter(self, batch: BatchRow, run: Run | None, note: str = "") -> None:
        """Make a batch live, and its results its shipments' current ones. A damaged batch has no `run`."""
        batch.state = "live"
        self.session.add(batch)
        version = self._log("result", batch, note)
        if run is None or run.job != "screen":
            return
        for findings in findings_of(run, batch.summary["title"]):
            ids = self._identify(batch, findings)
            rows = [each | {"batch": batch.id, "shipment": id} for each, id in zip(findings, ids, strict=True)]
            self.session.execute(insert(ResultRow), rows)
        self._show_latest(held_by(batch), version)
        for supplier in run.query("SELECT * FROM suppliers WHERE shipments > 0 AND supplier != ''").to_pylist():
            key = {"simulated": batch.summary["simulated"], "supplier_key": key_of(supplier["supplier"])}
            self.session.merge(
                SupplierRow(organisation=self.organisation, shown=supplier | {"alpha": run.alpha}, **key)
            )
        self._count_suppliers(batch)

    def withdraw(self, batch: BatchRow, note: str) -> None:
        """The shipments that other batches hold too must then be screened again without it."""
        self.session.add(batch)
        if batch.state == "live":
            batch.state, batch.withdrawn = "withdrawn", {"user": self.user, "time": self.time, "note": note}
            self._show_latest(held_by(batch), self._log("withdrawn", batch, note))
            self.mark_stale(held_by(batch))
            self._count_suppliers(batch)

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
        self.session.execute(delete(ResultRow).where(ResultRow.batch == batch.id))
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
            self.mark_stale(held_by(batch) & ~_has_one_result())

    def mark_stale(self, chosen: Chosen, stale: bool = True) -> None:
        self._update(chosen, stale=~ShipmentRow.withdrawn if stale else False)
        self._settle(chosen)

    def mark_unpooled(self, batch: BatchRow) -> None:
        """A run that was made without the history must not hide what earlier ones found."""
        self.mark_stale(held_by(batch) & ~_has_one_result())

    def _count_suppliers(self, batch: BatchRow) -> None:
        """Bring the counts of a batch's suppliers up to date."""
        book = {"organisation": self.organisation, "simulated": batch.summary["simulated"]}
        keys = select(ResultRow.supplier_key).filter_by(batch=batch.id)
        counts = [func.count().filter(ShipmentRow.verdict == each).label(each) for each in ("rejected", "not_assessed")]
        query = select(ShipmentRow.supplier_key, func.count().label("shipments"), *counts)
        query = query.filter_by(withdrawn=False, **book).where(ShipmentRow.supplier_key.in_(keys))
        found = {row["supplier_key"]: row for row in self.session.execute(query.group_by("supplier_key")).mappings()}
        for row in self.session.scalars(
            select(SupplierRow).filter_by(**book).where(SupplierRow.supplier_key.in_(keys))
        ):
            if row.supplier_key in found:
                row.shown = row.shown | dict(found[row.supplier_key])
            else:
                self.session.delete(row)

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


def _has_one_result() -> Chosen:
    live = select(func.count()).select_from(ResultRow).join(BatchRow).where(BatchRow.state == "live")
    return live.where(ResultRow.shipment == ShipmentRow.id).scalar_subquery() == 1
