"""How much a set of analytes says about place."""

import numpy as np

from timbercube.inference.origin.constants import EXPLAINED_BY_LUCK, GRADES, LEAST_EXPLAINED, PROBABLY
from timbercube.inference.origin.fit.gaps import block_of, by_blank_count
from timbercube.inference.origin.fit.model import BY_SITE, GenusModel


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
            overall, within = np.linalg.slogdet(block_of(self._precision, blanks).T)[1]
            lost[rows] = (within - overall) / 2
        return np.clip(1 - lost / self._whole, 0, 1)

    def grade(self, measured: np.ndarray) -> np.ndarray:
        return np.minimum(self.kept(measured) * GRADES, GRADES - 1).astype(int)


def explained_share(model: GenusModel) -> np.ndarray:
    """For each analyte, the share of its variance that place explains at sites not fitted."""
    held_out = model.held_out
    counted = held_out.measured & (held_out.kind == BY_SITE)[:, None]
    left = ((held_out.values - held_out.truth.mean) ** 2 * counted).sum(axis=0)
    return np.clip(1 - left / np.maximum((held_out.values**2 * counted).sum(axis=0), 1e-9), 0, 1)


def least_explained(model: GenusModel) -> float:
    """What the explained shares of a sample's analytes must add up to, for it to say anything about place."""
    return max(LEAST_EXPLAINED, EXPLAINED_BY_LUCK / len(np.unique(model.reference.site)))


def mostly_blank(values: np.ndarray, explained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples that lack the analytes that say most about place, and the most telling one that each lacks."""
    telling, blank = -np.log1p(-np.minimum(explained, 0.99)), np.isnan(values)
    rows = np.flatnonzero((blank @ telling > PROBABLY * telling.sum()) & ~blank.all(axis=1))
    return rows, (blank[rows] * telling).argmax(axis=1)
