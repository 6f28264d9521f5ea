"""One block of samples with their claims: all that a task needs to test them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.claims import Claims, Findings, assess
from timbercube.jobs.screen.grounds import ClaimedPlaces
from timbercube.jobs.screen.watch import WatchOnMap
from timbercube.runs.atlas import Atlas
from timbercube.runs.samples import Samples


@dataclass(frozen=True)
class Test:
    """What is the same for every block of a run."""

    atlas: Atlas
    alpha: float
    watch_names: list[str]
    watch: dict[int, WatchOnMap]


@dataclass(frozen=True)
class Block:
    """`claims` lists each sample's grounds as positions in `grounds`; `rows` and `ground_ids` are the run's numbers."""

    test: Test
    rows: np.ndarray
    samples: Samples
    claims: Ragged
    grounds: ClaimedPlaces
    ground_ids: np.ndarray

    @classmethod
    def of(cls, test: Test, samples: Samples, claims: Any, grounds: Any, rows: np.ndarray) -> "Block":
        claimed = claims.grounds(rows)
        ids, position = np.unique(claimed.values, return_inverse=True)
        return cls(test, rows, samples.take(rows), Ragged(claimed.offsets, position), grounds.take(ids), ids)

    def without(self, blanked: np.ndarray) -> "Block":
        """Only the samples with values to blank, which `blanked` marks over (sample, analyte)."""
        rows = np.flatnonzero(blanked.any(axis=1))
        samples = self.samples.take(rows)
        samples.values[blanked[rows]] = np.nan
        return replace(self, rows=self.rows[rows], samples=samples, claims=self.claims.take(rows))

    def measure(self) -> Findings:
        test, cells = self.test, self.grounds.cells
        found = Findings.blank(len(self.samples), len(self.claims.values), len(test.watch_names))
        for index, rows in self.samples.by_genus():
            genus = test.atlas[index]
            claimed = np.zeros(len(cells), bool)
            claimed[self.claims.take(rows).values] = True
            reached = cells.where(genus.within_reach[cells.values] & np.repeat(claimed, cells.counts))
            ids, position = np.unique(reached.values, return_inverse=True)
            claims = Claims(self._claim_key, self.claims, Ragged(reached.offsets, position), genus.cells(ids))
            values = self.samples.values[rows][:, genus.columns]
            for panel, members in genus.panels.split(values):
                assess(panel, values[members], rows[members], claims, test.alpha, test.watch[index].weights, found)
        return found

    def residuals(self, rows: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Samples' standardised residuals at a cell each, and the values expected there, over the cube's analytes."""
        residuals, expected = np.full((2, len(rows), self.samples.values.shape[1]), np.nan, np.float32)
        for index in np.unique(self.samples.genus[rows][cells >= 0]):
            mine, genus = np.flatnonzero((self.samples.genus[rows] == index) & (cells >= 0)), self.test.atlas[index]
            surface, transform = genus.cells(cells[mine]).surface, genus.model.transform
            modelled = transform.forward(self.samples.values[rows[mine]][:, genus.columns])
            residuals[np.ix_(mine, genus.columns)] = (modelled - surface.mean) / surface.sd
            expected[np.ix_(mine, genus.columns)] = transform.inverse(surface.mean)
        return residuals, expected

    def cover(self) -> np.ndarray:
        """For each sample and claimed ground, the ground's share within reach of the sample's genus."""
        cells, genus = self.grounds.cells, self.samples.genus[self.claims.owners]
        cover = np.zeros(len(genus), np.float32)
        for index, _ in self.samples.by_genus():
            reached = cells.sum(self.test.atlas[index].within_reach[cells.values]) / np.maximum(cells.counts, 1)
            region = self.grounds.cover[:, index]
            share = np.where(np.isnan(region), reached * self.grounds.inside, region)
            cover[genus == index] = share[self.claims.values[genus == index]]
        return cover

    @cached_property
    def _claim_key(self) -> np.ndarray:
        """Equal for samples that claim the same grounds in the same order."""
        key = np.full(len(self.claims), -1)
        single = self.claims.counts == 1
        key[single] = self.claims.values[self.claims.offsets[:-1][single]]
        seen: dict[bytes, int] = {}
        for row in np.flatnonzero(self.claims.counts > 1).tolist():
            key[row] = seen.setdefault(self.claims[row].tobytes(), len(self.grounds.cells) + len(seen))
        return key
