"""One p-value from a supplier's shipments, of which those from one stand share its soil."""

import numpy as np

from timbercube.cube.ragged import Ragged, positions_within
from timbercube.cube.sphere import distance_km
from timbercube.inference.origin.fit.independence import LEAST_CORRELATION, effective_count

# A stand's trees share errors that a reference of scattered trees cannot reveal. So however many shipments may come
# from one stand, they count as at most four.
LEAST_STAND_CORRELATION = 0.25
# Claims that come this close to each other may be of one stand.
STAND_KM = 50
# Among hundreds of honest shipments one holds a freak sample, whose extrapolated p-value is far too small. So no
# p-value counts as lower than this.
LEAST_P_VALUE = 1e-6
# Where a single shipment could flag its supplier, a p-value below the first of these counts only as its geometric mean
# with it, and never as less than the second.
TRUSTED_DOWN_TO, LEAST_ALONE = 0.01, 0.001


def shared_stands(shipments: Ragged, xyz: np.ndarray, extent_km: np.ndarray) -> tuple[np.ndarray, Ragged]:
    """For each supplier, the share of its pairs of shipments that may come from one stand, and those of its main stand.

    `shipments` lists each supplier's. For each of its values, the claim lies within `extent_km` of the point `xyz`.
    NaN stands for a claim that could be anywhere.
    """

    def near(others: np.ndarray) -> np.ndarray:
        return ~(distance_km(xyz, xyz[others]) > extent_km + extent_km[others] + STAND_KM)

    counts, owners = shipments.counts, shipments.owners
    first, position, size = shipments.offsets[owners], positions_within(counts), counts[owners]
    neighbours = np.zeros(len(owners))
    for step in range(1, counts.max(initial=0)):
        neighbours += near(first + (position + step) % size) & (step < size)
    share = np.where(counts > 1, shipments.sum(neighbours) / np.maximum(counts * (counts - 1), 1), 1)
    return share, shipments.where(near(shipments.argmax(neighbours)[owners]))


def supplier_correlation(one_stand: np.ndarray, within_stand: np.ndarray) -> np.ndarray:
    """What two of a supplier's shipments share on average, if the share `one_stand` of such pairs is of one stand."""
    return one_stand * np.maximum(within_stand, LEAST_STAND_CORRELATION) + (1 - one_stand) * LEAST_CORRELATION


def supplier_p_values(
    shipments: np.ndarray, surprise: np.ndarray, alone: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Small if a supplier's shipments fit poorly on the whole, or if a few of them fit very badly.

    Each argument has an entry for each supplier. `shipments` counts those tested, `surprise` is the mean over them of
    their samples' mean -log p, and `alone` is Simes's p-value of their own p-values. `correlation` is what they share.
    """
    on_the_whole = mean_surprise_tail(surprise, effective_count(shipments, correlation))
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
