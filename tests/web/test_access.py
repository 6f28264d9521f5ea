"""Named users, organisations, tokens in links, and proxies."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from tests.fixtures.outside import not_on_windows
from timbercube.errors import InputError
from timbercube.web.server import create_app
from timbercube.web.users import User, Users, add_user, read_users, remove_user

TOKEN = "a+b/c="
TILE = "tiles/WebMercatorQuad/3/4/2.png"


@pytest.fixture(scope="module")
def users_file(tmp_path_factory):
    return tmp_path_factory.mktemp("users") / "users.csv"


@pytest.fixture(scope="module")
def tokens(users_file):
    named = {"Ann": "Acme", "Al": "Acme", "Bob": "acme"}
    return {name: add_user(users_file, User(name, organisation))[0] for name, organisation in named.items()}


@pytest.fixture(scope="module")
def as_user(cube, lots, users_file, tokens):
    app = create_app(cube, [lots], TOKEN, users=users_file)

    def client_of(name=None):
        headers = {"Authorization": f"Bearer {tokens.get(name, name)}"} if name else {}
        return TestClient(app, base_url="http://lab.test", headers=headers)

    return client_of


@pytest.fixture(scope="module")
def anns_batch(as_user, batch):
    return as_user("Ann").post("/screen", files=batch).json()["run"]


def routes_of(client, run):
    """Every documented route of a run, as (method, URL)."""
    values = {"run": run, "row": 1, "sample_id": "T0-0", "shipment_id": "LOT-1", "supplier": "Holz AG", "format": "png"}
    values |= {"kind": "posterior", "tileMatrixSetId": "WebMercatorQuad", "z": 3, "x": 4, "y": 2, "lon": 25, "lat": 57}
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        if "{run}" in path:
            name = "samples.csv" if "/files/" in path else "march.csv" if "/inputs/" in path else "samples"
            yield from ((method, path.format(**values, input="samples", name=name) + "?row=1") for method in methods)


def test_another_organisation_gets_nothing_from_any_route_or_tile(as_user, anns_batch):
    ann, bob, operator = as_user("Ann"), as_user("Bob"), as_user(TOKEN)
    routes, body = list(routes_of(ann, anns_batch)), {"decision": "hold"}
    assert len(routes) > 40
    never = bob.get("/runs/never/queue").json()["detail"].replace("never", anns_batch)
    for method, url in routes:
        # Ann asks first, so that anything that can be cached has been.
        if method != "delete":
            assert ann.request(method, url, json=body).status_code == 200, url
        for stranger in (bob, operator):
            answer = stranger.request(method, url, json=body)
            assert (answer.status_code, answer.json()["detail"]) == (404, never), url
    assert bob.get("/runs").json() == []
    assert [each["name"] for each in operator.get("/runs").json()] == ["lots"]


def test_a_map_key_reads_its_organisations_layers_and_no_other_route(as_user, anns_batch):
    anns, bobs = (as_user(as_user(name).get("/map-key").json()["key"]) for name in ("Ann", "Bob"))
    for method, url in routes_of(as_user("Ann"), anns_batch):
        statuses = [each.request(method, url, json={"decision": "hold"}).status_code for each in (anns, bobs)]
        assert statuses == ([200, 404] if "/posterior/" in url else [403, 403]), url
    like_a_layer = f"/runs/{anns_batch}/shipments/LOT-1/posterior/legend.json/evidence.html"
    for path in ("/", "/runs", "/map-key", "/metrics", "/openapi.json", "/templates/samples.csv", like_a_layer):
        assert anns.get(path).status_code == 403, path
    assert anns.post("/screen", json={}).status_code == 403
    assert anns.post("/sign-in", json={"token": anns.headers["Authorization"].split()[1]}).status_code == 401


@pytest.mark.parametrize("prefix", ["", "/timber"])
def test_a_gis_follows_a_map_key_from_the_list_of_layers_to_a_tile(as_user, prefix):
    gis, key = as_user(), as_user(TOKEN).get("/map-key").json()["key"]
    gis.headers["X-Forwarded-Prefix"] = prefix
    template = re.search(r'template="([^"]+)"', gis.get("/WMTSCapabilities.xml", params={"token": key}).text)[1]
    assert template.endswith(f"?token={key}")
    tile = template.format(TileMatrix=3, TileCol=4, TileRow=2).replace(f"lab.test{prefix}", "lab.test")
    assert gis.get(tile).headers["content-type"] == "image/png"


def test_a_map_key_dies_with_its_token(as_user, users_file):
    def new_key():
        return as_user(add_user(users_file, User("Gus", "Acme"))[0]).get("/map-key").json()["key"]

    replaced, key = new_key(), new_key()
    assert [as_user(each).get("/layers").status_code for each in (replaced, key)] == [401, 200]
    remove_user(users_file, User("Gus", "Acme"))
    assert as_user(key).get("/layers").status_code == 401


def test_colleagues_share_batches_and_each_decision_bears_its_makers_name(as_user, anns_batch):
    al, url = as_user("Al"), f"/runs/{anns_batch}/shipments/LOT-2/decisions"
    assert [(each["name"], each["user"]) for each in al.get("/runs").json()] == [(anns_batch, "Ann")]
    al.post(url, json={"decision": "refuse", "note": "", "user": "Ann", "time": "2001-01-01T00:00:00Z"})
    (decision,) = as_user("Ann").get(url).json()
    assert decision["user"] == "Al"
    assert not decision["time"].startswith("2001")


def test_the_operators_runs_and_metrics_are_not_a_customers(as_user):
    paths = ("/runs/lots/queue", f"/runs/lots/rows/1/posterior/{TILE}", "/metrics", f"/layers/Betula-reach/{TILE}")
    assert [as_user(TOKEN).get(path).status_code for path in paths] == [200, 200, 200, 200]
    assert [as_user("Ann").get(path).status_code for path in paths] == [404, 404, 403, 200]


def test_only_the_host_has_the_expected_layers_unless_they_are_shared(as_user, connect, cube, users_file, tokens):
    values = {"tileMatrixSetId": "WebMercatorQuad", "z": 3, "x": 4, "y": 2, "lon": 25, "lat": 57, "format": "npy"}
    paths = [path for path in as_user(TOKEN).get("/openapi.json").json()["paths"] if "{layer}" in path]
    urls = [path.format(layer="Betula-Sr-expected", **values) for path in paths]
    assert len(urls) > 6
    for name, status in ((TOKEN, 200), ("Ann", 403)):
        for client in (as_user(name), as_user(as_user(name).get("/map-key").json()["key"])):
            assert {client.get(url).status_code for url in urls} == {status}
            for listing in ("/layers", "/WMTSCapabilities.xml"):
                assert ("-expected" in client.get(listing).text) == (status == 200)
    shared = connect(cube, users=users_file, share_layers=True)
    assert shared.get(urls[0], params={"token": tokens["Ann"]}).status_code == 200


def test_users_commands_at_once_lose_no_change(tmp_path):
    file, leaving = tmp_path / "users.csv", [User(f"Old {number}", "Acme") for number in range(10)]
    for user in leaving:
        add_user(file, user)
    with ThreadPoolExecutor(8) as pool:
        for user in leaving:
            pool.submit(remove_user, file, user)
            pool.submit(add_user, file, User(user.name, "Birk"))
    assert sorted(each.organisation for each in read_users(file).values()) == ["Birk"] * 10


@not_on_windows("permission bits")
def test_adding_a_user_keeps_the_files_permissions_and_says_what_else_it_did(cli, tmp_path):
    def add(name, organisation):
        return cli("users", "add", file, name, "--organisation", organisation)

    file = tmp_path / "users.csv"
    assert "new organisation" in add("Ann", "Acme")
    assert file.stat().st_mode & 0o777 == 0o600
    file.chmod(0o640)
    said = [add("Al", "Acme"), add("Ann", "Acme"), add("Ann", "acme")]
    assert ["replaces" in each for each in said] == [False, True, False]
    assert ["shares nothing with Acme" in each for each in said] == [False, False, True]
    assert file.stat().st_mode & 0o777 == 0o640
    file.write_text(saved := f"Name;Organisation;token_sha256;Phone\nAnn;Acme;{'a' * 64};123\n")
    assert list(read_users(file).values()) == [User("Ann", "Acme")]
    assert "lost" in cli("users", "add", file, "Al", "--organisation", "Acme", status=2)
    assert file.read_text() == saved


def test_the_file_holds_only_hashes_and_a_running_server_follows_it(as_user, users_file, cli):
    first = cli("users", "add", users_file, "Eve", "--organisation", "Elm, Oak & Co").split()[0]
    assert first not in users_file.read_text()
    assert hashlib.sha256(first.encode()).hexdigest() in users_file.read_text()
    assert as_user(first).get("/runs").status_code == 200
    assert as_user(hashlib.sha256(first.encode()).hexdigest()).get("/runs").status_code == 401
    second = cli("users", "add", users_file, "Eve", "--organisation", "Elm, Oak & Co").split()[0]
    assert [as_user(token).get("/runs").status_code for token in (first, second)] == [401, 200]
    cli("users", "remove", users_file, "Eve", "--organisation", "Elm, Oak & Co")
    assert [as_user(token).get("/runs").status_code for token in (second, "Ann")] == [401, 200]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("name,organisation,token_sha256\nAnn,Acme,plain-token", "row 2"),
        (f"name,organisation,token_sha256\nAnn,,{'a' * 64}", "row 2"),
        (f"name,organisation,token_sha256\nAnn,Acme,{'a' * 64}\nBob,Birk,{'A' * 64}", "token of Ann"),
    ],
)
def test_a_faulty_users_file_is_refused_at_start_and_admits_nobody_later(tmp_path, text, cause):
    token, _ = add_user(file := tmp_path / "users.csv", User("Ann", "Acme"))
    users = Users(file=file)
    file.write_text(text)
    assert users.holder_of(token) is None
    with pytest.raises(InputError, match=cause):
        Users(file=file)


def test_a_visitor_gets_a_sign_in_page_and_a_program_gets_json(as_user, tokens):
    visitor = as_user()
    for path in ("/", "/docs", "/runs/lots/shipments/LOT-1/evidence.html"):
        answer = visitor.get(path, headers={"Accept": "text/html"})
        assert (answer.status_code, "<form" in answer.text) == (401, True)
    assert "token" in visitor.get("/runs").json()["detail"]
    assert visitor.post("/sign-in", json={"token": "wrong"}).status_code == 401
    assert "HttpOnly" in visitor.post("/sign-in", json={"token": tokens["Bob"]}).headers["set-cookie"]
    assert visitor.get("/runs").status_code == 200
    assert visitor.post("/screen", headers={"Origin": "http://other.test"}).status_code == 403
    visitor.delete("/sign-in")
    assert visitor.get("/runs").status_code == 401


def test_a_link_on_another_site_cannot_swap_a_signed_in_users_account(as_user, tokens):
    visitor = as_user()
    visitor.headers["Accept"] = "text/html"
    visitor.get("/", params={"token": tokens["Ann"]})
    linked = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert '"Ann"' in visitor.get("/", params={"token": tokens["Bob"]}, headers=linked).text
    assert '"Bob"' in visitor.get("/", params={"token": tokens["Bob"]}).text


@pytest.mark.parametrize("written", ["a+b/c=", "a%2Bb%2Fc%3D", "a%252Bb%252Fc%253D", "a%20b/c="])
def test_a_token_with_plus_and_slash_works_however_a_client_escapes_it(as_user, written):
    client, layer = as_user(), "/layers/Betula-reach"
    about = client.get(f"{layer}/WebMercatorQuad/tilejson.json?token={written}").json()
    assert about["tiles"][0].endswith("?token=a%2Bb%2Fc%3D")
    template = re.search(r'template="([^"]+)"', client.get(about["wmts"]).text)[1]
    assert client.get(template.format(TileMatrix=3, TileCol=4, TileRow=2, TileMatrixSet="")).status_code == 200


def test_behind_a_proxy_links_and_the_cookie_take_the_public_address(as_user, tokens):
    proxied = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "maps.test", "X-Forwarded-Prefix": "/timber"}
    about = as_user("Ann").get("/layers/Betula-reach/WebMercatorQuad/tilejson.json", headers=proxied).json()
    assert about["tiles"][0].startswith("https://maps.test/timber/layers/Betula-reach/tiles/")
    assert as_user().get("/runs", headers=proxied | {"X-Forwarded-Prefix": "/static"}).status_code == 401
    answer = as_user().post(
        "/sign-in", json={"token": tokens["Ann"]}, headers=proxied | {"Origin": "https://maps.test"}
    )
    assert {"Secure", "Path=/timber"} <= set(answer.headers["set-cookie"].split("; "))


def test_without_a_token_a_proxy_on_this_machine_is_refused(client):
    answer = client.get("/runs", headers={"X-Forwarded-For": "192.0.2.7"})
    assert (answer.status_code, "proxy" in answer.json()["detail"]) == (403, True)
