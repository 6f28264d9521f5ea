import shutil
from pathlib import Path
from xml.etree import ElementTree

import geopandas
import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import xarray as xr

import timbercube


@pytest.fixture(scope="module")
def exported(cli, cube, screened, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    cli("export", cube.url, "--out", folder, "--run", screened.url)
    return folder


def test_layers_are_georeferenced_cogs_on_the_cubes_grid(exported, cube):
    stored = xr.open_zarr(cube.url).uncertainty.sel(genus="Quercus")
    with rasterio.open(exported / "Quercus-uncertainty.tif") as tiff:
        assert (tiff.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], tiff.crs.to_epsg()) == ("COG", 4326)
        assert np.isnan(tiff.nodata)
        assert "Simulated" in tiff.tags()["description"]
        assert tiff.xy(3, 5) == pytest.approx((stored.x.values[5], stored.y.values[3]))
        np.testing.assert_array_equal(np.isnan(tiff.read(1)), np.isnan(stored))


def test_expected_values_are_in_the_labs_units(exported, study):
    birch = study.reference.query("genus == 'Betula'")
    with rasterio.open(exported / "Betula-d2H-expected.tif") as tiff:
        expected = np.ravel(list(tiff.sample(birch[["lon", "lat"]].to_numpy())))
        assert tiff.tags()["units"] == "‰"
    assert np.nanstd(expected - birch.d2H) < 0.7 * birch.d2H.std()
    assert np.nanmean(expected) == pytest.approx(birch.d2H.mean(), abs=1)


def test_the_index_lists_every_file_and_the_distance_layer_is_not_one(exported):
    files = {path.name for path in exported.glob("*.tif")}
    assert set(pd.read_csv(exported / "layers.csv").file) == files
    assert not [name for name in files if "distance" in name]


def test_the_head_of_the_queue_is_mapped_by_default(exported, screened):
    mapped = pd.read_csv(exported / "layers.csv").title.str.extract("(.*): posterior")[0].dropna()
    assert mapped.tolist() == screened.shipments.worst_sample[:20].tolist()


def test_a_repeat_changes_nothing_and_another_export_needs_overwrite(cli, exported, cube, screened):
    written = (exported / "Betula-reach.tif").stat().st_mtime_ns
    cli("export", cube.url, "--out", exported, "--run", screened.url)
    assert "--overwrite" in cli("export", cube.url, "--out", exported, status=2)
    assert (exported / "Betula-reach.tif").stat().st_mtime_ns == written


def test_a_chosen_id_gets_a_safely_named_map_for_each_of_its_rows(cube, study, tmp_path):
    run = timbercube.locate(cube, study.trees([25, 33, 20], [57, 64, 50]).assign(sample_id=["../é 1", "../é 1", "B"]))
    files = timbercube.export(cube, tmp_path, run=run, samples="../e\u0301 1").file
    assert [name for name in files if name.startswith("row")] == [
        f"row{row}-_e_1-{kind}.tif" for row in (1, 2) for kind in ("posterior", "region")
    ]
    with rasterio.open(tmp_path / "row1-_e_1-posterior.tif") as tiff:
        assert tiff.tags()["sample_id"] == "../é 1"
        np.testing.assert_allclose(tiff.read(1), run.posterior("../é 1"), rtol=1e-6)


def test_a_sample_that_cannot_be_mapped_is_refused_before_anything_is_written(cli, cube, study, tmp_path):
    run = timbercube.locate(cube, study.trees(25, 57).assign(genus="Tectona"))
    command = ("export", cube.url, "--out", tmp_path / "out", "--sample")
    assert "--run" in cli(*command, "T0-0", status=2)
    assert "no sample T9" in cli(*command, "T9", "--run", run.url, status=2)
    assert "no map for the genus Tectona" in cli(*command, "T0-0", "--run", run.url, status=2)
    assert not (tmp_path / "out").exists()


def test_every_file_has_a_style_that_spans_its_values(exported):
    for tiff in exported.glob("*.tif"):
        renderer = ElementTree.parse(tiff.with_suffix(".qml")).find("pipe/rasterrenderer")
        stops = [float(each.get("value")) for each in (*renderer.iter("item"), *renderer.iter("paletteEntry"))]
        with rasterio.open(tiff) as source:
            values = source.read(1, masked=True).compressed()
        if renderer.get("type") == "paletted":
            assert set(values) <= set(stops)
        else:
            assert stops == sorted(set(stops))
            assert stops[-1] == pytest.approx(values.max(), abs=float(np.ptp(values)) / 2)


def test_the_project_lists_every_file_and_opens_on_one_posterior(exported, screened):
    project = ElementTree.parse(exported / "project.qgs")
    sources = {exported / each.text for each in project.iter("datasource")}
    assert sources == {*exported.glob("*.tif"), exported / "countries.geojson"}
    ticked = [each.get("name") for each in project.iter("layer-tree-layer") if each.get("checked") == "Qt::Checked"]
    assert ticked == ["Countries", f"{screened.shipments.worst_sample[0]}: posterior"]
    assert "Latvia" in set(geopandas.read_file(exported / "countries.geojson").name)


def test_a_stac_client_finds_every_file_after_the_folder_has_moved(exported, tmp_path):
    moved = shutil.copytree(exported, tmp_path / "moved")
    items = list(pystac.Catalog.from_file(moved / "catalog.json").get_items())
    assert {Path(item.assets["data"].get_absolute_href()) for item in items} == set(moved.glob("*.tif"))
    with rasterio.open(items[0].assets["data"].get_absolute_href()) as tiff:
        assert items[0].bbox == pytest.approx(tiff.bounds)
        assert items[0].properties["proj:shape"] == list(tiff.shape)


def test_the_run_that_is_read_is_not_overwritten(cli, cube, screened, tmp_path):
    run = shutil.copytree(screened.url, tmp_path / "run")
    assert "is an input" in cli("export", cube.url, "--run", run, "--out", run, "--overwrite", status=2)
    assert (run / "shipments.csv").exists()


def test_gdal_reads_the_sample_ids_of_stored_posteriors(cube, study, tmp_path):
    ids = ["Å-1", "a much longer id", "3"]
    run = timbercube.locate(cube, study.trees([25, 33, 20], [57, 64, 50]).assign(sample_id=ids), tmp_path, maps=True)
    with rasterio.open(f'ZARR:"{tmp_path}/posteriors.zarr":/posterior') as stored:
        assert [stored.tags(band)["DIM_sample_id_VALUE"] for band in stored.indexes] == ids
        np.testing.assert_allclose(stored.read(2), run.posterior(ids[1]), rtol=1e-3, atol=1e-9)
