"""A server's store as release 0.2.0 left it, with its cube and runs of format 2, on simulated data.

Acme uploaded LOT-1 and the false LOT-2 in March, released the one and held the other. In April came an honest third
board of LOT-2, and LOT-3, which was refused. Acme also located a sample. Birk Å sent a LOT-1 of its own as JSON. The
operator refused OWN-2 of the run `given`.
"""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.fixtures.importer import Importer
from timbercube.web.server import create_app
from timbercube.web.users import User, add_user


def unpacked(folder):
    shutil.unpack_archive(Path(__file__).with_name("store-format-1.tar.xz"), folder, filter="data")
    return folder


def users_of(folder, **options):
    """Ann of Acme, Bob of Birk Å, and the operator."""
    tokens = [add_user(folder / "users.csv", User(*each))[0] for each in (("Ann", "Acme"), ("Bob", "Birk Å"))]
    options = {"store": folder / "store", "users": folder / "users.csv"} | options
    app = create_app(folder / "cube.zarr", [folder / "given"], "secret", **options)
    headers = [{"Authorization": f"Bearer {token}"} for token in (*tokens, "secret")]
    return [Importer(TestClient(app, "http://lab.test", headers=each), None) for each in headers]


def check_nothing_is_lost(ann, bob, operator):
    runs = ann.get("/runs")
    assert [(each["title"], each["user"]) for each in runs] == [("locate", "Ann"), ("april", "Ann"), ("march", "Ann")]
    for run in runs:
        for name in ann.get(f"/runs/{run['name']}")["files"]:
            assert ann.client.get(f"/runs/{run['name']}/files/{name}").status_code == 200
    assert [ann.entry(f"LOT-{number}")["decision"] for number in (1, 2, 3)] == ["release", "hold", "refuse"]
    (hold,) = ann.get(f"/runs/{runs[2]['name']}/shipments/LOT-2/decisions")
    assert (hold["user"], hold["note"], hold["verdict"]) == ("Ann", "Wait for a third board", "rejected")
    assert [each["kind"] for each in ann.timeline("LOT-2")][:3] == ["result", "decision", "result"]
    # In 0.2.0, the third board hid the rejection.
    assert (ann.entry("LOT-2")["verdict"], ann.entry("LOT-2")["samples"]) == ("rejected", 3)
    assert (bob.listed(decision="none"), operator.listed(decision="refuse")) == (["LOT-1"], ["OWN-2"])


def test_it_migrates_by_itself_once_and_no_file_changes(tmp_path):
    store = unpacked(tmp_path) / "store"
    files = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    log = users_of(tmp_path)[0].get("/log")
    ann, *others = users_of(tmp_path)
    check_nothing_is_lost(ann, *others)
    assert ann.get("/log") == log
    assert files == {path: path.read_bytes() for path in files}
    assert others[1].client.post("/screen-again").json()["changed"] == 0
    assert ann.entry("LOT-1")["decision"] == "release"
    march = ann.get("/runs")[2]["name"]
    assert json.loads(ann.get(f"/runs/{march}")["fields"]["meanings"]) == {"Kiste": "shipment_id"}
    replaced = ann.client.post(f"/screen?replaces={march}", data={"alpha": "0.01"}).json()
    assert {each["shipment_id"] for each in replaced["shipments"]} == {"LOT-1", "LOT-2"}


def test_a_migration_that_was_cut_off_goes_on_at_the_next_start(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("timbercube.web.old_store.enter_decisions", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            users_of(unpacked(tmp_path))
    check_nothing_is_lost(*users_of(tmp_path))


def test_a_batch_that_is_damaged_at_the_migration_is_named_and_keeps_its_decisions(tmp_path):
    (part,) = unpacked(tmp_path).glob("store/*/batches/*/run/april/parts/*/shipments-*")
    whole = part.read_bytes()
    part.write_bytes(b"")
    (part.parents[4] / "batch.json").write_text("{")
    ann = users_of(tmp_path)[0]
    assert sorted(bool(each["damaged"]) for each in ann.get("/runs")) == [False, False, True]
    assert sorted(ann.listed()) == ["LOT-1", "LOT-2"]
    assert "Papers missing" in ann.client.get("/decisions.csv").text
    part.write_bytes(whole)
    ann = users_of(tmp_path)[0]
    assert (ann.listed(decision="refuse"), ann.entry("LOT-2")["samples"]) == (["LOT-3"], 3)
