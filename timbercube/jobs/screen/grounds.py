"""The claimed plots and regions: their cells, and what their shapes alone give away."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.cube.footprints import touched_cells
from timbercube.cube.ragged import Ragged
from timbercube.cube.sphere import KM_PER_DEGREE, RADIUS_KM
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.plots import read_plots
from timbercube.inputs.regions import countries
from timbercube.inputs.sources import Gathered
from timbercube.jobs.screen.claims import Resolved, resolve
from timbercube.jobs.screen.watch import Watched
from timbercube.reports.phrases import TEXT, phrase, rounded, text
from timbercube.runs.atlas import Atlas
from timbercube.runs.samples import Samples

LARGE_HA = 10_000
SCATTERED_KM = 50
# The outlines miss small islands, so only a plot this far from any coast is called at sea.
OFFSHORE_DEGREES = 0.1
BOUNDS = ["west", "south", "east", "north"]
SCHEMA = pa.schema(
    [(name, TEXT) for name in ("file", "plot_id", "kind", "shipment_id", "country", "outcome", "reason")]
    + [(name, pa.float64()) for name in ("lon", "lat", "area_ha", *BOUNDS)]
    + [("misplaced", pa.bool_()), ("geometry", pa.large_binary())]
)


@dataclass(frozen=True)
class ClaimedPlaces:
    """`table` has `SCHEMA` and `flags`; `kind` is plot, region or unknown.

    `cover` over (ground, genus) is a region's share within reach, and NaN for plots. `inside` is the share in the grid.
    """

    table: pa.Table
    cells: Ragged
    inside: np.ndarray
    cover: np.ndarray
    watched: np.ndarray

    def take(self, rows: np.ndarray) -> "ClaimedPlaces":
        """Without the geometry, which tasks do not need."""
        table = self.table.drop_columns("geometry").take(rows)
        return ClaimedPlaces(table, self.cells.take(rows), self.inside[rows], self.cover[rows], self.watched[rows])


def columns(table: pa.Table, names: list[str]) -> np.ndarray:
    return np.column_stack([table[name].to_numpy() for name in names])


def extent_km(bounds: np.ndarray) -> np.ndarray:
    west, south, east, north = bounds.T
    return KM_PER_DEGREE * np.hypot((east - west) * np.cos(np.radians((south + north) / 2)), north - south)


def read_ground(plots: Gathered) -> pa.Table:
    if plots.source is None:
        return SCHEMA.empty_table()
    found = read_plots(plots.source)
    return _table(
        len(found.table), **{name: found.table[name] for name in found.table}, kind="plot", geometry=found.wkb
    )


def claimed_grounds(
    atlas: Atlas, samples: Samples, plots: pa.Table, urls: dict[str, str], gazetteer: Gazetteer, watched: Watched
) -> tuple[Resolved, ClaimedPlaces]:
    claims = resolve(samples.rows, plots, urls, gazetteer)
    shapes = np.array([gazetteer.shape(found) for found in claims.regions], object)
    equal_area = shapely.transform(
        shapes, lambda xy: np.column_stack([np.radians(xy[:, 0]), np.sin(np.radians(xy[:, 1]))])
    )
    regions = _table(
        len(shapes),
        plot_id=[
            gazetteer.names[max(found, key=lambda index: gazetteer.geometries[index].area)] for found in claims.regions
        ],
        kind="region",
        outcome="ok",
        area_ha=shapely.area(equal_area) * RADIUS_KM**2 * 100,
        geometry=shapely.to_wkb(shapes),
        **dict(zip(["lon", "lat"], shapely.get_coordinates(shapely.point_on_surface(shapes)).T, strict=True)),
        **dict(zip(BOUNDS, shapely.bounds(shapes).T, strict=True)),
    )
    lost = claims.unknown
    unknown = _table(len(lost), plot_id=lost["plot_id"], reason=lost["reason"], kind="unknown", outcome="error")
    table = pa.concat_tables([plots, regions, unknown])
    used = claims.used(len(table))
    number = np.full(len(table), -1, np.int32)
    number[used] = np.arange(len(used))
    table = (table if len(used) == len(table) else table.take(used)).combine_chunks()
    cover = np.full((len(table), len(atlas.cube.genera)), np.nan, np.float32)
    for genus, _ in samples.by_genus():
        cover[number[len(plots) + np.arange(len(shapes))], genus] = [atlas[genus].covered(shape) for shape in shapes]
    bounds = columns(table, BOUNDS)
    cells, inside = touched_cells(atlas.cube.grid, bounds, table["geometry"])
    is_plot = pc.equal(table["kind"], "plot").to_numpy() & ~np.isnan(bounds[:, 0])
    within = watched.holding(table, is_plot & (extent_km(bounds) < 2))
    table = table.append_column("flags", _flags(table, is_plot, extent_km(bounds)))
    return replace(claims, pool=number[claims.pool]), ClaimedPlaces(table, cells, inside, cover, within)


def _table(rows: int, **given: object) -> pa.Table:
    arrays = []
    for field in SCHEMA:
        column = given.get(field.name, "" if field.type == TEXT else None)
        if column is None or isinstance(column, str):
            arrays.append(pa.repeat(pa.scalar(column, field.type), rows))
        else:
            arrays.append(
                column if isinstance(column, pa.ChunkedArray) else pa.array(column, field.type, from_pandas=True)
            )
    return pa.table(arrays, schema=SCHEMA)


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
