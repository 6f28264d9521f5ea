"""What blank cells and claims of very many plots cost, against plain sheets. Whole processes, on simulated samples.

python -m benchmarks.awkward [blanks | plots] [--scale SHARE]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import inputs, timing
from timbercube.training.origin.simulation import ANALYTES

BLANK = 0.15
SAMPLES = {"screen": 200_000, "locate": 40_000}
CLAIMING, PLOTS_A_CLAIM = 3000, 10_000


def blanks(cube: Path, folder: Path, out: Path, scale: float) -> None:
    for job, count in SAMPLES.items():
        full, plots = inputs.batch(folder, round(count * scale))
        table = pd.read_csv(full)
        blank = np.random.default_rng(0).random((len(table), len(ANALYTES))) < BLANK
        inputs.write_csv(table.assign(**table[list(ANALYTES)].mask(blank)), gappy := out / "gappy.csv")
        options = ["--plots", plots] if job == "screen" else []
        plain, ours = (
            timing.timbercube(job, cube, sheet, *options, "--out", out / f"{job}-{sheet.stem}")
            for sheet in (full, gappy)
        )
        ratio = ours.cpu_seconds / plain.cpu_seconds
        print(f"{job}, {len(table):,} samples: {ours} with {BLANK:.0%} blank, {plain} full: {ratio:.1f} times the CPU")


def plots(cube: Path, folder: Path, out: Path, scale: float) -> None:
    count, took = round(PLOTS_A_CLAIM * scale), []
    for claim in ("P0", "cooperative"):
        sheet, listed = inputs.cooperative(out, CLAIMING, count, claim)
        took.append(timing.timbercube("screen", cube, sheet, "--plots", listed, "--out", out / claim))
    print(f"screen, {CLAIMING:,} samples: {took[1]} claiming {count:,} plots each, {took[0]} claiming one")


def main() -> None:
    jobs = {"blanks": blanks, "plots": plots}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--scale", type=float, default=1, help="share of the full number of samples or plots")
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the inputs are kept")
    parser.add_argument("--cube", type=Path, help="the demo's cube, to save building it")
    options = parser.parse_args()
    cube = options.cube or inputs.study(options.folder)
    for name in options.jobs:
        with tempfile.TemporaryDirectory() as out:
            jobs[name](cube, options.folder, Path(out), options.scale)


if __name__ == "__main__":
    main()
