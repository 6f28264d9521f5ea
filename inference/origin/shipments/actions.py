"""From all that is known of a shipment to its verdict, what to do about it, and its place in the review queue."""

from dataclasses import dataclass

import numpy as np

from timbercube.inference.origin.constants import PROBABLY, SURELY
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED

ACTIONS = (
    "inspect and request a corrected file",
    "inspect",
    "request a corrected file",
    "check by other means",
    "check the paperwork",
    "not sampled",
    "none",
)
INSPECT_AND_CORRECT, INSPECT, CORRECT, OTHER_MEANS, PAPERWORK, NOT_SAMPLED, NO_ACTION = range(len(ACTIONS))
# A test that most false wood would pass too is no ground for releasing a shipment.
SHOWS_LITTLE = PROBABLY


@dataclass(frozen=True)
class ShipmentFacts:
    """Arrays with an entry for each shipment. Figures are NaN where there are none.

    - `p_value` pools all that could be tested, and `firm_p_value` only what may accuse.
    - `other_p_value` is the like of a p-value from the watch odds and the species.
    - `mean_watched` and `most_watched` are the mean and the largest of its samples' watch probabilities.
      `rejected_watched` is the largest among its rejected samples.
    - `forbidden` marks a plot in a watched origin, or a rejected species.
    """

    p_value: np.ndarray
    firm_p_value: np.ndarray
    other_p_value: np.ndarray
    blind_spot: np.ndarray
    mean_watched: np.ndarray
    most_watched: np.ndarray
    rejected_watched: np.ndarray
    has_unassessed: np.ndarray
    has_fault: np.ndarray
    has_flag: np.ndarray
    forbidden: np.ndarray
    wide_claim: np.ndarray
    unsampled: np.ndarray


@dataclass(frozen=True)
class ShipmentOutcomes:
    """`verdict` and `action` are codes. The queue is in rising order of `priority`."""

    verdict: np.ndarray
    p_value: np.ndarray
    action: np.ndarray
    priority: np.ndarray
    shows_little: np.ndarray
    looks_watched: np.ndarray


def judge_shipments(facts: ShipmentFacts, alpha: float) -> ShipmentOutcomes:
    """Only firm evidence rejects a shipment, but all evidence ranks it and can have it inspected."""
    open_ended = facts.has_unassessed | ~(facts.p_value > alpha)
    verdict = np.select([facts.firm_p_value <= alpha, open_ended], [REJECTED, NOT_ASSESSED], NOT_REJECTED)
    p_value = np.where(verdict == REJECTED, facts.firm_p_value, facts.p_value)

    surely_watched = facts.most_watched >= SURELY
    looks_watched = surely_watched | (np.fmax(facts.mean_watched, facts.rejected_watched) > PROBABLY)
    shows_little = (verdict == NOT_REJECTED) & (facts.blind_spot > SHOWS_LITTLE)
    # Wood that looks watched is inspected sooner if it passed no test, and ranks by how watched it looks.
    watched = surely_watched | (np.isnan(p_value) & (facts.most_watched > PROBABLY))
    by_looks = np.where(np.isnan(p_value), alpha * (1 - facts.most_watched.astype(np.float64)) ** 2, alpha)
    priority = np.fmin(np.fmin(p_value, facts.other_p_value), np.where(watched, by_looks, 1))

    inspect = (priority <= alpha) | facts.forbidden
    causes = [
        (inspect & facts.has_fault & ~facts.unsampled, INSPECT_AND_CORRECT),
        (inspect, INSPECT),
        (facts.unsampled, NOT_SAMPLED),
        (facts.has_fault, CORRECT),
        (verdict == NOT_ASSESSED, OTHER_MEANS),
        (facts.has_flag | looks_watched | (shows_little & facts.wide_claim), PAPERWORK),
        (shows_little, OTHER_MEANS),
    ]
    action = np.select([cause for cause, _ in causes], [code for _, code in causes], NO_ACTION)
    # What could not be tested comes straight after what failed the test, ahead of all that passed it.
    priority = np.where(inspect | ((verdict == NOT_ASSESSED) & ~facts.unsampled), np.fmin(priority, alpha), priority)
    return ShipmentOutcomes(
        verdict.astype(np.int8), p_value, action.astype(np.int8), priority, shows_little, looks_watched
    )
