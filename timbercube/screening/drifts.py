"""What only the whole batch shows: a lab's drift on some analytes."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from timbercube.cube.ragged import groups
from timbercube.inference.origin.lab_values.drift import Probe, drifting_analytes
from timbercube.inputs.analytes import kind
from timbercube.reports.phrases import codes, filled
from timbercube.samples.prepared import Samples
from timbercube.screening.block import Block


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

    def probe(rows: np.ndarray) -> Probe:
        genus = atlas[samples.genus[rows[0]]]
        values, claimed = samples.values[rows][:, genus.columns], genus.cells(cell[rows]).surface
        return Probe(genus.panels, genus.columns, values, claimed, supplier[rows])

    for rows in (tested[each] for each in groups(codes(samples.rows["lab"])[tested])):
        drifting = drifting_analytes([probe(rows[each]) for each in groups(samples.genus[rows])], is_element)
        if drifting.any():
            masks[samples.rows["lab"][rows[0]].as_py()] = drifting
    return Drifts(masks, {lab: analytes[mask].tolist() for lab, mask in masks.items()})
