"""Qualifiers: the cells beside a number that say that it is a limit and no measurement."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.table import ABOVE_LIMIT, BELOW_LIMIT

# U is "undetected" in the reports of environmental labs.
_BELOW = r"(?i)^([<≤＜].*|lt|uj?|n\.?d\.?|b\.?d\.?l?\.?|b?lo[dq]|bl[dq]|(below|less|not? ?-?detect|undetect|left).*)$"
_ABOVE = r"(?i)^([>≥＞].*|gt|(above|greater|over|right).*)$"
# Under these headers, a cell says yes or no.
IS_BELOW = r"(?:is[ _]?)?(?:cens(?:ored)?|bdl|(?:<|below)[ _]?(?:lo[dqr]|m?dl)|non?[ _-]?detect(?:ed)?)"
IS_DETECTED = r"(?:is[ _]?)?detect(?:ed|[ _]?flag)?"
_YES, _NO = r"(?i)^(1|true|t|yes|y|x|\*)$", r"(?i)^(0|false|f|no|n)$"


def limit_signs(qualifiers: pa.Array, header: str) -> np.ndarray:
    """BELOW_LIMIT, ABOVE_LIMIT or 0 for each cell."""
    encoded = cells.text(qualifiers).dictionary_encode()
    below = cells.matches(encoded.dictionary, _BELOW)
    if re.search(rf"(?i)(?:{IS_BELOW})\W*$", header):
        below |= cells.matches(encoded.dictionary, _YES)
    elif re.search(rf"(?i)(?:{IS_DETECTED})\W*$", header):
        below |= cells.matches(encoded.dictionary, _NO)
    signs = below * BELOW_LIMIT + cells.matches(encoded.dictionary, _ABOVE) * ABOVE_LIMIT
    return signs.astype(np.int8)[encoded.indices.to_numpy()]


def are_limit_marks(written: list[str]) -> bool:
    """Whether a column's distinct cells can only be qualifiers, as < and <LOD are."""
    marks = [cell for cell in written if cell not in ("-", "=")]
    return bool(marks) and all(re.fullmatch(r"(?i)[<≤＜>≥＞]=? ?(lo[dqr]|m?dl|rl)?|bdl", cell) for cell in marks)


def with_signs(results: pa.Array, signs: np.ndarray) -> pa.Array:
    """Text such as <0.5, from 0.5 and its sign."""
    marks = pa.array(["<", "", ">"]).take(np.where(cells.matches(results, r"^[\d.,]"), signs, 0) + 1)
    return pc.binary_join_element_wise(marks, results, "")
