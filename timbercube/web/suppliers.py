"""A run's suppliers, and one supplier's shipments in all the runs of an organisation."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from timbercube.errors import NotFoundError
from timbercube.reports import plain_words
from timbercube.runs.lookups import TableRow, is_named
from timbercube.storage import concurrently
from timbercube.web.answers import PastShipment
from timbercube.web.catalogue import Workspace
from timbercube.web.queue import Search, closeness, page_of
from timbercube.web.review import Review
from timbercube.web.store import RunSummary

MOST_PAST_SHIPMENTS = 500


def suppliers_page(review: Review, wanted: Search) -> dict[str, Any]:
    """Most suspect first."""
    review.require_screening("suppliers")
    columns = review.run.record.tables["suppliers"]
    hits = f"SELECT *, {closeness('supplier')} AS closeness FROM suppliers"
    order = "closeness, " + "p_value, " * ("p_value" in columns) + "rejected DESC, not_assessed DESC, supplier"
    matches = f"SELECT * FROM ({hits}) WHERE supplier != '' AND closeness IS NOT NULL"
    total, page = page_of(review, matches, order, {"search": wanted.search}, wanted)
    return {"total": total, "entries": [_shown(review, each) for each in page.select(columns).to_pylist()]}


def supplier_page(workspace: Workspace, review: Review, name: str) -> dict[str, Any]:
    review.require_screening("suppliers")
    found = review.run.query(f"SELECT * FROM suppliers WHERE {is_named('supplier')}", {"supplier": name})
    if not len(found):
        raise NotFoundError(f"Run {review.name} has no supplier {name}. Check the name.")
    supplier = found.select(review.run.record.tables["suppliers"]).to_pylist()[0]
    runs = [each for each in workspace.runs() if each.job == "screen" and each.simulated == review.summary.simulated]
    runs.sort(key=lambda each: each.created)
    by_run = concurrently(lambda each: _shipments_in(workspace, each, name), runs, workspace.store.url)
    # A shipment that was screened again counts once, as it was last screened.
    latest = {each.shipment_id: each for shipments in by_run for each in shipments}
    history = sorted(latest.values(), key=lambda each: (each.date, each.shipment_id))
    return {
        "supplier": _shown(review, supplier),
        "finding": plain_words.supplier_finding(supplier, review.run.alpha),
        "history": [each.model_dump() for each in history[-MOST_PAST_SHIPMENTS:]],
        "history_total": len(history),
    }


def _shown(review: Review, supplier: TableRow) -> TableRow:
    verdict = plain_words.supplier_verdict(supplier, review.run.alpha)
    return supplier | {"verdict": verdict, "q_text": review.p_text(supplier.get("q_value"))}


def _shipments_in(workspace: Workspace, summary: RunSummary, supplier: str) -> list[PastShipment]:
    review = workspace.review(summary.name)
    dated = "date" if "date" in review.run.record.tables["shipments"] else "''"
    query = f"""SELECT shipment_id, verdict, p_value, worst_row, rank, {dated} AS dated FROM shipments
        WHERE {is_named("supplier")} ORDER BY dated DESC, shipment_id DESC LIMIT {MOST_PAST_SHIPMENTS}"""
    shipments = review.run.query(query, {"supplier": supplier}).to_pylist()
    decided = workspace.standing_decisions(review) if shipments else {}
    return [
        PastShipment(
            run=summary.name,
            run_title=summary.title,
            date=_date(each["dated"]) or summary.created,
            shipment_id=each["shipment_id"],
            row=each["worst_row"] + 1,
            verdict=each["verdict"],
            p_value=each["p_value"],
            p_text=review.p_text(each["p_value"]),
            decision=decided.get(each["rank"] + 1),
        )
        for each in shipments
    ]


def _date(text: str | None) -> datetime | None:
    """At noon, so that it is the same day in nearly every reader's time zone."""
    with suppress(ValueError):
        return datetime.fromisoformat(str(text)).replace(hour=12, tzinfo=UTC)
    return None
