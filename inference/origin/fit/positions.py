"""Where ground lies relative to the reference. The map errs differently in each position, so each has its own ranks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.inference.origin.constants import ENOUGH_SITES, FEWEST_RANKED

POSITIONS = NEAR, BETWEEN, OUTSIDE = range(3)
_SIDES = 16


def compass(xyz: np.ndarray, count: int) -> np.ndarray:
    """`count` level directions at the middle of some points, evenly spaced and starting with east."""
    up = xyz.mean(axis=0)
    east = np.cross([0, 0, 1], up)
    east, north = (each / np.linalg.norm(each) for each in (east, np.cross(up, east)))
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None]
    return np.cos(angle) * east + np.sin(angle) * north


@dataclass(frozen=True)
class Hull:
    """The convex polygon around some samples, by how far they `extend` in each of its `directions`.

    Ground within `near_km` of a sample is `NEAR`. Other ground is `BETWEEN` inside the polygon, and else `OUTSIDE`.
    """

    near_km: np.ndarray
    directions: np.ndarray
    extend: np.ndarray

    @classmethod
    def around(cls, xyz: np.ndarray, near_km: float) -> Self:
        directions = compass(xyz, _SIDES)
        return cls(np.array(near_km), directions, (xyz @ directions.T).max(axis=0))

    def position(self, xyz: np.ndarray, distance_km: np.ndarray) -> np.ndarray:
        """`distance_km` is each point's distance from the nearest sample."""
        outside = (xyz @ self.directions.T > self.extend).any(axis=1)
        return np.select([distance_km <= self.near_km, outside], [NEAR, OUTSIDE], BETWEEN).astype(np.int8)


def ranked_among(
    wanted: int, position: np.ndarray, distance_km: np.ndarray, site: np.ndarray, reach_km: float
) -> np.ndarray:
    """The held-out samples that ground in the position `wanted` is ranked among. The arrays describe those samples.

    They are the ones that lay in that position and within reach. Where their sites are not enough, others join them,
    the nearest first. Two kinds would make honest wood look rare, and join only to make up the bare minimum: those
    beyond reach, where nothing fits the map badly, and for unsampled ground those that were `NEAR`.
    """
    in_reach, too_near = distance_km <= reach_km, (position == NEAR) & (wanted != NEAR)
    alike = in_reach & (position == wanted)
    order = np.lexsort([distance_km, too_near, ~alike])
    up_to_each_site = np.sort(np.unique(site[order], return_index=True)[1]) + 1
    enough = min(up_to_each_site[:ENOUGH_SITES][-1], (in_reach & ~too_near).sum())
    sites, samples = FEWEST_RANKED
    return order[: max(alike.sum(), enough, up_to_each_site[:sites][-1], samples)]
