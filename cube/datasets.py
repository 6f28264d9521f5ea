"""The grid as xarray objects with a CRS, and those as Zarr objects."""

import asyncio
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import rioxarray  # noqa: F401
import xarray as xr
import zarr
from zarr.storage import MemoryStore, WrapperStore

from timbercube.cube.chunks import CODEC, verified
from timbercube.cube.grid import Grid
from timbercube.cube.transform import Transform
from timbercube.storage import read_if_there

Data = TypeVar("Data", xr.Dataset, xr.DataArray)


def georeferenced(data: Data, grid: Grid) -> Data:
    """Give data whose last dimensions are `y` and `x` the grid's coordinates and CF georeferencing."""
    data = data.assign_coords(y=grid.lat, x=grid.lon)
    return data.rio.write_crs(4326).rio.write_transform(grid.transform).rio.write_coordinate_system()


def raster(values: np.ndarray, grid: Grid, name: str, **attributes: Any) -> xr.DataArray:
    return georeferenced(xr.DataArray(values, dims=("y", "x"), name=name, attrs=attributes), grid)


def in_lab_units(cube: xr.Dataset, grid: Grid, deviations: int) -> xr.DataArray:
    """The lab's value that lies so many standard deviations above a cube's mean."""
    modelled = cube["mean"] + deviations * cube["variance"] ** 0.5 if deviations else cube["mean"]
    transform = [cube[f"transform_{field.name}"].compute() for field in fields(Transform)]
    values = xr.apply_ufunc(_inverse, modelled, *transform, dask="parallelized", output_dtypes=[np.float32])
    return georeferenced(values.drop_attrs(deep=False), grid)


def _inverse(modelled: np.ndarray, *transform: np.ndarray) -> np.ndarray:
    return Transform(*transform).inverse(modelled).astype(np.float32)


def placeholder(shape: tuple[int, ...], chunks: tuple[int, ...]) -> Any:
    """A float32 variable whose chunks `zarr_objects` leaves for tasks to write."""
    import dask.array

    return dask.array.empty(shape, chunks=chunks, dtype="float32")


def zarr_objects(dataset: xr.Dataset, arrays: Mapping[str, np.ndarray] | None = None) -> dict[str, bytes]:
    """A Zarr format 2 store, which GDAL reads, in memory. `arrays` go to sub-groups, each as one chunk."""
    dataset, objects = dataset.copy(), dict[str, Any]()
    for variable in dataset.variables.values():
        variable.encoding["compressors"] = (CODEC,)
        if variable.dims[-2:] == ("y", "x"):
            # As attributes, these reach plain xarray.open_zarr and GDAL.
            variable.encoding.pop("grid_mapping", None)
            variable.attrs.update(grid_mapping="spatial_ref", _CRS={"wkt": dataset.spatial_ref.crs_wkt})
    store = MemoryStore(objects)
    dataset.to_zarr(store, zarr_format=2, compute=False, consolidated=False, write_empty_chunks=True)
    for name, array in (arrays or {}).items():
        options: dict[str, Any] = {"chunks": array.shape, "fill_value": None, "config": {"write_empty_chunks": True}}
        # xarray.open_datatree needs a name for each dimension. Arrays differ in size, so each gets its own.
        options["attributes"] = {"_ARRAY_DIMENSIONS": [f"{name.split('/')[-1]}_{axis}" for axis in range(array.ndim)]}
        zarr.create_array(store, name=name, data=array.copy("C"), compressors=CODEC, zarr_format=2, **options)
    zarr.consolidate_metadata(store, zarr_format=2)
    return {key: buffer.to_bytes() for key, buffer in objects.items()}


def open_checked(url: str, checksums: Mapping[str, str]) -> xr.Dataset:
    """Zarr reads a missing chunk as fill values; here it is an error."""
    return xr.open_zarr(_CheckedStore(url, checksums), zarr_format=2, consolidated=True)


class _CheckedStore(WrapperStore[MemoryStore]):
    """Consolidated metadata leaves Zarr nothing to list, and whole chunks nothing to read in part."""

    def __init__(self, url: str, checksums: Mapping[str, str]) -> None:
        super().__init__(MemoryStore(read_only=True))
        self.url, self.checksums = url, checksums

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.to_thread(read_if_there, f"{self.url}/{key}")
        return prototype.buffer.from_bytes(verified(self.url, key, data, self.checksums))
