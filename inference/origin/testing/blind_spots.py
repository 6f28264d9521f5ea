"""What a pass is worth: the share of wood from elsewhere that would pass the same claim on the same analytes."""

from functools import lru_cache
from threading import Lock

import numpy as np

from timbercube.inference.origin.fit.panel import Cells, Panel
from timbercube.inference.origin.fit.simulated_wood import SimulatedWood
from timbercube.inference.origin.testing.claims import Claims

# Places a share to within about 0.02.
_SIMULATED = 512
# Cells are always tried this many at a time, so that rounding does not depend on which others a batch claims.
_CELLS_AT_ONCE = 256


def blind_spot(panel: Panel, claims: Claims, alpha: float, watched: np.ndarray | None = None) -> np.ndarray:
    """For each sample, the share of wood from the watched ground, or else the rest of the map, that passes its claim.

    It needs no values: `panel` stands for the analytes. `watched` is prior mass over (anchor, watched origin).
    The result is NaN for a claim with no cells, and for all claims if no watched ground is mapped.
    """
    made, of_sample = np.unique(claims.of_sample, return_inverse=True)
    lists, cells = claims.cell_lists.take(made), claims.cells
    by_watch = watched is not None and watched.shape[1] > 0
    weight = watched.sum(axis=1) if watched is not None and by_watch else panel.model.anchors.weight
    if not weight.any() or not len(lists.values):
        return np.full(len(of_sample), np.nan, np.float32)
    used, index = np.unique(lists.values, return_inverse=True)
    bits = _trials(panel, weight.astype(np.float32).tobytes(), alpha).at(cells[used])
    passes, grew_there = (lists.reduce(np.bitwise_or, each.T.take(index, axis=1), 0) for each in bits)
    elsewhere = ~np.zeros_like(grew_there) if by_watch else ~grew_there
    passing, tried = (np.bitwise_count(each).sum(axis=0) for each in (passes & elsewhere, elsewhere))
    # A claim of the whole map leaves no other wood to fail it.
    share = np.where(tried > 0, passing / np.maximum(tried, 1), 1)
    return np.where(lists.counts > 0, share, np.nan).astype(np.float32)[of_sample]


class _Trials:
    """Which simulated samples pass at each cell that has been claimed so far, and which grew there, as one bit each."""

    def __init__(self, panel: Panel, weight: np.ndarray, alpha: float) -> None:
        self._panel, self._alpha, self._wood = panel, alpha, SimulatedWood(panel, weight, _SIMULATED)
        self._ids, self._bits = np.zeros(0, np.int64), np.zeros((2, 0, _SIMULATED // 64), np.uint64)
        self._lock = Lock()

    def at(self, cells: Cells) -> np.ndarray:
        """Over (passes or grew there, cell, word of 64 samples)."""
        with self._lock:
            new = np.flatnonzero(~np.isin(cells.id, self._ids))
            if len(new):
                batches = np.resize(new, (-(-len(new) // _CELLS_AT_ONCE), _CELLS_AT_ONCE))
                found = np.concatenate([self._tried(cells[batch]) for batch in batches], axis=1)[:, : len(new)]
                ids, bits = np.append(self._ids, cells.id[new]), np.concatenate([self._bits, found], axis=1)
                order = np.argsort(ids)
                self._ids, self._bits = ids[order], bits[:, order]
            return self._bits[:, np.searchsorted(self._ids, cells.id)]

    def _tried(self, cells: Cells) -> np.ndarray:
        passes = self._wood.statistic(cells) > self._panel.thresholds(self._alpha, cells.position)[:, None]
        both = np.stack([passes, cells.id[:, None] == self._wood.cell])
        return np.ascontiguousarray(np.packbits(both, axis=2)).view(np.uint64)


@lru_cache(64)
def _trials(panel: Panel, weight: bytes, alpha: float) -> _Trials:
    return _Trials(panel, np.frombuffer(weight, np.float32), alpha)
