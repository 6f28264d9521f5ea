"""Runs and cubes in a bucket: messages, secrets, odd names and the count of requests."""

import functools
import http.server
import json
import time
import traceback
from email.utils import formatdate

import pytest

import timbercube
from infra.services import HOST, free_port
from tests.cloud.mocks import Refusing, serving
from tests.cloud.site import contents, upload
from tests.fixtures.race import race
from timbercube import storage
from timbercube.errors import InputError, NotFoundError, StoreError
from timbercube.runs.folder import RunFolder


def test_a_run_in_a_bucket_equals_the_run_on_disk_and_repeats_without_writing(site, proxy, cli):
    cli(*site.arguments)
    site.assert_equals_the_run_on_disk()
    proxy.reset()
    cli(*site.arguments)
    assert {request.method for request in proxy.requests} <= {"GET", "HEAD"}


def test_a_screen_reads_nothing_twice_but_records_and_never_asks_a_chunks_size(site, proxy, prefix, study):
    upload(study.folder / "cube.zarr", f"{prefix}/cube.zarr")
    proxy.reset()
    timbercube.screen(f"{prefix}/cube.zarr", site.samples, site.out, plots=f"{site.study}/plots.geojson")
    data = [(each.method, each.path) for each in proxy.requests if not each.path.endswith((".json", ".zmetadata"))]
    data = [(method, path) for method, path in data if "?" not in path]
    assert len(data) == len(set(data))
    assert not [path for method, path in data if method == "HEAD" and ".zarr" in path]


def test_a_cubes_objects_are_requested_together(site, proxy):
    cube = timbercube.Cube(site.cube)
    proxy.reset()
    # Each request is held until twenty are in flight, so reading them in turn would never end.
    proxy.rule = lambda request: "hold" if len(proxy.requests) < 20 else proxy.release()
    assert len(cube.model_arrays(0)) == len(proxy.requests) >= 20


@pytest.mark.parametrize("job", ["info", "screen", "build", "plots"])
def test_a_missing_bucket_is_named_as_such(job, proxy, cli, study, cube, tmp_path):
    arguments = {
        "info": ["s3://no-such-bucket/cube.zarr"],
        "screen": [cube.url, study.folder / "samples.csv", "--out", "s3://no-such-bucket/run"],
        "build": [study.folder / "reference.csv", "--out", "s3://no-such-bucket/cube.zarr"],
        "plots": ["s3://no-such-bucket/plots.geojson", "--out", tmp_path / "plots.csv"],
    }
    assert "the bucket does not exist" in cli(job, *arguments[job], status=2)
    assert not proxy.written()


def test_a_missing_object_is_not_a_missing_bucket(prefix, cli):
    assert "is not a Timbercube cube" in cli("info", f"{prefix}/cube.zarr", status=2)
    with pytest.raises(NotFoundError, match=r"samples\.csv does not exist"):
        storage.fetch(f"{prefix}/samples.csv", [".csv"])


@pytest.mark.parametrize("setting", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_refused_key_is_named_but_not_shown_or_retried(setting, site, proxy, cli, monkeypatch):
    monkeypatch.setenv(setting, "hunter2")
    message = cli("info", site.cube, status=2)
    assert "refused the access key" in message
    assert "hunter2" not in message
    assert len(proxy.requests) <= 2
    with pytest.raises(StoreError, match="refused the access key"):
        storage.fetch(site.samples, [".csv"])


@pytest.mark.parametrize(
    ("code", "hours_ahead", "message"),
    [
        ("RequestTimeTooSkewed", 0, "clock"),
        ("", 1, "clock"),
        ("InvalidObjectState", 0, "is archived"),
        ("AccessDenied", 0, "refused the access key"),
    ],
)
def test_a_refusal_is_blamed_on_its_own_cause(code, hours_ahead, message, monkeypatch):
    body = f"<Error><Code>{code}</Code></Error>".encode() if code else b""
    with serving(Refusing, refusal=(403, body, {"Date": formatdate(time.time() + 3600 * hours_ahead)})) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "dummy")
        with pytest.raises(StoreError, match=message):
            storage.read_bytes("s3://lab/samples.csv")


def test_no_credentials_is_an_error_before_any_request(site, proxy, cli, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    assert "no credentials are set" in cli("info", site.cube, status=2)
    assert not proxy.requests


def test_an_endpoint_that_never_answered_is_not_waited_for(cli, monkeypatch):
    endpoint = f"{HOST}:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
    monkeypatch.setenv("TIMBERCUBE_STORE_WAIT_SECONDS", "100")
    monkeypatch.setattr("timbercube.buckets.FIRST_CONTACT_SECONDS", 0.2)
    pauses = []
    monkeypatch.setattr("timbercube.buckets.random.uniform", lambda *_: pauses.append(1) or 1)
    assert f"the store at http://{endpoint} is unreachable" in cli("info", "s3://lab/cube.zarr", status=2)
    assert len(pauses) < 20


@pytest.mark.parametrize("endpoint", ["http://me:hunter2@127.0.0.1:{}", "http://me:hunter2@127.0.0.1:{}x/?t=hunter2"])
def test_a_password_in_the_endpoint_reaches_no_message_or_traceback(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.format(free_port()))
    monkeypatch.setattr("timbercube.buckets.FIRST_CONTACT_SECONDS", 0)
    with pytest.raises(StoreError) as raised:
        timbercube.Cube("s3://lab/cube.zarr")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("s3://key:se/cr+et@lab/run/", "s3://lab/run"),
        ("https://me:p@ss@example.org:8443/a.csv?X-Amz-Credential=a/b", "https://example.org:8443/a.csv"),
        ("https://example.org:8443/a@2x.png?token", "https://example.org:8443/a@2x.png"),
        ("az://lab/a.csv?sig=secret", "az://lab/a.csv"),
        ("s3://lab/from me@home/why? [1].csv", "s3://lab/from me@home/why? [1].csv"),
    ],
)
def test_a_public_url_loses_its_secrets_and_nothing_else(given, public):
    assert storage.public_url(given) == public


@pytest.fixture
def website(study):
    quiet = type("Quiet", (http.server.SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with serving(functools.partial(quiet, directory=study.folder)) as url:
        yield url


@pytest.mark.parametrize(
    ("url", "message"),
    [("s3://", "names no bucket"), ("s3://a b/c", "not a bucket's name"), ("s3://a/b?versionId=1", "object versions")],
)
def test_a_url_that_cannot_be_read_says_why(url, message):
    with pytest.raises(StoreError, match=message):
        storage.fetch(url, [".csv"])


def test_no_secret_reaches_a_run_or_its_messages(site, settings, website, cli):
    def keyed(url):
        return url.replace("s3://", "s3://me:hunter2/x@")

    plots = ["--plots", f"{website}/plots.geojson?signature=hunter2"]
    said = cli("screen", keyed(site.cube), keyed(site.samples), *plots, "--out", keyed(site.out))
    said += cli("screen", site.cube, f"{website}/gone.csv?signature=hunter2", "--out", site.out, status=2)
    written = b"".join(contents(site.out).values()) + said.encode()
    assert f"{website}/plots.geojson".encode() in written
    for secret in ("hunter2", settings["AWS_ACCESS_KEY_ID"], settings["AWS_SECRET_ACCESS_KEY"]):
        assert secret.encode() not in written


def test_names_with_glob_characters_mean_only_themselves(site, prefix, study):
    neighbour = f"{prefix}/run1/parts/keep.txt"
    storage.write_bytes(neighbour, b"theirs")
    storage.write_bytes(f"{prefix}/lab [a]*?/sheet [1].csv", (study.folder / "samples.csv").read_bytes())
    storage.write_bytes(f"{prefix}/lab a12/sheet 1.csv", b"not this one")
    for alpha in (0.1, 0.05):
        options = {"plots": f"{site.study}/plots.geojson", "alpha": alpha, "overwrite": True}
        run = timbercube.screen(site.cube, f"{prefix}/lab [a]*?", f"{prefix}/run[1]", **options)
    assert run.samples["verdict"].equals(site.on_disk.samples["verdict"])
    assert len(storage.files_below(f"{run.url}/parts")) == len(storage.files_below(f"{site.on_disk.url}/parts"))
    assert storage.read_bytes(neighbour) == b"theirs"


def folder_at(url):
    return RunFolder(url, "toy", options={}, inputs={}, outputs=["a.csv"])


def test_another_processs_writes_are_seen_at_once(prefix, store):
    key = prefix.split("/", 3)[3]
    storage.write_bytes(f"{prefix}/a.csv", b"1")
    assert list(storage.list_files(prefix, [".csv"])) == ["a.csv"] == list(storage.names_in(prefix))
    store.client.put_object(Bucket=store.bucket, Key=f"{key}/b.csv", Body=b"2")
    assert storage.fetch(f"{prefix}/b.csv", [".csv"])[0].path.read_bytes() == b"2"
    assert storage.names_in(prefix) == {"a.csv", "b.csv"}


def test_empty_folders_in_a_bucket_are_nobodys_files(prefix, store):
    key = prefix.split("/", 3)[3]
    store.client.put_object(Bucket=store.bucket, Key=f"{key}/", Body=b"")
    storage.write_bytes(f"{prefix}/old/deep/notes.txt", b"theirs")
    with pytest.raises(InputError, match="not a Timbercube run"):
        folder_at(prefix)
    storage.remove(prefix, ["old/deep/notes.txt"])
    folder = folder_at(prefix)
    assert folder.start() == set()
    storage.write_bytes(folder.file("a.csv"), b"1")
    folder.finish()
    assert folder_at(prefix).finished
    assert json.loads(storage.read_bytes(f"{prefix}/run.json"))["job"] == "toy"


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_runs_that_race_for_a_prefix_one_wins_whole(overwrite, prefix):
    race(prefix, overwrite)


def test_an_object_that_was_edited_is_noticed_and_kept(prefix):
    for _ in range(2):
        with folder_at(prefix) as folder:
            assert not folder.finished
            folder.start()
            storage.write_bytes(folder.file("a.csv"), b"1")
            folder.finish()
        assert folder_at(prefix).finished
        storage.write_bytes(f"{prefix}/a.csv", b"2")
    assert storage.read_bytes(f"{prefix}/a.edited-1.csv") == b"2"
    with pytest.raises(InputError, match="is an input"):
        RunFolder(prefix, "toy", options={}, inputs={"url": f"{prefix}/a.csv"}, outputs=["a.csv"])
    storage.check_output_file(f"{prefix}/new.csv", "a report", [".csv"], b"1")
    with pytest.raises(InputError, match="is not a report"):
        storage.check_output_file(f"{prefix}/a.csv", "a report", [".csv"], b"1")


def test_a_chunk_lost_from_the_bucket_is_an_error(site, prefix, study, cli):
    upload(study.folder / "cube.zarr", url := f"{prefix}/cube.zarr")
    storage.remove(url, ["variance/0.0.0.0"])
    assert "variance/0.0.0.0 is missing" in cli("info", url, "--verify", status=2)
    with pytest.raises(StoreError, match="is missing"):
        timbercube.screen(url, site.samples, site.out, plots=f"{site.study}/plots.geojson")
    with pytest.raises(StoreError, match="is missing"):
        timbercube.Cube(url).dataset["variance"].load()
    site.assert_unfinished()
