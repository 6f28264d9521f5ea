"""Simulated inputs for the benchmarks, made once in a folder and reused."""

import json
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import timbercube
from timbercube.training.origin import simulated_files as simulated
from timbercube.training.origin.simulation import BOUNDS, GENERA, World, forest_places

FOLDER = Path(tempfile.gettempdir(), "timbercube-benchmarks")
LYING = 0.02


def reference(folder: Path) -> tuple[Path, dict[str, Path]]:
    """The demo study's reference table and genus ranges."""
    folder.mkdir(parents=True, exist_ok=True)
    table, ranges = folder / "reference.csv", {genus: folder / f"{genus}.geojson" for genus in GENERA}
    if not table.exists():
        for genus, path in ranges.items():
            path.write_text(json.dumps(GENERA[genus][0].__geo_interface__))
        simulated.reference(World(), np.random.default_rng(1)).to_csv(table, index=False)
    return table, ranges


def study(folder: Path, resolution: float = 0.2, method: str = "calibrated") -> Path:
    """The demo study's cube."""
    table, ranges = reference(folder)
    cube = folder / f"{method}-{resolution}.zarr"
    timbercube.build(table, cube, method=method, resolution=resolution, bounds=BOUNDS, ranges=ranges)
    return cube


def trees(count: int, seed: int = 2) -> pd.DataFrame:
    """Trees of all four genera in random order, with `lon` and `lat`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"genus": rng.choice(list(GENERA), count), "lon": 0.0, "lat": 0.0})
    for genus, rows in table.groupby("genus").indices.items():
        table.loc[rows, ["lon", "lat"]] = np.column_stack(forest_places(genus, len(rows), rng))
    table.insert(0, "sample_id", "SIM-" + pd.Series(np.arange(count)).astype(str))
    return _measured(table, rng)


def _measured(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    pieces = (table[start : start + 100_000] for start in range(0, len(table), 100_000))
    return table.join(pd.concat(simulated.measured(World(), piece, rng) for piece in pieces))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)


def batch(folder: Path, samples: int, plots_each: int = 1) -> tuple[Path, Path]:
    """A CSV of samples and a GeoPackage with a 4 ha plot for each; a few samples lie.

    Each sample claims `plots_each` plots: its own and those of the rows before it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    sheet, plots = folder / f"samples-{samples}x{plots_each}.csv", folder / f"plots-{samples}.gpkg"
    if not sheet.exists():
        table = trees(samples)
        ids = "P" + pd.Series(np.arange(samples)).astype(str)
        if not plots.exists():
            declared = table[["lon", "lat"]].to_numpy(copy=True)
            for rows in table.groupby("genus").indices.values():
                liars = rows[: round(LYING * len(rows))]
                declared[liars] = np.roll(declared[liars], 1, axis=0)
            shapes = simulated.squares(*declared.T)
            geopandas.GeoDataFrame({"plot_id": ids}, geometry=shapes, crs=4326).to_file(plots, use_arrow=True)
        table["claim"] = ids
        for back in range(1, plots_each):
            table["claim"] += ";" + ids.iloc[np.arange(samples) - back].reset_index(drop=True)
        write_csv(table.drop(columns=["lon", "lat"]), sheet)
    return sheet, plots


def trade(folder: Path, shipments: int) -> tuple[Path, Path]:
    """The same two files for shipments of three samples from one plot, with a supplier for every hundred shipments."""
    folder.mkdir(parents=True, exist_ok=True)
    sheet, plots = folder / f"shipments-{shipments}.csv", folder / f"shipments-{shipments}.gpkg"
    if not sheet.exists():
        rng, stands = np.random.default_rng(3), trees(shipments)[["genus", "lon", "lat"]]
        number = pd.Series(np.arange(shipments)).astype(str)
        stands = stands.assign(shipment_id="SIM-" + number, claim="P" + number)
        stands["supplier"] = "Supplier " + pd.Series(rng.integers(shipments // 100 + 1, size=shipments)).astype(str)
        declared = stands[["lon", "lat"]].to_numpy(copy=True)
        for rows in stands.groupby("genus").indices.values():
            liars = rows[: round(LYING * len(rows))]
            declared[liars] = np.roll(declared[liars], 1, axis=0)
        shapes = simulated.squares(*declared.T)
        geopandas.GeoDataFrame({"plot_id": stands["claim"]}, geometry=shapes, crs=4326).to_file(plots, use_arrow=True)
        table = stands.loc[stands.index.repeat(3)].reset_index(drop=True)
        table.insert(0, "sample_id", table["shipment_id"] + np.resize(["-1", "-2", "-3"], len(table)))
        write_csv(_measured(table, rng).drop(columns=["lon", "lat"]), sheet)
    return sheet, plots


def cooperative(folder: Path, samples: int, plots: int, claim: str = "cooperative") -> tuple[Path, Path]:
    """The same two files for smallholdings over about a degree. Every sample claims them all, or what `claim` says."""
    folder.mkdir(parents=True, exist_ok=True)
    sheet, listed, rng = folder / f"{claim}.csv", folder / "cooperative.gpkg", np.random.default_rng(0)
    shapes = simulated.squares(rng.uniform(25, 26, plots), rng.uniform(56, 57, plots))
    geopandas.GeoDataFrame({"plot_id": [f"P{n}" for n in range(plots)]}, geometry=shapes, crs=4326).to_file(listed)
    write_csv(trees(samples).drop(columns=["lon", "lat"]).assign(claim=claim), sheet)
    return sheet, listed
