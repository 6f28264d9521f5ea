import mimetypes
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import timbercube

TILE = "/layers/Betula-reach/tiles/WebMercatorQuad/3/4/2.png"


def test_an_address_beyond_loopback_needs_a_token(cli, cube, monkeypatch):
    monkeypatch.setenv("TIMBERCUBE_TOKEN", "")
    # The cube is missing, so that nothing could listen even if the guard were gone.
    assert "TIMBERCUBE_TOKEN" in cli("serve", f"{cube.url}-missing", "--host", "0.0.0.0", status=2)


def test_a_taken_port_gets_a_message(cli, cube):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("serve", cube.url, "--port", taken.getsockname()[1], status=2)


def test_a_run_on_another_cube_and_two_runs_of_one_name_are_refused(connect, cube, published_cube, screened, tmp_path):
    with pytest.raises(timbercube.TimbercubeError, match="was run on cube"):
        connect(published_cube, [screened])
    with pytest.raises(timbercube.TimbercubeError, match="both called screened"):
        connect(cube, [screened, shutil.copytree(screened.url, tmp_path / "screened")])


def test_the_token_works_as_a_header_or_in_the_url_and_nothing_else_does(connect, cube):
    client = connect(cube, token="s3cret é")
    for path in ("/", "/layers", TILE, "/runs", "/metrics", "/docs", "/openapi.json", "/outlines.geojson"):
        assert client.get(path).status_code == 401
        assert client.get(path, params={"token": "s3cret"}).status_code == 401
        assert client.get(path, params={"token": "s3cret é"}).status_code == 200
    assert client.post("/screen", json={}).status_code == 401
    assert client.get("/static/%2E%2E/layers").status_code == 404
    assert client.get("/healthz").json() == {"status": "ok"}


def test_only_a_token_given_in_the_url_is_carried_into_links(connect, cube):
    client = connect(cube, token="s3cret")
    about = client.get(client.get("/layers?token=s3cret").json()[0]["tilejson"]).json()
    assert client.get(about["tiles"][0].format(z=3, x=4, y=2)).status_code == 200
    by_header = client.get("/layers", headers={"Authorization": "Bearer s3cret", "Host": "maps.example.org"})
    assert by_header.status_code == 200
    assert "s3cret" not in by_header.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_other_sites_cannot_read_through_a_browser(client, headers, status):
    answer = client.get(TILE, headers=headers)
    assert answer.status_code == status
    assert "access-control-allow-origin" not in answer.headers


def test_other_sites_cannot_post_a_form(client):
    assert (
        client.post("/screen", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status_code
        == 403
    )


def test_the_reference_and_the_stores_are_never_served(client, cube, study):
    assert {each["kind"] for each in client.get("/layers").json()} == {
        *("expected", "spread", "uncertainty", "uncertainty-classes", "reach")
    }
    for path in (
        "/layers/Betula-distance_km/download.tif",
        "/layers/distance_km/download.tif",
        "/layers/model%2F0%2Freference%2Flon/download.tif",
        "/static/..%2Fguard.py",
        "/runs/screened/run.json",
        f"/runs/{cube.url.replace('/', '%2F')}x/queue",
    ):
        assert client.get(path).status_code == 404
    for path in ("/", "/layers", "/runs", "/runs/screened/rows/1", "/layers/Betula-reach/download.tif", "/metrics"):
        assert str(study.folder).encode() not in client.get(path).content
    assert client.get(TILE, params={"url": cube.url, "variable": "distance_km"}).content == client.get(TILE).content


def test_the_api_is_documented_and_no_parameter_is_a_url_a_crs_or_an_expression(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths["/screen"]["post"]["requestBody"]["content"]) == {"multipart/form-data", "application/json"}
    parameters = [each for path in paths.values() for route in path.values() for each in route.get("parameters", [])]
    assert {each["name"] for each in parameters if each["in"] == "query"} == {
        *("format", "tilesize", "rescale", "colormap_name", "tile_format", "use_epsg"),
        *("search", "offset", "limit", "verdict", "action", "decision", "supplier", "plot"),
        *("shipment", "sample", "row", "tables"),
        *("from", "to", "changed", "sort", "withdrawn", "again", "reason", "purge", "replaces", "job"),
    }


def test_a_cube_replaced_under_the_server_is_an_error_never_a_mixture(connect, cube, published_cube, study, tmp_path):
    client = connect(shutil.copytree(cube.url, tmp_path / "cube"))
    before = client.get(TILE).content
    shutil.rmtree(tmp_path / "cube")
    shutil.copytree(published_cube.url, tmp_path / "cube")
    assert client.get(TILE).content == before
    rows = study.trees(25, 57, claim="Latvia").to_dict("records")
    for answer in (
        client.get("/layers/Betula-Sr-expected/point/25,57"),
        client.post("/screen", json={"samples": rows}),
    ):
        assert answer.status_code == 503
        assert str(tmp_path) not in answer.text


def test_the_command_serves_without_torch_never_logs_the_token_and_survives_a_kill(
    connect, cube, screened, study, tmp_path
):
    command = [sys.executable, "-X", "importtime", "-m", "timbercube", "serve", cube.url, "--run", screened.url]
    command += ["--store", str(tmp_path / "store")]
    with (tmp_path / "log").open("w") as log:
        environment = os.environ | {"TIMBERCUBE_TOKEN": "s3cret"}
        server = subprocess.Popen(
            [*command, "--port", "0"], env=environment, stdout=subprocess.PIPE, stderr=log, text=True
        )
    try:
        first = server.stdout.readline() + server.stdout.readline()
        url = re.search(r"http://[\d.:]+", first)[0]
        # A first screening imports and calibrates, which on a busy machine outlasts httpx's five seconds.
        with httpx.Client(base_url=url, params={"token": "s3cret"}, timeout=120) as client:
            tile = "/runs/screened/rows/1/posterior/tiles/WebMercatorQuad/3/4/2.png"
            assert [client.get(path).status_code for path in ("/", tile, "/nothing")] == [200, 200, 404]
            assert client.post("/screen", json={"samples": study.trees(25, 57).to_dict("records")}).status_code == 200
            metrics = client.get("/metrics").text
    finally:
        server.kill()
        printed = server.communicate()[0] + Path(log.name).read_text()
    assert 'timbercube_requests_total{route="/screen",status="200"} 1.0' in metrics
    assert "s3cret" not in first + printed + metrics
    imported = re.findall(r"\| +([\w.]+)$", printed, re.MULTILINE)
    assert "uvicorn" in imported
    assert "torch" not in imported
    assert f"kept in {tmp_path.as_posix()}/store" in first
    assert [each["samples"] for each in connect(cube, store=tmp_path / "store").get("/runs").json()] == [
        1,
        len(screened.samples),
    ]


def test_scripts_are_served_as_scripts_whatever_the_windows_registry_says(connect, cube, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert connect(cube).get("/static/page.js").headers["content-type"].startswith("text/javascript")
