"""Positions and distances on a spherical Earth, in kilometres."""

import numpy as np
from numpy.typing import ArrayLike

RADIUS_KM = 6371.0088
KM_PER_DEGREE = RADIUS_KM * np.pi / 180


def to_xyz(lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    lon, lat = np.radians(lon), np.radians(lat)
    return RADIUS_KM * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def to_lon_lat(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(xyz, -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def wrapped(lon: np.ndarray) -> np.ndarray:
    """Longitudes that run on past 180, brought back to the western hemisphere."""
    return np.where(lon > 180, np.round(lon - 360, 9), lon)


def unwrapped(lon: ArrayLike, bounds: tuple[float, float, float, float]) -> np.ndarray:
    """The reverse of `wrapped`, for a map whose `bounds` run on past 180. On any other map, longitudes stay."""
    lon, (west, _, east, _) = np.asarray(lon), bounds
    return np.where(lon < (west + east) / 2 - 180, lon + 360, lon) if east > 180 else lon


def _arc_km(chord_km: np.ndarray) -> np.ndarray:
    return 2 * RADIUS_KM * np.arcsin(np.minimum(chord_km / (2 * RADIUS_KM), 1))


def distance_km(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Great-circle distance between `to_xyz` positions."""
    return _arc_km(np.linalg.norm(a - b, axis=-1))


def nearest_km(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return _arc_km(KDTree(among).query(points)[0])


def gaps_km(points: np.ndarray) -> np.ndarray:
    """The distance from each point to the nearest of the others."""
    from scipy.spatial import KDTree

    return _arc_km(KDTree(points).query(points, k=2)[0][:, 1])


def compact_order(xyz: np.ndarray, leaf: int) -> np.ndarray:
    """An order in which every run of `leaf` points, counted from the start, is a compact patch."""

    def split(members: np.ndarray) -> list[np.ndarray]:
        leaves = -(-len(members) // leaf)
        if leaves <= 1:
            return [members]
        along = xyz[members, np.ptp(xyz[members], axis=0).argmax()]
        members = members[np.argsort(along, kind="stable")]
        return split(members[: leaves // 2 * leaf]) + split(members[leaves // 2 * leaf :])

    return np.concatenate(split(np.arange(len(xyz))))


def spread_out(xyz: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` distinct points, each the farthest from those before it."""
    chosen, gap = [0], np.linalg.norm(xyz - xyz[0], axis=1)
    while len(chosen) < count and gap.max() > 0:
        chosen.append(int(gap.argmax()))
        gap = np.minimum(gap, np.linalg.norm(xyz - xyz[chosen[-1]], axis=1))
    return np.array(chosen)
