"""A page of a run's queue, searched and filtered by DuckDB."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from timbercube.errors import NotFoundError
from timbercube.runs import lookups
from timbercube.web.register.filters import OutcomeFilter, Paging
from timbercube.web.review import Review
from timbercube.web.store import Choice

_OF_SHIPMENTS = ["shipment_id", "supplier", "verdict", "p_value", "q_value", "action", "samples"]


class QueueFilter(OutcomeFilter):
    plot: int | None = Field(None, ge=0, lt=2**31, description="The id of a feature of plots.geojson that is claimed.")


def closeness(*columns: str) -> str:
    """SQL for how well the best of some columns matches $search: 0 exactly, up to 3 in part, and null not at all."""
    cases = (
        f"""CASE WHEN NOT contains(name_key({column}), name_key($search)) THEN NULL WHEN {column} = $search THEN 0
        WHEN name_key({column}) = name_key($search) THEN 1
        WHEN starts_with(name_key({column}), name_key($search)) THEN 2 ELSE 3 END"""
        for column in columns
    )
    return f"least({', '.join(cases)})"


def page_of(review: Review, matches: str, order: str, parameters: dict[str, Any], page: Paging) -> tuple[int, Any]:
    """How many rows the query `matches` has, and one page of them."""
    rows = review.run.query(f"{matches} ORDER BY {order} LIMIT {page.limit} OFFSET {page.offset}", parameters)
    if len(rows) < page.limit and (len(rows) or not page.offset):
        return page.offset + len(rows), rows
    return _count(review, matches, parameters), rows


def queue_page(review: Review, wanted: QueueFilter, decided: Mapping[int, Choice]) -> dict[str, Any]:
    """A screen run's shipments, most suspect first, or a locate run's samples. `decided` is by rank, from 1."""
    if not review.has_queue:
        raise NotFoundError(f"{review.name} is a {review.run.job} run, which has no queue. Read its tables.")
    return _shipments(review, wanted, decided) if review.screened else _locations(review, wanted)


def _locations(review: Review, wanted: QueueFilter) -> dict[str, Any]:
    # A manifest's rows with no sample are counted in the batch's notes. Not every run has the column that marks them.
    sampled = "NOT unsampled" if review.summary.samples < review.run.record.samples else "true"
    hits = f"""SELECT sample_row, {closeness("sample_id", "shipment_id", "supplier", "genus")} AS closeness
        FROM samples WHERE {sampled}"""
    matches, order = f"SELECT * FROM ({hits}) WHERE closeness IS NOT NULL", "closeness, sample_row"
    total, page = page_of(review, matches, order if wanted.search else "sample_row", {"search": wanted.search}, wanted)
    samples = lookups.samples_at(review.run, page["sample_row"].to_pylist())
    return {"total": total, "hidden": 0, "entries": [review.shown_sample(sample) for sample in samples]}


def _shipments(review: Review, wanted: QueueFilter, decided: Mapping[int, Choice]) -> dict[str, Any]:
    """`hidden` counts the matches of the search that the filters leave out."""
    found, sought = _found(review, wanted)
    filters = wanted.model_dump(include={"verdict", "action", "supplier"}, exclude_none=True)
    conditions = [lookups.is_named(column) for column in filters]
    if wanted.decision:
        filters["ranks"] = [0, *(rank for rank, choice in decided.items() if wanted.decision in (choice, "none"))]
        conditions.append(f"rank + 1 {'NOT IN' if wanted.decision == 'none' else 'IN'} (SELECT unnest($ranks))")
    matches = f"{found} WHERE {' AND '.join(conditions) or 'true'}"
    total, page = page_of(review, matches, "closeness, rank", sought | filters, wanted)
    hidden = _count(review, found, sought) - total if wanted.search and filters else 0
    entries = _entries(review, page["rank"].to_numpy(), page["hit"].to_numpy(), decided)
    return {"total": total, "hidden": hidden, "entries": entries}


def _found(review: Review, wanted: QueueFilter) -> tuple[str, dict[str, Any]]:
    """SQL and its parameters for the shipments that a search or a plot finds.

    Each has its best `hit`, which is the row of a sample, or -1 where the shipment itself matches.
    """
    if wanted.search:
        genera = f"SELECT genus, {closeness('genus')} AS closeness FROM (SELECT DISTINCT genus FROM samples)"
        plots = f"SELECT ground, {closeness('plot_id', 'reference', 'file')} AS closeness FROM grounds"
        hits = f"""SELECT shipment_key, {closeness("shipment_id", "supplier", "reference")} AS closeness, -1 AS hit
                FROM shipments
            UNION ALL SELECT shipment_key, {closeness("sample_id")}, sample_row FROM samples
            UNION ALL SELECT shipment_key, closeness, sample_row FROM ({genera}) JOIN samples USING (genus)
            UNION ALL SELECT shipment_key, closeness, sample_row
                FROM ({plots}) JOIN checks USING (ground) JOIN samples USING (sample_row)"""
        parameters: dict[str, Any] = {"search": wanted.search}
    elif wanted.plot is not None:
        hits = """SELECT shipment_key, 0 AS closeness, sample_row AS hit
            FROM checks JOIN samples USING (sample_row) WHERE ground = $plot"""
        parameters = {"plot": wanted.plot}
    else:
        return "SELECT rank, 0 AS closeness, -1 AS hit FROM shipments", {}
    best = f"""SELECT shipment_key, unnest(min({{'closeness': closeness, 'hit': hit}})) FROM ({hits})
        WHERE closeness IS NOT NULL GROUP BY shipment_key"""
    return f"SELECT rank, closeness, hit FROM shipments JOIN ({best}) USING (shipment_key)", parameters


def _count(review: Review, query: str, parameters: dict[str, Any]) -> int:
    return review.run.query(f"SELECT count(*) FROM ({query})", parameters)[0][0].as_py()


def _entries(
    review: Review, ranks: np.ndarray, hits: np.ndarray, decided: Mapping[int, Choice]
) -> list[dict[str, Any]]:
    shipments = review.run.stored.rows("shipments", ranks, [*_OF_SHIPMENTS, "worst_row", "worst_sample"]).to_pylist()
    found = iter(review.run.stored.rows("samples", hits[hits >= 0], ["sample_id"])[0].to_pylist())
    entries = []
    for shipment, rank, hit in zip(shipments, (ranks + 1).tolist(), hits.tolist(), strict=True):
        row, sample_id = (hit, next(found)) if hit >= 0 else (shipment["worst_row"], shipment["worst_sample"])
        shown = {"row": row + 1, "sample_id": sample_id}
        shown |= {"rank": rank, "decision": decided.get(rank), "p_text": review.p_text(shipment["p_value"])}
        entries.append({name: shipment[name] for name in _OF_SHIPMENTS} | shown)
    return entries
