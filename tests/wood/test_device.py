"""A GPU's batching, and the processes of a large machine, tried on the CPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from timbercube import wood
from timbercube.inference.wood.device import GPU_BATCHES, DeviceOwner
from timbercube.inference.wood.engine import Engine
from timbercube.inference.wood.network import Network
from timbercube.jobs.wood import blocks, processes


def test_one_thread_runs_a_few_shapes_and_each_caller_gets_its_own_answers():
    calls = []

    def run(batch):
        calls.append((threading.get_ident(), len(batch)))
        return batch.sum((2, 3))

    counts = np.random.default_rng(0).integers(1, 700, 60)
    requests = [torch.randn(count, 1, 4 + number % 2, 4) for number, count in enumerate(counts)]
    with ThreadPoolExecutor(16) as callers:
        answers = list(callers.map(DeviceOwner(run), requests))
    for views, answer in zip(requests, answers, strict=True):
        torch.testing.assert_close(answer, views.sum((2, 3)))
    threads, sizes = map(set, zip(*calls, strict=True))
    assert len(threads) == 1
    assert sizes <= set(GPU_BATCHES)


def test_a_failure_on_the_device_reaches_the_caller_and_the_owner_goes_on():
    owner = DeviceOwner(lambda batch: batch.view(len(batch), 4))
    with pytest.raises(RuntimeError, match="shape"):
        owner(torch.ones(2, 1, 3, 3))
    assert owner(torch.ones(2, 1, 2, 2)).shape == (2, 4)


def test_padded_batches_give_a_networks_own_features():
    engine, views = Engine(Network("field", "tiny", 3)), torch.randn(37, 1, 32, 32)
    alone = engine(views)
    engine.owner = DeviceOwner(engine.run)
    np.testing.assert_allclose(engine(views), alone, atol=1e-5)


@pytest.mark.parametrize(
    ("cores", "count", "place", "expected"),
    [(16, 625, "/a", 16), (16, 50, "/a", 6), (16, 20, "/a", 0), (2, 625, "/a", 0), (16, 625, "memory://a", 0)],
)
def test_only_a_large_job_on_many_cores_starts_processes(cores, count, place, expected, monkeypatch):
    monkeypatch.setattr(processes, "cores", lambda: cores)
    monkeypatch.setattr(processes, "best_device", lambda: torch.device("cpu"))
    assert processes.worthwhile_processes(count, [place]) == expected


def test_processes_give_the_answers_of_threads(model, shipment, tmp_path, monkeypatch):
    threads = wood.identify(model, shipment / "00", tmp_path / "threads")
    monkeypatch.setattr(blocks, "worthwhile_processes", lambda *_: 2)
    monkeypatch.setattr(blocks, "run_tasks", None)
    pd.testing.assert_frame_equal(wood.identify(model, shipment / "00", tmp_path / "processes").images, threads.images)
