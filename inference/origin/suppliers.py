"""One p-value from a supplier's shipments, which may all come from one stand and share its soil."""

import numpy as np

from timbercube.inference.origin.independence import effective_count

# Nothing in the paperwork shows that a supplier cuts more than one stand, and a stand's trees share errors that a
# reference of scattered trees cannot reveal. So however many its shipments, they count as at most four.
LEAST_STAND_CORRELATION = 0.25
# Among hundreds of honest shipments one holds a freak sample, whose extrapolated p-value is far too small. So below
# this, a shipment's p-value counts for its supplier only as the geometric mean of the two.
TRUSTED_DOWN_TO = 0.01


def supplier_p_values(
    shipments: np.ndarray, surprise: np.ndarray, alone: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Small if a supplier's shipments fit poorly on the whole, or if a few of them fit very badly.

    Each argument has an entry for each supplier. `shipments` counts those tested, `surprise` is the mean over them of
    their samples' mean -log p, and `alone` is Simes's p-value of their own p-values. `correlation` is what they share.
    """
    independent = effective_count(shipments, np.maximum(correlation, LEAST_STAND_CORRELATION))
    on_the_whole = mean_surprise_tail(surprise, independent)
    either = np.minimum(2 * np.minimum(on_the_whole, alone), np.maximum(on_the_whole, alone))
    return np.where(shipments > 1, either, alone)


def mean_surprise_tail(surprise: np.ndarray, independent: np.ndarray) -> np.ndarray:
    """How often the mean -log p of that many independent honest samples is this large: the tail of a gamma.

    It is exact at whole numbers and interpolated between them. SciPy's would take longer to import than a small run.
    """

    def log_tail(count: np.ndarray) -> np.ndarray:
        total, term, terms = count * surprise, np.ones(len(count)), np.ones(len(count))
        for power in range(1, int(count.max(initial=1))):
            term = term * total / power
            terms += term * (power < count)
        return np.log(terms) - total

    fewer = np.maximum(np.floor(independent), 1)
    return np.exp((fewer + 1 - independent) * log_tail(fewer) + (independent - fewer) * log_tail(fewer + 1))
