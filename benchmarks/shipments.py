"""False alarms by shipment size, the false-discovery rate, the top of the queue, and suppliers. Prints Markdown."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd

import timbercube
from benchmarks import inputs, surveys
from timbercube.inference.origin.testing.verdicts import benjamini_hochberg
from timbercube.training.origin import simulated_files as simulated
from timbercube.training.origin.simulation import World, forest_places

SIZES = (1, 3, 10)
LYING, TOP, DISCOVERY = 0.02, 50, 0.1
SUPPLIERS, SHIPMENTS_EACH, LIES_EACH = 200, 20, (0, 2, 5, 10)


def plots_round(trees: pd.DataFrame) -> geopandas.GeoDataFrame:
    shapes = simulated.squares(trees["lon"].to_numpy(), trees["lat"].to_numpy())
    return geopandas.GeoDataFrame({"plot_id": range(len(trees))}, geometry=shapes, crs=4326)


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
    queue = timbercube.screen(cube, samples, plots=plots_round(trees)).shipments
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


def flagged_suppliers(cube: Path, lies: int, rng: np.random.Generator) -> float:
    """Each simulated supplier claims one stand of birch, and cuts it, but for `lies` shipments from anywhere."""
    stands = pd.DataFrame(np.transpose(forest_places("Betula", SUPPLIERS, rng)), columns=["lon", "lat"])
    trees = stands.loc[stands.index.repeat(SHIPMENTS_EACH)].reset_index(names="claim").assign(genus="Betula")
    false = trees.index % SHIPMENTS_EACH < lies
    trees.loc[false, ["lon", "lat"]] = np.transpose(forest_places("Betula", false.sum(), rng))
    samples = trees[["genus", "claim"]].assign(sample_id=trees.index, supplier=trees["claim"])
    run = timbercube.screen(cube, samples.join(simulated.measured(World(), trees, rng)), plots=plots_round(stands))
    return float((run.suppliers["p_value"] <= 0.05).mean())


def site_suppliers(folds: list[tuple[Path, pd.DataFrame]]) -> str:
    """Each held-out site is an honest supplier, and each of its rows a shipment."""
    found = []
    for cube, trees in folds:
        samples = trees.drop(columns=["lon", "lat"]).assign(claim=range(len(trees)), supplier=trees["site"])
        found.append(timbercube.screen(cube, samples, plots=plots_round(trees)).suppliers["p_value"].dropna())
    return f"{(pd.concat(found) <= 0.05).sum()} of {len(pd.concat(found))}"


def survey_folds(name: str, work: Path, method: str) -> list[tuple[Path, pd.DataFrame]]:
    """Four cubes, each with the quarter of the survey's sites that it left out."""
    table, resolution = surveys.read(name)
    fold = np.random.default_rng(0).permutation(table["site"].max() + 1)[table["site"]] % 4
    for index in range(4):
        timbercube.build(table[fold != index], work / str(index), method=method, resolution=resolution)
    return [(work / str(index), table[fold == index]) for index in range(4)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", help="real surveys to measure, after the simulated study")
    parser.add_argument("--shipments", type=int, default=10_000)
    parser.add_argument("--method", default="calibrated", choices=["calibrated", "published"])
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the simulated inputs are kept")
    options = parser.parse_args(arguments)
    cube, rng = inputs.study(options.folder, method=options.method), np.random.default_rng(0)
    for lies in LIES_EACH:
        share = flagged_suppliers(cube, lies, rng)
        print(f"Simulated suppliers flagged, with {lies} false shipments in {SHIPMENTS_EACH}: {share:.1%}", flush=True)
    print("\n| Data | 1 sample | 3 samples | 10 samples | False among q ≤ 0.1 | Frauds in the top 50 | Sites flagged |")
    print("|---|---|---|---|---|---|---|")
    folds = [(cube, inputs.trees(4 * options.shipments))]
    print(f"| simulated | {' | '.join(figures(folds, options.shipments))} | |", flush=True)
    for name in options.surveys:
        with tempfile.TemporaryDirectory() as work:
            folds = survey_folds(name, Path(work), options.method)
            print(f"| {name} | {' | '.join(figures(folds, options.shipments))} | {site_suppliers(folds)} |", flush=True)


if __name__ == "__main__":
    main()
