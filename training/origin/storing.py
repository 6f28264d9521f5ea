"""From fitted genera to what a cube stores: rasters, model arrays and attributes."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from statistics import mode
from typing import Any

import numpy as np

from timbercube.cube.summary import GenusSummary, SourceOffset, SourceShare
from timbercube.cube.writing import chunk_positions, write_chunks
from timbercube.execution.scheduling import run_tasks
from timbercube.execution.torch_threads import one_torch_thread
from timbercube.inference.origin.fit.information import explained_share
from timbercube.inference.origin.fit.model import flatten
from timbercube.inputs.lab.table import LabTable
from timbercube.training.origin.fitting import FittedGenus
from timbercube.training.origin.performance import error_rates
from timbercube.training.origin.settings import Settings
from timbercube.training.origin.suspects import rank_suspects

_CHUNKS_A_TASK = 8


@dataclass(frozen=True)
class Rasters:
    """The `checksums` of the chunks of `mean` and `variance`, and the small `variables` that are still to be stored."""

    checksums: dict[str, str]
    variables: dict[str, np.ndarray]


@dataclass(frozen=True)
class _Patch:
    """What one task wrote, with the uncertainty and zone of its cells within reach."""

    genus: int
    cells: np.ndarray
    uncertainty: np.ndarray
    zone: np.ndarray
    checksums: dict[str, str]


def write_rasters(url: str, fitted: Sequence[FittedGenus], analytes: list[str], scheduler: str | None) -> Rasters:
    """Predict every cell within reach, and store the chunks in a cube that has been started."""
    rasters = Rasters({}, _variables(fitted, analytes))
    with one_torch_thread():
        for patch in run_tasks(_tasks(url, fitted, analytes), scheduler, "Writing", places=[url]):
            rasters.variables["uncertainty"][patch.genus].flat[patch.cells] = patch.uncertainty
            rasters.variables["zone"][patch.genus].flat[patch.cells] = patch.zone
            rasters.checksums.update(patch.checksums)
    return rasters


def model_arrays(fitted: Sequence[FittedGenus], settings: Settings) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for index, each in enumerate(fitted):
        arrays |= {f"model/{index}/{name}": array for name, array in each.model.to_arrays().items()}
        if (shape := settings.ranges.get(each.reference.genus)) is not None:
            arrays[f"model/{index}/range_wkb"] = np.frombuffer(shape.wkb, np.uint8)
    return arrays


def described(table: LabTable, fitted: Sequence[FittedGenus], settings: Settings) -> dict[str, Any]:
    """The attributes that say what a cube holds, as JSON."""
    analytes = [name for name in table.analytes if any(name in each.reference.analytes for each in fitted)]
    summaries, suspects = {}, {}
    for each in fitted:
        reference = each.reference
        summaries[reference.genus] = asdict(_summary(each, settings.reach_km))
        ranked = rank_suspects(each.model, each.trends.grid, reference.analytes, reference.rows)
        suspects[reference.genus] = list(map(asdict, ranked))
    return {
        "genera": list(summaries),
        "analytes": analytes,
        "units": {name: unit for name, unit in table.units.items() if name in analytes},
        "columns": {"used": table.columns_used, "ignored": table.columns_ignored},
        "summary": summaries,
        "suspects": suspects,
    }


def _summary(genus: FittedGenus, reach_km: float) -> GenusSummary:
    reference, grid, trend_names = genus.reference, genus.trends.grid, genus.trends.names
    analytes, scales = reference.analytes, reference.scales
    trends = [sorted({trend_names[column] for column in process.trend}) for process in genus.isoscape.processes.each]
    offsets = [
        SourceOffset(**vars(each.source), analyte=analytes[each.column], **vars(each.offset), bridged=each.bridged)
        for each in scales.corrections
    ]
    shares = [
        SourceShare(source.lab, source.material, int(rows.sum()), len(np.unique(reference.samples.site[rows])))
        for source, rows in scales.rows_by_source(reference.samples.values).items()
    ]
    return GenusSummary(
        samples=len(reference.rows),
        sites=reference.sites,
        analytes=analytes,
        dropped=reference.dropped,
        labs=sorted({each.lab for each in shares} - {""}),
        mapped_km2=round(float(grid.area_km2(np.flatnonzero(genus.prior)).sum())),
        explained=dict(zip(analytes, explained_share(genus.model).tolist(), strict=True)),
        trends={analyte: used for analyte, used in zip(analytes, trends, strict=True) if used},
        **error_rates(genus.model, grid, reach_km),
        lab=mode(source.lab for source in scales.of_analyte),
        materials={
            name: each.material for name, each in zip(analytes, scales.of_analyte, strict=True) if each.material
        },
        sources=shares,
        offsets=offsets,
    )


def _tasks(url: str, fitted: Sequence[FittedGenus], analytes: list[str]) -> Iterator[Any]:
    for index, genus in enumerate(fitted):
        positions = chunk_positions(genus.trends.grid)
        step = min(_CHUNKS_A_TASK, -(-len(positions) // 4))
        for start in range(0, len(positions), step):
            yield partial(_write, url, genus, index, analytes, positions[start : start + step])


def _write(url: str, genus: FittedGenus, index: int, analytes: list[str], positions: list[tuple[int, int]]) -> _Patch:
    layers = []

    def expect(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.full((2, len(analytes), len(cells)), np.nan, np.float32)
        reached = np.flatnonzero(genus.within_reach[cells])
        surface = genus.surface(cells[reached])
        where = np.ix_(np.array([analytes.index(name) for name in genus.reference.analytes]), reached)
        mean[where], variance[where] = surface.mean.T, surface.sd.T**2
        layers.append((cells[reached], surface.uncertainty, surface.zone))
        return mean, variance

    checksums = write_chunks(url, genus.trends.grid, index, positions, expect)
    cells, uncertainty, zone = map(np.concatenate, zip(*layers, strict=True))
    return _Patch(index, cells, uncertainty, zone, checksums)


def _variables(fitted: Sequence[FittedGenus], analytes: list[str]) -> dict[str, np.ndarray]:
    shape = (len(fitted), *fitted[0].trends.grid.shape)
    variables = {
        "prior": np.reshape([each.prior for each in fitted], shape),
        "distance_km": np.reshape([each.distance_km for each in fitted], shape),
        "uncertainty": np.full(shape, np.nan, np.float32),
        "zone": np.full(shape, -1, np.int16),
    }
    for index, each in enumerate(fitted):
        settings = each.isoscape.settings
        by_analyte = flatten(each.model.transform, "transform_")
        by_analyte |= {f"gp_{name}": np.array([one[name] for one in settings]) for name in settings[0]}
        for name, values in by_analyte.items():
            table = variables.setdefault(name, np.full((len(fitted), len(analytes)), np.nan))
            table[index, [analytes.index(analyte) for analyte in each.reference.analytes]] = values
    return variables
