"""Batches, decisions and downloads, on two servers that share a store."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest

import timbercube
from tests.fixtures.importer import FAR, HOME, Importer
from tests.fixtures.study import plots_at
from timbercube.web.users import User, add_user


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


def test_the_report_names_a_supplier_that_its_earlier_batches_speak_against(connect, cube, study):
    client, frauds = connect(cube), study.trees(33, 65, 4, claim="Latvia", supplier="Nordholz AG")
    client.post("/screen", json={"samples": frauds.to_dict("records")})
    honest = study.trees(25, 57, seed=3, claim="Latvia", supplier="Nordholz AG")
    run = client.post("/screen", json={"samples": honest.to_dict("records")}).json()["run"]
    what_to_do, rest = client.get(f"/runs/{run}/files/report.html").text.split("<h2>Verdicts on")
    assert "Nordholz AG" in what_to_do
    assert ">4 of 4<" in rest


def test_a_refused_upload_leaves_no_batch(servers, march, store, batch):
    before = set(store.glob("*/batches/*")), servers[0].get("/runs").json()
    assert servers[0].post("/screen", files=batch, data={"watch": "Atlantis"}).status_code == 422
    assert (set(store.glob("*/batches/*")), servers[0].get("/runs").json()) == before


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


def test_on_a_new_cube_the_operator_screens_again_and_users_see_what_changed(
    connect, cube, published_cube, study, tmp_path
):
    token, _ = add_user(users := tmp_path / "users.csv", User("Ann", "Acme"))

    def ann_on(served):
        client = connect(served, token="secret", store=tmp_path / "store", users=users)
        client.headers["Authorization"] = f"Bearer {token}"
        return Importer(client, study)

    # The first cube has no oak.
    ann = ann_on(published_cube)
    oak = study.trees(30, 47, 2, "Quercus", claim="home", shipment_id="OAK")
    ann.upload(oak, ann.boards("BIRCH", FAR))
    ann.decide("OAK", "release")
    ann.decide("BIRCH", "release")
    ann = ann_on(cube)
    assert ann.client.post("/screen-again").status_code == 403
    answer = ann.client.post("/screen-again", headers={"Authorization": "Bearer secret"})
    assert (answer.json(), ann.listed(changed=True)) == ({"shipments": 2, "changed": 1}, ["OAK"])
    changed = ann.entry("OAK")
    assert (changed["verdict_before"], changed["verdict"], changed["fresh_look"]) == ("not_assessed", "rejected", True)
    assert ann.entry("BIRCH")["decision"] == "release"
    assert [each["cube"] for each in ann.timeline("OAK") if "cube" in each] == [published_cube.title, cube.title]
    assert cube.title in ann.client.get("/shipments.csv").text


def test_a_run_too_large_for_the_register_can_still_be_reviewed_and_decided_on(connect, cube, lots, monkeypatch):
    monkeypatch.setattr("timbercube.web.register.writing.MOST_GIVEN_SHIPMENTS", 2)
    user = Importer(connect(cube, [lots]), None)
    assert (user.listed(), user.get("/runs/lots/suppliers/holz ag")["supplier"]["shipments"]) == ([], 2)
    assert user.get("/runs/lots/findings", shipment="LOT-12")["entry"]["verdict"] == "rejected"
    user.client.post("/runs/lots/shipments/LOT-1/decisions", json={"decision": "hold"})
    user.client.post("/screen-again")
    assert user.listed(decision="hold") == queue(user.client, "/runs/lots", decision="hold") == ["LOT-1"]
    assert [each["name"] for each in user.get("/runs", again=True)] == ["lots"]


def test_another_labs_name_reaches_the_test(servers, batch):
    answers = [servers[0].post("/locate", files=batch[:1], data=data).json() for data in ({}, {"lab": "Another lab"})]
    own, other = (answer["locations"][0]["analytes_used"] for answer in answers)
    assert other < own


def test_after_a_run_is_redone_ids_find_the_same_wood_and_only_a_release_lapses(connect, cube, study, tmp_path):
    trees = study.trees([25, 33], [57, 65], claim="home", shipment_id=["LOT-1", "LOT-2"])

    def serve(samples):
        run = timbercube.screen(cube, samples, tmp_path / "run", plots=plots_at(home=(25, 57)), overwrite=True)
        return connect(cube, [run], store=tmp_path / "store")

    before = serve(trees)
    before.post("/runs/run/shipments/LOT-1/decisions", json={"decision": "release"})
    before.post("/runs/run/shipments/LOT-2/decisions", json={"decision": "hold"})
    after = serve(trees[::-1].assign(Pb=None))
    assert after.get("/runs/run/findings?shipment=LOT-1&sample=T0-0&row=1").json()["sample"]["row"] == 2
    assert after.get("/runs/run/findings?sample=gone&row=1").status_code == 404
    assert len(after.get("/runs/run/shipments/LOT-1/decisions").json()) == 1
    assert [queue(after, "/runs/run", decision=each) for each in ("release", "hold")] == [[], ["LOT-2"]]
    assert before.get("/runs/run/files/samples.csv").status_code == 503
    assert after.delete("/runs/run").status_code == 422


def test_a_redone_run_undoes_no_later_correction(connect, cube, study, tmp_path):
    def user_of(samples):
        run = timbercube.screen(cube, samples, tmp_path / "run", plots=plots_at(home=HOME), overwrite=True)
        return Importer(connect(cube, [run], store=tmp_path / "store"), study)

    wrong, right = (study.trees(*grown, claim="home", shipment_id="LOT-1") for grown in (FAR, HOME))
    user_of(wrong).upload(right)
    assert user_of(wrong.assign(supplier="Holz AG")).entry("LOT-1")["verdict"] == "not_rejected"
