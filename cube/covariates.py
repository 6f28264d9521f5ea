"""Users' rasters as predictors on the cube's grid."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from timbercube.cube.grid import Grid
from timbercube.errors import InputError, LimitError
from timbercube.storage import InputFile

MOST_CLASSES = 16
# Each band is fitted as a trend of its own. WorldClim's stack has 19.
MOST_BANDS = 24


def read_covariates(
    files: Sequence[InputFile], grid: Grid, lon: np.ndarray, lat: np.ndarray, notes: list[str]
) -> dict[str, np.ndarray]:
    """Each band's predictors over (cell, column), centred on the reference samples and zero where it has no data.

    A band of a few whole numbers, such as geology, is classes, and gives a column for each class that was sampled.
    `notes` gains the share of the samples' sites that each file covers, and the bands that are left out.
    """
    sampled, sites = grid.cell_at(lon, lat), grid.cell_at(*np.unique([lon, lat], axis=1))
    covariates = {}
    for file in files:
        covered, unused = [], []
        for name, values, is_classes in _bands(file, grid):
            seen = values[sampled[sampled >= 0]]
            if len(np.unique(seen := seen[np.isfinite(seen)])) < 2:
                unused.append(f"{name} has no data, or a single value, at the reference samples.")
                continue
            covariates[name] = _predictors(values, seen, is_classes)
            covered.append(np.count_nonzero(np.isfinite(values[sites]) & (sites >= 0)))
        if not covered:
            raise InputError(f"{file.name} has no data, or a single value, at the reference samples. Check its extent.")
        note = f"{file.name} covers {min(covered):,} of the {len(sites):,} sites ({min(covered) / len(sites):.0%})."
        if min(covered) < len(sites):
            note += " The others get its mean."
        if len(covered) > 1:
            note += f" Each of its {len(covered)} bands was tried as a trend."
        notes += [note, *(f"{each} It is left out." for each in unused)]
    return covariates


def _predictors(values: np.ndarray, seen: np.ndarray, is_classes: bool) -> np.ndarray:
    if is_classes:
        columns = (values[:, None] == np.unique(seen)) - (seen[:, None] == np.unique(seen)).mean(axis=0)
    else:
        # A trend is not followed beyond the values at which it was seen.
        columns = (np.clip(values, seen.min(), seen.max())[:, None] - seen.mean()) / seen.std()
    return np.where(np.isfinite(values)[:, None], columns, 0).astype(np.float32)


def _bands(file: InputFile, grid: Grid) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each band's name, its value in each cell, and whether those are classes."""
    try:
        # GeoTIFF alone, because other formats can send GDAL to further files.
        with warnings.catch_warnings(action="ignore"):
            source = rasterio.open(file.path, driver="GTiff")
        with source:
            if source.crs is None:
                raise InputError(f"{file.name} has no coordinate system. Save it as a GeoTIFF with one.")
            bands = [band for band in source.indexes if source.colorinterp[band - 1] != ColorInterp.alpha]
            if len(bands) > MOST_BANDS:
                raise LimitError(
                    f"{file.name} has {len(bands)} bands; the limit is {MOST_BANDS}. Save only those to try."
                )
            for band in bands:
                values = _on_grid(source, band, grid, Resampling.nearest)
                classes = np.unique(values[~np.isnan(values)])
                is_classes = source.dtypes[0].startswith(("int", "uint")) and len(classes) <= MOST_CLASSES
                values = _on_grid(source, band, grid, Resampling.mode if is_classes else Resampling.average)
                title = f" ({source.descriptions[band - 1]})" if source.descriptions[band - 1] else ""
                yield (f"{file.name} band {band}{title}" if len(bands) > 1 else file.name), values, is_classes
    except rasterio.RasterioIOError as error:
        raise InputError(f"{file.name} is not a readable GeoTIFF. Save the covariate as one.") from error


def _on_grid(source: rasterio.DatasetReader, band: int, grid: Grid, resampling: Resampling) -> np.ndarray:
    target = {"crs": "EPSG:4326", "width": grid.width, "height": grid.height, "dtype": "float32", "nodata": np.nan}
    values = np.full(grid.size, np.nan, np.float32)
    # A grid or a raster that runs on past 180° meets the other a turn of the globe away.
    turns = [0]
    if grid.bounds[2] > 180:
        turns.append(-360)
    if source.crs.is_geographic and source.bounds.right > 180:
        turns.append(360)
    for turn in turns:
        transform = Affine.translation(turn, 0) * grid.transform
        with WarpedVRT(source, resampling=resampling, transform=transform, **target) as warped:
            values = np.where(np.isnan(values), warped.read(band).ravel(), values)
    return values
