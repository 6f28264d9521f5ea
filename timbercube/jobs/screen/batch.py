"""What only the whole batch shows: a lab's drift on an analyte, and one measurement filed under several shipments."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from timbercube.inputs.lab.remarks import Remarks
from timbercube.jobs.screen.block import Block
from timbercube.reports.phrases import codes, filled, phrase
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.samples import Samples

DRIFT_SUPPLIERS = 5
DRIFT_AGREEMENT = 0.8
_SUPPLIERS_CHECKED = 60
_SAMPLES_A_SUPPLIER = 5
_LABS_CHECKED = 20
FEWEST_IDENTICAL = 3


@dataclass(frozen=True)
class Drifts:
    """For each lab that has drifted, a mask of the analytes, and in `record` their names."""

    masks: dict[str, np.ndarray]
    record: dict[str, list[str]]


NO_DRIFTS = Drifts({}, {})


def find_drifts(block: Block) -> Drifts:
    def part(rows: np.ndarray) -> Block:
        return replace(block, rows=block.rows[rows], samples=block.samples.take(rows), claims=block.claims.take(rows))

    masks, analytes = drifting_analytes(block.samples, part), np.array(block.test.atlas.cube.analytes)
    return Drifts(masks, {lab: analytes[mask].tolist() for lab, mask in masks.items()})


def shipment_keys(samples: Samples) -> np.ndarray:
    """A number for each shipment. A sample with no `shipment_id` is its own, with its replicates."""
    given = samples.rows["shipment_id"]
    return pd.factorize(np.where(filled(given), codes(given), -1 - samples.piece))[0]


def drifting_analytes(samples: Samples, block_of: Callable[[np.ndarray], Block]) -> dict[str, np.ndarray]:
    """For each lab, a mask of the analytes on which most suppliers sit off their claims in one direction."""
    rows = np.flatnonzero(filled(samples.rows["supplier"]) & (samples.genus >= 0))
    table = pd.DataFrame({name: codes(samples.rows[name].take(rows)) for name in ("lab", "supplier")}, rows)
    drifts = {}
    for lab in table["lab"].value_counts().index[:_LABS_CHECKED]:
        mine = table[table["lab"] == lab]
        suppliers = mine["supplier"].value_counts().index[:_SUPPLIERS_CHECKED]
        if len(suppliers) < DRIFT_SUPPLIERS:
            continue
        mine = mine[mine["supplier"].isin(suppliers)].sample(frac=1, random_state=0)
        mine = mine.groupby("supplier").head(_SAMPLES_A_SUPPLIER).sort_index()
        block = block_of(mine.index.to_numpy())
        found = block.measure()
        residuals = pd.DataFrame(block.residuals(np.arange(len(mine)), found.best_cell)[0], mine.index)
        offsets = residuals.groupby(mine["supplier"]).median()
        typical, count = offsets.median(), offsets.count()
        agreement = (np.sign(offsets) == np.sign(typical)).sum() / count
        drifting = (count >= DRIFT_SUPPLIERS) & (agreement >= DRIFT_AGREEMENT) & (typical.abs() > 1)
        drifting &= typical.abs() * np.sqrt(count) > 4
        # Wood that is off on many analytes at once, and fits other mapped ground, came from that ground.
        elsewhere = pd.Series(found.off_map).median() < OFF_MAP_DOMINATES and pd.Series(found.ruled_out).median() < 1
        if drifting.any() and not (elsewhere and drifting.sum() > max(1, (count > 0).sum() // 6)):
            drifts[samples.rows["lab"][mine.index[0]].as_py()] = drifting.to_numpy()
    return drifts


def identical_chemistry(samples: Samples, shipment: np.ndarray) -> pa.Array:
    """A flag on each sample whose values also stand under another shipment."""
    fingerprint = np.zeros(len(samples), np.uint64)
    weights = np.random.default_rng(0).integers(0, 2**63, samples.values.shape[1], np.uint64) * np.uint64(
        2
    ) + np.uint64(1)
    for start in range(0, len(samples), 65_536):
        values = samples.values[start : start + 65_536]
        bits = np.nan_to_num(values, nan=np.inf).view(np.uint32).astype(np.uint64)
        enough = (~np.isnan(values)).sum(axis=1) >= FEWEST_IDENTICAL
        fingerprint[start : start + 65_536] = (bits @ weights) * enough
    rows = np.flatnonzero(pd.Series(fingerprint).duplicated(keep=False).to_numpy() & (fingerprint > 0))
    rows = rows[np.lexsort([shipment[rows], fingerprint[rows]])]
    first, last = (
        rows[np.searchsorted(fingerprint[rows], fingerprint[rows], side) - (side == "right")]
        for side in ("left", "right")
    )
    other = np.where(shipment[first] != shipment[rows], first, last)
    rows, other = rows[shipment[other] != shipment[rows]], other[shipment[other] != shipment[rows]]
    remarks = Remarks()
    twin = samples.rows["sample_id"].take(other)
    remarks.add(rows, phrase("Its chemistry is identical to that of sample ", twin, " in another shipment."))
    return remarks.column(len(samples))
