"""A user's raster as predictors on the cube's grid."""

import warnings

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from timbercube.cube.grid import Grid
from timbercube.errors import InputError
from timbercube.storage import InputFile

MOST_CLASSES = 16


def read_covariate(file: InputFile, grid: Grid, sampled: np.ndarray) -> np.ndarray:
    """Predictors over (cell, column), centred on the `sampled` cells and zero where the raster has no data.

    A raster of a few whole numbers, such as geology, is classes, and gives a column for each class that was sampled.
    """
    try:
        # GeoTIFF alone, because other formats can send GDAL to further files.
        with warnings.catch_warnings(action="ignore"), rasterio.open(file.path, driver="GTiff") as source:
            if source.crs is None:
                raise InputError(f"{file.name} has no coordinate system. Save it as a GeoTIFF with one.")
            values = _on_grid(source, grid, Resampling.nearest)
            classes = np.unique(values[~np.isnan(values)])
            is_classes = source.dtypes[0].startswith(("int", "uint")) and len(classes) <= MOST_CLASSES
            values = _on_grid(source, grid, Resampling.mode if is_classes else Resampling.average)
    except rasterio.RasterioIOError as error:
        raise InputError(f"{file.name} is not a readable GeoTIFF. Save the covariate as one.") from error
    seen = values[sampled][np.isfinite(values[sampled])]
    if len(np.unique(seen)) < 2:
        raise InputError(f"{file.name} has no data, or a single value, at the reference samples. Check its extent.")
    if is_classes:
        columns = (values[:, None] == np.unique(seen)) - (seen[:, None] == np.unique(seen)).mean(axis=0)
    else:
        # A trend is not followed beyond the values at which it was seen.
        columns = (np.clip(values, seen.min(), seen.max())[:, None] - seen.mean()) / seen.std()
    return np.where(np.isfinite(values)[:, None], columns, 0).astype(np.float32)


def _on_grid(source: rasterio.DatasetReader, grid: Grid, resampling: Resampling) -> np.ndarray:
    target = {"crs": "EPSG:4326", "width": grid.width, "height": grid.height, "dtype": "float32", "nodata": np.nan}
    values = np.full(grid.size, np.nan, np.float32)
    # A grid that runs on past 180° finds its far side a turn of the globe to the west.
    for turn in (0, -360) if grid.bounds[2] > 180 else (0,):
        transform = Affine.translation(turn, 0) * grid.transform
        with WarpedVRT(source, resampling=resampling, transform=transform, **target) as warped:
            values = np.where(np.isnan(values), warped.read(1).ravel(), values)
    return values
