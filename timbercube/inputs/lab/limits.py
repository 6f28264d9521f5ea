"""Qualifiers: the cells beside a number that say that it is a limit and no measurement."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.table import ABOVE_LIMIT, BELOW_LIMIT

# U is "undetected" in the reports of environmental labs.
_BELOW = r"(?i)^([<≤＜].*|lt|uj?|n\.?d\.?|b\.?d\.?l?\.?|b?lo[dq]|bl[dq]|(below|less|not? ?-?detect|undetect|left).*)$"
_ABOVE = r"(?i)^([>≥＞].*|gt|(above|greater|over|right).*)$"


def limit_signs(qualifiers: pa.Array) -> np.ndarray:
    """BELOW_LIMIT, ABOVE_LIMIT or 0 for each cell."""
    encoded = cells.text(qualifiers).dictionary_encode()
    signs = (
        cells.matches(encoded.dictionary, _BELOW) * BELOW_LIMIT
        + cells.matches(encoded.dictionary, _ABOVE) * ABOVE_LIMIT
    )
    return signs.astype(np.int8)[encoded.indices.to_numpy()]


def with_signs(results: pa.Array, qualifiers: pa.Array) -> pa.Array:
    """Text such as <0.5, from 0.5 and its qualifier."""
    signs = limit_signs(qualifiers)
    marks = pa.array(["<", "", ">"]).take(np.where(cells.matches(results, r"^[\d.,]"), signs, 0) + 1)
    return pc.binary_join_element_wise(marks, results, "")
