"""The plots and regions that can be claimed: their cells, and what their shapes alone give away."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.atlas import Atlas
from timbercube.cube.footprints import touched_cells
from timbercube.cube.ragged import Ragged
from timbercube.cube.sphere import KM_PER_DEGREE, RADIUS_KM
from timbercube.execution.workers import Step, Workers
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.plots import PLOT_SCHEMA, plot_groups, stream_plots
from timbercube.inputs.regions import countries
from timbercube.inputs.sources import Gathered
from timbercube.reports.phrases import TEXT, either, phrase, rounded, text
from timbercube.runs.large_tables import LargeTable
from timbercube.screening.watch import Watched

LARGE_HA = 10_000
SCATTERED_KM = 50
# The outlines miss small islands, so only a plot this far from any coast is called at sea.
OFFSHORE_DEGREES = 0.1
# The centre of a plot this small tells which country it lies in.
POINTLIKE_KM = 2
BOUNDS = ["west", "south", "east", "north"]
ON_THE_MAP = ["cells", "inside", "cover", "watched"]
# GEOS builds a shape's index when it is first used, which two threads must not do at once.
_WATCHED_SHAPES = Lock()


@dataclass(frozen=True)
class ClaimedPlaces:
    """The plots, regions and unknown names that some samples claim.

    `table` has the columns of a checked plot, with `flags`. Its `kind` is plot, region, unknown, or file for a plot
    file that could not be read. `inside` is the share of a place that lies in the cube's grid. `cover`, over (place,
    genus), is a region's share within reach, and NaN for plots. `watched` is the watched origin that it lies in, or -1.
    """

    table: pa.Table
    cells: Ragged
    inside: np.ndarray
    cover: np.ndarray
    watched: np.ndarray

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        """From rows that `put_on_map` gave."""
        cells, cover = (table[name].combine_chunks() for name in ("cells", "cover"))
        return cls(
            table.drop_columns(ON_THE_MAP),
            Ragged.from_counts(cells.value_lengths().to_numpy(), cells.flatten().to_numpy()),
            table["inside"].to_numpy(),
            cover.flatten().to_numpy().reshape(-1, cover.type.list_size),
            table["watched"].to_numpy(),
        )


def columns(table: pa.Table, names: list[str]) -> np.ndarray:
    return np.column_stack([table[name].to_numpy() for name in names])


def extent_km(bounds: np.ndarray) -> np.ndarray:
    west, south, east, north = bounds.T
    return KM_PER_DEGREE * np.hypot((east - west) * np.cos(np.radians((south + north) / 2)), north - south)


def plot_tasks(workers: Workers, atlas: Atlas, plots: Gathered, headers: ColumnMap, watched: Step) -> list[Step]:
    """A task for each group of plot files that can be read on its own. Each gives a table of plots on the map."""
    groups = plot_groups(plots.source) if isinstance(plots.source, list) else [plots.source]
    read = partial(_read_plots, atlas, headers, len(groups) == 1)
    return [workers.task("read-plots", partial(read, workers.portable(group)), watched) for group in groups]


def _read_plots(
    atlas: Atlas, headers: ColumnMap, alone: bool, source: Callable[[], Any], watched: Watched
) -> LargeTable:
    files = source()
    tables = [PLOT_SCHEMA.empty_table()] if files is None else stream_plots(files, headers, alone=alone)
    return LargeTable(put_on_map(atlas, table, watched) for table in tables)


def region_table(gazetteer: Gazetteer, regions: Sequence[Sequence[int]]) -> pa.Table:
    """A row for each region, which is given as the gazetteer's entries that make it up."""
    shapes = np.array([gazetteer.shape(list(entries)) for entries in regions], object)
    largest = [max(entries, key=lambda index: gazetteer.geometries[index].area) for entries in regions]
    equal_area = shapely.transform(
        shapes, lambda xy: np.column_stack([np.radians(xy[:, 0]), np.sin(np.radians(xy[:, 1]))])
    )
    return _table(
        len(shapes),
        plot_id=[gazetteer.names[index] for index in largest],
        kind="region",
        outcome="ok",
        area_ha=shapely.area(equal_area) * RADIUS_KM**2 * 100,
        extent_km=extent_km(shapely.bounds(shapes)),
        geometry=shapely.to_wkb(shapes),
        **dict(zip(["lon", "lat"], shapely.get_coordinates(shapely.point_on_surface(shapes)).T, strict=True)),
        **dict(zip(BOUNDS, shapely.bounds(shapes).T, strict=True)),
    )


def unknown_table(names: pa.Array, reasons: pa.Array) -> pa.Table:
    """A row for each name that a claim gives and nothing has."""
    return _table(len(names), plot_id=names, reason=reasons, kind="unknown", outcome="error")


def as_plots(grounds: pa.Table) -> pa.Table:
    """A run's stored places, in the form of checked plots."""
    names = set(PLOT_SCHEMA.names) & set(grounds.column_names)
    return _table(len(grounds), **{name: grounds[name].combine_chunks() for name in names})


def put_on_map(atlas: Atlas, table: pa.Table, watched: Watched, genera: Iterable[int] | None = None) -> pa.Table:
    """Add `flags` and the columns `ON_THE_MAP`. Regions get their cover for `genera`, or else for all."""
    # A statement that withholds its plots stands for a whole country.
    kind = either(pc.equal(table["kind"], "country").to_numpy(), "region", table["kind"])
    table = table.set_column(table.column_names.index("kind"), "kind", kind).combine_chunks()
    bounds, extent = columns(table, BOUNDS), table["extent_km"].to_numpy()
    is_plot = pc.equal(table["kind"], "plot").to_numpy() & ~np.isnan(bounds[:, 0])

    # Many statements may name one country, and its outline is costly, so the first stands for them all.
    regions, first = np.flatnonzero(pc.equal(table["kind"], "region").to_numpy()), np.arange(len(table))
    outlines = table["geometry"].take(regions).combine_chunks().dictionary_encode().indices.to_numpy()
    first[regions] = regions[np.unique(outlines, return_index=True)[1]][outlines]
    bounds[first != np.arange(len(table))] = np.nan
    cells, inside = touched_cells(atlas.cube.grid, bounds, table["geometry"])
    cover = np.full((len(table), len(atlas.cube.genera)), np.nan, np.float32)
    genera = list(range(cover.shape[1]) if genera is None else genera)
    for row in np.unique(first[regions]):
        shape = shapely.from_wkb(table["geometry"][row].as_py())
        cover[row, genera] = [atlas[genus].covered(shape) for genus in genera]
    cells = cells.take(first)

    with _WATCHED_SHAPES:
        within = watched.holding(table, is_plot & (extent < POINTLIKE_KM))
    added = {
        "flags": _flags(table, is_plot, extent),
        "cells": pa.LargeListArray.from_arrays(cells.offsets, cells.values),
        "inside": inside[first].astype(np.float64),
        "cover": pa.FixedSizeListArray.from_arrays(cover[first].ravel(), cover.shape[1]),
        "watched": within,
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)


def _table(rows: int, **given: Any) -> pa.Table:
    """A table in the form of checked plots. Text fills a column, and what is not given is empty."""
    arrays = []
    for field in PLOT_SCHEMA:
        column = given.get(field.name, "" if field.type == TEXT else None)
        if column is None or isinstance(column, str):
            arrays.append(pa.repeat(pa.scalar(column, field.type), rows))
        else:
            arrays.append(column if isinstance(column, pa.Array) else pa.array(column, field.type, from_pandas=True))
    return pa.table(arrays, names=PLOT_SCHEMA.names)


def _flags(table: pa.Table, is_plot: np.ndarray, extent: np.ndarray) -> pa.Array:
    remarks, ids, area = Remarks(), text(table["plot_id"]), table["area_ha"].to_numpy()
    large = np.flatnonzero(is_plot & (area > LARGE_HA))
    remarks.add(large, phrase("Plot ", ids.take(large), " is implausibly large (", rounded(area[large]), " ha)."))
    wide = np.flatnonzero(is_plot & (area <= LARGE_HA) & (extent > SCATTERED_KM))
    remarks.add(wide, phrase("Plot ", ids.take(wide), " is scattered over ", rounded(extent[wide]), " km."))
    plots, (lon, lat) = np.flatnonzero(is_plot), columns(table, ["lon", "lat"])[is_plot].T
    wet = np.flatnonzero(countries().at(lon, lat) < 0)
    if len(wet):
        # Coasts are tested once for each patch of about a kilometre.
        patches, patch = np.unique(np.round(lon[wet] + 1j * lat[wet], 2), return_inverse=True)
        land = shapely.get_parts(countries().geometries)
        shapely.prepare(land)
        ashore = shapely.STRtree(shapely.points(patches.real, patches.imag)).query(land, "dwithin", OFFSHORE_DEGREES)[1]
        at_sea = plots[wet[~np.isin(patch, ashore) & (extent[plots[wet]] <= SCATTERED_KM)]]
        remarks.add(at_sea, phrase("Plot ", ids.take(at_sea), " lies at sea."))
    return remarks.column(len(table))
