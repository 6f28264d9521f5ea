"""Roll samples up into the review queue of shipments, and shipments into suppliers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.verdicts import (
    NOT_ASSESSED,
    REJECTED,
    VERDICTS,
    benjamini_hochberg,
    bonferroni,
    roll_up,
)
from timbercube.jobs.screen.block import Block
from timbercube.reports.phrases import either, filled, named, text
from timbercube.runs.result import Run

SHIPMENT_COLUMNS = [
    *("shipment_id", "verdict", "p_value", "q_value", "action", "supplier", "samples", "rejected_samples"),
    *("unassessed_samples", "worst_sample", "evidence", "plots_claimed", "cells_claimed", "claim_extent_km"),
    *("share_fitting", "best_plot", "off_map", "reason", "flags"),
]
SUPPLIER_COLUMNS = ["supplier", "shipments", "rejected", "not_assessed", "to_inspect", "samples"]
ACTIONS = (
    "inspect and request a corrected file",
    "inspect",
    "request a corrected file",
    "check by other means",
    "check the paperwork",
    "none",
)
# The queue is sorted by these columns, each ascending. None of them is ever empty.
QUEUE_ORDER = ("priority", "action_code", "worst_evidence", "shipment_key")
LOOKS_WATCHED = 0.5
_SPECIES_DOUBT = ("", "not_rejected", "not_assessed", "rejected")
_WRONG_SPECIES = _SPECIES_DOUBT.index("rejected")
_OF_WORST = ["evidence", "plots_claimed", "cells_claimed", "claim_extent_km", "share_fitting", "best_plot", "off_map"]


def shipment_rows(block: Block, samples: pa.Table) -> pa.Table:
    """A row for each shipment of a block that holds whole shipments, in no order and with no `q_value`.

    `samples` is the block's table of decisions. `worst_row`, `shipment_key` and `QUEUE_ORDER` are inner columns.
    """
    extra = [name for name in samples.column_names if name.startswith(("watch_", "species_"))]
    return _rolled_up(samples, block.rows, block.test.alpha, extra)


def review_queue(run: Run, extra: Sequence[str]) -> pa.Table:
    """`extra` are the watch and species columns."""
    inner = ["shipment_key", "counted", "verdict_code", "in_watched", "p_value", "fault"]
    samples = run.table(
        "samples", [*inner, *_OF_WORST, *extra, "sample_id", "shipment_id", "supplier", "reason", "flags"]
    )
    table = _rolled_up(samples, np.arange(len(samples)), run.alpha, extra)
    assessed = pc.not_equal(table["verdict"], "not_assessed").to_numpy()
    q_value = np.full(len(table), np.nan)
    q_value[assessed] = benjamini_hochberg(table["p_value"].to_numpy()[assessed])
    table = table.append_column("q_value", pa.array(q_value, from_pandas=True))
    return table.sort_by([(name, "ascending") for name in QUEUE_ORDER])


def _rolled_up(samples: pa.Table, rows: np.ndarray, alpha: float, extra: Sequence[str]) -> pa.Table:
    verdict, p_value = (samples[name].to_numpy() for name in ("verdict_code", "p_value"))
    counted = np.flatnonzero(samples["counted"].to_numpy())
    keys, key = np.unique(samples["shipment_key"].to_numpy()[counted], return_inverse=True)
    shipments = Ragged.from_pairs(key, counted, len(keys))
    members, rolled = shipments.values, roll_up(shipments, verdict, p_value, alpha)

    def count(marked: np.ndarray) -> np.ndarray:
        return shipments.sum(marked[members])

    def with_most(score: np.ndarray) -> np.ndarray:
        return members[shipments.argmax(np.nan_to_num(score[members], nan=-np.inf))]

    in_watched, suspicion = samples["in_watched"].to_numpy(), _suspicion(samples)
    priority = bonferroni(shipments, suspicion, count(~np.isnan(suspicion)))
    if "watch_probability" in extra:
        # With no claim to test, wood that looks watched ranks among the rejections by how much it does.
        looks = np.where(np.isnan(p_value), np.nan_to_num(samples["watch_probability"].to_numpy()), 0)
        looks = shipments.reduce(np.maximum, looks[members], 0)
        priority = np.where(looks > LOOKS_WATCHED, np.fmin(priority, alpha * (1 - looks) ** 2), priority)
    inspect = (
        (priority <= alpha)
        | (count(in_watched | (_species(samples) == _WRONG_SPECIES)) > 0)
        | (rolled.verdict == REJECTED)
    )
    faulty, flagged = count(filled(samples["fault"])) > 0, filled(samples["flags"])
    causes = [inspect & faulty, inspect, faulty, rolled.verdict == NOT_ASSESSED, count(flagged) > 0]
    action = np.select(causes, range(len(causes)), len(causes))
    # What could not be tested comes straight after what failed the test, ahead of all that passed it.
    priority = np.where(inspect | (rolled.verdict == NOT_ASSESSED), np.fmin(priority, alpha), priority)
    priority = np.nan_to_num(priority, nan=1)
    worst = with_most(-np.where((verdict == NOT_ASSESSED) | in_watched, np.fmin(suspicion, alpha), suspicion))
    evidence = np.nan_to_num(samples["evidence"].to_numpy()[worst], nan=0)

    def of(name: str, chosen: np.ndarray) -> pa.ChunkedArray:
        return samples[name].take(chosen)

    given = of("shipment_id", worst)
    table = {
        "shipment_id": either(filled(given), given, of("sample_id", worst)),
        "worst_sample": of("sample_id", worst),
    }
    table |= {"verdict": named(VERDICTS, rolled.verdict), "action": named(ACTIONS, action)}
    numbers = {"p_value": rolled.p_value, "samples": shipments.counts}
    numbers |= {"rejected_samples": count(verdict == REJECTED), "unassessed_samples": count(verdict == NOT_ASSESSED)}
    numbers |= {"worst_row": rows[worst], "shipment_key": keys, "priority": priority}
    numbers |= {"action_code": action.astype(np.int8), "worst_evidence": evidence}
    table |= {name: pa.array(values, from_pandas=True) for name, values in numbers.items()}
    table |= {name: of(name, worst) for name in _OF_WORST}
    table["supplier"] = of("supplier", with_most(filled(samples["supplier"]) * 1.0))
    table["reason"] = either(action < len(ACTIONS) - 1, of("reason", worst))
    table["flags"] = of("flags", with_most(flagged + 2.0 * in_watched))
    for prefix in {name.partition("_")[0] for name in extra}:
        chosen = with_most(samples["watch_odds"].to_numpy() if prefix == "watch" else _species(samples) * 1.0)
        table |= {name: of(name, chosen) for name in extra if name.startswith(prefix)}
    return pa.table(dict(sorted(table.items())))


def _suspicion(samples: pa.Table) -> np.ndarray:
    """Each sample's smallest p-value or its like, on origin, watched origins and species."""
    suspicion = samples["p_value"].to_numpy()
    if "watch_odds" in samples.column_names:
        # Like a p-value, the inverse of a likelihood ratio is below alpha for at most a share alpha of honest samples.
        suspicion = np.fmin(suspicion, 1 / samples["watch_odds"].to_numpy().astype(np.float64))
    if (wrong := _species(samples) == _WRONG_SPECIES).any():
        suspicion = np.fmin(suspicion, np.where(wrong, samples["species_p_value"].to_numpy(), np.nan))
    return suspicion


def _species(samples: pa.Table) -> np.ndarray:
    """Each sample's place in `_SPECIES_DOUBT`."""
    if "species_verdict" not in samples.column_names:
        return np.zeros(len(samples), int)
    return pc.index_in(samples["species_verdict"], text(_SPECIES_DOUBT)).fill_null(0).to_numpy()


def supplier_counts(shipments: pa.Table) -> pa.Table:
    """One forest's shipments are not independent, so these are counts, with no p-value."""
    encoded = text(shipments["supplier"]).dictionary_encode()
    marks = {name: pc.equal(shipments["verdict"], name) for name in ("rejected", "not_assessed")}
    marks |= {"to_inspect": pc.starts_with(shipments["action"], "inspect"), "samples": shipments["samples"]}
    index, size = encoded.indices.to_numpy(), len(encoded.dictionary)
    table = {"supplier": encoded.dictionary, "shipments": np.bincount(index, minlength=size)}
    table |= {name: np.bincount(index, mark.to_numpy(), size).astype(int) for name, mark in marks.items()}
    return pa.table(table).sort_by(
        [("rejected", "descending"), ("not_assessed", "descending"), ("supplier", "ascending")]
    )


def supplier_rows(run: Run, history: Sequence[Run]) -> pa.Table:
    """A row for each of the run's suppliers, from the stored shipments, read a part at a time."""
    counts = [supplier_counts(part) for part in run.parts("shipments", ["supplier", "verdict", "action", "samples"])]
    sums = pa.concat_tables(counts).group_by("supplier").aggregate([(name, "sum") for name in SUPPLIER_COLUMNS[1:]])
    return sums.rename_columns(SUPPLIER_COLUMNS).sort_by(
        [("rejected", "descending"), ("not_assessed", "descending"), ("supplier", "ascending")]
    )
