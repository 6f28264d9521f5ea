"""Named ground: the bundled countries, or a user's provinces, concessions or genus range."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import shapely

from timbercube.names import name_key

DATA = Path(__file__).parent / "data"
STEPS_PER_DEGREE = 2000
_TILES_PER_DEGREE = 2


def place_key(name: str) -> str:
    """The `name_key` of a place, whose "the", "St", "&", hyphens and brackets are written in many ways."""
    words = re.split(r"[\s.,;:()/_–—-]+", name.casefold().replace("&", " and "))
    return name_key("".join("saint" if word == "st" else word for word in words if word != "the")) or name


@dataclass
class Regions:
    names: list[str]
    codes: list[str]  # ISO 3166-1 alpha-2 for countries, "" for a user's regions
    geometries: np.ndarray  # valid (multi)polygons in WGS84
    aliases: list[list[str]] = field(default_factory=list, repr=False)  # each region's other names

    def find(self, name: str) -> list[int]:
        """The regions that a name or code stands for: none if unknown, several for "Finland" (with Åland)."""
        return list(self._index.get(place_key(name), ()))

    def at(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """The first region that holds each point, or -1."""
        lon, lat = np.broadcast_arrays(np.asarray(lon, float), np.asarray(lat, float))
        shape, lon, lat = lon.shape, lon.ravel(), lat.ravel()
        found = np.full(len(lon), -1)
        order, starts, boxes = _tiles(lon, lat)
        # Parts are copies, so threads never share GEOS's lazily built indexes.
        parts, regions = shapely.get_parts(self.geometries, return_index=True)
        shapely.prepare(parts)
        part_of, tiles = shapely.STRtree(boxes).query(parts, predicate="intersects")
        # Most tiles lie wholly in one part, and their points need no test of their own.
        whole = shapely.contains_properly(parts[part_of], boxes[tiles])
        for part, tile, inside in zip(part_of.tolist(), tiles.tolist(), whole.tolist(), strict=True):
            points = order[starts[tile] : starts[tile + 1]]
            points = points[found[points] < 0]
            if not inside:
                points = points[shapely.intersects_xy(parts[part], lon[points], lat[points])]
            found[points] = regions[part]
        return found.reshape(shape)

    @cached_property
    def _index(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for region, known in enumerate(zip(self.names, self.codes, strict=True)):
            for key in {place_key(name) for name in (*known, *(self.aliases[region] if self.aliases else ())) if name}:
                index.setdefault(key, []).append(region)
        return index


def _tiles(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points on the globe sorted by tile, where each occupied tile starts among them, and those tiles' boxes."""
    points = np.flatnonzero((np.abs(lon) <= 180) & (np.abs(lat) <= 90))
    size, columns = 1 / _TILES_PER_DEGREE, 360 * _TILES_PER_DEGREE + 1
    tile = ((lat[points] + 90) / size).astype(np.int64) * columns + ((lon[points] + 180) / size).astype(np.int64)
    counts = np.bincount(tile)
    occupied = np.flatnonzero(counts)
    west, south = occupied % columns * size - 180, occupied // columns * size - 90
    boxes = shapely.box(west, south, west + size, south + size)
    return points[np.argsort(tile)], np.concatenate([[0], np.cumsum(counts[occupied])]), boxes


@cache
def countries() -> Regions:
    """Natural Earth's 1:10m countries, redrawn to follow ISO 3166-1. Together they cover all land."""
    rows = [line.split("\t") for line in (DATA / "countries.tsv").read_text(encoding="utf-8").splitlines()]
    with np.load(DATA / "countries.npz") as arrays:
        xy = np.ascontiguousarray(arrays["steps"].cumsum(axis=1).T) / STEPS_PER_DEGREE
        offsets = (arrays["rings"], arrays["parts"], arrays["regions"])
    geometries = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, xy, offsets)
    return Regions([row[1] for row in rows], [row[0] for row in rows], geometries, [row[2:] for row in rows])
