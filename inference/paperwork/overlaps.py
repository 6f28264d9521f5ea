"""Which plots are the same ground, whatever they are called. The search takes time in step with their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import shapely

from timbercube.cube.ragged import positions_within

# Gives the Shapely outlines of some plots. Most plots are never asked for, since their bounds settle the matter.
Outlines: TypeAlias = Callable[[np.ndarray], np.ndarray]

# Two plots are the same ground if they share more than this much of the smaller one. Neighbours share only slivers.
SAME_GROUND = 0.5
# A plot stands for its copies, which share this much of the larger one.
COPY = 0.95
# Plots heaped on one spot make the square of their number in pairs, so each is compared only with this many of its
# nearest in each direction. Plots are searched in classes of size, so that small ones cannot crowd out a large one.
NEAREST = 8
_SIZE_STEP = 4
# The search runs along bands of the map. These keep a plot's place in its band precise, and the bands apart.
_NARROWEST_BAND, _BAND_LENGTH = 1e-4, 1000
# Copies' bounds agree to this share of their size.
_COPY_STEP = 1 / 64
# A plot that fills less of its bounds than this is searched for part by part.
_SCATTERED = 0.05
_AT_ONCE = 2**13
_MANY_VERTICES = 100


@dataclass(frozen=True)
class Overlaps:
    """`original` is the plot that stands for each plot: itself, or one that it copies.

    `pairs`, over (2, pair), are the originals that are the same ground. They are `alike` if that holds for the larger
    one too, so that neither is just a corner of the other.
    """

    original: np.ndarray
    pairs: np.ndarray
    alike: np.ndarray


def find_overlaps(bounds: np.ndarray, area: np.ndarray, outlines: Outlines) -> Overlaps:
    """`bounds` is over (plot, west south east north), and `area` is in square degrees."""
    original = _originals(bounds, area, outlines)
    plots, boxes, areas = _parts(np.flatnonzero(original == np.arange(len(area))), bounds, area, outlines)
    pairs = plots[np.hstack([np.zeros((2, 0), int), *_close_pairs(boxes, areas)])]
    # The smaller plot comes first. Sorting by the larger lets a large outline serve many pairs at once.
    is_reversed = (area[pairs[0]] > area[pairs[1]]) | ((area[pairs[0]] == area[pairs[1]]) & (pairs[0] > pairs[1]))
    smaller, larger = np.where(is_reversed, pairs[::-1], pairs)[:, pairs[0] != pairs[1]]
    larger, smaller = np.divmod(np.unique(larger * len(area) + smaller), max(len(area), 1))
    of_smaller, of_larger = _shares(smaller, larger, outlines)
    same = of_smaller > SAME_GROUND
    return Overlaps(original, np.array([smaller, larger])[:, same], of_larger[same] > SAME_GROUND)


def _originals(bounds: np.ndarray, area: np.ndarray, outlines: Outlines) -> np.ndarray:
    """For each plot, the first plot that it is a copy of. Only plots with nearly the same bounds are compared."""
    step = 2 ** np.floor(np.log2(_sizes(bounds) * _COPY_STEP))
    key = np.zeros(len(area), np.uint64)
    for side in bounds.T:
        key = key * np.uint64(0x9E3779B97F4A7C15) + np.floor(side / step).astype(np.int64).view(np.uint64)
    _, first, of_plot = np.unique(key, return_index=True, return_inverse=True)
    original = first[of_plot]
    copies = np.flatnonzero(original != np.arange(len(area)))
    differs = copies[_shares(copies, original[copies], outlines)[1] < COPY]
    original[differs] = differs
    return original


def _sizes(bounds: np.ndarray) -> np.ndarray:
    return np.maximum(bounds[:, 2] - bounds[:, 0], bounds[:, 3] - bounds[:, 1])


def _parts(plots: np.ndarray, bounds: np.ndarray, area: np.ndarray, outlines: Outlines) -> tuple[np.ndarray, ...]:
    """The boxes to search with: each one's plot, its bounds and the area of the ground in it."""
    is_scattered = area[plots] < _SCATTERED * (bounds[plots, 2:] - bounds[plots, :2]).prod(axis=1)
    compact, scattered = plots[~is_scattered], plots[is_scattered]
    found = [(compact, bounds[compact], area[compact])]
    for start in range(0, len(scattered), _AT_ONCE):
        some = scattered[start : start + _AT_ONCE]
        parts, owner = shapely.get_parts(outlines(some), return_index=True)
        real = shapely.area(parts) > 0
        found.append((some[owner[real]], shapely.bounds(parts[real]), shapely.area(parts[real])))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _close_pairs(boxes: np.ndarray, area: np.ndarray) -> Iterator[np.ndarray]:
    """The pairs whose boxes overlap enough for their ground to be the same."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, _sizes(boxes)
    size_class = np.floor(np.log(sizes) / np.log(_SIZE_STEP))
    for each in np.unique(size_class):
        targets, askers = np.flatnonzero(size_class == each), np.flatnonzero(size_class <= each)
        for first, second in _nearby(centres, askers, targets, max(sizes[targets].max(), _NARROWEST_BAND)):
            lower = np.maximum(boxes[first, :2], boxes[second, :2])
            shared = np.maximum(np.minimum(boxes[first, 2:], boxes[second, 2:]) - lower, 0).prod(axis=1)
            close = (first != second) & (shared > SAME_GROUND * np.minimum(area[first], area[second]))
            yield np.array([first[close], second[close]])


def _nearby(
    centres: np.ndarray, askers: np.ndarray, targets: np.ndarray, reach: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of an asker and a target whose centres may lie within `reach` of each other.

    The map is cut into bands from west to east, and each asker looks both ways along its own band and the two beside
    it. One that finds more than the `NEAREST` there then looks along bands from south to north too.
    """
    for along, across in (centres.T, centres.T[::-1]):
        place = np.floor(across / reach) * _BAND_LENGTH + along
        askers, targets = (each[np.argsort(place[each])] for each in (askers, targets))
        in_order, is_crowded = place[targets], np.zeros(len(askers), bool)
        for band in (-_BAND_LENGTH, 0, _BAND_LENGTH):
            first, middle, last = (np.searchsorted(in_order, place[askers] + band + way) for way in (-reach, 0, reach))
            start, stop = np.maximum(first, middle - NEAREST), np.minimum(last, middle + NEAREST)
            is_crowded |= (start > first) | (stop < last)
            for rows in np.array_split(np.arange(len(askers)), len(askers) // _AT_ONCE + 1):
                counts = stop[rows] - start[rows]
                yield askers[rows].repeat(counts), targets[start[rows].repeat(counts) + positions_within(counts)]
        if not len(askers := askers[is_crowded]):
            return


def _shares(first: np.ndarray, second: np.ndarray, outlines: Outlines) -> np.ndarray:
    """The ground that each pair has in common, as a share of the smaller plot and of the larger."""
    shares = np.zeros((2, len(first)))
    for start in range(0, len(first), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        plots, position = np.unique([first[some], second[some]], return_inverse=True)
        shapes = outlines(plots)
        (one, other), areas = shapes[position.reshape(2, -1)], shapely.area(shapes)[position.reshape(2, -1)]
        is_inside, may_meet = shapely.equals_identical(one, other), np.ones(len(one), bool)
        # Many small plots may lie in or near one intricate one, and cutting it would be slow.
        intricate = ~is_inside & (shapely.get_num_coordinates(other) > _MANY_VERTICES)
        shapely.prepare(other[intricate])
        is_inside[intricate] = shapely.contains_properly(other[intricate], one[intricate])
        may_meet[intricate] = shapely.intersects(other[intricate], one[intricate])
        shared, cut = areas[0] * is_inside, may_meet & ~is_inside
        shared[cut] = shapely.area(shapely.intersection(one[cut], other[cut]))
        shares[:, some] = shared / np.sort(areas, axis=0)
    return shares
