"""The waiting line, a killed server, and a store that is given the wrong database."""

import json
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import anyio
import pytest

from tests.fixtures.importer import Importer
from tests.fixtures.outside import ROOT, not_on_windows
from timbercube.errors import InputError, StoreError
from timbercube.web.server import create_app
from timbercube.web.turns import Turns

KILLED_UPLOAD = """
import os, signal, sys
import timbercube
from fastapi.testclient import TestClient
from timbercube.web.server import create_app

timbercube.screen = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
client = TestClient(create_app(sys.argv[1], store=sys.argv[2]), "http://localhost")
client.post("/screen", files={"samples": ("cut-off.csv", "sample_id,Sr")})
"""


def test_an_organisation_with_a_long_line_keeps_nobody_else_waiting():
    done, go_on = [], threading.Event()

    def long_job():
        go_on.wait(30)
        done.append("busy")

    async def main():
        turns = Turns()
        async with anyio.create_task_group() as group:
            for _ in range(5):
                group.start_soon(turns.take, "busy", long_job)
            await anyio.wait_all_tasks_blocked()
            await turns.take("other", partial(done.append, "other"))
            go_on.set()

    anyio.run(main)
    assert done == ["other", *["busy"] * 5]


@not_on_windows("SIGKILL")
def test_a_killed_upload_is_never_listed_and_its_files_go_at_the_next_start(connect, cube, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_UPLOAD, os.fspath(cube), tmp_path], cwd=ROOT)
    assert (killed.returncode, len(list(tmp_path.rglob("cut-off.csv")))) == (-signal.SIGKILL, 1)
    assert connect(cube, store=tmp_path).get("/runs?withdrawn=true").json() == []
    assert list(tmp_path.glob("*/batches/*")) == []


def test_a_register_moves_from_sqlite_to_postgresql_and_then_opens_with_no_other(
    connect, cube, study, tmp_path, new_database
):
    store, database = tmp_path / "store", new_database()
    before = Importer(connect(cube, store=store), study)
    before.upload(before.boards("LOT-1"))
    before.decide("LOT-1", "refuse")
    after = Importer(connect(cube, store=store, database=database), study, seed=200)
    assert after.timeline("LOT-1") == before.timeline("LOT-1")
    after.upload(after.boards("LOT-2"))
    assert after.listed(decision="refuse") == ["LOT-1"]
    password = database.split(":")[2].split("@")[0]
    for wrong in (
        {"store": store},
        {"store": store, "database": new_database()},
        {"store": tmp_path, "database": database},
    ):
        with pytest.raises(InputError, match="register") as refusal:
            create_app(cube, **wrong)
        assert password not in str(refusal.value)


def test_a_database_that_goes_away_gives_503_and_is_used_again_when_it_is_back(connect, cube, tmp_path, new_database):
    import psycopg

    server, _, name = (database := new_database()).rpartition("/")
    client = connect(cube, store=tmp_path, database=database)
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
        answer = client.get("/shipments")
        assert (answer.status_code, name in answer.text) == (503, False)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert client.get("/shipments").status_code == 200


@pytest.mark.parametrize("database", ["mysql://lab@127.0.0.1/x", "register.db", "sqlite://"])
def test_only_postgresql_or_a_sqlite_file_is_taken(cube, tmp_path, database):
    with pytest.raises(InputError, match="postgresql://"):
        create_app(cube, store=tmp_path, database=database)


def test_a_later_releases_store_is_refused(cube, tmp_path):
    (tmp_path / "store.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(StoreError, match="later Timbercube"):
        create_app(cube, store=tmp_path)
