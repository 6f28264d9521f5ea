"""One number for a sample's measurements, by which a certificate that is used twice is found."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

# Two trees can share one or two rounded values by chance.
FEWEST_IDENTICAL = 3
# About the most that a float32 holds.
LARGEST_VALUE = 1e38


def fingerprints(values: np.ndarray, analytes: Sequence[str]) -> pa.Array:
    """A hash of each row of values, or null if it has too few. It is stored, so it must never change.

    It depends on the analytes' names and not on their order, so runs on different cubes can be compared.
    """
    weights = [int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little") | 1 for name in analytes]
    measured = ~np.isnan(values)
    bits = np.clip(values, -LARGEST_VALUE, LARGEST_VALUE).astype(np.float32).view(np.uint32) * measured
    return pa.array(bits @ np.array(weights, np.uint64), mask=measured.sum(axis=1) < FEWEST_IDENTICAL)
