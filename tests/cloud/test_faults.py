"""Nothing is lost or doubled when the store, the client, a worker or the scheduler fails."""

import os
import signal
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from distributed import Client

import timbercube
from infra.services import HOST, Cluster, free_port
from tests.cloud.proxy import FAULTS
from tests.cloud.site import LAST_PART, command, differing, hold_last_part, is_held, wait_for
from timbercube import storage
from timbercube.errors import ClusterError, InputError, StoreError
from timbercube.execution.scheduling import run_tasks, workers_at


def blocks_written(proxy):
    return Counter(path.rpartition("/")[2] for path in proxy.written() if "/samples-" in path)


def test_a_cluster_builds_screens_and_locates_through_one_failure_in_twenty(
    site, proxy, cluster, prefix, study, tmp_path
):
    proxy.fail_every = 20
    site.screen(scheduler=cluster.address)
    site.assert_equals_the_run_on_disk()
    birch, options = study.reference.query("genus == 'Betula'")[:60], {"resolution": 0.3, "analytes": ["d2H", "d18O"]}
    built = timbercube.build(birch, f"{prefix}/cube.zarr", scheduler=cluster.address, **options)
    cube = timbercube.build(birch, tmp_path / "cube.zarr", **options)
    assert (built.id, built.verify()) == (cube.id, cube.verify())
    there = timbercube.locate(built, study.samples[:140], f"{prefix}/located", maps=True, scheduler=cluster.address)
    here = timbercube.locate(cube, study.samples[:140], maps=True)
    assert differing(there.url, here.url, (".csv", ".geojson", ".0.0")) == []
    assert {request.fault for request in proxy.requests} >= set(FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_kind_of_request_survives_each_fault(fault, prefix, proxy):
    data = os.urandom(300_000)
    proxy.rule = lambda request: fault if len(proxy.requests) % 2 else None
    storage.write_bytes(f"{prefix}/a.csv", data)
    assert storage.read_bytes(f"{prefix}/a.csv") == data
    assert [file.path.read_bytes() for file in storage.fetch(prefix, [".csv"])] == [data]
    storage.remove(prefix, ["a.csv"])
    assert storage.read_if_there(f"{prefix}/a.csv") is None


def test_a_killed_workers_block_is_done_again_and_no_other(site, proxy, cluster):
    with site.screening_until_held(proxy, scheduler=cluster.address) as run:
        with Client(cluster.address, set_as_default=False) as client:
            wait_for(lambda: sum(map(len, client.processing().values())) == 1)
            [busy] = [worker for worker, tasks in client.processing().items() if tasks]
            psutil.Process(client.run(os.getpid, workers=[busy])[busy]).kill()
        proxy.release("reset")
        run.result(120)
    site.assert_equals_the_run_on_disk()
    assert blocks_written(proxy)[LAST_PART] == 1
    cluster.wait_for_workers()


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_client_resumes_with_only_the_unfinished_block(stop, site, proxy, cluster):
    hold_last_part(proxy)
    # A shell may start the tests with Ctrl-C ignored, which a child would inherit.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with command(*site.arguments, "--scheduler", cluster.address, preexec_fn=interruptible) as client:
        wait_for(lambda: client.poll() is not None or is_held(proxy))
        client.send_signal(signal.Signals[stop])
        said = client.communicate(timeout=120)[0]
    assert client.returncode in (-signal.SIGKILL, 1)
    assert "Traceback" not in said
    site.assert_unfinished()
    # The worker outlives its client, so its write is refused here rather than left to land.
    proxy.release("403")
    with Client(cluster.address, set_as_default=False) as watcher:
        wait_for(lambda: not any(watcher.run(lambda dask_worker: len(dask_worker.active_keys)).values()))
    proxy.reset()
    site.screen()
    assert blocks_written(proxy) == {LAST_PART: 1}
    site.assert_equals_the_run_on_disk()


def test_a_run_waits_out_a_restart_of_the_store(site, proxy, monkeypatch):
    monkeypatch.setattr("timbercube.buckets.FIRST_CONTACT_SECONDS", 0)
    with site.screening_until_held(proxy) as run:
        proxy.rule = lambda request: "reset"
        proxy.release("reset")
        wait_for(lambda: sum(request.path.endswith(LAST_PART) for request in proxy.requests) > 5)
        proxy.rule = lambda request: None
        run.result(60)
    site.assert_equals_the_run_on_disk()


@pytest.mark.parametrize(("fault", "message"), [("reset", "is unreachable"), ("507", "free space")])
def test_a_run_whose_store_is_lost_or_full_never_looks_finished(fault, message, site, proxy, monkeypatch):
    monkeypatch.setenv("TIMBERCUBE_STORE_WAIT_SECONDS", "0.3")
    proxy.rule = lambda request: fault if request.method == "PUT" and request.path.endswith("plots.csv") else None
    with pytest.raises(StoreError, match=message):
        site.screen()
    site.assert_unfinished()
    monkeypatch.delenv("TIMBERCUBE_STORE_WAIT_SECONDS")
    proxy.reset()
    site.screen()
    assert not blocks_written(proxy)
    site.assert_equals_the_run_on_disk()


@pytest.mark.parametrize("private", ["cube", "out"])
def test_a_path_that_workers_cannot_see_is_refused(private, site, cluster, study, tmp_path, monkeypatch):
    # Each process has its own /proc/self/cwd, so this path is like a disk that only the client has.
    monkeypatch.chdir(tmp_path)
    Path("cube").symlink_to(study.folder / "cube.zarr")
    places = {"cube": site.cube, "out": site.out, private: f"/proc/self/cwd/{private}"}
    with pytest.raises(ClusterError, match=rf"/proc/self/cwd/{private}.* use s3:// URLs"):
        timbercube.locate(places["cube"], site.samples, places["out"], scheduler=cluster.address)
    assert "run.json" not in storage.files_below(places["out"])
    assert not list(cluster.folder.glob("*/out"))


def test_a_worker_that_joins_late_is_sent_the_input_that_it_cannot_see(tmp_path, monkeypatch):
    # Each process has its own /proc/self/cwd: the first worker shares the client's folder, and the second does not.
    with Cluster(tmp_path, {}) as own, workers_at(own.start(workers=1).address) as workers:
        monkeypatch.chdir(tmp_path / "worker-1")
        Path("samples.csv").write_bytes(os.urandom(20_000_000))
        files = storage.fetch("/proc/self/cwd/samples.csv", [".csv"])
        bring = workers.portable(files)

        def arrived():
            return workers.results(
                "Testing", [workers.task("bring", lambda: sum(f.path.stat().st_size for f in bring()))]
            )

        assert arrived() == [20_000_000]
        own.workers[0].stop()
        own.add_worker()
        assert arrived() == [20_000_000]
        Path("samples.csv").write_bytes(b"another")
        with pytest.raises(InputError, match="changed while it was being read"):
            arrived()


def test_a_worker_of_another_version_is_refused(site, cluster, monkeypatch):
    monkeypatch.setattr("timbercube.execution.cluster.__version__", "0.0.1")
    with pytest.raises(ClusterError, match=f"A worker has Timbercube {timbercube.__version__}, but this is 0.0.1"):
        site.screen(scheduler=cluster.address)
    site.assert_unfinished()


def test_a_worker_that_lacks_the_code_says_so(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def task(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ClusterError, match=r"cannot import.* Install Timbercube"):
        run_tasks([import_module("only_here").task], cluster.address, "Testing")


@pytest.mark.parametrize(
    ("trouble", "message"), [("no workers", "has no workers"), ("restart", "cancelled the work"), ("stop", "was lost")]
)
def test_a_cluster_that_will_never_do_the_work_ends_the_command(trouble, message, site, tmp_path, monkeypatch):
    monkeypatch.setenv("TIMBERCUBE_WORKER_WAIT_SECONDS", "0" if trouble == "no workers" else "300")
    with Cluster(tmp_path, {}) as empty, command(*site.arguments, "--scheduler", empty.start(0).address) as client:
        if trouble != "no workers":
            with Client(empty.address, set_as_default=False) as other:
                wait_for(lambda: other.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) > 0)
                if trouble == "restart":
                    other.restart()
        if trouble == "stop":
            empty.scheduler.stop()
        said = client.communicate(timeout=120)[0]
    assert client.returncode == 2
    assert message in said
    assert "Traceback" not in said
    site.assert_unfinished()


def test_an_address_with_no_scheduler_is_named_without_its_password(site, cli, monkeypatch):
    monkeypatch.setattr("timbercube.execution.cluster.CONNECT_SECONDS", 0.2)
    address = f"{HOST}:{free_port()}"
    said = cli(*site.arguments, "--scheduler", f"tcp://me:hunter2@{address}", status=2)
    assert f"No Dask scheduler answers at tcp://{address}." in said


def test_every_service_listens_on_loopback_only(store, cluster):
    services = [psutil.Process(each.process.pid) for each in (store.server, cluster.scheduler, *cluster.workers)]
    processes = [process for service in services for process in (service, *service.children(recursive=True))]
    hosts = {each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"}
    assert hosts == {HOST}
