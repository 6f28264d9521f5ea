"""The package as users install and call it."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from contextlib import chdir
from types import SimpleNamespace

import pandas as pd
import pytest

import timbercube
from tests.fixtures.outside import ROOT


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_the_demo_catches_lies_keeps_its_templates_and_points_to_its_report(cli, tmp_path):
    printed = cli("demo", tmp_path)
    caught, wrongly = (float(share) for share in re.findall(r"\(([\d.]+)%\)", printed))
    assert caught > 60
    assert wrongly < 7
    assert "a board from its plot: rejected on 4 samples" in printed
    assert "where the wood grew: not rejected on 3 samples; action: check the paperwork" in printed
    flags = timbercube.Run(tmp_path / "paperwork-run").shipments.sort_values("shipment_id")["flags"].tolist()
    planted = ["not forest", "50,000 m³", "another supplier", "another supplier", "range of Fagus", "at sea"]
    planted += ["cannot be used", "watched origin", "cannot be used"]
    assert all(words in flag for words, flag in zip(planted, flags, strict=False))
    assert not any(flags[len(planted) :])
    assert printed.endswith(f"{tmp_path.as_posix()}/run/report.html\n")
    reference = pd.read_csv(tmp_path / "reference.csv")
    assert (len(reference), reference["genus"].nunique(), set(reference["lab"])) == (929, 4, {"simulated"})
    assert len(timbercube.Cube(tmp_path / "cube.zarr").analytes) == 20
    assert cli("demo", tmp_path) == printed
    (tmp_path / "samples.csv").write_text("my own")
    assert "is kept" in cli("demo", tmp_path, status=2)


def test_screening_and_locating_never_import_torch_and_survive_an_ascii_terminal(cube, study, tmp_path):
    script = (
        "import sys; from timbercube.commands import main; main(standalone_mode=False); print('torch' in sys.modules)"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "cp1252"}
    for command in (["screen", "--plots", study.folder / "plots.geojson"], ["locate"]):
        done = python(
            "-c",
            script,
            *command,
            cube.url,
            study.folder / "samples.csv",
            "--out",
            tmp_path / command[0],
            env=ascii_only,
            encoding="cp1252",
        )
        assert done.stdout.endswith("False\n"), done.stderr
    assert python("-m", "timbercube", "info", cube.url, env=ascii_only, encoding="cp1252").returncode == 0


def test_help_imports_no_numerical_library():
    script = "import sys, timbercube.commands; print({'numpy', 'pandas', 'fsspec'} & set(sys.modules))"
    assert python("-c", script).stdout == "set()\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("screen {cube} missing.csv --out {out}", "missing.csv does not exist"),
        ("screen {samples} {samples} --out {out}", "not a Timbercube cube"),
        ("screen {cube} {samples} --out {out} --alpha 5", "between 0 and 1"),
        ("screen {cube} {samples} --out {out} --format pdf", "xlsx, parquet, gpkg"),
        ("build {samples} --out {out}", "samples.csv"),
        ("report {out} S1 --out {out}.html", "not a finished run"),
    ],
)
def test_unusable_input_exits_2_and_names_the_cause(cli, cube, study, tmp_path, arguments, words):
    places = {"cube": cube.url, "samples": study.folder / "samples.csv", "out": tmp_path / "out"}
    assert words in cli(*arguments.format(**places).split(), status=2)


def test_a_name_is_never_taken_for_a_pattern(tmp_path):
    (tmp_path / "plots1.csv").write_text("plot_id,lat,lon\nA,57,25\n")
    done = python("-m", "timbercube", "plots", tmp_path / "plots[1].csv", "--out", tmp_path / "report.csv")
    assert "plots[1].csv does not exist" in done.stderr


def test_every_public_name_loads():
    assert all(getattr(timbercube, name) for name in timbercube.__all__)


def test_a_wheel_holds_every_source_file_under_one_package_and_runs(cube, study, tmp_path):
    folders = ["timbercube", "cube", "inference", "tiles", "training"]
    for name in folders:
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__", *folders))
    for name in folders[1:]:
        # This is how Windows checks a link out.
        (tmp_path / "source/timbercube" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    sources = (path for path in tmp_path.glob("source/*/**/*") if path.is_file() and path.name not in folders)
    files = [path.relative_to(tmp_path / "source").as_posix() for path in sources]
    python("-c", "from setuptools import build_meta; build_meta.build_wheel('..')", cwd=tmp_path / "source", check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path / "site")
    assert packed == {f"timbercube/{name.removeprefix('timbercube/')}" for name in files}
    arguments = "screen", cube.url, study.folder / "samples.csv", "--out", tmp_path / "run"
    assert python("-m", "timbercube", *arguments, cwd=tmp_path / "site").returncode == 0


def test_the_scorecard_misses_no_limit_on_real_wood(shared, cli, monkeypatch, capsys):
    def in_this_process(command, cwd, **_):
        with chdir(cwd):
            return subprocess.CompletedProcess(command, 0, cli(*command[1:]))

    scorecard = runpy.run_path(str(shared / "scorecard.py"))["main"]
    monkeypatch.setitem(scorecard.__globals__, "subprocess", SimpleNamespace(run=in_this_process))
    monkeypatch.setattr(sys, "argv", ["scorecard", "amazon_wood"])
    scorecard()
    assert capsys.readouterr().out.endswith("no limit missed\n")


def test_one_class_name_means_one_thing():
    folders = (ROOT / name for name in ("timbercube", "cube", "inference", "tiles", "training"))
    # A set, since the links in timbercube/ may give a file twice.
    sources = {path.read_text("utf-8") for folder in folders for path in folder.rglob("*.py")}
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.M))
    assert [name for name, count in names.items() if count > 1] == []
