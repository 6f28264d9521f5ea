"""What the register keeps of a screening: a row for each shipment."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import msgspec

from timbercube.names import name_key
from timbercube.reports import plain_words
from timbercube.runs.evidence_page import input_files
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run
from timbercube.runs.standings import BOUNDS

_SHIPMENTS_AT_ONCE = 10_000
# PostgreSQL cannot index much longer text.
_MOST_KEY_CHARACTERS = 400
# About a kilometre, so that a plot which is saved again with other rounding is the same ground.
_GROUND_DECIMALS = 2
_SHIPMENTS = """
WITH chosen AS (SELECT * FROM shipments WHERE rank >= $first AND rank < $last),
theirs AS (SELECT * FROM samples SEMI JOIN chosen USING (shipment_key)),
sampled AS (
    SELECT shipment_key, list(DISTINCT file) FILTER (NOT earlier) AS files,
        flatten(list(DISTINCT [sample_id, genus, claim])) AS sample_names,
        list_sort(list(DISTINCT concat_ws('|', sample_id, genus, claim, analytes_used))) AS tested
    FROM theirs GROUP BY shipment_key
), claimed AS (
    SELECT shipment_key, flatten(list(DISTINCT list_value(*COLUMNS('^(plot_id|alias|reference)$')))) AS plot_names,
        list(DISTINCT file) AS plot_files
    FROM (SELECT shipment_key, sample_row FROM theirs) JOIN checks USING (sample_row) JOIN grounds USING (ground)
    GROUP BY shipment_key
)
SELECT chosen.*, sampled.*, plot_names, plot_files, standings AS standing, changed
FROM chosen JOIN standings USING (shipment_key) JOIN sampled USING (shipment_key)
LEFT JOIN claimed USING (shipment_key) LEFT JOIN (
    SELECT shipment_key, list(changes) AS changed FROM changes WHERE what != 'verdict' GROUP BY shipment_key
) USING (shipment_key) ORDER BY rank
"""
_OF_A_CHANGE = ("what", "sample_id", "before", "after", "verdict_before")
_AS_STORED = ("record_id", "absorbed", "shipment_id", "supplier", "verdict", "p_value", "action", "samples", "rank")


def key_of(name: str) -> str:
    return name_key(name)[:_MOST_KEY_CHARACTERS]


def marks_of(shipment_ids: Iterable[str], fingerprints: Iterable[int | None]) -> list[str]:
    return [*(f"id {key_of(each)}" for each in shipment_ids), *(f"values {each}" for each in fingerprints if each)]


def options_of(run: Run) -> dict[str, Any]:
    """The options of `screen` that give a run's shipments the same test again. `watch` may name one of its regions."""
    options = {name: value for name, value in run.record.options.items() if name in ("alpha", "watch", "max_yield")}
    regions = [run.moved(file["url"]) for file in run.record.inputs.get("regions", ()) if file["url"]]
    return options | ({"regions": regions} if regions and options.get("watch") else {})


def findings_of(run: Run, title: str, ranks: range) -> Iterator[list[dict[str, Any]]]:
    """For the shipments with these ranks, a `ResultRow`'s columns, `record_id`, `absorbed`, `is_lone` and `marks`."""
    given = [(option, file["name"]) for option, file in input_files(run) if file["url"]]
    names, manifests = {name for _, name in given}, [name for option, name in given if option == "manifest"]
    for first in ranks[::_SHIPMENTS_AT_ONCE]:
        shipments = run.query(_SHIPMENTS, {"first": first, "last": min(first + _SHIPMENTS_AT_ONCE, ranks.stop)})
        findings = []
        for shipment in shipments.to_pylist():
            # A run does not record which of several manifests listed a shipment that has samples.
            files = [
                *(shipment["files"] or ()),
                *(shipment["plot_files"] or ()),
                *(manifests if len(manifests) == 1 else ()),
            ]
            findings.append(_finding(run, title, shipment, sorted(names.intersection(files))))
        yield findings


def _finding(run: Run, title: str, shipment: TableRow, files: list[str]) -> dict[str, Any]:
    standing, changes = shipment["standing"], shipment["changed"] or []
    names = [standing[name] for name in ("shipment_id", "supplier", "reference")]
    names += shipment["sample_names"] + (shipment["plot_names"] or [])
    shown = {name: shipment[name] for name in ("reason", "flags", "lifted", "earlier_verdict")}
    shown |= {"reference": standing["reference"], "run_title": title, "row": shipment["worst_row"] + 1}
    shown["cube"] = plain_words.cube_title(run.record.inputs["cube"])
    of_the_run = {"run_key": run.record.key, "run": run.url.rpartition("/")[2], "run_date": run.record.finished[:10]}
    return {name: shipment[name] for name in _AS_STORED} | {
        "run": run.name,
        "id_key": key_of(shipment["shipment_id"]),
        "supplier_key": key_of(shipment["supplier"]),
        "priority": shipment["priority"],
        "date": _day(standing["date"]),
        "search": "\n".join(name_key(name) for name in dict.fromkeys(names) if name),
        "evidence": _evidence(shipment),
        "shown": shown | {"p_text": plain_words.probability(shipment["p_value"], run.alpha)},
        "details": {
            "files": files,
            "changes": [{name: each[name] for name in _OF_A_CHANGE} for each in changes if each["is_own"]],
        },
        "standing": msgspec.json.encode(standing | of_the_run).decode(),
        **{name: standing[name] for name in ("is_lone", "has_finding", *BOUNDS)},
        "marks": marks_of([shipment["shipment_id"]], standing["fingerprints"]),
    }


def _evidence(shipment: TableRow) -> str:
    """A hash of all that a release rests on. The p-value is left out, since every new cube changes it a little."""
    standing = shipment["standing"]
    outcome = shipment["verdict"], shipment["action"], standing["has_finding"], len(shipment["changed"] or ())
    values = sorted({each for each in standing["fingerprints"] if each})
    ground = [standing[name] and round(standing[name], _GROUND_DECIMALS) for name in BOUNDS]
    facts = outcome, shipment["tested"], values, ground, key_of(shipment["supplier"]), standing["volume"]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _day(text: str) -> str:
    """A manifest's date as the reader left it, or "" if that is no day of the calendar."""
    try:
        return str(date.fromisoformat(text[:10]))
    except ValueError:
        return ""
