"""The false alarms that a wide claim leaves unused.

Honest wood that fails at its own cell is often saved by another cell of its claim. So a wide claim is rejected less
often than alpha allows, even when all its wood comes from the cell where that happens least: usually one at its edge.
"""

from functools import lru_cache

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.fit.panel import Cells, Panel
from timbercube.inference.origin.fit.stand_ins import StandIns

# About a hundred of these fail narrowly at any one cell, which places its share to within about 0.05.
STAND_INS = 1024
# The share is measured at this p-value, about where each sample stands in a lot that narrowly fails the joint test.
# Worse failures are saved more often, and by farther cells, so measuring at alpha would claim too much.
LEVEL = 0.1
# Some honest wood fits no mapped ground, and no width of claim saves it.
NEVER_SAVED = 0.1
_CELLS_AT_ONCE = 2048


def false_alarms_kept(panel: Panel, lists: Ragged, cells: Cells) -> np.ndarray:
    """For each claim, the share of honest wood's failures that its other cells do not save, at its worst-off cell.

    It is 1 for a claim of one cell. `lists` holds each claim's cells, as positions in `cells`.
    """
    kept = np.ones(len(lists))
    wide = np.flatnonzero(lists.counts > 1)
    for batch in groups(np.cumsum(lists.counts[wide]) // _CELLS_AT_ONCE):
        some = lists.take(wide[batch])
        pieces = np.array_split(some.values, -(-len(some.values) // _CELLS_AT_ONCE))
        owners = np.array_split(some.owners, len(pieces))
        fails_all = np.ones((len(some), STAND_INS), bool)
        for piece, owner in zip(pieces, owners, strict=True):
            np.logical_and.at(fails_all, owner, _failures(panel, cells, piece) > 0)
        shares = []
        for piece, owner in zip(pieces, owners, strict=True):
            weight = _failures(panel, cells, piece)
            shares.append(((weight * fails_all[owner]).sum(axis=1) + 1e-30) / (weight.sum(axis=1) + 1e-30))
        kept[wide[batch]] = some.reduce(np.maximum, np.concatenate(shares), 1)
    return NEVER_SAVED + (1 - NEVER_SAVED) * kept


def _failures(panel: Panel, cells: Cells, positions: np.ndarray) -> np.ndarray:
    """Over (cell, stand-in), 0 for a pass, and for a failure how likely such wood is to grow in that cell.

    The stand-ins come from the whole map, and evidence is the log of how much likelier their values are at the cell.
    """
    distinct, index = np.unique(positions, return_inverse=True)
    evidence = _stand_ins(panel).statistic(cells[distinct])
    fails = evidence <= panel.thresholds(LEVEL, cells.distance_km[distinct])[:, None]
    return (np.exp(np.clip(evidence, -60, 60)) * fails)[index]


@lru_cache(64)
def _stand_ins(panel: Panel) -> StandIns:
    return StandIns(panel, panel.model.anchors.weight, STAND_INS)
