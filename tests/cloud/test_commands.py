"""Each of the other commands, with every input and output in a bucket."""

import json

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from tests.cloud.site import upload
from tests.fixtures.study import plots_at
from timbercube import wood
from timbercube.errors import ClusterError
from timbercube.jobs.wood.demo import write_specimen
from timbercube.runs.folder import read_record
from timbercube.storage import files_below, read_bytes, write_bytes
from timbercube.web.server import create_app


def test_every_origin_command_works_in_a_bucket(prefix, cli, study):
    birch = study.reference.query("genus == 'Betula'")[["sample_id", "genus", "lon", "lat", "d2H", "d18O"]][:90:3]
    reference, samples, plots, cube, run = (
        f"{prefix}/{name}" for name in ("reference.csv", "samples.csv", "plots.geojson", "cube.zarr", "run")
    )
    sample, _, lon, lat, *_ = birch.iloc[0]
    write_bytes(reference, birch.to_csv(index=False).encode())
    write_bytes(samples, birch[:1].drop(columns=["lon", "lat"]).assign(claim="home").to_csv(index=False).encode())
    write_bytes(plots, json.dumps(plots_at(home=(lon, lat))).encode())
    cli("build", reference, "--resolution", 2, "--out", cube)
    assert "stored objects match" in cli("info", cube, "--verify")
    cli("plots", plots, "--out", f"{prefix}/plots.csv")
    assert b'"home","ok"' in read_bytes(f"{prefix}/plots.csv")
    cli("screen", cube, samples, "--plots", plots, "--format", "xlsx,gpkg,parquet", "--out", run)
    cli("report", run, sample, "--out", f"{prefix}/evidence.html")
    assert sample.encode() in read_bytes(f"{prefix}/evidence.html")
    with TestClient(create_app(cube, [run]), "http://localhost") as client:
        assert sample in client.get("/runs/run/rows/1").text
    cli("export", cube, "--run", run, "--out", f"{prefix}/export")
    cli("evaluate", reference, "--method", "calibrated", "--resolution", 2, "--out", f"{prefix}/evaluate")
    cli("explain", cube, samples, "--out", f"{prefix}/explain")
    cli("advise", cube, "--sites", 1, "--out", f"{prefix}/advise")
    for folder in ("run", "export", "evaluate", "explain", "advise"):
        outputs = read_record(f"{prefix}/{folder}").outputs
        assert outputs
        assert {name.partition("/")[0] for name in files_below(f"{prefix}/{folder}")} == {*outputs, "run.json"}


def test_wood_trains_in_a_bucket_and_identifies_on_a_cluster(prefix, cluster, tmp_path, monkeypatch):
    for number, name in enumerate(["Fictia fasciata", "Simulia porosa"] * 6):
        write_specimen(str(tmp_path / "images" / name / f"X-{number}"), name, 1, 128)
    upload(tmp_path / "images", images := f"{prefix}/images [new]")
    model = wood.train(images, f"{prefix}/model", backbone="tiny", specimen_folders=True, simulated=True).url
    here = wood.identify(model, tmp_path / "images", tmp_path / "run")
    there = wood.identify(model, images, f"{prefix}/run", scheduler=cluster.address)
    assert len(there.images) == 12
    assert "unreadable" not in set(there.images["verdict"])
    pd.testing.assert_frame_equal(there.images, here.images, atol=1e-3)
    # Each process has its own /proc/self/cwd, so these images are on a disk that only the client has.
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ClusterError, match="A worker cannot see"):
        wood.identify(model, "/proc/self/cwd/images", f"{prefix}/unseen", scheduler=cluster.address)
