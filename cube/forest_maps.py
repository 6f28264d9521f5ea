"""Users' maps of forest cover and of tree loss: their tiles, their codes, and windows of their pixels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import rasterio
from fsspec.spec import AbstractBufferedFile
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from timbercube import storage
from timbercube.errors import InputError
from timbercube.locations import Location, public_url

# The code that `read_codes` gives a pixel of which the map says nothing.
NO_DATA = 255
# Real loss is spread over the years, so a window this wide that is largely 1, with no other year, is a forest map.
_LOOK_ALIKE_PIXELS, _LOOK_ALIKE_SHARE = 1024, 0.1
_REMOTE_READ_BYTES = 2**16


@dataclass(frozen=True)
class Legend:
    """A map's pixels are whole numbers from 0 to `last`. Those from `first_counted` on add to a plot's hectares."""

    option: str
    first_counted: int
    last: int
    wanted: str


FOREST = Legend("--forest", 1, 1, "1 for forest in 2020 and 0 for other land, as JRC's GFC2020 has")
LOSS = Legend("--loss", 21, 50, "0 for no loss and 21 for loss in 2021, as Hansen's lossyear has")


@dataclass(frozen=True)
class Tile:
    """One GeoTIFF, north up in degrees. `version` changes with its content, which is too large to checksum."""

    name: str
    location: str
    version: str
    bounds: tuple[float, float, float, float]


@dataclass(frozen=True)
class ForestMap:
    legend: Legend
    url: str
    tiles: list[Tile]

    @property
    def record(self) -> list[dict[str, str]]:
        """How a run's record lists it."""
        return [{"name": tile.name, "url": public_url(tile.location), "version": tile.version} for tile in self.tiles]


def find_map(legend: Legend, location: Location) -> ForestMap:
    """A GeoTIFF, or those below a folder or prefix. Only their headers are read."""
    fs, root = storage.filesystem(location)
    url = public_url(location)

    def tile(found: tuple[str, str]) -> Tile:
        name, path = found
        place = url if path == root else f"{url}/{name}"
        with open_tile(legend, name, place) as source:
            _check_form(legend, name, source)
            bounds = tuple(source.bounds)
        about = fs.info(path)
        stamps = (about.get(key) for key in ("size", "ETag", "etag", "mtime"))
        return Tile(name, place, " ".join(str(stamp) for stamp in stamps if stamp), bounds)

    found = storage.list_files(location, (".tif", ".tiff"))
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return ForestMap(legend, url, storage.concurrently(tile, found.items(), url))


def _check_form(legend: Legend, name: str, source: Any) -> None:
    place, transform = f"{legend.option}: {name}", source.transform
    if source.count != 1:
        raise InputError(f"{place} has {source.count} bands. Give a map of one band, with {legend.wanted}.")
    if not (source.crs and source.crs.is_geographic and transform.is_rectilinear and transform.a > 0 > transform.e):
        raise InputError(f"{place} is not in degrees with north up. Give it in EPSG:4326, as it is published.")


@contextmanager
def open_tile(legend: Legend, name: str, location: str) -> Iterator[Any]:
    """GeoTIFF alone, with no neighbouring files: other formats can send GDAL elsewhere."""
    remote = _RemoteTile(location) if "://" in location else None
    how = {"fp": remote.path, "opener": remote.open} if remote else {"fp": Path(location)}
    try:
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(driver="GTiff", **how) as source:
            yield source
    except rasterio.RasterioIOError:
        raise InputError(f"{legend.option}: {name} is damaged, or is not a GeoTIFF. Download it again.") from None
    finally:
        if remote and remote.failure:
            raise remote.failure


class _RemoteTile:
    """A file in a bucket, read by ranges. An exception cannot pass through GDAL, so it waits in `failure`."""

    def __init__(self, location: str) -> None:
        self._location, (self._fs, self.path) = location, storage.filesystem(location)
        self.failure: Exception | None = None
        with storage.store_errors(location):
            self._size = self._fs.size(self.path)

    def open(self, path: str, mode: str = "rb") -> AbstractBufferedFile:
        if path != self.path:
            raise FileNotFoundError(path)
        return AbstractBufferedFile(self, path, block_size=_REMOTE_READ_BYTES)

    def info(self, path: str) -> dict[str, Any]:
        """This and `cat_file` are what such a file asks of its store. rasterio tells open files apart by the answer."""
        return {"size": self._size, "opening": uuid4().hex}

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        try:
            with storage.store_errors(self._location):
                return b"" if self.failure else self._fs.cat_file(path, start=start, end=end)
        except Exception as error:
            self.failure = error
            return b""


def read_codes(legend: Legend, name: str, source: Any, window: Window) -> np.ndarray:
    """A window's pixels as bytes, with `NO_DATA` where there are none. Any other code than the legend's is refused."""
    values = source.read(1, window=window)
    is_masked = MaskFlags.per_dataset in source.mask_flag_enums[0]
    if values.dtype == np.uint8 and values.max() <= legend.last and not source.nodata and not is_masked:
        return values
    missing = np.isnan(values)
    # Some exports call 0 their nodata, though it means land without forest or loss.
    if source.nodata or is_masked:
        missing |= (source.read_masks(1, window=window) == 0) & (values != 0)
    if (wrong := ~missing & ((values < 0) | (values > legend.last) | (values != np.floor(values)))).any():
        raise InputError(
            f"{legend.option}: {name} holds the value {values[wrong].max():g}. It must have {legend.wanted}."
        )
    return np.where(missing, NO_DATA, values).astype(np.uint8)


def check_not_forest_cover(name: str, source: Any, around: Window) -> None:
    """A forest map's codes are also those of no loss and loss in 2001, so given as --loss it would show no loss."""
    side = _LOOK_ALIKE_PIXELS
    window = Window(around.col_off - side // 2, around.row_off - side // 2, side, side).crop(*source.shape)
    codes = read_codes(LOSS, name, source, window)
    if (codes == 1).mean() > _LOOK_ALIKE_SHARE and not ((codes > 1) & (codes != NO_DATA)).any():
        raise InputError(f"--loss: {name} holds only 0 and 1, like a map of forest. It must have {LOSS.wanted}.")
