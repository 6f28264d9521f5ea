"""The evidence that a lot's samples give for their claims together.

A lot is some samples of one genus in one shipment. It may be false in two ways: all its wood grew in some one other
place, or one of its samples is a stray.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.constants import ONE_STRAY
from timbercube.inference.origin.fit.evidence import Evidence, relative
from timbercube.inference.origin.fit.likelihood import Field, Surface
from timbercube.inference.origin.fit.panel import Panel, Panels
from timbercube.inference.origin.testing.claims import Claims

# A claim with more cells is first narrowed to those that fit its samples best.
_MOST_CELLS_MIXED = 24
# The shares of the cells settle to within a few hundredths of a log unit in this many rounds.
_MIXING_ROUNDS = 20
_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Densities:
    """Samples' log likelihoods. Sample i is tested on `panels[source[i]]`, and `values` are in the lab's units."""

    panels: list[Panel]
    source: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, panels: Panels, values: np.ndarray, noise: np.ndarray, set_aside: np.ndarray | bool = False) -> Self:
        needed, source = list(panels.split(values, noise, set_aside)), np.zeros(len(values), int)
        for index, (_, rows) in enumerate(needed):
            source[rows] = index
        return cls([panel for panel, _ in needed], source, values)

    def at_own_cells(self, rows: np.ndarray, surface: Surface, cells: np.ndarray) -> np.ndarray:
        """Each sample at its own row of `cells`, which are positions in `surface`."""
        found = np.empty(cells.shape, np.float32)
        for evidence, values, mine in self._by_source(rows):
            each = evidence.likelihood.paired(np.repeat(values, cells.shape[1], axis=0), surface[cells[mine].ravel()])
            found[mine] = each.reshape(len(mine), -1)
        return found

    def at(self, rows: np.ndarray, surface: Surface) -> np.ndarray:
        """Over (sample, cell)."""
        found = np.empty((len(rows), len(surface)), np.float32)
        for evidence, values, mine in self._by_source(rows):
            found[mine] = Field(evidence.likelihood, surface)(values)
        return found

    def everywhere(self, rows: np.ndarray) -> np.ndarray:
        """Over (sample, anchor), with a last column for ground off the map."""
        found = np.empty((len(rows), len(self.panels[0].evidence.weight) + 1), np.float32)
        for evidence, values, mine in self._by_source(rows):
            found[mine, :-1], found[mine, -1] = evidence.anchors(values), evidence.off_map_density(values)
        return found

    def _by_source(self, rows: np.ndarray) -> Iterator[tuple[Evidence, np.ndarray, np.ndarray]]:
        for mine in groups(self.source[rows]):
            panel = self.panels[self.source[rows[mine[0]]]]
            yield panel.evidence, panel.modelled(self.values[rows[mine]]), mine


def lot_evidence(together: np.ndarray, lots: Ragged, own: np.ndarray) -> np.ndarray:
    """The log odds of each lot's claims against both ways of being false.

    `together` is its evidence against one other place, and `own` is each of its samples' evidence, in turn.
    """
    against_a_stray = lots.reduce(np.logaddexp, -own.astype(np.float64), 0) - np.log(lots.counts)
    return -np.logaddexp(np.log(1 - ONE_STRAY) - together, np.log(ONE_STRAY) + against_a_stray)


def in_one_place(densities: Densities, lots: Ragged, independent: np.ndarray) -> np.ndarray:
    """`shared_place` for lots of any sizes."""
    found, evidence = np.empty(len(lots)), densities.panels[0].evidence
    for alike in groups(lots.counts):
        size = lots.counts[alike[0]]
        for some in np.array_split(alike, math.ceil(len(alike) * size * len(evidence.weight) / _VALUES_AT_ONCE)):
            everywhere = densities.everywhere(lots.take(some).values).reshape(len(some), size, -1)
            found[some] = shared_place(everywhere, independent[some], evidence)
    return found


def shared_place(everywhere: np.ndarray, independent: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Each lot's joint log likelihood, averaged over the one place, on the map or off it, where it may all have grown.

    `everywhere` is over (lot, sample, place), as `Densities` gives it. The samples' mean counts `independent` times.
    """
    joint = everywhere.sum(axis=1) * (independent[:, None] / everywhere.shape[1]).astype(np.float32)
    top = joint[:, :-1].max(axis=1)
    return evidence.level(top + np.log(relative(joint[:, :-1], top) @ evidence.weight), joint[:, -1])


def as_claimed(densities: Densities, lots: Ragged, claims: Claims) -> np.ndarray:
    """Each lot's mean log likelihood, if its wood comes from the claimed cells in the shares that suit it best.

    Letting every sample pick its own best cell would credit a wide claim with each sample's luck. Shares credit it
    once, and still let the wood come from all over the claim, or all from its edge.
    """
    # A set is those of a lot's samples that make the same claim.
    keys, first, index = np.unique(
        lots.owners * len(claims.cell_lists) + claims.of_sample[lots.values], return_index=True, return_inverse=True
    )
    sets = Ragged.from_pairs(index, lots.values, len(keys))
    cells = _cells_worth_mixing(densities, sets, claims)
    totals = np.empty(len(sets))
    for alike in groups(sets.counts * (cells.counts.max() + 1) + cells.counts):
        size, width = sets.counts[alike[0]], cells.counts[alike[0]]
        for some in np.array_split(alike, math.ceil(len(alike) * size * width * 4 / _VALUES_AT_ONCE)):
            at = np.repeat(cells.take(some).values.reshape(-1, width), size, axis=0)
            density = densities.at_own_cells(sets.take(some).values, claims.cells.surface, at)
            totals[some] = best_mixture(density.reshape(-1, size, width))
    return np.bincount(lots.owners[first], totals, len(lots)) / lots.counts


def best_mixture(density: np.ndarray) -> np.ndarray:
    """From log densities over (set, sample, cell), each set's log likelihood under its best mixture of the cells."""
    top = density.max(axis=2, keepdims=True)
    ratios = np.exp(density - top)
    shares = np.full((len(density), density.shape[2]), 1 / density.shape[2], np.float32)
    for _ in range(_MIXING_ROUNDS if density.shape[2] > 1 else 0):
        shares *= np.einsum("ijk,ij->ik", ratios, 1 / np.einsum("ijk,ik->ij", ratios, shares)) / density.shape[1]
    mixed = (np.log(np.einsum("ijk,ik->ij", ratios, shares)) + top[..., 0]).sum(axis=1)
    # The rounds approach a single cell only slowly.
    return np.maximum(mixed, density.sum(axis=1).max(axis=1))


def _cells_worth_mixing(densities: Densities, sets: Ragged, claims: Claims) -> Ragged:
    """For each set, its claim's cells; of a wide claim, only the best for each sample and the best for them all."""
    claim = claims.of_sample[sets.values[sets.offsets[:-1]]]
    wide = claims.cell_lists.counts[claim] > _MOST_CELLS_MIXED
    narrow = claims.cell_lists.take(claim[~wide])
    owners, cells = [np.flatnonzero(~wide)[narrow.owners]], [narrow.values]
    for sharing in groups(claim[wide]):
        sharing = np.flatnonzero(wide)[sharing]
        listed = claims.cell_lists[claim[sharing[0]]]
        surface = claims.cells.surface[listed]
        for batch in groups(np.cumsum(sets.counts[sharing]) * len(listed) // (4 * _VALUES_AT_ONCE)):
            some = sets.take(sharing[batch])
            density = densities.at(some.values, surface)
            owners += [sharing[batch][some.owners], sharing[batch]]
            cells += [
                listed[density.argmax(axis=1)],
                listed[np.add.reduceat(density, some.offsets[:-1]).argmax(axis=1)],
            ]
    return Ragged.from_pairs(np.concatenate(owners), np.concatenate(cells), len(sets))
