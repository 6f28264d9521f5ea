"""The forest maps against one plain `exact_extract` call, and `screen` with no samples. Whole processes, simulated.

python -m benchmarks.paperwork [maps | screen] [--plots COUNT] [--pixels COUNT]

Each map is a 10° tile, compressed with LZW: the forest in square blocks, and the loss in strips of one row. The plots
are 4 ha squares in random order.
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

PATTERN = 2048
WEST, NORTH = 20, 60
BASELINE = """
import sys, exactextract, geopandas, rasterio
plots = geopandas.read_file(sys.argv[1], use_arrow=True)
found = exactextract.exact_extract(rasterio.open(sys.argv[2]), plots, ["unique", "frac"], output="pandas")
first = int(sys.argv[3])
found["share"] = [shares[codes >= first].sum() for codes, shares in zip(found["unique"], found["frac"])]
found[["share"]].to_csv(sys.argv[4])
"""


def simulated_map(path: Path, pixels: int, is_loss: bool) -> None:
    """Half of the land is forest, in patches of about a kilometre. A tenth has been felled, in smaller ones."""
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal((PATTERN, PATTERN)), 3 if is_loss else 8, mode="wrap")
    years = rng.integers(1, 25, (PATTERN // 16, PATTERN // 16)).repeat(16, 0).repeat(16, 1)
    pattern = years * (field > np.quantile(field, 0.9)) if is_loss else field > 0
    rows = np.tile(pattern.astype(np.uint8), pixels // PATTERN + 1)[:, :pixels]
    blocks = {"blockysize": 1} if is_loss else {"tiled": True, "blockxsize": 512, "blockysize": 512}
    transform = rasterio.transform.from_origin(WEST, NORTH, 10 / pixels, 10 / pixels)
    form = ("GTiff", pixels, pixels, 1, "EPSG:4326", transform, "uint8")
    with rasterio.open(path, "w", *form, compress="lzw", **blocks) as tile:
        for top in range(0, pixels, PATTERN):
            height = min(PATTERN, pixels - top)
            tile.write(rows[:height], 1, window=Window(0, top, pixels, height))


def write_plots(path: Path, count: int, degrees: float = 9.8) -> None:
    east, south = np.random.default_rng(0).uniform(0.1, 0.1 + degrees, (2, count))
    ids = {"plot_id": np.char.add("P", np.arange(count).astype(str))}
    geopandas.GeoDataFrame(ids, geometry=squares(WEST + east, NORTH - south), crs=4326).to_file(path, use_arrow=True)


def maps(folder: Path, count: int, pixels: int) -> None:
    plots, ours, theirs = (folder / name for name in ("plots.gpkg", "ours.csv", "theirs.csv"))
    write_plots(plots, count)
    for name, first_counted in (("forest", 1), ("loss", 21)):
        if not (tile := inputs.FOLDER / f"{name}-{pixels}.tif").exists():
            simulated_map(tile, pixels, name == "loss")
        baseline = timing.python("-c", BASELINE, plots, tile, first_counted, theirs)
        took = timing.timbercube("plots", plots, f"--{name}", tile, "--out", ours)
        found = pd.read_csv(ours)
        np.testing.assert_allclose(found[f"{name}_ha"], pd.read_csv(theirs)["share"] * found["area_ha"], atol=1e-3)
        faster, cheaper = baseline.seconds / took.seconds, baseline.cpu_seconds / took.cpu_seconds
        print(f"--{name}: {took} against {baseline}: {faster:.1f} times as fast, and {cheaper:.1f} in CPU time")


def screen(folder: Path, count: int, cube: Path) -> None:
    """Without suppliers and volumes, no overlaps are looked for. In a heap, each plot overlaps thousands."""
    number = np.arange(count).astype(str)
    bare = pd.DataFrame({"shipment_id": np.char.add("S", number), "genus": "Betula", "claim": np.char.add("P", number)})
    full = bare.assign(supplier=np.char.add("Supplier ", (np.arange(count) % 500).astype(str)), volume=300)
    cases = [("no suppliers or volumes", bare, 9.8), ("spread out", full, 9.8), ("in one heap", full, 0.001)]
    for case, (name, manifest, degrees) in enumerate(cases):
        inputs.write_csv(manifest, listed := folder / "manifest.csv")
        write_plots(plots := folder / f"plots-{case}.gpkg", count, degrees)
        took = timing.timbercube("screen", cube, "--manifest", listed, "--plots", plots, "--out", folder / name)
        print(f"screen, {count:,} shipments, {name}: {took}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=["maps", "screen"])
    parser.add_argument("--plots", type=int, default=100_000)
    parser.add_argument("--pixels", type=int, default=40_000, help="along a tile's side")
    options = parser.parse_args()
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        if options.case != "screen":
            maps(Path(folder), options.plots, options.pixels)
        if options.case != "maps":
            screen(Path(folder), options.plots, inputs.study(inputs.FOLDER))


if __name__ == "__main__":
    main()
