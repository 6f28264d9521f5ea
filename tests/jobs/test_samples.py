"""A data fault neither accuses a shipment nor protects it."""

import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import KEPT, plots_at

HOME, AWAY = (27.1, 66.6), (19.1, 51.1)
PLOTS = plots_at(home=HOME, away=AWAY)
ELEMENTS = KEPT[3:]


def screen(cube, samples, **options):
    return timbercube.screen(cube, samples, plots=PLOTS, **options).samples


@pytest.mark.parametrize(("analyte", "factor"), [("Sr", 1000), ("Pb", 0.001), ("d2H", -1)])
def test_one_implausible_value_is_flagged_and_neither_stops_a_pass_nor_accuses(cube, study, analyte, factor):
    samples = study.trees(*HOME, count=40, claim=["home", "away"] * 20)
    run = timbercube.screen(cube, samples.assign(**{analyte: samples[analyte] * factor}), plots=PLOTS)
    passed, failed = (run.samples.query(f"p_value {side} 0.05") for side in (">", "<="))
    named = f"{analyte.replace('d2H', 'δ2H')} is .* reference runs from"
    assert (set(passed["verdict"]), set(failed["verdict"])) == ({"not_rejected"}, {"not_assessed"})
    assert passed["flags"].str.contains(f"{named}.* measured again").all()
    assert failed["reason"].str.contains(named).all()
    assert (passed["claim"] == "home").sum() >= 18 <= (failed["claim"] == "away").sum()
    assert run.shipments["action"].str.endswith("request a corrected file").all()


def test_a_sheet_in_other_units_is_not_assessed_and_the_rest_is_still_tested(cube, study):
    samples = study.trees(*HOME, count=40, claim=["home", "away"] * 20)
    found = screen(cube, samples.assign(**(samples[ELEMENTS] * 1e-4)))
    assert (found["verdict"] == "not_assessed").all()
    assert found["reason"].str.contains("Cl is .* reference runs from").all()
    assert found["p_value"][1::2].median() < 0.02 < found["p_value"][::2].median()


def test_wood_that_is_merely_from_far_away_is_rejected(cube, study):
    found = screen(cube, study.trees(70, 62, count=30, claim="away"))
    assert (found["verdict"] == "rejected").all()


def test_stated_units_are_converted_to_the_cubes(cube, study):
    samples = study.trees(*HOME, count=5, claim="home")
    converted = samples.assign(Ca=samples["Ca"] / 1e4, Pb=samples["Pb"] * 1e3).rename(
        columns={"Ca": "Ca %", "Pb": "Pb [ppb]"}
    )
    np.testing.assert_allclose(screen(cube, converted)["p_value"], screen(cube, samples)["p_value"], rtol=1e-3)


def test_another_labs_elements_are_left_out_unless_declared_comparable(cube, study):
    samples = study.trees(*HOME, count=3, claim="home", lab=["SIMULATED", "Elsewhere", ""])
    found = screen(cube, samples)
    assert found["analytes_used"].tolist() == [8, 3, 8]
    assert "the lab Elsewhere is not the reference's" in found["reason"][1]
    assert screen(cube, samples, comparable_labs=True)["analytes_used"].tolist() == [8, 8, 8]


def test_an_unknown_or_missing_genus_is_not_assessed(cube, study):
    found = screen(cube, study.trees(70, 62, count=3, claim="away").assign(genus=["Larix", "", "betula pendula"]))
    assert found["verdict"].tolist() == ["not_assessed", "not_assessed", "rejected"]
    assert "no map for the genus Larix" in found["reason"][0]
    assert "No genus" in found["reason"][1]


class TestReplicates:
    def test_repeats_that_agree_are_averaged_and_count_once(self, cube, study):
        tree = study.trees(*HOME, claim="home")
        repeats = pd.concat([tree.assign(Sr=tree["Sr"] * factor, replicate=factor) for factor in (0.95, 1.05)])
        run = timbercube.screen(cube, repeats, plots=PLOTS)
        assert run.samples["p_value"].tolist() == pytest.approx([screen(cube, tree)["p_value"][0]] * 2, rel=1e-3)
        assert "mean of 2 replicates" in run.samples["reason"][1]
        assert run.shipments["samples"].tolist() == [1]

    @pytest.mark.parametrize(
        ("columns", "words"), [({"replicate": [1, 2]}, "differ more"), ({}, "Other rows have this")]
    )
    def test_other_rows_that_share_an_id_are_tested_apart(self, cube, study, columns, words):
        trees = study.trees(*np.transpose([HOME, AWAY]), claim="away", **columns).assign(sample_id="S")
        found = screen(cube, trees)
        assert found["verdict"].tolist() == ["rejected", "not_rejected"]
        assert found["reason"].str.contains(words).all()
