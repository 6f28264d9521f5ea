"""Say where new reference samples would improve a cube most."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.footprints import cells_of, extent
from timbercube.cube.sphere import nearest_km, spread_out, to_xyz
from timbercube.errors import InputError
from timbercube.execution.scheduling import run_tasks
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.lab.genera import latin
from timbercube.inputs.plots import read_plots
from timbercube.inputs.regions import countries
from timbercube.inputs.sources import Gathered, PlotInput, gather_plots
from timbercube.locations import Location
from timbercube.runs.study_folder import Results, deliver
from timbercube.screening.watch import Watched

MOST_ADVISED = 200
TARGETS = 600
CANDIDATES = 600
GEOJSON = "sites.geojson"


def advise(
    cube: Location,
    out: Location | None = None,
    *,
    sites: int = 20,
    watch: str | Sequence[str] = (),
    genera: str | Sequence[str] = (),
    candidates: PlotInput | None = None,
    regions: PlotInput | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row for each site to sample next, best first, for the mapped ground or for the `watch` regions.

    `candidates` are the points or plots that can be sampled. Without `out`, nothing is written.
    """
    if not 1 <= sites <= MOST_ADVISED:
        raise InputError(f"{sites} sites are asked for. Give --sites from 1 to {MOST_ADVISED}.")
    atlas, offered, named = Atlas.open(cube), gather_plots(candidates), gather_plots(regions)
    known, watch = atlas.cube.genera, _names(watch)
    genera = sorted({latin(name.capitalize()) for name in _names(genera)} or known)
    if unknown := set(genera) - set(known):
        raise InputError(f"--genus names {min(unknown)}, but the cube has {', '.join(known)}.")
    inputs = {
        "cube": {"url": atlas.cube.url, "id": atlas.cube.id},
        "candidates": offered.record,
        "regions": named.record,
    }

    def work() -> Results:
        return _advise([atlas[known.index(name)] for name in genera], sites, watch, Gazetteer(named), offered)

    identity = {"options": {"sites": sites, "watch": watch, "genera": genera}, "inputs": inputs}
    return deliver(work, out, "advise", ["sites"], identity, overwrite, [GEOJSON])["sites"]


def _names(given: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]


def _advise(maps: list[GenusMap], count: int, watch: list[str], gazetteer: Gazetteer, offered: Gathered) -> Results:
    # Torch and matplotlib take seconds to import, which a repeated command is spared.
    from timbercube.execution.torch_threads import one_torch_thread
    from timbercube.reports import figures_maps
    from timbercube.training.origin.advice import MapVariance, plan
    from timbercube.training.origin.kernels import Places

    cube, grid, notes = maps[0].cube, maps[0].cube.grid, list[str]()
    grounds = _watched(maps, watch, gazetteer, notes) if watch else np.array([genus.prior > 0 for genus in maps])
    cells = np.flatnonzero(grounds.any(axis=0))
    xyz = to_xyz(*grid.centres(cells))
    targets = cells[_evenly(xyz, TARGETS)]
    patch = KDTree(to_xyz(*grid.centres(targets))).query(xyz)[1]
    weights = np.array([np.bincount(patch, grid.area_km2(cells) * ground[cells], len(targets)) for ground in grounds])
    places = _offered(offered, notes) if offered.source is not None else _on_land(*grid.centres(cells))
    grows = np.array([_grows(genus, places.lon.to_numpy(), places.lat.to_numpy()) for genus in maps])
    usable = np.flatnonzero(grows.any(axis=0))
    if not len(usable):
        raise InputError("No place to sample lies in the range of the cube's genera. Check --candidates and --watch.")
    usable = usable[_evenly(to_xyz(places.lon, places.lat)[usable], CANDIDATES)]
    if len(usable) < count:
        notes.append(f"There are only {len(usable)} places to choose from.")
    places, grows = places.iloc[usable], grows[:, usable]
    where = Places.at(*grid.centres(targets), 0), Places.at(places.lon.to_numpy(), places.lat.to_numpy(), 0)
    jobs = [
        partial(MapVariance, genus.model.reference, analyte, settings, *where, weight, open_to)
        for genus, weight, open_to in zip(maps, weights, grows, strict=True)
        for analyte, settings in enumerate(_settings(genus))
    ]
    with one_torch_thread():
        found = plan(run_tasks(jobs, None, "Weighing places"), min(count, len(usable)))
    sites = places.iloc[found.chosen].reset_index(drop=True)
    lon, lat = np.hstack([(genus.model.reference.lon, genus.model.reference.lat) for genus in maps])
    names = np.array([genus.genus for genus in maps])
    sites.insert(0, "rank", sites.index + 1)
    sites["country"] = np.array([*countries().names, ""])[countries().at(sites.lon, sites.lat)]
    sites["genera"] = ["; ".join(names[here]) for here in grows[:, found.chosen].T]
    sites["distance_km"] = nearest_km(to_xyz(sites.lon, sites.lat), to_xyz(lon, lat)).round(1)
    sites["variance_removed"] = np.average(found.removed, axis=1, weights=weights.sum(axis=0)).round(4)
    title = f"Where to sample next, for {', '.join(watch) or 'the whole map'}"
    draw = partial(figures_maps.advice, title, grid, grid.paint(cells, found.removed[-1, patch]), sites, lon, lat)
    files = {GEOJSON: _geojson(sites, cube.simulated)}
    return Results({"sites": sites}, [("advice", "", draw)], "advice.html", {"notes": notes}, cube.simulated, files)


def _watched(maps: list[GenusMap], watch: list[str], gazetteer: Gazetteer, notes: list[str]) -> np.ndarray:
    """Over (genus, cell): the watched ground in the genus's range, whether or not it is within reach yet."""
    Watched(watch, gazetteer)  # Refuses unknown names as `screen` does.
    grid, shape = maps[0].cube.grid, gazetteer.shape(sorted({each for name in watch for each in gazetteer.find(name)}))
    cells, grounds = cells_of(grid, shape), np.zeros((len(maps), grid.size), bool)
    if (inside := shapely.intersects_xy(shape, *grid.centres(cells))).any():
        cells = cells[inside]
    grounds[:, cells] = [_grows(genus, *grid.centres(cells)) for genus in maps]
    if not grounds.any():
        raise InputError(
            f"No ground of {', '.join(watch)} lies in both the cube's bounds and a genus's range. "
            "Check --watch, or build the cube with wider --bounds."
        )
    if not extent(grid).covers(shape):
        notes.append("Only the watched ground within the cube's bounds counts. Build with wider --bounds for more.")
    return grounds


def _grows(genus: GenusMap, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return np.ones(len(lon), bool) if genus.range is None else shapely.intersects_xy(genus.range, lon, lat)


def _evenly(xyz: np.ndarray, count: int) -> np.ndarray:
    """Thinning first keeps the cost the same at any resolution."""
    some = np.random.default_rng(0).permutation(len(xyz))[: 30 * count]
    return some[spread_out(xyz[some], count)]


def _on_land(lon: np.ndarray, lat: np.ndarray) -> pd.DataFrame:
    places, land = pd.DataFrame({"lon": lon, "lat": lat}), countries().at(lon, lat) >= 0
    return places[land] if land.any() else places


def _offered(offered: Gathered, notes: list[str]) -> pd.DataFrame:
    plots = read_plots(offered.source)
    broken = plots[plots.outcome == "error"]
    notes += [f"{row.file}, candidate {row.plot_id} is left out. {row.reason}" for row in broken.itertuples()]
    if len(broken) == len(plots):
        raise InputError(" ".join(["No candidate can be used.", *notes[-1:]]))
    return plots.drop(broken.index)[["lon", "lat", "plot_id"]]


def _settings(genus: GenusMap) -> list[dict[str, float]]:
    """Each analyte's hyperparameters."""
    stored = {str(name): layer for name, layer in genus.cube.dataset.items() if str(name).startswith("gp_")}
    columns = {name.removeprefix("gp_"): layer.to_numpy()[genus.index, genus.columns] for name, layer in stored.items()}
    return pd.DataFrame(columns).to_dict("records")


def _geojson(sites: pd.DataFrame, simulated: bool) -> bytes:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [round(site.pop("lon"), 6), round(site.pop("lat"), 6)]},
            "properties": site | {"simulated": simulated},
        }
        for site in sites.to_dict("records")
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False, indent=1).encode()
