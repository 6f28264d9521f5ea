"""Hide the reference's sites in the layers that leave the cube.

A Gaussian process is surest beside its samples, so a map of its variance has a dip at each site. Smoothing would not
do, because it can be undone. One value for each large square cannot be.
"""

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import KM_PER_DEGREE

# Smaller squares point to the sites, and larger ones say less about where the map is weak.
SQUARE_KM = 150
# The best-known squares are those with the most sites, so they all show one value. They cover the first of these
# shares of the mapped ground that holds at most `_MOST_CROWDING` times its share of the sites.
_LEVELLED_SHARES = (0.25, 0.33, 0.42, 0.5, 0.58, 0.67)
_MOST_CROWDING = 1.5
_FEWEST_CELLS_A_SIDE = 2


def coarsened(grid: Grid, values: np.ndarray, mapped: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Each cell takes the mean of its square, and the lowest squares are raised to one level.

    `values`, the mask `mapped` and the result are flat, by cell id. NaN stays NaN. `sites` are the sites' cells.
    """
    known = np.flatnonzero(~np.isnan(values))
    square = np.unique(_squares(grid, known), return_inverse=True)[1]
    result = np.full(grid.size, np.nan)
    result[known] = (np.bincount(square, values[known]) / np.bincount(square))[square]
    for share in _LEVELLED_SHARES:
        level = np.nanquantile(result[mapped], share, method="higher")
        if np.sum(result[sites] <= level) <= _MOST_CROWDING * share * len(sites):
            break
    return np.maximum(result, level)


def _squares(grid: Grid, cells: np.ndarray) -> np.ndarray:
    """A number for each cell's square. Squares lie in bands of rows, and span more columns towards the poles."""
    side = max(_FEWEST_CELLS_A_SIDE, SQUARE_KM / KM_PER_DEGREE / grid.resolution)
    # The grid is divided evenly, because a sliver left over at its edge would show finer detail.
    band_of_row = np.arange(grid.height) * max(1, round(grid.height / side)) // grid.height
    band_lat = np.bincount(band_of_row, grid.lat) / np.bincount(band_of_row)
    squares_in_band = np.maximum(1, np.round(grid.width * np.cos(np.radians(band_lat)) / side)).astype(int)
    row, column = np.divmod(cells, grid.width)
    band = band_of_row[row]
    return band * grid.width + column * squares_in_band[band] // grid.width
