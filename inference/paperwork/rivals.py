"""Ground that two suppliers both claim."""

from dataclasses import dataclass

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.paperwork.overlaps import Overlaps


@dataclass(frozen=True)
class Rivals:
    """The shipments that have a rival: another supplier's shipment that claims the ground of their `plot`."""

    shipment: np.ndarray
    plot: np.ndarray
    rival: np.ndarray


def find_rivals(supplier: np.ndarray, claims: Ragged, plots: Ragged, overlaps: Overlaps) -> Rivals:
    """`claims` lists each shipment's claims, and `plots` each claim's plots. A `supplier` of -1 is nobody's rival.

    It is enough to know the first and the last supplier on each piece of ground: one of them is another, if any is.
    """
    count, ground = len(supplier), overlaps.original[plots.values]
    plot, rival = np.full((2, count), -1)
    for sign in (1, -1):
        # One number orders the shipments by their suppliers, and still says which shipment it is.
        mark = np.where(supplier >= 0, sign * (supplier * float(count) + np.arange(count)), np.nan)
        on_claim = _highest(claims.values, np.repeat(mark, claims.counts), len(plots))
        on_ground = _highest(ground, np.repeat(on_claim, plots.counts), len(overlaps.original))
        nearby = _highest(overlaps.pairs.ravel(), on_ground[overlaps.pairs[::-1].ravel()], len(on_ground))
        of_plot = np.append(np.fmax(on_ground, nearby)[ground], np.nan)

        best_plot = plots.argmax(of_plot[:-1])
        best_claim = claims.argmax(of_plot[best_plot][claims.values])
        rows = np.flatnonzero((best_claim >= 0) & (supplier >= 0))
        at = best_plot[claims.values[best_claim[rows]]]
        other = (sign * of_plot[at]).astype(np.int64) % max(count, 1)
        differs = supplier[other] != supplier[rows]
        plot[rows[differs]], rival[rows[differs]] = plots.values[at[differs]], other[differs]
    found = np.flatnonzero(rival >= 0)
    return Rivals(found, plot[found], rival[found])


def _highest(owners: np.ndarray, marks: np.ndarray, count: int) -> np.ndarray:
    highest = np.full(count, np.nan)
    np.fmax.at(highest, owners, marks)
    return highest
