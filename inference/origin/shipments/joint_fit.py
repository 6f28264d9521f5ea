"""How well a lot's samples fit their claims together, against the story that they all grew in some one other place.

A lot is the samples of one genus in one shipment. Log likelihoods here are means over a lot's samples.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.fit.evidence import Evidence
from timbercube.inference.origin.fit.likelihood import Field, Surface
from timbercube.inference.origin.testing.claimed_cells import ClaimedCells

# A claim with more cells is first narrowed to those that fit its samples best.
MOST_CELLS_MIXED = 24
# The shares of the cells settle to within a few hundredths of a log unit in this many rounds.
_MIXING_ROUNDS = 20
_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Densities:
    """Samples' log likelihoods, each on its own analytes. Sample i is `values[source[i]][position[i]]`."""

    evidence: list[Evidence]
    values: list[np.ndarray]
    source: np.ndarray
    position: np.ndarray

    @classmethod
    def of(cls, evidence: Evidence, values: np.ndarray) -> Self:
        """For samples that all have the same analytes. `values` are on the modelled scale."""
        return cls([evidence], [values], np.zeros(len(values), int), np.arange(len(values)))

    def paired(self, rows: np.ndarray, surface: Surface) -> np.ndarray:
        """Sample `rows[i]` at cell i."""
        found = np.empty(len(rows), np.float32)
        for evidence, values, mine in self._by_source(rows):
            found[mine] = evidence.likelihood.paired(values, surface[mine])
        return found

    def at(self, rows: np.ndarray, surface: Surface) -> np.ndarray:
        """Over (sample, cell)."""
        found = np.empty((len(rows), len(surface)), np.float32)
        for evidence, values, mine in self._by_source(rows):
            found[mine] = Field(evidence.likelihood, surface)(values)
        return found

    def everywhere(self, rows: np.ndarray) -> np.ndarray:
        """Over (sample, anchor), with a last column for ground off the map."""
        found = np.empty((len(rows), len(self.evidence[0].anchors.surface) + 1), np.float32)
        for evidence, values, mine in self._by_source(rows):
            found[mine, :-1], found[mine, -1] = evidence.anchors(values), evidence.off_map_density(values)
        return found

    def _by_source(self, rows: np.ndarray) -> Iterator[tuple[Evidence, np.ndarray, np.ndarray | slice]]:
        if len(self.evidence) == 1:
            yield self.evidence[0], self.values[0][self.position[rows]], slice(None)
            return
        for mine in groups(self.source[rows]):
            source = self.source[rows[mine[0]]]
            yield self.evidence[source], self.values[source][self.position[rows[mine]]], mine


def in_one_place(densities: Densities, lots: Ragged, independent: np.ndarray, anchor_weight: np.ndarray) -> np.ndarray:
    """Each lot's joint log likelihood, averaged over the one place, on the map or off it, where it may all have grown.

    `independent` is how many of each lot's samples count.
    """
    off_map = densities.evidence[0].off_map_prior
    prior = np.append(anchor_weight * (1 - off_map), off_map).astype(np.float32)
    found = np.empty(len(lots))
    for size in np.unique(lots.counts):
        alike = np.flatnonzero(lots.counts == size)
        for some in np.array_split(alike, math.ceil(len(alike) * size * len(prior) / _VALUES_AT_ONCE)):
            joint = densities.everywhere(lots.take(some).values).reshape(len(some), size, -1).sum(axis=1)
            top = joint.max(axis=1)
            joint -= top[:, None]
            joint *= (independent[some, None] / size).astype(np.float32)
            found[some] = top * independent[some] / size + np.log(np.exp(joint, out=joint) @ prior + 1e-37)
    return found


def as_claimed(densities: Densities, lots: Ragged, claimed: ClaimedCells) -> np.ndarray:
    """Each lot's mean log likelihood, if its wood comes from the claimed cells in the shares that suit it best.

    Letting every sample pick its own best cell would credit a wide claim with each sample's luck. Shares credit it
    once, and still let the wood come from all over the claim, or all from its edge.
    """
    # A set is those of a lot's samples that make the same claim.
    keys, first, index = np.unique(
        lots.owners * len(claimed.lists) + claimed.claim[lots.values], return_index=True, return_inverse=True
    )
    sets = Ragged.from_pairs(index, lots.values, len(keys))
    cells = _cells_worth_mixing(densities, sets, claimed)
    totals = np.empty(len(sets))
    for alike in groups(sets.counts * (cells.counts.max() + 1) + cells.counts):
        size, width = sets.counts[alike[0]], cells.counts[alike[0]]
        for some in np.array_split(alike, math.ceil(len(alike) * size * width * 16 / _VALUES_AT_ONCE)):
            rows = np.repeat(sets.take(some).values, width)
            at = np.repeat(cells.take(some).values.reshape(-1, 1, width), size, axis=1).ravel()
            totals[some] = best_mixture(densities.paired(rows, claimed.cells.surface[at]).reshape(-1, size, width))
    return np.bincount(lots.owners[first], totals, len(lots)) / lots.counts


def best_mixture(density: np.ndarray) -> np.ndarray:
    """From log densities over (set, sample, cell), each set's log likelihood under its best mixture of the cells."""
    top = density.max(axis=2, keepdims=True)
    relative = np.exp(density - top)
    shares = np.full((len(density), density.shape[2]), 1 / density.shape[2], np.float32)
    for _ in range(_MIXING_ROUNDS if density.shape[2] > 1 else 0):
        shares *= np.einsum("ijk,ij->ik", relative, 1 / np.einsum("ijk,ik->ij", relative, shares)) / density.shape[1]
    mixed = (np.log(np.einsum("ijk,ik->ij", relative, shares)) + top[..., 0]).sum(axis=1)
    # The rounds approach a single cell only slowly.
    return np.maximum(mixed, density.sum(axis=1).max(axis=1))


def _cells_worth_mixing(densities: Densities, sets: Ragged, claimed: ClaimedCells) -> Ragged:
    """For each set, its claim's cells; of a wide claim, only the best for each sample and the best for them all."""
    claim = claimed.claim[sets.values[sets.offsets[:-1]]]
    wide = claimed.lists.counts[claim] > MOST_CELLS_MIXED
    narrow = claimed.lists.take(claim[~wide])
    owners, cells = [np.flatnonzero(~wide)[narrow.owners]], [narrow.values]
    for sharing in groups(claim[wide]):
        sharing = np.flatnonzero(wide)[sharing]
        listed = claimed.lists[claim[sharing[0]]]
        surface = claimed.cells.surface[listed]
        for batch in groups(np.cumsum(sets.counts[sharing]) * len(listed) // (4 * _VALUES_AT_ONCE)):
            some = sets.take(sharing[batch])
            density = densities.at(some.values, surface)
            owners += [sharing[batch][some.owners], sharing[batch]]
            cells += [
                listed[density.argmax(axis=1)],
                listed[np.add.reduceat(density, some.offsets[:-1]).argmax(axis=1)],
            ]
    return Ragged.from_pairs(np.concatenate(owners), np.concatenate(cells), len(sets))
