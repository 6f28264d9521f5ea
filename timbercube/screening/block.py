"""One block of samples with their claims: all that a task needs to test them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.decision import Decision, best_of_genera, decide
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.verdicts import NOT_REJECTED, REGION_COVER, REJECTED
from timbercube.reports.phrases import filled
from timbercube.samples.prepared import Samples, with_columns
from timbercube.screening.grounds import ClaimedPlaces
from timbercube.screening.watch import WatchOnMap


@dataclass(frozen=True)
class Test:
    """What is the same for every block of a run."""

    atlas: Atlas
    alpha: float
    watch_names: list[str]
    watch: dict[int, WatchOnMap]


@dataclass(frozen=True)
class Block:
    """`claims` lists each sample's places as positions in `grounds`; `rows` and `ground_ids` are the run's numbers."""

    test: Test
    rows: np.ndarray
    samples: Samples
    claims: Ragged
    grounds: ClaimedPlaces
    ground_ids: np.ndarray

    def decide(self, samples: Samples) -> tuple[Samples, Decision]:
        """Test the block's samples, or a copy of them with more in doubt.

        Also returns them with the values that were tested, each as the declared genus that its verdict is for. Their
        column `failed_as` has the genus that a sample is most like, if it passes only as another, and otherwise -1.
        """
        every, sample = samples.as_every_genus()
        test, claim, faulty = self.test, self.distinct_claims[1][sample], filled(every.rows["fault"])
        offsets = np.append(0, np.cumsum(self.claims.counts[sample]))
        decision = Decision.undecided(every.values, offsets[-1], len(test.watch_names))
        for index, of_genus in every.by_genus():
            genus, claims = test.atlas[index], self.claims_on(index, claim[of_genus])
            measured, watched = every.measured.take(of_genus, genus.columns), test.watch[index].weights
            for panels, alike in measured.by_noise(genus.panels):
                rows, mine = of_genus[alike], measured if len(alike) == len(measured) else measured.take(alike)
                part = decide(panels, mine, claims.take(alike), test.alpha, faulty=faulty[rows], watched=watched)
                decision.put(rows, offsets, genus.columns, part)
        fails_as_likeliest = decision.verdict[: len(samples)] == REJECTED
        if len(every) > len(samples):
            decision, chosen = best_of_genera(decision, sample, offsets, test.alpha)
            every = every.take(chosen)
        failed_as = np.where(fails_as_likeliest & (decision.verdict == NOT_REJECTED), samples.genus, -1)
        tested = replace(every.measured, values=decision.values)
        return replace(
            every, rows=with_columns(every.rows, failed_as=failed_as), measured=tested, others=None
        ), decision

    @cached_property
    def distinct_claims(self) -> tuple[Ragged, np.ndarray]:
        """Each different claim's places, and which of those claims each sample makes."""
        key, counts = np.full(len(self.claims), -1), self.claims.counts
        key[counts == 1] = self.claims.values[self.claims.offsets[:-1][counts == 1]]
        seen: dict[bytes, int] = {}
        for row in np.flatnonzero(counts > 1).tolist():
            key[row] = seen.setdefault(self.claims[row].tobytes(), len(self.grounds.cells) + len(seen))
        _, first, of_sample = np.unique(key, return_index=True, return_inverse=True)
        return self.claims.take(first), of_sample

    @cached_property
    def broken(self) -> np.ndarray:
        """This, `misplaced`, `is_region`, `cover` and `partial` have an entry for each claimed place."""
        return pc.equal(self.grounds.table["outcome"], "error").to_numpy()

    @cached_property
    def misplaced(self) -> np.ndarray:
        return self.grounds.table["misplaced"].fill_null(False).to_numpy()

    @cached_property
    def is_region(self) -> np.ndarray:
        return pc.equal(self.grounds.table["kind"], "region").to_numpy()

    def cover(self, genus: int) -> np.ndarray:
        """Each place's share within reach of a genus's reference."""
        cells, of_region = self.grounds.cells, self.grounds.cover[:, genus]
        reached = cells.sum(self.test.atlas[genus].within_reach[cells.values]) / np.maximum(cells.counts, 1)
        return np.where(np.isnan(of_region), reached * self.grounds.inside, of_region).astype(np.float32)

    def partial(self, genus: int) -> np.ndarray:
        """The sound places that have too little ground within reach to be rejected."""
        return ~self.broken & (self.cover(genus) < np.where(self.is_region, REGION_COVER, 1))

    def claims_on(self, genus: int, claim: np.ndarray) -> Claims:
        """Some samples' claims on one genus's map. `claim` indexes the distinct claims."""
        used, of_sample = np.unique(claim, return_inverse=True)
        plots, cells, genus_map = self.distinct_claims[0].take(used), self.grounds.cells, self.test.atlas[genus]
        claimed = np.zeros(len(cells), bool)
        claimed[plots.values] = True
        reached = cells.where(genus_map.within_reach[cells.values] & np.repeat(claimed, cells.counts))
        ids, position = np.unique(reached.values, return_inverse=True)
        testable = ~(self.broken | self.misplaced | self.partial(genus))
        return Claims(of_sample, plots, Ragged(reached.offsets, position), testable, genus_map.cells(ids))
