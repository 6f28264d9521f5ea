"""A GPU's batching and its failures, and the processes of a large machine, all tried on the CPU.

No test runs on a GPU. The errors have the classes and the words of torch's own, and are raised where torch starts CUDA.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from timbercube import wood
from timbercube.inference.wood import engine
from timbercube.inference.wood.network import Network
from timbercube.runs.wood import blocks
from timbercube.training.wood.recipes import FieldRecipe

CUDA_ERROR = getattr(torch, "AcceleratorError", RuntimeError)
ADVICE = "\nCUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might"
NO_KERNELS = CUDA_ERROR(f"CUDA error: no kernel image is available for execution on the device{ADVICE}")
FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 108.00 MiB. GPU 0 has a total capacity of 3.8 GiB")


@pytest.fixture
def gpu(monkeypatch):
    """Makes torch report a GPU. It raises an error at every use, or else a second name for the CPU stands for it."""

    def gpu(error=None):
        def start(*_):
            raise error

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        if error:
            monkeypatch.setattr(torch.cuda, "_lazy_init", start)
            # An optimiser asks for the GPU's stream even when it works on the CPU.
            monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
            monkeypatch.setattr(torch.accelerator, "current_stream", start)
            monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", start)
        else:
            monkeypatch.setattr(engine, "GPU", torch.device("cpu", 0))

    return gpu


@pytest.fixture(scope="module")
def few(reference):
    paths = sorted(reference.rglob("*-1.jpg"))[:16:2]
    return pd.DataFrame({"path": map(str, paths), "label": [path.parents[1].name for path in paths]})


def test_threads_that_share_a_gpu_each_get_their_own_features(gpu, monkeypatch):
    network, requests = Network("field", "tiny", 3), [torch.randn(count, 1, 32, 32) for count in (1, 7, 16, 37)]
    with torch.no_grad():
        expected = network.eval()(torch.cat(requests).expand(-1, 3, -1, -1))
    gpu()
    monkeypatch.setattr(engine, "BATCH_PIXELS", 16 * 32**2)
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(engine.Engine(network, engine.Device()), requests))
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-4)


@pytest.mark.parametrize(("error", "words"), [(NO_KERNELS, "no kernel image"), (FULL, "(CUDA out of memory)")])
def test_a_failing_gpu_gives_the_cpus_answers_and_a_note(model, few, gpu, error, words, tmp_path, monkeypatch):
    gpu(error)
    fallen = wood.identify(model, few, tmp_path / "fallen")
    monkeypatch.undo()
    plain = wood.identify(model, few, tmp_path / "plain")
    pd.testing.assert_frame_equal(fallen.images, plain.images)
    [note] = set(fallen.notes) - set(plain.notes)
    assert words in note


@pytest.mark.parametrize(
    "recipe", [{"steps": 0}, {"steps": 1}, {"recipe": "published", "head_epochs": 1, "epochs": 1, "patch_width": 64}]
)
def test_every_recipe_trains_without_the_kernels_of_its_gpu(few, gpu, recipe, tmp_path):
    gpu(NO_KERNELS)
    assert "no kernel image" in wood.train(few, tmp_path, backbone="tiny", **recipe).notes[0]


def test_a_gpu_that_fills_up_in_training_loses_only_its_last_round(few, gpu, tmp_path, monkeypatch):
    rounds, batches = [], FieldRecipe.batches

    def filling(recipe, number, rng, on):
        rounds.append((number, on == engine.GPU))
        yield from batches(recipe, number, rng, on)
        if rounds[-1] == (1, True):
            raise FULL

    monkeypatch.setattr(FieldRecipe, "STEPS_A_ROUND", 1)
    plain = wood.train(few, tmp_path / "plain", backbone="tiny", steps=3)
    gpu()
    monkeypatch.setattr(FieldRecipe, "batches", filling)
    fallen = wood.train(few, tmp_path / "fallen", backbone="tiny", steps=3)
    assert rounds == [(0, True), (1, True), (1, False), (2, False)]
    assert fallen.description.weights_sha256 == plain.description.weights_sha256
    assert "out of memory" in fallen.notes[0]


def test_an_error_that_is_not_the_gpus_is_still_raised(gpu):
    gpu()
    with pytest.raises(RuntimeError, match="shape"):
        engine.Device().run(lambda on: torch.ones(3, device=on).view(2))


@pytest.mark.parametrize(
    ("cores", "count", "place", "expected"),
    [(16, 625, "/a", 16), (16, 50, "/a", 6), (16, 20, "/a", 0), (2, 625, "/a", 0), (16, 625, "memory://a", 0)],
)
def test_only_a_large_job_on_many_cores_starts_processes(cores, count, place, expected, monkeypatch):
    monkeypatch.setattr(blocks, "cores", lambda: cores)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert blocks.worthwhile_processes(count, [place]) == expected


def test_processes_give_the_answers_of_threads(model, shipment, tmp_path, monkeypatch):
    threads = wood.identify(model, shipment / "00", tmp_path / "threads")
    monkeypatch.setattr(blocks, "worthwhile_processes", lambda *_: 2)
    monkeypatch.setattr(blocks, "run_tasks", None)
    pd.testing.assert_frame_equal(wood.identify(model, shipment / "00", tmp_path / "processes").images, threads.images)
