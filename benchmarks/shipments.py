"""False alarms by shipment size, the false-discovery rate and the top of the queue. Prints a Markdown table."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd

import timbercube
from benchmarks import inputs, surveys
from timbercube.inference.origin.verdicts import benjamini_hochberg
from timbercube.training.origin import simulated_files as simulated

SIZES = (1, 3, 10)
LYING, TOP, DISCOVERY = 0.02, 50, 0.1


def shipped(
    cube: Path, trees: pd.DataFrame, count: int, size: int, lying: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Screen shipments of trees drawn at random, each claiming its own plot; a liar claims others' plots instead."""
    by_genus = list(trees.groupby("genus").indices.values())
    groups = [by_genus[index] for index in rng.integers(len(by_genus), size=count)]
    drawn = np.array([rng.choice(rows, 2 * size, replace=False) for rows in groups])
    lies = rng.permutation(count) < lying * count
    claimed = np.where(lies[:, None], drawn[:, size:], drawn[:, :size]).ravel()
    samples = trees.iloc[drawn[:, :size].ravel()].drop(columns=["lon", "lat"])
    samples = samples.assign(sample_id=range(len(samples)), shipment_id=np.repeat(range(count), size), claim=claimed)
    shapes = simulated.squares(trees["lon"].to_numpy(), trees["lat"].to_numpy())
    plots = geopandas.GeoDataFrame({"plot_id": range(len(trees))}, geometry=shapes, crs=4326)
    queue = timbercube.screen(cube, samples, plots=plots).shipments
    return queue.assign(lies=lies[queue["shipment_id"].astype(int)])


def figures(folds: list[tuple[Path, pd.DataFrame]], count: int) -> Iterator[str]:
    rng, count = np.random.default_rng(0), count // len(folds)
    for size in SIZES:
        verdicts = pd.concat([shipped(*fold, count, size, 0, rng) for fold in folds])["verdict"]
        yield f"{(verdicts[verdicts != 'not_assessed'] == 'rejected').mean():.1%}"
    found, false, top = 0, 0, []
    for _ in range(5):
        batch = pd.concat([shipped(*fold, count, 1, LYING, rng) for fold in folds]).query("verdict != 'not_assessed'")
        discovered = batch[benjamini_hochberg(batch["p_value"].to_numpy()) <= DISCOVERY]
        found, false = found + len(discovered), false + (~discovered["lies"]).sum()
        top.append(batch.sort_values(["p_value", "evidence"])["lies"][:TOP].mean())
    yield from (f"{false / found:.0%} of {found / 5:.0f}" if found else "none found", f"{np.mean(top):.0%}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=["baltic_soil", "gemas_east"])
    parser.add_argument("--shipments", type=int, default=10_000)
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the simulated inputs are kept")
    options = parser.parse_args(arguments)
    print("| Data | Method | 1 sample | 3 samples | 10 samples | False among q ≤ 0.1 | Frauds in the top 50 |")
    print("|---|---|---|---|---|---|---|")
    for name in ["simulated", *options.surveys]:
        for method in ("calibrated", "published"):
            with tempfile.TemporaryDirectory() as work:
                if name == "simulated":
                    folds = [(inputs.study(options.folder, method=method), inputs.trees(4 * options.shipments))]
                else:
                    table, resolution = surveys.read(name)
                    fold = np.random.default_rng(0).permutation(table["site"].max() + 1)[table["site"]] % 4
                    folds = [(Path(work, str(index)), table[fold == index]) for index in range(4)]
                    for index, (cube, _) in enumerate(folds):
                        timbercube.build(table[fold != index], cube, method=method, resolution=resolution)
                print(f"| {name} | {method} | {' | '.join(figures(folds, options.shipments))} |", flush=True)


if __name__ == "__main__":
    main()
