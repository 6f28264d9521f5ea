"""A small vector map for a page that must stand alone: land, borders, shapes, points and a scale."""

import math
from dataclasses import dataclass, field

import numpy as np
import shapely

from timbercube.cube.footprints import unwrapped_shapes
from timbercube.cube.grid import Bounds
from timbercube.cube.sphere import KM_PER_DEGREE, unwrapped
from timbercube.inputs.regions import countries

WIDTH = 640
_LABEL_FROM = 2500


@dataclass
class OutlineMap:
    """Drawn by the `outline_map` macro. Each layer is an SVG path with a CSS class, and a legend entry if labelled."""

    bounds: Bounds
    layers: list[tuple[str, str]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        west, south, east, north = self.bounds
        squeeze = math.cos(math.radians((south + north) / 2))
        # Widen the view until it is neither a tower nor a strip.
        wide, tall = max((east - west) * squeeze, 0.5), max(north - south, 0.5)
        wide, tall = 1.06 * max(wide, tall * 0.85), 1.06 * max(tall, wide * 0.55)
        lon, lat = (west + east) / 2, (south + north) / 2
        self.bounds = (lon - wide / squeeze / 2, lat - tall / 2, lon + wide / squeeze / 2, lat + tall / 2)
        self._scale = np.array([squeeze, -1]) * WIDTH / wide
        self.width, self.height = WIDTH, round(WIDTH * tall / wide)
        quarter = wide * KM_PER_DEGREE / 4
        step = 10 ** math.floor(math.log10(quarter))
        self.scale_km = max(size * step for size in (1, 2, 5) if size * step <= quarter)
        self.scale_width = round(self.scale_km / KM_PER_DEGREE * WIDTH / wide, 1)
        land = self._drawn(countries().geometries)
        self.borders = _path(land)
        self.labels = []
        for index in np.flatnonzero(shapely.area(land) > _LABEL_FROM):
            x, y = label_spot(land[index], 3)
            if x > self.scale_width + 50 or y < self.height - 45:
                self.labels.append((countries().names[index], round(min(max(x, 30), WIDTH - 30)), round(y)))

    def shapes(self, style: str, geometries: object, label: str = "") -> None:
        self._add(style, _path(self._drawn(np.atleast_1d(np.asarray(geometries, object)))), label)

    def points(self, style: str, lon: np.ndarray, lat: np.ndarray, label: str = "") -> None:
        """Points that fall within a few pixels of each other are drawn once, so a million stay small."""
        xy = self._spots(np.column_stack([lon, lat]))
        xy = xy[((xy >= 0) & (xy <= [self.width, self.height])).all(axis=1)]
        step = 1 if len(xy) < 5000 else 6
        spots = np.unique(np.round(xy / step).astype(int) @ [step << 16, step])
        self._add(style, "".join(f"M{spot >> 16} {spot & 0xFFFF}h0" for spot in spots.tolist()), label)

    def lines(self, style: str, starts: np.ndarray, ends: np.ndarray, label: str = "") -> None:
        pairs = np.hstack([self._spots(starts), self._spots(ends)])
        self._add(
            style,
            "".join("M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*pair) for pair in pairs[np.isfinite(pairs).all(axis=1)]),
            label,
        )

    def _add(self, style: str, path: str, label: str) -> None:
        if path:
            self.layers.append((style, path))
            self.legend += [(style, label)] if label else []

    def _spots(self, lon_lat: np.ndarray) -> np.ndarray:
        """The pixels of points, on whichever side of the antimeridian they lie."""
        return self._pixels(np.column_stack([unwrapped(lon_lat[:, 0], self.bounds), lon_lat[:, 1]]))

    def _pixels(self, lon_lat: np.ndarray) -> np.ndarray:
        return (lon_lat - [self.bounds[0], self.bounds[3]]) * self._scale

    def _drawn(self, geometries: np.ndarray) -> np.ndarray:
        near = shapely.transform(
            shapely.clip_by_rect(unwrapped_shapes(geometries, self.bounds), *self.bounds), self._pixels
        )
        return shapely.simplify(near, 0.5, preserve_topology=False)


def label_spot(land: shapely.Geometry, tolerance: float) -> tuple[float, ...]:
    """The point farthest inside a country. Clipping, or a join at the antimeridian, may have left it invalid."""
    valid = shapely.make_valid(land, method="structure", keep_collapsed=False)
    return shapely.maximum_inscribed_circle(valid, tolerance).coords[0]


def _path(geometries: np.ndarray) -> str:
    rings = shapely.get_rings(shapely.get_parts(geometries))
    return "".join("M" + " ".join(map("{:.1f}".format, shapely.get_coordinates(ring).ravel())) + "Z" for ring in rings)
