"""The notes and the GeoJSON of `advise`."""

import geopandas
import pandas as pd
import shapely

from timbercube.cube.footprints import extent
from timbercube.cube.grid import Grid


def beyond_bounds(grid: Grid, watched: shapely.Geometry) -> list[str]:
    note = "Only the watched ground within the cube's bounds counts. Build with wider --bounds for more."
    return [] if extent(grid).covers(watched) else [note]


def broken_candidates(plots: pd.DataFrame) -> list[str]:
    broken = plots[plots.outcome == "error"]
    return [f"{row.file}, candidate {row.plot_id} is left out. {row.reason}" for row in broken.itertuples()]


def too_few_places(found: int, wanted: int) -> list[str]:
    return [f"There are only {found} places to choose from."] if found < wanted else []


def geojson(sites: pd.DataFrame, simulated: bool) -> bytes:
    points = geopandas.points_from_xy(sites.lon.round(6), sites.lat.round(6))
    table = geopandas.GeoDataFrame(sites.drop(columns=["lon", "lat"]).assign(simulated=simulated), geometry=points)
    return table.to_json(drop_id=True, ensure_ascii=False, indent=1).encode()
