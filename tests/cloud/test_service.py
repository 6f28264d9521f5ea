"""The server as it is deployed: a store in a bucket, two servers on one PostgreSQL database, and nginx for TLS."""

import os
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme
from fastapi.testclient import TestClient

from infra.services import HOST, Process, free_port, listens, python
from tests.cloud.site import upload
from tests.fixtures.importer import FAR, Importer
from tests.stored.test_store_format_1 import check_nothing_is_lost, unpacked, users_of
from timbercube.errors import InputError
from timbercube.storage import files_below
from timbercube.web.server import create_app

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen {host}:{public} ssl;
        ssl_certificate server.pem; ssl_certificate_key server.pem;
        client_max_body_size 32m;
        location /timber/ {{
            proxy_pass http://{host}:{private}/;
            proxy_set_header X-Forwarded-Proto https;
            proxy_set_header X-Forwarded-Host $http_host;
            proxy_set_header X-Forwarded-Prefix /timber;
        }}
    }}
}}
"""


def test_a_store_in_a_bucket_needs_a_database(prefix, cube):
    with pytest.raises(InputError, match="--database"):
        create_app(cube, store=prefix)


def test_two_servers_that_start_and_take_uploads_at_once_share_one_register(prefix, cube, study, new_database):
    def start(seed):
        return Importer(TestClient(create_app(cube, store=prefix, database=database), "http://localhost"), study, seed)

    database = new_database()
    with ThreadPoolExecutor(2) as pool:
        first, second = servers = list(pool.map(start, (100, 200)))
        runs = list(pool.map(lambda each: each.upload(each.boards("LOT 1/é", FAR), name="lab [1]"), servers))
    first.decide("LOT 1/é", "hold")
    entry = second.entry("LOT 1/é")
    assert (entry["verdict"], entry["samples"], entry["decision"]) == ("rejected", 2, "hold")
    assert "LOT 1/é" in second.client.get(f"/runs/{runs[0]}/files/shipments.csv").text
    assert second.client.get(f"/shipments/{entry['id']}/case.zip").status_code == 200
    assert [second.client.delete(f"/runs/{run}?purge=true").status_code for run in runs] == [204, 204]
    assert (first.get("/runs"), files_below(prefix)) == ([], {"store.json"})


def test_a_store_of_format_1_in_a_bucket_migrates_to_postgresql(prefix, new_database, tmp_path):
    upload(unpacked(tmp_path) / "store", prefix)
    check_nothing_is_lost(*users_of(tmp_path, store=prefix, database=new_database()))


def test_behind_nginx_a_user_signs_in_uploads_decides_and_follows_links_over_tls(
    program, cube, study, tmp_path, request
):
    public, private, authority = free_port(), free_port(), trustme.CA()
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "nginx.conf").write_text(NGINX.format(host=HOST, public=public, private=private))
    arguments = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    nginx = Process(arguments, tmp_path / "nginx.log", {})
    request.addfinalizer(nginx.stop)
    settings = {"TIMBERCUBE_TOKEN": "secret", "PYTHONPATH": os.fspath(request.config.rootpath)}
    server = python(
        "timbercube", "serve", cube.url, "--port", private, log=tmp_path / "server.log", environment=settings
    )
    request.addfinalizer(server.stop)
    nginx.wait_until(lambda: listens(public))
    server.wait_until(lambda: listens(private))

    authority.configure_trust(context := ssl.create_default_context())
    origin = f"https://{HOST}:{public}"
    options = {"verify": context, "headers": {"Origin": origin}, "timeout": 120, "trust_env": False}
    with httpx.Client(base_url=f"{origin}/timber", **options) as client:
        assert client.get("/shipments").status_code == 401
        assert "Secure" in client.post("/sign-in", json={"token": "secret"}).headers["set-cookie"]
        user = Importer(client, study)
        run = user.upload(user.boards("LOT 1/é", FAR))
        assert client.post(f"/runs/{run}/shipments/LOT%201%2F%C3%A9/decisions", json={"decision": "hold"}).is_success
        assert user.listed(decision="hold") == ["LOT 1/é"]
        tile = user.get(user.get("/layers")[0]["tilejson"])["tiles"][0].format(z=3, x=4, y=2)
        assert tile.startswith(f"{origin}/timber/")
        assert client.get(tile).headers["content-type"] == "image/png"
        assert client.post("/screen", headers={"Origin": "https://other.test"}).status_code == 403
