"""How far `locate`'s tables, which work from coarse cells, are from those that use every cell. Simulated samples."""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import timbercube
from benchmarks import inputs
from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.inference.origin.whereabouts import coarse


def km_apart(found: pd.DataFrame, exact: pd.DataFrame, lon: str, lat: str) -> np.ndarray:
    return distance_km(*(to_xyz(each[lon].to_numpy(float), each[lat].to_numpy(float)) for each in (found, exact)))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6000)
    parser.add_argument("--cube", type=Path, help="the demo's cube; built if not given")
    options = parser.parse_args(arguments)
    cube, trees = options.cube or inputs.study(inputs.FOLDER), inputs.trees(options.samples, seed=12)
    found = timbercube.locate(cube, trees).locations
    with mock.patch.object(coarse, "MOST_BLOCKS", np.inf):
        exact = timbercube.locate(cube, trees).locations
    differences = {
        "Estimate, km": km_apart(found, exact, "lon", "lat"),
        "Mode, km": km_apart(found, exact, "mode_lon", "mode_lat"),
        "Region's area, %": 100 * abs(found["region_km2"] / exact["region_km2"] - 1),
        "Country's probability, points": 100 * abs(found["country_probability"] - exact["country_probability"]),
    }
    print("| Difference | Median | 95% within | 99% within |\n|---|---|---|---|")
    for name, each in differences.items():
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in np.nanquantile(each, [0.5, 0.95, 0.99])), "|")
    print(f"\nThe likeliest country is the same for {(found['country'] == exact['country']).mean():.1%}.")


if __name__ == "__main__":
    main()
