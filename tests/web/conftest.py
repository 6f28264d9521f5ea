import json
import socket
import sqlite3
import threading
from contextlib import closing, contextmanager
from io import BytesIO
from urllib.parse import urlencode

import morecantile
import numpy as np
import pandas as pd
import pytest
import uvicorn
from fastapi.testclient import TestClient
from PIL import Image

import timbercube
from tests.fixtures.study import plots_at
from tests.web.browsing import TOKEN, has_loaded
from timbercube.web.server import create_app


@pytest.fixture(scope="session")
def odd_ids():
    return ["Å 12/b", "a/../b?c#d%2F&", "<img src=x onerror=alert(1)>", "x/posterior/tiles"]


@pytest.fixture(scope="session")
def odd(study, cube, odd_ids):
    """Rows 1 to 4 have awkward ids, 5 and 6 share one, 7 grew off the map, and 8 has no map."""
    trees = study.trees([25, 25, 25, 25, 25, 33, 25, 25], [57, 57, 57, 57, 57, 64, 57, 57], claim="<b>plot</b>")
    trees = trees.assign(sample_id=[*odd_ids, "twin", "twin", "alien", "teak"], supplier="Wood & Söns / Riga")
    birch = study.reference.query("genus == 'Betula'")
    for name, share in {"d2H": 0, "d18O": 1, "d34S": 1, "Cl": 0, "Ca": 1, "Rb": 1, "Sr": 0, "Pb": 1}.items():
        trees.loc[6, name] = birch[name].quantile(share)
    trees.loc[7, "genus"] = "Tectona"
    plots = plots_at(**{"<b>plot</b>": (25, 57)})
    return timbercube.screen(cube, trees, study.folder / "odd run é", plots=plots)


@pytest.fixture(scope="session")
def located(study, cube):
    trees = pd.concat([study.trees(25, 57, 3), study.trees(24, 50, 2, "Quercus", seed=1)]).assign(supplier="Mixed")
    return timbercube.locate(cube, trees, study.folder / "served-locations")


@pytest.fixture(scope="session")
def lots(study, cube):
    """The frauds LOT-12 of Nordholz AG come first in the queue, and honest LOT-1 of Holz AG after them."""
    trees = study.trees([33, 33, 25, 25], [65, 65, 57, 57], claim="home", seed=3)
    trees["shipment_id"] = ["LOT-12", "LOT-12", "LOT-1", "LOT-7/a"]
    trees["supplier"] = ["Nordholz AG", "Nordholz AG", "Holz AG", "Holz AG"]
    return timbercube.screen(cube, trees, study.folder / "lots", plots=plots_at(home=(25, 57)))


@pytest.fixture(scope="session")
def batch(study):
    """The files of an upload: the honest LOT-1 and the false LOT-2, each with a plot file of its own."""
    trees = study.trees([25, 33], [57, 65], claim=["home", "away"], shipment_id=["LOT-1", "LOT-2"], supplier="Holz AG")
    return [
        ("samples", ("march.csv", trees.to_csv(index=False))),
        ("plots", ("home.geojson", json.dumps(plots_at(home=(25, 57))))),
        ("plots", ("away.geojson", json.dumps(plots_at(away=(20, 50))))),
    ]


@pytest.fixture(scope="session")
def connect():
    def client_of(*arguments, **options):
        return TestClient(create_app(*arguments, **options), base_url="http://127.0.0.1")

    return client_of


@pytest.fixture(scope="session")
def client(connect, cube, screened, odd, located, lots):
    with connect(cube, [screened, odd, located, lots]) as connected:
        yield connected


@contextmanager
def _listening(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def listening():
    """A context manager that serves an application on loopback, and gives its URL."""
    return _listening


@pytest.fixture(scope="module")
def live_server(cube, screened, odd, located, lots, tmp_path_factory):
    store = tmp_path_factory.mktemp("live") / "store"
    app = create_app(cube, [screened, odd, located, lots], "s3cret", store=store)
    with _listening(app) as url, closing(sqlite3.connect(":memory:")) as at_start:
        with closing(sqlite3.connect(store / "register.sqlite")) as register:
            register.backup(at_start)
        yield url, store, at_start


@pytest.fixture
def live(live_server):
    """The URL of a real server whose token is `s3cret`. Each test finds it with no batch and no decision."""
    url, store, at_start = live_server
    with closing(sqlite3.connect(store / "register.sqlite")) as register:
        at_start.backup(register)
    return url


@pytest.fixture(scope="session")
def pixel(client):
    """The RGBA that a layer's tile has at a place."""

    def at(layer, lon, lat, zoom=7, query=""):
        tms = morecantile.tms.get("WebMercatorQuad")
        tile = tms.tile(lon, lat, zoom)
        (west, south, east, north), (x, y) = tms.xy_bounds(tile), tms.xy(lon, lat)
        answer = client.get(f"{layer}/tiles/WebMercatorQuad/{zoom}/{tile.x}/{tile.y}.png{query}")
        assert answer.status_code == 200, answer.text
        image = np.array(Image.open(BytesIO(answer.content)).convert("RGBA"), int)
        assert image.shape == (256, 256, 4)
        return image[int((north - y) / (north - south) * 256), int((x - west) / (east - west) * 256)]

    return at


@pytest.fixture
def visit(page, live):
    """Open the page. Requests to other hosts are stopped, and listed in `visit.elsewhere`."""

    def stop(route):
        open_page.elsewhere.append(route.request.url)
        route.abort()

    def open_page(path="/", **state):
        page.goto(f"{live}{path}?token={TOKEN}#{urlencode(state)}")
        if path == "/":
            has_loaded(page)

    open_page.elsewhere = []
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), stop)
    return open_page
