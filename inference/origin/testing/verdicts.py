"""From p-values to verdicts and q-values. Missing knowledge never accuses, and never protects."""

import numpy as np

VERDICTS = ("rejected", "not_rejected", "not_assessed")
REJECTED, NOT_REJECTED, NOT_ASSESSED = range(3)
# A named region may be rejected when this share of it is within reach; a plot must be within reach whole.
REGION_COVER = 0.95


def verdict(p_value: np.ndarray, alpha: float, whole: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """`whole` marks claims tested in full: only those can be rejected. `suspect` marks doubtful measurements."""
    passed, failed = (p_value > alpha) & ~suspect, (p_value <= alpha) & whole & ~suspect
    return NOT_ASSESSED - passed * np.int8(NOT_ASSESSED - NOT_REJECTED) - failed * np.int8(NOT_ASSESSED - REJECTED)


def benjamini_hochberg(p_value: np.ndarray) -> np.ndarray:
    # scipy.stats has this too, but takes longer to import than a small run takes.
    order = np.argsort(p_value)[::-1]
    q_value = np.empty(len(order))
    q_value[order] = np.minimum.accumulate(p_value[order] * len(order) / np.arange(len(order), 0, -1))
    return q_value
