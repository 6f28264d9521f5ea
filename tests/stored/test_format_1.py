"""A cube and runs of format version 1, on simulated data, must open whole in every later release."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import timbercube


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), folder, filter="data")
    return folder


def test_the_stored_cube_gives_the_evidence_and_verdicts_that_it_gave(stored):
    cube = timbercube.Cube(stored / "cube.zarr")
    assert cube.verify() > 0
    assert (cube.title, cube.issued) == ("Betula reference", "")
    assert cube.dataset["mean"].dims == ("genus", "analyte", "y", "x")
    again = timbercube.screen(cube, stored / "samples.csv").samples
    before = pd.read_csv(stored / "screened/samples.csv")
    np.testing.assert_allclose(again["evidence"], before["evidence"], rtol=0.05, atol=0.05)
    assert again["verdict"].tolist() == before["verdict"].tolist()


@pytest.mark.parametrize(
    ("name", "tables"),
    [("screened", ["samples", "plots", "shipments", "suppliers"]), ("located", ["locations", "origins"])],
)
def test_the_stored_runs_give_their_tables_and_maps(stored, name, tables):
    run = timbercube.Run(stored / name)
    for table in tables:
        written = pd.read_csv(stored / name / f"{table}.csv")
        assert getattr(run, table).columns.tolist() == written.columns.tolist()
        assert getattr(run, table).iloc[:, 0].tolist() == written.iloc[:, 0].tolist()
    assert float(run.posterior("T0-0").sum()) == pytest.approx(1, abs=1e-4)


def test_the_stored_run_gives_its_evidence_page(stored):
    assert "Sample T0-0" in timbercube.report(stored / "screened", "T0-0")
