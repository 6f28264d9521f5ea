"""The true and false claims that held-out samples make, from countries down to plots."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

from timbercube.cube.footprints import native_ground, touched_cells
from timbercube.cube.grid import Grid
from timbercube.cube.ragged import Ragged
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.regions import countries
from timbercube.training.origin.fitting import FittedGenus
from timbercube.training.origin.simulated_files import squares

CONCESSION_DEGREES = (0.5, 0.25)
MOST_FALSE_PLACES = 500
# Mortier et al. (2024) cut these two countries to their sampled provinces.
CUT_TO_SAMPLED = ("Russia", "Ukraine")
# Each point's ground, or -1, and the grounds' shapes.
PointGrounds = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Level:
    """The grounds of one size that a genus's samples claim."""

    name: str
    cells: Ragged  # those that each ground touches
    inside: np.ndarray  # each ground's share within the grid
    regions: np.ndarray | None  # each country's or province's shape within the genus's range
    own: np.ndarray  # each sample's true ground, or -1
    offered: np.ndarray  # the grounds that every sample claims too
    is_false: np.ndarray  # over (site, offered ground): it holds none of the site's trees
    scopes: dict[str, np.ndarray]  # masks of `offered`, each of which gets a sensitivity of its own


class Declarations:
    """A genus's `levels` of claim, its sampled `countries`, and each sample's `country` ("" if it lies in none)."""

    def __init__(
        self,
        genus: FittedGenus,
        grid: Grid,
        gazetteer: Gazetteer,
        genus_range: shapely.Geometry | None,
        published_protocol: bool,
        rng: np.random.Generator,
    ) -> None:
        samples, self._grid, self._range = genus.reference.samples, grid, genus_range
        self.country = _countries(samples.lon, samples.lat, genus.reference.rows.country.to_numpy(str))
        self.countries = sorted(set(self.country.tolist()) - {""})
        nations = np.array([gazetteer.shape(gazetteer.find(name)) for name in self.countries], object)
        self._site, self._trees = samples.site, shapely.points(samples.lon, samples.lat)
        spread = _spread_evenly(genus.prior, grid, nations, rng)
        # Every claim is the ground round one of these points. The first `size` are the trees.
        points, size = np.concatenate([self._trees, spread]), len(self._trees)
        province, provinces = _regions(points, gazetteer.geometries[: gazetteer.own])
        sampled = np.setdiff1d(province[:size], [-1])
        if published_protocol and len(sampled):
            _cut(nations, self.countries, provinces[sampled])
        own = np.array([self.countries.index(name) if name else -1 for name in self.country])
        self.levels = [self._level("country", (own, nations), {"sampled": np.arange(size)}, named=True)]
        scopes = {"sampled": rng.permutation(size)[:MOST_FALSE_PLACES], "anywhere": np.arange(size, len(points))}
        if len(sampled):
            scopes["sampled_provinces"] = size + np.flatnonzero(np.isin(province[size:], sampled))
            self.levels.append(self._level("province", (province, provinces), scopes, named=True))
        for side in CONCESSION_DEGREES:
            self.levels.append(self._level(f"concession_{side}", _tiles(side, points), scopes, named=False))
        self.levels.append(self._level("plot", _plots(points), scopes, named=False))
        self.levels = [level for level in self.levels if len(level.offered)]

    def _level(self, name: str, found: PointGrounds, scopes: dict[str, np.ndarray], named: bool) -> Level:
        """`scopes` lists the points whose grounds are offered."""
        ground, shapes = found
        own = ground[: len(self._trees)]
        offered = np.setdiff1d(np.concatenate([ground[points] for points in scopes.values()]), [-1])
        is_false = np.ones((self._site.max() + 1, len(shapes)), bool)
        shape, tree = shapely.STRtree(self._trees).query(shapes, "intersects")
        is_false[self._site[tree], shape] = is_false[self._site[own >= 0], own[own >= 0]] = False
        cells, inside = touched_cells(self._grid, shapely.bounds(shapes), pa.array(shapely.to_wkb(shapes), pa.binary()))
        masks = {scope: np.isin(offered, ground[points]) for scope, points in scopes.items()}
        regions = native_ground(shapes, self._range) if named else None
        return Level(name, cells, inside, regions, own, offered, is_false[:, offered], masks)


def _countries(lon: np.ndarray, lat: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """The stated country where it is a known one, else the one at the coordinates."""
    world = countries()
    index = world.at(lon, lat)
    for name in np.unique(stated):
        if found := world.find(name):
            index[stated == name] = max(found, key=lambda each: world.geometries[each].area)
    return np.array([*world.names, ""])[index]


def _spread_evenly(prior: np.ndarray, grid: Grid, nations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points on the mapped ground of the sampled countries."""
    cells = np.flatnonzero(prior)
    area = grid.area_km2(cells)
    lon, lat = grid.centres(rng.choice(cells, 8 * MOST_FALSE_PLACES, p=area / area.sum()))
    points = shapely.points(np.column_stack([lon, lat]) + grid.resolution * rng.uniform(-0.5, 0.5, (len(lon), 2)))
    return (points[_regions(points, nations)[0] >= 0] if len(nations) else points)[:MOST_FALSE_PLACES]


def _cut(nations: np.ndarray, names: list[str], sampled_provinces: np.ndarray) -> None:
    """Replace the shapes of the countries in `CUT_TO_SAMPLED` by their sampled provinces."""
    middles = shapely.point_on_surface(sampled_provinces)
    for index in np.flatnonzero(np.isin(names, CUT_TO_SAMPLED)):
        if (mine := shapely.intersects(nations[index], middles)).any():
            nations[index] = shapely.union_all(sampled_provinces[mine])


def _regions(points: np.ndarray, shapes: np.ndarray) -> PointGrounds:
    """The smallest region that holds each point. Regions without a point are dropped."""
    shapes = shapes[np.argsort(-shapely.area(shapes), kind="stable")]
    shape, point = shapely.STRtree(points).query(shapes, "intersects")
    index = np.full(len(points), -1)
    np.maximum.at(index, point, shape)
    used = np.setdiff1d(index, [-1])
    return np.where(index >= 0, np.searchsorted(used, index), -1), shapes[used]


def _tiles(side: float, points: np.ndarray) -> PointGrounds:
    corners, index = np.unique(np.floor(shapely.get_coordinates(points) / side) * side, axis=0, return_inverse=True)
    # A hair inside, so that a tile does not touch the cells that only share its edge.
    return index, shapely.box(*(corners + 1e-7).T, *(corners + side - 1e-7).T)


def _plots(points: np.ndarray) -> PointGrounds:
    places, index = np.unique(shapely.get_coordinates(points), axis=0, return_inverse=True)
    return index, squares(*places.T)
