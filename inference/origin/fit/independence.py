"""How many samples count as independent: boards of one log count as one, and trees of one stand as a few."""

from functools import lru_cache

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.constants import LEAST_CORRELATION, MIN_SITES
from timbercube.inference.origin.fit.model import BY_SLAB, GenusModel
from timbercube.inference.origin.fit.panel import Panels


def effective_count(count: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """The number of independent samples whose mean is as steady as that of `count` correlated ones."""
    return 1 / (correlation + (1 - correlation) / np.maximum(count, 1))


def independent_samples(panels: Panels, values: np.ndarray, members: Ragged) -> np.ndarray:
    """For each group of samples, how many of them count as independent: from 1 to a little under their number.

    `values` are over (sample, the genus's analytes) in the lab's units, with NaN for blanks. `members` lists each
    group's rows. Multiply a group's mean log likelihood by the result to get its joint log likelihood.
    """
    likeness = likeness_of(panels)
    correlation = likeness.correlation(panels.model.transform.forward(values.astype(np.float32)), members)
    return effective_count(members.counts, np.maximum(correlation, likeness.within_stand))


class Likeness:
    """Reads what samples share from how little they differ.

    A held-out reference sample strays from its expected value by a typical amount. Samples that differ from each other
    by that much share nothing, and samples that do not differ share everything.
    """

    def __init__(self, model: GenusModel) -> None:
        held_out, inside = model.held_out, model.held_out.kind != BY_SLAB
        residuals = np.where(held_out.measured, held_out.values - held_out.truth.mean, np.nan)[inside]
        self._variance = np.nansum(residuals**2, axis=0) / np.maximum(held_out.measured[inside].sum(axis=0), 1)
        site = np.unique((held_out.site * 2 + held_out.kind)[inside], return_inverse=True)[1]
        sites = Ragged.from_pairs(site, np.arange(len(site)), site.max() + 1)
        shared = sites.take(np.flatnonzero(sites.counts > 1))
        self.within_stand = LEAST_CORRELATION
        # Each site is held out twice. Where few samples share a site, those that do are mostly repeats of one.
        if len(shared) >= 2 * MIN_SITES and len(shared.values) >= len(site) / 2:
            self.within_stand = max(1 - float(np.mean(self._unlike(residuals, shared))), LEAST_CORRELATION)

    def correlation(self, modelled: np.ndarray, members: Ragged, columns: np.ndarray | None = None) -> np.ndarray:
        """For each group, the share of its samples' errors that is common to all. It is 1 if nothing tells.

        `modelled` is over (sample, analyte) on the modelled scale, for all the genus's analytes or for `columns`.
        """
        return np.clip(1 - self._unlike(modelled, members, columns), LEAST_CORRELATION, 1)

    def _unlike(self, modelled: np.ndarray, members: Ragged, columns: np.ndarray | None = None) -> np.ndarray:
        variance = self._variance if columns is None else self._variance[columns]
        values = (modelled[members.values] / np.sqrt(np.where(variance > 0, variance, np.nan))).T.astype(np.float64)
        measured = ~np.isnan(values)
        values = np.where(measured, values, 0)
        count = members.sum(measured)
        squares = members.sum(values**2) - members.sum(values) ** 2 / np.maximum(count, 1)
        return squares.sum(axis=0) / np.maximum(np.maximum(count - 1, 0).sum(axis=0), 1)


@lru_cache(32)
def likeness_of(panels: Panels) -> Likeness:
    """A genus's `Likeness`, worked out once."""
    return Likeness(panels.model)
