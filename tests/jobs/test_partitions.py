"""A batch gives the same results however it is cut into files and partitions."""

import json

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import timbercube
from tests.fixtures.study import plots_at
from timbercube.errors import InputError
from timbercube.runs import parts

NORTH, SOUTH = (27.1, 66.6), (19.1, 51.1)


def by_id(table, column):
    return table.sort_values(column, ignore_index=True)


def test_shipments_scattered_over_files_keep_their_verdicts_and_samples_their_order(
    study, cube, screened, tmp_path, monkeypatch
):
    shuffled = study.samples.sample(frac=1, random_state=0)
    plots = geopandas.read_file(study.folder / "plots.geojson").sample(frac=1, random_state=1)
    for name, table in {"sheets": shuffled, "plots": plots}.items():
        (tmp_path / name).mkdir()
        for number, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
            table.iloc[rows].to_parquet(tmp_path / name / f"{number}.parquet", index=False)
    for module, name in (("pipeline.reading", "independent_groups"), ("screening.grounds", "plot_groups")):
        monkeypatch.setattr(f"timbercube.{module}.{name}", lambda files, *_: [[file] for file in files])
    monkeypatch.setattr(parts, "ROWS_A_PART", 70)
    run = timbercube.screen(cube, tmp_path / "sheets", tmp_path / "run", plots=tmp_path / "plots", watch="RU,BY")

    assert min(run.record.parts[name] for name in ("samples", "shipments", "grounds")) > 2
    assert run.samples["sample_id"].tolist() == run.plots["sample_id"].tolist() == shuffled["sample_id"].tolist()
    assert run.plots["plot_id"].tolist() == shuffled["claim"].tolist()
    figures = ["shipment_id", "verdict", "p_value", "q_value", "samples", "action"]
    found, expected = (by_id(each.shipments[figures], "shipment_id") for each in (run, screened))
    pd.testing.assert_frame_equal(found, expected, rtol=2e-3)
    assert not list((tmp_path / "run").rglob("unranked*"))


def test_replicates_in_different_blocks_are_located_as_one(study, cube, monkeypatch):
    trees = study.trees(*study.anywhere(9), replicate="1")
    again = trees[:1].assign(replicate="2", Sr=trees["Sr"][0] * 1.05)
    monkeypatch.setattr(parts, "MOST_ROWS_A_BLOCK", 3)
    found = timbercube.locate(cube, pd.concat([trees, again])).locations
    assert "mean of 2 replicates" in found["reason"][0]
    assert found.loc[0, ["lon", "lat"]].tolist() == pytest.approx(found.loc[9, ["lon", "lat"]].tolist(), abs=1e-3)


def test_plots_may_be_a_geoseries_and_watch_may_be_none(study, cube):
    plots = geopandas.GeoSeries([shapely.Point(NORTH)], crs=4326)
    run = timbercube.screen(cube, study.trees(*NORTH, claim="plots"), plots=plots, watch=None)
    assert run.samples["plots_claimed"].tolist() == [1]


def test_a_plot_answers_to_its_production_place(study, cube):
    plots = plots_at(a=NORTH, b=SOUTH)
    plots["features"][1]["properties"] = {"plot_id": "b", "ProductionPlace": "Bory Forest"}
    assert timbercube.screen(cube, study.trees(*NORTH, claim="bory forest"), plots=plots).plots["plot_id"][0] == "b"


def test_an_unread_file_makes_its_own_shipments_claim_incomplete(study, cube, tmp_path):
    for name in "AB":
        (tmp_path / name).mkdir()
        (tmp_path / name / "good.geojson").write_text(json.dumps(plots_at(**{name.lower() + "1": SOUTH})))
    (tmp_path / "A/more.kml").write_text("<kml><Document><Placemark><Polygon>")
    samples = study.trees(*NORTH, count=3, shipment_id=["A", "A", "B"], claim=["a1", "", "b1"])
    run = timbercube.screen(cube, samples, plots=tmp_path)
    assert run.samples["verdict"].tolist() == ["not_assessed", "not_assessed", "rejected"]
    assert ["more.kml" in reason for reason in run.samples["reason"]] == [True, True, False]


def test_a_run_is_not_reused_when_a_claimed_path_changes(study, cube, tmp_path):
    for name in "AB":
        (tmp_path / name).mkdir()
        (tmp_path / name / "plots.geojson").write_text(json.dumps(plots_at(north=NORTH)))
    samples = study.trees(*NORTH, claim="A/plots.geojson")
    for name, kind in (("B", "A/plots.geojson"), ("A", "north")):
        run = timbercube.screen(cube, samples, tmp_path / "run", plots=tmp_path / name, overwrite=True)
        assert run.plots["plot_id"].tolist() == [kind]


class TestHistory:
    def test_a_certificate_from_an_earlier_batch_is_flagged_unless_it_is_the_same_shipment(self, study, cube, tmp_path):
        trees = study.trees(*NORTH, count=3, claim="Finland", shipment_id=["A", "B", "C"])
        timbercube.screen(cube, trees[:2], tmp_path / "runs/2026/may")
        later = trees.assign(shipment_id=["A", "X", "C"])
        run = timbercube.screen(cube, later, tmp_path / "runs/june", history=tmp_path / "runs")
        assert ['earlier run "may"' in flags for flags in run.samples["flags"]] == [False, True, False]
        again = timbercube.screen(cube, later, tmp_path / "runs/june", history=tmp_path / "runs")
        assert again.record == run.record

    def test_a_folder_with_no_runs_is_refused(self, study, cube, tmp_path):
        with pytest.raises(InputError, match="holds no finished screen run"):
            timbercube.screen(cube, study.trees(*NORTH), history=tmp_path)
