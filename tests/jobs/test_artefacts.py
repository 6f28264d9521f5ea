"""What a lab does to a sample never accuses its supplier, and never hides a false claim."""

import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import KEPT, plots_at
from timbercube.errors import InputError

HOME, AWAY = (27.1, 57.6), (19.1, 48.1)
NORTH = (27.1, 66.6)
PLOTS = plots_at(home=HOME, away=AWAY, north=NORTH)
ISOTOPES, ELEMENTS = KEPT[:3], KEPT[3:]


def screen(cube, samples, **options):
    return timbercube.screen(cube, samples, **{"plots": PLOTS} | options).samples


def share(found, verdict):
    return (found["verdict"] == verdict).mean()


def unflagged_passes(found):
    return ((found["verdict"] == "not_rejected") & (found["flags"] == "")).mean()


def screen_each(cube, tables, **options):
    """Several tables in one run, as a dictionary of their results."""
    joined = pd.concat(tables, names=["table"]).reset_index("table").reset_index(drop=True)
    found = screen(cube, joined.drop(columns="table").assign(sample_id=joined.index.astype(str)), **options)
    return dict(iter(found.groupby(joined["table"])))


@pytest.fixture(scope="module")
def spread(study):
    """Honest birches from all over the map, each claiming its own plot, with those plots."""
    lon, lat = study.anywhere(200, seed=7)
    plots = plots_at(**{f"P{row}": place for row, place in enumerate(zip(lon, lat, strict=True))}, away=AWAY)
    return study.trees(lon, lat, seed=7, claim=[f"P{row}" for row in range(200)]), plots


@pytest.fixture(scope="module")
def wood_cube(study):
    """Birch, from a reference that states its lab and material."""
    birch = study.reference.query("genus == 'Betula'").assign(lab="Home", material="whole wood")
    return timbercube.build(birch, study.folder / "whole-wood.zarr", resolution=1)


def as_cellulose(trees, seed=0):
    noise = np.random.default_rng(seed).standard_normal((2, len(trees)))
    return trees.assign(d18O=trees["d18O"] + 4 + 0.7 * noise[0], d2H=trees["d2H"] + 25 + 5 * noise[1])


def test_plain_honest_wood_is_left_alone_and_plain_fraud_is_caught(cube, study, spread):
    tables = {"honest": spread[0], "false": study.trees(*NORTH, count=40, claim="away")}
    found = screen_each(cube, tables, plots=spread[1])
    assert share(found["honest"], "not_rejected") >= 0.93
    assert share(found["false"], "rejected") >= 0.9


class TestSeveralGenera:
    @pytest.mark.parametrize("cell", ["Betula pendula, Quercus robur", "oak / birch"])
    def test_a_ply_is_rejected_only_if_it_fails_as_every_genus(self, cube, study, cell):
        tables = {genus: study.trees(*HOME, 60, genus, claim="home") for genus in ("Betula", "Quercus")}
        tables["false"] = study.trees(*NORTH, 40, claim="away")
        found = screen_each(cube, {name: table.assign(genus=cell) for name, table in tables.items()})
        assert min(share(found[genus], "not_rejected") for genus in ("Betula", "Quercus")) >= 0.9
        assert share(found["false"], "rejected") >= 0.6

    def test_a_plys_p_values_are_those_of_its_best_genus(self, cube, study):
        trees = study.trees(*HOME, 30, "Quercus", claim="home;away")
        each = [
            timbercube.screen(cube, trees.assign(genus=g), plots=PLOTS) for g in ("Betula", "Quercus", "Betula;Quercus")
        ]
        birch, oak, both = (run.plots["p_value"] for run in each)
        # A genus that passes as written comes before one that passes only with an error assumed.
        as_written = np.repeat(~each[0].samples["reason"].str.contains("set aside|times too").to_numpy(), 2)
        expected = np.maximum(birch, oak).clip(0.01)
        np.testing.assert_allclose(both.clip(0.01)[as_written], expected[as_written], rtol=1e-3)
        assert not ((each[2].plots["verdict"] == "rejected") & (both > 0.05)).any()
        best = np.where(each[0].samples["p_value"] > each[1].samples["p_value"], "for Betula", "for Quercus")
        passed = each[2].samples.assign(best=best)[as_written[::2]].query("verdict == 'not_rejected'")
        assert all(row.best in row.reason for row in passed.itertuples())

    def test_a_pass_that_only_an_added_genus_gives_is_flagged_and_honest_plies_seldom_are(self, cube, study):
        false = study.trees(*study.anywhere(150, genus="Quercus"), genus="Quercus", claim="home")
        tables = {"false": false, "honest": study.trees(*HOME, 60, "Quercus", claim="home")}
        found = screen_each(cube, {name: each.assign(genus="Betula;Quercus") for name, each in tables.items()})
        flagged = {
            name: each["flags"].str.contains("It is most like Quercus").to_numpy() for name, each in found.items()
        }
        saved = (screen(cube, false)["verdict"] == "rejected") & (
            found["false"]["verdict"] == "not_rejected"
        ).to_numpy()
        assert saved.sum() >= 3
        assert flagged["false"][saved].mean() > 0.6
        assert flagged["honest"].mean() <= 0.05

    def test_a_declared_genus_without_a_map_cannot_be_said_to_fail(self, cube, study):
        trees = study.trees(*NORTH, 12, claim=["away"] * 6 + ["north"] * 6, shipment_id=["A"] * 6 + ["B"] * 6)
        run = timbercube.screen(cube, trees.assign(genus="Betula;Larix"), plots=PLOTS)
        false, true = run.samples[:6], run.samples[6:]
        assert share(false, "not_assessed") == 1
        assert false["reason"].str.contains("no map for the genus Larix").all()
        assert share(true, "not_rejected") > 0.8
        assert run.shipments.iloc[0][["shipment_id", "verdict", "action"]].tolist() == ["A", "not_assessed", "inspect"]

    def test_locate_maps_a_ply_as_the_genus_that_it_is(self, cube, study):
        oaks = study.trees(*HOME, 30, "Quercus").assign(genus="Betula;Quercus")
        assert timbercube.locate(cube, oaks).locations["reason"].str.contains("for Quercus").mean() > 0.8


class TestLimits:
    def test_a_limit_that_the_claim_agrees_with_never_counts_against_it(self, cube, spread):
        trees, plots = spread
        tables = {"blank": trees.assign(Pb=np.nan, Ca=np.nan), "limits": trees.assign(Pb="<5", Ca=">20")}
        tables["loose"] = trees.assign(Pb="<50000", Ca=">0.001")
        found = screen_each(cube, tables, plots=plots)
        passed = found["blank"]["verdict"].to_numpy() == "not_rejected"
        assert passed.mean() >= 0.93
        for name in ("limits", "loose"):
            assert share(found[name][passed], "not_rejected") == 1
            assert found[name]["reason"].str.contains("Only a limit is given for Ca and Pb").all()

    def test_a_limit_that_the_whole_claim_contradicts_counts(self, cube, study):
        trees = study.trees(*NORTH, 40, claim="north")[["sample_id", "genus", "claim", "Ca", "Cl", "Rb"]]
        low = f"<{trees['Rb'].median() / 8:.2f}"
        found = screen_each(cube, {"blank": trees.assign(Rb=np.nan), "low": trees.assign(Rb=low)})
        assert (found["low"]["analytes_used"] == 3).all()
        assert (found["low"]["p_value"] <= 0.05).mean() > 0.8 > 0.2 > (found["blank"]["p_value"] <= 0.05).mean()

    def test_limits_in_place_of_the_telling_analytes_are_flagged(self, cube, study):
        trees = study.trees(*NORTH, 20, claim="away").assign(**dict.fromkeys(ELEMENTS, "<9000"))
        assert (screen(cube, trees)["flags"].fillna("") != "").all()


class TestMaterials:
    def test_another_materials_isotopes_are_left_out_and_flagged(self, wood_cube, spread):
        trees, plots = spread
        cellulose = as_cellulose(trees)
        found = screen(wood_cube, cellulose.assign(material="α-cellulose"), plots=plots)
        assert share(found, "not_rejected") >= 0.93
        assert set(found["analytes_used"]) == {len(ELEMENTS)}
        assert found["flags"].str.len().all()
        in_header = trees.assign(d18O=cellulose["d18O"]).rename(columns={"d18O": "d18O cellulose"})
        found = screen(wood_cube, in_header, plots=plots, comparable_labs=True)
        assert share(found, "not_rejected") >= 0.93
        assert found["reason"].str.contains("Left out: δ18O, measured on another material").all()

    def test_a_rejection_that_may_rest_on_the_material_is_held_back_and_still_ranks(self, wood_cube, study):
        cellulose = as_cellulose(study.trees(*NORTH, 40, claim="north"))
        run = timbercube.screen(wood_cube, cellulose.assign(lab="Away"), plots=PLOTS)
        held_back = run.samples.query("verdict == 'not_assessed'")
        assert share(run.samples, "rejected") <= 0.08
        assert len(held_back) > 20
        assert held_back["reason"].str.contains("rests on δ2H and δ18O").all()
        assert run.shipments.query("verdict == 'not_assessed'")["action"].str.startswith("inspect").all()

    def test_cellulose_against_a_reference_of_unknown_material_is_held_back_too(self, cube, spread):
        found = screen(cube, as_cellulose(spread[0]).assign(material="cellulose"), plots=spread[1])
        assert share(found, "rejected") <= 0.06 < 0.3 < share(found, "not_assessed")

    def test_the_same_stated_material_or_comparable_labs_lift_that(self, wood_cube, study):
        false = study.trees(*NORTH, 40, claim="away", lab="Away").drop(columns=[*ELEMENTS, "d34S"])
        found = screen_each(wood_cube, {"silent": false, "stated": false.assign(material="whole wood")})
        assert share(found["silent"], "rejected") == 0
        assert share(found["stated"], "rejected") == (found["stated"]["p_value"] <= 0.05).mean() > 0.5
        assert share(screen(wood_cube, false, comparable_labs=True), "rejected") > 0.5


class TestBridges:
    def test_a_noisy_bridge_between_materials_keeps_false_alarms_at_alpha(self, wood_cube, study, spread):
        trees, plots = spread
        pieces = study.trees(*HOME, 30, seed=3)[["sample_id", *ISOTOPES]]
        bridge = pd.concat([pieces.assign(material="wood"), as_cellulose(pieces, 1).assign(material="cellulose")])
        samples = pd.concat([trees, study.trees(*NORTH, 40, claim="away")], ignore_index=True)
        run = timbercube.screen(
            wood_cube, as_cellulose(samples).assign(material="cellulose"), plots=plots, bridge=bridge
        )
        assert set(run.samples["analytes_used"]) == {len(KEPT)}
        assert share(run.samples[:200], "not_rejected") >= 0.93
        assert share(run.samples[200:], "rejected") >= 0.85
        recorded = {each["analyte"]: each for each in run.record.details["bridge"]}
        assert recorded["d18O"]["shift"] == pytest.approx(4, abs=3 * recorded["d18O"]["error"])

    def test_a_bridge_between_labs_brings_their_elements_back(self, wood_cube, study):
        def away(trees):
            return trees.assign(lab="Away", d2H=trees["d2H"] - 20, **{name: trees[name] * 3 for name in ELEMENTS})

        pieces, trees = study.trees(*HOME, 8, seed=3, lab="Home"), study.trees(*NORTH, 20, claim=["north", "away"] * 10)
        bridged = screen(wood_cube, away(trees), bridge=pd.concat([pieces, away(pieces)]))
        np.testing.assert_allclose(bridged["p_value"], screen(wood_cube, trees)["p_value"], rtol=0.01)

    @pytest.mark.parametrize(("labs", "message"), [(["A", "B"], "on the scale of Home"), (["A", "a"], "in two ways")])
    def test_a_bridge_that_cannot_apply_is_refused(self, wood_cube, study, labs, message):
        pieces = study.trees(*HOME, 5)
        with pytest.raises(InputError, match=message):
            screen(wood_cube, pieces, bridge=pd.concat([pieces.assign(lab=lab) for lab in labs]))

    def test_real_wood_is_not_rejected_on_an_analyte_that_says_nothing_of_place(self, shared):
        pieces = pd.read_csv(shared / "data/chemistry/amazon_cellulose.csv", dtype={"sample_id": str})
        pieces = pieces[["sample_id", "lon", "lat"]].assign(genus="Amazon", d13C=pieces["d13C_wood"])
        held_out = pieces["lon"].round().rank(method="dense") % 4 == 0
        cube, honest = timbercube.build(pieces[~held_out], resolution=1, reach_km=600), pieces[held_out]
        claims = honest.drop(columns=["lon", "lat"]).assign(claim=honest["sample_id"])
        found = screen(cube, claims, plots=honest[["lon", "lat"]].assign(plot_id=honest["sample_id"]))
        assert share(found, "rejected") == 0 < share(found, "not_rejected")


def test_a_code_for_a_missing_value_reads_as_an_empty_cell(cube, study):
    trees = study.trees(*HOME, 10, claim="home")
    tables = {"empty": trees.assign(Sr=np.nan, d18O=np.nan), "coded": trees.assign(Sr=99999, d18O=-999)}
    found = screen_each(cube, tables | {"real": trees.assign(d2H=-99.9)})
    assert found["coded"]["verdict"].tolist() == found["empty"]["verdict"].tolist()
    np.testing.assert_allclose(found["coded"]["p_value"], found["empty"]["p_value"], rtol=1e-4)
    assert found["coded"]["reason"].str.contains("Sr is 99999.* code for a missing value").all()
    assert set(found["real"]["analytes_used"]) == {len(KEPT)}


@pytest.mark.parametrize("error", ["three times", "ten times", "swapped"])
def test_a_gross_error_is_set_aside_and_flagged_and_clears_no_false_claim(cube, spread, error):
    trees, plots = spread
    rng, factors = np.random.default_rng(0), np.ones((len(trees), len(ELEMENTS)))
    size = {"three times": 3, "ten times": 10, "swapped": 1}[error]
    factors[range(len(trees)), rng.integers(len(ELEMENTS), size=len(trees))] = size ** rng.choice([1.0, -1], len(trees))
    wrong = trees.assign(**(trees[ELEMENTS] * factors))
    wrong = wrong.rename(columns={"Cl": "Sr", "Sr": "Cl"}) if error == "swapped" else wrong
    tables = {"wrong": wrong, "honest": trees, "false": wrong.assign(claim="away"), "plain": trees.assign(claim="away")}
    found = screen_each(cube, tables, plots=plots)
    again = {name: each["flags"].str.contains("measured again").mean() for name, each in found.items()}
    assert share(found["wrong"], "not_rejected") >= 0.87
    assert again["honest"] <= 0.02 < again["wrong"]
    assert unflagged_passes(found["false"]) <= unflagged_passes(found["plain"]) + 0.05


def test_two_elements_that_changed_places_are_named_and_tested_the_other_way_round(cube, spread):
    trees, plots = spread
    tables = {"clean": trees, "swapped": trees.rename(columns={"Rb": "Sr", "Sr": "Rb"})}
    found = screen_each(cube, tables, plots=plots)
    undone = found["swapped"]["reason"].str.contains("Rb and Sr seem to have changed places").to_numpy()
    assert undone.any()
    np.testing.assert_allclose(*(each["evidence"].to_numpy()[undone] for each in found.values()), atol=1e-3)


@pytest.mark.parametrize(
    ("names", "factor"), [(ELEMENTS, 0.1), (ELEMENTS, 0.2), (ELEMENTS, 5), (ELEMENTS, 10), (["Ca", "Rb"], 0.1)]
)
def test_a_wrong_dilution_factor_accuses_nobody_and_clears_no_false_claim(cube, spread, names, factor):
    trees, plots = spread
    diluted = trees.assign(**(trees[names] * factor))
    tables = {"honest": diluted, "false": diluted.assign(claim="away"), "plainly false": trees.assign(claim="away")}
    found = screen_each(cube, tables, plots=plots)
    assert share(found["honest"], "rejected") <= 0.1
    assert (found["honest"]["flags"] + found["honest"]["reason"]).str.contains(
        "dilution|Check the unit|aside"
    ).mean() > 0.3
    assert unflagged_passes(found["false"]) <= unflagged_passes(found["plainly false"])


def test_an_isotope_ratio_of_zero_may_be_an_empty_cell_so_no_rejection_rests_on_it(study, spread):
    """δ18O is shifted, so that 0 is an unusual value but a possible one, as it is for δ15N or δ34S."""
    trees, plots = spread
    birch = study.reference.query("genus == 'Betula'")
    shift = birch["d18O"].min() - 2
    cube = timbercube.build(birch.assign(d18O=birch["d18O"] - shift), study.folder / "low.zarr", resolution=1)
    found = screen_each(cube, {"zero": trees.assign(d18O=0), "measured": trees.assign(d18O=0.01)}, plots=plots)
    assert share(found["zero"], "rejected") <= 0.07
    assert unflagged_passes(found["measured"]) < 0.5 < share(found["measured"], "not_rejected")
    held_back = found["zero"].query("verdict == 'not_assessed' and p_value <= 0.05")
    assert held_back["reason"].str.contains("The 0 given for δ18O may mean no value").mean() > 0.95


class TestDrift:
    @pytest.mark.parametrize(
        ("change", "analytes"),
        [
            (lambda t: {"d34S": t["d34S"] + 7}, ["d34S"]),
            (lambda t: {"Rb": t["Rb"] * 3, "Sr": t["Sr"] * 3}, ["Rb", "Sr"]),
        ],
    )
    def test_rejections_that_rest_on_a_drifting_analyte_are_not_assessed(self, cube, study, spread, change, analytes):
        liars = study.trees(*NORTH, count=5, claim="away", supplier="Liar")
        batch = pd.concat([spread[0].assign(supplier=[f"S{row % 20}" for row in range(200)]), liars], ignore_index=True)
        run = timbercube.screen(cube, batch.assign(**change(batch)), plots=spread[1])
        honest = run.samples[:200]
        assert run.record.details["drifting"] == {"": analytes}
        assert share(honest, "rejected") < 0.08 < share(honest, "not_assessed")
        assert honest.query("verdict == 'not_assessed'")["reason"].str.contains("off their claims on").all()
        assert share(run.samples[200:], "rejected") >= 0.8

    @pytest.mark.parametrize("source", [NORTH, (36, 53), HOME])
    def test_suppliers_that_launder_wood_from_one_area_keep_their_verdicts(self, cube, study, source):
        ring = study.trees(*source, count=30, claim="away", supplier=[f"S{row % 10}" for row in range(30)])
        run = timbercube.screen(cube, ring, plots=PLOTS)
        assert run.record.details["drifting"] == {}
        assert share(run.samples, "rejected") >= 0.9 * (run.samples["p_value"] <= 0.05).mean() > 0.3


def test_locate_names_no_country_from_an_analyte_that_says_nothing_of_place(study, tmp_path):
    birch = study.reference.query("genus == 'Betula'").drop(
        columns=[name for name in KEPT if name not in ("d2H", "Cl")]
    )
    cube = timbercube.build(
        birch.assign(Cl=np.random.default_rng(0).permutation(birch["Cl"])), tmp_path / "c", resolution=1
    )
    trees = study.trees(*HOME, 2)[["sample_id", "genus", "d2H", "Cl"]]
    found = timbercube.locate(cube, trees.assign(d2H=[np.nan, -90])).locations
    assert (found["country"].fillna("") != "").tolist() == [False, True]
    assert "None of its analytes varies with place" in found["reason"][0]


def test_a_shipment_without_a_sample_is_not_assessed_and_has_no_fault(cube, study):
    manifest = pd.DataFrame({"shipment_id": ["A", "B"], "genus": "Betula", "claim": "home"})
    run = timbercube.screen(cube, study.trees(*HOME, shipment_id="A"), plots=PLOTS, manifest=manifest)
    unsampled = run.shipments.set_index("shipment_id").loc["B"]
    assert unsampled["verdict"] == "not_assessed"
    assert "corrected file" not in unsampled["action"]
