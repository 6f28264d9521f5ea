"""The inputs that every job on a batch of samples takes, found and checksummed but not yet read."""

from dataclasses import dataclass
from typing import Any, Self

from timbercube.atlas import Atlas
from timbercube.inputs.columns import ColumnMap, ColumnsInput, read_columns
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_manifest, gather_plots, gather_table
from timbercube.locations import Location
from timbercube.samples.bridges import read_labs
from timbercube.samples.scales import RunLabs


@dataclass(frozen=True)
class Batch:
    atlas: Atlas
    samples: Gathered
    manifest: Gathered
    regions: Gathered
    columns: ColumnMap
    bridge: Gathered
    comparable_labs: bool
    lab: str = ""  # of the samples that name none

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
        lab: str | None = None,
    ) -> Self:
        tables = gather_table(samples), gather_manifest(manifest), gather_plots(regions), read_columns(columns)
        return cls(Atlas.open(cube), *tables, gather_table(bridge), comparable_labs, (lab or "").strip())

    @property
    def record(self) -> dict[str, Any]:
        """The `inputs` of a run's record."""
        files = {name: each.record for name, each in vars(self).items() if isinstance(each, Gathered)}
        return {"cube": self.atlas.record, **files}

    @property
    def options(self) -> dict[str, Any]:
        """Its part of the `options` of a run's record."""
        given = {"columns": self.columns and self.columns.record, "lab": self.lab}
        return {"comparable_labs": self.comparable_labs} | {name: each for name, each in given.items() if each}

    def labs(self) -> RunLabs:
        """Read the bridge."""
        return read_labs(self.atlas, self.bridge, self.comparable_labs, self.columns)
