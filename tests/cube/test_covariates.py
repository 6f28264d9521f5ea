import numpy as np
import pytest
import rasterio

from timbercube.cube.covariates import read_covariates
from timbercube.cube.grid import Grid
from timbercube.storage import fetch

GRID = Grid.covering((-10, 40, 10, 50), 1)
LON, LAT = np.array([-7.5, -2.5, 2.5, 7.5, 7.5]), np.full(5, 45.5)


def read(tmp_path, bands, west):
    transform = rasterio.transform.from_origin(west, 90, 1, 1)
    shape = bands.shape[::-1]
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", *shape, "EPSG:4326", transform, "float32") as raster:
        raster.write(bands)
    notes = []
    found = read_covariates(fetch(tmp_path, (".tif",)), GRID, LON, LAT, notes)
    return {name: values[GRID.cell_at(LON, LAT), 0] for name, values in found.items()}, " ".join(notes)


def longitudes(west, east):
    return np.tile((np.arange(west + 0.5, east) + 180) % 360 - 180, (1, 180, 1))


def test_a_raster_from_0_to_360_degrees_covers_the_west(tmp_path):
    found, notes = read(tmp_path, longitudes(0, 360), 0)
    assert found["a.tif"] == pytest.approx((LON - LON.mean()) / LON.std(), abs=1e-4)
    assert "4 of the 4 sites" in notes


def test_each_band_that_varies_is_offered_and_cover_is_reported(tmp_path):
    east = longitudes(0, 20)
    found, notes = read(tmp_path, np.concatenate([east * 0, east, -east]), 0)
    assert list(found) == ["a.tif band 2", "a.tif band 3"]
    assert found["a.tif band 3"] == pytest.approx(-found["a.tif band 2"])
    assert "2 of the 4 sites (50%)" in notes
    assert "band 1 has no data, or a single value" in notes
