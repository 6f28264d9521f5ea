"""Where to sample next: the ground whose map should improve, the places that can be sampled, and the best of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from timbercube.atlas import GenusMap
from timbercube.cube.footprints import cells_of
from timbercube.cube.sphere import nearest_km, spread_out, to_xyz
from timbercube.errors import InputError
from timbercube.execution.scheduling import run_tasks
from timbercube.execution.torch_threads import one_torch_thread
from timbercube.inputs.regions import countries
from timbercube.training.origin.kernels import Places
from timbercube.training.origin.map_variance import MapVariance, choose_sites

# This many points stand for the ground, and this many places compete, so the cost is the same at any resolution.
TARGETS = 600
CANDIDATES = 600


@dataclass(frozen=True)
class Advice:
    sites: pd.DataFrame  # best first
    removed: np.ndarray  # a raster of the share of the map's variance that they would remove
    sampled: np.ndarray  # the longitudes and the latitudes of the reference samples


def advise_sites(
    maps: Sequence[GenusMap], count: int, watched: shapely.Geometry | None, candidates: pd.DataFrame | None
) -> Advice:
    """Up to `count` sites for the `watched` ground, or else all mapped ground.

    They are rows of `candidates`, which have `lon` and `lat`, or else any places on that ground.
    """
    grid = maps[0].cube.grid
    grounds = np.array([genus.prior > 0 for genus in maps]) if watched is None else _watched_ground(maps, watched)
    cells = np.flatnonzero(grounds.any(axis=0))
    xyz = to_xyz(*grid.centres(cells))
    # Each target stands for the cells nearest to it, and weighs as much as their area.
    targets = _evenly_spread(xyz, TARGETS)
    target_of = KDTree(xyz[targets]).query(xyz)[1]
    areas = grid.area_km2(cells) * grounds[:, cells]
    weights = np.array([np.bincount(target_of, area, len(targets)) for area in areas])

    places = _on_land(*grid.centres(cells)) if candidates is None else candidates
    places = places[_in_range(maps, places.lon, places.lat).any(axis=0)]
    if places.empty:
        raise InputError("No place to sample lies in the range of the cube's genera. Check --candidates and --watch.")
    places = places.iloc[_evenly_spread(to_xyz(places.lon, places.lat), CANDIDATES)]
    grows = _in_range(maps, places.lon, places.lat)

    points = Places.at(*grid.centres(cells[targets]), 0), Places.at(places.lon.to_numpy(), places.lat.to_numpy(), 0)
    tasks = [
        partial(MapVariance, genus.model.reference, analyte, settings, *points, weight, open_to)
        for genus, weight, open_to in zip(maps, weights, grows, strict=True)
        for analyte, settings in enumerate(_hyperparameters(genus))
    ]
    with one_torch_thread():
        chosen, removed = choose_sites(run_tasks(tasks, None, "Weighing places"), min(count, len(places)))

    sampled = np.hstack([(genus.model.reference.lon, genus.model.reference.lat) for genus in maps])
    genera = np.array([genus.genus for genus in maps])
    sites = places.iloc[chosen].reset_index(drop=True)
    sites.insert(0, "rank", sites.index + 1)
    sites["country"] = np.array([*countries().names, ""])[countries().at(sites.lon, sites.lat)]
    sites["genera"] = ["; ".join(genera[grows[:, site]]) for site in chosen]
    sites["distance_km"] = nearest_km(to_xyz(sites.lon, sites.lat), to_xyz(*sampled)).round(1)
    sites["variance_removed"] = np.average(removed, axis=1, weights=weights.sum(axis=0)).round(4)
    return Advice(sites, grid.paint(cells, removed[-1, target_of]), sampled)


def _watched_ground(maps: Sequence[GenusMap], watched: shapely.Geometry) -> np.ndarray:
    """Over (genus, cell): the watched ground in the genus's range, whether or not it is within reach yet."""
    grid = maps[0].cube.grid
    cells, grounds = cells_of(grid, watched), np.zeros((len(maps), grid.size), bool)
    if (inside := shapely.intersects_xy(watched, *grid.centres(cells))).any():
        cells = cells[inside]
    grounds[:, cells] = _in_range(maps, *grid.centres(cells))
    if not grounds.any():
        raise InputError(
            "No watched ground lies in both the cube's bounds and a genus's range. "
            "Check --watch, or build the cube with wider --bounds."
        )
    return grounds


def _in_range(maps: Sequence[GenusMap], lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Over (genus, point). A genus without a range grows everywhere."""
    everywhere = np.ones(len(lon), bool)
    return np.array([shapely.intersects_xy(genus.range, lon, lat) if genus.range else everywhere for genus in maps])


def _evenly_spread(xyz: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` points. They are chosen from a random few, for speed."""
    some = np.random.default_rng(0).permutation(len(xyz))[: 30 * count]
    return some[spread_out(xyz[some], count)]


def _on_land(lon: np.ndarray, lat: np.ndarray) -> pd.DataFrame:
    places, land = pd.DataFrame({"lon": lon, "lat": lat}), countries().at(lon, lat) >= 0
    return places[land] if land.any() else places


def _hyperparameters(genus: GenusMap) -> list[dict[str, float]]:
    """Those of each analyte's Gaussian process."""
    stored = {str(name): layer for name, layer in genus.cube.dataset.items() if str(name).startswith("gp_")}
    columns = {name.removeprefix("gp_"): layer.to_numpy()[genus.index, genus.columns] for name, layer in stored.items()}
    return pd.DataFrame(columns).to_dict("records")
