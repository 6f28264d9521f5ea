"""How `screen` scales on a folder of Parquet files: its peak memory, and the client's share of a cluster's CPU."""

import argparse
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import psutil

from benchmarks import inputs, timing
from infra.services import Cluster
from timbercube.training.origin.simulated_files import squares
from timbercube.training.origin.simulation import ANALYTES

FILE_ROWS = 250_000


def parquet_folders(folder: Path, samples: int) -> tuple[Path, Path]:
    """Folders of simulated samples and plots. Each sample has a plot of its own, and two make a shipment.

    Every file holds the same trees, measured anew, because simulating ten million would take longer than the job.
    """
    sheets, plots, trees = folder / f"sheets-{samples}", folder / f"plots-{samples}", None
    for number, start in enumerate(range(0, samples, FILE_ROWS)):
        sheet, shapes = folder / f"sheet-{start}.parquet", folder / f"plots-{start}.parquet"
        if samples < FILE_ROWS or not sheet.exists() or len(pd.read_parquet(sheet, columns=["genus"])) < FILE_ROWS:
            trees = inputs.trees(min(samples, FILE_ROWS)) if trees is None else trees
            row = pd.Series(start + np.arange(len(trees)))
            table = trees.assign(sample_id="SIM-" + row.astype(str), claim="P" + row.astype(str))
            table["shipment_id"], table["supplier"] = "L" + (row // 2).astype(str), "S" + (row // 2 % 500).astype(str)
            noise = np.random.default_rng(number).normal(1, 0.001, (len(table), len(ANALYTES)))
            table[list(ANALYTES)] *= noise
            outlines = squares(table.pop("lon").to_numpy(), table.pop("lat").to_numpy())
            geopandas.GeoDataFrame({"plot_id": table["claim"]}, geometry=outlines, crs=4326).to_parquet(shapes)
            table.to_parquet(sheet)
        for file, batch in ((sheet, sheets), (shapes, plots)):
            batch.mkdir(exist_ok=True)
            (batch / f"{number:03}.parquet").unlink(missing_ok=True)
            (batch / f"{number:03}.parquet").hardlink_to(file)
    return sheets, plots


def screen(folder: Path, samples: int, *options: str) -> timing.Timing:
    cube, (sheets, plots), out = inputs.study(folder), parquet_folders(folder, samples), folder / "scale-run"
    shutil.rmtree(out, ignore_errors=True)
    found = timing.timbercube("screen", cube, sheets, "--plots", plots, "--out", out, *options)
    shutil.rmtree(out)
    return found


def cpu_seconds(cluster: Cluster) -> float:
    services = [psutil.Process(each.process.pid) for each in (cluster.scheduler, *cluster.workers)]
    return sum(sum(each.cpu_times()[:2]) for service in services for each in (service, *service.children(True)))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", type=int, default=[1_000_000, 4_000_000, 10_000_000])
    parser.add_argument("--no-cluster", action="store_true")
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the inputs are kept")
    options = parser.parse_args(arguments)
    first = None
    for samples in options.samples:
        found = screen(options.folder, samples)
        first = first or found
        print(f"{samples:,} samples: {found}: {found.peak_gib / first.peak_gib:.2f} times the first peak", flush=True)
    if not options.no_cluster:
        with Cluster(options.folder / "cluster", {}) as cluster:
            before = cpu_seconds(cluster.start(workers=2))
            client = screen(options.folder, options.samples[0], "--scheduler", cluster.address)
            share = client.cpu_seconds / (client.cpu_seconds + cpu_seconds(cluster) - before)
        print(f"{options.samples[0]:,} samples on two workers: the client takes {client}, {share:.0%} of all the CPU")


if __name__ == "__main__":
    main()
