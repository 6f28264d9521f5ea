"""A real store behind a proxy, and a real cluster whose workers reach it through that proxy too."""

import os
import shutil
import signal
import sys
from uuid import uuid4

import pytest

import timbercube
from infra.services import Cluster, Store
from tests.cloud.proxy import Proxy
from tests.cloud.site import Site, upload
from tests.fixtures.outside import ROOT, require


@pytest.fixture(scope="session", autouse=True)
def _stop_servers_when_terminated():
    """The servers have sessions of their own, so a time limit's SIGTERM must run the fixtures' clean-up."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    yield
    signal.signal(signal.SIGTERM, before)


@pytest.fixture(scope="session")
def program():
    """Require a program, from PATH or from where .ci/run installs it."""
    if sys.platform == "win32":
        pytest.skip("starting servers needs Linux")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{ROOT / '.servers/bin'}{os.pathsep}/usr/sbin")
        yield lambda name: require(shutil.which(name), f"needs {name} on PATH; .ci/run installs it")


@pytest.fixture(scope="session")
def store(program, tmp_path_factory):
    program("weed")
    with Store(tmp_path_factory.mktemp("store")) as running:
        yield running.start()


@pytest.fixture(scope="session")
def session_proxy(store):
    with Proxy(store.port) as running:
        yield running


@pytest.fixture(scope="session")
def settings(store, session_proxy):
    return store.environment | {"AWS_ENDPOINT_URL": session_proxy.url}


@pytest.fixture(scope="session")
def uploaded(store, settings, study, cube):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        url = f"s3://{store.bucket}/study"
        upload(study.folder / "cube.zarr", f"{url}/cube.zarr")
        upload(study.folder, url, ["reference.csv", "samples.csv", "plots.geojson"])
    return url


@pytest.fixture
def proxy(session_proxy, settings, monkeypatch):
    """The proxy, with no faults or requests yet, and with the AWS settings pointing at it."""
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    session_proxy.reset()
    yield session_proxy
    session_proxy.reset()


@pytest.fixture
def prefix(store, proxy):
    """An empty place in the bucket."""
    return f"s3://{store.bucket}/{uuid4().hex}"


@pytest.fixture(scope="session")
def on_disk(uploaded, study, tmp_path_factory):
    """From a copy of the cube, so that nothing that other tests left in memory can change a last digit."""
    folder = tmp_path_factory.mktemp("on-disk")
    shutil.copytree(study.folder / "cube.zarr", folder / "cube.zarr")
    # A claim may name a plot file's folder, so that has the same name as in the bucket.
    (folder / "study").mkdir()
    options = {"plots": shutil.copy(study.folder / "plots.geojson", folder / "study"), "watch": "RU,BY"}
    return timbercube.screen(folder / "cube.zarr", study.folder / "samples.csv", folder / "run", **options)


@pytest.fixture
def site(uploaded, prefix, on_disk):
    return Site(uploaded, f"{prefix}/run", on_disk)


@pytest.fixture(scope="session")
def cluster(settings, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), settings) as running:
        yield running.start(workers=2)
