"""The false alarms that a wide claim leaves unused.

Honest wood that fails at its own cell is often saved by another cell of its claim. So a wide claim is rejected less
often than alpha allows, even when all its wood comes from the cell where that happens least: usually one at its edge.
"""

from functools import lru_cache

import numpy as np

from timbercube.cube.ragged import Ragged, groups, positions_within
from timbercube.inference.origin.constants import OFF_MAP_PRIOR, WIDTH_LEVEL
from timbercube.inference.origin.fit.panel import Cells, Panel
from timbercube.inference.origin.fit.simulated_wood import SimulatedWood

# About a hundred simulated samples fail narrowly at any one cell, which places its share to within about 0.05.
_SIMULATED = 1024
# Of a claim with more cells, an evenly spaced choice of at most this many is tried.
_MOST_CELLS = 1024


def false_alarms_kept(panel: Panel, lists: Ragged, cells: Cells) -> np.ndarray:
    """For each claim, the share of honest wood's failures that its other cells do not save, at its worst-off cell.

    It is 1 for a claim of one cell. `lists` holds each claim's cells, as positions in `cells`.
    """
    kept, wide = np.ones(len(lists)), np.flatnonzero(lists.counts > 1)
    lists = lists.where(positions_within(lists.counts) % -(-lists.counts // _MOST_CELLS)[lists.owners] == 0)
    for batch in groups(np.cumsum(lists.counts[wide]) // _MOST_CELLS):
        some = lists.take(wide[batch])
        evidence = _wood(panel).statistic(cells[some.values])
        fails = evidence <= panel.thresholds(WIDTH_LEVEL, cells.position[some.values])[:, None]
        fails_all = np.logical_and.reduceat(fails, some.offsets[:-1])[some.owners]
        # The samples come from the whole map, and evidence is the log of how much likelier they are at the cell.
        weight = np.exp(np.clip(evidence, -60, 60)) * fails + 1e-30
        kept[wide[batch]] = some.reduce(np.maximum, (weight * fails_all).sum(axis=1) / weight.sum(axis=1), 1)
    # Some honest wood is like none on the map, and no width of claim saves it.
    return OFF_MAP_PRIOR + (1 - OFF_MAP_PRIOR) * kept


@lru_cache(64)
def _wood(panel: Panel) -> SimulatedWood:
    return SimulatedWood(panel, panel.model.anchors.weight, _SIMULATED)
