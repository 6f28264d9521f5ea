"""Measure a batch's claimed plots on the forest maps, as Dask tasks.

Shipments lie anywhere, so these tasks do not follow the partitions. Each takes plots that lie close together.
"""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from timbercube.execution.workers import Step
from timbercube.pipeline.dealing import Dealt
from timbercube.pipeline.steps import Pipeline
from timbercube.runs.large_tables import Input, LargeTable, take
from timbercube.screening.paperwork.forests import MEASURED, PLOTS_A_TASK, ForestFigures, ForestMaps, neighbourhoods

_MOST_TASKS = 256


def measure_claimed(pipeline: Pipeline, maps: ForestMaps) -> Step:
    """A step that gives the `ForestFigures` of a batch that has been dealt."""
    workers = pipeline.workers
    if not maps.given:
        return workers.shared("no-forests", ForestFigures(np.zeros(0, int), np.zeros((2, 0)), has_maps=False))
    claimed = sum(len(each.spans["places"]) for each in pipeline.partitions)
    count = min(claimed // PLOTS_A_TASK + 1, _MOST_TASKS)
    plots = workers.task("sort-plots", _sorted_plots, pipeline.dealt, pipeline.readings["places"])
    measured = [workers.task("read-maps", partial(_measure, maps, number, count), plots) for number in range(count)]
    return workers.task("join-forests", _joined, measured)


def _sorted_plots(dealt: Dealt, read: Input) -> LargeTable:
    """The claimed plots, in pieces that each lie close together."""
    places = {**read, **{start: table for start, table in dealt.added["places"].items() if len(table)}}
    claimed = np.unique(np.concatenate([np.unique(listed["row"].to_numpy()) for listed in dealt.tables["places"]]))
    centres = take(places, claimed, only=["lon", "lat", "kind"])
    lon, lat = centres["lon"].to_numpy(), centres["lat"].to_numpy()
    is_plot = pc.equal(centres["kind"], "plot").to_numpy() & ~np.isnan(lon)
    plots = claimed[is_plot].astype(np.int64)
    groups = (np.sort(plots[some]) for some in neighbourhoods(lon[is_plot], lat[is_plot]))
    return LargeTable(take(places, rows, only=MEASURED).append_column("place", [rows]) for rows in groups)


def _measure(maps: ForestMaps, number: int, tasks: int, plots: LargeTable) -> list[ForestFigures]:
    pieces = map(plots.piece, range(number, len(plots.starts) - 1, tasks))
    return [ForestFigures(piece["place"].to_numpy().copy(), maps.measure(piece)) for piece in pieces]


def _joined(measured: list[list[ForestFigures]]) -> ForestFigures:
    pieces = [piece for of_task in measured for piece in of_task]
    order = np.argsort(places := np.concatenate([piece.places for piece in pieces]))
    return ForestFigures(places[order], np.hstack([piece.figures for piece in pieces])[:, order])
