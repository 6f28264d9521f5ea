"""From p-values to verdicts on samples and shipments. Missing knowledge never accuses, and never protects."""

from dataclasses import dataclass

import numpy as np

from timbercube.cube.ragged import Ragged

VERDICTS = ("rejected", "not_rejected", "not_assessed")
REJECTED, NOT_REJECTED, NOT_ASSESSED = range(3)
# A named region may be rejected when this share of it is within reach; a plot must be within reach whole.
REGION_COVER = 0.95


def verdict(p_value: np.ndarray, alpha: float, whole: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """`whole` marks claims tested in full: only those can be rejected. `suspect` marks doubtful measurements."""
    passed, failed = (p_value > alpha) & ~suspect, (p_value <= alpha) & whole & ~suspect
    return NOT_ASSESSED - passed * np.int8(NOT_ASSESSED - NOT_REJECTED) - failed * np.int8(NOT_ASSESSED - REJECTED)


@dataclass(frozen=True)
class ShipmentVerdicts:
    verdict: np.ndarray
    p_value: np.ndarray
    q_value: np.ndarray


def bonferroni(shipments: Ragged, p_value: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """`shipments` lists each shipment's samples, which `p_value` is indexed by."""
    return np.minimum(shipments.reduce(np.fmin, p_value[shipments.values], np.nan) * tests, 1)


def roll_up(shipments: Ragged, verdicts: np.ndarray, p_value: np.ndarray, alpha: float) -> ShipmentVerdicts:
    """Bonferroni over each shipment's samples, and Benjamini–Hochberg over the assessed shipments."""
    tests = shipments.sum(~np.isnan(p_value[shipments.values]))
    firm = bonferroni(shipments, np.where(verdicts == NOT_ASSESSED, np.nan, p_value), tests)
    open_ended = shipments.sum(verdicts[shipments.values] == NOT_ASSESSED) > 0
    code = np.select([firm <= alpha, open_ended], [REJECTED, NOT_ASSESSED], NOT_REJECTED).astype(np.int8)
    assessed = code != NOT_ASSESSED
    q_value = np.full(len(code), np.nan)
    q_value[assessed] = benjamini_hochberg(firm[assessed])
    return ShipmentVerdicts(code, np.where(assessed, firm, bonferroni(shipments, p_value, tests)), q_value)


def benjamini_hochberg(p_value: np.ndarray) -> np.ndarray:
    # scipy.stats has this too, but takes longer to import than a small run takes.
    order = np.argsort(p_value)[::-1]
    q_value = np.empty(len(order))
    q_value[order] = np.minimum.accumulate(p_value[order] * len(order) / np.arange(len(order), 0, -1))
    return q_value
