"""Qualifiers: the cells beside a number that say that it is a limit and no measurement."""

import numpy as np
import pyarrow as pa

from timbercube.inputs import cells
from timbercube.inputs.vocabulary import key_of, phrases

BELOW_LIMIT, ABOVE_LIMIT = -1, 1


def limit_signs(qualifiers: pa.Array, header: str) -> np.ndarray:
    """BELOW_LIMIT, ABOVE_LIMIT or 0 for each cell."""
    answer = "yes" if phrases("is_below").found_in(header) else "no" if phrases("is_detected").found_in(header) else ""

    def sign(cell: str) -> int:
        if cell in phrases("below") or (answer and cell in phrases(answer)) or (answer, cell) == ("yes", "*"):
            return BELOW_LIMIT
        return ABOVE_LIMIT if cell in phrases("above") else 0

    encoded = cells.text(qualifiers).dictionary_encode()
    return np.array(list(map(sign, encoded.dictionary.to_pylist())), np.int8)[encoded.indices.to_numpy()]


def are_limit_marks(written: set[str]) -> bool:
    """Whether a column's distinct cells can only be qualifiers, as < and <LOD are."""
    marks = set(map(key_of, written)) - {""}
    return bool(marks) and all(
        mark in ("<", ">", "bdl") or (mark[0] in "<>" and mark[1:] in phrases("limit")) for mark in marks
    )
