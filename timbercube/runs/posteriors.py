"""The stored maps of `locate --maps`: posteriors as Zarr, and regions as GeoJSON."""

import json

import numpy as np
import pyarrow as pa
import shapely

from timbercube.cube.chunks import encode_chunk, put
from timbercube.cube.footprints import outline
from timbercube.cube.grid import Grid
from timbercube.inference.origin.locating import Located
from timbercube.runs import parts
from timbercube.runs.folder import RunFolder
from timbercube.runs.result import Run
from timbercube.storage import writing

FILES = ZARR, GEOJSON = "posteriors.zarr", "regions.geojson"
_VALUES_A_CHUNK = 1 << 18
_VALUES_A_BLOCK = 1 << 25


def _chunk_rows(grid: Grid) -> int:
    return int(np.clip(_VALUES_A_CHUNK // grid.size, 1, 64))


def block_rows(grid: Grid, rows: int) -> int:
    """Whole chunks, so that no two tasks write one."""
    return max(1, min(parts.block_rows(rows), _VALUES_A_BLOCK // grid.size) // _chunk_rows(grid)) * _chunk_rows(grid)


class Maps:
    """One block's maps."""

    def __init__(self, grid: Grid, rows: int) -> None:
        self._grid = grid
        self._posteriors = np.full((rows, *grid.shape), np.nan, np.float32)
        self._regions = ["null"] * rows

    def add(self, rows: np.ndarray, found: Located) -> None:
        self._posteriors[rows] = self._grid.paint(found.ground.cells.id, found.posterior)
        for row, mask in zip(rows, self._grid.paint(found.ground.cells.id, found.region, False), strict=True):
            if mask.any():
                shape = shapely.transform(outline(self._grid, mask), lambda xy: np.round(xy, 6))
                self._regions[row] = shapely.to_geojson(shapely.orient_polygons(shape))

    def write(self, folder: RunFolder, block: int, first_row: int) -> None:
        step = _chunk_rows(self._grid)
        objects = {
            f"posterior/{(first_row + start) // step}.0.0": encode_chunk(
                self._posteriors[start : start + step], (step, *self._grid.shape)
            )
            for start in range(0, len(self._regions), step)
        }
        put(folder.file(ZARR), objects)
        table = pa.table({"geometry": pa.array(self._regions, pa.large_string())})
        parts.write_part(folder.part(parts.part_name("regions", block)), table)


def finish(run: Run) -> None:
    """Describe the chunks that the blocks wrote, and join their regions."""
    import xarray as xr

    from timbercube.cube.datasets import georeferenced, placeholder, zarr_objects

    grid, about = run.atlas.cube.grid, ["sample_id", "region_km2", "off_map", "reason"]
    samples = run.table("samples", about)
    posterior = placeholder((len(samples), *grid.shape), (_chunk_rows(grid), *grid.shape))
    dataset = xr.Dataset(
        {"posterior": (("sample_id", "y", "x"), posterior), "off_map": ("sample_id", samples["off_map"].to_numpy())},
        coords={"sample_id": samples["sample_id"].to_numpy()},
        attrs={"format_version": run.record.format_version, "cube_id": run.atlas.cube.id},
    )
    dataset = georeferenced(dataset, grid)
    dataset["posterior"].encoding["chunks"] = (_chunk_rows(grid), *grid.shape)
    put(f"{run.url}/{ZARR}", zarr_objects(dataset))
    with writing(f"{run.url}/{GEOJSON}") as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        comma = ""
        for properties, regions in zip(run.parts("samples", about), run.parts("regions"), strict=True):
            for row, geometry in zip(properties.to_pylist(), regions[0].to_pylist(), strict=True):
                file.write(f'{comma}\n{{"type": "Feature", "properties": {json.dumps(row)}, "geometry": {geometry}}}')
                comma = ","
        file.write("\n]}\n")
