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

    If any supplier on a piece of ground differs from a shipment's own, the lowest or the highest numbered one does.
    So only those two are looked for.
    """
    ground = overlaps.original[plots.values]
    plot, rival = np.full((2, len(supplier)), -1)
    by_supplier = np.argsort(supplier, kind="stable")
    for order in (by_supplier, by_supplier[::-1]):
        # The highest rank passes from the shipments to their ground, on to the ground that overlaps it, and back.
        mark = np.where(supplier >= 0, np.argsort(order), np.nan)
        on_claim = _highest(claims.values, np.repeat(mark, claims.counts), len(plots))
        on_ground = _highest(ground, np.repeat(on_claim, plots.counts), len(overlaps.original))
        nearby = _highest(overlaps.pairs.ravel(), on_ground[overlaps.pairs[::-1].ravel()], len(on_ground))
        of_plot = np.append(np.fmax(on_ground, nearby)[ground], np.nan)

        best_plot = plots.argmax(of_plot[:-1])
        best_claim = claims.argmax(of_plot[best_plot][claims.values])
        rows = np.flatnonzero((best_claim >= 0) & (supplier >= 0))
        at = best_plot[claims.values[best_claim[rows]]]
        other = order[of_plot[at].astype(np.int64)]
        differs = supplier[other] != supplier[rows]
        plot[rows[differs]], rival[rows[differs]] = plots.values[at[differs]], other[differs]
    found = np.flatnonzero(rival >= 0)
    return Rivals(found, plot[found], rival[found])


def _highest(owners: np.ndarray, marks: np.ndarray, count: int) -> np.ndarray:
    highest = np.full(count, np.nan)
    np.fmax.at(highest, owners, marks)
    return highest
