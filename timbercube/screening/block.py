"""One block of samples with their claims: all that a task needs to test them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.constants import REGION_COVER
from timbercube.inference.origin.decision import Decision, Tested, assess_readings, choose
from timbercube.inference.origin.testing.claims import Claims
from timbercube.samples.prepared import Samples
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
    """`distinct_claims` lists each claim's places as positions in `grounds`, and says which claim each sample makes.

    `stand_ins` says which of those places is tested for each. `rows` and `ground_ids` are the run's numbers.
    """

    test: Test
    rows: np.ndarray
    samples: Samples
    distinct_claims: tuple[Ragged, np.ndarray]
    stand_ins: np.ndarray
    grounds: ClaimedPlaces
    ground_ids: np.ndarray

    def decide(self, samples: Samples) -> tuple[Samples, Decision]:
        """Test the block's samples, or a copy of them with more in doubt.

        Also returns each of them as the declared genus that its verdict is for.
        """
        (every, sample), test = samples.as_every_genus(), self.test
        unmapped, analytes = np.flatnonzero(every.genus < 0), every.values.shape[1]
        parts = [Tested.untested(unmapped, analytes, self.claims.counts[sample[unmapped]].sum(), len(test.watch_names))]
        faulty = every.rows["faulty"].to_numpy()
        for index, rows in every.by_genus():
            genus, claims = test.atlas[index], self.claims_on(index, sample[rows])
            measured = every.measured.take(rows, genus.columns)
            part = assess_readings(genus.panels, measured, claims, test.alpha, faulty[rows], test.watch[index].weights)
            parts.append(replace(part, readings=part.readings.among(rows, genus.columns, analytes)))
        decision = choose(Tested.joined(parts), sample, self.claims.counts, test.alpha)
        return every.take(decision.read_as) if len(every) > len(samples) else every, decision

    @cached_property
    def tested_places(self) -> Ragged:
        """Those of each distinct claim."""
        return self.distinct_claims[0].where(self.stand_ins == np.arange(len(self.stand_ins)))

    @cached_property
    def claims(self) -> Ragged:
        """Each sample's tested places."""
        return self.tested_places.take(self.distinct_claims[1])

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

    def claims_on(self, genus: int, rows: np.ndarray) -> Claims:
        """What some samples claim on the map of a genus that they declare."""
        return self._claims_by_genus[genus].take(rows)

    @cached_property
    def _claims_by_genus(self) -> dict[int, Claims]:
        """Each has a claim for every sample of the block, but cells only for those that declare the genus."""
        (every, sample), cells = self.samples.as_every_genus(), self.grounds.cells
        plots, of_sample = self.tested_places, self.distinct_claims[1]
        found = {}
        for genus, rows in every.by_genus():
            genus_map, made, claimed = self.test.atlas[genus], np.zeros(len(plots), bool), np.zeros(len(cells), bool)
            made[of_sample[sample[rows]]] = True
            own = plots.where(made[plots.owners])
            claimed[own.values] = True
            reached = cells.where(genus_map.within_reach[cells.values] & claimed[cells.owners])
            ids, position = np.unique(reached.values, return_inverse=True)
            testable = ~(self.broken | self.misplaced | self.partial(genus))
            found[genus] = Claims(of_sample, own, Ragged(reached.offsets, position), testable, genus_map.cells(ids))
        return found
