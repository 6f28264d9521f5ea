import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import plots_at
from timbercube.inference.origin.shipments.choosing import chance_of_a_lie, choose, volume_weight

PLOTS = plots_at(north=(21.1, 67.1), border=(27.6, 57.1), far=(70.1, 52.1), broken=None)


def test_a_claim_that_a_test_could_expose_is_chosen_first(cube):
    claims = ["EE;LV;LT", "north", "border", "far", "north;broken", "", "north"]
    manifest = pd.DataFrame({"shipment_id": list("ABCDEFG"), "claim": claims, "genus": ["Betula"] * 6 + ["Tectona"]})
    found = timbercube.plan(cube, manifest, 2, plots=PLOTS, watch="RU,BY").plan
    assert found["shipment_id"][:3].tolist() == ["B", "C", "A"]
    assert found["chosen"].tolist() == [True, True] + [False] * 5
    reason = found.set_index("shipment_id")["reason"]
    assert "would also pass" in reason["A"]
    assert all("No test could reject" in reason[name] for name in "DEFG")
    assert "no map for the genus Tectona" in reason["G"]


def test_history_and_volume_break_a_tie_and_a_shipments_rows_count_once(study, cube, tmp_path, cli):
    lies = study.trees(19.1, 51.1, count=4, claim="north", supplier="Ash  AG", shipment_id=list("wxyz"))
    timbercube.screen(cube, lies, tmp_path / "may", plots=PLOTS)
    rows = "A,Betula,EE,Elm,10\nB,Betula,EE,ash ag,10\nC,Betula,EE,Oak,20\nC,Betula,EE,Oak,40\n"
    (tmp_path / "june.csv").write_text(f"shipment_id,genus,claim,supplier,volume\n{rows}")
    cli(
        "plan",
        cube.url,
        tmp_path / "june.csv",
        "--budget",
        1,
        "--history",
        tmp_path / "may",
        "--out",
        tmp_path / "plan",
    )
    found = pd.read_csv(tmp_path / "plan/plan.csv")
    assert found[["shipment_id", "chosen", "volume"]].values.tolist() == [
        ["B", True, 10],
        ["C", False, 60],
        ["A", False, 10],
    ]
    assert "4 of 4 tested shipments rejected" in found["reason"][0]


def test_a_fifth_is_drawn_at_random_from_all_that_could_be_rejected():
    worth, is_open = np.arange(100.0), np.arange(100) >= 10
    choices = [choose(worth, np.arange(100), is_open, 10, seed) for seed in (*range(300), 0)]
    assert all(np.flatnonzero(each.ranked).tolist() == list(range(92, 100)) for each in choices)
    assert all(each.drawn.sum() == 2 for each in choices)
    assert np.flatnonzero(np.any([each.drawn for each in choices], axis=0)).tolist() == list(range(10, 92))
    assert (choices[0].drawn == choices[-1].drawn).all()
    everything = choose(worth, np.zeros(100), is_open, 1000, 0)
    assert ((everything.ranked | everything.drawn) == is_open).all()


def test_the_chance_of_a_lie_follows_bayes_rule():
    from scipy.stats import binom

    liar, honest = 0.1 * binom.pmf(3, 8, 0.5 * 0.75 + 0.5 * 0.05), 0.9 * binom.pmf(3, 8, 0.02 * 0.75 + 0.98 * 0.05)
    expected = (0.5 * liar + 0.02 * honest) / (liar + honest)
    found = chance_of_a_lie(np.array([8, 0, 0]), np.array([3, 0, 0]), np.array([False, False, True]), 0.05)
    assert found == pytest.approx([expected, 0.068, 0.505], abs=1e-3)
    assert volume_weight(np.array([1, 100, 400, np.nan])).tolist() == pytest.approx([1 / 3, 1, 2, 1])


def test_the_draw_repeats_for_one_manifest_and_falls_on_other_rows_of_the_next(cube):
    def drawn(month):
        rows = {"shipment_id": [f"{month}-{row:03}" for row in range(100)], "volume": np.arange(100.0) + 1}
        found = timbercube.plan(cube, pd.DataFrame(rows).assign(genus="Betula", claim="EE"), 20, seed=7).plan
        return set(found.query("chosen_by == 'chance'")["volume"])

    assert drawn("may") == drawn("may") != drawn("june")


def test_the_seed_is_a_new_secret_that_a_repeated_command_keeps(cube, tmp_path):
    manifest = pd.DataFrame({"shipment_id": list("ABC"), "genus": "Betula", "claim": "EE"})
    first, again, other = (timbercube.plan(cube, manifest, 1, tmp_path / name).record for name in "aab")
    assert first == again
    assert first.options["seed"] != other.options["seed"]
    assert str(first.options["seed"]) not in (tmp_path / "a/report.html").read_text()


def test_no_test_is_spent_on_what_is_tested_or_could_not_be_rejected(study, cube, tmp_path):
    manifest = pd.DataFrame(
        {"shipment_id": list("ABCD"), "genus": "Betula", "claim": ["north", "north", "far", "north"]}
    )
    boards = study.trees(19.1, 51.1, count=2, shipment_id="A")
    timbercube.screen(cube, boards, tmp_path / "may", plots=PLOTS, manifest=manifest)
    found = timbercube.plan(cube, manifest, 4, history=tmp_path / "may").plan.set_index("shipment_id")
    assert found["chosen"].to_dict() == {"A": False, "B": True, "C": False, "D": True}
    assert found["reason"]["A"].startswith("It is already tested, and was rejected.")
    assert timbercube.plan(cube, manifest, 4).record.notes[0].startswith("No claim could be resolved")


def test_a_tested_sample_with_no_shipment_is_skipped_and_a_shipments_rows_make_one_claim(study, cube, tmp_path):
    board = study.trees(19.1, 51.1, claim="north")
    timbercube.screen(cube, board, tmp_path / "may", plots=PLOTS)
    claims = {"shipment_id": list("AAB"), "genus": "Betula", "claim": ["north", "border", "north;border"]}
    manifest = pd.concat([board[["sample_id", "genus", "claim"]], pd.DataFrame(claims)])
    found = timbercube.plan(cube, manifest, 3, plots=PLOTS, history=tmp_path / "may").plan.set_index("shipment_id")
    assert found["chosen"].to_dict() == {"A": True, "B": True, "T0-0": False}
    assert found["blind_spot"]["A"] == found["blind_spot"]["B"]
