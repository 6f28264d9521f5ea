"""Qualifiers: the cells beside a number that say that it is a limit and no measurement."""

import numpy as np
import pyarrow as pa

from timbercube.inputs import cells
from timbercube.inputs.vocabulary import key_of, phrases

BELOW_LIMIT, ABOVE_LIMIT = -1, 1
NUMBER_START = r"^[-−]?[.,]?\d"


def limit_signs(qualifiers: pa.Array, header: str) -> np.ndarray:
    """BELOW_LIMIT, ABOVE_LIMIT or 0 for each cell."""
    answer = "yes" if phrases("is_below").found_in(header) else "no" if phrases("is_detected").found_in(header) else ""

    def sign(cell: str) -> int:
        if cell in phrases("below") or (answer and cell in phrases(answer)) or (answer, cell) == ("yes", "*"):
            return BELOW_LIMIT
        return ABOVE_LIMIT if cell in phrases("above") else 0

    return cells.each_distinct(cells.text(qualifiers), sign, pa.int8()).to_numpy()


def with_signs(results: pa.Array, signs: np.ndarray) -> pa.Array:
    """Text such as <0.5, from 0.5 and its sign."""
    written = cells.text(results)
    marks = pa.array(["<", "", ">"]).take(np.where(cells.matches(written, NUMBER_START), signs, 0) + 1)
    return cells.join(marks, written)


def are_limit_marks(written: set[str]) -> bool:
    """Whether a column's distinct cells can only be qualifiers, as < and <LOD are."""
    marks = set(map(key_of, written)) - {""}
    return bool(marks) and all(
        mark in ("<", ">", "bdl") or (mark[0] in "<>" and mark[1:] in phrases("limit")) for mark in marks
    )
