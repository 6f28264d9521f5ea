"""One printable page of evidence on a sample or a shipment."""

import posixpath
import unicodedata
from collections.abc import Sequence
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
from timbercube.locations import Location
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.pages import render
from timbercube.reports.reasons import DISAGREES, OFF_MAP_DOMINATES, digits
from timbercube.runs import lookups
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run
from timbercube.storage import InputFile, check_output_file, fetch, write_bytes

MOST_SAMPLES = 500
MOST_PLACES = 8
MOST_PLOTS_DRAWN = 20_000
MOST_FILES = 6
# The inputs that are a user's own files, and not a cube or another run.
OWN_INPUTS = ("samples", "manifest", "plots", "regions", "columns", "bridge")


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

    @cached_property
    def files(self) -> set[str]:
        """The names of the files that hold its samples and its plots."""
        return {sample["file"] for sample in self.samples} | set(pc.unique(self.grounds["file"]).to_pylist())

    def uses(self, name: str) -> bool:
        """A shapefile's side-cars count as the shapefile."""
        stem, suffix = posixpath.splitext(name)
        return not self.files.isdisjoint([f"{stem}.shp", f"{stem}.SHP"] if suffix.lower() in SIDE_CARS else [name])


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


def report(run: Location, id: str, out: Location | None = None, *, cube: Location | None = None) -> str:
    """The evidence on a shipment or a sample, as one HTML page that needs no other file.

    It refuses if the cube or an input file no longer matches the run's record.

    Parameters
    ----------
    run : A run of `screen`, or its path or URL.
    id : One of its shipments or, failing that, a sample.
    out : Where to write the page too.
    cube : Where the run's cube is now, if it has moved.

    Returns
    -------
    The page's HTML.

    Examples
    --------
    >>> html = timbercube.report("demo/run", "SIM-00001", "evidence.html")
    """
    if out is not None:
        check_output_file(out, "an evidence page", [".html", ".htm"], b"<title>Origin evidence")
    opened = Run(run, cube)
    if opened.job != "screen":
        raise InputError(f"{opened.url} is a {opened.job} run, which has no verdicts. Give a screen run.")
    for _, file in input_files(opened):
        if file["url"] and not fetch_unchanged(opened, file):
            url = opened.moved(file["url"])
            raise InputError(f"{url} is missing or no longer matches the run's record. Restore it, or screen again.")
    html = evidence_page(opened, _subject(opened, id))
    if out is not None:
        write_bytes(out, html.encode())
    return html


def evidence_page(
    run: Run, subject: Subject, decisions: Sequence[Any] = (), has_cube: bool = True, simulated: bool = False
) -> str:
    """Without its cube a run has no map and no expected values, and only the caller knows if it was `simulated`."""
    files = sorted((file for _, file in input_files(run)), key=lambda file: not subject.uses(file["name"]))
    sample = subject.samples[0] if subject.shipment["samples"] else None
    return render(
        "evidence.html",
        subject=subject,
        sample=sample,
        places=subject.grounds.drop_columns("geometry")[:MOST_PLACES].to_pylist(),
        record=run.record,
        cube=run.atlas.cube if has_cube else None,
        simulated=run.atlas.cube.simulated if has_cube else simulated,
        analytes=_analytes(run, sample) if sample and has_cube else [],
        map=_map(run, sample, subject.grounds) if sample and has_cube else None,
        decisions=decisions,
        files=files[:MOST_FILES],
        other_files=max(0, len(files) - MOST_FILES),
    )


def input_files(run: Run) -> list[tuple[str, dict[str, str]]]:
    """Each of a user's files as the run recorded it, after the option that gave it."""
    return [(option, file) for option in OWN_INPUTS for file in run.record.inputs.get(option, ())]


def fetch_unchanged(run: Run, recorded: dict[str, str]) -> InputFile | None:
    try:
        (file,) = fetch(run.moved(recorded["url"]), ())
    except NotFoundError:
        return None
    return file if file.sha256 == recorded["sha256"] else None


def _subject(run: Run, id: str) -> Subject:
    """A shipment's id comes before a sample's."""
    id = unicodedata.normalize("NFC", id)
    query = "SELECT * FROM samples WHERE sample_id = $id AND counted ORDER BY coalesce(p_value, $alpha), sample_row"
    samples = run.query(f"{query} LIMIT {MOST_SAMPLES}", {"id": id, "alpha": run.alpha}).to_pylist()
    # A sample with no shipment lends its id to a shipment of its own, and is still reported as a sample.
    alone = {sample["shipment_key"] for sample in samples if not sample["shipment_id"]}
    for shipment in lookups.shipments_called(run, id):
        if shipment["shipment_key"] not in alone:
            return Subject.of_shipment(run, shipment)
    if not samples:
        raise NotFoundError(f"{run.url} has no shipment or sample {id}. Check the id in shipments.csv.")
    if len(among := sorted({sample["shipment_id"] for sample in samples})) > 1:
        raise InputError(f"Samples of several shipments have the id {id}. Give the shipment, such as {among[-1]}.")
    return Subject("sample", id, lookups.shipment_of(run, samples[0]), samples, _grounds(run, samples))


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


def _map(run: Run, sample: TableRow, grounds: pa.Table) -> OutlineMap:
    grid, lon, lat = run.atlas.cube.grid, grounds["lon"].to_numpy(), grounds["lat"].to_numpy()
    is_plot = pc.equal(grounds["kind"], "plot").to_numpy()
    corners = np.vstack([np.reshape(grid.bounds, (2, 2)), np.column_stack([unwrapped(lon, grid.bounds), lat])])
    drawn = OutlineMap((*np.nanmin(corners, axis=0), *np.nanmax(corners, axis=0)))
    for _, found in run.locate_rows(np.array([sample["sample_row"]])):
        reach = shapely.make_valid(unwrapped_shapes(np.array([run.atlas[sample["genus_index"]].reach]), grid.bounds))
        unmapped = shapely.difference(shapely.box(*drawn.bounds), reach)
        drawn.shapes("unmapped", unmapped, "beyond the reference map")
        region = outline(grid, grid.paint(found.mapped.cells.id, found.region[0], False))
        drawn.shapes("region", region, "ground that the sample does not rule out")
    drawn.shapes("claim", shapely.from_wkb(grounds["geometry"].to_numpy()), "" if is_plot.all() else "declared ground")
    drawn.points("plot", lon[is_plot], lat[is_plot], "declared plot")
    if sample["best_lon"] is not None:
        caveat = ", though it probably grew off the map" if sample["off_map"] > OFF_MAP_DOMINATES else ""
        drawn.points("best", np.array([sample["best_lon"]]), np.array([sample["best_lat"]]), f"best fit{caveat}")
    return drawn
