"""One p-value from several, which finds a single bad one among them."""

import numpy as np

from timbercube.cube.ragged import Ragged, positions_within


def simes(members: Ragged, p_value: np.ndarray) -> np.ndarray:
    """Simes's p-value of each list of rows: small if one p-value is very small, and never above the largest."""
    listed = p_value[members.values]
    rising = listed[np.lexsort([listed, members.owners])]
    adjusted = rising * members.counts[members.owners] / (positions_within(members.counts) + 1)
    return members.reduce(np.minimum, adjusted, np.nan)
