from io import BytesIO
from urllib.parse import quote
from xml.etree import ElementTree

import morecantile
import numpy as np
import pytest
import rasterio
import xarray as xr
from matplotlib import colormaps
from owslib.wmts import WebMapTileService
from PIL import Image
from rio_tiler.io import XarrayReader
from scipy.special import inv_boxcox1p
from scipy.stats import spearmanr

import timbercube
from benchmarks.leaks import dips, exposure
from tests.fixtures.study import plots_at
from timbercube.atlas import Atlas
from timbercube.tiles import sample_layers
from timbercube.web import catalogue

ODD = "/runs/" + quote("odd run é")
TMS = morecantile.tms.get("WebMercatorQuad")
PLACES = [(25.3, 57.1), (18.6, 49.4), (33.1, 63.8)]


def download(client, layer):
    with rasterio.open(BytesIO(client.get(f"{layer}/download.tif").content)) as tiff:
        return tiff.read(1), tiff.index, tiff.tags()


def point(client, layer, lon, lat):
    return client.get(f"{layer}/point/{lon},{lat}").json()["values"][0]


def in_lab_units(cell, modelled):
    """Undo the stored transform with SciPy."""
    bent, power = (
        float(modelled * cell.transform_power_scale + cell.transform_power_centre),
        float(cell.transform_power),
    )
    standard = inv_boxcox1p(bent, power) if bent >= 0 else -inv_boxcox1p(-bent, 2 - power)
    value = float(standard * cell.transform_scale + cell.transform_centre)
    return np.exp(value) if cell.transform_logged else value


@pytest.mark.parametrize(("lon", "lat"), PLACES)
@pytest.mark.parametrize("analyte", ["d2H", "Sr"])
def test_a_value_agrees_between_the_cube_the_point_the_geotiff_and_the_pixel(cube, client, pixel, analyte, lon, lat):
    cell = xr.open_zarr(cube.url).sel(genus="Betula", analyte=analyte).sel(x=lon, y=lat, method="nearest").load()
    expected, layer = in_lab_units(cell, cell["mean"]), f"/layers/Betula-{analyte}-expected"
    values, index, _ = download(client, layer)
    assert point(client, layer, lon, lat) == values[index(lon, lat)] == pytest.approx(expected, rel=1e-5)

    stops = client.get(f"{layer}/legend.json").json()["stops"]
    low, high, value = (np.log if analyte == "Sr" else np.array)([stops[0]["value"], stops[-1]["value"], expected])
    colour = colormaps["viridis"](float((value - low) / (high - low)), bytes=True)
    for zoom in (5, 9, 16):
        assert pixel(layer, lon, lat, zoom) == pytest.approx(colour, abs=5)


def test_the_spread_layer_is_near_the_models_68_percent_range(cube, client):
    cells = xr.open_zarr(cube.url).sel(genus="Betula", analyte="d2H").load()
    spread = download(client, "/layers/Betula-d2H-spread")[0]
    for row, column in np.argwhere(cells.prior.values > 0)[::150]:
        cell = cells.isel(y=row, x=column)
        low, high = (in_lab_units(cell, cell["mean"] + sign * np.sqrt(cell["variance"])) for sign in (-1, 1))
        assert spread[row, column] == pytest.approx((high - low) / 2, rel=0.15)


@pytest.mark.parametrize("layer", ["uncertainty", "uncertainty-classes", "d2H-spread", "Sr-spread"])
def test_a_layers_dips_do_not_give_the_sites_away(layer, cube, client):
    found = exposure(Atlas.open(cube)[0], dips(download(client, f"/layers/Betula-{layer}")[0]))
    assert found.sites <= 2 * found.by_chance


def test_the_uncertainty_layer_still_shows_where_the_map_is_weak(cube, client):
    stored = xr.open_zarr(cube.url).uncertainty.sel(genus="Betula").values
    known, served = ~np.isnan(stored), download(client, "/layers/Betula-uncertainty")[0]
    assert spearmanr(stored[known], served[known])[0] > 0.7
    # The same search does find sites in the cube's own layer.
    inside = exposure(Atlas.open(cube)[0], dips(stored))
    assert inside.sites > 5 * inside.by_chance


@pytest.mark.parametrize("tile", [(0, 0, 0), (4, 2, 3), (17, 9, 5), (18, 11, 5), (290, 156, 9)])
def test_tiles_match_the_stock_reader(cube, client, tile):
    stored = xr.open_zarr(cube.url, decode_coords="all").uncertainty.sel(genus="Quercus").load()
    stored.values = download(client, "/layers/Quercus-uncertainty")[0]
    stock = XarrayReader(stored.rio.write_nodata(np.nan)).tile(*tile).array.filled(np.nan)
    url = "/layers/Quercus-uncertainty/tiles/WebMercatorQuad/{2}/{0}/{1}.npy".format(*tile)
    ours = np.load(BytesIO(client.get(url).content))
    # GDAL's warp is approximate to an eighth of a pixel, so a row on a cell's edge may differ.
    assert np.isclose(ours, stock, equal_nan=True).mean() > 0.98
    assert np.isfinite(ours).sum() == pytest.approx(np.isfinite(stock).sum(), rel=0.1)


def test_every_listed_layer_has_a_tilejson_that_leads_to_a_picture(cube, client):
    listed = client.get("/layers").json()
    assert len({layer["id"] for layer in listed}) == len(cube.genera) * (2 * len(cube.analytes) + 3)
    for layer in listed:
        about = client.get(layer["tilejson"]).json()
        assert about["bounds"] == list(cube.grid.bounds)
        assert about["minzoom"] == 0 < 8 < about["maxzoom"]
        assert "Simulated" in about["description"]
        picture = Image.open(BytesIO(client.get(about["tiles"][0].format(z=3, x=4, y=2)).content))
        assert len(picture.getcolors()) > 1


def test_uncertainty_classes_are_the_lowest_level_and_the_top_quarter_of_the_mapped_ground(cube, client):
    stored = xr.open_zarr(cube.url).sel(genus="Betula")
    classes, uncertainty = (download(client, f"/layers/Betula-uncertainty{end}")[0] for end in ("-classes", ""))
    assert (np.isfinite(classes) == (stored.prior.values > 0)).all()
    assert np.mean(classes[classes >= 0] == 2) == pytest.approx(0.25, abs=0.02)
    assert set(uncertainty[classes == 0]) == {np.nanmin(uncertainty)}
    assert uncertainty[classes == 0].max() <= uncertainty[classes == 1].min() < uncertainty[classes == 2].min()


def test_the_reach_layer_is_the_ground_near_the_reference(cube, client):
    distance = xr.open_zarr(cube.url).distance_km.sel(genus="Quercus").values
    reach = download(client, "/layers/Quercus-reach")[0]
    assert set(np.unique(reach)) == {0, 1, 2}
    assert ((reach > 0) == (distance <= 300)).all()


@pytest.mark.parametrize("kind", ["posterior", "region"])
def test_a_samples_layer_is_the_map_that_python_gives(client, screened, kind):
    name = screened.samples.sample_id[5]
    expected, layer = getattr(screened, kind)(name), f"/runs/screened/samples/{name}/{kind}"
    np.testing.assert_allclose(download(client, layer)[0], expected, rtol=1e-6)
    assert point(client, layer, 24.3, 52.1) == pytest.approx(float(expected.sel(x=24.3, y=52.1, method="nearest")))


def test_unlikely_ground_has_a_colour_and_ground_without_data_has_none(client, pixel):
    layer = f"{ODD}/rows/6/posterior"
    assert point(client, layer, 18.6, 49.4) < 1e-4
    assert pixel(layer, 18.6, 49.4)[3] == 255
    for baltic_or_spain in ((19.7, 56.2), (-4, 40)):
        assert point(client, layer, *baltic_or_spain) is None
        assert pixel(layer, *baltic_or_spain)[3] == 0


def test_awkward_ids_work_and_stay_whole_in_the_urls_given_back(client, odd_ids):
    for row, name in enumerate(odd_ids, 1):
        layer = f"{ODD}/samples/{quote(name, safe='')}/posterior"
        about = client.get(f"{layer}/WebMercatorQuad/tilejson.json").json()
        by_row = client.get(f"{ODD}/rows/{row}/posterior/tiles/WebMercatorQuad/3/4/2.png").content
        assert by_row.startswith(b"\x89PNG")
        assert client.get(about["tiles"][0].format(z=3, x=4, y=2)).content == by_row
        template = ElementTree.fromstring(client.get(about["wmts"]).text).find(".//{*}ResourceURL").get("template")
        assert client.get(template.format(TileMatrix=3, TileCol=4, TileRow=2)).content == by_row
        assert f"{name}: posterior" in ElementTree.fromstring(client.get(about["legend"]).text).itertext()
    assert point(client, f"{ODD}/samples/Å 12/b/region", 25, 57) == point(client, f"{ODD}/rows/1/region", 25, 57) == 1


def test_rows_that_share_an_id_each_have_their_map(client):
    by_id, first, second = (
        download(client, f"{ODD}/{each}/posterior")[0] for each in ("samples/twin", "rows/5", "rows/6")
    )
    np.testing.assert_array_equal(by_id, first)
    assert np.nanargmax(second) // second.shape[1] < np.nanargmax(first) // first.shape[1]


def test_a_layer_of_wood_from_off_the_map_says_so_everywhere(client, odd, pixel):
    assert odd.samples.off_map[6] > 0.5
    layer = f"{ODD}/samples/alien/posterior"
    for path in ("WebMercatorQuad/tilejson.json", "legend.json", "legend.svg", "point/25,57"):
        assert "off the mapped ground" in client.get(f"{layer}/{path}").text
        assert "off the mapped ground" not in client.get(f"{ODD}/rows/1/posterior/{path}").text
    assert "off the mapped ground" in download(client, layer)[2]["description"]
    assert np.ptp(pixel(layer, 25, 57)[:3]) == 0


def test_a_suppliers_layer_sums_its_samples_across_genera(client, located):
    rows = located.locations
    parts = [located.posterior(row.sample_id).values * (1 - row.off_map) for row in rows.itertuples()]
    summed = download(client, "/runs/served-locations/suppliers/Mixed/posterior")[0]
    assert (np.isnan(summed) == np.isnan(parts).all(axis=0)).all()
    np.testing.assert_allclose(np.nan_to_num(summed), np.nansum(parts, axis=0), rtol=5e-3, atol=1e-7)


def test_a_shipments_layer_holds_its_wood_that_grew_on_the_map(client, screened):
    name = screened.shipments.query("samples == 3").shipment_id.iloc[0]
    on_map = 1 - screened.samples.query("shipment_id == @name").off_map
    summed = download(client, f"/runs/screened/shipments/{name}/posterior")[0]
    assert np.nansum(summed) == pytest.approx(on_map.sum(), rel=1e-3)


@pytest.mark.parametrize(("limit", "most"), [("MOST_SUMMED", 30), ("MOST_ANALYTE_SETS", 2)])
def test_a_large_supplier_is_estimated_from_a_draw_and_says_so(connect, cube, study, monkeypatch, limit, most):
    trees = study.trees(25, 57, 100, supplier="Large")
    trees.loc[:9, "Pb"] = trees.loc[10:19, "Cl"] = np.nan
    run = timbercube.locate(cube, trees)
    monkeypatch.setattr(sample_layers, limit, most)
    summed, _, tags = download(connect(cube, [run]), "/runs/run/suppliers/Large/posterior")
    assert int(tags["samples_summed"]) < 100
    assert f"random {tags['samples_summed']} of the 100 samples" in tags["description"]
    assert np.nansum(summed) == pytest.approx((1 - run.locations.off_map).sum(), rel=0.15)


def test_titilers_options_change_colours_sizes_and_formats(client, pixel):
    layer = "/layers/Betula-d2H-expected"
    grey = (point(client, layer, 25.3, 57.1) + 200) / 200 * 255
    assert pixel(layer, 25.3, 57.1, query="?rescale=-200,0&colormap_name=gray")[0] == pytest.approx(grey, abs=2)
    for suffix, kind in (("webp", "WEBP"), ("jpg", "JPEG"), ("tif", "TIFF")):
        picture = Image.open(BytesIO(client.get(f"{layer}/tiles/WebMercatorQuad/3/4/2.{suffix}?tilesize=512").content))
        assert (picture.format, picture.size) == (kind, (512, 512))


def test_the_layer_cache_is_bounded(connect, cube, screened, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_CACHED", 4)
    client = connect(cube, [screened])
    for row in range(1, 10):
        assert client.get(f"/runs/screened/rows/{row}/region/point/25,57").status_code == 200
    assert "timbercube_cached_maps 4.0" in client.get("/metrics").text


def test_owslib_loads_a_layer(live, client):
    service = WebMapTileService(f"{live}{ODD}/samples/%C3%85%2012%2Fb/posterior/WMTSCapabilities.xml?token=s3cret")
    (layer,) = service.contents
    assert service[layer].title == "Å 12/b: posterior"
    tile = service.gettile(layer=layer, tilematrix="5", row=9, column=18)
    assert tile.read() == client.get(f"{ODD}/rows/1/posterior/tiles/WebMercatorQuad/5/18/9.png").content


def test_one_wmts_connection_lists_every_layer_by_its_title(live, client):
    service = WebMapTileService(f"{live}/WMTSCapabilities.xml?token=s3cret")
    by_title = {layer.title: name for name, layer in service.contents.items()}
    assert list(by_title) == [layer["title"] for layer in client.get("/layers").json()]
    tile = service.gettile(layer=by_title["Betula: expected Sr"], tilematrix="5", row=9, column=18)
    assert tile.read() == client.get("/layers/Betula-Sr-expected/tiles/WebMercatorQuad/5/18/9.png").content


def test_gdal_loads_a_layer_in_the_right_place(live, pixel):
    layer = "/layers/Betula-Sr-expected"
    with (
        rasterio.Env(GDAL_ENABLE_WMS_CACHE="NO", GDAL_HTTP_TIMEOUT=60),
        rasterio.open(f"WMTS:{live}{layer}/WMTSCapabilities.xml?token=s3cret") as source,
    ):
        assert source.crs.to_epsg() == 3857
        for place in PLACES:
            assert next(source.sample([TMS.xy(*place)])).tolist() == pixel(layer, *place).tolist()


def test_no_plot_of_a_shipment_that_was_not_assessed_is_drawn_as_passed(connect, cube, study):
    trees = study.trees(25, 57, 3, claim=["home", "home", "next"], shipment_id=["LOT-1", "LOT-1", "LOT-2"], seed=3)
    trees.loc[1, "genus"] = "Tectona"
    run = timbercube.screen(cube, trees, plots=plots_at(home=(25, 57), next=(25.1, 57)))
    assert run.samples.verdict.tolist() == ["not_rejected", "not_assessed", "not_rejected"]
    drawn = connect(cube, [run]).get("/runs/run/plots.geojson").json()["features"]
    verdicts = {each["properties"]["plot_id"]: each["properties"]["verdict"] for each in drawn}
    assert verdicts == {"home": "not_assessed", "next": "not_rejected"}
