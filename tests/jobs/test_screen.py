import json
from pathlib import Path

import dask
import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import timbercube
from tests.fixtures.study import KEPT, plots_at
from timbercube.errors import InputError
from timbercube.jobs import screen as job
from timbercube.runs import parts

LAPLAND, POLAND, KAZAKHSTAN = (27.1, 66.6), (19.1, 51.1), (70.1, 52.1)
PLOTS = plots_at(north=LAPLAND, south=POLAND, far=KAZAKHSTAN, broken=None)


@pytest.fixture(scope="module")
def northern(study, cube):
    """A tree from Lapland that fits there, and not in Poland."""
    trees = study.trees(*LAPLAND, count=20)
    run = timbercube.screen(cube, trees.assign(claim="south"), plots=PLOTS)
    return trees.iloc[[run.samples["p_value"].sort_values().index[5]]].reset_index(drop=True)


def claiming(tree, *claims):
    return tree.loc[[0] * len(claims)].assign(claim=claims, sample_id=[f"S{row}" for row in range(len(claims))])


def test_honest_claims_fail_at_about_alpha_and_most_lies_are_caught(screened, study):
    rows = screened.samples.merge(study.truth, on="shipment_id")
    assert rows["sample_id"].tolist() == study.samples["sample_id"].tolist()
    rejected = (rows["verdict"] == "rejected").groupby(rows["lies"]).mean()
    assert 0.01 < rejected[False] < 0.09
    assert rejected[True] > 0.6
    assert ((rows["p_value"] <= 0.05) == (rows["verdict"] == "rejected")).all()


@pytest.mark.parametrize(
    ("claim", "verdict", "has_p_value", "words"),
    [
        ("north", "not_rejected", True, "fits the claim"),
        ("south", "rejected", True, "δ2H is"),
        (" SOUTH ; north", "not_rejected", True, "fits the claim"),
        ("Finland", "not_rejected", True, "fits the claim"),
        ("LT;svk", "rejected", True, "It fits best near"),
        ("south;broken", "not_assessed", True, "Plot broken of plots cannot be tested"),
        ("south;far", "not_assessed", True, "beyond reach"),
        ("south;nowhere", "not_assessed", True, "The claim nowhere cannot be tested"),
        ("north;broken", "not_rejected", True, "cannot be tested"),
        ("Romania", "not_assessed", True, "Romania is only"),
        ("Kazakhstan", "not_assessed", False, "beyond reach"),
        ("", "not_assessed", False, "claims nothing"),
    ],
)
def test_a_claim_is_rejected_only_if_all_of_it_can_be(cube, northern, claim, verdict, has_p_value, words):
    found = timbercube.screen(cube, claiming(northern, claim), plots=PLOTS).samples.iloc[0]
    assert (found["verdict"], pd.notna(found["p_value"])) == (verdict, has_p_value)
    assert words in found["reason"]


def test_a_claims_p_value_is_its_best_plots_and_each_plot_has_a_row(cube, northern):
    run = timbercube.screen(cube, claiming(northern, "south;north;far;broken", "north", "Finland;north"), plots=PLOTS)
    first = run.plots.query("sample_id == 'S0'")
    assert first["plot_id"].tolist() == ["south", "north", "far", "broken"]
    assert first["verdict"].tolist() == ["rejected", "not_rejected", "not_assessed", "not_assessed"]
    assert run.samples["p_value"][0] == first["p_value"].max() == pytest.approx(run.samples["p_value"][1])
    assert run.samples.loc[0, ["best_plot", "plots_claimed", "share_fitting"]].tolist() == ["north", 4, 0.5]
    assert run.samples["covered"].tolist() == pytest.approx([0.5, 1, 0.9], abs=0.1)


def test_claim_probability_is_the_posterior_mass_of_the_claims_cells(cube, northern):
    shape = shapely.box(20.01, 64.01, 30.99, 67.99)
    run = timbercube.screen(cube, claiming(northern, "box", "box;north"), plots=plots_at(box=shape, north=LAPLAND))
    mass = float(run.posterior("S0").sel(x=slice(20, 31), y=slice(68, 64)).sum()) * (1 - run.samples["off_map"][0])
    assert run.samples["claim_probability"].tolist() == pytest.approx([mass, mass], rel=0.05)


def test_a_samples_numbers_do_not_depend_on_its_batch_the_blocks_or_the_workers(cube, study, monkeypatch):
    samples = study.trees(*study.anywhere(300), claim=["Latvia", "north;south", "LT;EE"] * 100)
    samples.loc[::7, "Sr"] = np.nan
    numbers = ["p_value", "evidence", "claim_probability", "off_map", "ruled_out", "share_fitting"]
    with dask.config.set(num_workers=3):
        whole = timbercube.screen(cube, samples, plots=PLOTS).samples[numbers]
    monkeypatch.setattr(parts, "MOST_ROWS_A_BLOCK", 3)
    with dask.config.set(num_workers=1):
        apart = timbercube.screen(cube, samples[:30][::-1], plots=PLOTS)
    assert apart.record.parts["samples"] == 10
    np.testing.assert_allclose(apart.samples[numbers][::-1], whole[:30], rtol=2e-3, atol=1e-5)


def test_false_alarms_hold_for_any_set_of_analytes(cube, study):
    lon, lat = study.anywhere(3000, seed=3)
    samples = study.trees(lon, lat, seed=3, claim=np.arange(3000).astype(str))
    samples.loc[:999, KEPT[2:]] = np.nan
    samples.loc[1000:1999, KEPT[:3]] = np.nan
    plots = geopandas.GeoDataFrame({"plot_id": samples["claim"]}, geometry=shapely.points(lon, lat), crs=4326)
    found = timbercube.screen(cube, samples, plots=plots).samples
    rates = (found["verdict"] == "rejected").groupby(np.arange(3000) // 1000).mean()
    assert rates.between(0.015, 0.085).all()
    assert found["analytes_used"][[0, 1000, 2000]].tolist() == [2, 5, 8]


def test_regions_add_to_the_countries_or_take_their_place(cube, northern):
    regions = plots_at(Concession=shapely.box(26, 66, 28, 67), Latvia=shapely.box(26, 66, 28, 67))
    run = timbercube.screen(cube, claiming(northern, "concession", "LV", "Lithuania"), regions=regions)
    assert run.samples["verdict"].tolist() == ["not_rejected", "not_rejected", "rejected"]


def test_a_province_named_like_a_country_does_not_hide_it(cube, northern):
    regions = plots_at(x=shapely.box(19, 51, 20, 52))
    regions["features"][0]["properties"] = {"name": "Finland", "country": "PL"}
    assert (
        timbercube.screen(cube, claiming(northern, "Finland"), regions=regions).samples["verdict"][0] == "not_rejected"
    )


class TestPlotFiles:
    @pytest.fixture
    def statements(self, tmp_path):
        for name, plots in {"A": {"1": LAPLAND, "2": LAPLAND}, "B": {"1": POLAND}}.items():
            (tmp_path / "plots").mkdir(exist_ok=True)
            (tmp_path / f"plots/{name}.geojson").write_text(json.dumps(plots_at(**plots)))
        return tmp_path / "plots"

    @pytest.mark.parametrize(
        ("shipment", "claim", "verdict", "plots"),
        [
            ("A", "", "not_rejected", ["A.geojson 1", "A.geojson 2"]),
            ("B", "", "rejected", ["B.geojson 1"]),
            ("A", "1", "not_rejected", ["A.geojson 1"]),
            ("B", "1", "rejected", ["B.geojson 1"]),
            ("C", "b.geojson", "rejected", ["B.geojson 1"]),
            ("C", "plots/B.geojson", "rejected", ["B.geojson 1"]),
            ("C", "A:1;B", "not_rejected", ["A.geojson 1", "B.geojson 1"]),
            ("C", "2", "not_rejected", ["A.geojson 2"]),
            ("C", "1", "not_assessed", [" 1"]),
        ],
    )
    def test_plot_ids_belong_to_their_file(self, cube, northern, statements, shipment, claim, verdict, plots):
        run = timbercube.screen(cube, claiming(northern, claim).assign(shipment_id=shipment), plots=statements)
        assert run.samples["verdict"][0] == verdict
        assert (run.plots["file"] + " " + run.plots["plot_id"]).tolist() == plots

    def test_a_shipment_is_never_tested_on_another_shipments_plot(self, cube, northern, statements):
        run = timbercube.screen(cube, claiming(northern, "2", "2").assign(shipment_id=["A", "B"]), plots=statements)
        assert run.samples["verdict"].tolist() == ["not_rejected", "not_assessed"]
        assert "another shipment" in run.samples["reason"][1]

    def test_files_of_one_name_stay_apart(self, cube, northern, tmp_path):
        for folder, place in {"A": LAPLAND, "B": POLAND}.items():
            (tmp_path / folder).mkdir()
            (tmp_path / folder / "plots.geojson").write_text(json.dumps(plots_at(**{"1": place})))
        samples = claiming(northern, "A/plots.geojson", "", "plots.geojson").assign(shipment_id=["X", "B", "Y"])
        run = timbercube.screen(cube, samples, plots=[tmp_path / "A", tmp_path / "B"])
        assert run.samples["verdict"].tolist() == ["not_rejected", "rejected", "not_assessed"]

    def test_sheets_without_claims_join_their_plots_through_a_manifest(self, cube, northern, statements, tmp_path, cli):
        (tmp_path / "sheets").mkdir()
        for name in ("S1", "S2"):
            northern[KEPT].assign(sample_id="1").to_csv(tmp_path / f"sheets/{name}.csv", index=False)
        (tmp_path / "sheets/S3.csv").write_bytes(b"\xff\xfe\x00")
        (tmp_path / "manifest.csv").write_text("shipment_id,claim,supplier,genus\nS1,A,Ash,Betula\nS2,B,Elm,Betula\n")
        inputs = tmp_path / "sheets", "--plots", statements, "--manifest", tmp_path / "manifest.csv"
        cli("screen", cube.url, *inputs, "--out", tmp_path / "run")
        queue = pd.read_csv(tmp_path / "run/shipments.csv", keep_default_na=False)
        assert queue[["supplier", "verdict"]].values.tolist() == [
            ["Elm", "rejected"],
            ["", "not_assessed"],
            ["Ash", "not_rejected"],
        ]


def test_a_finished_run_is_not_done_again_and_another_needs_overwrite(cube, northern, tmp_path, monkeypatch):
    samples = claiming(northern, "south")
    record = timbercube.screen(cube, samples, tmp_path, plots=PLOTS).record
    assert record.inputs["cube"]["id"] == cube.id
    with monkeypatch.context() as patch:
        patch.setattr(job, "_screen", lambda *_: pytest.fail("The run was done again."))
        assert timbercube.screen(cube, samples, tmp_path, plots=PLOTS).record == record
    with pytest.raises(InputError, match="--overwrite"):
        timbercube.screen(cube, samples, tmp_path, plots=PLOTS, alpha=0.01)
    Path(tmp_path, "mine.txt").write_text("kept")
    assert timbercube.screen(cube, samples, tmp_path, plots=PLOTS, alpha=0.01, overwrite=True).alpha == 0.01
    assert Path(tmp_path, "mine.txt").read_text() == "kept"


def test_too_many_checks_are_refused(cube, northern):
    with pytest.raises(InputError, match="Split the batch"):
        timbercube.screen(cube, claiming(northern, "plots", "plots"), plots=PLOTS, max_checks=7)


def test_a_claim_of_very_many_plots_gives_the_same_figures_in_fewer_rows(study, cube, monkeypatch):
    rng = np.random.default_rng(0)
    plots = plots_at(**{f"P{n}": (25 + rng.random(), 57 + rng.random()) for n in range(60)}, broken=None)
    samples = study.trees([25.5, 27.1, 25.2], [57.5, 66.6, 57.1], claim=["plots;P7", "plots", "P1;P2"])
    whole = timbercube.screen(cube, samples, plots=plots)
    monkeypatch.setattr("timbercube.screening.stand_ins.MOST_PLOTS_LISTED", 10)
    abridged = timbercube.screen(cube, samples, plots=plots)
    pd.testing.assert_frame_equal(abridged.samples, whole.samples)
    every = "SELECT * EXCLUDE (plots) FROM checks ORDER BY sample_row, ground"
    assert abridged.query(every).equals(whole.query(every))
    counts = abridged.plots["reason"].str.extract(r"stands for (\d+) plots")[0].astype(float).fillna(1)
    assert counts.sum() == len(whole.plots) > 4 * len(abridged.plots)
