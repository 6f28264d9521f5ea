"""Benchmarks are not timed here. Each runs on a tiny input, and its baselines must do the same job."""

import importlib
import re
import runpy
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import timbercube
from benchmarks import baselines, inputs, register, shipments, sites, surveys, tiles, timing
from timbercube.web.server import create_app


@contextmanager
def served_here(cube, store):
    yield register.Site(TestClient(create_app(cube, store=store), "http://127.0.0.1"), time.perf_counter)


# A benchmark's arguments, the constants to shrink, and words that it prints last.
TINY = {
    "advise": ("simulated --repeats 1", {"START": 12, "ADDED": 2, "FALSE_PLOTS": 1}, "| patchy |"),
    "awkward": ("--scale 0.001", {"CLAIMING": 10}, "claiming one"),
    "coarse": ("--samples 20", {}, "likeliest country"),
    "leaks": ("CUBE", {"RANDOM_PLACES": 50, "POSTERIORS": 2}, "smoothed"),
    "origins": ("simulated", {}, "Five: right"),
    "paperwork": ("--plots 20 --pixels 256", {"PATTERN": 64}, "in one heap"),
    "paths": ("--samples 6 --only info|report", {}, "Python `locate`"),
    "plans": ("--years 1", {"MONTHS": 4, "MONTHLY": 40}, "by quarter"),
    "record": ("--runs 2 --samples 30", {"SMALL_BATCH": 30}, "a run of 30 samples"),
    "release": (". --scale 0.001", {"REPEATS": 1, "cube_of": lambda _, folder: inputs.study(folder)}, "plots: "),
    "register": ("--batches 1", {"UPLOADS": 1, "VIEWS": 1, "serving": served_here}, "An upload"),
    "scale": ("200 --no-cluster", {}, "first peak"),
    "serving": ("RUN", {}, "The worst 10,000 plots"),
    "shipments": ("--shipments 200", {"SUPPLIERS": 5, "LIES_EACH": (5,), "SIZES": (3,)}, "| simulated |"),
    "sites": ("simulated --sites 12 --repeats 1", {"rates": lambda *_: np.ones(3)}, "an unrelated genus"),
    "speed": ("screen locate --scale 0.0001", {"matrix_product_rate": lambda: 1e9}, "locate, 10 samples"),
}


@pytest.fixture
def miniature(study, cube, published_cube, tmp_path, cli, monkeypatch):
    """The tests' own cubes stand for the demo's, and what would be a process runs in this one."""

    def in_this_process(flag, program, *arguments, folder=None):
        if program == "timbercube":
            cli(*arguments)
        else:
            monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
            runpy.run_module(program, run_name="__main__") if flag == "-m" else exec(program, {})
        return timing.Timing(1, 1, 1)

    cubes = {"calibrated": cube.url, "published": published_cube.url}
    monkeypatch.setattr(inputs, "study", lambda _folder, _resolution=0.2, method="calibrated": cubes[method])
    monkeypatch.setattr(inputs, "FOLDER", tmp_path)
    monkeypatch.setattr(inputs, "GENERA", ["Betula"])
    survey = study.reference.query("genus == 'Betula'")[:80].assign(site=range(80))
    survey = survey[["sample_id", "genus", "site", "country", "lon", "lat", "d2H", "d18O", "Sr"]]
    monkeypatch.setattr(surveys, "read", lambda _name: (survey, 1))
    monkeypatch.setattr(timing, "python", in_this_process)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.usefixtures("miniature")
@pytest.mark.parametrize("name", TINY)
def test_a_benchmark_runs_to_its_end_on_a_tiny_input(name, cube, screened, monkeypatch, capsys):
    module, (line, constants, last_words) = importlib.import_module(f"benchmarks.{name}"), TINY[name]
    for constant, value in constants.items():
        monkeypatch.setattr(module, constant, value)
    monkeypatch.setattr(sys, "argv", [name, *line.split()])
    module.main(*{"CUBE": [cube.url], "RUN": [screened.url]}.get(line, []))
    assert last_words in capsys.readouterr().out


@pytest.mark.usefixtures("miniature")
def test_the_tile_benchmark_gets_every_tile_from_both_servers(capsys):
    tiles.main(["--samples", "160", "--tiles", "8"], standalone_mode=False)
    assert set(re.findall(r"(\d+) errors", capsys.readouterr().out)) == {"0"}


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
