"""Take blank analytes out of a quadratic form, for many samples that each lack different ones.

A sample's squared distance on its measured analytes is its distance on all of them, whatever stands in the blanks, less
one square for each blank. Those squares come from a few steps of Cholesky elimination on the precision matrix, which is
far cheaper than inverting a smaller matrix for every pattern of blanks.
"""

import numpy as np


class Gaps:
    """The blanks of some samples. `missing` is over (sample, analyte).

    Everything here counts the samples in `order`, those with most blanks first. `steps` has the analyte of each one's
    first blank, then of each one's second, and so on. So each step is about the leading samples of the step before.
    """

    def __init__(self, missing: np.ndarray) -> None:
        count = missing.sum(axis=1)
        self.order = np.argsort(-count, kind="stable")
        self.missing, self.count = missing[self.order], count[self.order]
        analytes, first = np.nonzero(self.missing)[1], np.cumsum(self.count) - self.count
        self.steps = [analytes[first[self.count > step] + step] for step in range(count.max(initial=0))]

    def eliminate(self, precision: np.ndarray, zone: np.ndarray | None = None) -> tuple[list[np.ndarray], np.ndarray]:
        """Eliminate each sample's blanks from the `precision` of its `zone`, or without `zone` from every zone's.

        Returns two things, which have a leading axis of zones if `zone` is not given:

        - For each step, weights over (analyte, sample). The square to subtract is that of `weights · residuals`.
        - For each sample, half the log of the factor by which the scatter's determinant changes.
        """
        weights: list[np.ndarray] = []
        volume = np.zeros((len(precision), len(self.count)) if zone is None else len(zone), precision.dtype)
        for analytes in self.steps:
            count, each = len(analytes), np.arange(len(analytes))
            if zone is None:
                # A product with zeros and ones picks out the rows faster than indexing does.
                row = precision @ (np.arange(precision.shape[1])[:, None] == analytes).astype(precision.dtype)
            else:
                row = precision[zone[:count], analytes].T.copy()
            for earlier in weights:
                row -= earlier[..., :count] * earlier[..., analytes, each][..., None, :]
            root = np.sqrt(row[..., analytes, each])
            row *= 1 / root[..., None, :]
            weights.append(row)
            volume[..., :count] += np.log(root)
        return weights, volume

    def unsorted(self, figures: np.ndarray) -> np.ndarray:
        """From `order` back to the samples' own, along the first axis."""
        result = np.empty(figures.shape, figures.dtype)
        result[self.order] = figures
        return result
