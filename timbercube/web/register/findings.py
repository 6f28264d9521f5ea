"""What the register keeps of a screening: a row for each shipment."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from timbercube.names import name_key
from timbercube.reports import plain_words
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run

_SHIPMENTS_AT_ONCE = 10_000
# PostgreSQL cannot index much longer text.
_MOST_KEY_CHARACTERS = 400
_SHIPMENTS = """
WITH chosen AS (SELECT * FROM shipments WHERE rank >= $first AND rank < $last),
theirs AS (SELECT * FROM samples SEMI JOIN chosen USING (shipment_key)),
sampled AS (
    SELECT shipment_key, list(DISTINCT file ORDER BY file) AS files, list(DISTINCT sample_id) || list(DISTINCT genus)
        || list(DISTINCT claim) AS sample_names,
        list_sort(list(DISTINCT concat_ws('|', sample_id, genus, claim, analytes_used))) AS tested
    FROM theirs GROUP BY shipment_key
), claimed AS (
    SELECT shipment_key, flatten(list(DISTINCT list_value(*COLUMNS('^(plot_id|alias|reference)$')))) AS plot_names
    FROM (SELECT shipment_key, sample_row FROM theirs) JOIN checks USING (sample_row) JOIN grounds USING (ground)
    GROUP BY shipment_key
)
SELECT * FROM chosen JOIN sampled USING (shipment_key) LEFT JOIN claimed USING (shipment_key) ORDER BY rank
"""


def key_of(name: str) -> str:
    return name_key(name)[:_MOST_KEY_CHARACTERS]


def findings_of(run: Run, title: str) -> Iterator[list[dict[str, Any]]]:
    """The columns of a `ResultRow` for each of a run's shipments, with its `record_id`, some thousands at a time."""
    for first in range(0, run.stored.length("shipments"), _SHIPMENTS_AT_ONCE):
        shipments = run.query(_SHIPMENTS, {"first": first, "last": first + _SHIPMENTS_AT_ONCE})
        yield [_finding(run, title, shipment) for shipment in shipments.to_pylist()]


def _finding(run: Run, title: str, shipment: TableRow) -> dict[str, Any]:
    """Runs of format 1 have no reference, date or volume."""
    reference, supplier_key = shipment.get("reference", ""), key_of(shipment["supplier"])
    names = [shipment["shipment_id"], shipment["supplier"], reference, *shipment["sample_names"]]
    names += shipment["plot_names"] or []
    # The p-value is left out, so that a new cube does not undo a release unless it changes the verdict or the advice.
    evidence = [shipment["verdict"], shipment["action"], supplier_key, shipment.get("volume"), shipment["tested"]]
    date = re.match(r"\d{4}-\d\d-\d\d", shipment.get("date") or "")
    return {name: shipment[name] for name in ("shipment_id", "supplier", "verdict", "p_value", "action", "rank")} | {
        "run": run.name,
        "record_id": _record_id(shipment),
        "id_key": key_of(shipment["shipment_id"]),
        "supplier_key": supplier_key,
        "priority": shipment["priority"],
        "date": date[0] if date else "",
        "search": "\n".join(name_key(name) for name in dict.fromkeys(names) if name),
        "evidence": hashlib.sha256(ascii(evidence).encode()).hexdigest()[:16],
        "details": {"files": [name for name in shipment["files"] if name], "changes": []},
        "shown": {name: shipment[name] for name in ("samples", "reason", "flags")}
        | {
            "reference": reference,
            "lifted": shipment.get("lifted", False),
            "p_text": plain_words.probability(shipment["p_value"], run.alpha),
            "run_title": title,
            "row": shipment["worst_row"] + 1,
        },
    }


def _record_id(shipment: TableRow) -> str:
    alone = shipment["worst_row"] if shipment["shipment_id"] == shipment["worst_sample"] else ""
    return f"{key_of(shipment['shipment_id'])}|{key_of(shipment['supplier'])}|{alone}"
