"""The blind spot of each sample's claim, on the analytes that the sample was tested on."""

import numpy as np

from timbercube.inference.origin.testing.blind_spots import blind_spot
from timbercube.inference.origin.testing.claimed_cells import ClaimedCells
from timbercube.samples.prepared import Samples
from timbercube.screening.block import Block


def blind_spots(block: Block, tested: Samples) -> np.ndarray:
    """`tested` are the block's samples as `Block.decide` returns them. NaN where there was nothing to test."""
    found, test = np.full(len(tested), np.nan, np.float32), block.test
    for genus, panel, rows, _ in tested.by_panel(test.atlas):
        claimed = ClaimedCells.of(block.claims_on(genus.index, block.distinct_claims[1][rows]))
        watched = test.watch[genus.index].weights
        found[rows] = blind_spot(panel, claimed.lists, claimed.cells, test.alpha, watched)[claimed.claim]
    return found
