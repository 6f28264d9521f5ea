"""Google's and Azure's stores, through their real clients, against an emulator and a mock on loopback."""

import json
import logging
from uuid import uuid4

import fsspec
import pytest
from gcp_storage_emulator.server import Server

import timbercube
from infra.services import HOST, free_port
from tests.cloud.mocks import Blobs, Refusing, serving
from tests.cloud.site import differing
from timbercube import storage
from timbercube.errors import NotFoundError
from timbercube.runs.folder import RunFolder


def settings_for(scheme, endpoint):
    if scheme == "gs":
        return "STORAGE_EMULATOR_HOST", endpoint
    return "AZURE_STORAGE_CONNECTION_STRING", f"AccountName=dummy;AccountKey=ZHVtbXk=;BlobEndpoint={endpoint}/dummy"


@pytest.fixture(scope="module")
def endpoints():
    port = free_port()
    with Server(HOST, port, in_memory=True, default_bucket="lab"), serving(Blobs, blobs={}) as azure:
        yield {"gs": f"http://{HOST}:{port}", "az": azure}


@pytest.fixture(params=["gs", "az"])
def place(request, endpoints, monkeypatch):
    monkeypatch.setenv(*settings_for(request.param, endpoints[request.param]))
    return f"{request.param}://lab/{uuid4().hex}"


def test_a_cube_is_built_and_a_run_is_repaired_and_replaced(place, study, tmp_path):
    birch = study.reference.query("genus == 'Betula'")[:60]
    cube = timbercube.build(birch, f"{place}/cube.zarr", resolution=2, analytes=["d2H", "d18O"])
    samples = f"{place}/in/week #1 [é].csv"
    storage.write_bytes(samples, study.trees(26, 56, 3, claim="LV").to_csv(index=False).encode())
    here, out = timbercube.screen(cube.url, samples, tmp_path / "run"), f"{place}/run/"
    there = timbercube.screen(cube.url, f"{place}/in/", out)
    whole = storage.files_below(out)
    storage.write_bytes(f"{there.url}/samples.csv", b"edited")
    storage.remove(out, [min(name for name in whole if name.startswith("parts/"))])
    timbercube.screen(cube.url, f"{place}/in", out)
    assert storage.files_below(out) == {*whole, "samples.edited-1.csv"}
    assert storage.read_bytes(f"{there.url}/samples.edited-1.csv") == b"edited"
    assert differing(there.url, here.url, ("samples.csv", "shipments.csv")) == []
    replaced = timbercube.screen(cube.url, samples, out, alpha=0.1, overwrite=True)
    assert storage.names_in(f"{there.url}/parts") == {replaced.record.key}
    assert timbercube.Run(out).samples["p_value"].equals(here.samples["p_value"])


@pytest.mark.parametrize("data", [b"", b"\r", b"row\r", b"row\r\n", bytes(range(256))], ids=len)
def test_every_byte_is_stored_whatever_the_last_one_is(place, data):
    storage.write_bytes(f"{place}/a", data)
    with storage.writing(f"{place}/b") as draft:
        draft.write_bytes(data)
    assert storage.read_bytes(f"{place}/a") == storage.read_bytes(f"{place}/b") == data


def test_another_processs_writes_are_seen_at_once(place):
    other = fsspec.filesystem(place[:2], skip_instance_cache=True)
    storage.write_bytes(f"{place}/a.csv", b"1")
    assert list(storage.list_files(place, [".csv"])) == ["a.csv"] == list(storage.names_in(place))
    other.pipe_file(f"{place}/b.csv", b"2")
    other.rm_file(f"{place}/a.csv")
    assert storage.fetch(f"{place}/b.csv", [".csv"])[0].path.read_bytes() == b"2"
    assert storage.names_in(place) == {"b.csv"}
    with pytest.raises(NotFoundError):
        storage.fetch(f"{place}/a.csv", [".csv"])


def test_a_finished_run_is_known_as_such(place):
    with RunFolder(place, "toy", options={}, inputs={}, outputs=["a.csv"]) as folder:
        folder.start()
        storage.write_bytes(folder.file("a.csv"), b"1")
        folder.finish()
    assert RunFolder(place, "toy", options={}, inputs={}, outputs=["a.csv"]).finished


@pytest.mark.parametrize(
    ("scheme", "refusal", "setting"),
    [
        ("gs", (401, json.dumps({"error": {"message": "Anonymous caller"}}).encode()), "GOOGLE_APPLICATION"),
        ("gs", (403, json.dumps({"error": {"message": "No storage.objects.get access"}}).encode()), "GOOGLE_APP"),
        ("az", (403, b"", {"x-ms-error-code": "AuthenticationFailed"}), "AZURE_STORAGE_"),
        ("az", (403, b"", {"x-ms-error-code": "AuthorizationPermissionMismatch"}), "AZURE_STORAGE_"),
    ],
)
def test_refused_credentials_are_named_in_one_line(scheme, refusal, setting, cli, cube, study, tmp_path, monkeypatch):
    # With no handler of pytest's, what a library logs would reach the terminal.
    monkeypatch.setattr(logging.root, "handlers", [])
    samples = study.folder / "samples.csv"
    with serving(Refusing, refusal=refusal) as endpoint:
        monkeypatch.setenv(*settings_for(scheme, endpoint))
        for arguments in (
            ["info", f"{scheme}://lab/cube.zarr"],
            ["screen", cube.url, f"{scheme}://lab/samples", "--out", tmp_path],
            ["screen", cube.url, samples, "--out", f"{scheme}://lab/run"],
        ):
            [said] = cli(*arguments, status=2).splitlines()
            assert f"{scheme}://lab/" in said
            assert setting in said


def test_an_azure_url_keeps_its_container():
    url = "abfss://lab@firm.dfs.core.windows.net/week 1"
    assert (storage.public_url(f"{url}/"), storage.filesystem(f"{url}/")[1]) == (url, "lab/week 1")
