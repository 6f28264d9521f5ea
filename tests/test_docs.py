"""The commands and Python examples in the README, the docs and the docstrings work, and links lead somewhere.

They run on a miniature of the demo. A bucket stands as a folder, a server stops as soon as it has started, and wood
models are tiny. The demos themselves have tests of their own, so here they are only parsed.
"""

import doctest
import importlib
import json
import re
import runpy
import shlex
import shutil

import geopandas
import pandas as pd
import pytest
import shapely

import timbercube
from tests.cube.test_forest_areas import CODES, save
from tests.fixtures.outside import ROOT
from timbercube.commands import main
from timbercube.jobs.wood.demo import write_specimen

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
WOODS = ["Fictia fasciata", "Simulia porosa"]
COPIES = {
    "demo/reference.csv": ["reference.csv"],
    "demo/samples.csv": ["samples.csv", "manifest.csv", "april.csv", "june.csv"],
    "demo/plots.geojson": [
        *("plots.geojson", "statement.geojson", "statements/all.geojson", "plots/all.geojson"),
        "bucket/importer/statements/all.geojson",
    ],
    "demo/cube.zarr": ["cube.zarr", "new.zarr", "bucket/lab/birch.zarr"],
    "demo/run": ["march", "runs/march", "bucket/importer/runs/april"],
}


def examples(page):
    """Each command line and each Python block, in order."""
    for language, block in re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.S | re.M):
        block = block.replace("s3://", "bucket/")
        if language == "python":
            yield block
        else:
            lines = re.findall(r"^ *(?:\.venv/bin/)?timbercube (.*)", block.replace("\\\n", " "), re.M)
            yield from (shlex.split(line, comments=True) for line in lines)


@pytest.fixture(scope="module")
def files(study, tmp_path_factory):
    """Every file that an example reads."""
    folder = tmp_path_factory.mktemp("examples")
    (demo := folder / "demo").mkdir()
    analytes = ["d2H", "d18O"]
    birch = study.reference.query("genus == 'Betula'").drop_duplicates("site")[::4]
    birch[["sample_id", "genus", "lon", "lat", "lab", *analytes]].to_csv(demo / "reference.csv", index=False)
    samples = study.samples.query("genus == 'Betula'")[:8][["supplier", "genus", "claim", *analytes]]
    samples["sample_id"] = ["SIM-00001-1", "S-104", "S-105", *"ABCDE"]
    samples["shipment_id"] = ["SIM-00001", "SHIPMENT-104", "SHIPMENT-104", *"ABCDE"]
    samples.to_csv(demo / "samples.csv", index=False)
    claimed = [plot for plot in study.plots["features"] if plot["properties"]["plot_id"] in set(samples["claim"])]
    (demo / "plots.geojson").write_text(json.dumps(study.plots | {"features": claimed}))
    cube = timbercube.build(demo / "reference.csv", demo / "cube.zarr", resolution=1)
    timbercube.screen(cube, demo / "samples.csv", demo / "run", plots=demo / "plots.geojson")
    for source, names in COPIES.items():
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (folder / source).is_dir() else shutil.copy)(folder / source, folder / name)
    geopandas.GeoSeries([shapely.box(10, 45, 40, 70)], crs=4326).to_file(folder / "betula.gpkg")
    save(folder / "gfc2020/tile.tif", CODES > 0)
    save(folder / "lossyear/tile.tif", CODES)
    (folder / "columns.csv").write_text("header,means\nParcel,plot_id\n")
    return folder


def draw_wood(folder):
    for collection, count in (("xylarium", 12), ("local-specimens", 4)):
        for number in range(count):
            write_specimen(
                f"{folder}/{collection}/{WOODS[number % 2]}/{collection}-{number}", WOODS[number % 2], 1, 208
            )
    write_specimen(f"{folder}/bucket/port/photos/P1", WOODS[0], 1, 208)
    [photo] = (folder / "bucket/port/photos/P1").iterdir()
    for name in ("photos.csv", "other-lab.csv"):
        pd.DataFrame({"path": [photo], "label": WOODS[0], "specimen": "P1"}).to_csv(folder / name, index=False)
    pd.DataFrame({"sample_id": ["P1"], "species": WOODS[0]}).to_excel(folder / "manifest.xlsx", index=False)


def in_miniature(words):
    if "--scheduler" in words:
        del words[words.index("--scheduler") : words.index("--scheduler") + 2]
    if words[0] == "serve":
        return [*words, "--host", "127.0.0.1", "--port", "0"]
    if words[:2] in (["wood", "train"], ["wood", "evaluate"]) and not {"--from", "--model"} & set(words):
        return [*words, "--backbone", "tiny"]
    return [*words, "--resolution", "1"] if words[0] in ("build", "evaluate") else words


@pytest.mark.parametrize("page", [name for name, path in PAGES.items() if list(examples(path))])
def test_every_documented_command_and_example_works(page, files, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(files, tmp_path / "examples"))
    monkeypatch.setattr("uvicorn.Server.run", lambda _server, sockets: sockets[0].close())
    if page == "wood.md":
        draw_wood(folder)
    for example in examples(PAGES[page]):
        if isinstance(example, str):
            for name in ("model", "run"):
                shutil.rmtree(name, ignore_errors=True)
            example = example.replace('"model", ', '"model", backbone="tiny", ')
            exec(
                example.replace('method="calibrated"', 'method="calibrated", resolution=1'), {"timbercube": timbercube}
            )
        elif "demo" in (example[0], example[example[0] == "wood"]):
            group = main.commands["wood"] if example[0] == "wood" else main
            group.commands["demo"].make_context("demo", example[example.index("demo") + 1 :])
        else:
            if "--out" in example:
                shutil.rmtree(example[example.index("--out") + 1], ignore_errors=True)
            fails = "--fail-on" in example and (timbercube.Run("march").shipments["verdict"] == "rejected").any()
            cli(*in_miniature(example), status=3 if fails else 0)


def modules_with_examples():
    for folder in ("timbercube", "cube", "inference", "tiles", "training"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                parts = path.relative_to(ROOT).with_suffix("").parts
                yield ".".join(parts if folder == "timbercube" else ("timbercube", *parts)).removesuffix(".__init__")


@pytest.fixture
def beside_demo(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(files / "demo", "demo")


@pytest.mark.usefixtures("beside_demo")
@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_every_docstring_example_works(module):
    found = doctest.testmod(importlib.import_module(module), extraglobs={"timbercube": timbercube}, verbose=False)
    assert not found.failed


@pytest.mark.usefixtures("beside_demo")
def test_the_example_notebook_draws_a_shipments_origin(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    left = runpy.run_path(str(ROOT / "examples/notebook.py"))
    assert len(left["run"].samples) == len(left["samples"])
    assert left["suspect"] in set(left["claimed"]["shipment_id"])
    assert (tmp_path / "notebook.png").stat().st_size


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_between_pages_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [(path.name, at) for path, at in targets if not path.exists() or (at and at not in anchors(path))] == []
