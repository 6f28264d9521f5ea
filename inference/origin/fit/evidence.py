"""Evidence for a cell: its likelihood against the average over the map and off it."""

import math
from dataclasses import dataclass

import numpy as np

from timbercube.inference.origin.constants import OFF_MAP_PRIOR, WIDE_DOF
from timbercube.inference.origin.fit.likelihood import Field, Likelihood, Surface
from timbercube.inference.origin.fit.model import Fit

# A likelihood this far below a sample's best, in logs, adds nothing. Smaller ones would be slow denormal numbers.
_NEGLIGIBLE = -60


@dataclass(frozen=True)
class Baseline:
    """For each sample: the log of the average likelihood, the evidence for unmapped ground, the likeliest anchor."""

    level: np.ndarray
    off_map_evidence: np.ndarray
    best_anchor: np.ndarray


def relative(density: np.ndarray, top: np.ndarray) -> np.ndarray:
    """From log densities over (sample, cell), each likelihood as a share of its sample's `top`."""
    shares = density - top[:, None]
    return np.exp(np.maximum(shares, _NEGLIGIBLE, out=shares), out=shares)


class Evidence:
    """One fit's evidence on one set of analytes: `likelihood` at a cell minus the sample's `baseline` level."""

    def __init__(self, fit: Fit, anchor_weight: np.ndarray, columns: np.ndarray, sharpness: float) -> None:
        self.likelihood = Likelihood(fit.scatter, float(fit.dof), columns, sharpness)
        self.anchors, self.weight = Field(self.likelihood, fit.anchors), anchor_weight
        # The published prior has no ground off the map.
        self.off_map_prior = 0 if math.isinf(fit.dof) else OFF_MAP_PRIOR
        self._elsewhere = Surface(fit.off_centre[None], np.ones_like(fit.off_centre)[None], np.zeros(1, int))
        self._off_map = Likelihood(fit.off_shape[None], WIDE_DOF, columns, sharpness)

    def baseline(
        self, values: np.ndarray, density: np.ndarray | None = None, off_map: np.ndarray | None = None
    ) -> Baseline:
        """`density` is `self.anchors(values)` and `off_map` `self.off_map_density(values)`, if they are at hand."""
        density = self.anchors(values) if density is None else density
        off_map = self.off_map_density(values) if off_map is None else off_map
        best = density.argmax(axis=1)
        top = density[np.arange(len(best)), best]
        level = self.level(top + np.log(relative(density, top) @ self.weight), off_map)
        return Baseline(level, off_map - level, best)

    def level(self, on_map: np.ndarray, off_map: np.ndarray) -> np.ndarray:
        """The log of the average likelihood, from the logs of that on the map and that off it."""
        if not self.off_map_prior:
            return on_map
        return np.logaddexp(on_map + math.log(1 - self.off_map_prior), off_map + math.log(self.off_map_prior))

    def off_map_density(self, values: np.ndarray) -> np.ndarray:
        """The log density of wood from off the map, sharpened as the likelihood is."""
        return self._off_map.paired(values, self._elsewhere)

    def off_map(self, off_map_evidence: np.ndarray) -> np.ndarray:
        """The probability that the wood comes from none of the mapped ground."""
        if not self.off_map_prior:
            return np.zeros_like(off_map_evidence)
        return np.minimum(self.off_map_prior * np.exp(off_map_evidence), 1)
