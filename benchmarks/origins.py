"""`locate --by` and `compare` on the held-out quarter of real surveys. Prints two Markdown tables."""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import timbercube
from benchmarks import inputs, surveys
from timbercube.cube.sphere import distance_km, to_xyz

SIZE = 5
# The countries with the most samples are compared in every pair.
COUNTRIES = 4


def held_out(name: str, folder: Path) -> tuple[timbercube.Cube, pd.DataFrame]:
    """A cube of three quarters of a survey's sites, and the samples of the rest."""
    table, resolution = surveys.read(name)
    out = np.random.default_rng(0).permutation(table["site"].max() + 1)[table["site"]] % 4 == 0
    cube = timbercube.build(table[~out], folder / f"three-quarters-{name}.zarr", resolution=resolution)
    return cube, table[out].reset_index(drop=True)


def shipped(trees: pd.DataFrame, members: np.ndarray) -> pd.DataFrame:
    """A shipment for each row of `members`."""
    rows = trees.iloc[members.ravel()].drop(columns=["lon", "lat", "site", "country"], errors="ignore")
    return rows.assign(sample_id=range(len(rows)), shipment_id=np.repeat(range(len(members)), members.shape[1]))


def joint_origins(cube: timbercube.Cube, trees: pd.DataFrame) -> list[str]:
    """Each sample is shipped with its four nearest neighbours; and again with two of them swapped for far ones."""
    xyz = to_xyz(trees["lon"], trees["lat"])
    km = cdist(xyz, xyz)
    members, rng = np.argsort(km, axis=1)[:, :SIZE], np.random.default_rng(0)
    far = [rng.choice(np.flatnonzero(row > row.max() / 2)) for row in km]
    mixed = np.hstack([members[:, :3], members[far, :2]])
    alone = timbercube.locate(cube, shipped(trees, members[:, :1])).locations
    run = timbercube.locate(cube, shipped(trees, members), by="shipment")
    held = []
    for rows, found in run.locate_rows(np.arange(len(trees))):
        position = found.mapped.position(cube.grid.cell_at(trees["lon"][rows], trees["lat"][rows]))
        held += found.region[np.arange(len(rows)), position][position >= 0].tolist()
    errors = [np.nanmean(distance_km(to_xyz(each["lon"], each["lat"]), xyz)) for each in (alone, run.locations)]
    apart = [
        each["one_origin"].eq(False).mean()
        for each in (run.locations, timbercube.locate(cube, shipped(trees, mixed), by="shipment").locations)
    ]
    return [*(f"{error:.0f} km" for error in errors), *(f"{share:.0%}" for share in (np.mean(held), *apart))]


def ratios(cube: timbercube.Cube, trees: pd.DataFrame) -> list[str]:
    for_truth: dict[str, list[float]] = {"samples": [], "shipments": []}
    for a, b in combinations(trees["country"].value_counts().index[:COUNTRIES], 2):
        both = trees[trees["country"].isin([a, b])].reset_index(drop=True)
        xyz, sign = to_xyz(both["lon"], both["lat"]), np.where(both["country"] == a, 1, -1)
        members = np.argsort(cdist(xyz, xyz) + 1e6 * (sign[:, None] != sign), axis=1)[:, :SIZE]
        run = timbercube.compare(cube, shipped(both, members), a, b)
        for_truth["samples"] += list(run.samples["log10_ratio"][::SIZE] * sign)
        for_truth["shipments"] += list(run.shipments["log10_ratio"] * sign)
    found = [pd.Series(each).dropna() for each in for_truth.values()]
    return [f"{share.mean():.1%}" for each in found for share in (each >= 1, each <= -1)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=["baltic_soil", "gemas_east", "kola_moss", "amazon_pieces"])
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the cubes are kept")
    options = parser.parse_args(arguments)
    folds = {name: held_out(name, options.folder) for name in options.surveys}
    print("| Survey | Error, one | Error, five | Region holds truth | Neighbours told apart | Mixtures told apart |")
    print("|---" * 6 + "|")
    for name, fold in folds.items():
        print(f"| `{name}` |", " | ".join(joint_origins(*fold)), "|", flush=True)
    print(
        "\n| Survey | One sample: right by 10 or more | Wrong by 10 or more | Five: right | Wrong |\n"
        + "|---" * 5
        + "|"
    )
    for name, (cube, trees) in folds.items():
        if "country" in trees and trees["country"].nunique() > 1:
            print(f"| `{name}` |", " | ".join(ratios(cube, trees)), "|", flush=True)


if __name__ == "__main__":
    main()
