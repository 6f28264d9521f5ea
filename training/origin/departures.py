"""How far reference samples lie from the map that was fitted without their site."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from timbercube.inference.origin.fit.model import BY_SITE, GenusModel


@dataclass(frozen=True)
class Departures:
    """`held` indexes the model's held-out rows, and `sample` its reference. The rest is over (sample, analyte).

    `observed` and `expected` are in the lab's units, and `residual` in the map's standard deviations. `within_95` marks
    the values inside the model's 95% interval.
    """

    held: np.ndarray
    sample: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    residual: np.ndarray
    within_95: np.ndarray

    @classmethod
    def of(cls, model: GenusModel) -> Self:
        held_out = model.held_out
        held = np.flatnonzero(held_out.kind == BY_SITE)
        truth, fold, sample = held_out.truth[held], held_out.fold[held], held_out.row[held]
        gap = np.where(held_out.measured[held], held_out.values[held] - truth.mean, np.nan)
        observed = model.reference.values[sample]
        # A fold's own transform is not kept. Near the middle of the values it differs little from the whole fit's.
        expected = np.where(np.isnan(gap), np.nan, model.transform.inverse(truth.mean))
        spread = np.sqrt(np.diagonal(model.folds.scatter, axis1=2, axis2=3))[fold, truth.zone]
        limit = ndtri(0.975) if model.published else stdtrit(model.folds.dof[fold], 0.975)[:, None]
        return cls(held, sample, observed, expected, gap / truth.sd, np.abs(gap / truth.sd) <= limit * spread)
