"""How a sample's fit to the watched origins compares with its fit to its claim."""

import numpy as np

from timbercube.inference.origin.testing.claims import ClaimFigures


def watch_figures(
    found: ClaimFigures, rows: np.ndarray, mass: np.ndarray, on_map_prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """For some rows, the probability of each watched origin, and the odds of them all. `mass` is each one's prior.

    The odds compare the watched ground's average likelihood with the claim's best cell, or with unmapped ground. Both
    figures are NaN where no watched ground is mapped.
    """
    posterior = found.watched[rows].astype(np.float64)
    rival = np.where(np.isnan(found.evidence[rows]), found.off_map_evidence[rows], found.evidence[rows])
    average = np.log(np.maximum(posterior.sum(axis=1), 1e-37) / (mass.sum() or np.nan))
    return np.where(mass > 0, np.minimum(posterior * on_map_prior, 1), np.nan), np.exp(
        np.clip(average - rival, -80, 80)
    )
