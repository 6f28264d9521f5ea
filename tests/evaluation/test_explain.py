import numpy as np
import pandas as pd
import pytest

import timbercube
from timbercube.errors import InputError


def trees(count, seed):
    """δ18O carries latitude and Sr longitude. The rest is noise."""
    rng = np.random.default_rng(seed)
    lon, lat, noise = rng.uniform(24, 36, count), rng.uniform(49, 56, count), rng.standard_normal((5, count))
    values = {"d13C": noise[0] - 26, "Zn": np.exp(noise[1] / 3), "d18O": 50 - lat / 2 + noise[2] / 5}
    values |= {"Ca": 700 * np.exp(noise[3] / 3), "Sr": np.exp(lon / 8 + noise[4] / 12)}
    ids = [f"S{row}" for row in range(count)]
    return pd.DataFrame({"sample_id": ids, "genus": "Betula", "lab": "simulated", "lon": lon, "lat": lat, **values})


@pytest.fixture(scope="module", params=["calibrated", "published"])
def known(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("explain") / "cube"
    return timbercube.build(trees(100, 0), out, method=request.param, resolution=0.15, reach_km=100)


@pytest.fixture(scope="module")
def found(known):
    return timbercube.explain(known, trees(20, 1))


def test_shap_ranks_first_the_analytes_that_carry_latitude_and_longitude(found):
    importance = found.importance.set_index("analyte")
    for direction, carrier in (("lat", "d18O"), ("lon", "Sr")):
        assert importance[direction][carrier] > 3 * importance[direction].drop(carrier).max()
    oxygen = found.shap.query("analyte == 'd18O'")
    assert np.corrcoef(oxygen.value, oxygen.shap_lat)[0, 1] < -0.9


def test_the_smallest_panel_is_the_two_analytes_that_carry_the_place(known, found):
    (smallest,) = found.panels[found.panels.smallest].itertuples()
    assert sorted(smallest.panel.split(", ")) == ["Sr", "d18O"]
    assert found.panels.power.iloc[-1] == pytest.approx(1 - known.summary.missed.item(), abs=0.05)


def test_values_add_up_to_the_mode_that_locate_gives(study, cube):
    samples = study.samples.groupby("genus").head(4).reset_index(drop=True)
    samples.loc[1, ["Sr", "d2H"]] = samples.loc[2, "d18O":] = np.nan
    state = np.random.get_state()[1].copy()
    found = timbercube.explain(cube, samples)
    sums, located = (
        found.shap.groupby("sample")[["shap_lon", "shap_lat"]].sum(),
        timbercube.locate(cube, samples).locations,
    )
    total = sums.to_numpy() + found.predictions[["base_lon", "base_lat"]].to_numpy()
    assert total == pytest.approx(located[["mode_lon", "mode_lat"]].to_numpy(), abs=1e-4)
    assert found.shap.groupby("sample").size().tolist() == located.analytes_used.tolist()
    assert (np.random.get_state()[1] == state).all()


def test_the_lab_option_counts_as_a_lab_column(study, cube):
    sheet = study.trees(25, 55).drop(columns="lab", errors="ignore")
    by_option = timbercube.explain(cube, sheet, lab="Another lab").shap
    pd.testing.assert_frame_equal(by_option, timbercube.explain(cube, sheet.assign(lab="Another lab")).shap)
    assert set(by_option.analyte) == {name for name in cube.analytes if name.startswith("d")}


def test_every_sample_gets_a_row_and_a_named_one_its_waterfall(study, cube, cli, tmp_path):
    samples = study.trees(25, 55, 5).assign(sample_id=["a", "b", "../$x^{$<i>", "teak", "bare"])
    samples.loc[3, "genus"], samples.loc[4, "d2H":] = "Tectona", np.nan
    samples.to_csv(tmp_path / "samples.csv", index=False)
    named = ["--sample", samples.sample_id[2], "--sample", "teak"]
    cli("explain", cube.url, tmp_path / "samples.csv", "--out", tmp_path / "out", "--limit", 1, *named)
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    assert rows.mode_lon.notna().tolist() == [True, False, True, False, False]
    assert "--limit" in rows.reason[1]
    assert "Tectona" in rows.reason[3]
    figures = {path.stem for path in (tmp_path / "out/figures").glob("*.pdf")}
    assert figures == {"beeswarm-Betula", "panel-Betula", "waterfall-3-x-i"}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert page.count("<img") == 3
    assert "<i>" not in page
    assert "teak is not explained" in page


@pytest.mark.parametrize(
    ("genus", "options", "message"),
    [("Betula", {"waterfalls": ["S-9"]}, "No sample has the id S-9"), ("Tectona", {}, "no map for the genus Tectona")],
)
def test_nothing_to_explain_gets_a_message(study, cube, genus, options, message):
    with pytest.raises(InputError, match=message):
        timbercube.explain(cube, study.trees(25, 55).assign(genus=genus), **options)
