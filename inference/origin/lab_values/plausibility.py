"""Values that no wood in the reference comes near: slipped units, lost signs and codes for a missing value."""

from collections.abc import Sequence

import numpy as np

# How far beyond any one region's range real wood can lie, in the isotope's own units.
_WORLDWIDE_MARGIN = {"d2H": 70, "d13C": 10, "d15N": 15, "d18O": 14, "d34S": 25, "87Sr/86Sr": 0.08}
# What people and programs write where a value is missing: runs of one digit (99, 999.9, 8888), and limits of a type.
# A long run with decimals is left out, since as a float32 it is a round number such as 10.
_RUNS = [
    int(digit * length) / 10**decimals
    for digit in "789"
    for length in range(1, 11)
    for decimals in range(length if length <= 7 else 1)
]
_SIZES = [0, 1, *_RUNS, 32767, 32768, 65535, 2**31, 1e20, 1e30, 9.96921e36, 1e38]
_CODES = np.unique(np.array([_SIZES, np.negative(_SIZES)], np.float32))
# A large code that the reference repeats this often, far above its other values, is no coincidence.
_REPEATS_OF_A_CODE, _LARGE_CODE, _FAR_ABOVE = 3, 99, 1.5
# A measured 0 is about as common as the values beside it, however they were rounded.
_ZEROS_OVER_OTHERS = 3


def plausible_range(values: np.ndarray, analytes: Sequence[str], logged: np.ndarray) -> np.ndarray:
    """Rows of low and high limits, from a reference that may itself hold slips.

    The limits grow from the central values, and take in every value that is near one already taken. They never take in
    a code for a missing value that the reference repeats, however much of the column it fills.
    """
    limits = np.array([[-np.inf], [np.inf]]).repeat(len(analytes), axis=1)
    for index in np.flatnonzero(~np.isnan(values).all(axis=0)).tolist():
        column = values[~np.isnan(values[:, index]), index]
        is_code = _is_code(column)
        low, high = _grown(column if is_code.all() else column[~is_code], analytes[index], logged[index])
        if logged[index] and not is_code.all():
            # An element's limits are wide enough to hold a code such as 9999 that no wood here comes near.
            highest = column[~is_code & (column <= high)].max()
            codes, counts = np.unique(column[is_code], return_counts=True)
            repeated = codes[(counts >= _REPEATS_OF_A_CODE) & (codes >= max(_LARGE_CODE, _FAR_ABOVE * highest))]
            high = min([high, *(0.999 * repeated)])
        limits[:, index] = low, high
    return limits


def _grown(column: np.ndarray, analyte: str, logged: bool) -> tuple[float, float]:
    # Each distinct value counts once, so that a much repeated one is not central for that alone.
    low, high = np.quantile(np.unique(column), [0.1, 0.9], method="nearest")
    taken = 0
    while len(near := column[(column >= low) & (column <= high)]) > taken:
        taken = len(near)
        wider = _by_factor(near) if logged else _by_difference(near, analyte)
        low, high = min(low, wider[0]), max(high, wider[1])
    return low, high


def _by_factor(values: np.ndarray) -> tuple[float, float]:
    # Units slip by 1,000 or more. The wider an element's natural range, the less room lies between the two.
    low, high = values.min(), values.max()
    small, large = np.quantile(values, [0.05, 0.95])
    return np.clip(large / 300, low / 20, low / 2), np.clip(small * 300, high * 2, high * 20)


def _by_difference(values: np.ndarray, analyte: str) -> tuple[float, float]:
    low, high = values.min(), values.max()
    known = [margin for name, margin in _WORLDWIDE_MARGIN.items() if analyte.startswith(name)]
    margin = max(1.5 * (high - low), *known) if known else 10 * (high - low) or np.inf
    # Where every value is well below zero, a lost minus sign must stay out of range.
    ceiling = -high / 2 if known and high < -known[0] / 7 else np.inf
    return low - margin, min(high + margin, ceiling)


def implausible(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (values < limits[0]) | (values > limits[1])


def missing_codes(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Which values stand for "missing": those written like a code, where no wood comes near them.

    `values` are over (sample, analyte), and `limits` are from `plausible_range`. The result has the shape of `values`.

    >>> missing_codes(np.array([[-99.9, 99999], [-999, 41200]]), np.array([[-190, 0.1], [-20, 600]])).tolist()
    [[False, True], [True, False]]
    """
    found = implausible(values, limits)
    found[found] = _is_code(values[found])
    return found


def zeros_for_missing(values: np.ndarray) -> np.ndarray:
    """Over (sample, analyte) of a reference: the zeros of columns where 0 is by far the commonest value."""
    zeros = values == 0
    for column in np.flatnonzero(zeros.any(axis=0)):
        others = values[~zeros[:, column] & ~np.isnan(values[:, column]), column]
        commonest = np.unique(others, return_counts=True)[1].max(initial=0)
        zeros[:, column] &= zeros[:, column].sum() > _ZEROS_OVER_OTHERS * commonest
    return zeros


def _is_code(values: np.ndarray) -> np.ndarray:
    return np.isin(np.clip(values, -1e38, 1e38).astype(np.float32), _CODES)
