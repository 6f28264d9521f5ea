"""Samples that add up, and passes that are worth little."""

import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import KEPT, plots_at
from timbercube.training.origin.simulated_files import WATCHED, country_codes

POLAND = 19.1, 51.1
STANDS, SIZE = 120, 5


def plots_of(**places):
    """For each name, plots `name0`, `name1` and so on at (longitudes, latitudes)."""
    return plots_at(
        **{f"{name}{n}": at for name, each in places.items() for n, at in enumerate(zip(*each, strict=True))}
    )


def screened_by_kind(cube, kinds, **options):
    """Screen several tables of samples at once. Shipments and samples come back with their table's name as `kind`."""
    table = pd.concat(kinds, names=["kind", None]).reset_index("kind").reset_index(drop=True)
    table["shipment_id"] = table["kind"] + "/" + table["shipment_id"].astype(str)
    # Copies of a sample would be flagged as a reused certificate.
    table["d2H"] += table["kind"].factorize()[0] * 1e-4
    run = timbercube.screen(cube, table.drop(columns="kind").assign(sample_id=table.index), **options)
    return (each.assign(kind=each["shipment_id"].str.split("/").str[0]) for each in (run.shipments, run.samples))


def shares(shipments, column, value):
    return (shipments[column] == value).groupby(shipments["kind"]).mean()


@pytest.fixture(scope="module")
def stands(study, cube):
    """Shipments of five samples from one stand each, with honest and false claims."""
    lon, lat = study.anywhere(STANDS, seed=3)
    stand, inward = np.repeat(range(STANDS), SIZE), np.where(lat > 57, -1, 1)
    plots = plots_of(own=(lon, lat), beside=(lon, lat + 0.6 * inward), near=(lon, lat + 3.5 * inward))
    plots["features"] += plots_at(broken=None)["features"]
    trees = study.trees(lon[stand], lat[stand], shipment_id=stand, claim=[f"own{n}" for n in stand], lab="simulated")
    false = trees.assign(claim=[f"near{n}" for n in stand])
    boards = trees.iloc[stand * SIZE].reset_index(drop=True)
    boards[KEPT] *= np.random.default_rng(0).normal(1, 0.002, (len(boards), len(KEPT)))
    foreign = study.trees(np.full(STANDS, 27), np.where(lat > 57, 48, 67), seed=1)
    one_false = trees.copy()
    one_false.loc[::SIZE, KEPT] = foreign[KEPT].to_numpy()
    kinds = {
        "honest": trees,
        "edge": trees.assign(claim=[f"own{n};beside{n}" for n in stand]),
        "one_log": boards,
        "false": false,
        "reversed": false[::-1],
        "with_a_broken_plot": false.assign(claim=false["claim"] + ";broken"),
        "one_false": one_false,
        "cellulose": trees.assign(lab="Away", d18O=trees["d18O"] + 2.5),
        "limits": trees.assign(Pb="<5", Rb="<30"),
    }
    return tuple(screened_by_kind(cube, kinds, plots=plots))


@pytest.mark.parametrize("kind", ["honest", "edge", "one_log", "cellulose", "limits"])
def test_honest_samples_do_not_add_up_to_an_accusation(stands, kind):
    assert shares(stands[0], "verdict", "rejected")[kind] <= 0.075


def test_pooling_misses_far_fewer_nearby_frauds_than_the_worst_sample_does(stands):
    shipments, samples = (table.query("kind == 'false'") for table in stands)
    worst_misses = (samples.groupby("shipment_id")["p_value"].min() * SIZE > 0.05).sum()
    assert (shipments["p_value"] > 0.05).sum() < 0.65 * worst_misses
    together = shipments.query("verdict == 'rejected' and rejected_samples == 0")
    assert set(together["reason"]) == {"No sample fails alone, but together its 5 samples do not fit the claim."}
    assert set(shipments.query("rejected_samples == 5")["verdict"]) == {"rejected"}


def test_one_false_ply_among_honest_ones_is_still_found(stands):
    assert shares(stands[0], "verdict", "rejected")["one_false"] > 0.7


def test_boards_of_one_log_say_what_one_board_does(stands):
    shipments, samples = (table.query("kind == 'one_log'").groupby("shipment_id")["p_value"].max() for table in stands)
    np.testing.assert_allclose(shipments, samples, rtol=0.2)
    assert np.median(shipments / samples) == pytest.approx(1, abs=0.02)


def test_the_order_of_the_rows_does_not_matter(stands):
    p_value = stands[0].sort_values("shipment_id").groupby("kind")["p_value"]
    np.testing.assert_allclose(p_value.get_group("reversed"), p_value.get_group("false"), rtol=0.01)


def test_a_broken_plot_keeps_pooled_evidence_from_accusing_but_not_from_an_inspection(stands):
    broken, false = (
        stands[0].query("kind == @kind").sort_values("shipment_id") for kind in ("with_a_broken_plot", "false")
    )
    assert "rejected" not in set(broken["verdict"])
    caught = broken[(false["verdict"] == "rejected").to_numpy()]
    assert set(caught["action"]) == {"inspect and request a corrected file"}


def test_a_shipment_of_hundreds_of_samples_and_two_genera_is_pooled(study, cube):
    def shipment(grown):
        trees = [
            study.trees(*grown, 150, genus, seed, shipment_id=0) for seed, genus in enumerate(["Betula", "Quercus"])
        ]
        return pd.concat(trees).assign(claim="Poland")

    shipments, _ = screened_by_kind(cube, {"honest": shipment(POLAND), "false": shipment((27.1, 62.1))})
    assert shares(shipments, "verdict", "rejected").to_dict() == {"honest": 0, "false": 1}


@pytest.fixture(scope="module")
def border(study, cube):
    """Shipments of one sample. Watched wood claims a plot outside the watched countries, and tries tricks."""
    places = np.array(study.anywhere(900, seed=4))
    is_watched = np.isin(country_codes(*places), WATCHED)
    inside, outside = places[:, is_watched][:, :200], places[:, ~is_watched][:, :200]

    def nearest(to):
        degrees = np.hypot(0.55 * (to[0, :, None] - outside[0]), to[1, :, None] - outside[1])
        return np.where(degrees > 0, degrees, np.inf).argmin(axis=1)

    own = pd.Series([f"plot{n}" for n in range(200)])
    honest, frauds = (
        study.trees(*grown, seed=seed, shipment_id=range(200), claim=own, lab="simulated")
        for seed, grown in enumerate([outside, inside])
    )
    kinds = {
        "honest": honest,
        "honest_two_plots": honest.assign(claim=own + ";" + own[nearest(outside)].to_numpy()),
        "frauds": frauds,
        "wide": frauds.assign(claim=own + ";FI;EE;LV;LT;PL;UA"),
        "decoy": frauds.assign(claim=own + ";" + own[nearest(inside)].to_numpy()),
        "thinned": frauds.assign(lab="Simulated Ltd"),
        "Latvia": frauds.assign(claim="Latvia"),
        "Poland": frauds.assign(claim="Poland"),
    }
    return tuple(screened_by_kind(cube, kinds, plots=plots_of(plot=outside), watch=WATCHED))


def test_plain_honest_wood_is_left_alone_and_plain_fraud_is_caught(border):
    left_alone, rejected = shares(border[0], "action", "none"), shares(border[0], "verdict", "rejected")
    assert min(left_alone["honest"], left_alone["honest_two_plots"]) >= 0.8
    assert rejected["honest"] <= 0.07 < 0.7 <= rejected["frauds"]


@pytest.mark.parametrize(
    ("trick", "most_ignored", "remedy"),
    [
        ("wide", 0.05, "Ask for the plots"),
        ("decoy", 0.3, "Ask for|Inspect it"),
        ("thinned", 0.05, "Confirm with the lab"),
    ],
)
def test_a_trick_that_gets_watched_wood_passed_gets_it_an_action_and_a_remedy(border, trick, most_ignored, remedy):
    passed = border[0].query("kind == @trick and verdict == 'not_rejected'")
    assert (passed["action"] == "none").sum() <= most_ignored * 200 < len(passed)
    assert passed.query("action != 'none'")["flags"].str.contains(remedy).mean() > 0.9


def test_what_was_left_out_reaches_the_shipments_reason_once(border):
    assert set(border[0].query("kind == 'thinned'")["reason"].str.count("lab Simulated Ltd is not")) == {1}


@pytest.mark.parametrize("kind", ["frauds", "thinned", "wide", "Latvia", "Poland"])
def test_the_blind_spot_is_the_share_of_watched_wood_that_really_passes(border, kind):
    shipments = border[0].query("kind == @kind")
    assert shipments["blind_spot"].mean() == pytest.approx((shipments["p_value"] > 0.05).mean(), abs=0.08)


def test_a_pass_says_its_blind_spot_in_words(border):
    found = border[0].query("kind == 'Latvia' and verdict == 'not_rejected'").iloc[0]
    origins = "Belarus and the mapped part of Russia"
    assert f"{found['blind_spot']:.0%} of Betula from {origins} would also pass this claim." in found["reason"]


def test_without_a_watch_list_the_blind_spot_is_of_the_rest_of_the_map(study, cube):
    lon, lat = study.anywhere(400)
    shipments = timbercube.screen(cube, study.trees(lon, lat, claim="Finland")).shipments.set_index("shipment_id")
    others = shipments.loc[[f"T0-{row}" for row in np.flatnonzero(country_codes(lon, lat) != "FI")]]
    assert others["blind_spot"].iloc[0] == pytest.approx((others["p_value"] > 0.05).mean(), abs=0.07)


def test_a_manifests_shipment_with_no_sample_comes_last_and_is_no_faulty_file(study, cube):
    manifest = pd.DataFrame({"shipment_id": ["waiting", "tested"], "claim": "plot", "volume": [40, 12.5]})
    manifest = manifest.assign(reference=["26PL1", "26PL2"], date="2026-03-14")
    samples = study.trees(*POLAND, count=2, shipment_id="tested")
    queue = timbercube.screen(cube, samples, manifest=manifest, plots=plots_at(plot=POLAND)).shipments
    assert queue[["shipment_id", "verdict", "action", "samples", "reference", "date", "volume"]].values.tolist() == [
        ["tested", "not_rejected", "none", 2, "26PL2", "2026-03-14", 12.5],
        ["waiting", "not_assessed", "not sampled", 0, "26PL1", "2026-03-14", 40],
    ]
