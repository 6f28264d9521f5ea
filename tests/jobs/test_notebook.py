"""What a notebook gives and gets: GeoDataFrames, and DataArrays in the lab's units."""

import gc

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import timbercube
from tests.fixtures.study import plots_at
from timbercube.errors import InputError, NotFoundError

SMALL = {"resolution": 2, "analytes": ["d2H", "Sr"]}


@pytest.mark.parametrize("analyte", ["d2H", "Sr"])
def test_expected_and_spread_describe_new_trees_in_the_labs_units(analyte, cube, study):
    assert (cube.expected.rio.crs, cube.spread.rio.crs, bool(cube.spread.chunks)) == (4326, 4326, True)
    lon, lat = study.anywhere(2000)
    at = {"x": pd.Series(lon).to_xarray(), "y": pd.Series(lat).to_xarray(), "method": "nearest"}
    expected, spread = (each.sel(genus="Betula", analyte=analyte).sel(**at) for each in (cube.expected, cube.spread))
    errors = (study.trees(lon, lat)[analyte].to_numpy() - expected.values) / spread.values
    errors = errors[np.isfinite(errors)]
    assert np.mean(errors > 0) == pytest.approx(0.5, abs=0.1)
    assert np.mean(np.abs(errors) < 1) == pytest.approx(0.68, abs=0.1)
    assert expected["unit"].item() == cube.units[analyte]


def test_projected_points_build_the_cube_that_degrees_do_and_need_no_folder(study):
    birch = study.reference.query("genus == 'Betula'")[:60]
    points = geopandas.GeoSeries.from_xy(birch["lon"], birch["lat"], crs=4326).to_crs(3035)
    frame = geopandas.GeoDataFrame(birch.drop(columns=["lon", "lat"]).assign(X=points.x, Y=points.y), geometry=points)
    frame.loc[frame.index[:2], "geometry"] = [None, shapely.box(0, 0, 1, 1)]
    ours, plain = timbercube.build(frame, **SMALL), timbercube.build(birch[2:], **SMALL)
    np.testing.assert_allclose(ours.expected, plain.expected, rtol=1e-3)
    assert birch["sample_id"].iloc[1] in " ".join(ours.attributes["notes"])
    run = timbercube.Run((screened := timbercube.screen(ours, study.trees(26, 56, claim="LV"))).url)
    del ours
    gc.collect()
    assert run.posterior(screened.samples["sample_id"][0]).sum() == pytest.approx(1, abs=1e-4)


def test_a_reference_of_polygons_is_told_that_it_needs_points(study):
    trees = study.reference.drop(columns=["lon", "lat"])[:20]
    with pytest.raises(InputError, match="holds no points"):
        timbercube.build(geopandas.GeoDataFrame(trees, geometry=[shapely.box(26, 56, 27, 57)] * 20, crs=4326))


def test_a_samples_geometry_is_its_claim_and_comes_back_with_a_verdict(cube, study):
    home, away = shapely.box(26, 56, 26.01, 56.01), shapely.box(33, 65, 33.01, 65.01)
    trees = study.trees(26, 56, 4, claim=["stale", "stale", None, "LV"]).set_axis([7, 7, 3, 1])
    frame = geopandas.GeoDataFrame(trees, geometry=[home, home, away, None], crs=4326).to_crs(3857)
    run = timbercube.screen(cube, frame)
    plain = timbercube.screen(cube, trees.assign(claim=["A", "A", "B", "LV"]), plots=plots_at(A=home, B=away))
    np.testing.assert_allclose(run.samples["p_value"], plain.samples["p_value"], rtol=1e-3)
    shapes = run.plot_shapes.query("plot_id.str.startswith('geometry')").sort_values("samples")
    assert (shapes.crs, shapes["verdict"].tolist()) == (4326, ["rejected", "not_rejected"])
    np.testing.assert_allclose(shapes.bounds, [away.bounds, home.bounds], atol=1e-6)
    named = timbercube.screen(cube, frame.assign(claim="B"), plots=plots_at(B=away))
    assert set(named.samples["best_plot"]) == {"B"}


def test_a_screening_gives_the_posterior_that_locate_gives_a_shipment(cube, study):
    trees = study.trees(26, 56, 5, claim="LV", shipment_id=["S", "S", "S", "T0-0", "T0-0"])
    run, located = timbercube.screen(cube, trees), timbercube.locate(cube, trees, by="shipment")
    np.testing.assert_allclose(run.posterior("S"), located.posterior("S"), rtol=1e-4)
    np.testing.assert_array_equal(run.region("T0-0", shipment=True), located.region("T0-0"))
    assert run.posterior("T0-0").attrs["sample_id"] == "T0-0"
    with pytest.raises(NotFoundError, match="no sample or shipment U"):
        run.posterior("U")
    with pytest.raises(InputError, match="Give a screen run"):
        _ = located.plot_shapes
