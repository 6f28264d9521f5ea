"""A finished `screen` or `locate` run, as tables and maps."""

import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError, NotFoundError
from timbercube.inference.origin.locating import REGION_LEVEL, Located, locate
from timbercube.inference.origin.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED, VERDICTS
from timbercube.locations import Location, public_url
from timbercube.reports.phrases import named
from timbercube.runs.atlas import Atlas
from timbercube.runs.folder import PARTS, read_record
from timbercube.runs.parts import part_name, read_part
from timbercube.runs.record import RunRecord
from timbercube.storage import Download, filesystem, localise

if TYPE_CHECKING:
    import xarray as xr


def destination(out: Location | None) -> tuple[Location, Download | None]:
    """Where a run goes: `out`, or a temporary folder that lasts as long as the second result."""
    if out is not None:
        return out, None
    scratch = tempfile.TemporaryDirectory(prefix="timbercube-")
    return Path(scratch.name, "run"), scratch


class Run:
    """The results in a run folder. Tables are pandas DataFrames, read when first used.

    Pass `cube` if the cube has moved since the run.
    """

    def __init__(
        self,
        location: Location,
        cube: Location | None = None,
        record: RunRecord | None = None,
        scratch: Download | None = None,
    ) -> None:
        self.url = public_url(location)
        self.name = self.url.rpartition("/")[2]
        self.record = record or read_record(location)
        self.job: str = self.record.job
        if self.job not in ("screen", "locate"):
            raise InputError(f"{self.url} is a {self.job} run. Give the folder of a screen or locate run.")
        self._cube = cube
        if scratch:
            weakref.finalize(self, scratch.cleanup)
        self._fetched: dict[str, tuple[list[Path], Download | None]] = {}
        self._fetching: dict[str, Lock] = {}

    def __fspath__(self) -> str:
        return self.url

    def __repr__(self) -> str:
        return f"<Run {self.url}: {self.job}, {self.record.samples:,} samples>"

    @cached_property
    def atlas(self) -> Atlas:
        recorded = self.record.inputs["cube"]
        atlas, expected = Atlas.open(self._cube or self.moved(recorded["url"])), recorded["id"]
        if atlas.cube.id != expected:
            raise InputError(
                f"{self.url} was run on cube {expected}, but {atlas.cube.url} is cube {atlas.cube.id}. "
                "Give the run's own cube, or run it again."
            )
        return atlas

    def moved(self, url: str) -> str:
        """Where a recorded input is now. If a run has moved, its inputs may have moved with it."""
        before = self.record.url
        if before == self.url or "://" in f"{before} {self.url} {url}":
            return url
        beside = os.path.normpath(os.path.join(self.url, os.path.relpath(url, before)))
        return beside if os.path.exists(beside) else url

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample given, in order."""
        return self._frame("samples")

    @cached_property
    def locations(self) -> pd.DataFrame:
        return self._frame("locations")

    @cached_property
    def origins(self) -> pd.DataFrame:
        """A row for each located sample and likely country or region."""
        return self._frame("origins")

    @cached_property
    def plots(self) -> pd.DataFrame:
        """A row for each sample and claimed plot."""
        return self._frame("plots")

    @cached_property
    def shipments(self) -> pd.DataFrame:
        """The review queue, most suspect first."""
        return self._frame("shipments")

    @cached_property
    def suppliers(self) -> pd.DataFrame:
        return self._frame("suppliers")

    def posterior(self, sample_id: str) -> "xr.DataArray":
        """The probability of each cell, given that the wood grew on mapped ground; NaN where there is no prior."""
        from timbercube.cube.datasets import raster

        found, grid = self.locate(self.row_of(sample_id)), self.atlas.cube.grid
        painted = grid.paint(found.ground.cells.id, found.posterior[0])
        return raster(painted, grid, "posterior", sample_id=sample_id, off_map=float(found.off_map[0]))

    def region(self, sample_id: str) -> "xr.DataArray":
        """1 in the sample's region and 0 outside it; NaN where there is no prior."""
        from timbercube.cube.datasets import raster

        found, grid = self.locate(self.row_of(sample_id)), self.atlas.cube.grid
        painted = grid.paint(found.ground.cells.id, found.region[0].astype(np.float32))
        return raster(painted, grid, "region", sample_id=sample_id, level=1 - self.alpha)

    @property
    def alpha(self) -> float:
        return self.record.options.get("alpha", 1 - REGION_LEVEL)

    def row_of(self, sample_id: str) -> int:
        """The first row with this id."""
        ids, first = self._index
        if sample_id not in ids:
            raise NotFoundError(f"Run {self.name} has no sample {sample_id}. Check the id.")
        return int(first[ids.get_loc(sample_id)])

    def locate(self, row: int) -> Located:
        for _, found in self.locate_rows(np.array([row])):
            return found
        raise NotFoundError(f"Row {row + 1} of run {self.name} has no map: see its reason.")

    def locate_rows(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Located]]:
        """Those of the rows that have a map, some at a time, each time with their maps."""
        genus, values = self.measurements
        for index in np.unique(genus[rows][genus[rows] >= 0]):
            mine, genus_map = rows[genus[rows] == index], self.atlas[index]
            own = values[mine][:, genus_map.columns]
            for panel, members in genus_map.panels.split(own):
                for some, found in locate(panel, genus_map.ground, own[members], self.alpha):
                    yield mine[members[some]], found

    @cached_property
    def measurements(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's index among the cube's genera, or -1, and the values that were tested, in the lab's units."""
        table = self.table("samples", ["genus_index", *(f"value:{name}" for name in self.atlas.cube.analytes)])
        return table[0].to_numpy(), np.column_stack([column.to_numpy() for column in table.columns[1:]])

    def plot_verdicts(self) -> pa.Table:
        """A row for each claimed plot or region, with its geometry as WKB.

        A plot is rejected if every sample that claims it rules it out, or if one is rejected along with its shipment.
        """
        grounds, queue = self.table("grounds"), self.table("shipments", ["shipment_key", "verdict"])
        verdict, key = (column.to_numpy() for column in self.table("samples", ["verdict_code", "shipment_key"]))
        rejected = (verdict == REJECTED) & np.isin(key, queue[0].filter(pc.equal(queue[1], "rejected")))
        counts = np.zeros((4, len(grounds)), np.int64)
        p_value = np.full(len(grounds), np.nan)
        for part in self.parts("checks"):
            ground, own = part["ground"].to_numpy(), part["verdict_code"].to_numpy()
            accused = rejected[part["sample_row"].to_numpy()]
            for count, which in zip(counts, (slice(None), accused, own == REJECTED, own == NOT_REJECTED), strict=True):
                np.add.at(count, ground[which], 1)
            np.fmin.at(p_value, ground, part["p_value"].to_numpy())
        samples, accusing, ruling_out, fitting = counts
        code = np.select(
            [(accusing > 0) | (ruling_out == samples), fitting > 0], [REJECTED, NOT_REJECTED], NOT_ASSESSED
        )
        added = {"verdict": named(VERDICTS, code), "samples": samples, "rejected_samples": accusing}
        added["lowest_p_value"] = pa.array(p_value, from_pandas=True)
        return pa.table(dict(zip(grounds.column_names, grounds.columns, strict=True)) | added)

    def public(self, name: str) -> Iterator[pa.Table]:
        """An output table as its CSV has it, in pieces."""
        if name not in self.record.tables:
            raise InputError(f"A {self.job} run has no {name} table. It has {', '.join(self.record.tables)}.")
        if name != "plots":
            yield from self.parts("samples" if name == "locations" else name, self.record.tables[name])
            return
        grounds = self.table("grounds", ["file", "plot_id", "reason"]).combine_chunks()
        first = 0
        for ids, checks in zip(self.parts("samples", ["sample_id"]), self.parts("checks"), strict=True):
            ground, verdict = grounds.take(checks["ground"]), named(VERDICTS, checks["verdict_code"].to_numpy())
            columns = [
                ids[0].take(pc.subtract(checks["sample_row"], first)),
                ground["file"],
                ground["plot_id"],
                verdict,
            ]
            columns += [checks["p_value"], checks["evidence"], checks["covered"], ground["reason"]]
            first += len(ids)
            yield pa.table(columns, names=self.record.tables[name])

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A stored table with its inner columns; docs/outputs.md lists them."""
        return pa.concat_tables(self.parts(name, columns))

    def parts(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        with self._fetching.setdefault(name, Lock()):
            if name not in self._fetched:
                folder = f"{self.url}/{PARTS}/{self.record.key}"
                names, root = (
                    (part_name(name, block) for block in range(self.record.parts[name])),
                    filesystem(folder)[1],
                )
                self._fetched[name] = localise(folder, {each: f"{root}/{each}" for each in names})
        return (read_part(path, columns) for path in self._fetched[name][0])

    def _frame(self, name: str) -> pd.DataFrame:
        return pa.concat_tables(self.public(name)).to_pandas()

    @cached_property
    def _index(self) -> tuple[pd.Index, np.ndarray]:
        ids = pd.Index(self.table("samples", ["sample_id"])[0].to_numpy(), dtype=object)
        first = np.flatnonzero(~ids.duplicated())
        return ids[first], first
