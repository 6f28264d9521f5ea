"""A server's store as release 0.3.0 left it, with its SQLite register, its cube and its runs, on simulated data.

Acme uploaded LOT-1 and the false LOT-2 and LOT-3 as `draft`, released the first and held the second. `march` replaced
that batch, and added the paperwork of LOT-4. In `april` came a third board of LOT-2, and a new claim that
lifted the rejection of LOT-3, which was then refused. `trial` had false boards of LOT-1, and was withdrawn. Acme also
located a sample. Birk Å sent a LOT-1 of its own as JSON. The operator refused OWN-2 of the run `given`.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.fixtures.importer import FAR
from tests.stored.test_store_format_1 import users_of
from timbercube.web import answers
from timbercube.web.register.schema import Base

# Each shipment's verdict, samples and decision.
STORED = {
    "LOT-1": ("not_rejected", 1, "release"),
    "LOT-2": ("rejected", 3, "hold"),
    "LOT-3": ("not_rejected", 2, "refuse"),
    "LOT-4": ("not_assessed", 0, None),
}


@pytest.fixture
def users(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("store-format-2.tar.xz"), tmp_path, filter="data")
    return users_of(tmp_path)


def listed(user):
    page = answers.RegisterPage.model_validate(user.get("/shipments"))
    return {each.shipment_id: (each.verdict, each.samples, each.decision) for each in page.entries}


def test_it_opens_whole(users):
    ann, bob, operator = users
    assert listed(ann) == STORED
    assert (bob.listed(decision="none"), operator.listed(decision="refuse")) == (["LOT-1"], ["OWN-2"])
    assert [each["note"] for each in ann.timeline("LOT-2") if each["decision"]] == ["Wait for a third board"]
    assert ann.get("/suppliers/holz ag")["history_total"] == 3
    runs = [ann.get(f"/runs/{each['name']}") for each in ann.get("/runs", withdrawn=True)]
    assert [each["title"] for each in runs if not each["withdrawn"]] == ["locate", "april", "march"]
    assert [each["title"] for each in runs if each["withdrawn"]] == ["trial", "draft"]
    paths = [f"/runs/{run['name']}/files/{name}" for run in runs for name in run["files"]]
    paths += [f"/runs/{run['name']}/inputs/{each['input']}/{each['name']}" for run in runs for each in run["inputs"]]
    paths += [f"/runs/{run['name']}/rows/1/posterior/legend.json" for run in runs]
    paths += [f"/shipments/{ann.entry(name)['id']}/case.zip" for name in STORED]
    assert [path for path in paths if ann.client.get(path).status_code != 200] == []


def test_its_records_go_on(users, study):
    ann, _, operator = users
    assert operator.client.post("/screen-again").json() == {"shipments": 7, "changed": 0}
    ann = replace(ann, study=study, seed=900)
    ann.upload(ann.boards("LOT-2", FAR))
    assert listed(ann) == STORED | {"LOT-2": ("rejected", 4, "hold")}
    assert ann.entry("LOT-3")["lifted"]


def test_the_migrations_bring_its_tables_to_todays(users):
    with users[0].client.app.state.catalogue.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
