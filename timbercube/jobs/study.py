"""The inputs that `build` and `evaluate` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import shapely

from timbercube.errors import InputError
from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inputs.columns import ColumnMap, ColumnsInput, read_columns
from timbercube.inputs.gazetteer import read_regions
from timbercube.inputs.geoframes import with_positions
from timbercube.inputs.lab.genera import latin
from timbercube.inputs.lab.reading import read_reference
from timbercube.inputs.lab.table import LabTable
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_plots, gather_table
from timbercube.locations import Location
from timbercube.samples.bridges import read_bridge
from timbercube.storage import checksums, fetch
from timbercube.training.origin.settings import Settings


@dataclass(frozen=True)
class Study:
    """A reference and all that goes with it, gathered but not yet read."""

    reference: Gathered
    ranges: dict[str, Gathered]
    bridge: Gathered
    columns: ColumnMap
    settings: Settings

    @classmethod
    def gather(
        cls,
        reference: TableInput,
        settings: Settings,
        ranges: Mapping[str, PlotInput] | None,
        covariates: Sequence[Location],
        bridge: TableInput | None,
        columns: "ColumnsInput | None",
    ) -> Self:
        rasters = [file for location in covariates for file in fetch(location, (".tif", ".tiff"))]
        by_genus = {latin(genus.strip().capitalize()): gather_plots(given) for genus, given in (ranges or {}).items()}
        settings = replace(settings, covariates=rasters)
        return cls(
            gather_table(with_positions(reference)), by_genus, gather_table(bridge), read_columns(columns), settings
        )

    @property
    def inputs(self) -> dict[str, Any]:
        """What a cube or a run records of its inputs."""
        optional = {"bridge": self.bridge.record, "columns": self.columns.record}
        return {
            "reference": self.reference.record,
            "ranges": {genus: gathered.record for genus, gathered in self.ranges.items()},
            "covariates": checksums(self.settings.covariates),
            **{name: record for name, record in optional.items() if record},
        }

    def read(self) -> tuple[LabTable, Bridge, Settings]:
        table = read_reference(self.reference.source, self.settings.analytes, self.columns)
        if unknown := set(self.ranges) - (known := set(table.rows["genus"].unique().to_pylist())):
            raise InputError(f"--range names {min(unknown)}, but the reference has {', '.join(sorted(known))}.")
        ranges = {genus: shapely.union_all(read_regions(each.source).geometries) for genus, each in self.ranges.items()}
        bridge = read_bridge(self.bridge, table.analytes, table.units, self.columns)
        return table, bridge, replace(self.settings, ranges=ranges)
