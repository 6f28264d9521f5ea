"""Take blank analytes out of a quadratic form, for many samples that each lack different ones.

A sample's squared distance on its measured analytes is its distance on all of them, whatever stands in the blanks, less
one square for each blank. Those squares come from Gaussian elimination on the blanks' own rows and columns of the
precision matrix, which is far cheaper than inverting a smaller matrix for every pattern of blanks.
"""

from collections.abc import Iterator, Sequence

import numpy as np

# Up to this many matrices, a few large steps that update both triangles cost less than many small ones on the lower.
_FEW_MATRICES = 4096


def by_blank_count(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The samples that have equally many blanks, with their blank analytes over (blank, sample).

    `missing` is over (sample, analyte). Samples without a blank are left out.
    """
    counts = missing.sum(axis=1)
    for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        rows = np.flatnonzero(counts == count)
        yield rows, np.nonzero(missing[rows])[1].reshape(len(rows), count).T


def eliminate(block: np.ndarray, weighed: Sequence[np.ndarray] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Work on many small matrices at once. The arrays given are overwritten.

    `block[i, j]`, for j up to i, is the precision between a sample's blanks i and j. `weighed[i]` is the precision
    times the residuals, at blank i. Returns what to take off the squared distance, and the block's log determinant,
    which is what the scatter's gains when the blanks leave it.
    """
    size, few = len(block), block[0, 0].size <= _FEW_MATRICES
    squares, volume = np.zeros_like(weighed[0] if weighed else block[0, 0]), np.zeros_like(block[0, 0])
    for first in range(size):
        pivot, rest = block[first, first], first + 1
        column = block[rest:, first]
        factors = column / pivot
        volume += np.log(pivot)
        if few:
            block[rest:, rest:] -= factors[:, None] * column
        else:
            for later, factor in enumerate(factors, rest):
                block[later, rest : later + 1] -= factor * column[: later - first]
        if weighed:
            for factor, of_later in zip(factors, weighed[rest:], strict=True):
                of_later -= factor * weighed[first]
            square = np.square(weighed[first], out=weighed[first])
            squares += np.divide(square, pivot, out=square)
    return squares, volume


def block_of(precision: np.ndarray, blanks: np.ndarray, *rest: np.ndarray) -> np.ndarray:
    """The `block` of `eliminate`, from a precision whose first two axes are analytes. `rest` index its other axes."""
    return precision[blanks[:, None], blanks, *rest]
