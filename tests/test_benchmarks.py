"""Benchmarks are not timed here. Each runs on a tiny input if that is cheap, and its baselines must do the same job."""

import importlib
import pkgutil
import runpy
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import benchmarks
import timbercube
from benchmarks import baselines, inputs, register, shipments, sites, timing
from timbercube.web.server import create_app

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]


@contextmanager
def served_here(cube, store):
    yield register.Site(TestClient(create_app(cube, store=store), "http://127.0.0.1"), time.perf_counter)


# A benchmark's arguments, the constants to shrink, and words that it prints last.
TINY = {
    "awkward": ("--scale 0.001", {"CLAIMING": 10}, "claiming one"),
    "coarse": ("--samples 20", {}, "likeliest country"),
    "leaks": ("CUBE", {"RANDOM_PLACES": 50, "POSTERIORS": 2}, "smoothed"),
    "paperwork": ("--plots 20 --pixels 256", {"PATTERN": 64}, "in one heap"),
    "paths": ("--samples 6 --only info|report", {}, "Python `locate`"),
    "plans": ("--years 1", {"MONTHS": 4, "MONTHLY": 40}, "by quarter"),
    "release": (". --scale 0.001", {"REPEATS": 1, "cube_of": lambda _, folder: inputs.study(folder)}, "plots: "),
    "register": ("--batches 1", {"UPLOADS": 1, "VIEWS": 1, "serving": served_here}, "An upload"),
    "scale": ("200 --no-cluster", {}, "first peak"),
    "shipments": ("--shipments 200", {"SUPPLIERS": 5, "LIES_EACH": (5,), "SIZES": (3,)}, "| simulated |"),
    "speed": ("screen locate --scale 0.0001", {"matrix_product_rate": lambda: 1e9}, "locate, 10 samples"),
}


@pytest.fixture
def miniature(cube, published_cube, tmp_path, cli, monkeypatch):
    """The tests' own cubes stand for the demo's, and what would be a process runs in this one."""

    def in_this_process(flag, program, *arguments, folder=None):
        if program == "timbercube":
            cli(*arguments)
        else:
            monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
            runpy.run_module(program, run_name="__main__") if flag == "-m" else exec(program, {})
        return timing.Timing(1, 1, 1)

    cubes = {"calibrated": cube.url, "published": published_cube.url}
    monkeypatch.setattr(inputs, "study", lambda _folder, method="calibrated": cubes[method])
    monkeypatch.setattr(inputs, "FOLDER", tmp_path)
    monkeypatch.setattr(inputs, "GENERA", ["Betula"])
    monkeypatch.setattr(timing, "python", in_this_process)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.usefixtures("miniature")
@pytest.mark.parametrize("name", TINY)
def test_a_benchmark_runs_to_its_end_on_a_tiny_input(name, cube, monkeypatch, capsys):
    module, (line, constants, last_words) = importlib.import_module(f"benchmarks.{name}"), TINY[name]
    for constant, value in constants.items():
        monkeypatch.setattr(module, constant, value)
    monkeypatch.setattr(sys, "argv", [name, *line.split()])
    module.main(cube.url) if line == "CUBE" else module.main()
    assert last_words in capsys.readouterr().out


@pytest.mark.parametrize("name", sorted({*NAMES} - {*TINY}))
def test_the_slow_benchmarks_at_least_import(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_the_baselines_give_the_published_methods_answers(study, published_cube, tmp_path):
    paths = [str(path) for path in (tmp_path / "samples.csv", study.folder / "plots.geojson", tmp_path / "out.csv")]
    study.samples.query("genus == 'Betula'")[:40].to_csv(paths[0], index=False)
    baselines.screen(published_cube.url, *paths)
    ours = timbercube.screen(published_cube, paths[0], plots=paths[1]).samples
    np.testing.assert_allclose(pd.read_csv(paths[2])["p_value"], ours["p_value"], rtol=1e-3)
    baselines.locate(published_cube.url, paths[0], paths[2])
    ours = timbercube.locate(published_cube, paths[0]).locations
    np.testing.assert_allclose(pd.read_csv(paths[2])[["lon", "lat"]], ours[["lon", "lat"]])


def test_honest_shipments_of_any_size_fail_at_about_alpha(study, cube):
    lon, lat = study.anywhere(4000)
    trees, rng = study.trees(lon, lat).assign(lon=lon, lat=lat), np.random.default_rng(0)
    for size in shipments.SIZES:
        assert (shipments.shipped(cube, trees, 500, size, 0, rng)["verdict"] == "rejected").mean() < 0.09


def test_twenty_sites_keep_false_alarms_down_and_still_have_power(study):
    lon, lat = study.anywhere(300)
    few = sites.spread_sites(study.reference.query("genus == 'Betula'"), 20)
    alarms, missed, _ = sites.rates(few, study.trees(lon, lat).assign(lon=lon, lat=lat), 1)
    assert alarms < 0.1
    assert missed < 0.85
