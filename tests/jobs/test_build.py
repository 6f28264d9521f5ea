from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rasterio.transform import from_bounds

import timbercube
from tests.fixtures.study import KEPT, plots_at
from timbercube.errors import InputError
from timbercube.training.origin.simulation import BOUNDS


@pytest.fixture(scope="module")
def birch(study):
    return study.reference.query("genus == 'Betula'")


@pytest.fixture(scope="module")
def messy(birch, study, tmp_path_factory, cli):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("messy")
    table = birch.assign(Zn=5.0, Mn=np.where(rng.random(len(birch)) < 0.2, rng.uniform(1, 9, len(birch)), np.nan))
    table[KEPT] = table[KEPT].mask(rng.random((len(table), len(KEPT))) < 0.12)
    table.loc[3, "Sr"], table.loc[4, "lat"] = 9999, np.nan
    pd.concat([table, study.reference.query("genus == 'Quercus'")[:9]]).to_csv(folder / "reference.csv", index=False)
    (folder / "range.geojson").write_text(shapely.to_geojson(shapely.box(10, 40, 45, 60)))
    options = "--resolution", 0.5, "--range", f"betula={folder / 'range.geojson'}"
    return folder / "cube", cli("build", folder / "reference.csv", "--out", folder / "cube", *options)


def test_build_names_all_that_it_leaves_out_and_info_repeats_it(messy, cli):
    path, printed = messy
    for words in (
        "Zn, constant",
        "Mn, missing in",
        "Quercus is left out: it has 3 sites",
        "row 5 (SIM-R004): Sr is 9999",
    ):
        assert words in printed
    assert "row 6 (SIM-R005)" in printed
    assert "Betula: 329 samples at 110 sites, 8 analytes" in printed
    assert cli("info", path) == printed


def test_a_name_and_a_date_stand_beside_every_verdict_and_leave_the_id_alone(birch, study, tmp_path, cli):
    birch[:60].to_csv(tmp_path / "reference.csv", index=False)
    command = "build", tmp_path / "reference.csv", "--resolution", 2, "--analytes", "d2H,Sr", "--out"
    printed = cli(*command, tmp_path / "named", "--name", " Birch <2>\n")
    cli(*command, tmp_path / "plain")
    named, plain, today = timbercube.Cube(tmp_path / "named"), timbercube.Cube(tmp_path / "plain"), datetime.now(UTC)
    assert (named.name, plain.name, named.issued, named.id) == (
        "Birch <2>",
        "Betula reference",
        f"{today:%F}",
        plain.id,
    )
    assert f"Birch <2>, issued {named.issued}" in printed
    assert cli(*command, named.url) == cli(*command, named.url, "--name", "Birch <2>") == printed
    assert "never renamed" in cli(*command, named.url, "--name", "Other", status=2)
    run = timbercube.screen(named, study.trees(26, 56, claim="LV"), tmp_path / "run")
    assert run.record.inputs["cube"] == {"url": named.url, "id": named.id, "name": named.name, "issued": named.issued}
    for page in ((tmp_path / "run/report.html").read_text("utf-8"), timbercube.validation_statement(named)):
        assert "Birch &lt;2&gt;" in page
        assert f"issued {named.issued}" in page


def test_a_reference_full_of_gaps_still_calibrates_every_analyte(messy, study):
    lon, lat = study.anywhere(1500)
    plots = plots_at(**{f"P{row}": place for row, place in enumerate(zip(lon, lat, strict=True))})
    run = timbercube.screen(messy[0], study.trees(lon, lat, claim=[f"P{row}" for row in range(1500)]), plots=plots)
    assert (run.samples["analytes_used"] == 8).mean() > 0.99
    assert 0.015 < (run.samples["verdict"] == "rejected").mean() < 0.085


def test_the_prior_is_zero_at_sea_and_outside_the_range_where_plots_are_still_tested(messy, study):
    dataset = timbercube.Cube(messy[0]).dataset.sel(genus="Betula")
    sea, north, inside = (dataset.sel(x=x, y=y, method="nearest") for x, y in [(19.7, 56.3), (26, 64), (26, 54)])
    assert (sea["prior"], north["prior"], inside["prior"] > 0) == (0, 0, True)
    assert np.isfinite(north["mean"]).all()
    assert float(dataset["prior"].sum()) == pytest.approx(1)
    tested = timbercube.screen(messy[0], study.trees(26, 64, claim="P"), plots=plots_at(P=(26, 64))).samples.iloc[0]
    assert tested["p_value"] > 0
    assert "outside the genus range" in tested["reason"]


def test_the_cube_is_defined_exactly_within_reach(published_cube):
    dataset = published_cube.dataset.isel(genus=0)
    assert (np.isfinite(dataset["variance"]).all("analyte") == (dataset["distance_km"] <= 300)).all()
    np.testing.assert_allclose(
        np.log(dataset["variance"]).sum("analyte", skipna=False), dataset["uncertainty"], atol=1e-4
    )


def test_the_summary_tells_telling_analytes_from_idle_ones_and_the_methods_apart(cube, published_cube):
    ours, theirs = cube.summary.loc["Betula"], published_cube.summary.loc["Betula"]
    assert ours["explained"]["d2H"] > 0.5 > ours["explained"]["Cl"]
    assert ours["false_alarms"] < 0.08 < theirs["false_alarms"]
    assert ours["error_km"] < theirs["error_km"]


def test_a_covariate_is_kept_for_the_analyte_that_follows_it(birch, tmp_path):
    height = np.random.default_rng(0).uniform(0, 1000, (45, 49)).astype("float32")
    transform = from_bounds(15, 46, 39.5, 68.5, 49, 45)
    with rasterio.open(tmp_path / "height.tif", "w", "GTiff", 49, 45, 1, "EPSG:4326", transform, "float32") as raster:
        raster.write(height, 1)
    table = birch.assign(
        d18O=birch["d18O"] - height[rasterio.transform.rowcol(transform, birch["lon"], birch["lat"])] / 200
    )
    options = {"resolution": 0.5, "bounds": BOUNDS, "analytes": ["d18O", "Cl"], "covariates": [tmp_path / "height.tif"]}
    summary = timbercube.build(table, tmp_path / "cube", **options).summary.loc["Betula"]
    assert summary["trends"] == {"d18O": ["height.tif"]}
    assert summary["explained"]["d18O"] > 0.7


def test_a_thinly_sampled_genus_borrows_another_genuss_pattern(study, birch, tmp_path):
    lon, lat = study.anywhere(15, genus="Pinus")
    lon, lat = np.repeat(lon, 3), np.repeat(lat, 3)
    pine = study.trees(lon, lat, genus="Pinus").assign(lon=lon, lat=lat)
    alone = timbercube.build(pine, tmp_path / "alone", resolution=1).summary.loc["Pinus"]
    helped = timbercube.build(pd.concat([birch, pine]), tmp_path / "helped", resolution=1).summary.loc["Pinus"]
    assert helped["trends"]["d2H"] == ["Betula"]
    assert sum(helped["explained"].values()) > sum(alone["explained"].values()) + 0.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resolution": 0}, "resolution"),
        ({"bounds": (30, 50, 20, 60)}, "west, south"),
        ({"bounds": (-60, -10, -50, 0)}, "no cell is within reach"),
        ({"ranges": {"Larix": plots_at(P=(25, 55))}}, "Larix"),
        ({"name": "x" * 101}, "at most 100"),
        ({"method": "best"}, "calibrated or published"),
    ],
)
def test_unusable_options_are_named(birch, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        timbercube.build(birch, tmp_path / "cube", **options)


def test_a_reference_with_too_few_sites_is_refused_with_the_count(birch, tmp_path):
    with pytest.raises(InputError, match="it has 4 sites"):
        timbercube.build(birch[:12], tmp_path / "cube")
