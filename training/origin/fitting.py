"""Lay a grid over a reference and fit each genus on it. `build` stores the result; `evaluate` tests it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from timbercube.cube.covariates import read_covariates
from timbercube.cube.footprints import cells_of
from timbercube.cube.grid import Grid
from timbercube.cube.sphere import nearest_km, to_xyz
from timbercube.errors import InputError
from timbercube.execution.scheduling import run_tasks
from timbercube.execution.torch_threads import one_torch_thread
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.model import GenusModel
from timbercube.inputs.regions import countries
from timbercube.training.origin.genus import choose_anchors, fit_genus, tapered
from timbercube.training.origin.isoscape import Isoscape, TrainingSet
from timbercube.training.origin.reference import GenusReference
from timbercube.training.origin.settings import Settings
from timbercube.training.origin.trends import MOST_DONORS, THIN_SITES, Donor, Trends


@dataclass(frozen=True)
class FittedGenus:
    """`distance_km`, `within_reach` and `prior` have an entry for every cell of the grid."""

    reference: GenusReference
    model: GenusModel
    isoscape: Isoscape
    trends: Trends
    distance_km: np.ndarray
    within_reach: np.ndarray
    prior: np.ndarray

    def surface(self, cells: np.ndarray) -> Surface:
        return self.isoscape.surface(self.trends.places(*self.trends.grid.centres(cells)))


def grid_for(genera: Sequence[GenusReference], settings: Settings) -> Grid:
    """The grid that covers the bounds, or without them all ground within reach."""
    if settings.bounds is not None:
        return Grid.covering(settings.record["bounds"], settings.resolution)
    lon, lat = np.hstack([(genus.samples.lon, genus.samples.lat) for genus in genera])
    return Grid.around(lon, lat, settings.reach_km, settings.resolution)


def fit_genera(genera: Sequence[GenusReference], grid: Grid, settings: Settings, notes: list[str]) -> list[FittedGenus]:
    """Fit each genus that has ground on the grid; the others get a note."""
    published, xyz = settings.method == "published", to_xyz(*grid.centres(np.arange(grid.size)))
    land = _mask(grid, shapely.multipolygons(shapely.get_parts(countries().geometries)))
    lon, lat = np.hstack([(genus.samples.lon, genus.samples.lat) for genus in genera])
    covariates = read_covariates(settings.covariates, grid, lon, lat, notes)
    fitted: list[FittedGenus] = []
    for genus in sorted(genera, key=lambda genus: -genus.sites):
        lon, lat = genus.samples.lon, genus.samples.lat
        distance = nearest_km(xyz, to_xyz(lon, lat)).astype(np.float32)
        ground = within_reach = distance <= settings.reach_km
        if genus.genus in settings.ranges:
            ground = ground & _mask(grid, settings.ranges[genus.genus])
        if not ground.any():
            notes.append(f"{genus.genus} is left out: no cell is within reach. Check --bounds, --reach-km and --range.")
            continue
        if (at_sea := ~land[grid.cell_at(lon, lat)] & (grid.cell_at(lon, lat) >= 0)).any():
            first = genus.rows.sample_id.iloc[at_sea.argmax()]
            notes.append(f"{genus.genus}: {at_sea.sum()} samples lie at sea, first {first}. Check their coordinates.")
        ground = ground & land if (ground & land).any() else ground
        prior = ground * (
            1.0 if published else grid.area_km2(np.arange(grid.size)) * tapered(distance, to_xyz(lon, lat))
        )
        prior = (prior / prior.sum()).astype(np.float32)
        trends = Trends(grid, len(genus.analytes), covariates, {} if published else _donors(genus, fitted))
        anchors = choose_anchors(grid, prior, distance)
        with one_torch_thread():
            places, cells = trends.places(lon, lat, sampled=True), trends.places(*grid.snap(lon, lat), sampled=True)
            site, values = genus.samples.site, genus.samples.values
            nuisance = genus.scales.terms(values, genus.logged)
            samples = TrainingSet(places, cells, site, values, genus.logged, trends.sets, genus.as_tested, nuisance)
            anchor_places = trends.places(*grid.centres(anchors.cell))
            run = partial(_run, f"Fitting {genus.genus}")
            model, isoscape = fit_genus(
                samples, genus.plausible, anchors, anchor_places, published, grid, settings.reach_km, run
            )
        fitted.append(FittedGenus(genus, model, isoscape, trends, distance, within_reach, prior))
    if not fitted:
        raise InputError(notes[-1])
    return sorted(fitted, key=lambda each: each.reference.genus)


def _run(label: str, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    return run_tasks(tasks, None, label)


def _mask(grid: Grid, shape: shapely.Geometry) -> np.ndarray:
    mask = np.zeros(grid.size, bool)
    mask[cells_of(grid, shape)] = True
    return mask


def _donors(genus: GenusReference, fitted: Sequence[FittedGenus]) -> dict[str, Donor]:
    donors = {}
    for other in fitted[:MOST_DONORS] if genus.sites < THIN_SITES else ():
        theirs = other.reference.analytes
        if other.reference.sites >= 2 * genus.sites:
            columns = np.array([theirs.index(name) if name in theirs else -1 for name in genus.analytes])
            donors[other.reference.genus] = Donor(other.isoscape, other.trends, columns)
    return donors
