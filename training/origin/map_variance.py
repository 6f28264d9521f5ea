"""Choose new sites, one at a time, that most lower the variance of the Gaussian processes' maps.

A process's variance depends on where samples are taken and not on their values, so it is known beforehand.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from timbercube.cube.sphere import spread_out, to_lon_lat, to_xyz
from timbercube.inference.origin.fit.model import Reference
from timbercube.training.origin.folds import site_centres, span_km
from timbercube.training.origin.kernels import Kernel, Places, axis_kernel, two_range_kernels

MOST_SITES = 3000


class MapVariance:
    """The uncertainty of one analyte's map, in units of its process's variance, as sites are added.

    The `targets` stand for the ground to improve, each with a `weight`. `open_to` marks the `candidates` where the
    genus grows. `covariance` has a row for each target and then each candidate, and a column for each candidate.
    """

    def __init__(
        self,
        reference: Reference,
        analyte: int,
        settings: Mapping[str, float],
        targets: Places,
        candidates: Places,
        weight: np.ndarray,
        open_to: np.ndarray,
    ) -> None:
        xyz, noise = to_xyz(reference.lon, reference.lat), settings["noise"] / settings["variance"]
        kernel, shared = _kernel(settings, xyz), settings.get("site_share", 0)
        sites, trees = _sites(xyz, reference.site, ~np.isnan(reference.values[:, analyte]))
        # The published kernel works in degrees, which must not jump at the antimeridian.
        sites, targets, candidates = (
            replace(places, lon=(places.lon - targets.lon[0] + 180) % 360) for places in (sites, targets, candidates)
        )
        # The 1 added to each covariance stands for the unknown mean.
        root = np.linalg.cholesky(kernel(sites, sites) + 1 + np.diag(shared + noise / trees + 1e-6))
        seen = [solve_triangular(root, kernel(sites, places) + 1, lower=True) for places in (targets, candidates)]
        before = np.vstack([kernel(targets, candidates), kernel(candidates, candidates)]) + 1
        self.covariance = (before - np.hstack(seen).T @ seen[1]).astype(np.float32)
        self.weight, self.open_to = weight, open_to
        self.variance = np.maximum(2 - (seen[0] ** 2).sum(axis=0), 1e-9)
        self._tree_noise, self._site_noise = shared + noise, shared + noise / np.median(trees)

    def gains(self) -> np.ndarray:
        """How much each candidate lowers the mean log variance of a new sample, to first order."""
        targets = len(self.weight)
        weight = (self.weight / (self.variance + self._tree_noise)).astype(np.float32)
        own = np.diagonal(self.covariance[targets:]) + self._site_noise
        return weight @ np.square(self.covariance[:targets]) / own * self.open_to

    def add_site(self, candidate: int) -> None:
        if self.open_to[candidate]:
            targets = len(self.weight)
            column = self.covariance[:, candidate]
            learnt = column / np.float32(np.sqrt(column[targets + candidate] + self._site_noise))
            self.covariance -= np.outer(learnt, learnt[targets:])
            self.variance -= learnt[:targets] ** 2

    @property
    def share_of_a_sample(self) -> np.ndarray:
        """At each target, the part of a new sample's variance that better maps could remove."""
        return self.variance / (self.variance + self._tree_noise)


def choose_sites(maps: Sequence[MapVariance], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The chosen candidates, and over (step, target) the share of the variance that those so far remove.

    Analytes count by how much of a new sample's variance is the map's, so pure noise draws no site.
    """
    parts = [each.share_of_a_sample * (each.weight > 0) for each in maps]
    before, chosen, removed = np.array([each.variance for each in maps]), list[int](), []
    for _ in range(count):
        gains = np.sum([each.gains() for each in maps], axis=0)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        for each in maps:
            each.add_site(chosen[-1])
        after = np.array([each.variance for each in maps])
        removed.append(np.average(1 - after / before, axis=0, weights=parts))
    return np.array(chosen), np.array(removed)


def _kernel(settings: Mapping[str, float], xyz: np.ndarray) -> Kernel:
    if "range_km" not in settings:
        return axis_kernel(settings["range_east_degrees"], settings["range_north_degrees"])
    offered = two_range_kernels(span_km(xyz), (0,))
    return min(offered, key=lambda kernel: abs(kernel.settings["range_km"] - settings["range_km"]))


def _sites(xyz: np.ndarray, site: np.ndarray, measured: np.ndarray) -> tuple[Places, np.ndarray]:
    """The centres of the sites that measured an analyte, and their numbers of trees."""
    _, site, trees = np.unique(site[measured], return_inverse=True, return_counts=True)
    centres = site_centres(xyz[measured], site)
    kept = spread_out(centres, MOST_SITES) if len(trees) > MOST_SITES else slice(None)
    return Places.at(*to_lon_lat(centres[kept]), 0), trees[kept]
