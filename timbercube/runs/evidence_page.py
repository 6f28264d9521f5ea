"""Gather what the evidence page shows of a shipment or a sample. All of it comes from the stored run and its cube."""

import hashlib
import posixpath
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.cube.footprints import outline, unwrapped_shapes
from timbercube.cube.sphere import unwrapped
from timbercube.errors import InputError, NotFoundError
from timbercube.inputs.analytes import label
from timbercube.inputs.plots.selection import SIDE_CARS
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.pages import render
from timbercube.reports.reasons import DISAGREES, OFF_MAP_DOMINATES, digits
from timbercube.runs import lookups
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run

MOST_SAMPLES = 500
MOST_CHANGES = 500
MOST_PLACES = 8
MOST_PLOTS_DRAWN = 20_000
MOST_FILES = 6
# The inputs that are a user's own files, and not a cube or another run.
OWN_INPUTS = ("samples", "manifest", "plots", "regions", "columns", "bridge")
# Those that bear on every shipment of their run.
SHARED_INPUTS = ("columns", "bridge")


@dataclass(frozen=True)
class Subject:
    """What a page is about: a shipment, or one sample of it. `samples` has the most doubtful first."""

    kind: str
    id: str
    shipment: TableRow
    samples: list[TableRow]
    grounds: pa.Table

    @classmethod
    def of_shipment(cls, run: Run, shipment: TableRow) -> "Subject":
        samples = lookups.samples_of(run, shipment, MOST_SAMPLES)
        return cls("shipment", shipment["shipment_id"], shipment, samples, _grounds(run, samples))

    @classmethod
    def called(cls, run: Run, id: str) -> "Subject":
        """A shipment's id comes before a sample's."""
        id = unicodedata.normalize("NFC", id)
        query = f"""SELECT * FROM samples WHERE sample_id = $id AND counted
            ORDER BY coalesce(p_value, $alpha), sample_row LIMIT {MOST_SAMPLES}"""
        samples = run.query(query, {"id": id, "alpha": run.alpha}).to_pylist()
        # A sample with no shipment lends its id to a shipment of its own, and is still reported as a sample.
        alone = {sample["shipment_key"] for sample in samples if not sample["shipment_id"]}
        for shipment in lookups.shipments_called(run, id):
            if shipment["shipment_key"] not in alone:
                return cls.of_shipment(run, shipment)
        if not samples:
            raise NotFoundError(f"{run.url} has no shipment or sample {id}. Check the id in shipments.csv.")
        if len(among := sorted({sample["shipment_id"] for sample in samples})) > 1:
            raise InputError(f"Samples of several shipments have the id {id}. Give the shipment, such as {among[-1]}.")
        return cls("sample", id, lookups.shipment_of(run, samples[0]), samples, _grounds(run, samples))

    @property
    def sample_id(self) -> str:
        """Its id if it is one sample of a shipment, and "" if it is a whole shipment."""
        return self.id if self.kind == "sample" and self.samples[0]["shipment_id"] else ""

    @property
    def labs(self) -> list[str]:
        """Who measured its samples, where the run recorded that."""
        return sorted({sample["lab"] for sample in self.samples if sample["lab"]})

    @cached_property
    def files(self) -> set[str]:
        """The names of the files that hold its samples and its plots."""
        return {sample["file"] for sample in self.samples} | set(pc.unique(self.grounds["file"]).to_pylist())

    def uses(self, name: str) -> bool:
        """A shapefile's side-cars count as the shapefile."""
        stem, suffix = posixpath.splitext(name)
        return not self.files.isdisjoint([f"{stem}.shp", f"{stem}.SHP"] if suffix.lower() in SIDE_CARS else [name])

    def inputs(self, run: Run) -> list[tuple[str, dict[str, str]]]:
        """The `input_files` that bear on it. The mere names of the others may tell who the other suppliers are."""
        # A run does not record which of several manifests listed a shipment that has samples.
        shared = [*SHARED_INPUTS, *["manifest"] * (len(run.record.inputs.get("manifest", ())) == 1)]
        return [(option, file) for option, file in input_files(run) if option in shared or self.uses(file["name"])]


@dataclass(frozen=True)
class Custody:
    """What a server knows of a shipment beyond the run.

    `decisions` are oldest first. The last has `lapsed` if it is a release, and new evidence came after it.
    `superseded` and `withdrawn` say that the run no longer gives the shipment's verdict.
    `reword` puts the run's sentences into the server's terms.
    """

    organisation: str = ""
    decisions: Sequence[Any] = ()
    lapsed: bool = False
    superseded: bool = False
    withdrawn: bool = False
    reword: Callable[[str], str] = str


@dataclass(frozen=True)
class AnalyteRow:
    """A measurement beside what the claim's best-fitting ground expects. `residual` is in standard deviations."""

    label: str
    unit: str
    digits: int
    measured: float
    expected: float | None
    low: float
    high: float
    residual: float
    disagrees: bool


def evidence_page(
    run: Run, subject: Subject, custody: Custody | None = None, has_cube: bool = True, simulated: bool = False
) -> str:
    """Without its cube a run has no map and no expected values, and only the caller knows if it was `simulated`."""
    custody = custody or Custody()
    files = [file for _, file in subject.inputs(run)]
    sample = subject.samples[0] if subject.shipment["samples"] else None
    return render(
        "evidence.html",
        subject=subject,
        custody=custody,
        number=_number(run.record.key, subject.shipment["record_id"], subject.sample_id, len(custody.decisions)),
        amends=_amended(run, subject, custody.decisions),
        sample=sample,
        changes=_changes(run, subject),
        places=subject.grounds.drop_columns("geometry")[:MOST_PLACES].to_pylist(),
        record=run.record,
        cube=run.atlas.cube if has_cube else None,
        simulated=run.atlas.cube.simulated if has_cube else simulated,
        analytes=_analytes(run, sample) if sample and has_cube else [],
        map=_map(run, sample, subject.grounds) if has_cube and (sample or len(subject.grounds)) else None,
        files=files[:MOST_FILES],
        other_files=max(0, len(files) - MOST_FILES),
    )


def input_files(run: Run) -> list[tuple[str, dict[str, str]]]:
    """Each of a user's files as the run recorded it, after the option that gave it."""
    return [(option, file) for option in OWN_INPUTS for file in run.record.inputs.get(option, ())]


def _number(run_key: str, record_id: str, sample_id: str, decisions: int) -> str:
    """A page's number. Every server, and every copy of the run, gives the same."""
    digits = hashlib.sha256(f"{run_key}/{record_id}/{sample_id}".encode()).hexdigest().upper()
    return f"{digits[:4]}-{digits[4:8]}-{digits[8:12]}" + (f"/{decisions}" if decisions else "")


def _amended(run: Run, subject: Subject, decisions: Sequence[Any]) -> str:
    """The number of the page before the latest decision or run, or "" if this is the first."""
    shipment, sample_id = subject.shipment, subject.sample_id
    if decisions and decisions[-1].run_key == run.record.key:
        return _number(run.record.key, shipment["record_id"], sample_id, len(decisions) - 1)
    if not shipment["earlier_run_key"] or (sample_id and not subject.samples[0]["earlier"]):
        return ""
    return _number(shipment["earlier_run_key"], shipment["earlier_record_id"], sample_id, len(decisions))


def _changes(run: Run, subject: Subject) -> list[TableRow]:
    """Oldest first."""
    query = f"SELECT * FROM changes WHERE shipment_key = $key LIMIT {MOST_CHANGES}"
    return run.query(query, {"key": subject.shipment["shipment_key"]}).to_pylist()


def _grounds(run: Run, samples: list[TableRow]) -> pa.Table:
    return lookups.claimed_grounds(run, [sample["sample_row"] for sample in samples], MOST_PLOTS_DRAWN)


def _analytes(run: Run, sample: TableRow) -> list[AnalyteRow]:
    """Those that were tested."""
    if sample["genus_index"] < 0:
        return []
    genus = run.atlas[sample["genus_index"]]
    transform, values = genus.model.transform, np.array([sample[f"value:{name}"] for name in genus.analytes], float)
    mean, sd = np.full((2, len(values)), np.nan)
    if is_placed := sample["best_cell"] >= 0:
        surface = genus.cells(np.array([sample["best_cell"]])).surface
        mean, sd = surface.mean[0], surface.sd[0]
    low, expected, high = transform.inverse(mean + np.array([[-DISAGREES], [0], [DISAGREES]]) * sd)
    residuals, shown = (transform.forward(values) - mean) / sd, digits(transform).tolist()
    return [
        AnalyteRow(
            label=label(name),
            unit=genus.cube.units.get(name, ""),
            digits=shown[index],
            measured=values[index],
            expected=expected[index] if is_placed else None,
            low=low[index],
            high=high[index],
            residual=float(residuals[index]),
            disagrees=abs(residuals[index]) >= DISAGREES,
        )
        for index, name in enumerate(genus.analytes)
        if not np.isnan(values[index])
    ]


def _map(run: Run, sample: TableRow | None, grounds: pa.Table) -> OutlineMap:
    grid, lon, lat = run.atlas.cube.grid, grounds["lon"].to_numpy(), grounds["lat"].to_numpy()
    is_plot = pc.equal(grounds["kind"], "plot").to_numpy()
    corners = np.vstack([np.reshape(grid.bounds, (2, 2)), np.column_stack([unwrapped(lon, grid.bounds), lat])])
    drawn = OutlineMap((*np.nanmin(corners, axis=0), *np.nanmax(corners, axis=0)))
    if sample:
        _draw_region(run, sample, drawn)
    drawn.shapes("claim", shapely.from_wkb(grounds["geometry"].to_numpy()), "" if is_plot.all() else "declared ground")
    drawn.points("plot", lon[is_plot], lat[is_plot], "declared plot")
    if sample and sample["best_lon"] is not None:
        caveat = ", though it probably grew off the map" if sample["off_map"] > OFF_MAP_DOMINATES else ""
        drawn.points("best", np.array([sample["best_lon"]]), np.array([sample["best_lat"]]), f"best fit{caveat}")
    return drawn


def _draw_region(run: Run, sample: TableRow, drawn: OutlineMap) -> None:
    """A sample that could not be tested has none."""
    grid = run.atlas.cube.grid
    for _, found in run.locate_rows(np.array([sample["sample_row"]])):
        reach = shapely.make_valid(unwrapped_shapes(np.array([run.atlas[sample["genus_index"]].reach]), grid.bounds))
        unmapped = shapely.difference(shapely.box(*drawn.bounds), reach)
        drawn.shapes("unmapped", unmapped, "beyond the reference map")
        region = outline(grid, grid.paint(found.mapped.cells.id, found.region[0], False))
        drawn.shapes("region", region, "ground that the sample does not rule out")
