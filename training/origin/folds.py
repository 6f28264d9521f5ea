"""Sites, blocks and the folds that hold them out."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

from timbercube.cube.sphere import compact_order, spread_out
from timbercube.inference.origin.constants import BLOCK_SHARE_OF_SPAN, FOLDS, MIN_SITES, SITE_KM, SLAB_SHARE
from timbercube.inference.origin.fit.model import BY_BLOCK, BY_SITE, BY_SLAB
from timbercube.inference.origin.fit.positions import compass

# Genera that were sampled within this share of the span of each other may have been sampled together.
TOGETHER_SHARE_OF_SPAN = 1 / 150


def span_km(xyz: np.ndarray) -> float:
    """The greatest distance between samples, found among the outermost."""
    return max(float(pdist(xyz[spread_out(xyz, 50)]).max(initial=0)), 1e-3)


def clusters(xyz: np.ndarray, width_km: float) -> np.ndarray:
    """Complete-linkage clusters, numbered from 0."""
    places, index = np.unique(xyz, axis=0, return_inverse=True)
    if len(places) < 2:
        return index
    return hierarchy.fcluster(hierarchy.linkage(places, "complete"), width_km, "distance")[index] - 1


def find_sites(xyz: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Site numbers. Samples with no site name are clustered; samples at one point are always one site."""
    label = np.unique(names, return_inverse=True)[1]
    unnamed = names == ""
    label[unnamed] = label.max() + 1 + clusters(xyz[unnamed], SITE_KM)
    point = label.max() + 1 + np.unique(xyz, axis=0, return_inverse=True)[1]
    links = coo_array((np.ones(len(label)), (label, point)), shape=(point.max() + 1,) * 2)
    return np.unique(connected_components(links, directed=False)[1][label], return_inverse=True)[1]


def site_centres(xyz: np.ndarray, site: np.ndarray) -> np.ndarray:
    """The mean position of each site's samples. Sites are numbered from 0, with no gaps."""
    return np.column_stack([np.bincount(site, axis) for axis in xyz.T]) / np.bincount(site)[:, None]


def calibration_folds(xyz: np.ndarray, site: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Masks of the samples to hold out, each with its kind: single sites, blocks of the map, or a slab on one side."""
    centres = site_centres(xyz, site)
    # Neighbouring sites go to different folds, so a held-out site keeps the neighbours that a claim there would have.
    of_site = np.argsort(compact_order(centres, FOLDS)) % FOLDS
    block = clusters(centres, span_km(xyz) * BLOCK_SHARE_OF_SPAN)
    of_block = (np.random.default_rng(0).permutation(block.max() + 1) % FOLDS)[block]
    folds = [((of_site == fold)[site], BY_SITE) for fold in range(FOLDS)]
    folds += [((of_block == fold)[site], BY_BLOCK) for fold in range(FOLDS)]
    for along in compass(xyz, 4) @ centres.T:
        folds.append(((along > np.quantile(along, 1 - SLAB_SHARE))[site], BY_SLAB))
    return [(held, kind) for held, kind in folds if held.any() and len(set(site[~held])) >= MIN_SITES / 2]
