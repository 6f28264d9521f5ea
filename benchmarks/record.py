"""What a history costs a small batch: 300 earlier runs, or one of a million samples. Whole processes, simulated data.

python -m benchmarks.record [--runs N] [--samples N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import timbercube
from benchmarks import inputs, timing

SMALL_BATCH, SUPPLIERS = 300, 500


def shipments(trees: pd.DataFrame, first: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Three boards of each tree as one shipment, numbered from `first`, and the shipments' plots."""
    number = pd.Series(first + np.arange(len(trees)))
    named = trees.assign(shipment_id="L" + number.astype(str), claim="P" + number.astype(str))
    boards = named.assign(supplier="S" + (number % SUPPLIERS).astype(str)).loc[named.index.repeat(3)]
    analytes = trees.columns.difference(["sample_id", "genus", "lon", "lat"])
    boards[analytes] *= np.random.default_rng(seed).normal(1, 0.02, (len(boards), len(analytes)))
    boards["sample_id"] = [f"B{seed}-{row}" for row in range(len(boards))]
    return boards.drop(columns=["lon", "lat"]), named[["claim", "lon", "lat"]].rename(columns={"claim": "plot_id"})


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the inputs are kept")
    parser.add_argument("--cube", type=Path, help="the demo's cube, to save building it")
    options = parser.parse_args(arguments)
    cube, size = timbercube.Cube(options.cube or inputs.study(options.folder)), SMALL_BATCH // 3
    many, large = options.folder / f"history-{options.runs}", options.folder / f"history-of-{options.samples}"
    trees = inputs.trees(size)
    for number in range(options.runs):
        boards, plots = shipments(trees, number * size, number)
        timbercube.screen(cube, boards, many / f"{number:04}", plots=plots)
    boards, plots = shipments(inputs.trees(options.samples // 3), 0, 0)
    timbercube.screen(cube, boards, large, plots=plots)

    # A tenth of the batch is late boards of shipments on record.
    boards, plots = shipments(trees, size // 10 - size, options.runs)
    with tempfile.TemporaryDirectory() as folder:
        inputs.write_csv(boards, sheet := Path(folder, "samples.csv"))
        inputs.write_csv(plots, outlines := Path(folder, "plots.csv"))
        command = ["screen", cube.url, sheet, "--plots", outlines, "--overwrite", "--out", Path(folder, "run")]
        alone = timing.timbercube(*command)
        print(f"{SMALL_BATCH} samples with no history: {alone}")
        for name, history in {f"{options.runs} runs": many, f"a run of {options.samples:,} samples": large}.items():
            found = timing.timbercube(*command, "--history", history)
            print(f"With {name}: {found}, {found.cpu_seconds / alone.cpu_seconds:.1f} times the CPU")


if __name__ == "__main__":
    main()
