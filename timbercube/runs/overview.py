"""What a run's `report.html` shows. Neither its size nor the memory that it takes grows with the batch."""

from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED, VERDICTS
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.result import Run

QUEUE_ROWS = 100
LINKED_ROWS = 20
OTHER_ROWS = 10
DISCOVERY_RATE = 0.1
# Points closer than this share of the map's width fall on one pixel.
_PIXEL = 1 / 1000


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
    _draw(drawn, spots, False, "dot_not_rejected", "estimate")
    _draw(drawn, spots, True, "dot_not_assessed", "probably off the map")
    counts = run.query(f"""
        SELECT count(*) FILTER (lon IS NOT NULL AND NOT {off_map}) AS located,
            count(*) FILTER ({off_map}) AS probably_off_the_map, count(*) FILTER (lon IS NULL) AS not_located
        FROM samples
    """).to_pylist()[0]
    countries = run.query(f"""
        SELECT country, count(*) FROM samples WHERE lon IS NOT NULL AND NOT {off_map}
        GROUP BY country ORDER BY 2 DESC, 1 LIMIT {OTHER_ROWS}
    """)
    return {"counts": {"samples": counts}, "countries": list(zip(*countries.to_pydict().values(), strict=True))}


def _screened(run: Run, drawn: OutlineMap) -> dict[str, Any]:
    verdicts = ", ".join(f"count(*) FILTER (verdict = '{name}') AS {name}" for name in VERDICTS)
    counts = {"samples": run.query(f"SELECT {verdicts} FROM samples").to_pylist()[0]}
    counts["shipments"] = run.query(f"""
        SELECT {verdicts}, count(*) FILTER (q_value <= {DISCOVERY_RATE}) AS discoveries,
            count(*) FILTER (action <> 'none') AS to_review
        FROM shipments
    """).to_pylist()[0]
    discoveries, to_review = (counts["shipments"].pop(name) for name in ("discoveries", "to_review"))
    ranks = run.query(f"SELECT rank FROM shipments WHERE action <> 'none' ORDER BY rank LIMIT {QUEUE_ROWS}")
    queue = run.stored.rows("shipments", ranks[0].to_numpy())

    spots = _spots(
        run,
        "(SELECT sample_row, ground FROM checks) JOIN (SELECT sample_row, verdict_code FROM samples) "
        "USING (sample_row) JOIN (SELECT ground, lon, lat FROM grounds) USING (ground)",
        "verdict_code",
    )
    for code in (NOT_REJECTED, NOT_ASSESSED, REJECTED):
        _draw(drawn, spots, code, f"dot_{VERDICTS[code]}", f"a sample {VERDICTS[code].replace('_', ' ')}")
    worst = queue["worst_row"].to_pylist()[:LINKED_ROWS]
    links = run.query(
        f"""SELECT lon, lat, best_lon, best_lat FROM samples LEFT JOIN (
            SELECT sample_row, min(ground) AS ground FROM checks WHERE sample_row IN $rows GROUP BY sample_row
        ) USING (sample_row) LEFT JOIN grounds USING (ground)
        WHERE sample_row IN $rows AND off_map <= {OFF_MAP_DOMINATES} ORDER BY sample_row""",
        {"rows": [*worst, -1]},
    )
    ends = np.column_stack([column.to_numpy() for column in links.columns])
    drawn.lines("link", ends[:, :2], ends[:, 2:])
    drawn.points("best", ends[:, 2], ends[:, 3], f"best fit of the queue's first {len(worst)}")

    notes = "SELECT DISTINCT genus || ': ' || watch_note FROM samples WHERE watch_note <> '' ORDER BY 1"
    return {
        "counts": counts,
        "expected_false_alarms": run.alpha * (counts["shipments"]["rejected"] + counts["shipments"]["not_rejected"]),
        "discoveries": discoveries,
        "to_review": to_review,
        "queue": queue.to_pylist(),
        "suppliers": next(run.parts("suppliers"))[:OTHER_ROWS].to_pylist(),
        "watch_notes": run.query(notes)[0].to_pylist() if run.record.options["watch"] else [],
    }
