"""Build a cube from a reference table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from timbercube import __version__
from timbercube.cube.grid import Bounds, Grid
from timbercube.cube.reading import Cube
from timbercube.errors import InputError
from timbercube.inference.origin.model import flatten
from timbercube.inputs.gazetteer import read_regions
from timbercube.inputs.lab import LabTable, read_reference
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_plots, gather_table
from timbercube.locations import Location, public_url
from timbercube.runs.folder import key_of
from timbercube.runs.scheduling import run_tasks
from timbercube.storage import InputFile, checksums, fetch

if TYPE_CHECKING:
    from timbercube.training.origin.fitting import FittedGenus, Settings

_CHUNKS_A_TASK = 8


@dataclass(frozen=True)
class Study:
    """A reference and the options of `build`, gathered but not yet read."""

    reference: Gathered
    ranges: dict[str, Gathered]
    covariates: list[InputFile]
    options: dict[str, Any]

    @classmethod
    def gather(
        cls,
        reference: TableInput,
        ranges: Mapping[str, PlotInput] | None,
        covariates: Sequence[Location],
        **options: Any,
    ) -> "Study":
        """`options` are `method`, `resolution`, `bounds`, `reach_km` and `analytes`."""
        rasters = [file for location in covariates for file in fetch(location, (".tif", ".tiff"))]
        by_genus = {genus.strip().capitalize(): gather_plots(given) for genus, given in (ranges or {}).items()}
        return cls(gather_table(reference), by_genus, rasters, options)

    @property
    def inputs(self) -> dict[str, Any]:
        ranges = {genus: gathered.record for genus, gathered in self.ranges.items()}
        return {"reference": self.reference.record, "ranges": ranges, "covariates": checksums(self.covariates)}

    def read(self) -> tuple[LabTable, "Settings"]:
        from timbercube.training.origin.fitting import Settings

        options = dict(self.options)
        table = read_reference(self.reference.source, options.pop("analytes"))
        if unknown := set(self.ranges) - (known := set(table.rows.genus)):
            raise InputError(f"--range names {min(unknown)}, but the reference has {', '.join(sorted(known))}.")
        ranges = {genus: shapely.union_all(read_regions(each.source).geometries) for genus, each in self.ranges.items()}
        return table, Settings(**options, ranges=ranges, covariates=self.covariates)


def build(
    reference: TableInput,
    out: Location,
    *,
    method: str = "calibrated",
    resolution: float = 0.2,
    bounds: Bounds | None = None,
    reach_km: float = 300,
    ranges: Mapping[str, PlotInput] | None = None,
    analytes: Sequence[str] = (),
    covariates: Sequence[Location] = (),
    scheduler: str | None = None,
) -> Cube:
    """Fit a Gaussian process for every genus and analyte of a reference table, and write the cube to `out`.

    `bounds` are west, south, east and north; `ranges` gives genera's range polygons; `covariates` are GeoTIFFs.
    """
    options: dict[str, Any] = {"method": method, "resolution": float(resolution), "reach_km": float(reach_km)}
    options |= {"bounds": tuple(map(float, bounds)) if bounds is not None else None, "analytes": list(analytes)}
    study, url = Study.gather(reference, ranges, covariates, **options), public_url(out)
    identity = {"version": __version__, "options": options, "inputs": study.inputs}
    with suppress(InputError):
        if (cube := Cube(url)).attributes["key"] == key_of(identity):
            return cube
    # Torch and xarray take seconds to import, which a repeated command is spared.
    from timbercube.cube import writing
    from timbercube.training.origin.fitting import fit_genera, one_torch_thread
    from timbercube.training.origin.reference import split_genera

    writing.refuse_if_taken(url)
    table, settings = study.read()
    genera, notes = split_genera(table)
    grid = settings.grid(genera)
    writing.start(url)
    fitted = fit_genera(genera, grid, settings, notes)
    names = [name for name in table.analytes if any(name in each.reference.analytes for each in fitted)]
    variables, written = _variables(fitted, names, grid), dict[str, str]()
    with one_torch_thread():
        done = run_tasks(_tasks(url, fitted, names), scheduler, "Writing", places=[url])
        for genus, cells, uncertainty, zone, sums in done:
            variables["uncertainty"][genus].flat[cells], variables["zone"][genus].flat[cells] = uncertainty, zone
            written |= sums
    models: dict[str, np.ndarray] = {}
    for index, each in enumerate(fitted):
        models |= flatten(each.model, f"model/{index}/")
        if (shape := settings.ranges.get(each.reference.genus)) is not None:
            models[f"model/{index}/range_wkb"] = np.frombuffer(shape.wkb, np.uint8)
    attributes = identity | {
        "key": key_of(identity),
        "genera": [each.reference.genus for each in fitted],
        "analytes": names,
        "units": {name: unit for name, unit in table.units.items() if name in names},
        "columns": {"used": table.columns_used, "ignored": table.columns_ignored},
        "notes": notes,
        "summary": {each.reference.genus: _summary(each, grid, reach_km) for each in fitted},
    }
    writing.finish(url, grid, variables, models, attributes, written)
    return Cube(url)


def _tasks(url: str, fitted: Sequence["FittedGenus"], analytes: list[str]) -> Iterator[Any]:
    from timbercube.cube.writing import chunk_positions

    for index, genus in enumerate(fitted):
        positions = chunk_positions(genus.trends.grid)
        step = min(_CHUNKS_A_TASK, -(-len(positions) // 4))
        for start in range(0, len(positions), step):
            yield partial(_write, url, genus, index, analytes, positions[start : start + step])


def _write(
    url: str, genus: "FittedGenus", index: int, analytes: list[str], positions: list[tuple[int, int]]
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, dict[str, str]]:
    """Predict and store some chunks. Returns the uncertainty and zone of their cells within reach, and checksums."""
    from timbercube.cube.writing import write_chunks

    layers = []

    def expect(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.full((2, len(analytes), len(cells)), np.nan, np.float32)
        reached = np.flatnonzero(genus.within_reach[cells])
        surface = genus.surface(cells[reached])
        where = np.ix_(np.array([analytes.index(name) for name in genus.reference.analytes]), reached)
        mean[where], variance[where] = surface.mean.T, surface.sd.T**2
        layers.append((cells[reached], surface.uncertainty, surface.zone))
        return mean, variance

    sums = write_chunks(url, genus.trends.grid, index, positions, expect)
    cells, uncertainty, zone = map(np.concatenate, zip(*layers, strict=True))
    return index, cells, uncertainty, zone, sums


def _variables(fitted: Sequence["FittedGenus"], analytes: list[str], grid: Grid) -> dict[str, np.ndarray]:
    shape = (len(fitted), *grid.shape)
    variables = {
        "prior": np.reshape([each.prior for each in fitted], shape),
        "distance_km": np.reshape([each.distance_km for each in fitted], shape),
        "uncertainty": np.full(shape, np.nan, np.float32),
        "zone": np.full(shape, -1, np.int16),
    }
    for index, each in enumerate(fitted):
        settings = each.isoscape.settings
        described = flatten(each.model.transform, "transform_")
        described |= {f"gp_{name}": np.array([one[name] for one in settings]) for name in settings[0]}
        for name, values in described.items():
            table = variables.setdefault(name, np.full((len(fitted), len(analytes)), np.nan))
            table[index, [analytes.index(analyte) for analyte in each.reference.analytes]] = values
    return variables


def _summary(genus: "FittedGenus", grid: Grid, reach_km: float) -> dict[str, Any]:
    from timbercube.training.origin.performance import error_rates, explained_share

    reference, sources = genus.reference, genus.trends.names
    trends = [sorted({sources[column] for column in process.trend}) for process in genus.isoscape.processes.each]
    return {
        "samples": len(reference.rows),
        "sites": reference.sites,
        "analytes": reference.analytes,
        "dropped": reference.dropped,
        "labs": sorted(set(reference.rows.lab) - {""}),
        "mapped_km2": round(float(grid.area_km2(np.flatnonzero(genus.prior)).sum())),
        "explained": dict(zip(reference.analytes, explained_share(genus.model).tolist(), strict=True)),
        "trends": {analyte: used for analyte, used in zip(reference.analytes, trends, strict=True) if used},
        **error_rates(genus.model, grid, reach_km),
    }
