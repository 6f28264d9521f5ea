import json
import tempfile

import pandas as pd
import pytest

from tests.fixtures.study import plots_at
from timbercube.web import answers, guard, intake, turns, uploads


@pytest.fixture(scope="module")
def trees(study):
    return study.trees([25, 33], [57, 65], claim="home")


@pytest.fixture
def sheet(trees):
    return ("samples.csv", trees.to_csv(index=False))


HOME = plots_at(home=(25, 57))
HOME_FILE = ("plots.geojson", json.dumps(HOME))


def test_an_upload_gets_the_tables_that_the_command_line_writes(client, study, screened):
    files = {
        name: (file, (study.folder / file).read_bytes())
        for name, file in (("samples", "samples.csv"), ("plots", "plots.geojson"))
    }
    answer = client.post("/screen", files=files, data={"watch": "RU,BY", "without_history": "true"})
    answers.ScreenAnswer.model_validate(answer.json())
    for name in ("samples", "plots", "shipments", "suppliers"):
        written = pd.read_csv(f"{screened.url}/{name}.csv").dropna(axis=1, how="all")
        given = pd.DataFrame(answer.json()[name]).replace("", None)[written.columns]
        pd.testing.assert_frame_equal(given.astype(written.dtypes), written)
    assert tempfile.gettempdir() not in answer.text


def test_json_rows_and_geojson_are_screened_and_can_be_mapped(client, trees):
    rows = trees.to_dict("records")
    rows[0]["Pb"] = None
    answer = client.post("/screen", json={"samples": rows, "plots": HOME, "alpha": 0.02}).json()
    assert [(row["verdict"], row["analytes_used"]) for row in answer["samples"]] == [
        ("not_rejected", 7),
        ("rejected", 8),
    ]
    (listed,) = (each for each in client.get("/runs").json() if each["name"] == answer["run"])
    assert (listed["job"], listed["samples"], listed["alpha"]) == ("screen", 2, 0.02)
    inside = [client.get(f"/runs/{answer['run']}/rows/{row}/region/point/25.0001,57.0001").json() for row in (1, 2)]
    assert [each["values"] for each in inside] == [[1], [0]]


def test_a_preview_says_what_is_read_and_columns_corrects_it_in_every_form(client, trees):
    odd = trees.assign(Kiste="K-1").rename(columns={"Sr": "Messwert 7"})
    files = {"samples": ("lab.csv", odd.to_csv(index=False)), "plots": HOME_FILE}
    before, read = client.get("/runs").json(), client.post("/preview", files=files).json()
    unused = {each["header"]: each["examples"] for each in read["tables"][0]["columns"] if not each["meaning"]}
    assert (set(unused), unused["Kiste"]) == ({"Kiste", "Messwert 7"}, ["K-1", "K-1"])
    assert (read["samples"], read["shipments"], read["plots"]) == (2, 0, 1)
    assert client.get("/runs").json() == before
    meanings, table = {"Kiste": "shipment_id", "Messwert 7": "Sr"}, "header,means\nKiste,supplier\nMesswert 7,Sr\n"
    for request in (
        {"files": files | {"columns": ("ours.csv", table)}, "data": {"meanings": '{"Kiste": "shipment_id"}'}},
        {"json": {"samples": odd.to_dict("records"), "plots": HOME, "columns": meanings}},
    ):
        first = client.post("/screen", **request).json()["samples"][0]
        assert (first["shipment_id"], first["analytes_used"]) == ("K-1", 8)


def test_locate_compare_and_plan_answer_as_the_api_page_says_and_are_kept(client, study, batch):
    apart = study.trees([19, 19, 38, 38], [49, 49, 64, 64], supplier="Holz AG")
    manifest = [{"shipment_id": name, "genus": "Betula", "claim": "Latvia"} for name in ("LOT-1", "LOT-2", "LOT-3")]
    located = client.post("/locate", json={"samples": apart.to_dict("records"), "by": "supplier"}).json()
    compared = client.post("/compare", files=batch[:1], data={"a": "Latvia", "b": "RU"}).json()
    planned = client.post("/plan", json={"manifest": manifest, "budget": 2, "name": "May"}).json()
    (place,) = answers.LocateAnswer.model_validate(located).locations
    assert (place.supplier, place.one_origin) == ("Holz AG", False)
    assert [row.log10_ratio > 0 for row in answers.CompareAnswer.model_validate(compared).samples] == [True, False]
    assert sum(row.chosen for row in answers.PlanAnswer.model_validate(planned).plan) == 2
    for answer in (located, compared, planned):
        about = client.get(run := f"/runs/{answer['run']}").json()
        assert all(client.get(f"{run}/files/{name}").status_code == 200 for name in about["files"])
        assert all(client.get(f"{run}/tables/{name}").json()["total"] == len(answer[name]) for name in about["tables"])
        assert client.get(f"{run}/queue").status_code == (200 if answer is located else 404)
        assert client.get(f"{run}/rows/2").status_code == 404
    assert "do not share one origin" in client.get(f"/runs/{located['run']}/rows/1/posterior/legend.json").text
    assert "budget" in client.post("/plan", json={"manifest": manifest}).json()["detail"]


def test_a_manifests_rows_with_no_sample_are_not_counted_as_samples(client, batch):
    files = [batch[0], ("manifest", ("due.csv", "shipment_id,supplier\nLOT-3,Holz AG\nLOT-1,Holz AG\nLOT-2,Holz AG\n"))]
    options = {"screen": {}, "compare": {"a": "Latvia", "b": "RU"}, "locate": {}}
    for job, data in options.items():
        run = "/runs/" + client.post(f"/{job}", files=files, data=data).json()["run"]
        assert client.get(run).json()["samples"] == 2
    assert [each["sample_id"] for each in client.get(f"{run}/queue").json()["entries"]] == ["T0-0", "T0-1"]
    assert "Not placed" not in client.get(f"{run}/files/report.html").text
    assert client.post("/locate", files=files, data={"by": "supplier"}).json()["locations"][0]["samples"] == 2


def test_a_sheet_that_cannot_be_used_is_still_previewed(client):
    read = client.post("/preview", files={"samples": ("lab.csv", "colour,weight\nred,3\n")}).json()
    assert read["error"].startswith("lab.csv")
    assert [each["header"] for each in read["tables"][0]["columns"]] == ["colour", "weight"]


def test_the_blank_sheet_is_read_whole_and_several_sheets_make_one_batch(client, trees):
    headers = client.get("/templates/samples.csv").content.decode("utf-8-sig").strip().split(",")
    filled = trees.reindex(columns=[header.split()[0] for header in headers]).set_axis(headers, axis=1)
    files = [("samples", (f"{row}.csv", filled[row : row + 1].to_csv(index=False))) for row in range(2)]
    answer = client.post("/screen", files=[*files, ("plots", HOME_FILE)]).json()
    assert [row["verdict"] for row in answer["samples"]] == ["not_rejected", "rejected"]
    assert answer["columns"]["ignored"] == []


@pytest.mark.parametrize(
    ("given", "kept"),
    [("../../Lot 7 é.geojson", "Lot 7 é.geojson"), ("C:\\lots\\..json", "json"), ("zip::a[1].json", "zip__a[1].json")],
)
def test_a_files_name_cannot_lead_out_of_its_folder(client, sheet, given, kept):
    answer = client.post("/screen", files={"samples": sheet, "plots": (given, HOME_FILE[1])}).json()
    assert {row["file"] for row in answer["plots"]} == {kept}


def test_no_field_opens_a_path(client, study, sheet, trees):
    samples, plots = str(study.folder / "samples.csv"), str(study.folder / "plots.geojson")
    for request in (
        {"json": {"samples": samples}},
        {"json": {"samples": trees.to_dict("records"), "plots": plots}},
        {"json": {"samples": trees.to_dict("records"), "plots": [plots]}},
        {"files": {"samples": (None, samples)}},
        {"files": {"samples": sheet}, "data": {"plots": plots}},
        {"files": {"samples": sheet}, "data": {"out": str(study.folder / "out")}},
    ):
        assert client.post("/screen", **request).status_code == 422
    claimed = client.post("/screen", json={"samples": trees.assign(claim=plots).to_dict("records")}).json()
    assert {row["verdict"] for row in claimed["samples"]} == {"not_assessed"}


def test_bad_input_gets_its_cause_and_no_temporary_path(client, sheet):
    as_json = {"headers": {"content-type": "application/json"}}
    for request, cause in (
        ({"files": {"samples": ("lab.csv", "colour,weight\nred,3\n")}}, "lab.csv"),
        ({"files": {"samples": ("lab.xlsx", b"PK\x03\x04 cut short")}}, "lab.xlsx"),
        ({"files": {"samples": ("lab.csv", "")}}, "lab.csv"),
        ({"files": {"samples": sheet, "plots": ("lot.geojson", "{")}}, "lot.geojson"),
        ({"files": [("samples", sheet), ("plots", HOME_FILE), ("plots", HOME_FILE)]}, "Two files"),
        ({"files": [("samples", sheet), ("samples", ("more.pdf", sheet[1]))]}, "more.pdf"),
        ({"files": {"samples": ("x" * 300, sheet[1])}}, "name"),
        ({"files": {"plots": HOME_FILE}}, "No samples"),
        ({"files": {"samples": sheet}, "data": {"alpha": "5"}}, "alpha"),
        ({"files": {"samples": sheet}, "data": {"alpha": "low"}}, "alpha"),
        ({"files": {"samples": sheet}, "data": {"watch": "Atlantis"}}, "Atlantis"),
        ({"json": {"samples": []}}, "samples"),
        ({"json": {"samples": [{"sample_id": {"a": 1}}]}}, "samples[0]"),
        ({"content": "{", **as_json}, "cannot be used"),
        ({"content": '{"samples": [], "plots": {"a": ' + "[" * 100_000, **as_json}, "nested"),
        ({"content": "sample_id"}, "multipart/form-data"),
    ):
        answer = client.post("/screen", **request)
        assert 400 <= answer.status_code < 500, request
        assert cause in answer.json()["detail"]
        assert tempfile.gettempdir() not in answer.text


@pytest.mark.parametrize(
    ("module", "limit", "most"),
    [(guard, "MAX_BODY_BYTES", 100), (uploads, "MAX_SAMPLES", 1), (intake, "MAX_CHECKS", 1)],
)
def test_a_batch_past_a_limit_gets_413(client, sheet, trees, monkeypatch, module, limit, most):
    monkeypatch.setattr(module, limit, most)
    body = json.dumps({"samples": trees.to_dict("records"), "plots": HOME}).encode()
    of_unknown_length = {"content": iter([body]), "headers": {"content-type": "application/json"}}
    for request in ({"files": {"samples": sheet, "plots": HOME_FILE}}, of_unknown_length):
        answer = client.post("/screen", **request)
        assert (answer.status_code, "limit" in answer.json()["detail"]) == (413, True)


def test_a_full_waiting_line_gets_429(client, sheet, monkeypatch):
    monkeypatch.setattr(turns, "MAX_WAITING", 0)
    assert client.post("/screen", files={"samples": sheet}).status_code == 429
