"""Every command on small, large and unusual inputs, as whole processes. Prints a Markdown table."""

import argparse
import json
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely

import timbercube
from benchmarks import inputs, timing
from timbercube.training.origin import simulated_files as simulated
from timbercube.training.origin.simulation import ANALYTES


def write_plots(path: Path, ids: object, shapes: object) -> Path:
    geopandas.GeoDataFrame({"plot_id": ids}, geometry=shapes, crs=4326).to_file(path, use_arrow=True)
    return path


def cases(folder: Path, work: Path, rows: int) -> Iterator[tuple[str, list[object]]]:
    """Each case's name and arguments; its inputs are made just before it runs."""
    cube, trees, rng = inputs.study(folder), inputs.trees(rows, seed=9), np.random.default_rng(9)
    own = trees.drop(columns=["lon", "lat"]).assign(claim=trees["sample_id"])
    squares = simulated.squares(trees["lon"].to_numpy(), trees["lat"].to_numpy())
    plots = write_plots(work / "plots.geojson", trees["sample_id"], squares)

    def sheet(table: pd.DataFrame) -> Path:
        table.to_csv(work / "samples.csv", index=False)
        return work / "samples.csv"

    def screen(samples: Path, *options: object) -> list[object]:
        return ["screen", cube, samples, *options, "--out", work / "out"]

    yield "`--help`", ["--help"]
    yield "`info`", ["info", cube]
    one = write_plots(work / "one.geojson", trees["sample_id"][:1], squares[:1])
    yield "`screen`, one sample", screen(sheet(own[:1]), "--plots", one)
    yield "`locate`, one sample", ["locate", cube, sheet(own[:1]), "--out", work / "out"]
    yield "`screen`, a plot each", screen(sheet(own), "--plots", plots)
    run = timbercube.screen(cube, sheet(own), work / "run", plots=plots)
    yield "`report`", ["report", run.url, own["sample_id"][0], "--out", work / "page.html"]
    yield "`export`", ["export", cube, "--out", work / "out"]
    yield "`plots`", ["plots", plots, "--out", work / "plots.csv"]
    yield (
        "`screen`, all formats and `--watch`",
        screen(sheet(own), "--plots", plots, "--watch=RU,BY", "--format=xlsx,parquet,gpkg"),
    )
    yield "`locate --maps`", ["locate", cube, sheet(own), "--maps", "--out", work / "out"]
    countries = simulated.country_codes(trees["lon"].to_numpy(), trees["lat"].to_numpy())
    yield "`screen`, country claims", screen(sheet(own.assign(claim=countries)))
    many = inputs.trees(10_000, seed=10)
    statement = write_plots(
        work / "statement.geojson", many["sample_id"], simulated.squares(*many[["lon", "lat"]].to_numpy().T)
    )
    yield "`screen`, each claiming 10,000 plots", screen(sheet(own.assign(claim="statement")), "--plots", statement)
    angle = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    radius = 1.5 + 0.3 * np.sin(900 * angle)
    ragged = write_plots(
        work / "ragged.geojson",
        ["R"],
        [shapely.Polygon(np.c_[np.cos(angle), np.sin(angle)] * radius[:, None] + [26, 54])],
    )
    yield "`screen`, a polygon of 100,000 vertices", screen(sheet(own.assign(claim="R")), "--plots", ragged)
    gappy = own.assign(**own[list(ANALYTES)].mask(rng.random((rows, len(ANALYTES))) < 0.3))
    yield "`screen`, each missing other analytes", screen(sheet(gappy), "--plots", plots)
    yield "`locate`, each missing other analytes", ["locate", cube, sheet(gappy), "--out", work / "out"]
    for name in ("sheets", "statements"):
        (work / name).mkdir()
    for row, shape in enumerate(squares):
        own.iloc[[row]].drop(columns="claim").assign(sample_id=1).to_csv(work / f"sheets/{row}.csv", index=False)
        (work / f"statements/D{row}.geojson").write_text(json.dumps(shape.__geo_interface__))
    manifest = pd.DataFrame({"shipment_id": range(rows)}).assign(
        claim=lambda table: "D" + table["shipment_id"].astype(str)
    )
    manifest.assign(supplier=np.arange(rows) % 50).to_csv(work / "manifest.csv", index=False)
    options = "--plots", work / "statements", "--manifest", work / "manifest.csv"
    yield "`screen`, a sheet and a plot file each", screen(work / "sheets", *options)
    long, long_plots = inputs.batch(folder, round(rows * 100 / 3))
    if not (workbook := long.with_suffix(".xlsx")).exists():
        pd.read_csv(long).to_excel(workbook, index=False, engine="xlsxwriter")
    yield f"`screen`, an xlsx of {round(rows * 100 / 3):,} rows", screen(workbook, "--plots", long_plots)
    for size in (round(rows * 5 / 3), round(rows * 10 / 3)):
        yield (
            f"`build`, {size:,} reference samples",
            ["build", sheet(inputs.trees(size, seed=11)), "--out", work / "out"],
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3000)
    parser.add_argument("--only", default="", help="run the cases whose names match this regular expression")
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the inputs are kept")
    options = parser.parse_args(arguments)
    work = options.folder / "paths"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)

    def show(name: str, taken: timing.Timing) -> None:
        print(f"| {name} | {taken.seconds:.2f} | {taken.cpu_seconds:.1f} | {taken.peak_gib:.2f} |", flush=True)

    print("| Case | Seconds | CPU seconds | Peak GiB |\n|---|---|---|---|")
    show("Importing xarray, zarr and geopandas", timing.python("-c", "import xarray, zarr, geopandas"))
    for name, command in cases(options.folder, work, options.samples):
        if re.search(options.only, name):
            shutil.rmtree(work / "out", ignore_errors=True)
            show(name, timing.timbercube(*command))
    cube, tree = timbercube.Cube(inputs.study(options.folder)), inputs.trees(1).assign(claim="Latvia")
    for job in (timbercube.screen, timbercube.locate):
        job(cube, tree)
        start = time.perf_counter()
        job(cube, tree)
        print(f"| Python `{job.__name__}`, one sample, warm | {time.perf_counter() - start:.2f} | | |")
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
