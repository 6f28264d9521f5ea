"""The stored maps of `locate --maps`: posteriors as Zarr, and regions as GeoJSON."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from timbercube.cube.chunks import CODEC, put
from timbercube.cube.footprints import outline
from timbercube.cube.grid import Grid
from timbercube.inference.origin.whereabouts.locating import Located
from timbercube.runs import parts
from timbercube.runs.folder import RunFolder
from timbercube.runs.result import Run
from timbercube.storage import files_below, writing

FILES = ZARR, GEOJSON = "posteriors.zarr", "regions.geojson"
_VALUES_A_CHUNK = 1 << 18
_VALUES_A_BLOCK = 1 << 25
# GDAL reads only text of a fixed width, at which one overlong id would make every id as large.
_WIDEST_ID = 256


def _chunk_rows(grid: Grid) -> int:
    return int(np.clip(_VALUES_A_CHUNK // grid.size, 1, 64))


def block_rows(grid: Grid, rows: int) -> int:
    """Whole chunks, so that no two tasks write one."""
    return max(1, min(parts.block_rows(rows), _VALUES_A_BLOCK // grid.size) // _chunk_rows(grid)) * _chunk_rows(grid)


def _array(grid: Grid, rows: int, stored: dict[str, Any]) -> Any:
    """An empty Zarr array of posteriors, whose objects go into `stored`."""
    import zarr

    shapes: dict[str, Any] = {"shape": (rows, *grid.shape), "chunks": (_chunk_rows(grid), *grid.shape)}
    coding: dict[str, Any] = {"dtype": "<f4", "fill_value": np.nan, "compressors": CODEC, "zarr_format": 2}
    return zarr.create_array(stored, **shapes, **coding, config={"write_empty_chunks": True})


def still_stored(done: set[str], folder: RunFolder, grid: Grid, rows: int) -> set[str]:
    """The parts that are `done`, less those of each block that has lost a chunk. Zarr would read that as all NaN."""
    if not done:
        return done
    present, key = files_below(folder.file(f"{ZARR}/posterior")), _array(grid, rows, {}).metadata.encode_chunk_key
    step, size = _chunk_rows(grid), block_rows(grid, rows)
    lost = {row // size for row in range(0, rows, step) if key((row // step, 0, 0)) not in present}
    return done - {parts.part_name("regions", block) for block in lost}


class Maps:
    """One partition's maps."""

    def __init__(self, folder: RunFolder, grid: Grid, first_row: int, rows: int) -> None:
        self._folder, self._grid, self._first_row = folder, grid, first_row
        self._posteriors = np.full((rows, *grid.shape), np.nan, np.float32)
        self._regions = ["null"] * rows

    def add(self, rows: np.ndarray, found: Located) -> None:
        self._posteriors[rows] = self._grid.paint(found.mapped.cells.id, found.posterior)
        for row, mask in zip(rows, self._grid.paint(found.mapped.cells.id, found.region, False), strict=True):
            if mask.any():
                shape = shapely.transform(outline(self._grid, mask), lambda xy: np.round(xy, 6))
                self._regions[row] = shapely.to_geojson(shapely.orient_polygons(shape))

    def write(self) -> pa.Table:
        """Write the posteriors' chunks, and return the regions."""
        stored: dict[str, Any] = {}
        _array(self._grid, self._first_row + len(self._regions), stored)[self._first_row :] = self._posteriors
        # `finish` writes the description of the whole array.
        chunks = {key: chunk.to_bytes() for key, chunk in stored.items() if not key.startswith(".")}
        put(self._folder.file(f"{ZARR}/posterior"), chunks)
        return pa.table({"geometry": pa.array(self._regions, pa.large_string())})


def finish(run: Run, _decided: list[None]) -> None:
    """Describe the chunks that the blocks wrote, and join their regions."""
    import xarray as xr

    from timbercube.cube.datasets import georeferenced, placeholder, zarr_objects

    grid, about = run.atlas.cube.grid, ["sample_id", "region_km2", "off_map", "reason"]
    samples = run.table("samples", about)
    ids = samples["sample_id"].to_numpy()
    posterior = placeholder((len(samples), *grid.shape), (_chunk_rows(grid), *grid.shape))
    dataset = xr.Dataset(
        {"posterior": (("sample_id", "y", "x"), posterior), "off_map": ("sample_id", samples["off_map"].to_numpy())},
        coords={"sample_id": ids.astype(str) if max(map(len, ids), default=0) <= _WIDEST_ID else ids},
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
