"""The register, on two servers that share a store and a database. Each test has an organisation of its own."""

import codecs
import hashlib
import io
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import uuid4

import openpyxl
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import timbercube
from tests.fixtures.importer import FAR, HOME, Importer
from tests.fixtures.study import plots_at
from timbercube.web import answers
from timbercube.web.server import create_app
from timbercube.web.users import User, add_user

# For tests of files and verdicts, which ask nothing of the database that the other tests do not.
one_database = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, cube, tmp_path_factory):
    folder = tmp_path_factory.mktemp("register")
    database = request.getfixturevalue("new_database")() if request.param == "postgresql" else None
    add_user(users := folder / "users.csv", User("Hal", "host"))
    apps = [create_app(cube, token="secret", store=folder / "store", users=users, database=database) for _ in range(2)]
    return SimpleNamespace(apps=apps, users=users, store=folder / "store")


@pytest.fixture
def sign_in(site, study):
    own = uuid4().hex

    def importer(name, server=0, organisation=own):
        token = "secret" if name == "operator" else add_user(site.users, User(name, organisation))[0]
        client = TestClient(site.apps[server], "http://lab.test", headers={"Authorization": f"Bearer {token}"})
        return Importer(client, study, seed=100 * (server + 1))

    return importer


@pytest.fixture
def ann(sign_in):
    return sign_in("Ann")


@pytest.fixture
def al(sign_in):
    """Ann's colleague, on the other server."""
    return sign_in("Al", server=1)


def test_the_list_spans_batches_and_its_filters_search_and_downloads_agree(ann, al, sign_in):
    dates = "shipment_id,date\nLOT-1,2026-03-01\nLOT-12,2026-04-01\n"
    ann.upload(ann.boards("LOT-1"), ann.boards("LOT-12", FAR, 2, "Łódź Sp. z o.o."), manifest=dates)
    al.upload(al.boards("007", claim="Parzelle 7", supplier="=Лес"), plots=plots_at(**{"Parzelle 7": HOME}))
    ann.decide("LOT-1", "hold", note="Nul \0 in a note")
    answers.RegisterPage.model_validate(ann.get("/shipments"))
    today = str(datetime.now(UTC).date())
    for filters, expected in [
        (dict.fromkeys(["verdict", "action", "decision", "supplier", "from", "to"], ""), {"LOT-1", "LOT-12", "007"}),
        ({"verdict": "rejected"}, {"LOT-12"}),
        ({"action": "inspect"}, {"LOT-12"}),
        ({"action": "any", "to": "2026-12-31"}, {"LOT-1", "LOT-12"}),
        ({"decision": "hold"}, {"LOT-1"}),
        ({"decision": "none"}, {"LOT-12", "007"}),
        ({"supplier": "LODZ SP ZOO"}, {"LOT-12"}),
        ({"from": "2026-03-01", "to": "2026-03-01"}, {"LOT-1"}),
        ({"from": today}, {"007"}),
        ({"search": "parzelle7"}, {"007"}),
        ({"search": "lodz"}, {"LOT-12"}),
        ({"search": "%"}, set()),
    ]:
        sheet = al.client.get("/shipments.csv", params=filters).content
        assert sheet.startswith(codecs.BOM_UTF8)
        assert set(al.listed(**filters)) == set(pd.read_csv(io.BytesIO(sheet), dtype=str).shipment_id) == expected
    assert ann.listed()[0] == "LOT-12"
    assert ann.listed(search="lot-1") == ["LOT-1", "LOT-12"]
    assert ann.listed(sort="-date", offset=1, limit=1) == ["LOT-12"]
    page = ann.get("/shipments", search="lot", verdict="rejected")
    assert (page["total"], page["hidden"], ann.get("/shipments", limit=1)["total"]) == (1, 1, 3)
    book = openpyxl.load_workbook(io.BytesIO(ann.client.get("/shipments.xlsx?search=007").content))
    assert [(cell.value, cell.data_type) for cell in book.active[2][:2]] == [("007", "s"), ("=Лес", "s")]
    decided = [
        pd.read_csv(io.BytesIO(al.client.get(f"/decisions.csv?to={day}").content)) for day in (today, "2020-01-01")
    ]
    assert [each[["shipment_id", "user"]].values.tolist() for each in decided] == [[["LOT-1", "Ann"]], []]

    stranger, id = sign_in("Bob", organisation=uuid4().hex), ann.entry("LOT-1")["id"]
    assert [stranger.get(path)["total"] for path in ("/shipments", "/suppliers", "/log")] == [0, 0, 0]
    assert "LOT" not in stranger.client.get("/decisions.csv").text
    for path in ("", "/decisions", "/evidence.html", "/case.zip"):
        assert [each.client.get(f"/shipments/{id}{path}").status_code for each in (ann, stranger)] == [200, 404]
    assert stranger.client.post(f"/shipments/{id}/decisions", json={"decision": "release"}).status_code == 404


def test_a_decision_follows_its_shipment_and_new_evidence_ends_a_release(ann):
    held, released, same = ann.boards("HELD", FAR), ann.boards("RELEASED"), ann.boards("SAME")
    first = ann.upload(held, released, same)
    for name, decision in (("HELD", "hold"), ("RELEASED", "release"), ("SAME", "release")):
        ann.decide(name, decision)
    second = ann.upload(held.assign(Sr=held.Sr * 1.01), ann.boards("RELEASED", FAR), same)
    found = [ann.entry(name) for name in ("HELD", "RELEASED", "SAME")]
    assert [(each["decision"], each["fresh_look"], each["needs_action"]) for each in found] == [
        ("hold", False, True),
        (None, True, True),
        ("release", False, False),
    ]
    assert [each["kind"] for each in ann.timeline("RELEASED")] == ["result", "decision", "result"]
    assert [ann.get(f"/runs/{run}")["superseded"] for run in (first, second)] == [3, 0]
    assert ann.get(f"/runs/{first}/findings", shipment="HELD")["entry"]["run"] == second
    # A program may post with no version, but a release of an earlier result does not cover what came later.
    for run, stands in ((first, None), (second, "release")):
        answer = ann.client.post(f"/runs/{run}/shipments/RELEASED/decisions", json={"decision": "release"})
        assert (answer.status_code, ann.entry("RELEASED")["decision"]) == (200, stands)


@one_database
def test_a_release_outlasts_a_replacement_only_if_the_values_and_the_ground_are_the_same(ann):
    same, measured, moved = (ann.boards(name, claim=name) for name in ("same", "measured", "moved"))
    run = ann.upload(same, measured, moved, plots=plots_at(same=HOME, measured=HOME, moved=HOME))
    for name in ann.listed():
        ann.decide(name, "release")
    before = {name: ann.entry(name)["verdict"] for name in ann.listed()}
    plots = plots_at(same=HOME, measured=HOME, moved=(25.05, 57))
    ann.upload(same, measured.assign(Sr=measured.Sr * 1.01), moved, plots=plots, params={"replaces": run})
    assert {name: ann.entry(name)["verdict"] for name in ann.listed()} == before
    assert ann.listed(decision="release") == ["same"]


@one_database
def test_the_list_still_shows_a_lifted_rejection_after_further_files(ann):
    ann.upload(ann.boards("LOT-1", FAR, 2))
    for volume in (10, 20):
        ann.upload(manifest=f"shipment_id,volume,date\nLOT-1,{volume},2026-13-45\n", plots=plots_at(home=FAR))
    (row,) = pd.read_csv(io.BytesIO(ann.client.get("/shipments.csv").content)).itertuples()
    assert (row.verdict != "rejected", row.earlier_verdict, row.date != "2026-13-45") == (True, "rejected", True)


def test_of_two_decisions_on_one_view_the_second_is_refused_with_what_changed(ann, al):
    ann.upload(ann.boards("LOT-1"))
    version = ann.entry("LOT-1")["version"]
    with ThreadPoolExecutor(2) as pool:
        both = pool.map(
            lambda each: each[0].decide("LOT-1", each[1], version=version), [(ann, "refuse"), (al, "release")]
        )
    taken, refused = sorted(both, key=lambda answer: answer.status_code)
    assert (taken.status_code, refused.status_code) == (200, 409)
    assert [(each["user"], each["decision"]) for each in refused.json()["changes"]] == [
        (taken.json()["user"], ann.entry("LOT-1")["decision"])
    ]
    assert al.decide("LOT-1", "hold", version=refused.json()["shipment"]["version"]).status_code == 200


def test_a_tab_that_was_opened_for_someone_else_records_nothing(sign_in):
    al = sign_in("Al", organisation="Ä/B")
    statuses = [
        al.client.get("/log", headers={"Timbercube-User": f"{name}/%C3%84%2FB"}).status_code for name in ("Al", "Ann")
    ]
    assert statuses == [200, 409]


def test_a_withdrawn_batch_is_kept_with_its_decisions_until_the_operator_purges_it(ann, al, sign_in, site):
    boards = ann.boards("LOT-1", FAR)
    run = ann.upload(boards, name="week.csv")
    ann.decide("LOT-1", "refuse")
    id = ann.entry("LOT-1")["id"]
    assert al.client.delete(f"/runs/{run}", params={"reason": "A trial"}).status_code == 204
    assert (ann.listed(), ann.get("/runs"), ann.get("/suppliers")["total"]) == ([], [], 0)
    (kept,) = ann.get("/runs", withdrawn=True)
    assert (kept["title"], kept["withdrawn"]["user"], kept["withdrawn"]["note"]) == ("week.csv", "Al", "A trial")
    assert [each["decision"] for each in ann.get(f"/runs/{run}/shipments/LOT-1/decisions")] == ["refuse"]
    assert ann.get(f"/shipments/{id}")["shipment"]["withdrawn"]

    for user in (ann, sign_in("Hal", organisation="host")):
        assert user.client.delete(f"/runs/{run}?purge=true").status_code == 403
    # Withdrawing a batch and sending it again does not shake a refusal off.
    ann.upload(boards)
    assert (ann.entry("LOT-1")["id"], ann.entry("LOT-1")["decision"]) == (id, "refuse")
    assert sign_in("operator").client.delete(f"/runs/{run}?purge=true").status_code == 204
    assert (ann.client.get(f"/runs/{run}").status_code, list(site.store.rglob(run))) == (404, [])
    assert [each["kind"] for each in ann.get("/log")["entries"]] == [
        "purged",
        "result",
        "withdrawn",
        "decision",
        "result",
    ]


def test_a_replacement_keeps_the_files_meanings_and_decisions_that_it_does_not_change(ann):
    def sheet(supplier):
        return boards.assign(supplier=supplier).rename(columns={"shipment_id": "Kiste"})

    boards = ann.boards("LOT-1", FAR)
    old = ann.upload(sheet("Wrong Ltd"), meanings='{"Kiste": "shipment_id"}', alpha="0.01", name="March")
    ann.decide("LOT-1", "hold")
    files = {"samples": ("right.csv", sheet("Holz AG").to_csv(index=False))}
    new = ann.client.post(f"/screen?replaces={old}", files=files).json()["run"]
    about, entry = ann.get(f"/runs/{new}"), ann.entry("LOT-1")
    assert (about["title"], about["alpha"]) == ("March", 0.01)
    assert {each["name"] for each in about["inputs"]} == {"right.csv", "plots.geojson"}
    assert (entry["supplier"], entry["verdict"], entry["decision"], entry["samples"]) == (
        "Holz AG",
        "rejected",
        "hold",
        1,
    )
    assert [each["supplier"] for each in ann.get("/suppliers")["entries"]] == ["Holz AG"]
    assert ann.get(f"/runs/{old}")["replaced_by"] == new
    assert "already been replaced" in ann.client.post(f"/screen?replaces={old}", files=files).json()["detail"]
    assert ann.client.post(f"/screen?replaces={new}", data={"watch": "Atlantis"}).status_code == 422
    assert [each["name"] for each in ann.get("/runs")] == [new]
    ann.client.post(f"/screen?replaces={new}", data={"keep": "samples/right.csv"})
    assert ann.entry("LOT-1")["verdict"] == "not_assessed"


@one_database
def test_replacing_an_older_batch_undoes_no_later_correction(ann, cube):
    wrong, other = ann.boards("LOT-1", FAR), ann.boards("LOT-2")
    right = ann.boards("LOT-1").assign(sample_id=wrong.sample_id)
    run = ann.upload(wrong, other)
    ann.upload(right)
    ann.decide("LOT-1", "release")
    before = ann.entry("LOT-1")
    for name in ("March", "March again"):
        run = ann.upload(wrong, other, params={"replaces": run}, name=name)
        entry = ann.entry("LOT-1")
        assert entry["p_value"] == pytest.approx(one_run(cube, right)["LOT-1"], rel=1e-3)
        assert [entry[name] for name in ("id", "lifted", "decision", "damaged")] == [before["id"], True, "release", ""]
    assert (ann.entry("LOT-2")["run"], ann.get("/suppliers/holz ag")["supplier"]["rejected"]) == (run, 0)


@one_database
def test_a_case_file_holds_nothing_of_other_shipments(ann):
    theirs = ann.boards("OTHER-1", supplier="Rival Oy", claim="rivals-plot")
    sheet = pd.concat([own := ann.boards("LOT-1", FAR), theirs])
    plots = {"home.geojson": plots_at(home=HOME), "Rival.geojson": plots_at(**{"rivals-plot": (24, 56)})}
    sent = [("plots", (name, json.dumps(content))) for name, content in plots.items()]
    ann.client.post("/screen", files=[("samples", ("lab-0.csv", sheet.to_csv(index=False))), *sent])
    ann.decide("LOT-1", "refuse", note="Told the supplier")
    archive = zipfile.ZipFile(io.BytesIO(ann.client.get(f"/shipments/{ann.entry('LOT-1')['id']}/case.zip").content))
    files = {name: archive.read(name) for name in archive.namelist()}
    sums = dict(line.split("  ")[::-1] for line in files.pop("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    for word in ("OTHER-1", "Rival", "rivals-plot", theirs.sample_id[0]):
        assert [name for name, content in files.items() if word.encode() in content] == []
    originals = pd.read_csv(io.BytesIO(files["originals.csv"])).set_index("name").sha256
    assert originals["lab-0.csv"] == hashlib.sha256(sheet.to_csv(index=False).encode()).hexdigest()
    assert pd.read_csv(io.BytesIO(files["values.csv"])).Sr[0] == pytest.approx(own.Sr[0])
    assert [each["properties"]["plot_id"] for each in json.loads(files["plots.geojson"])["features"]] == ["home"]
    assert json.loads(files["decisions.json"])[0]["note"] == "Told the supplier"


@one_database
def test_a_file_that_fails_its_checksum_is_never_served(ann, site):
    run = ann.upload(ann.boards("LOT-1", FAR))
    (folder,) = site.store.rglob(run)
    for pattern, route in (
        ("run/*/shipments.csv", "files/shipments.csv"),
        ("inputs/*/lab-0.csv", "inputs/samples/lab-0.csv"),
    ):
        assert ann.client.get(f"/runs/{run}/{route}").status_code == 200
        (path,) = folder.glob(pattern)
        path.write_bytes(path.read_bytes().replace(b"LOT-1", b"LOT-2"))
        answer = ann.client.get(f"/runs/{run}/{route}")
        assert (answer.status_code, "checksum" in answer.text, "batches" in answer.text) == (409, True, False)


@one_database
@pytest.mark.parametrize("damaged", ["run/*/run.json", "run/*/parts/*/samples-*"])
def test_a_damaged_batch_is_named_flags_its_shipments_and_blocks_nothing(ann, site, damaged):
    run = ann.upload(ann.boards("LOT-1", FAR, 2), ann.boards("LOT-2"), name="March")
    ann.decide("LOT-2", "release")
    (path,) = next(site.store.rglob(run)).glob(damaged)
    path.write_bytes(path.read_bytes()[:-100])
    answer = ann.post(ann.boards("LOT-1"), ann.boards("LOT-3"))
    assert (answer.status_code, "“March”" in answer.json()["notes"][0]) == (200, True)
    assert [bool(ann.entry(name)["damaged"]) for name in ("LOT-1", "LOT-2", "LOT-3")] == [True, True, False]
    assert ["damaged" in each["flags"] for each in answer.json()["shipments"]] == [True, False]
    assert {"LOT-1", "LOT-2"} <= set(ann.listed(action="any"))
    assert ann.client.get(f"/runs/{run}/queue").status_code == 409
    assert ann.client.get(f"/runs/{run}/inputs/samples/lab-0.csv").status_code == 200
    assert ann.client.delete(f"/runs/{run}").status_code == 204
    assert [
        (each["shipment_id"], each["damaged"]) for each in ann.get("/shipments", sort="shipment_id")["entries"]
    ] == [
        ("LOT-1", ""),
        ("LOT-3", ""),
    ]


def one_run(cube, *tables):
    """The shipments' p-values when all is screened at once, with no server."""
    run = timbercube.screen(cube, pd.concat(tables), plots=plots_at(home=HOME))
    return run.shipments.set_index("shipment_id").p_value


@one_database
@pytest.mark.parametrize("options", [{}, {"without_history": "true"}])
def test_a_late_board_joins_its_shipment_and_leaves_the_rejection_and_the_hold(ann, cube, options):
    false, late = ann.boards("LOT-1", FAR, 2), ann.boards("lot-1")
    ann.upload(false)
    ann.decide("LOT-1", "hold")
    ann.upload(late, **options)
    (entry,) = ann.get("/shipments")["entries"]
    assert (entry["verdict"], entry["samples"], entry["decision"]) == ("rejected", 3, "hold")
    assert entry["p_value"] == pytest.approx(one_run(cube, false, late.assign(shipment_id="LOT-1"))["LOT-1"], rel=1e-3)


def test_withdrawing_a_batch_takes_it_out_of_later_verdicts_flags_and_its_suppliers_test(ann, cube):
    honest, late, false = ann.boards("LOT-1"), ann.boards("LOT-1"), ann.boards("LOT-1", FAR, 2)
    ann.upload(honest, alpha="0.02")
    wrong = ann.upload(false, *(ann.boards(f"BAD-{number}", FAR) for number in range(3)), copied := ann.boards("OLD"))
    ann.upload(late, copied.assign(shipment_id="COPY", sample_id="C-1"), alpha="0.02")
    assert (ann.entry("LOT-1")["verdict"], "identical" in ann.entry("COPY")["flags"]) == ("rejected", True)
    assert ann.get("/suppliers/holz ag")["supplier"]["verdict"] == "rejected"
    ann.client.delete(f"/runs/{wrong}")
    entry, supplier = ann.entry("LOT-1"), ann.get("/suppliers/holz ag")
    assert (entry["verdict"], entry["samples"], entry["damaged"]) == ("not_rejected", 2, "")
    assert entry["p_value"] == pytest.approx(one_run(cube, honest, late)["LOT-1"], rel=1e-3)
    assert (ann.get(f"/runs/{entry['run']}")["alpha"], "identical" in ann.entry("COPY")["flags"]) == (0.02, False)
    assert (supplier["supplier"]["verdict"], supplier["history_total"]) == ("not_rejected", 2)


@one_database
def test_withdrawing_a_refiled_plot_brings_the_rejection_back(ann):
    ann.upload(ann.boards("LOT-1", FAR, 2))
    # Paperwork alone: a manifest and a plot, with no sample.
    refiled = ann.upload(manifest="shipment_id,claim\nLOT-1,there\n", plots=plots_at(there=FAR))
    entry, change = ann.entry("LOT-1"), ann.timeline("LOT-1")[-1]["changes"][0]
    assert (entry["verdict"] != "rejected", entry["lifted"], entry["needs_action"]) == (True, True, True)
    assert [change[name] for name in ("before", "after", "verdict_before")] == ["home", "there", "rejected"]
    assert (entry["run_title"], ann.timeline("LOT-1")[-1]["files"]) == ("manifest", ["manifest.csv", "plots.geojson"])
    ann.client.delete(f"/runs/{refiled}")
    assert (ann.entry("LOT-1")["verdict"], ann.entry("LOT-1")["lifted"]) == ("rejected", False)


@pytest.mark.parametrize("replacing", [False, True])
def test_a_sheet_sent_again_with_its_shipment_column_makes_one_shipment_that_keeps_its_hold(ann, replacing):
    boards = ann.boards("LOT-1", FAR, 2)
    first = ann.upload(boards.drop(columns="shipment_id"))
    ann.decide(boards.sample_id[1], "hold")
    second = ann.upload(boards, params={"replaces": first} if replacing else {})
    assert (ann.listed(), ann.entry("LOT-1")["decision"], ann.entry("LOT-1")["samples"]) == (["LOT-1"], "hold", 2)
    ann.client.delete(f"/runs/{second}")
    left = ann.get("/shipments", decision="hold")["entries"]
    assert [(each["verdict"], each["damaged"]) for each in left] == ([] if replacing else [("rejected", "")])


def test_a_supplier_with_paperwork_alone_has_a_page(ann):
    manifest = "shipment_id,supplier,genus,claim\n{},Papier AG,Betula,home\n"
    runs = [ann.upload(manifest=manifest.format(name)) for name in ("LOT-1", "LOT-2")]
    ann.client.delete(f"/runs/{runs[0]}")
    page = answers.SupplierPage.model_validate(ann.get("/suppliers/papier ag"))
    assert (page.supplier.verdict, [each.shipment_id for each in page.history]) == ("not_assessed", ["LOT-2"])


def test_an_upload_opens_no_batch_but_those_of_its_own_shipments_and_plots(ann, site):
    other = ann.upload(ann.boards("LOT-1", FAR))
    shutil.rmtree(next(site.store.rglob(other)))
    answer = ann.post(ann.boards("LOT-2", claim="next"), plots=plots_at(next=(26, 57))).json()
    assert (answer["suppliers"][0]["earlier_rejected"], ann.entry("LOT-1")["damaged"]) == (1, "")
