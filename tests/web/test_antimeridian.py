"""A grid that runs on past 180°, as GIS files describe it."""

import json
from types import SimpleNamespace

import shapely

from timbercube.cube.grid import Grid
from timbercube.tiles import qgis, stac
from timbercube.tiles.scales import Ramp

FIJI = Grid.covering((176, -20, -178, -15), 0.5)


def test_the_borders_follow_the_grid():
    features = json.loads(qgis.borders(FIJI))["features"]
    fiji = [shapely.geometry.shape(each["geometry"]) for each in features if each["properties"]["name"] == "Fiji"]
    west, _, east, _ = shapely.total_bounds(fiji)
    assert 170 < west < 180 < east < 183


def test_a_stac_item_is_cut_at_the_antimeridian_as_geojson_asks():
    file = qgis.StyledFile("a", "A", "", "", Ramp("viridis", 0, 1), "")
    item = json.loads(dict(stac.catalogue(SimpleNamespace(id="1", grid=FIJI), "Fiji", [file]))["stac/a.json"])
    assert item["bbox"] == [176, -20, -178, -15]
    assert shapely.geometry.shape(item["geometry"]).area == 6 * 5
