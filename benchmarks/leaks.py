"""How many of the reference's sites the exported layers give away.

    python -m benchmarks.leaks demo/cube.zarr

Each line counts the sites within 20 km of the cells that a layer points to, and what chance alone would give.
"""

import sys
from dataclasses import dataclass

import numpy as np
from pyproj import Geod
from scipy import ndimage
from scipy.stats import spearmanr

from timbercube.runs.atlas import Atlas, GenusMap
from timbercube.tiles.layers import cube_layers

NEAR_KM = 20
RANDOM_PLACES = 2000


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


if __name__ == "__main__":
    main(*sys.argv[1:])
