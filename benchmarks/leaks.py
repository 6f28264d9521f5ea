"""How many of the reference's sites the layers, and the maps of a customer's own samples, give away.

    python -m benchmarks.leaks demo/cube.zarr

Each line counts the sites within 20 km of the cells that a layer points to, and what chance alone would give.
"""

import sys
from dataclasses import dataclass

import numpy as np
from pyproj import Geod
from scipy import ndimage, sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import splu
from scipy.stats import spearmanr

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.grid import Grid
from timbercube.cube.sphere import KM_PER_DEGREE
from timbercube.inference.origin.whereabouts.locating import locate
from timbercube.tiles.layers import cube_layers

NEAR_KM = 20
RANDOM_PLACES = 2000
POSTERIORS = 20
KNOTS_KM = 200


@dataclass(frozen=True)
class Exposure:
    sites: int
    by_chance: float

    def __str__(self) -> str:
        return f"{self.sites} sites, {self.by_chance:.1f} by chance"


def dips(values: np.ndarray) -> np.ndarray:
    """Marks each cell, or flat patch of cells, that has no lower neighbour."""
    values = np.nan_to_num(values, nan=np.inf)
    low = (values == ndimage.minimum_filter(values, 3)) & np.isfinite(values)
    # A flat patch is no dip if any of its cells has a lower neighbour.
    while (spilt := low & (ndimage.minimum_filter(np.where(low, np.inf, values), 3) == values)).any():
        low &= ~spilt
    return low


def sharpest_bends(layers: list[np.ndarray], count: int) -> np.ndarray:
    """Marks the cells where these layers together bend most sharply."""
    bends = [np.abs(ndimage.laplace(ndimage.laplace(layer.astype(float)))) for layer in layers]
    total = np.nan_to_num(sum(bend / np.nanmedian(bend) for bend in bends))
    peaks = (total == ndimage.maximum_filter(total, 5)) & (total > 0)
    return peaks & (total >= np.sort(total[peaks])[-count:][0])


def exposure(genus: GenusMap, marked: np.ndarray) -> Exposure:
    grid, reference, rng = genus.cube.grid, genus.model.reference, np.random.default_rng(0)
    first = np.unique(reference.site, return_index=True)[1]
    cells = rng.choice(np.flatnonzero(genus.prior), RANDOM_PLACES)
    anywhere = np.array(grid.centres(cells)) + rng.uniform(-0.5, 0.5, (2, RANDOM_PLACES)) * grid.resolution
    marked_lon, marked_lat = grid.centres(np.flatnonzero(marked))

    def is_near(lon: float, lat: float) -> bool:
        close = np.abs(marked_lat - lat) < NEAR_KM / 110
        here = np.full((2, close.sum()), [[lon], [lat]])
        return bool((geod.inv(*here, marked_lon[close], marked_lat[close])[2] < 1000 * NEAR_KM).any())

    geod = Geod(ellps="WGS84")
    sites = sum(map(is_near, reference.lon[first], reference.lat[first]))
    return Exposure(sites, len(first) * sum(map(is_near, *anywhere)) / RANDOM_PLACES)


def log_posteriors(genus: GenusMap, values: np.ndarray) -> list[np.ndarray]:
    """The map of each row of `values`, from the 32-bit probabilities that a customer can download."""
    maps = []
    for row in values[:, None]:
        for panel, _ in genus.panels.split(row):
            for _, found in locate(panel, genus.mapped, row, 0.05):
                served = found.posterior[0].astype(np.float32)
                maps.append(genus.cube.grid.paint(genus.mapped.cells.id, np.log(np.where(served > 0, served, np.nan))))
    return maps


def slopes_of_made_up_samples(genus: GenusMap) -> list[np.ndarray]:
    """For each analyte, the difference between the maps of two samples that differ only in it.

    That difference rises and falls with the analyte's expected value, so it stands in for the closed layer.
    """
    low, middle, high = np.nanquantile(genus.model.reference.values, [0.25, 0.5, 0.75], axis=0)
    pairs = (np.where(varied, [low, high], middle) for varied in np.eye(len(middle), dtype=bool))
    return [np.subtract(*log_posteriors(genus, pair)) for pair in pairs]


def smooth_fit(grid: Grid, cells: np.ndarray, values: np.ndarray, knots_km: float) -> np.ndarray:
    """Each column's least-squares cubic spline. Its knots are evenly spaced, so they tell nothing of the sites."""

    def basis(size: int, cell_km: float) -> sparse.csr_array:
        spans = max(1, round(size * cell_km / knots_km))
        return BSpline.design_matrix(np.arange(size) + 0.5, np.arange(-3, spans + 4) * size / spans, 3)

    tall_km = grid.resolution * KM_PER_DEGREE
    wide_km = tall_km * np.cos(np.radians(grid.lat.mean()))
    design = sparse.kron(basis(grid.height, tall_km), basis(grid.width, wide_km)).tocsr()[cells]
    # Some splines cover no cell, and would leave the system singular.
    normal = design.T @ design + 1e-6 * sparse.eye(design.shape[1])
    return design @ splu(normal.tocsc()).solve(design.T @ values.astype(float))


def price_of_smoothing(genus: GenusMap, sites: int, knots_km: float) -> str:
    """What smoothed expected layers would still give away, and how wrong they would be on mapped ground."""
    grid, cells = genus.cube.grid, np.flatnonzero(genus.within_reach)
    exact = genus.cells(cells).surface
    smooth = smooth_fit(grid, cells, exact.mean, knots_km)
    found = exposure(genus, sharpest_bends([grid.paint(cells, each) for each in smooth.T], sites))
    error = np.abs((smooth - exact.mean) / exact.sd)[genus.prior[cells] > 0]
    return f"{found}; error in SDs {np.sqrt(np.mean(error**2)):.2f} RMS, {error.max():.2f} at most"


def main(cube: str) -> None:
    atlas = Atlas.open(cube)
    offered = cube_layers(atlas).values()
    for index, name in enumerate(atlas.cube.genera):
        genus, layers = atlas[index], dict[str, list[np.ndarray]]()
        for layer in (each for each in offered if each.genus == name):
            layers.setdefault(layer.kind, []).append(layer.compute().values)
        inside, [outside] = atlas.cube.layers(["uncertainty"], index)[0], layers["uncertainty"]
        known, sites = ~np.isnan(inside), len(np.unique(genus.model.reference.site))
        spreads = [exposure(genus, dips(values)) for values in layers["spread"]]
        print(f"{name}, {sites} sites")
        print(f"  dips of the cube's own uncertainty: {exposure(genus, dips(inside))}")
        print(f"  dips of the uncertainty layer: {exposure(genus, dips(outside))}")
        print(f"  its rank correlation with the cube's: {spearmanr(inside[known], outside[known])[0]:.2f}")
        print(f"  dips of the worst spread layer: {max(spreads, key=lambda each: each.sites / each.by_chance)}")
        print(f"  sharpest bends of the expected layers: {exposure(genus, sharpest_bends(layers['expected'], sites))}")
        # Some of the reference's own samples stand in for a customer's.
        measured = genus.model.reference.values
        posteriors = log_posteriors(genus, np.random.default_rng(0).permutation(measured)[:POSTERIORS])
        for count in (1, POSTERIORS):
            found = exposure(genus, sharpest_bends(posteriors[:count], sites))
            print(f"  sharpest bends of {count} of the posteriors: {found}")
        slopes = slopes_of_made_up_samples(genus)
        found = exposure(genus, sharpest_bends(slopes, sites))
        print(f"  sharpest bends of {2 * len(slopes)} made-up samples' maps: {found}")
        print(f"  expected layers smoothed over {KNOTS_KM} km: {price_of_smoothing(genus, sites, KNOTS_KM)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
