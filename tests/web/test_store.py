"""Batches, decisions and downloads, on two servers that share a store."""

import hashlib
import io
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import plots_at


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def servers(connect, cube, store):
    return connect(cube, store=store), connect(cube, store=store)


@pytest.fixture(scope="module")
def march(servers, batch):
    return "/runs/" + servers[0].post("/screen", files=batch, data={"name": "March / week 1"}).json()["run"]


def queue(client, run, **filters):
    return [each["shipment_id"] for each in client.get(f"{run}/queue", params=filters).json()["entries"]]


def test_a_batch_is_kept_with_its_inputs_and_another_server_has_it_at_once(servers, march, store, batch):
    about = servers[1].get(march).json()
    assert (about["title"], about["shipments"]["rejected"]) == ("March / week 1", 1)
    assert pd.Timestamp.now("UTC") - pd.Timestamp(about["created"]) < pd.Timedelta(hours=1)
    assert queue(servers[1], march) == ["LOT-2", "LOT-1"]
    (inputs,) = store.glob(f"*/batches/{about['name']}/inputs")
    assert {path.name: path.read_bytes().decode() for path in inputs.glob("*/*")} == dict(file for _, file in batch)


def test_decisions_add_up_whichever_server_takes_them_and_the_latest_filters_the_queue(servers, march):
    url = f"{march}/shipments/LOT-2/decisions"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda note: servers[note % 2].post(url, json={"decision": "hold", "note": f"{note}"}), range(4)))
    servers[1].post(url, json={"decision": "refuse", "note": "=SUM(A1) <b>"})
    *earlier, last = servers[0].get(url).json()[-5:]
    assert sorted(each["note"] for each in earlier) == ["0", "1", "2", "3"]
    assert (last["decision"], last["user"], last["verdict"]) == ("refuse", "operator", "rejected")
    filtered = {choice: queue(servers[0], march, decision=choice) for choice in ("refuse", "hold", "none")}
    assert filtered == {"refuse": ["LOT-2"], "hold": [], "none": ["LOT-1"]}
    assert pd.read_csv(io.BytesIO(servers[0].get(f"{march}/files/decisions.csv").content)).note.iloc[-1][0] == "'"
    assert "=SUM(A1) &lt;b&gt;" in servers[0].get(f"{march}/shipments/LOT-2/evidence.html").text
    assert servers[0].post(url, json={"decision": "burn"}).status_code == 422
    assert servers[0].post(f"{march}/shipments/LOT-3/decisions", json={"decision": "hold"}).status_code == 404


def test_every_offered_file_downloads_and_none_names_the_servers_folders(servers, march, store, cube):
    files = {name: servers[1].get(f"{march}/files/{name}") for name in servers[1].get(march).json()["files"]}
    assert {"shipments.csv", "samples.csv", "report.html", "results.xlsx", "plots.gpkg", "run.json"} <= set(files)
    for answer in files.values():
        assert answer.status_code == 200
        assert str(store.parent).encode() not in answer.content
    assert pd.read_csv(io.BytesIO(files["shipments.csv"].content)).shipment_id.tolist() == ["LOT-2", "LOT-1"]
    assert openpyxl.load_workbook(io.BytesIO(files["results.xlsx"].content))["shipments"]["A2"].value == "LOT-2"
    for name in ("parts", "..%2F..%2Fbatch.json", "%2E%2E"):
        assert servers[1].get(f"{march}/files/{name}").status_code == 404


def test_a_case_file_holds_the_shipments_inputs_evidence_and_decisions_with_true_checksums(servers, march, batch):
    servers[0].post(f"{march}/shipments/LOT-2/decisions", json={"decision": "refuse", "note": "Told the supplier"})
    archive = zipfile.ZipFile(io.BytesIO(servers[1].get(f"{march}/shipments/LOT-2/case.zip").content))
    sums = dict(line.split("  ")[::-1] for line in archive.read("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()[:-1]}
    assert {name for name in sums if "/" in name} == {"inputs/samples/march.csv", "inputs/plots/away.geojson"}
    assert archive.read("inputs/samples/march.csv").decode() == batch[0][1][1]
    assert json.loads(archive.read("run.json"))["inputs"]["samples"][0]["sha256"] == sums["inputs/samples/march.csv"]
    assert json.loads(archive.read("decisions.json"))[-1]["note"] == "Told the supplier"
    assert "Shipment LOT-2" in archive.read("evidence.html").decode()
    assert pd.read_csv(archive.open("samples.csv")).sample_id.tolist() == ["T0-1"]


def test_earlier_batches_are_the_history_until_their_user_deletes_them(servers, march, store, batch):
    sheet = batch[0][1][1]
    april = [("samples", ("april.csv", sheet.replace("LOT-", "NEW-").replace("T0-", "T9-"))), *batch[1:]]
    answer = servers[1].post("/screen", files=april).json()
    assert all("identical" in row["flags"] for row in answer["samples"])
    run = f"/runs/{answer['run']}"
    history = servers[0].get(f"{run}/suppliers/Holz AG").json()["history"]
    assert [each["shipment_id"] for each in history] == ["LOT-1", "LOT-2", "NEW-1", "NEW-2"]
    servers[0].post(f"{run}/shipments/NEW-1/decisions", json={"decision": "hold"})
    assert servers[1].delete(run).status_code == 204
    assert servers[0].get(run).status_code == 404
    assert not [path for path in store.rglob("*") if answer["run"] in str(path)]
    # The same shipments, screened again, are no reuse of their own certificates.
    assert not any("identical" in row["flags"] for row in servers[1].post("/screen", files=batch).json()["samples"])


def test_the_report_names_a_supplier_that_its_earlier_batches_speak_against(connect, cube, study):
    client, frauds = connect(cube), study.trees(33, 65, 4, claim="Latvia", supplier="Nordholz AG")
    client.post("/screen", json={"samples": frauds.to_dict("records")})
    honest = study.trees(25, 57, seed=3, claim="Latvia", supplier="Nordholz AG")
    run = client.post("/screen", json={"samples": honest.to_dict("records")}).json()["run"]
    what_to_do, rest = client.get(f"/runs/{run}/files/report.html").text.split("<h2>Verdicts on")
    assert "Nordholz AG" in what_to_do
    assert ">4 of 4<" in rest


def test_a_refused_upload_and_a_killed_one_leave_no_batch(servers, march, store, batch):
    (folder,) = store.glob(f"*/batches/{Path(march).name}")
    before, listed = set(folder.parent.iterdir()), servers[0].get("/runs").json()
    assert servers[0].post("/screen", files=batch, data={"watch": "Atlantis"}).status_code == 422
    assert set(folder.parent.iterdir()) == before
    shutil.copytree(folder, folder.with_name("20270101-000000-00000000"), ignore=shutil.ignore_patterns("batch.json"))
    assert servers[0].get("/runs").json() == listed


def test_a_batch_outlives_its_cube_with_all_but_its_maps(connect, cube, published_cube, batch, tmp_path):
    old = shutil.copytree(cube.url, tmp_path / "cube")
    run = "/runs/" + connect(old, store=tmp_path / "store").post("/screen", files=batch).json()["run"]
    shutil.rmtree(old)
    client = connect(published_cube, store=tmp_path / "store")
    found = client.get(f"{run}/findings?shipment=LOT-2").json()
    assert (found["shipment"]["verdict"], found["region"]) == ("rejected", None)
    assert "cube is no longer here" in client.get(f"{run}/rows/1/posterior/legend.json").json()["detail"]
    evidence = client.get(f"{run}/shipments/LOT-2/evidence.html").text
    assert all(words in evidence for words in ("does not fit", "no longer on the server", "simulated"))
    assert client.get(f"{run}/shipments/LOT-2/case.zip").status_code == 200


def test_after_a_run_is_redone_ids_find_the_same_wood_and_old_decisions_do_not_stand(connect, cube, study, tmp_path):
    trees = study.trees([25, 33], [57, 65], claim="home", shipment_id=["LOT-1", "LOT-2"])

    def serve(samples):
        run = timbercube.screen(cube, samples, tmp_path / "run", plots=plots_at(home=(25, 57)), overwrite=True)
        return connect(cube, [run], store=tmp_path / "store")

    before = serve(trees)
    before.post("/runs/run/shipments/LOT-1/decisions", json={"decision": "release"})
    after = serve(trees[::-1])
    assert after.get("/runs/run/findings?shipment=LOT-1&sample=T0-0&row=1").json()["sample"]["row"] == 2
    assert after.get("/runs/run/findings?sample=gone&row=1").status_code == 404
    assert len(after.get("/runs/run/shipments/LOT-1/decisions").json()) == 1
    assert queue(after, "/runs/run", decision="release") == []
    assert before.get("/runs/run/files/samples.csv").status_code == 503
    assert after.delete("/runs/run").status_code == 422
