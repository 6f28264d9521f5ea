"""Small plots in the same cells get the same figures. In a claim of very many plots, one is tested for them all."""

import numpy as np
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inputs.cells import distinct_rows
from timbercube.reports.phrases import text
from timbercube.screening.grounds import ClaimedPlaces

# Up to this many, each plot has its own row in plots.csv. A cooperative's claim would give that millions of rows.
MOST_PLOTS_LISTED = 1000


def stand_ins(claims: Ragged, places: ClaimedPlaces) -> np.ndarray:
    """For each entry of `claims.values`, the entry that is tested for it: itself, or the first of its claim like it."""
    entry, large = np.arange(len(claims.values)), np.repeat(claims.counts > MOST_PLOTS_LISTED, claims.counts)
    if not large.any():
        return entry
    cells, table = places.cells, places.table
    tags = np.random.default_rng(0).integers(0, 2**63, cells.values.max(initial=0) + 1)
    is_sound = pc.and_(pc.equal(table["kind"], "plot"), pc.not_equal(table["outcome"], "error")).to_numpy()
    alike = [cells.sum(tags[cells.values]), places.inside, np.where(is_sound, -1, np.arange(len(table)))]
    kind, _ = distinct_rows([*alike, text(table["reason"]), table["misplaced"].fill_null(False).to_numpy()])
    same, first = distinct_rows([claims.owners[large], kind[claims.values[large]]])
    entry[large] = entry[large][first[same]]
    return entry
