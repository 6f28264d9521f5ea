import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod

import timbercube
from tests.fixtures.study import plots_at
from timbercube.errors import InputError

FITTING = {"resolution": 1.0, "reach_km": 250}
PROVINCES = plots_at(
    **{f"{x} {y}": shapely.box(x, y, x + 3, y + 2) for x in range(15, 40, 3) for y in range(46, 62, 2)}
)


@pytest.fixture(scope="module")
def oaks(study):
    table = study.reference.query("genus == 'Quercus'").drop(columns=["d34S", "Cl", "Ca", "Pb"])
    table = table[table.site.isin(table.site.unique()[:40])].reset_index(drop=True)
    table.loc[table.index % 7 == 1, "Rb"] *= 10
    return table.assign(sample_id="=$" + table.sample_id + "^{$", Sr=table.Sr.mask(table.index % 9 == 0))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluation")


@pytest.fixture(scope="module")
def given(oaks):
    return pd.concat([oaks[["genus", "lon", "lat", "site"]][:1].assign(sample_id="<b>unmeasured"), oaks])


@pytest.fixture(scope="module")
def found(given, folder):
    return timbercube.evaluate(given, folder, regions=PROVINCES, **FITTING)


@pytest.fixture(scope="module")
def by_hand(oaks, found, tmp_path_factory):
    """Each fold built, screened against every plot and country, and located, as a user would."""
    held_out = found.held_out.query("method == 'calibrated' and analytes == 'all'").set_index("sample_id")
    table = oaks.join(held_out[["fold", "country"]].rename(columns={"country": "name"}), on="sample_id")
    plots = plots_at(**{f"P{row.Index}": (row.lon, row.lat) for row in table.itertuples()})
    claims = pd.DataFrame({"claim": [*(f"P{row}" for row in table.index), *table.name.unique()]})
    claims = claims.join(table.site.rename("claimed_site"))
    screened, located = [], []
    for fold, test in table.groupby("fold"):
        cube = timbercube.build(oaks[table.fold != fold], tmp_path_factory.mktemp("fold") / "cube", **FITTING)
        rows = test.assign(own=[f"P{row}" for row in test.index]).merge(claims, how="cross")
        sheet = rows[["genus", "claim", "d2H", "d18O", "Rb", "Sr"]].assign(sample_id=rows.index.astype(str))
        results = timbercube.screen(cube, sheet, plots=plots).samples
        screened.append(rows.join(results[["verdict", "p_value", "covered", "reason"]]))
        places = timbercube.locate(cube, test[["sample_id", "genus", "d2H", "d18O"]]).locations
        places["km"] = Geod(a=6371008.8, f=0).inv(places.lon, places.lat, test.lon, test.lat)[2] / 1000
        located.append(places)
    return pd.concat(screened), pd.concat(located)


def assessed(screened, covered=1):
    """`evaluate` does not count a pass on a claim that could never have been rejected."""
    return screened[(screened.verdict != "not_assessed") & (screened.covered >= covered)]


def overall(table, **columns):
    for name, value in ({"method": "calibrated", "analytes": "all"} | columns).items():
        table = table[table[name] == value]
    return table


def test_every_sample_is_held_out_once_with_its_whole_site(oaks, found):
    for _, rows in found.held_out.groupby(["method", "analytes"]):
        assert sorted(rows.sample_id) == sorted(oaks.sample_id)
        assert rows.merge(oaks, on="sample_id").groupby("site_y").fold.nunique().max() == 1
    assert len(found.location) == 2 * 3


def test_plot_claims_fare_as_they_do_in_screen(found, by_hand):
    screened = by_hand[0].dropna(subset="claimed_site")
    true, false = screened.query("claim == own"), screened.query("site != claimed_site")
    ours = overall(found.held_out).set_index("sample_id").loc[true.sample_id]
    assert ours.p_value.to_numpy() == pytest.approx(true.p_value, abs=2e-3, nan_ok=True)
    assert ours.verdict.tolist() == true.verdict.where(true.covered == 1, "not_assessed").tolist()
    row = overall(found.claims, claim="plot", country="all").iloc[0]
    assert row.specificity == pytest.approx((assessed(true).verdict == "not_rejected").mean())
    # `evaluate` looks for a sample's gross errors once for all false claims, and every seventh sample here has one.
    assert row.sensitivity == pytest.approx((false.verdict == "rejected").mean(), abs=0.005)
    assert row.false_not_assessed == pytest.approx(1 - len(assessed(false)) / len(false))
    assert row.false_not_assessed > 0
    assert false.reason.str.contains("set aside").any()


def test_country_claims_fare_as_they_do_in_screen(found, by_hand):
    screened = by_hand[0][by_hand[0].claimed_site.isna()]
    expected = assessed(screened, 0.95).groupby(["name", "claim"]).verdict.agg(lambda v: np.mean(v == "rejected"))
    ours = overall(found.countries).set_index(["country", "declared"]).rejected.sort_index()
    # `evaluate` looks for a sample's gross errors once, and not for each of its claims.
    assert ours.dropna().index.tolist() == expected.index.tolist()
    assert np.isclose(ours.dropna(), expected).mean() > 0.98
    assert ours.xs("Russia", level="declared").isna().all()


def test_isotopes_alone_are_located_as_locate_places_a_sample_without_elements(found, by_hand):
    row, places = overall(found.location, analytes="isotopes").iloc[0], by_hand[1]
    expected = [places.km.mean(), places.km.std(), places.km.median(), places.region_km2.mean()]
    assert row[["mean_km", "sd_km", "median_km", "region_km2"]].tolist() == pytest.approx(expected, rel=2e-3)


def test_builds_summary_agrees_with_the_evaluation(oaks, found, tmp_path):
    summary = timbercube.build(oaks, tmp_path / "cube", **FITTING).attributes["summary"]["Quercus"]
    row, place = overall(found.claims, claim="plot", country="all").iloc[0], overall(found.location).iloc[0]
    theirs = {
        "false_alarms": (1 - row.specificity_high, 1 - row.specificity_low),
        "missed": (1 - row.sensitivity_high, 1 - row.sensitivity_low),
        "error_km": (place.mean_km_low, place.mean_km_high),
    }
    for name, (low, high) in theirs.items():
        ours = summary[f"{name}_interval"]
        assert ours[0] < summary[name] < ours[1]
        assert max(low, ours[0]) < min(high, ours[1]), name


def test_a_smaller_claim_is_easier_to_reject(found):
    rows = overall(found.claims, country="all").set_index("claim")
    assert list(rows.index) == ["country", "province", "concession_0.5", "concession_0.25", "plot"]
    assert rows.sensitivity["country"] < rows.sensitivity["plot"]
    assert rows.sensitivity_sampled_provinces[1:].between(0.1, 0.9).all()


def test_false_alarms_by_country_and_by_distance_add_up_to_the_whole(found):
    rows = overall(found.false_alarms, alpha=0.05)
    alarms = (rows.false_alarms * rows.samples).groupby(rows.by).sum()
    assert alarms.tolist() == pytest.approx([(overall(found.held_out).verdict == "rejected").sum()] * 3)


def test_the_folder_keeps_users_text_as_text_and_says_simulated(found, folder):
    page = (folder / "report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "The reference is simulated" in page
    kinds = ["claims", "countries", "examples", "false-alarms", "uncertainty"]
    expected = {
        f"{name}.{end}" for name in ["location", *(f"{kind}-Quercus" for kind in kinds)] for end in ("png", "pdf")
    }
    assert {path.name for path in (folder / "figures").iterdir()} == expected
    assert pd.read_csv(folder / "held_out.csv").sample_id.str.startswith("'=").all()


def test_a_finished_evaluation_is_read_back_and_another_is_refused(given, found, folder):
    before = (folder / "run.json").read_bytes()
    again = timbercube.evaluate(given, folder, regions=PROVINCES, **FITTING)
    for ours, theirs in zip(found, again, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    assert (folder / "run.json").read_bytes() == before
    with pytest.raises(InputError, match="different run"):
        timbercube.evaluate(given, folder, seed=1)


def test_the_published_protocol_splits_sites_and_cuts_claims_to_the_study_area(oaks):
    few = oaks.drop(columns=["d18O", "Rb", "Sr"])
    found = timbercube.evaluate(few, method="published", protocol="published", regions=PROVINCES, **FITTING)
    assert found.held_out.groupby("site").fold.nunique().max() > 1
    assert found.countries.query("declared == 'Russia'").not_assessed.max() == 0


def pines(west):
    """Fourteen trees with one element, and no site or country column."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lon": west + rng.uniform(0, 4, 14), "lat": rng.uniform(52.4, 54, 14), "genus": "Pinus"})
    return table.assign(sample_id=range(14), Sr=np.exp(table.lat - 50 + rng.normal(0, 0.1, 14)))


def test_a_reference_from_one_country_has_no_false_country_claims():
    claims = timbercube.evaluate(pines(25.5), method="calibrated", resolution=1).claims
    assert claims.query("claim == 'country'")[["country", "false_claims"]].to_numpy().tolist() == [
        ["all", 0],
        ["Belarus", 0],
    ]


def test_a_small_reference_in_no_country_gets_its_report(cli, tmp_path):
    pines(-40).to_csv(tmp_path / "reference.csv", index=False)
    options = ["--method", "calibrated", "--resolution", 1, "--out", tmp_path / "out"]
    assert "Pinus, calibrated: false alarms" in cli("evaluate", tmp_path / "reference.csv", *options)
    assert pd.read_csv(tmp_path / "out/location.csv")[["analytes", "samples"]].to_numpy().tolist() == [["all", 14]]
    assert "simulated" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_too_few_sites_get_a_message_and_no_folder(oaks, cli, tmp_path):
    oaks[oaks.site.isin(oaks.site.unique()[:9])].to_csv(tmp_path / "few.csv", index=False)
    assert "11 are needed" in cli("evaluate", tmp_path / "few.csv", "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()
