"""Claims as plain lists of cells, for the tests that do not care which plot a cell belongs to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.fit.panel import Cells
from timbercube.inference.origin.testing.claims import Claims


@dataclass(frozen=True)
class ClaimedCells:
    """`lists` holds each distinct claim's cells within reach, as positions in `cells`. `claim` picks each sample's."""

    claim: np.ndarray
    lists: Ragged
    cells: Cells

    @classmethod
    def of(cls, claims: Claims) -> Self:
        return cls(claims.of_sample, claims.footprints[0].through(claims.plot_cells).distinct(), claims.cells)

    def take(self, rows: np.ndarray) -> Self:
        """The claims of some of the samples."""
        return replace(self, claim=self.claim[rows])
