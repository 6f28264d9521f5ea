"""Verdicts, and the p-values and q-values that are printed beside them."""

import numpy as np

VERDICTS = ("rejected", "not_rejected", "not_assessed")
REJECTED, NOT_REJECTED, NOT_ASSESSED = range(3)


def shown(p_value: np.ndarray, least: np.ndarray | float, alpha: float) -> np.ndarray:
    """P-values as they are printed: never below the `least` that the reference can show, unless alpha itself is."""
    return np.maximum(p_value, np.minimum(least, alpha))


def benjamini_hochberg(p_value: np.ndarray) -> np.ndarray:
    # scipy.stats has this too, but takes 0.4 s to import, which would add a third to a small run.
    order = np.argsort(p_value)[::-1]
    q_value = np.empty(len(order))
    q_value[order] = np.minimum.accumulate(p_value[order] * len(order) / np.arange(len(order), 0, -1))
    return q_value
