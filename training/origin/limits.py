"""What a reference value such as "<5" is fitted as."""

import numpy as np
from scipy import stats

from timbercube.inputs.lab.table import ABOVE_LIMIT, BELOW_LIMIT

# A limit that more of the measured values than this would also satisfy says next to nothing.
LOOSE_LIMIT = 0.5


def without_limits(values: np.ndarray, censored: np.ndarray, logged: bool) -> np.ndarray:
    """One analyte's values, with each limit replaced by a draw from the wood beyond it, or by NaN if it is loose.

    Leaving out a tight limit would lift the map where the wood holds least, and a fixed stand-in would make that wood
    look more alike than it is. Either would count against honest samples.
    """
    scaled = np.log(values) if logged else values.copy()
    measured = scaled[(censored == 0) & ~np.isnan(scaled)]
    below, above = censored == BELOW_LIMIT, censored == ABOVE_LIMIT
    if len(np.unique(measured)) < 2:
        return np.where(below | above, np.nan, values)
    lower = np.searchsorted(np.sort(measured), scaled) / len(measured)
    loose = (below & (lower > LOOSE_LIMIT)) | (above & (1 - lower > LOOSE_LIMIT))
    below, above = below & ~loose, above & ~loose
    found = np.where(loose, np.nan, values)
    if (tight := below | above).any():
        centre, spread = stats.norm.fit(stats.CensoredData(measured, left=scaled[below], right=scaled[above]))
        limit = (scaled[tight] - centre) / spread
        low, high = np.where(below[tight], -np.inf, limit), np.where(below[tight], limit, np.inf)
        drawn = stats.truncnorm.rvs(low, high, centre, spread, random_state=0)
        found[tight] = np.exp(drawn) if logged else drawn
    return found
