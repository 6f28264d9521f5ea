"""Write a cube so that it opens only once it is whole."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
import zarr

from timbercube import storage
from timbercube.cube import chunks
from timbercube.cube.chunks import CHUNK, put
from timbercube.cube.datasets import georeferenced, placeholder, zarr_objects
from timbercube.cube.grid import Grid
from timbercube.errors import ClusterError, InputError, StoreError

_MEANINGS = {
    "mean": "Expected value on the modelled scale",
    "variance": "Variance of a new sample on the modelled scale, noise included",
    "prior": "Prior probability of the cell",
    "distance_km": "Distance to the nearest reference sample",
    "uncertainty": "Log of the product of the variances",
    "zone": "Index of the cell's scatter matrix, or -1 beyond reach",
}
_RASTER_CODING: dict[str, Any] = {
    "dtype": "<f4",
    "fill_value": np.nan,
    "compressors": chunks.CODEC,
    "zarr_format": 2,
    "config": {"write_empty_chunks": True},
}
_ROOT_OBJECTS = (".zattrs", ".zgroup", chunks.METADATA)


def refuse_if_taken(url: str) -> None:
    """Only an empty place or an unfinished cube may be written to."""
    names = storage.names_in(url)
    if chunks.CHECKSUMS in names and chunks.METADATA in names:
        raise InputError(f"{url} holds a different cube, and a finished cube never changes. Choose another --out.")
    if names and not chunks.is_unfinished(url) and storage.holds_files(url):
        raise InputError(f"{url} holds files that are not a Timbercube cube. Choose a new or empty folder.")


def start(url: str) -> None:
    """Claim the place, and clear what an earlier try left."""
    refuse_if_taken(url)
    put(url, {chunks.UNFINISHED: chunks.UNFINISHED_TEXT})
    ours = {*_MEANINGS, *_ROOT_OBJECTS, "model", "genus", "analyte", "x", "y", "spatial_ref"}
    prefixes = ("gp_", "transform_", storage.DRAFT)
    storage.remove(url, trees=[name for name in storage.names_in(url) if name in ours or name.startswith(prefixes)])


def chunk_positions(grid: Grid) -> list[tuple[int, int]]:
    return [(row, column) for row in range(-(-grid.height // CHUNK)) for column in range(-(-grid.width // CHUNK))]


def write_chunks(
    url: str,
    grid: Grid,
    genus: int,
    positions: Iterable[tuple[int, int]],
    expect: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> dict[str, str]:
    """Write chunks of `mean` and `variance`, which `expect` gives over (analyte, cell). Returns their checksums."""
    if not chunks.is_unfinished(url):
        raise ClusterError.unseen(url)
    objects: dict[str, bytes] = {}
    for row, column in positions:
        rows, columns = (slice(index * CHUNK, (index + 1) * CHUNK) for index in (row, column))
        cells = np.add.outer(np.arange(grid.height)[rows] * grid.width, np.arange(grid.width)[columns])
        for name, values in zip(("mean", "variance"), expect(cells.ravel()), strict=True):
            # Zarr names and encodes the chunk in memory, so that its checksum is known. `finish` describes the array.
            stored: dict[str, Any] = {}
            shape, chunk = (genus + 1, len(values), *grid.shape), (1, len(values), CHUNK, CHUNK)
            array = zarr.create_array(stored, shape=shape, chunks=chunk, **_RASTER_CODING)
            array[genus, :, rows, columns] = values.reshape(-1, *cells.shape)
            objects |= {f"{name}/{key}": data.to_bytes() for key, data in stored.items() if not key.startswith(".")}
    return put(url, objects)


def finish(
    url: str,
    grid: Grid,
    variables: Mapping[str, np.ndarray],
    models: Mapping[str, np.ndarray],
    attributes: dict[str, Any],
    written: Mapping[str, str],
) -> None:
    """Write all else. `variables` are over (genus, y, x) or (genus, analyte); `written` are the chunks' checksums."""
    genera, analytes = attributes["genera"], attributes["analytes"]
    shape = (len(genera), len(analytes), *grid.shape)
    dataset = xr.Dataset(coords={"genus": np.array(genera, str), "analyte": np.array(analytes, str)})
    for name in ("mean", "variance"):
        dataset[name] = ("genus", "analyte", "y", "x"), placeholder(shape, (1, len(analytes), CHUNK, CHUNK))
    for name, values in variables.items():
        dataset[name] = ("genus", "y", "x") if values.ndim == 3 else ("genus", "analyte"), values
    dataset = georeferenced(dataset, grid)
    for name, meaning in _MEANINGS.items():
        dataset[name].attrs["long_name"] = meaning
        spatial = (1, *np.minimum(grid.shape, chunks.LAYER_CHUNK).tolist())
        dataset[name].encoding["chunks"] = spatial if dataset[name].ndim == 3 else (1, len(analytes), CHUNK, CHUNK)
    content = {name: chunks.digest(values.tobytes()) for name, values in {**variables, **models}.items()}
    content_id = chunks.digest(json.dumps([content, written, attributes["key"]], sort_keys=True).encode())
    dataset.attrs = {"Conventions": "CF-1.11", "format_version": chunks.FORMAT_VERSION, "content_id": content_id}
    dataset.attrs |= attributes | {"grid": vars(grid)}
    objects = zarr_objects(dataset, models)
    # Without its root objects the store is no Zarr group, so other readers cannot open half a cube either.
    root_objects = {key: objects.pop(key) for key in _ROOT_OBJECTS}
    checksums = {**written, **put(url, objects)}
    if lost := {*checksums, chunks.UNFINISHED} - storage.files_below(url):
        raise StoreError(f"{url}/{min(lost)} was written but is not there. Check the store, and build it again.")
    checksums |= put(url, root_objects)
    put(url, {chunks.CHECKSUMS: json.dumps(checksums, sort_keys=True).encode()})
    storage.remove(url, [chunks.UNFINISHED])
