"""One p-value from a supplier's shipments, of which those from one stand share its soil."""

from collections.abc import Iterable

import numpy as np

from timbercube.cube.ragged import Ragged, positions_within
from timbercube.cube.sphere import distance_km
from timbercube.inference.origin.constants import LEAST_ALONE, LEAST_CORRELATION, STAND_KM
from timbercube.inference.origin.fit.independence import effective_count, likeness_of
from timbercube.inference.origin.fit.panel import Panels
from timbercube.inference.origin.testing.simes import simes

# This many of a supplier's shipments show well enough how alike they all are, and how many share a stand.
MOST_COMPARED = 16
# One shipment that is changed after its rejection can be an honest correction.
HABIT_OF_REFILING = 2
# This many shipments that could not be tested are a habit, if they are also most of the supplier's sampled ones.
HABIT_OF_EVADING = 3


def habits(tested: np.ndarray, refiled: np.ndarray, untestable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each supplier's counts of shipments: whether it has a habit of refiling them, and of evading the test."""
    return refiled >= HABIT_OF_REFILING, (untestable >= HABIT_OF_EVADING) & (untestable > tested)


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


def supplier_correlation(
    shipments: Ragged, xyz: np.ndarray, extent_km: np.ndarray, genera: Iterable[tuple[Panels, np.ndarray, np.ndarray]]
) -> np.ndarray:
    """What two of a supplier's shipments share on average, by where they claim to be from and how alike they are.

    The first arguments are those of `shared_stands`. For each genus, `genera` has its panels, a mask of the shipments
    of that genus, and the values of one sample of every shipment.
    """
    one_stand, main_stand = shared_stands(shipments, xyz, extent_km)
    weighted, weight = np.zeros((2, len(shipments)))
    for panels, is_of_genus, values in genera:
        members, likeness = main_stand.where(is_of_genus[main_stand.values]), likeness_of(panels)
        found = likeness.correlation(panels.model.transform.forward(values), members)
        pairs = np.maximum(members.counts - 1, 0)
        weighted += pairs * np.maximum(found, likeness.within_stand)
        weight += pairs
    # Where no two samples can be compared, they may be boards of one log.
    within_stand = np.where(weight > 0, weighted / np.maximum(weight, 1), 1)
    return one_stand * within_stand + (1 - one_stand) * LEAST_CORRELATION


def supplier_p_values(
    shipments: Ragged, p_value: np.ndarray, surprise: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Small if a supplier's shipments fit poorly on the whole, or if a few of them fit very badly.

    `shipments` lists each supplier's, and `correlation` is what they share. Each has its `p_value`, and in `surprise`
    the mean -log p of its samples.
    """
    from scipy.special import gammaincc

    alone = simes(shipments, np.maximum(p_value, LEAST_ALONE))
    independent = effective_count(shipments.counts, correlation)
    on_the_whole = gammaincc(independent, independent * shipments.sum(surprise[shipments.values]) / shipments.counts)
    # No more is claimed than that each independent shipment is as rare as the worst one is shown to be.
    on_the_whole = np.maximum(on_the_whole, shipments.reduce(np.minimum, p_value[shipments.values], 1) ** independent)
    either = np.minimum(2 * np.minimum(on_the_whole, alone), np.maximum(on_the_whole, alone))
    return np.where(shipments.counts > 1, either, alone)
