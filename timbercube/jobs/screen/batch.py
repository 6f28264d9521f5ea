"""What only the whole batch shows: a lab's drift on some analytes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import groups
from timbercube.inference.origin import drift
from timbercube.inputs.analytes import kind
from timbercube.inputs.lab.remarks import Remarks
from timbercube.jobs.screen.block import Block
from timbercube.reports.phrases import codes, filled, phrase
from timbercube.runs.samples import Samples

FEWEST_IDENTICAL = 3


@dataclass(frozen=True)
class Drifts:
    """For each lab that has drifted, a mask of the cube's analytes, and in `record` their names."""

    masks: dict[str, np.ndarray]
    record: dict[str, list[str]]

    def of(self, samples: Samples) -> np.ndarray:
        """Over (sample, analyte), whether the sample's lab has drifted on it."""
        drifting = np.zeros(samples.values.shape, bool)
        for lab, mask in self.masks.items():
            drifting[pc.equal(samples.rows["lab"], lab).to_numpy()] = mask
        return drifting

    def put_in_doubt(self, samples: Samples) -> Samples:
        return samples.doubting(self.of(samples)) if self.masks else samples


NO_DRIFTS = Drifts({}, {})


def find_drifts(block: Block) -> Drifts:
    """Look for drift in a block that holds a few samples of each of the largest labs' suppliers."""
    atlas, (samples, decision) = block.test.atlas, block.decide(block.samples)
    analytes, cell, supplier = np.array(atlas.cube.analytes), decision.found.best_cell, codes(samples.rows["supplier"])
    is_element = np.array([kind(name) == "element" for name in analytes])
    tested, masks = np.flatnonzero((cell >= 0) & filled(samples.rows["supplier"])), {}

    def probe(rows: np.ndarray) -> drift.Probe:
        genus = atlas[samples.genus[rows[0]]]
        values, claimed = samples.values[rows][:, genus.columns], genus.cells(cell[rows]).surface
        return drift.Probe(genus.panels, genus.columns, values, claimed, supplier[rows])

    for rows in (tested[each] for each in groups(codes(samples.rows["lab"])[tested])):
        drifting = drift.drifting_analytes([probe(rows[each]) for each in groups(samples.genus[rows])], is_element)
        if drifting.any():
            masks[samples.rows["lab"][rows[0]].as_py()] = drifting
    return Drifts(masks, {lab: analytes[mask].tolist() for lab, mask in masks.items()})


def drifting_analytes(samples: Samples, block_of: Callable[[np.ndarray], Block]) -> dict[str, np.ndarray]:
    rows = np.flatnonzero(filled(samples.rows["supplier"]))
    return find_drifts(block_of(rows[:: len(rows) // 1000 + 1])).masks if len(rows) else {}


def shipment_keys(samples: Samples) -> np.ndarray:
    """A number for each shipment. A sample with no `shipment_id` is its own, with its replicates."""
    given = samples.rows["shipment_id"]
    return pd.factorize(np.where(filled(given), codes(given), -1 - samples.piece))[0]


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
