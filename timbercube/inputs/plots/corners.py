"""Outlines from tables that give each corner a row of its own."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.inputs import cells
from timbercube.inputs.plots import wkb
from timbercube.inputs.plots.features import Features
from timbercube.inputs.tables.sheet import FIRST_CELLS
from timbercube.inputs.vocabulary import phrases

_JOINED = "Its rows were read as the corners of its outline."
_UNORDERED = "Its rows were read as corners in no known order, and all the ground between them was kept."
_BAD_CORNER = "One of its corners has no coordinates. Give them all."
UNNUMBERED = (
    "Several points share an id, or the start of one. If they are the corners of one outline, give them one plot_id, "
    "and number them in a column named corner."
)
# The last number or the last letters of an id such as K1-2 or K1_NW, and what comes before.
_SUFFIXED = re.compile(r"(.*?)[\W_]*(\d+|(?<![^\W\d_])[^\W\d_]{1,2})")
# The corners of one plot lie within this many degrees, or metres where they are projected.
_NEAR_DEGREES, _NEAR_METRES = 0.2, 20_000


def plot_numbers(batch: Features) -> np.ndarray:
    """A number for each row, which those of one plot share. A row with no id continues the plot above it."""
    names = batch.text.get("plot_id", batch.text.get("alias", pa.repeat("", len(batch))))
    shipments = batch.text.get("shipment_id", pa.repeat("", len(batch)))
    return cells.distinct_rows([column.take(cells.last_filled(column)) for column in (shipments, names)])[0]


def has_several_points(batch: Features) -> bool:
    """Whether some plot has enough rows for them to be its corners."""
    names = batch.text.get("plot_id")
    if len(batch) < 3 or (names is not None and len(names.unique()) == len(names) and cells.filled(names).all()):
        return False
    return np.bincount(plot_numbers(batch)).max() > 2


def closed_runs(batch: Features, xy: np.ndarray) -> bool:
    """Whether the rows of some plot come back to their first point, as only an outline's do."""
    starts = np.flatnonzero(np.diff(plot_numbers(batch), prepend=-1))
    ends = np.append(starts[1:], len(batch)) - 1
    long = ends - starts >= 3
    starts, ends = starts[long], ends[long]
    return bool(((xy[:, starts] == xy[:, ends]).all(axis=0) & (xy[:, starts] != xy[:, starts + 1]).any(axis=0)).any())


def may_be_corners(names: pa.Array, batch: Features, xy: np.ndarray) -> bool:
    """Whether three or more nearby points with no area share a name, or have names such as K1-1, K1-2 and K1-3."""
    groups: dict[tuple[str, bool], dict[int, str]] = {}
    for row, name in enumerate(cells.text(names[:FIRST_CELLS]).to_pylist()):
        if name and np.isnan(batch.area_ha[row]):
            groups.setdefault((name, False), {})[row] = ""
            if parts := _SUFFIXED.fullmatch(name[-100:]):
                groups.setdefault((parts[1], True), {})[row] = parts[2].lstrip("0").lower()
    series = [
        stem for (stem, is_stem), ends in groups.items() if is_stem and len(ends) > 2 and {"1", "a"} & {*ends.values()}
    ]
    for (stem, is_stem), ends in groups.items():
        # P1, P2 and P3 are three plots, but a series that starts again for each stem counts corners.
        counts_corners = len(series) > 1 or any(map(str.isdigit, stem)) or phrases("vertex").found_in(stem)
        is_named = all(end in phrases("compass") for end in ends.values()) or (stem in series and counts_corners)
        if len(ends) > 2 and (is_named or not is_stem):
            points = xy[:, list(ends)]
            if np.ptp(points, axis=1).max() < (_NEAR_METRES if np.abs(points).max() > 360 else _NEAR_DEGREES):
                return True
    return False


def join_corners(batch: Features, xy: np.ndarray, labels: pa.Array | None) -> Features:
    """One feature for each plot of three or more points. `labels` number them; without it, the outline must close."""
    numbers = np.full(len(batch), np.nan)
    if labels is not None:
        numbers = cells.numbers(pc.replace_substring_regex(cells.text(labels), r"^(?:.*\D)?(\d+)[^\pL\d]*$", r"\1"))
    plots, is_point = plot_numbers(batch), (wkb.kinds(batch.wkb) == wkb.POINT) | (wkb.layout(batch.wkb)[2] == 0)
    order = np.argsort(plots, kind="stable")
    shapes, kept = batch.wkb.to_pylist(), []
    for rows in np.split(order, np.flatnonzero(np.diff(plots[order])) + 1):
        rings = _rings(rows, numbers[rows])
        for parts in [rings] if "plot_id" in batch.text else [[ring] for ring in rings]:
            members = np.concatenate(parts)
            first, closed = int(members.min()), (xy[:, members[0]] == xy[:, members[-1]]).all()
            if min(map(len, parts)) < 3 or not is_point[members].all() or (labels is None and not closed):
                kept += members.tolist()
                continue
            kept.append(first)
            if np.isnan(xy[:, members]).any() or batch.faults.keys() & members.tolist():
                batch.faults[first] = next(
                    (batch.faults[at] for at in members.tolist() if at in batch.faults), _BAD_CORNER
                )
            else:
                outline = shapely.MultiPolygon([shapely.Polygon(xy[:, ring].T) for ring in parts])
                # Corners that are only named, as NW and SE are, need not be in their order. Nor need those of a
                # rectangle that are numbered row by row.
                is_convex = shapely.get_num_coordinates(outline.convex_hull) > len(members)
                unordered = labels is not None and not outline.is_valid and len(parts) == 1
                unordered = unordered and (is_convex or np.isnan(numbers[members]).any())
                shapes[first] = (outline.convex_hull if unordered and outline.convex_hull.area else outline).wkb
                batch.notes[first] = _UNORDERED if unordered else _JOINED
    batch.wkb = pa.array(shapes, pa.large_binary())
    return batch.take(np.sort(kept))


def _rings(rows: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    """A plot's rows in the order of their numbers. Where the numbers start again, so does another ring."""
    if np.isnan(numbers).any() or numbers.min() == numbers.max():
        return [rows]
    if len(np.unique(numbers)) == len(numbers):
        return [rows[np.argsort(numbers)]]
    # A ring may end with its first corner again, which is no new start.
    starts = (np.diff(numbers) <= 0) & (np.diff(numbers[1:], append=-np.inf) > 0)
    return np.split(rows, np.flatnonzero(starts) + 1)
