"""A cube and runs of each format from 2 on must open whole in every later release, and serve as history.

The data is simulated. Shipment FRAUD has two boards from Lapland in March and one from its Polish plot in April.
HONEST has two from its own plot, and UNSAMPLED draws 3,000 m³ from 4 ha.
WAITING has a board from Lapland, and claims a plot that was not sent.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import plots_at

ARCHIVES = sorted(Path(__file__).parent.glob("format-[2-9].tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, folder, filter="data")
    return folder


@pytest.mark.parametrize("name", ["runs/march", "runs/april", "located", "compared", "planned"])
def test_a_stored_run_gives_the_tables_that_it_wrote(stored, name):
    run = timbercube.Run(stored / name)
    assert {path.stem for path in (stored / name).glob("*.csv")} == set(run.record.tables)
    for table in run.record.tables:
        written, found = pd.read_csv(stored / name / f"{table}.csv"), getattr(run, table)
        assert found.columns.tolist() == written.columns.tolist()
        assert found.iloc[:, 0].tolist() == written.iloc[:, 0].tolist()
        for column in {"p_value", "lon", "log10_ratio", "score"} & set(written):
            np.testing.assert_allclose(found[column], written[column], rtol=1e-3)


def test_a_stored_run_gives_its_maps_and_evidence_page(stored):
    run = timbercube.Run(stored / "runs/march")
    assert run.atlas.cube.verify() > 0
    assert float(run.posterior("FRAUD").sum()) == pytest.approx(1, abs=1e-4)
    assert run.plot_shapes.query("verdict == 'rejected'")["plot_id"].tolist() == ["south"]
    assert all(words in timbercube.report(run, "FRAUD") for words in ("T1-0", "T1-1", "does not fit"))


def test_stored_runs_as_history_give_the_verdicts_of_one_run_over_their_files(stored):
    sheets = pd.concat([pd.read_csv(stored / name) for name in ("samples.csv", "late.csv")])
    paperwork = {"manifest": stored / "manifest.csv", "plots": stored / "plots.geojson"}
    whole = timbercube.screen(stored / "cube.zarr", sheets, **paperwork).shipments.sort_values("shipment_id")
    again = timbercube.screen(stored / "cube.zarr", history=stored / "runs", again=True).shipments
    again = again.sort_values("shipment_id")
    assert again["verdict"].tolist() == whole["verdict"].tolist() == ["rejected", "not_rejected", *["not_assessed"] * 2]
    assert (again["samples"].tolist(), again["earlier_verdict"].iloc[0]) == ([3, 2, 0, 1], "rejected")
    np.testing.assert_allclose(again["p_value"], whole["p_value"], rtol=1e-3)


def test_stored_runs_as_history_give_their_ground_and_volumes(stored):
    listed = pd.DataFrame([{"shipment_id": "NEW", "supplier": "C", "genus": "Betula", "claim": "p", "volume": 3000}])
    run = timbercube.screen(
        stored / "cube.zarr", manifest=listed, plots=plots_at(p=(27.1, 66.6)), history=stored / "runs"
    )
    assert all(words in run.shipments["flags"][0] for words in ("6,000 m³", "Simulated B, in shipment UNSAMPLED"))


def test_a_stored_sample_is_tested_once_its_missing_plot_arrives(stored):
    run = timbercube.screen(stored / "cube.zarr", history=stored / "runs", again=True, plots=plots_at(unsent=(18, 50)))
    assert run.shipments.set_index("shipment_id")["verdict"]["WAITING"] == "rejected"
