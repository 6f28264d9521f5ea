"""Evidence for a cell: its likelihood against the average over the map and off it."""

import math
from dataclasses import dataclass

import numpy as np

from timbercube.inference.origin.fit.likelihood import Field, Likelihood, Surface
from timbercube.inference.origin.fit.model import Fit

OFF_MAP_PRIOR = 0.1
OFF_MAP_DOF = 3


@dataclass(frozen=True)
class Baseline:
    """For each sample: the log of the average likelihood, the evidence for unmapped ground, the likeliest anchor."""

    level: np.ndarray
    off_map_evidence: np.ndarray
    best_anchor: np.ndarray


class Evidence:
    """One fit's evidence on one set of analytes: `likelihood` at a cell minus the sample's `baseline` level."""

    def __init__(self, fit: Fit, anchor_weight: np.ndarray, columns: np.ndarray, sharpness: float) -> None:
        self.likelihood = Likelihood(fit.scatter, float(fit.dof), columns, sharpness)
        self.anchors = Field(self.likelihood, fit.anchors)
        # The published prior has no ground off the map.
        self.off_map_prior = 0 if math.isinf(fit.dof) else OFF_MAP_PRIOR
        self._weight = anchor_weight
        self._off_map = Likelihood(fit.off_shape[None], OFF_MAP_DOF, columns)
        self._off_centre = fit.off_centre[columns]
        unit = Surface(fit.off_centre[None], np.ones_like(fit.off_centre)[None], np.zeros(1, int))
        self._off_peak = self._off_map.peak(unit)

    def baseline(self, values: np.ndarray, *, anchor_costs: np.ndarray | None = None) -> Baseline:
        """`anchor_costs` is `self.anchors.costs(values)`, if the caller has it; it is overwritten."""
        costs = self.anchors.costs(values) if anchor_costs is None else anchor_costs
        best = costs.argmin(axis=1)
        least = costs[np.arange(len(best)), best]
        on_map = self.likelihood.log_density(least) + np.log(self.likelihood.relative(costs, least) @ self._weight)
        off_map = self.off_map_density(values)
        level = on_map
        if self.off_map_prior:
            level = np.logaddexp(on_map + math.log(1 - self.off_map_prior), off_map + math.log(self.off_map_prior))
        return Baseline(level, off_map - level, best)

    def off_map_density(self, values: np.ndarray) -> np.ndarray:
        """The log density of wood from off the map, sharpened as the likelihood is."""
        fall = self._off_map.fall(values - self._off_centre, np.zeros(len(values), int))
        return (self._off_peak - fall) * self.likelihood.sharpness

    def off_map(self, baseline: Baseline) -> np.ndarray:
        """The probability that the wood comes from none of the mapped ground."""
        if not self.off_map_prior:
            return np.zeros_like(baseline.level)
        return np.minimum(self.off_map_prior * np.exp(baseline.off_map_evidence), 1)
