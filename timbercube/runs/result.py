"""A finished run of `screen`, `locate`, `compare` or `plan`, as tables and maps."""

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.atlas import Atlas
from timbercube.errors import InputError, NotFoundError
from timbercube.inference.origin.testing.verdicts import NOT_REJECTED, REJECTED, VERDICTS
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, Located, locate
from timbercube.inputs.lab.remarks import Remarks
from timbercube.locations import Location, public_url
from timbercube.reports.phrases import named, phrase
from timbercube.runs import groups
from timbercube.runs.folder import read_record
from timbercube.runs.large_tables import LargeTable, end_to_end, take
from timbercube.runs.record import RunRecord
from timbercube.runs.stored import StoredTables
from timbercube.storage import Download, scratch_folder

if TYPE_CHECKING:
    import geopandas
    import xarray as xr


# A plot is rejected if every sample that claims it rules it out, or if one is rejected along with its shipment. Where a
# shipment's samples fail only together, the plots of all of them are rejected. Otherwise it passes only if every
# shipment that claims it was assessed. `shipment_id` and `supplier` are those of the first of them in the review queue.
PLOT_VERDICTS = f"""
SELECT grounds.* EXCLUDE (shipment_id), claimed.* EXCLUDE (ground, first), shipments.shipment_id, shipments.supplier
FROM grounds JOIN (
    SELECT ground, count(*) AS samples, min(checks.p_value) AS lowest_p_value, min(rank) AS first,
        count(*) FILTER (failed AND samples.verdict_code = {REJECTED}) AS rejected_samples,
        CASE WHEN rejected_samples > 0 OR bool_and(checks.verdict_code = {REJECTED})
                OR bool_or(failed AND none_alone AND samples.verdict_code = {NOT_REJECTED}) THEN 'rejected'
            WHEN bool_or(checks.verdict_code = {NOT_REJECTED}) AND NOT bool_or(unassessed) THEN 'not_rejected'
            ELSE 'not_assessed' END AS verdict
    FROM checks JOIN samples USING (sample_row) JOIN (
        SELECT shipment_key, rank, verdict = 'rejected' AS failed, rejected_samples = 0 AS none_alone,
            verdict = 'not_assessed' AS unassessed FROM shipments
    ) USING (shipment_key)
    GROUP BY ground
) AS claimed USING (ground) JOIN shipments ON rank = first
"""
# The samples of the shipments that have an id. A large shipment is located from a fixed draw of them.
_MEMBERS = f"""
SELECT sample_row, shipment_key FROM samples JOIN (SELECT shipment_key FROM shipments WHERE shipment_id = $id)
USING (shipment_key)
QUALIFY row_number() OVER (PARTITION BY shipment_key ORDER BY hash(sample_row)) <= {groups.MOST_MEMBERS}
"""


def destination(out: Location | None) -> tuple[Location, Download | None]:
    """Where a run goes: `out`, or a temporary folder that lasts as long as the second result."""
    if out is not None:
        return out, None
    scratch = scratch_folder()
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
        if self.job not in ("screen", "locate", "compare", "plan"):
            raise InputError(
                f"{self.url} is a {self.job} run. Give the folder of a screen, locate, compare or plan run."
            )
        self._cube = cube
        if scratch:
            weakref.finalize(self, scratch.cleanup)
        self.stored = StoredTables(self.url, self.record)

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.url, self._cube and os.fspath(self._cube), self.record)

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
        if os.path.splitdrive(url)[0] != os.path.splitdrive(before)[0]:
            return url
        beside = public_url(os.path.join(self.url, os.path.relpath(url, before)))
        return beside if os.path.exists(beside) else url

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample given, in order."""
        return self._frame("samples")

    @cached_property
    def earlier_samples(self) -> pd.DataFrame:
        """The history's samples that were pooled with those given."""
        return self._frame("earlier_samples")

    @cached_property
    def changes(self) -> pd.DataFrame:
        """Each change on the shipments' records, with the verdict before it."""
        return self._frame("changes")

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

    @cached_property
    def plan(self) -> pd.DataFrame:
        """A row for each shipment of the manifest, the chosen ones first."""
        return self._frame("plan")

    @cached_property
    def plot_shapes(self) -> "geopandas.GeoDataFrame":
        """A row for each plot or region that a screening's samples claim, with its verdict, as in `plots.gpkg`."""
        import geopandas

        from timbercube.reports.geopackage import FIELDS

        if self.job != "screen":
            raise InputError(f"A {self.job} run gives no verdicts on plots. Give a screen run.")
        plots = self.plot_verdicts()
        shapes = geopandas.GeoSeries.from_wkb(plots["geometry"].to_numpy(), crs=4326)
        return geopandas.GeoDataFrame(plots.select(FIELDS).to_pandas(), geometry=shapes)

    def posterior(self, sample_id: str, *, shipment: bool = False) -> "xr.DataArray":
        """The probability of each cell, given that the wood grew on mapped ground; NaN where there is no prior.

        In a screening, the id may be a shipment's, whose samples are then located together. Pass `shipment` if a
        sample has the same id. A low `one_origin_p_value` among the attributes says that they grew in several places.
        """
        found, about = self._located(sample_id, shipment)
        return self._raster("posterior", found, found.posterior[0], off_map=float(found.off_map[0]), **about)

    def region(self, sample_id: str, *, shipment: bool = False) -> "xr.DataArray":
        """1 in the sample's or shipment's region and 0 outside it; NaN where there is no prior."""
        found, about = self._located(sample_id, shipment)
        return self._raster("region", found, found.region[0].astype(np.float32), level=1 - self.alpha, **about)

    def _raster(self, name: str, found: Located, values: np.ndarray, **attributes: Any) -> "xr.DataArray":
        from timbercube.cube.datasets import raster

        grid = self.atlas.cube.grid
        return raster(grid.paint(found.mapped.cells.id, values), grid, name, **attributes)

    def _located(self, name: str, shipment: bool) -> tuple[Located, dict[str, Any]]:
        """The map of a sample or else of a shipment, and the attributes that say which."""
        if self.job != "screen" or (
            not shipment and len(self.query("SELECT 1 FROM samples WHERE sample_id = $id LIMIT 1", {"id": name}))
        ):
            return self.locate(self.row_of(name)), {"sample_id": name}
        members = self.query(_MEMBERS, {"id": name})
        if not len(members):
            raise NotFoundError(
                f"Run {self.name} has no {'' if shipment else 'sample or '}shipment {name}. Check the id."
            )
        if len(members["shipment_key"].unique()) > 1:
            raise InputError(f"Run {self.name} has several shipments {name}. Give a sample's id.")
        genus, values = self.tested_values(np.sort(members["sample_row"].to_numpy()))
        for joint in groups.joint_origins(self.atlas, genus, values, np.zeros(len(genus), int), self.alpha):
            return joint.found, {"shipment_id": name, "one_origin_p_value": float(joint.share_p_value[0])}
        raise NotFoundError(f"Shipment {name} of run {self.name} has no map: see its reason.")

    @property
    def alpha(self) -> float:
        return self.record.options.get("alpha", 1 - REGION_LEVEL)

    def row_of(self, sample_id: str) -> int:
        """The first row with this id."""
        row = self.query("SELECT min(sample_row) FROM samples WHERE sample_id = $id", {"id": sample_id})[0][0].as_py()
        if row is None:
            raise NotFoundError(f"Run {self.name} has no sample {sample_id}. Check the id.")
        return row

    def locate(self, row: int) -> Located:
        for _, found in self.locate_rows(np.array([row])):
            return found
        raise NotFoundError(f"Row {row + 1} of run {self.name} has no map: see its reason.")

    def locate_rows(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Located]]:
        """Those of the rows that have a map, some at a time, each time with their maps."""
        if self.record.options.get("by"):
            for members in self.parts("members", ["group_row", *groups.value_names(self.atlas)]):
                mine = members.filter(np.isin(members["group_row"].to_numpy(), rows))
                genus, values = groups.tested_values(self.atlas, mine)
                for joint in groups.joint_origins(self.atlas, genus, values, mine["group_row"].to_numpy(), self.alpha):
                    yield joint.groups, joint.found
            return
        genus, values = self.tested_values(rows)
        for index in np.unique(genus[genus >= 0]):
            mine, genus_map = rows[genus == index], self.atlas[index]
            own = values[genus == index][:, genus_map.columns]
            for panel, members in genus_map.panels.split(own):
                for some, found in locate(panel, genus_map.mapped, own[members], self.alpha):
                    yield mine[members[some]], found

    def tested_values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' indices among the cube's genera, or -1, and the values that were tested, in the lab's units."""
        return groups.tested_values(self.atlas, self.stored.rows("samples", rows, groups.value_names(self.atlas)))

    def plot_verdicts(self) -> pa.Table:
        """A row for each claimed plot or region, with its geometry as WKB. See `PLOT_VERDICTS`."""
        return self.query(f"SELECT * FROM ({PLOT_VERDICTS}) ORDER BY ground")

    def public(self, name: str) -> Iterator[pa.Table]:
        """An output table as its CSV has it, in pieces."""
        if name not in self.record.tables:
            raise InputError(f"A {self.job} run has no {name} table. It has {', '.join(self.record.tables)}.")
        columns = self.record.tables[name]
        if self.job == "screen" and name in ("samples", "earlier_samples"):
            for part in self.stored.in_order("samples", [*columns, "earlier"]):
                wanted = part["earlier"].to_numpy() == (name == "earlier_samples")
                yield part.select(columns) if wanted.all() else part.select(columns).filter(wanted)
            return
        if name != "plots":
            yield from self.stored.in_order("samples" if name == "locations" else name, columns)
            return
        grounds = end_to_end([LargeTable(self.stored.parts("grounds", ["file", "plot_id", "reason"]))])
        position = self.stored.positions("grounds")
        samples = self.stored.in_order("samples", ["sample_id", "sample_row"])
        for ids, checks in zip(samples, self.stored.in_order("checks"), strict=True):
            ground = take(grounds, position[checks["ground"].to_numpy()])
            sample = ids["sample_id"].take(pc.subtract(checks["sample_row"], ids["sample_row"][0]))
            found = [sample, ground["file"], ground["plot_id"], named(VERDICTS, checks["verdict_code"].to_numpy())]
            remarks, several = Remarks(), np.flatnonzero(checks["plots"].to_numpy() > 1)
            remarks.add(
                several, phrase("This row stands for ", checks["plots"].take(several), " plots in the same cells.")
            )
            found += [checks["p_value"], checks["evidence"], checks["covered"], remarks.after(ground["reason"])]
            yield pa.table(found, columns)

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole stored table with its inner columns; docs/outputs.md lists them."""
        return pa.concat_tables(self.parts(name, columns))

    def parts(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A stored table, a part at a time."""
        return self.stored.parts(name, columns)

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        """Ask the stored tables in DuckDB's SQL, without loading them. Pass users' text as `$name` parameters."""
        return self.stored.query(sql, parameters)

    def _frame(self, name: str) -> pd.DataFrame:
        return pa.concat_tables(self.public(name)).to_pandas()
