"""What a run's `report.html` shows. Neither its size nor the memory that it takes grows with the batch."""

from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.testing.verdicts import VERDICTS
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.plain_words import DISCOVERY_RATE
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.result import Run

QUEUE_ROWS = 100
LINKED_ROWS = 20
OTHER_ROWS = 10
# Points closer than this share of the map's width fall on one pixel.
_PIXEL = 1 / 1000
# The actions that ask nothing of a reviewer.
_IDLE = ("none", "not sampled")


def overview(run: Run) -> dict[str, Any]:
    drawn = OutlineMap(run.atlas.cube.grid.bounds)
    off_map = run.query(f"SELECT count(*) FROM samples WHERE off_map > {OFF_MAP_DOMINATES}")[0][0].as_py()
    context = {"name": run.name, "record": run.record, "cube": run.atlas.cube, "off_map": off_map}
    context |= {"faults": _faults(run), "map": drawn}
    return context | (_screened(run, drawn) if run.job == "screen" else _located(run, drawn))


def _faults(run: Run) -> list[dict[str, Any]]:
    """Faults grouped by their last sentence, which is the remedy."""
    return run.query(f"""
        SELECT string_split(fault, '. ')[-1] AS remedy, count(*) AS samples,
            arg_min(sample_id, sample_row) AS sample_id, arg_min(fault, sample_row) AS example
        FROM samples WHERE fault <> '' GROUP BY remedy ORDER BY count(*) DESC, min(sample_row) LIMIT {2 * OTHER_ROWS}
    """).to_pylist()


def _spots(run: Run, source: str, group: str) -> pa.Table:
    """The distinct pixels of `source`'s lon and lat, for each value of `group`."""
    west, _, east, _ = run.atlas.cube.grid.bounds
    return run.query(
        f"""SELECT DISTINCT {group} AS kind, round(lon / $step) * $step AS lon, round(lat / $step) * $step AS lat
        FROM {source} WHERE lon IS NOT NULL""",
        {"step": (east - west) * _PIXEL},
    )


def _draw(drawn: OutlineMap, spots: pa.Table, kind: object, style: str, label: str) -> None:
    mine = spots["kind"].to_numpy() == kind
    drawn.points(style, spots["lon"].to_numpy()[mine], spots["lat"].to_numpy()[mine], label)


def _located(run: Run, drawn: OutlineMap) -> dict[str, Any]:
    off_map = f"coalesce(off_map > {OFF_MAP_DOMINATES}, false)"
    spots = _spots(run, "samples", off_map)
    _draw(drawn, spots, False, "best", "estimate")
    _draw(drawn, spots, True, "dot_not_assessed", "probably off the map")
    # A manifest's row with no sample stands in locations.csv, but is no sample.
    counted = "true" if run.record.options["by"] else "NOT unsampled"
    counts = run.query(f"""
        SELECT count(*) FILTER (lon IS NOT NULL AND NOT {off_map}) AS located,
            count(*) FILTER ({off_map}) AS probably_off_the_map, count(*) FILTER (lon IS NULL) AS not_located
        FROM samples WHERE {counted}
    """).to_pylist()[0]
    countries = run.query(f"""
        SELECT country, count(*) AS samples FROM samples WHERE lon IS NOT NULL AND NOT {off_map}
        GROUP BY country ORDER BY 2 DESC, 1 LIMIT {OTHER_ROWS}
    """)
    unplaced = run.query(f"""
        SELECT sample_id, reason FROM samples WHERE {counted} AND (lon IS NULL OR {off_map})
        ORDER BY lon IS NOT NULL, sample_row LIMIT {QUEUE_ROWS}
    """)
    return {"counts": {"samples": counts}, "countries": countries.to_pylist(), "unplaced": unplaced.to_pylist()}


def _screened(run: Run, drawn: OutlineMap) -> dict[str, Any]:
    verdicts = ", ".join(f"count(*) FILTER (verdict = '{name}') AS {name}" for name in VERDICTS)
    counts = {"samples": run.query(f"SELECT {verdicts}, count_if(unsampled) AS unsampled FROM samples").to_pylist()[0]}
    # A manifest's row with no sample stands in samples.csv, but is no sample.
    unsampled = int(counts["samples"].pop("unsampled") or 0)
    counts["samples"]["not_assessed"] -= unsampled
    actions = run.query(f"""
        SELECT action, count(*) AS shipments, count(*) FILTER (q_value <= {DISCOVERY_RATE}) AS discoveries, {verdicts}
        FROM shipments GROUP BY action ORDER BY action = 'none', min(rank)
    """).to_pylist()
    counts["shipments"] = {name: sum(row[name] for row in actions) for name in VERDICTS}
    if unsampled:
        query = "SELECT count(*) AS shipments_checked, count(*) FILTER (has_finding) AS with_findings FROM shipments"
        counts["paperwork"] = run.query(query).to_pylist()[0]
    ranks = run.query(f"SELECT rank FROM shipments WHERE action NOT IN {_IDLE} ORDER BY rank LIMIT {QUEUE_ROWS}")
    queue = run.stored.rows("shipments", ranks[0].to_numpy()).to_pylist()
    _draw_plots(run, drawn)
    _draw_best_fits(run, drawn, [row["worst_row"] for row in queue if row["verdict"] == "rejected"][:LINKED_ROWS])
    notes = "SELECT DISTINCT genus || ': ' || watch_note FROM samples WHERE watch_note <> '' ORDER BY 1"
    return {
        "counts": counts | _on_record(run),
        "turned": run.query(f"FROM changes WHERE is_own AND what = 'verdict' LIMIT {QUEUE_ROWS}").to_pylist(),
        "unsampled": unsampled,
        "actions": actions,
        "expected_false_alarms": run.alpha * (counts["shipments"]["rejected"] + counts["shipments"]["not_rejected"]),
        "discoveries": sum(row["discoveries"] for row in actions),
        "to_review": sum(row["shipments"] for row in actions if row["action"] not in _IDLE),
        "queue": queue,
        "suppliers": next(run.parts("suppliers"))[:OTHER_ROWS].to_pylist(),
        "watch_notes": run.query(notes)[0].to_pylist() if run.record.options["watch"] else [],
    }


def _on_record(run: Run) -> dict[str, dict[str, int]]:
    """With a history: how many shipments it had, and how many of their verdicts have changed."""
    if "changes" not in run.record.tables:
        return {}
    query = """SELECT count(*) AS shipments_on_record, count(*) FILTER (verdict <> last_verdict) AS verdicts_changed,
        (SELECT count(*) FROM samples WHERE earlier AND NOT unsampled) AS earlier_samples
        FROM shipments WHERE last_verdict <> ''"""
    return {"history": run.query(query).to_pylist()[0]}


def _draw_plots(run: Run, drawn: OutlineMap) -> None:
    """By the verdicts of the shipments that claim them. Few did not pass, so only those are joined."""
    failed = "(SELECT unnest(claim_numbers) AS claim_number, verdict FROM standings WHERE verdict <> 'not_rejected')"
    claimed = f"(SELECT ground, verdict FROM claims JOIN (SELECT DISTINCT * FROM {failed}) USING (claim_number))"
    source = f"grounds LEFT JOIN {claimed} USING (ground)"
    spots = _spots(run, source, "coalesce(verdict, 'not_rejected')")
    for verdict in ("not_rejected", "not_assessed", "rejected"):
        _draw(drawn, spots, verdict, f"dot_{verdict}", f"shipment {verdict.replace('_', ' ')}")


def _draw_best_fits(run: Run, drawn: OutlineMap, rows: list[int]) -> None:
    """A line from each of these samples' first claimed plot to where it fits best."""
    links = run.query(
        f"""SELECT lon, lat, best_lon, best_lat FROM samples LEFT JOIN (
            SELECT claim_number, min(ground) AS ground FROM claims
            WHERE claim_number IN (SELECT claim_number FROM samples WHERE sample_row IN $rows) GROUP BY claim_number
        ) USING (claim_number) LEFT JOIN grounds USING (ground)
        WHERE sample_row IN $rows AND off_map <= {OFF_MAP_DOMINATES} ORDER BY sample_row""",
        {"rows": [*rows, -1]},
    )
    ends = np.column_stack([column.to_numpy() for column in links.columns])
    drawn.lines("link", ends[:, :2], ends[:, 2:])
    drawn.points("best", ends[:, 2], ends[:, 3], f"best fit of the first {len(rows)} rejected")
