"""Simulated shipments that no lab has seen, with one of each finding that their paperwork can give."""

import json

import numpy as np
import pandas as pd
from rasterio.io import MemoryFile
from rasterio.transform import from_origin

from timbercube.training.origin.simulated_files import plot_collection

# The plots stand on a grid in Latvia, and the maps are of that district alone.
_WEST, _NORTH, _PLOTS_A_SIDE, _PLOT_STEP, _PIXELS_A_PLOT = 25.3, 57.2, 14, 0.01, 10
# Each finding, with what its shipment has in place of an honest one's. The first shipment's plot is on the fields.
PLANTED: dict[str, dict[str, object]] = {
    "a plot that was not forest": {},
    "too much wood": {"volume": 50_000},
    "another supplier's ground": {"lon": _WEST + 3.51 * _PLOT_STEP, "lat": _NORTH - 0.5 * _PLOT_STEP},
    "that same ground": {},
    "beech in Lapland": {"genus": "Fagus", "lon": 26.5, "lat": 67.0, "country": "FI"},
    "a plot at sea": {"lon": 20.8, "lat": 57.5},
    "a plot outside its country": {"country": "PL"},
    "a plot in a watched origin": {"lon": 33.0, "lat": 57.5, "country": "RU"},
    "a plot that was not sent": {"claim": "U-9999"},
}


def paperwork_files(rng: np.random.Generator) -> dict[str, bytes]:
    """A manifest, its plots, and maps of forest and loss. The first shipments have the `PLANTED` findings, in order."""
    number = np.arange(_PLOTS_A_SIDE**2)
    row, column = np.divmod(number, _PLOTS_A_SIDE)
    ids = [f"U-{each + 1:04}" for each in number]
    table = pd.DataFrame({"shipment_id": [f"SIM-{each}" for each in ids], "genus": "Betula", "claim": ids})
    table["supplier"] = [f"Simulated supplier LV-{each % 3 + 1}" for each in number]
    table["volume"] = rng.integers(20, 600, len(table))
    table = table.assign(lon=_WEST + (column + 0.5) * _PLOT_STEP, lat=_NORTH - (row + 0.5) * _PLOT_STEP, country="LV")
    for position, changes in enumerate(PLANTED.values()):
        for name, value in changes.items():
            table.loc[position, name] = value
    plots = plot_collection(ids, table["country"], table["lon"].to_numpy(), table["lat"].to_numpy())
    forest = rng.random((_PLOTS_A_SIDE * _PIXELS_A_PLOT,) * 2) < 0.95
    forest[:_PIXELS_A_PLOT, :_PIXELS_A_PLOT] = False
    loss = forest * (rng.random(forest.shape) < 0.3) * rng.integers(15, 26, forest.shape)
    return {
        "manifest.csv": table.drop(columns=["lon", "lat", "country"]).to_csv(index=False).encode(),
        "plots.geojson": json.dumps(plots).encode(),
        "forest.tif": _geotiff(forest),
        "loss.tif": _geotiff(loss),
    }


def _geotiff(codes: np.ndarray) -> bytes:
    step = _PLOT_STEP / _PIXELS_A_PLOT
    with MemoryFile() as file:
        with file.open("GTiff", *codes.shape, 1, "EPSG:4326", from_origin(_WEST, _NORTH, step, step), "uint8") as tile:
            tile.write(codes.astype(np.uint8), 1)
        return file.read()
