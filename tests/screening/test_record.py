"""A shipment's verdict rests on all that is known of it, however its files arrived."""

import shutil
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import timbercube
from tests.fixtures.study import KEPT, plots_at
from timbercube.errors import InputError
from timbercube.screening.record.history import RunHistory

LAPLAND, POLAND, LATVIA = (27.1, 66.6), (19.1, 51.1), (25.6, 57.1)
PLOTS = plots_at(north=LAPLAND, south=POLAND, middle=LATVIA)
ISOTOPES, ELEMENTS = KEPT[:3], KEPT[3:]


@pytest.fixture
def year(cube, tmp_path):
    """Screens one batch after another into one folder of history."""
    numbers = count(1)

    def screen(samples=None, plots=PLOTS, on=cube, **options):
        folder = tmp_path / "runs"
        return timbercube.screen(on, samples, folder / f"week-{next(numbers)}", plots=plots, history=folder, **options)

    return screen


@pytest.fixture
def fraud(study):
    """Three boards from Lapland that claim Poland."""
    return study.trees(*LAPLAND, count=3, shipment_id="LOT-1", supplier="Ash", claim="south")


def only(run):
    (shipment,) = run.shipments.itertuples()
    return shipment


def test_however_samples_are_split_by_board_or_analyte_the_last_verdict_is_that_of_one_run(study, cube):
    @settings(max_examples=4, phases=[Phase.generate])
    @given(st.lists(st.integers(0, 2), min_size=12, max_size=12), st.integers(0, 100))
    def check(weeks, seed):
        lon, lat = study.anywhere(2, seed)
        boards = study.trees(
            lon[[0, 0, 0, 1, 1, 1]], lat[[0, 0, 0, 1, 1, 1]], seed=seed, shipment_id=list("AAABBB"), claim="p"
        )
        boards, plots, latest = boards.astype({"Pb": object}), plots_at(p=(lon[0], lat[0])), {}
        boards.loc[1, "Pb"] = "<5"
        with tempfile.TemporaryDirectory() as folder:
            for week in sorted(set(weeks)):
                sheet, due = boards.copy(), np.reshape(weeks, (6, 2)) == week
                sheet.loc[~due[:, 0], ISOTOPES], sheet.loc[~due[:, 1], ELEMENTS] = np.nan, np.nan
                run = timbercube.screen(
                    cube, sheet[due.any(axis=1)], Path(folder, str(week)), plots=plots, history=folder
                )
                latest |= {each.shipment_id: each for each in run.shipments.itertuples()}
        for whole in timbercube.screen(cube, boards, plots=plots).shipments.itertuples():
            found = latest[whole.shipment_id]
            assert (found.verdict, found.samples) == (whole.verdict, whole.samples)
            assert found.p_value == pytest.approx(whole.p_value, rel=0.01, abs=1e-6)

    check()


def test_a_late_board_needs_no_plot_file_and_cannot_hide_a_rejection(year, fraud, study):
    year(fraud[:2])
    run = year(study.trees(*POLAND, seed=4, shipment_id="lot-1", claim="south"), plots=None)
    found = only(run)
    assert (found.verdict, found.samples, found.supplier, found.earlier_verdict) == ("rejected", 3, "Ash", "rejected")
    assert run.samples["sample_id"].tolist() == ["T4-0"]
    assert run.earlier_samples[["sample_id", "run"]].values.tolist() == [["T0-0", "week-1"], ["T0-1", "week-1"]]


def test_results_that_follow_the_paperwork_take_its_claim_genus_and_plots(year, fraud):
    paperwork = fraud[["shipment_id", "supplier", "genus", "claim"]][:1].assign(volume=40)
    assert only(year(manifest=paperwork)).action == "not sampled"
    found = only(year(fraud.drop(columns=["supplier", "genus", "claim"]), plots=None))
    assert (found.verdict, found.samples, found.volume) == ("rejected", 3, 40)
    assert only(year(manifest=paperwork))[1:4] == found[1:4]


@pytest.mark.parametrize(
    ("refile", "change"),
    [
        (lambda boards: {"samples": boards, "plots": plots_at(south=LAPLAND)}, "plot"),
        (lambda boards: {"samples": boards.assign(claim="north")}, "claim"),
        (lambda boards: {"manifest": boards[["shipment_id"]][:1].assign(claim="north")}, "claim"),
        (lambda boards: {"plots": plots_at(south=LAPLAND), "again": True}, "plot"),
    ],
)
def test_a_refiled_claim_is_flagged_and_its_supplier_keeps_the_p_value(year, fraud, refile, change):
    before = year(fraud).suppliers["p_value"][0]
    refiled = year(**refile(fraud))
    for run in (refiled, year(again=True, plots=None)):
        found, (supplier,) = only(run), run.suppliers.itertuples()
        assert (found.verdict, found.earlier_verdict, found.action) == (
            "not_rejected",
            "rejected",
            "check the paperwork",
        )
        assert 'rejected in the earlier run "week-1"' in found.flags
        assert (supplier.p_value, supplier.changed_after_rejection) == (pytest.approx(before), 1)
        assert set(run.changes["what"]) == {change, "verdict"}
        assert set(run.changes[["verdict_before", "run"]].itertuples(index=False)) == {("rejected", "week-2")}


def test_a_corrected_value_replaces_the_first_and_is_kept_as_a_change(year, cube, study):
    board = study.trees(*POLAND, shipment_id="A", claim="south").assign(Sr=3.5)
    year(board.assign(Sr="3,5,0", Rb=90.0))
    run = year(board)
    assert only(run).p_value == pytest.approx(only(timbercube.screen(cube, board, plots=PLOTS)).p_value, rel=1e-3)
    assert "corrected file" not in only(run).action
    assert run.changes.query("what == 'value'")[["sample_id", "before"]].values.tolist() == [["T0-0", "Rb 90"]]


def test_taking_a_run_out_of_the_history_takes_back_what_it_brought(year, study, cube):
    boards = study.trees(*POLAND, count=3, shipment_id="A", claim="south")
    year(boards[:1])
    mistake = year(boards[:1].assign(Sr=40.0), plots=plots_at(south=(19.2, 51.1)))
    year(boards[1:2], plots=None)
    shutil.rmtree(mistake.url)
    run, whole = year(boards[2:], plots=None), timbercube.screen(cube, boards, plots=PLOTS)
    assert only(run).p_value == pytest.approx(only(whole).p_value, rel=1e-3)
    assert "lacks runs" in run.record.notes[-1]


def test_a_run_that_is_written_again_counts_once_and_its_changes_come_last(cube, fraud, tmp_path):
    def screen(name, boards):
        return timbercube.screen(cube, boards, tmp_path / name, plots=PLOTS, history=tmp_path, overwrite=True)

    screen("april", fraud[:1])
    screen("may", fraud[:1].assign(claim="north"))
    assert "counts as the newest" in screen("april", fraud[:1]).record.notes[-1]
    run = screen("june", fraud[1:])
    assert (only(run).samples, run.record.notes) == (3, [])
    assert run.changes.query("what == 'claim'")["run"].tolist() == ["may", "april"]


def test_a_broken_plot_that_is_sent_again_is_no_change(year, fraud):
    year(fraud, plots=plots_at(south=None))
    assert year(fraud, plots=plots_at(south=None)).changes.empty
    assert year(fraud).changes.query("what == 'plot'")["before"].tolist() == ["south: no outline"]


def test_a_rejection_stays_with_the_first_supplier_and_a_new_one_is_tested_on_its_own_claim(year, fraud):
    year(fraud)
    suppliers = year(fraud.assign(supplier="Elm", claim="north")).suppliers.set_index("supplier")
    assert suppliers["p_value"]["Ash"] < 0.05 < suppliers["p_value"]["Elm"]
    assert suppliers["changed_after_rejection"].tolist() == [1, 1]


class TestWhichShipmentsAreTheSame:
    @pytest.fixture
    def later(self, study):
        return study.trees(*POLAND, seed=4, shipment_id="LOT-1", supplier="Ash", claim="south")

    def test_another_suppliers_lot_is_left_alone(self, year, fraud, later):
        year(fraud)
        found = only(year(later.assign(supplier="Elm")))
        assert (found.samples, found.earlier_verdict) == (1, "")
        assert "was rejected" not in found.flags
        assert found.flags.startswith("The ground of plot south")

    @pytest.mark.parametrize("other", [{"reference": "DDS-2"}, {"date": "2026-12-01"}, {"claim": "middle"}])
    def test_a_rejected_id_that_returns_as_another_shipment_is_flagged(self, year, fraud, later, other):
        paperwork = {"reference": "DDS-1", "date": "2026-03-01"}
        year(fraud, manifest=pd.DataFrame([{"shipment_id": "LOT-1"} | paperwork]))
        manifest = pd.DataFrame([{"shipment_id": "LOT-1", "claim": "south"} | other])
        found = only(year(later.drop(columns="claim"), manifest=manifest))
        assert (found.samples, found.earlier_verdict) == (1, "")
        assert "with this id from this supplier was rejected" in found.flags

    def test_an_id_that_fits_several_shipments_joins_none_until_its_supplier_is_named(self, year, later):
        listed = pd.DataFrame([{"shipment_id": "LOT-1", "genus": "Betula"}])
        year(manifest=listed.assign(supplier="Ash", claim="south"))
        year(manifest=listed.assign(supplier="Elm", claim="north"))
        found = only(year(later.drop(columns=["supplier", "claim"])))
        assert (found.verdict, found.supplier) == ("not_assessed", "")
        assert "Several shipments on record have this id" in found.flags
        year(later.drop(columns="claim"))
        queue = year(again=True).shipments
        assert dict(queue[["supplier", "samples"]].values) == {"Ash": 1, "Elm": 0}
        assert not queue["flags"].str.contains("Several").any()

    def test_a_manifests_row_joins_the_shipment_of_its_id_that_claims_its_ground(self, year, later, study):
        year(later)
        year(study.trees(*LAPLAND, count=2, seed=5, shipment_id="LOT-1", supplier="Ash", claim="north"))
        found = only(year(manifest=later[["shipment_id", "supplier", "claim"]]))
        assert (found.verdict, found.samples, found.flags) == ("not_rejected", 1, "")

    def test_a_listed_sample_number_on_other_ground_is_another_sample(self, year, later):
        year(later.drop(columns="shipment_id"))
        assert only(year(manifest=later[["sample_id", "genus"]].assign(claim="north"))).action == "not sampled"

    def test_a_shipment_that_gains_a_statement_is_the_same(self, year, fraud):
        listed = pd.DataFrame({"shipment_id": "LOT-1", "reference": ["DDS-1", "DDS-2"]})
        year(fraud, manifest=listed[:1])
        assert only(year(manifest=listed)).verdict == "rejected"

    def test_a_renamed_plot_is_the_same_ground(self, year, fraud, later):
        year(fraud)
        assert only(year(later.assign(claim="renamed"), plots=plots_at(renamed=POLAND))).samples == 4

    def test_undated_shipments_of_runs_half_a_year_apart_differ(self, year, fraud, later):
        record = Path(year(fraud).url, "run.json")
        today = timbercube.Run(record.parent).record.finished[:4]
        record.write_text(record.read_text().replace(f'"finished": "{today}', f'"finished": "{int(today) - 1}'))
        assert only(year(later)).samples == 1

    def test_a_sheet_that_comes_again_with_its_shipments_reuses_no_certificate(self, year, fraud):
        assert len(year(fraud.drop(columns="shipment_id")).shipments) == 3
        run = year(fraud)
        assert (only(run).samples, only(run).earlier_verdict) == (3, "rejected")
        assert not run.samples["flags"].str.contains("identical").any()
        assert run.suppliers[["shipments", "earlier_shipments"]].values.tolist() == [[1, 0]]

    def test_another_suppliers_plot_of_the_same_id_does_not_move_a_claim(self, year, later, study):
        year(later)
        theirs = study.trees(*LAPLAND, seed=5, shipment_id="B", supplier="Elm", claim="south")
        run = year(pd.concat([later.assign(sample_id="late"), theirs]), plots=plots_at(south=LAPLAND))
        assert run.shipments["verdict"].tolist() == ["not_rejected"] * 2


def test_an_earlier_value_keeps_its_lab_and_bridge(year, study, tmp_path):
    home = timbercube.build(
        study.reference.query("genus == 'Betula'").assign(lab="Home"), tmp_path / "home.zarr", resolution=1
    )
    pieces = study.trees(*study.anywhere(12), seed=2)
    away = pieces.assign(lab="Away", **pieces[ELEMENTS] * np.random.default_rng(0).normal(3, 0.02, (12, 5)))
    bridge, board = pd.concat([pieces.assign(lab="Home"), away]), study.trees(*POLAND, shipment_id="A", claim="south")
    year(board.drop(columns=ISOTOPES).assign(**board[ELEMENTS] * 3), on=home, lab="Away", bridge=bridge)
    (sample,) = year(board.drop(columns=ELEMENTS), on=home, lab="Home").samples.itertuples()
    assert sample.analytes_used == len(KEPT)
    assert sample.p_value == pytest.approx(timbercube.screen(home, board, plots=PLOTS).samples["p_value"][0], abs=0.05)


def test_a_supplier_whose_claims_cannot_be_tested_rises_with_a_reason(year, study):
    honest = study.trees(*POLAND, count=4, shipment_id=list("abcd"), supplier="Elm", claim="south")
    evasive = study.trees(*LAPLAND, count=4, seed=1, shipment_id=list("wxyz"), supplier="Ash", claim="south;Portugal")
    first, second = year(pd.concat([honest, evasive])).suppliers.itertuples()
    assert (first.supplier, first.untestable, second.untestable, second.reason) == ("Ash", 4, 0, "")
    assert "4 of its 4 sampled shipments could not be tested" in first.reason


def test_screening_again_on_a_new_cube_says_which_verdicts_changed(year, study, tmp_path, cli):
    boards = study.trees(*LAPLAND, count=2, shipment_id=["A", "B"], claim=["south", "north"])
    year(boards)
    south = study.reference.query("genus == 'Betula' and lat < 58").rename(columns={"Sr": "Sr (ppb)"})
    new = timbercube.build(south.assign(**{"Sr (ppb)": south["Sr (ppb)"] * 1000}), tmp_path / "new.zarr", resolution=1)
    said = cli("screen", new.url, "--history", tmp_path / "runs", "--again", "--out", tmp_path / "again")
    assert "2 shipments on record, 1 verdicts changed" in said
    run = timbercube.Run(tmp_path / "again")
    assert run.changes[["shipment_id", "before", "after"]].values.tolist() == [["B", "not_rejected", "not_assessed"]]
    direct = timbercube.screen(new, boards.rename(columns={"Sr": "Sr (mg/kg)"}), plots=PLOTS).samples
    assert run.earlier_samples.sort_values("sample_id")["evidence"].tolist() == pytest.approx(
        direct["evidence"].tolist(), rel=1e-3, nan_ok=True
    )
    with pytest.raises(InputError, match="Add --history"):
        timbercube.screen(new, again=True)


def test_the_evidence_page_shows_the_record_even_after_the_sheet_has_grown(year, fraud, tmp_path):
    fraud[:2].to_csv(sheet := tmp_path / "lab.csv", index=False)
    year(sheet)
    fraud[2:].to_csv(sheet, index=False)
    run = year(sheet, plots=plots_at(south=LAPLAND))
    fraud.to_csv(sheet, index=False)
    page = timbercube.report(run, "LOT-1")
    assert all(words in page for words in ("week-1", "week-2", "T0-0", "T0-2", "ha at 51.1000, 19.1000"))


def test_a_history_may_go_on_without_a_damaged_run_and_flag_its_shipments(year, fraud, study, cube):
    class WithoutItsRuns(RunHistory):
        def run(self, key):
            return None

    first, late = year(fraud), study.trees(*POLAND, seed=4, shipment_id="LOT-1", claim="south")
    found = only(timbercube.screen(cube, late, plots=PLOTS, history=WithoutItsRuns({first.record.key: first})))
    assert (found.samples, found.earlier_verdict, found.action) == (1, "rejected", "check the paperwork")
    assert 'results in "week-1" are damaged' in found.flags


def test_samples_that_claim_nothing_are_not_assessed(year, study):
    assert only(year(study.trees(*POLAND), plots=None)).verdict == "not_assessed"
