"""How much a set of analytes says about place."""

from collections.abc import Sequence

import numpy as np

from timbercube.inference.origin.fit.gaps import block_of, by_blank_count, eliminate
from timbercube.inference.origin.fit.model import GenusModel

# Sets of analytes are graded by the share of the information that they keep, in this many equal steps.
GRADES = 5
# Place must explain this share of an analyte's variance at held-out sites for it to say anything.
LEAST_EXPLAINED = 0.05
# By luck alone, place seems to explain up to about this number over the number of sites.
EXPLAINED_BY_LUCK = 3


class Information:
    """The mutual information between place and chemistry, as if both the map and the trees varied normally."""

    def __init__(self, model: GenusModel) -> None:
        anchors, weight = model.fit.anchors, model.anchors.weight.astype(np.float64)
        sd = weight @ anchors.sd
        within = model.fit.scatter.mean(axis=0) * np.outer(sd, sd)
        centred = anchors.mean - weight @ anchors.mean
        overall = within + (centred.T * weight) @ centred
        self._precision = np.linalg.inv([overall, within]).transpose(1, 2, 0)
        self._whole = max((np.linalg.slogdet(overall)[1] - np.linalg.slogdet(within)[1]) / 2, 1e-9)

    def kept(self, measured: np.ndarray) -> np.ndarray:
        """The share of it that each row of `measured`, which is over (sample, analyte), holds."""
        lost = np.zeros(len(measured))
        for rows, blanks in by_blank_count(~measured):
            overall, within = eliminate(block_of(self._precision, blanks))[1].T
            lost[rows] = (within - overall) / 2
        return np.clip(1 - lost / self._whole, 0, 1)

    def grade(self, measured: np.ndarray) -> np.ndarray:
        return np.minimum(self.kept(measured) * GRADES, GRADES - 1).astype(int)


def says_something(explained: Sequence[float], sites: int) -> np.ndarray:
    """Which analytes say anything about place, given the share of each one's variance that place explains.

    >>> says_something([0.4, 0.08, 0.01], sites=30).tolist()
    [True, False, False]
    """
    return np.array(explained) >= max(LEAST_EXPLAINED, EXPLAINED_BY_LUCK / sites)
