"""The inputs that every job on a batch of samples takes, found and checksummed but not yet read."""

from dataclasses import dataclass
from typing import Any, Self

from timbercube.atlas import Atlas
from timbercube.execution.workers import Step, Workers
from timbercube.inference.origin.lab_values.comparability import Labs
from timbercube.inputs.columns import ColumnMap, ColumnsInput, read_columns
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_manifest, gather_plots, gather_table
from timbercube.locations import Location
from timbercube.pipeline.reading import reading_tasks
from timbercube.samples.bridges import read_labs


@dataclass(frozen=True)
class Batch:
    atlas: Atlas
    samples: Gathered
    manifest: Gathered
    regions: Gathered
    columns: ColumnMap
    bridge: Gathered
    comparable_labs: bool

    @classmethod
    def gather(
        cls,
        cube: Location,
        samples: TableInput | None,
        manifest: TableInput | None,
        regions: PlotInput | None,
        columns: "ColumnsInput | None",
        bridge: TableInput | None = None,
        comparable_labs: bool = False,
    ) -> Self:
        tables = gather_table(samples), gather_manifest(manifest), gather_plots(regions), read_columns(columns)
        return cls(Atlas.open(cube), *tables, gather_table(bridge), comparable_labs)

    @property
    def record(self) -> dict[str, Any]:
        """The `inputs` of a run's record."""
        files = {name: each.record for name, each in vars(self).items() if isinstance(each, Gathered)}
        return {"cube": self.atlas.record, **files}

    @property
    def options(self) -> dict[str, Any]:
        """Its part of the `options` of a run's record."""
        return {"comparable_labs": self.comparable_labs} | ({"columns": self.columns.record} if self.columns else {})

    def labs(self) -> Labs:
        """Read the bridge."""
        return read_labs(self.atlas, self.bridge, self.comparable_labs, self.columns)

    def reading_tasks(self, workers: Workers) -> list[Step]:
        return reading_tasks(workers, self.atlas, self.samples, self.manifest, self.columns)
