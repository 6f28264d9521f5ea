"""`plots --forest` and `plots --loss` against one plain `exact_extract` call. Whole processes, on simulated maps.

python -m benchmarks.forests [--plots COUNT]

Each map is a 10° tile of 30 m pixels, compressed with LZW: the forest in square blocks, and the loss in strips of one
row. The plots are 4 ha squares in random order.
"""

import argparse
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter

from benchmarks import inputs, timing
from timbercube.training.origin.simulated_files import squares

PIXELS, PATTERN = 40_000, 2048
WEST, NORTH = 20, 60
BASELINE = """
import sys, exactextract, geopandas, rasterio
plots = geopandas.read_file(sys.argv[1], use_arrow=True)
found = exactextract.exact_extract(rasterio.open(sys.argv[2]), plots, ["unique", "frac"], output="pandas")
first = int(sys.argv[3])
found["share"] = [shares[codes >= first].sum() for codes, shares in zip(found["unique"], found["frac"])]
found[["share"]].to_csv(sys.argv[4])
"""


def simulated_map(path: Path, is_loss: bool) -> None:
    """Half of the land is forest, in patches of about a kilometre. A tenth has been felled, in smaller ones."""
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal((PATTERN, PATTERN)), 3 if is_loss else 8, mode="wrap")
    years = rng.integers(1, 25, (PATTERN // 16, PATTERN // 16)).repeat(16, 0).repeat(16, 1)
    pattern = years * (field > np.quantile(field, 0.9)) if is_loss else field > 0
    rows = np.tile(pattern.astype(np.uint8), PIXELS // PATTERN + 1)[:, :PIXELS]
    blocks = {"blockysize": 1} if is_loss else {"tiled": True, "blockxsize": 512, "blockysize": 512}
    transform = rasterio.transform.from_origin(WEST, NORTH, 10 / PIXELS, 10 / PIXELS)
    form = ("GTiff", PIXELS, PIXELS, 1, "EPSG:4326", transform, "uint8")
    with rasterio.open(path, "w", *form, compress="lzw", **blocks) as tile:
        for top in range(0, PIXELS, PATTERN):
            height = min(PATTERN, PIXELS - top)
            tile.write(rows[:height], 1, window=Window(0, top, PIXELS, height))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", type=int, default=100_000)
    count, rng = parser.parse_args().plots, np.random.default_rng(0)
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        plots, ours, theirs = (Path(folder, name) for name in ("plots.gpkg", "ours.csv", "theirs.csv"))
        shapes = squares(WEST + rng.uniform(0.1, 9.9, count), NORTH - rng.uniform(0.1, 9.9, count))
        geopandas.GeoDataFrame(geometry=shapes, crs=4326).to_file(plots, use_arrow=True)
        for name, first_counted in (("forest", 1), ("loss", 21)):
            if not (tile := inputs.FOLDER / f"{name}.tif").exists():
                simulated_map(tile, name == "loss")
            baseline = timing.python("-c", BASELINE, plots, tile, first_counted, theirs)
            took = timing.timbercube("plots", plots, f"--{name}", tile, "--out", ours)
            found = pd.read_csv(ours)
            np.testing.assert_allclose(found[f"{name}_ha"], pd.read_csv(theirs)["share"] * found["area_ha"], atol=1e-3)
            faster, cheaper = baseline.seconds / took.seconds, baseline.cpu_seconds / took.cpu_seconds
            print(f"--{name}: {took} against {baseline}: {faster:.1f} times as fast, and {cheaper:.1f} in CPU time")


if __name__ == "__main__":
    main()
