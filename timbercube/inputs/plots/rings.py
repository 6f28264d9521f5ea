"""Array arithmetic on rings and discs, in degrees on the WGS84 ellipsoid."""

import numpy as np

DISC_VERTICES = 16
_METRES_PER_DEGREE, _ECCENTRICITY_SQUARED = 111_319.490_793, 0.006_694_379_990
_ANGLES = np.append(np.linspace(0, 2 * np.pi, DISC_VERTICES, endpoint=False), 0)
_UNIT_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(15)
_UNIT_AREA = DISC_VERTICES / 2 * np.sin(2 * np.pi / DISC_VERTICES)


def metres_per_degree(lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eastward and northward."""
    radians = np.radians(lat)
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(radians) ** 2
    prime = _METRES_PER_DEGREE / np.sqrt(flattening)
    return prime * np.cos(radians), prime * (1 - _ECCENTRICITY_SQUARED) / flattening


def hectares(square_degrees: np.ndarray, centre_lat: np.ndarray) -> np.ndarray:
    """Scaling at the centroid cancels the first-order error, leaving 0.1% on a shape 1,000 km tall."""
    east, north = metres_per_degree(centre_lat)
    return square_degrees * east * north / 1e4


def discs(lon: np.ndarray, lat: np.ndarray, area_ha: np.ndarray) -> np.ndarray:
    """Closed rings of these areas, of shape (points, vertices, 2). They start due east and turn left."""
    radius_m = np.sqrt(area_ha * 1e4 / _UNIT_AREA)
    xy = np.empty((len(lon), len(_UNIT_RING), 2))
    for axis, (centre, scale) in enumerate(zip((lon, lat), metres_per_degree(lat), strict=True)):
        xy[:, :, axis] = centre[:, None] + np.outer(radius_m / scale, _UNIT_RING[:, axis])
    return xy


def measure_rings(vertices: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ring's lon, lat, area_ha, west, south, east and north, and whether it is certainly valid.

    `vertices` holds lon + i·lat, ring after ring. A closed ring that goes once round its centroid, always turning the
    same way, cannot cross itself. That settles most plots in a tenth of the time that GEOS takes.
    """
    if not len(counts):
        return np.empty((7, 0)), np.empty(0, bool)
    last = np.cumsum(counts) - 1
    first = last - counts + 1
    lon, lat = vertices.real.copy(), vertices.imag.copy()
    # Measured from its first vertex, a ring adds nothing on the step to the next ring.
    x, y = lon - np.repeat(lon[first], counts), lat - np.repeat(lat[first], counts)
    cross = x[:-1] * y[1:] - x[1:] * y[:-1]
    twice_area = np.add.reduceat(cross, first)
    dx, dy = (np.add.reduceat((axis[:-1] + axis[1:]) * cross, first) / (3 * twice_area) for axis in (x, y))

    x -= np.repeat(dx, counts)
    y -= np.repeat(dy, counts)
    turns = (x[:-1] * y[1:] - x[1:] * y[:-1]) / np.repeat(twice_area, counts)[:-1] > 1e-10
    rises = (y[:-1] < 0) & (y[1:] >= 0)
    turns[last[:-1]], rises[last[:-1]] = True, False
    valid = np.logical_and.reduceat(turns, first) & (np.add.reduceat(rises, first, dtype=np.int32) == 1)

    bounds = [extreme.reduceat(axis, first) for extreme in (np.minimum, np.maximum) for axis in (lon, lat)]
    centre = lon[first] + dx, lat[first] + dy
    measures = np.array([*centre, hectares(np.abs(twice_area) / 2, centre[1]), *bounds])
    return measures, valid & (vertices[first] == vertices[last])
