"""Take blank analytes out of a quadratic form, for many samples that each lack different ones.

A sample's squared distance on its measured analytes is its distance on all of them, whatever stands in the blanks, less
one square for each blank. Those squares come from Gaussian elimination on the blanks' own rows and columns of the
precision matrix, which is far cheaper than inverting a smaller matrix for every pattern of blanks.
"""

from collections.abc import Iterator

import numpy as np


def by_blank_count(missing: np.ndarray, most_blanks: int = 1 << 16) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of samples that have equally many blanks, with their blank analytes over (blank, sample).

    `missing` is over (sample, analyte). Samples without a blank are left out.
    """
    counts = missing.sum(axis=1) if missing.any() else np.zeros(0, int)
    for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        alike, step = np.flatnonzero(counts == count), max(1, most_blanks // int(count))
        for rows in (alike[start : start + step] for start in range(0, len(alike), step)):
            yield rows, np.nonzero(missing[rows])[1].reshape(len(rows), count).T


def eliminate(block: np.ndarray, weighed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Work on many small matrices at once. The arrays given are overwritten.

    `block[i, j]`, for j up to i, is the precision between a sample's blanks i and j. `weighed[i]` is the precision
    times the residuals, at blank i. Returns what to take off the squared distance, and the block's log determinant,
    which is what the scatter's gains when the blanks leave it.
    """
    squares, volume = np.zeros_like(weighed[0]), np.zeros_like(block[0, 0])
    for first in range(len(block)):
        pivot, column = block[first, first], block[first + 1 :, first]
        volume += np.log(pivot)
        squares += weighed[first] ** 2 / pivot
        for later, factor in enumerate(column / pivot, first + 1):
            block[later, first + 1 : later + 1] -= factor * column[: later - first]
            weighed[later] -= factor * weighed[first]
    return squares, volume


def block_of(precision: np.ndarray, blanks: np.ndarray, *rest: np.ndarray) -> np.ndarray:
    """The `block` of `eliminate`, from a precision whose first two axes are analytes. `rest` index its other axes."""
    return precision[blanks[:, None], blanks, *rest]
