"""Open a stored cube. Every object read is checked against its checksum.

Chunks are found and decoded here and not by Zarr, which takes seven times as long with its import: nearly a tenth of
a small run.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from timbercube.cube import chunks
from timbercube.cube.chunks import CHUNK
from timbercube.cube.grid import Grid
from timbercube.cube.summary import GenusSummary, Suspect
from timbercube.errors import InputError, NotFoundError, StoreError
from timbercube.locations import REQUESTS_AT_ONCE, Location, public_url
from timbercube.storage import concurrently, read_if_there

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Cube:
    """A finished cube on disk or in a bucket."""

    def __init__(self, location: Location) -> None:
        self.url = public_url(location)
        listed, metadata = self._get([chunks.CHECKSUMS, chunks.METADATA])
        # A newer format may guard its objects in another way, so its version is read unchecked.
        stated = _stated_attributes(metadata)
        if stated.get("format_version", 0) > chunks.FORMAT_VERSION:
            raise InputError(f"{self.url} was written by Timbercube {stated.get('version')}. Upgrade to open it.")
        if listed is None and chunks.is_unfinished(self.url):
            raise InputError(f"{self.url} is an unfinished cube. Run the same `timbercube build` again.")
        if listed is None and not stated:
            raise NotFoundError(f"{self.url} is not a Timbercube cube. Check the path, or run `timbercube build`.")
        try:
            self._checksums: dict[str, str] = dict(json.loads(listed or b""))
        except (ValueError, TypeError):
            trouble = f"{chunks.CHECKSUMS} is missing or unreadable"
            raise StoreError(f"{self.url} is damaged: {trouble}. Restore the cube, or build it again.") from None
        self._metadata = json.loads(chunks.verified(self.url, chunks.METADATA, metadata, self._checksums))["metadata"]
        self.attributes: dict[str, Any] = self._metadata[".zattrs"]
        self.id: str = self.attributes["content_id"]
        self.method: str = self.attributes["options"]["method"]
        self.reach_km: float = self.attributes["options"]["reach_km"]
        self.genera: list[str] = self.attributes["genera"]
        self.name: str = self.attributes.get("name") or _default_name(self.genera)
        # The day of the build, as YYYY-MM-DD. Releases before 0.3.0 did not record it.
        self.issued: str = self.attributes.get("issued", "")
        self.analytes: list[str] = self.attributes["analytes"]
        self.units: dict[str, str] = self.attributes["units"]
        self.grid = Grid(**self.attributes["grid"])

    def __fspath__(self) -> str:
        return self.url

    def __repr__(self) -> str:
        return f"<Cube {self.url}: {self.method}, {', '.join(self.genera)}, {len(self.analytes)} analytes>"

    @property
    def title(self) -> str:
        """The name with the date of issue, as it is shown beside a verdict."""
        return f"{self.name}, issued {self.issued}" if self.issued else self.name

    @cached_property
    def dataset(self) -> "xr.Dataset":
        """The rasters, lazily."""
        from timbercube.cube.datasets import open_checked

        return open_checked(self.url, self._checksums)

    @cached_property
    def expected(self) -> "xr.DataArray":
        """The median of new samples in the lab's units, lazily, over (genus, analyte, y, x)."""
        return self._in_lab_units(0).rename("expected").assign_attrs(long_name="Median of new samples")

    @cached_property
    def spread(self) -> "xr.DataArray":
        """Half the width of the range that holds 68% of new samples, laid out as `expected` is."""
        half_width = (self._in_lab_units(1) - self._in_lab_units(-1)) / 2
        return half_width.rename("spread").assign_attrs(long_name="Half the range of 68% of new samples")

    def _in_lab_units(self, deviations: int) -> "xr.DataArray":
        from timbercube.cube.datasets import in_lab_units

        units = [self.units.get(analyte, "") for analyte in self.analytes]
        return in_lab_units(self.dataset, self.grid, deviations).assign_coords(unit=("analyte", units))

    @property
    def summary(self) -> "pd.DataFrame":
        """A row for each genus: what was used, and the held-out error rates."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.attributes["summary"], orient="index").rename_axis("genus")

    def about(self, genus: str) -> GenusSummary:
        """One genus's row of `summary`, as a record."""
        return GenusSummary.from_json(self.attributes["summary"][genus])

    def suspects(self, genus: str) -> list[Suspect]:
        """The sites and trees that their neighbours contradict most. These reveal reference samples."""
        return [Suspect(**each) for each in self.attributes.get("suspects", {}).get(genus, ())]

    @property
    def simulated(self) -> bool:
        """Whether the reference's `lab` column says "simulated". Pages then say so too."""
        return any("simulated" in map(str.lower, about["labs"]) for about in self.attributes["summary"].values())

    def verify(self) -> int:
        """Read and check every object, and return how many there are."""
        keys = sorted({*self._checksums, *(key for array in self._arrays for key in self._keys(array))})
        for start in range(0, len(keys), 256):
            self._read(keys[start : start + 256])
        return len(keys)

    def layers(self, names: Sequence[str], genus: int) -> list[np.ndarray]:
        """One genus's (y, x) rasters."""
        height, width = self.grid.shape
        down, across = range(-(-height // chunks.LAYER_CHUNK)), range(-(-width // chunks.LAYER_CHUNK))
        blocks = iter(self.chunks([f"{name}/{genus}.{y}.{x}" for name, y, x in product(names, down, across)]))
        return [np.block([[next(blocks)[0] for _ in across] for _ in down])[:height, :width].copy() for _ in names]

    def model_arrays(self, genus: int) -> dict[str, np.ndarray]:
        """All that a genus keeps beside its rasters. These reveal the reference samples."""
        prefix = f"model/{genus}/"
        names = [array.removeprefix(prefix) for array in self._arrays if array.startswith(prefix)]
        keys = {name: key for name in names for key in self._keys(prefix + name)}
        return dict(zip(keys, self.chunks(list(keys.values())), strict=True))

    def chunks(self, keys: Sequence[str]) -> list[np.ndarray]:
        described = [self._metadata[f"{key.rpartition('/')[0]}/.zarray"] for key in keys]
        return [
            np.frombuffer(chunks.CODEC.decode(data), array["dtype"]).reshape(array["chunks"])
            for data, array in zip(self._read(keys), described, strict=True)
        ]

    @property
    def _arrays(self) -> list[str]:
        return [key.removesuffix("/.zarray") for key in self._metadata if key.endswith("/.zarray")]

    def _keys(self, array: str) -> list[str]:
        """An array's chunks, by the checked metadata: a damaged list of checksums could hide one."""
        described = self._metadata[f"{array}/.zarray"]
        counts = [-(-size // max(step, 1)) for size, step in zip(described["shape"], described["chunks"], strict=True)]
        return [f"{array}/{'.'.join(map(str, index)) or 0}" for index in np.ndindex(*counts)]

    def _read(self, keys: Sequence[str]) -> list[bytes]:
        found = zip(keys, self._get(keys), strict=True)
        return [chunks.verified(self.url, key, data, self._checksums) for key, data in found]

    def _get(self, keys: Sequence[str]) -> list[bytes | None]:
        return concurrently(read_if_there, [f"{self.url}/{key}" for key in keys], self.url)


def _default_name(genera: list[str]) -> str:
    """Not the folder's name, since a cube that is moved must keep its name."""
    return f"{', '.join(genera)} reference" if len(genera) <= 3 else f"Reference of {len(genera)} genera"


def _stated_attributes(metadata: bytes | None) -> dict[str, Any]:
    """A cube's attributes, or none if this is anything else."""
    with suppress(ValueError, KeyError, TypeError):
        attributes = json.loads(metadata or b"")["metadata"][".zattrs"]
        if "content_id" in attributes and isinstance(attributes["format_version"], int):
            return attributes
    return {}


class Expectations:
    """A genus's mean and standard deviation by cell. Reads a chunk when one of its cells is first asked for."""

    def __init__(self, cube: Cube, genus: int, analytes: np.ndarray) -> None:
        self._cube, self._genus, self._analytes = cube, genus, analytes
        self._across = -(-cube.grid.width // CHUNK)
        self._loaded = np.zeros(-(-cube.grid.height // CHUNK) * self._across, bool)
        # Pages that no chunk has filled take no memory.
        self._values = np.empty((2, len(self._loaded), CHUNK * CHUNK, len(analytes)), np.float32)
        self._lock = Lock()

    def at(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation over (cell, analyte)."""
        row, column = np.divmod(cells, self._cube.grid.width)
        chunk = row // CHUNK * self._across + column // CHUNK
        with self._lock:
            needed = np.unique(chunk[~self._loaded[chunk]])
            for start in range(0, len(needed), REQUESTS_AT_ONCE):
                self._load(needed[start : start + REQUESTS_AT_ONCE])
        within = row % CHUNK * CHUNK + column % CHUNK
        return self._values[0, chunk, within], self._values[1, chunk, within]

    def _load(self, needed: np.ndarray) -> None:
        names = [f"{self._genus}.0.{chunk // self._across}.{chunk % self._across}" for chunk in needed]
        blocks = self._cube.chunks([f"{variable}/{name}" for name in names for variable in ("mean", "variance")])
        for chunk, mean, variance in zip(needed, blocks[::2], blocks[1::2], strict=True):
            self._values[0, chunk] = mean[0, self._analytes].reshape(-1, CHUNK * CHUNK).T
            self._values[1, chunk] = np.sqrt(variance[0, self._analytes].reshape(-1, CHUNK * CHUNK).T)
        self._loaded[needed] = True
