"""What a run's `report.html` shows. Its size does not grow with the batch."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED, VERDICTS
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.phrases import filled, text
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.result import Run

QUEUE_ROWS = 100
LINKED_ROWS = 20
OTHER_ROWS = 10
DISCOVERY_RATE = 0.1


def overview(run: Run, shipments: pa.Table | None) -> dict[str, Any]:
    """`shipments` is a screening's queue."""
    own = ["lon", "lat", "country"] if shipments is None else ["verdict_code", "best_lon", "best_lat"]
    samples = run.table("samples", ["sample_id", "fault", "off_map", *own])
    off_map = samples["off_map"].to_numpy() > OFF_MAP_DOMINATES
    context = {"name": run.name, "record": run.record, "cube": run.atlas.cube, "off_map": int(off_map.sum())}
    context |= {"faults": _faults(samples), "map": (drawn := OutlineMap(run.atlas.cube.grid.bounds))}
    return context | (
        _located(samples, off_map, drawn) if shipments is None else _screened(run, samples, shipments, drawn)
    )


def _faults(samples: pa.Table) -> list[dict[str, Any]]:
    """Faults grouped by their last sentence, which is the remedy."""
    faulty = samples.select(["sample_id", "fault"]).filter(filled(samples["fault"]))
    sentences = pc.split_pattern(text(faulty["fault"]), ". ", max_splits=1, reverse=True)
    remedies = sentences.flatten().take(sentences.offsets.to_numpy()[1:] - 1).dictionary_encode()
    _, first, counts = np.unique(remedies.indices.to_numpy(), return_index=True, return_counts=True)
    return [
        {
            "samples": int(counts[kind]),
            "remedy": remedies.dictionary[kind].as_py(),
            "sample_id": faulty["sample_id"][first[kind]].as_py(),
            "example": faulty["fault"][first[kind]].as_py(),
        }
        for kind in np.argsort(-counts, kind="stable")[: 2 * OTHER_ROWS]
    ]


def _located(samples: pa.Table, off_map: np.ndarray, drawn: OutlineMap) -> dict[str, Any]:
    lon, lat = samples["lon"].to_numpy(), samples["lat"].to_numpy()
    on_map = ~np.isnan(lon) & ~off_map
    drawn.points("dot_not_rejected", lon[on_map], lat[on_map], "estimate")
    drawn.points("dot_not_assessed", lon[off_map], lat[off_map], "probably off the map")
    counts = {"located": on_map.sum(), "probably_off_the_map": off_map.sum(), "not_located": np.isnan(lon).sum()}
    countries = samples["country"].filter(on_map).to_pandas().value_counts()[:OTHER_ROWS]
    return {"counts": {"samples": {name: int(count) for name, count in counts.items()}}, "countries": countries.items()}


def _screened(run: Run, samples: pa.Table, shipments: pa.Table, drawn: OutlineMap) -> dict[str, Any]:
    verdict = samples["verdict_code"].to_numpy()
    counts = {"samples": dict(zip(VERDICTS, np.bincount(verdict, minlength=3).tolist(), strict=True))}
    counts["shipments"] = {name: pc.sum(pc.equal(shipments["verdict"], name), min_count=0).as_py() for name in VERDICTS}
    to_review = np.flatnonzero(pc.not_equal(shipments["action"], "none").to_numpy())
    queue = shipments.take(to_review[:QUEUE_ROWS])

    grounds = run.table("grounds", ["lon", "lat"])
    place = np.column_stack([column.to_numpy() for column in grounds.columns])
    seen, worst = np.zeros((3, len(place)), bool), queue["worst_row"].to_numpy()[:LINKED_ROWS]
    claimed = np.full((len(worst), 2), np.nan)
    for checks in run.parts("checks", ["sample_row", "ground"]):
        row, ground = (column.to_numpy() for column in checks.columns)
        seen[verdict[row], ground] = True
        at = np.searchsorted(row, worst)
        here = np.append(row, -1)[at] == worst
        claimed[here] = place[ground[at[here]]]
    for code in (NOT_REJECTED, NOT_ASSESSED, REJECTED):
        drawn.points(
            f"dot_{VERDICTS[code]}",
            place[seen[code], 0],
            place[seen[code], 1],
            f"a sample {VERDICTS[code].replace('_', ' ')}",
        )
    best = np.column_stack([samples[name].take(worst).to_numpy() for name in ("best_lon", "best_lat")])
    best[samples["off_map"].take(worst).to_numpy() > OFF_MAP_DOMINATES] = np.nan
    drawn.lines("link", claimed, best)
    drawn.points("best", best[:, 0], best[:, 1], f"best fit of the queue's first {len(worst)}")

    notes = run.table("samples", ["genus", "watch_note"]) if run.record.options["watch"] else None
    notes = notes.group_by(notes.column_names, use_threads=False).aggregate([]).to_pylist() if notes else []
    return {
        "counts": counts,
        "expected_false_alarms": run.alpha * (len(shipments) - counts["shipments"]["not_assessed"]),
        "discoveries": int((shipments["q_value"].to_numpy() <= DISCOVERY_RATE).sum()),
        "to_review": len(to_review),
        "queue": queue.to_pylist(),
        "suppliers": run.table("suppliers")[:OTHER_ROWS].to_pylist(),
        "watch_notes": [f"{note['genus']}: {note['watch_note']}" for note in notes if note["watch_note"]],
    }
