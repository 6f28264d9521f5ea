"""One fit of a genus's samples by either method: expected values at any place, and how samples stray from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from timbercube.cube.ragged import groups
from timbercube.cube.transform import Transform
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.model import Fit
from timbercube.training.origin.folds import span_km
from timbercube.training.origin.gaussian_process import Processes
from timbercube.training.origin.kernels import EXACT_UP_TO, Places, two_range_kernels
from timbercube.training.origin.published import PublishedProcess, starting_kernels
from timbercube.training.origin.residuals import LocalSpread, StudentT

# Calls each task, perhaps in parallel, and returns the results in order.
Runner = Callable[[Sequence[Callable[[], Any]]], list[Any]]
# Few sites may have no close pairs to show the noise. A fit that then takes it for pattern is overconfident beside each
# site, where no held-out sample can reveal that, and rejects honest neighbours.
FEW_SITES, NOISE_CAUTION = 200, 2
# With more samples a site than this, a site's trees may share a variance: one of these shares of the spatial one.
SHARED_SITES, SITE_SHARES = 1.3, (0.05, 0.5)
# In a very large reference that doubles the cost, so there the average sample's site must hold more than this.
LARGE_SITE = 3
# More samples than this say nothing new of a site, and the cost of leaving a site out grows with their cube.
MOST_FITTED_OF_A_SITE = 300


def one_by_one(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    return [task() for task in tasks]


@dataclass(frozen=True)
class TrainingSet:
    """Reference samples of one genus, in the lab's units. Each of `trend_sets` names columns of `places.trends`.

    `cells` are the centres of the samples' cells: screening sees a place only through its cell, so calibration does.
    `as_tested` stands in for `values` when a sample is held out. `nuisance` is as `Processes.fit` takes it.
    """

    places: Places
    cells: Places
    site: np.ndarray
    values: np.ndarray
    logged: np.ndarray
    trend_sets: Sequence[Sequence[int]] = ()
    as_tested: np.ndarray | None = None
    nuisance: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "TrainingSet":
        by_sample = ("places", "cells", "site", "values", "as_tested", "nuisance")
        return replace(self, **{name: each[rows] for name in by_sample if (each := getattr(self, name)) is not None})

    def thinned(self, most_of_a_site: int) -> "TrainingSet":
        """A random choice of the samples of each site that has more."""
        rng = np.random.default_rng(0)
        return self[np.sort(np.concatenate([rng.permutation(rows)[:most_of_a_site] for rows in groups(self.site)]))]


def calibrated_processes(
    places: Places,
    site: np.ndarray,
    values: np.ndarray,
    nuisance: np.ndarray | None,
    trend_sets: Sequence[Sequence[int]] = (),
) -> Processes:
    """The calibrated method's processes, on standardised values."""
    kernels = two_range_kernels(span_km(places.xyz), SITE_SHARES if _needs_site_term(places, site) else (0,))
    caution = NOISE_CAUTION * (len(np.unique(site)) < FEW_SITES)
    return Processes.fit(kernels, places, site, values, trend_sets, caution, nuisance)


def _needs_site_term(places: Places, site: np.ndarray) -> bool:
    sizes = np.unique(site, return_counts=True)[1]
    if len(np.unique(places.degrees, axis=0)) > EXACT_UP_TO:
        return bool(np.average(sizes, weights=sizes) > LARGE_SITE)
    return bool(sizes.mean() > SHARED_SITES)


class Isoscape:
    """`zones` are the centres of the zones that each get a scatter; the published method has a single one."""

    def __init__(self, samples: TrainingSet, published: bool, zones: np.ndarray) -> None:
        samples = samples if published else samples.thinned(MOST_FITTED_OF_A_SITE)
        places, site = samples.places, samples.site
        self.transform = Transform.fit(samples.values, samples.logged, with_power=not published)
        self.samples, self._zones = samples, KDTree(zones)
        self._modelled = modelled = self.transform.forward(samples.values)
        self._refined: list[PublishedProcess] = []
        self._spread = None
        if published:
            self.processes = Processes.fit(starting_kernels(places), places, site, modelled)
            self._dof, self._scatter = np.inf, np.eye(modelled.shape[1])[None]
            return
        span = span_km(places.xyz)
        self.processes = calibrated_processes(places, site, modelled, samples.nuisance, samples.trend_sets)
        residuals, variance = self.processes.left_out(site)
        self.left_out_mean = modelled - residuals
        residuals = residuals / np.sqrt(variance)
        self._spread, own_spread = LocalSpread.fit(places.xyz, site, residuals, span)
        tails = StudentT.fit(residuals / own_spread)
        self._dof, self._scatter = tails.dof, tails.by_zone(places.xyz, site, zones, span)

    def refine(self, run: Runner) -> None:
        """Take the published method's processes from the grid's best to the likelihood's maximum."""
        starts = zip(self._modelled.T, self.processes.each, strict=True)
        self._refined = run([partial(PublishedProcess, self.samples.places, *start) for start in starts])

    @property
    def settings(self) -> list[dict[str, float]]:
        return [process.settings for process in self._refined or self.processes.each]

    def surface(self, places: Places) -> Surface:
        if self._refined:
            mean, variance = np.array([process.predict(places) for process in self._refined]).transpose(1, 2, 0)
        else:
            mean, variance = self.processes.predict(places)
        sd = np.sqrt(variance) * (self._spread.at(places.xyz) if self._spread else 1)
        zone = self._zones.query(places.xyz)[1].astype(np.int16)
        return Surface(mean.astype(np.float32, order="C"), sd.astype(np.float32, order="C"), zone)

    def fit(self, anchors: Places) -> Fit:
        rows, size = self._modelled.shape
        known = np.nan_to_num(self._modelled)
        covariance = known.T @ known / rows
        np.fill_diagonal(covariance, 1)
        shape = 2 * (rows * covariance + size * np.eye(size)) / (rows + size)
        scatter, centre = self._scatter.astype(np.float32), np.zeros(size, np.float32)
        return Fit(scatter, np.array(self._dof), centre, shape.astype(np.float32), self.surface(anchors))
