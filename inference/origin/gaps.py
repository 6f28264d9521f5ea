"""Take blank analytes out of a quadratic form, for many samples that each lack different ones.

A sample's squared distance on its measured analytes is its distance on all of them, whatever stands in the blanks, less
one square for each blank. Those squares come from Gaussian elimination on the blanks' own rows and columns of the
precision matrix, which is far cheaper than inverting a smaller matrix for every pattern of blanks.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from timbercube.cube.ragged import groups


def by_blank_count(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The samples that have equally many blanks, with their blank analytes over (blank, sample).

    `missing` is over (sample, analyte). Samples without a blank are left out.
    """
    for rows in groups(missing.sum(axis=1)):
        if missing[rows[0]].any():
            yield rows, np.nonzero(missing[rows])[1].reshape(len(rows), -1).T


def eliminate(
    block: Sequence[Sequence[np.ndarray]], weighed: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Work on many small matrices at once, entry by entry. The arrays given are overwritten.

    `block[i][j]`, for j up to i, is the precision between a sample's blanks i and j. `weighed[i]` is the precision
    times the residuals, at blank i. Returns what to take off the squared distance, and the block's log determinant,
    which is what the scatter's gains when the blanks leave it.
    """
    squares, volume = np.zeros_like(weighed[0] if weighed else block[0][0]), np.zeros_like(block[0][0])
    for first, (*_, pivot) in enumerate(block):
        volume += np.log(pivot)
        if weighed:
            step = weighed[first] / pivot
            for later in range(first + 1, len(block)):
                np.subtract(weighed[later], block[later][first] * step, out=weighed[later])
            squares += np.multiply(step, weighed[first], out=step)
        for later in range(first + 1, len(block)):
            factor = block[later][first] / pivot
            for other in range(first + 1, later + 1):
                np.subtract(block[later][other], factor * block[other][first], out=block[later][other])
    return squares, volume


def block_of(precision: np.ndarray, blanks: np.ndarray, *rest: np.ndarray) -> list[list[np.ndarray]]:
    """The `block` of `eliminate`, from a precision whose first two axes are analytes. `rest` index its other axes."""
    return [[precision[one, other, *rest] for other in blanks[: index + 1]] for index, one in enumerate(blanks)]
