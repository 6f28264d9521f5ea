"""Pool the samples of each shipment in a block."""

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.decision import Contribution, Decision
from timbercube.inference.origin.fit.measurements import take_cells
from timbercube.inference.origin.shipments.pooling import Members, pooled_p_values
from timbercube.inference.origin.testing.simes import simes
from timbercube.samples.prepared import Samples
from timbercube.screening.block import Block


def pool(block: Block, samples: Samples, decision: Decision, shipments: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """For each shipment: the p-value of all that could be tested, and that of what may accuse. NaN if there is none."""
    tested = ~np.isnan(decision.found.p_value)
    usable = _pooled(block, samples, decision.usable, shipments.where(tested[shipments.values]))
    may_accuse = decision.may_accuse & ~np.isnan(decision.firm.evidence)
    firm, differs = (
        usable.copy(),
        np.flatnonzero(shipments.sum((tested & (decision.doubtful | ~may_accuse))[shipments.values])),
    )
    some = shipments.take(differs)
    firm[differs] = _pooled(block, samples, decision.firm, some.where(may_accuse[some.values]))
    return usable, firm


def _pooled(block: Block, samples: Samples, brought: Contribution, shipments: Ragged) -> np.ndarray:
    """Each genus of a shipment is pooled on its own, and Simes's rule joins them."""
    rows, genera = shipments.values, len(block.test.atlas.cube.genera)
    keys, index = np.unique(shipments.owners * genera + samples.genus[rows], return_inverse=True)
    by_genus = Ragged.from_pairs(index, rows, len(keys))
    found, several = brought.p_value[by_genus.values[by_genus.offsets[:-1]]], np.flatnonzero(by_genus.counts > 1)
    for mine in (several[each] for each in groups(keys[several] % genera)):
        genus, some = block.test.atlas[keys[mine[0]] % genera], by_genus.take(mine)
        by_analyte = brought.values, samples.measured.noise, brought.set_aside
        values, noise, set_aside = (take_cells(each, some.values, genus.columns) for each in by_analyte)
        p_value, evidence, cell = (each[some.values] for each in (brought.p_value, brought.evidence, brought.best_cell))
        members = Members(values, noise, set_aside, p_value, evidence, cell, block.claims_on(genus.index, some.values))
        found[mine] = pooled_p_values(genus.panels, members, Ragged.in_turn(some.counts))
    return simes(Ragged.from_pairs(keys // genera, np.arange(len(keys)), len(shipments)), found)
