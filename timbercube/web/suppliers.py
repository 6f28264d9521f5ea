"""Suppliers as one run saw them, and as they stand now in the register."""

from typing import Any

import numpy as np

from timbercube.errors import NotFoundError
from timbercube.inference.origin.testing.verdicts import benjamini_hochberg
from timbercube.reports import plain_words
from timbercube.runs.lookups import TableRow, is_named
from timbercube.web.queue import closeness, page_of
from timbercube.web.register.filters import Search
from timbercube.web.register.findings import key_of
from timbercube.web.register.reading import Register
from timbercube.web.review import Review

MOST_PAST_SHIPMENTS = 500


def run_suppliers(review: Review, wanted: Search) -> dict[str, Any]:
    """Most suspect first."""
    review.require_screening("suppliers")
    columns = review.run.record.tables["suppliers"]
    hits = f"SELECT *, {closeness('supplier')} AS closeness FROM suppliers"
    order = "closeness, " + "p_value, " * ("p_value" in columns) + "rejected DESC, not_assessed DESC, supplier"
    matches = f"SELECT * FROM ({hits}) WHERE supplier != '' AND closeness IS NOT NULL"
    total, page = page_of(review, matches, order, {"search": wanted.search}, wanted)
    entries = [_shown(each, review.run.alpha) for each in page.select(columns).to_pylist()]
    return {"total": total, "hidden": 0, "entries": entries}


def current_suppliers(register: Register, wanted: Search) -> dict[str, Any]:
    """Most suspect first, after any whose whole name was searched for."""
    suppliers, search = _with_q_values(register), key_of(wanted.search)
    keys = sorted((key for key in suppliers if search in key), key=lambda key: (key != search, *_rank(suppliers[key])))
    page = [suppliers[key] for key in keys[wanted.offset :][: wanted.limit]]
    return {"total": len(keys), "hidden": 0, "entries": [_shown(each, each["alpha"]) for each in page]}


def supplier_page(register: Register, name: str, review: Review | None = None) -> dict[str, Any]:
    """`review` answers for the register if it is a --run run that was too large to enter."""
    supplier = _with_q_values(register).get(key_of(name))
    if supplier is None and review and review.batch.kind == "given":
        found = review.run.query(f"SELECT * FROM suppliers WHERE {is_named('supplier')}", {"supplier": name})
        supplier = next((each | {"alpha": review.run.alpha} for each in found.to_pylist()), None)
    if supplier is None:
        raise NotFoundError(f"The register has no supplier {name}. Check the name.")
    history = register.shipments_of(key_of(name), MOST_PAST_SHIPMENTS)
    return {
        "supplier": _shown(supplier, supplier["alpha"]),
        "finding": plain_words.supplier_finding(supplier, supplier["alpha"]),
        "run": max(history, key=lambda each: each["version"])["run"] if history else "",
        "history": history,
        "history_total": supplier["shipments"],
    }


def _with_q_values(register: Register) -> dict[str, TableRow]:
    """A q-value allows for all the register's suppliers, so it is worked out when it is asked for."""
    suppliers = {key: each for key, each in register.suppliers().items() if each}
    tested = [each for each in suppliers.values() if each.get("p_value") is not None]
    q_values = benjamini_hochberg(np.array([each["p_value"] for each in tested], float))
    for supplier, q_value in zip(tested, q_values.tolist(), strict=True):
        supplier["q_value"] = q_value
    return suppliers


def _rank(supplier: TableRow) -> tuple[Any, ...]:
    p_value = 1 if supplier.get("p_value") is None else supplier["p_value"]
    return not supplier.get("reason"), p_value, -supplier["not_assessed"], supplier["supplier"]


def _shown(supplier: TableRow, alpha: float) -> TableRow:
    verdict = plain_words.supplier_verdict(supplier, alpha)
    return supplier | {"verdict": verdict, "q_text": plain_words.probability(supplier.get("q_value"), alpha)}
