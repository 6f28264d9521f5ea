"""Roll samples up into the review queue of shipments, and shipments into suppliers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.verdicts import NOT_ASSESSED, REJECTED, VERDICTS, bonferroni, roll_up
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
LOOKS_WATCHED = 0.5
_SPECIES_DOUBT = ("", "not_rejected", "not_assessed", "rejected")
_WRONG_SPECIES = _SPECIES_DOUBT.index("rejected")
_OF_WORST = ["evidence", "plots_claimed", "cells_claimed", "claim_extent_km", "share_fitting", "best_plot", "off_map"]


def review_queue(run: Run, extra: Sequence[str]) -> pa.Table:
    """`extra` are the watch and species columns. `worst_row`, `shipment_key` and `priority` are inner columns."""
    inner = ["shipment_key", "counted", "verdict_code", "in_watched", "p_value", "fault"]
    samples = run.table(
        "samples", [*inner, *_OF_WORST, *extra, "sample_id", "shipment_id", "supplier", "reason", "flags"]
    )
    key, verdict, p_value = (samples[name].to_numpy() for name in ("shipment_key", "verdict_code", "p_value"))
    counted = np.flatnonzero(samples["counted"].to_numpy())
    shipments = Ragged.from_pairs(key[counted], counted, key.max(initial=-1) + 1)
    members, rolled = shipments.values, roll_up(shipments, verdict, p_value, run.alpha)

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
        priority = np.where(looks > LOOKS_WATCHED, np.fmin(priority, run.alpha * (1 - looks) ** 2), priority)
    inspect = (
        (priority <= run.alpha)
        | (count(in_watched | (_species(samples) == _WRONG_SPECIES)) > 0)
        | (rolled.verdict == REJECTED)
    )
    faulty, flagged = count(filled(samples["fault"])) > 0, filled(samples["flags"])
    causes = [inspect & faulty, inspect, faulty, rolled.verdict == NOT_ASSESSED, count(flagged) > 0]
    action = np.select(causes, range(len(causes)), len(causes))
    # What could not be tested comes straight after what failed the test, ahead of all that passed it.
    priority = np.where(inspect | (rolled.verdict == NOT_ASSESSED), np.fmin(priority, run.alpha), priority)
    worst = with_most(-np.where((verdict == NOT_ASSESSED) | in_watched, np.fmin(suspicion, run.alpha), suspicion))
    evidence = np.nan_to_num(samples["evidence"].to_numpy()[worst], nan=0)
    order = np.lexsort([evidence, ~inspect, priority])

    def of(name: str, rows: np.ndarray) -> pa.ChunkedArray:
        return samples[name].take(rows[order])

    given = of("shipment_id", worst)
    table = {
        "shipment_id": either(filled(given), given, of("sample_id", worst)),
        "worst_sample": of("sample_id", worst),
    }
    table |= {"verdict": named(VERDICTS, rolled.verdict[order]), "action": named(ACTIONS, action[order])}
    numbers = {"p_value": rolled.p_value, "q_value": rolled.q_value, "samples": shipments.counts}
    numbers |= {"rejected_samples": count(verdict == REJECTED), "unassessed_samples": count(verdict == NOT_ASSESSED)}
    numbers |= {"worst_row": worst, "shipment_key": np.arange(len(worst)), "priority": priority}
    table |= {name: pa.array(values[order], from_pandas=True) for name, values in numbers.items()}
    table |= {name: of(name, worst) for name in _OF_WORST}
    table["supplier"] = of("supplier", with_most(filled(samples["supplier"]) * 1.0))
    table["reason"] = either(action[order] < len(ACTIONS) - 1, of("reason", worst))
    table["flags"] = of("flags", with_most(flagged + 2.0 * in_watched))
    for prefix in {name.partition("_")[0] for name in extra}:
        rows = with_most(samples["watch_odds"].to_numpy() if prefix == "watch" else _species(samples) * 1.0)
        table |= {name: of(name, rows) for name in extra if name.startswith(prefix)}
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
