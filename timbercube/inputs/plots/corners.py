"""Outlines from tables that give each corner a row of its own."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.inputs import cells
from timbercube.inputs.plots import wkb
from timbercube.inputs.plots.features import Features
from timbercube.inputs.tables import Sheet, Wanted
from timbercube.inputs.tables.sheet import FIRST_CELLS
from timbercube.inputs.vocabulary import key_of, phrases

_JOINED = "Its rows were read as the corners of its outline."
_UNORDERED = "Its rows were read as corners in no known order, and all the ground between them was kept."
_BAD_CORNER = "One of its corners has no coordinates. Give them all."
_UNNUMBERED = (
    "Several points share an id, or the start of one. If they are the corners of one outline, give them one plot_id, "
    "and number them in a column named corner."
)
# The last number or the last letters of an id such as K1-2 or K1_NW, and what comes before.
_SUFFIXED = re.compile(r"(.*?)[\W_]*(\d+|(?<![^\W\d_])[^\W\d_]{1,2})")
# The corners of one plot lie within this many degrees, or metres where they are projected.
_NEAR_DEGREES, _NEAR_METRES = 0.2, 20_000
# Points such as may as well be three plots, unless they are this much nearer.
_MUCH_NEARER = 20


def plot_numbers(batch: Features) -> np.ndarray:
    """A number for each row, which those of one plot share. A row with no id continues the plot above it."""
    names = batch.text.get("plot_id", batch.text_of("alias"))
    shipments = batch.text_of("shipment_id")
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


def numbers_column(sheet: Sheet, batch: Features, named: int | None, wanted: Wanted) -> int | None:
    """The column that numbers each plot's corners. `named` is the one whose header says so, if there is one."""
    if named is None:
        candidates = [at for at, header in enumerate(sheet.headers) if key_of(header) in ("no", "nr", "number")]
    elif "plot_id" in batch.text or phrases("vertex").found_in(wanted.meaning(sheet.headers[named])):
        return named
    else:
        # Without ids, "Point 1, 2, 3" may as well be three plots.
        candidates = [named]
    # Numbers that start again count corners.
    return next((at for at in candidates if len(sheet.columns[at].unique()) < len(sheet)), None)


def remark_on_points(sheet: Sheet, batch: Features, xy: np.ndarray, wanted: Wanted) -> str:
    """What to say if rows that stay points may have been meant as corners, and otherwise ""."""
    names = [sheet.columns[at] for at, each in enumerate(sheet.headers) if wanted.role(each) in ("plot_id", "corner")]
    is_doubted = any(_may_be_corners(column, batch, xy) for column in [*names, batch.text_of("plot_id")])
    return f"{sheet.name}: {_UNNUMBERED}" if is_doubted else ""


def _may_be_corners(names: pa.Array, batch: Features, xy: np.ndarray) -> bool:
    """Whether three or more nearby points with no area share a name, or have names such as K1-1, K1-2 and K1-3."""
    same_name, same_stem = defaultdict[str, list[int]](list), defaultdict[str, dict[int, str]](dict)
    for row, name in enumerate(cells.text(names[:FIRST_CELLS]).to_pylist()):
        if name and np.isnan(batch.area_ha[row]):
            same_name[name].append(row)
            if parts := _SUFFIXED.fullmatch(name[-100:]):
                same_stem[parts[1]][row] = parts[2].lstrip("0").lower()

    def are_near(rows: Iterable[int], nearer: int = 1) -> bool:
        points = xy[:, list(rows)]
        reach = _NEAR_METRES if np.abs(points).max() > 360 else _NEAR_DEGREES
        return points.shape[1] > 2 and np.ptp(points, axis=1).max() < reach / nearer

    series = [stem for stem, ends in same_stem.items() if len(ends) > 2 and {"1", "a"} & set(ends.values())]
    for stem, ends in same_stem.items():
        # P1, P2 and P3 are three plots, but a series that starts again for each stem counts corners.
        counts_corners = len(series) > 1 or any(map(str.isdigit, stem)) or phrases("vertex").found_in(stem)
        counts_plots = not counts_corners and (key_of(stem) in ("", "p") or phrases("land").found_in(stem))
        if stem in series and not counts_plots and are_near(ends, 1 if counts_corners else _MUCH_NEARER):
            return True
        if all(end in phrases("compass") for end in ends.values()) and are_near(ends):
            return True
    return any(map(are_near, same_name.values()))


def join_corners(batch: Features, xy: np.ndarray, labels: pa.Array | None) -> Features:
    """One feature for each plot of three or more points. `labels` number them; without it, the outline must close."""
    numbers = np.full(len(batch), np.nan)
    if labels is not None:
        numbers = cells.numbers(pc.replace_substring_regex(cells.text(labels), r"^(?:.*\D)?(\d+)[^\pL\d]*$", r"\1"))
    plots, is_point = plot_numbers(batch), (wkb.kinds(batch.wkb) == wkb.POINT) | (wkb.sizes(batch.wkb) == 0)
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
            faults = list(filter(None, batch.faults[members]))
            if faults or np.isnan(xy[:, members]).any():
                batch.faults[first] = faults[0] if faults else _BAD_CORNER
                continue
            outline = shapely.MultiPolygon([shapely.Polygon(xy[:, ring].T) for ring in parts])
            is_unordered = labels is not None and _is_unordered(outline, numbers[members])
            shapes[first] = (outline.convex_hull if is_unordered and outline.convex_hull.area else outline).wkb
            batch.notes[first] = _UNORDERED if is_unordered else _JOINED
    batch.wkb = pa.array(shapes, pa.large_binary())
    return batch.take(np.sort(kept))


def _is_unordered(outline: shapely.MultiPolygon, numbers: np.ndarray) -> bool:
    """Whether a ring crosses itself because its corners are only named, as NW is, or are numbered row by row."""
    is_convex = shapely.get_num_coordinates(outline.convex_hull) > len(numbers)
    return len(outline.geoms) == 1 and not outline.is_valid and (is_convex or np.isnan(numbers).any())


def _rings(rows: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    """A plot's rows in the order of their numbers. Where the numbers start again, so does another ring."""
    if np.isnan(numbers).any() or numbers.min() == numbers.max():
        return [rows]
    if len(np.unique(numbers)) == len(numbers):
        return [rows[np.argsort(numbers)]]
    # A ring may end with its first corner again, which is no new start.
    starts = (np.diff(numbers) <= 0) & (np.diff(numbers[1:], append=-np.inf) > 0)
    return np.split(rows, np.flatnonzero(starts) + 1)
