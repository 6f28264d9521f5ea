"""The folds that `evaluate` holds out, and intervals that count a site's trees as related."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from timbercube.training.origin.folds import TOGETHER_SHARE_OF_SPAN, find_sites, span_km

ROUNDS = 4
Interval = tuple[float, float, float]


def shared_sites(xyz: np.ndarray, genus: np.ndarray, site: np.ndarray) -> np.ndarray:
    """Join the genera's sites where they meet: a genus that borrows another's map must not see its own site there."""
    if (genus == genus[0]).all():
        return site
    patches = np.round(xyz / (span_km(xyz) * TOGETHER_SHARE_OF_SPAN))
    return find_sites(patches, (site * (genus.max() + 1) + genus).astype(str))


def balanced_folds(group: np.ndarray, genus: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A fold for each sample, the same throughout a group, with each genus spread over the folds."""
    rarity = np.argsort(np.argsort(np.bincount(genus)))[genus]
    rarest = np.full(group.max() + 1, rarity.max())
    np.minimum.at(rarest, group, rarity)
    return (np.argsort(np.lexsort([rng.random(len(rarest)), rarest])) % ROUNDS)[group]


def mean_interval(sums: np.ndarray, counts: np.ndarray) -> Interval:
    """A mean and its 95% interval, from each site's sum and count."""
    mean, error, sites = _ratio(sums, counts)
    margin = stdtrit(sites - 1, 0.975) * error
    return mean, mean - margin, mean + margin


def rate_interval(hits: np.ndarray, counts: np.ndarray) -> Interval:
    """A share and its 95% interval: Clopper–Pearson, on as many independent trials as the sites' spread implies."""
    rate, error, sites = _ratio(hits, counts)
    if not sites:
        return np.nan, np.nan, np.nan
    # With no hit, or no miss, the spread says nothing, so each site counts once.
    trials = min(rate * (1 - rate) / error**2, counts.sum()) if error > 0 else sites
    low = betaincinv(rate * trials, (1 - rate) * trials + 1, 0.025) if rate > 0 else 0
    high = betaincinv(rate * trials + 1, (1 - rate) * trials, 0.975) if rate < 1 else 1
    return rate, float(low), float(high)


def _ratio(sums: np.ndarray, counts: np.ndarray) -> tuple[float, float, int]:
    """The overall mean, its cluster-robust standard error, and the number of sites."""
    sites = int(np.count_nonzero(counts))
    mean = sums.sum() / counts.sum() if sites else np.nan
    if sites < 2:
        return mean, np.nan, sites
    return mean, np.sqrt(((sums - mean * counts) ** 2).sum() * sites / (sites - 1)) / counts.sum(), sites
