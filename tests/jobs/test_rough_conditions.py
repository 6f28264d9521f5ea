"""What is stated, printed and said stays within what is known."""

import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import KEPT, plots_at

LATVIA, RUSSIA, SLOVAKIA, LAPLAND = (25.1, 57.1), (36.1, 55.1), (19.1, 48.6), (27.1, 66.6)
PLOTS = plots_at(latvia=LATVIA, slovakia=SLOVAKIA, lapland=LAPLAND, broken=None)
ISOTOPES = KEPT[:3]


def with_error(trees, errors):
    """As a poor instrument reports them. `errors` are standard deviations, and the cells state two."""
    rng = np.random.default_rng(0)
    noisy = {name: trees[name] + error * rng.standard_normal(len(trees)) for name, error in errors.items()}
    return trees.assign(**{name: [f"{x:.2f} ± {2 * errors[name]}" for x in each] for name, each in noisy.items()})


@pytest.mark.parametrize("errors", [{"d2H": 25}, {"d2H": 15, "d18O": 2.5, "d34S": 4}])
def test_a_stated_uncertainty_protects_honest_wood_costs_power_and_hides_no_fraud_unflagged(study, cube, errors):
    trees = pd.concat([study.trees(*LATVIA, 100, claim="latvia"), study.trees(*RUSSIA, 100, seed=1, claim="latvia")])
    stated = with_error(trees, errors)
    bare = stated.assign(**{name: stated[name].str.split().str[0].astype(float) for name in errors})
    allowed, ignored = (timbercube.screen(cube, each, plots=PLOTS).samples for each in (stated, bare))
    assert (allowed["verdict"][:100] == "rejected").mean() <= 0.07
    assert allowed["reason"].str.contains("stated uncertainty").all()
    saved = (ignored["verdict"] == "rejected") & (allowed["verdict"] == "not_rejected")
    assert saved.any()
    assert allowed["flags"][saved].str.contains("only because of its stated uncertainty").all()
    blind = [timbercube.screen(cube, each[:1], plots=PLOTS).shipments["blind_spot"][0] for each in (bare, stated)]
    assert blind[0] < blind[1]


@pytest.mark.parametrize("wide", [ISOTOPES, KEPT[3:], KEPT])
def test_no_uncertainty_is_so_wide_that_it_makes_precise_honest_values_look_false(study, cube, wide):
    trees = study.trees(*LATVIA, 60, claim="latvia")
    stated = trees.assign(**{name: [f"{x:.4f} ± {30 * abs(x):.1e}" for x in trees[name]] for name in wide})
    found = timbercube.screen(cube, stated, plots=PLOTS).samples
    assert (found["verdict"] == "rejected").mean() <= 0.05
    assert found["reason"].str.contains("stated uncertainty exceeds the scatter").all()


def test_a_rejected_shipment_says_how_few_of_its_samples_fail(study, cube):
    lots = np.repeat(range(20), 5)
    trees = study.trees(*np.where(np.arange(100)[:, None] % 5, SLOVAKIA, LAPLAND).T, claim="slovakia", shipment_id=lots)
    found = timbercube.screen(cube, trees, plots=PLOTS).shipments.query(
        "verdict == 'rejected' and rejected_samples == 1"
    )
    assert len(found) > 0
    assert found["reason"].str.startswith("1 of its 5 samples fails alone. It does not fit").all()


def test_an_uncertainty_far_below_the_scatter_of_trees_changes_nothing(study, cube):
    trees = study.trees(*LATVIA, 10, claim="latvia").round(2)
    stated = trees.assign(d2H=[f"{value} ± 1" for value in trees["d2H"]])
    np.testing.assert_allclose(
        *(timbercube.screen(cube, each, plots=PLOTS).samples["p_value"] for each in (trees, stated))
    )


def test_no_p_value_is_printed_below_what_the_reference_can_show_and_the_queue_keeps_its_order(study, cube):
    run = timbercube.screen(cube, study.trees(*LAPLAND, 30, claim="slovakia"), plots=PLOTS)
    sites = cube.summary.loc["Betula", "sites"]
    for table in (run.samples, run.plots, run.shipments):
        assert table["p_value"].min() > 1 / (3 * sites)
    beyond = run.shipments[run.shipments["p_value"] == run.shipments["p_value"].min()]
    assert len(beyond) == run.samples["extrapolated"].sum() > 10
    assert beyond["evidence"].is_monotonic_increasing


def test_a_rejected_sample_that_looks_watched_gets_its_shipment_an_action(study, cube):
    lots = np.repeat(range(60), 5)
    trees = study.trees(*np.where(np.arange(300)[:, None] % 5, LATVIA, RUSSIA).T, claim="latvia", shipment_id=lots)
    run = timbercube.screen(cube, trees, plots=PLOTS, watch="RU,BY")
    holding = run.samples.query("verdict == 'rejected' and watch_probability > 0.5")["shipment_id"]
    found = run.shipments[run.shipments["shipment_id"].isin(holding)]
    assert "not_rejected" in set(found["verdict"])
    assert "none" not in set(found["action"])


def test_an_unassessed_shipment_states_its_cause_first_and_no_origin_is_named_on_values_in_doubt(study, cube):
    false = study.trees(*RUSSIA, 90, claim="slovakia", shipment_id=np.repeat(range(30), 3))
    false.loc[2:29:3, "claim"] = "broken"
    false.loc[30:, "genus"] = "Betula;Larix"
    run = timbercube.screen(cube, false, plots=PLOTS, watch="RU,BY")
    unassessed = run.shipments.query("verdict == 'not_assessed'")
    causes = r"(Sample \S+ )?(Plot broken .*cannot be tested|The cube has no map|Some of its values are in doubt)"
    assert len(unassessed) >= 20
    assert unassessed["reason"].str.match(causes).all()
    doubted = unassessed[unassessed["shipment_id"].astype(int) >= 10]
    assert not (doubted["reason"] + doubted["flags"]).str.contains("Russia|Belarus").any()
    assert doubted["action"].str.startswith("inspect").all()


def test_samples_that_share_no_origin_are_not_said_to_be_off_the_map(study, cube):
    mixed = study.trees(*np.transpose([LAPLAND, SLOVAKIA] * 3), shipment_id="A")
    found = timbercube.locate(cube, mixed, by="shipment").locations.iloc[0]
    assert not found["one_origin"]
    assert np.isnan(found["off_map"])
    assert "off the mapped ground" not in found["reason"]


def test_the_order_of_the_references_rows_changes_no_p_value(study):
    birch = study.reference.query("genus == 'Betula'")[["genus", "lon", "lat", *ISOTOPES]][:120].round(
        {"lon": 0, "lat": 0}
    )
    trees = study.trees(*LATVIA, 12, claim="latvia", shipment_id=np.repeat(range(4), 3))
    runs = [
        timbercube.screen(timbercube.build(rows, resolution=2), trees, plots=PLOTS)
        for rows in (birch, birch.sample(frac=1, random_state=0))
    ]
    for table in ("samples", "shipments"):
        pd.testing.assert_series_equal(*(getattr(run, table)["p_value"] for run in runs))
