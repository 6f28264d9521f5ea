"""A reference on both sides of 180°, as in Fiji, gets a grid of its own size, and ordinary longitudes in and out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rasterio
import shapely

import timbercube
from tests.fixtures.study import plots_at
from timbercube.cube.covariates import read_covariates
from timbercube.cube.footprints import cells_of, extent, outline, touched_cells
from timbercube.cube.grid import Grid
from timbercube.errors import InputError
from timbercube.storage import fetch

FIJI = Grid.covering((177, -19, -178, -16), 0.5)


def test_bounds_may_cross_the_antimeridian_but_not_be_swapped():
    assert Grid.covering((177, -19, 182, -16), 0.5) == FIJI
    assert (FIJI.width, FIJI.bounds) == (10, (177, -19, 182, -16))
    with pytest.raises(InputError, match="Check their order"):
        Grid.covering((30, 50, -10, 60), 0.5)


@pytest.mark.parametrize("lon", [[178.2, -179.3], [179.4, 179.8], [-179.8, -179.1]])
def test_a_grid_holds_all_ground_within_reach_and_no_more(lon):
    grid = Grid.around(np.array(lon), np.array([-17.0, -17.0]), 200, 0.5)
    assert grid.width < 16
    assert (grid.cell_at([*lon, 179.5, -179.5], [-17] * 4) >= 0).all()


def test_cells_and_their_outline_keep_ordinary_longitudes():
    cells = np.arange(FIJI.size)
    lon, lat = FIJI.centres(cells)
    assert (lon.min(), lon.max()) == (-179.75, 179.75)
    assert (FIJI.cell_at(lon, lat) == cells).all()
    whole = shapely.box(177, -19, 180, -16) | shapely.box(-180, -19, -178, -16)
    assert outline(FIJI, cells >= 0).equals(whole)
    assert extent(FIJI).equals(whole)


def test_shapes_on_either_side_or_across_get_the_cells_that_they_touch():
    across = shapely.box(179.999, -16.81, 180, -16.8) | shapely.box(-180, -16.81, -179.999, -16.8)
    triangle = shapely.Polygon([(-179.9, -18.9), (-178.3, -18.8), (-179.8, -16.2)])
    shapes = [across, triangle, shapely.Point(178.1, -17.7), shapely.box(-3, -18, 3, -17)]
    cells, inside = touched_cells(FIJI, shapely.bounds(shapes), pa.array(shapely.to_wkb(shapes), pa.large_binary()))
    lon, lat = FIJI.centres(np.arange(FIJI.size))
    boxes = shapely.box(lon - 0.25, lat - 0.25, lon + 0.25, lat + 0.25)
    for index, shape in enumerate(shapes):
        expected = np.flatnonzero(shapely.intersects(shape, boxes)).tolist()
        assert sorted(cells[index]) == sorted(cells_of(FIJI, shape)) == expected
    assert inside.tolist() == [1, 1, 1, 0]


def test_a_worldwide_covariate_is_read_on_both_sides(tmp_path):
    values = np.tile(np.abs(np.arange(-179.5, 180, dtype="float32")), (180, 1))
    transform = rasterio.transform.from_origin(-180, 90, 1, 1)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 360, 180, 1, "EPSG:4326", transform, "float32") as raster:
        raster.write(values, 1)
    found = read_covariates(fetch(tmp_path, (".tif",)), FIJI, *FIJI.centres(np.arange(FIJI.size)), [])["a.tif"][:10, 0]
    np.testing.assert_allclose(found[2:6], found[:5:-1], atol=0.01)


def test_wood_is_screened_and_located_on_both_sides(tmp_path):
    rng = np.random.default_rng(0)
    east, lat = rng.uniform(177.3, 181.8, 40), rng.uniform(-18.2, -16.3, 40)
    d2h = -60 + 15 * (east - 180) + 2 * rng.standard_normal(40)
    reference = pd.DataFrame({"genus": "Agathis", "lon": (east + 180) % 360 - 180, "lat": lat, "d2H": d2h})
    cube = timbercube.build(reference, tmp_path / "cube", resolution=0.25, reach_km=100)
    assert cube.grid.width < 30
    samples = pd.DataFrame({"sample_id": list("abcd"), "genus": "Agathis", "d2H": [-42, -93, -60, -42]})
    across = shapely.box(179.999, -16.801, 180, -16.8) | shapely.box(-180, -16.801, -179.999, -16.8)
    plots = plots_at(Lakeba=(-178.8, -18.2), Nadi=(177.8, -17.8), Taveuni=across)
    found = timbercube.screen(cube, samples.assign(claim=["Lakeba", "Lakeba", "Taveuni", "Fiji"]), plots=plots).samples
    assert found["verdict"].tolist()[:3] == ["not_rejected", "rejected", "not_rejected"]
    assert found["p_value"][3] >= found["p_value"][0]
    places = timbercube.locate(cube, samples[:2]).locations
    np.testing.assert_allclose(places["lon"], [-178.8, 177.8], atol=0.5)
    assert places["country"].tolist() == ["Fiji", "Fiji"]
