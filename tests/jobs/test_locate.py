import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy.optimize import minimize

import timbercube
from tests.fixtures.study import KEPT, plots_at
from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.errors import NotFoundError


@pytest.fixture(scope="module")
def located(study, cube, tmp_path_factory):
    lon, lat = study.anywhere(400, seed=5)
    samples = study.trees(lon, lat, seed=5, claim=[f"P{row}" for row in range(400)])
    regions = plots_at(North=shapely.box(0, 57, 50, 75), South=shapely.box(0, 40, 50, 57))
    return (
        timbercube.locate(cube, samples, tmp_path_factory.mktemp("located"), maps=True, regions=regions),
        samples,
        lon,
        lat,
    )


def test_a_true_plot_passes_exactly_when_its_place_is_in_the_region(located, cube):
    run, samples, lon, lat = located
    plots = plots_at(**{f"P{row}": place for row, place in enumerate(zip(*cube.grid.snap(lon, lat), strict=True))})
    screened = timbercube.screen(cube, samples, plots=plots).samples
    regions = geopandas.read_file(f"{run.url}/regions.geojson")
    inside = shapely.contains_xy(regions.geometry.to_numpy(), lon, lat)
    assert (inside == (screened["verdict"] == "not_rejected")).all()
    assert 0.91 < inside.mean() < 0.99
    np.testing.assert_allclose(regions.to_crs(6933).area.fillna(0) / 1e6, run.locations["region_km2"], rtol=0.01)
    as_given = ~screened["reason"].str.contains("set aside|times too")
    np.testing.assert_allclose(screened["off_map"][as_given], run.locations["off_map"][as_given], atol=2e-4)
    mapped_km2 = cube.summary.loc["Betula", "mapped_km2"]
    np.testing.assert_allclose(1 - screened["ruled_out"], run.locations["region_km2"] / mapped_km2, atol=0.03)


def test_the_estimate_is_the_posteriors_spatial_median(located):
    run = located[0]
    for found in run.locations[:8].itertuples():
        posterior = run.posterior(found.sample_id).to_series().dropna()
        cells = to_xyz(posterior.index.get_level_values("x"), posterior.index.get_level_values("y"))

        def expected_km(place, cells=cells, posterior=posterior):
            return distance_km(cells, to_xyz(*place)) @ posterior.to_numpy()

        best = minimize(expected_km, [found.mode_lon, found.mode_lat], method="Nelder-Mead").fun
        assert expected_km((found.lon, found.lat)) < best * 1.01


def test_countries_and_regions_each_share_out_the_mapped_probability(located):
    run = located[0]
    totals = run.origins.pivot_table("probability", "sample_id", "kind", "sum").loc[run.locations["sample_id"]]
    for kind in ("country", "region"):
        np.testing.assert_allclose(totals[kind], 1 - run.locations["off_map"], atol=0.01)
    first = run.locations.iloc[0]
    north = run.origins.query("sample_id == @first.sample_id and region == 'North'")["probability"].sum()
    expected = float(run.posterior(first["sample_id"]).sel(y=slice(90, 57)).sum()) * (1 - first["off_map"])
    assert north == pytest.approx(expected, abs=2e-3)


def test_stored_and_drawn_posteriors_agree_and_carry_a_crs(located):
    run = located[0]
    stored, drawn = xr.open_zarr(f"{run.url}/posteriors.zarr")["posterior"][-1], run.posterior("T5-399")
    np.testing.assert_allclose(stored, drawn, rtol=1e-3, atol=1e-9)
    assert stored.rio.crs.to_epsg() == drawn.rio.crs.to_epsg() == 4326


def test_every_row_comes_back_in_order_with_a_place_or_a_reason(study, cube):
    samples = pd.concat([study.trees(25, 55), study.trees(25, 55, 3, seed=1)], ignore_index=True)
    samples.loc[1, "genus"], samples.loc[2, KEPT] = "Larix", np.nan
    samples.loc[3, KEPT] = [-20, 31, -6, 300, 6000, 0.1, 90, 6]
    run = timbercube.locate(cube, samples)
    assert run.locations["sample_id"].tolist() == samples["sample_id"].tolist()
    assert run.locations["lon"].notna().tolist() == [True, False, False, True]
    assert run.locations["off_map"][3] > 0.5
    for row, words in {1: "no map for the genus Larix", 2: "None of the analytes", 3: "off the mapped ground"}.items():
        assert words in run.locations["reason"][row]
    with pytest.raises(NotFoundError, match="no map"):
        run.posterior("T1-0")
