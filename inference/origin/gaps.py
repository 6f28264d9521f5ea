"""Take blank analytes out of a quadratic form, for many samples that each lack different ones.

A sample's squared distance on its measured analytes is its distance on all of them, whatever stands in the blanks, less
one square for each blank. Those squares come from a few steps of Cholesky elimination on the precision matrix, which is
far cheaper than inverting a smaller matrix for every pattern of blanks.
"""

import numpy as np


class Gaps:
    """The blanks of some samples. `missing` is over (sample, analyte).

    `steps` has an entry for the first blank, the second and so on: the samples that have so many, and that blank's
    analyte in each. Samples with more blanks come first, so every step's samples lead those of the step before.
    """

    def __init__(self, missing: np.ndarray) -> None:
        self.missing, self.count = missing, missing.sum(axis=1)
        self.order = np.argsort(-self.count, kind="stable")
        count, analytes = self.count[self.order], np.nonzero(missing[self.order])[1]
        first = np.cumsum(count) - count
        self.steps = [
            (self.order[count > step], analytes[first[count > step] + step]) for step in range(count.max(initial=0))
        ]

    def eliminate(self, precision: np.ndarray, zone: np.ndarray | None = None) -> tuple[list[np.ndarray], np.ndarray]:
        """Eliminate each sample's blanks from the `precision` of its `zone`, or without `zone` from every zone's.

        Returns two things, whose arrays have a leading axis of zones if `zone` is not given:

        - For each step, weights over (its samples, analyte). The square to subtract is that of `weights · residuals`.
        - For each sample, the log of the factor by which the blanks' removal changes the scatter's volume.
        """
        weights: list[np.ndarray] = []
        shape = (len(precision), len(self.count)) if zone is None else zone.shape
        volume = np.zeros(shape, precision.dtype)
        for rows, analytes in self.steps:
            each = np.arange(len(rows))
            row = precision.take(analytes, axis=1) if zone is None else precision[zone[rows], analytes]
            for earlier in weights:
                row -= earlier[..., : len(rows), :] * earlier[..., each, analytes, None]
            root = np.sqrt(row[..., each, analytes])
            row /= root[..., None]
            weights.append(row)
            volume[..., rows] += np.log(root)
        return weights, volume
