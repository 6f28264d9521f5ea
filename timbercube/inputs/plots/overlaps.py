"""Ground that two files both declare, which may be one plot laundering another's wood."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

# Neighbours surveyed apart share slivers along their boundary.
MIN_OVERLAP_SHARE = 0.05
# Two exports of one plot differ by their rounding.
MIN_REPEAT_SHARE = 0.98
# Plots heaped on one spot make the square of their number in pairs, so the search stops after these.
_PAIRS, _PAIRS_PER_PLOT = 200_000, 20
_PLOTS_AT_ONCE = 64
_NOT_COMPARED = "Too many plots lie on top of one another to compare this one with all the other files."


def overlap_remarks(plots: pa.Table) -> list[str]:
    """For each of `stream_plots`'s rows, a sentence on the plot of another file that it overlaps most, or ""."""
    remarks = [""] * len(plots)
    usable = pc.and_(pc.equal(plots["kind"], "plot"), pc.is_valid(plots["geometry"]))
    rows = np.flatnonzero(usable.to_numpy(zero_copy_only=False))
    file_of = plots["file"].take(rows).combine_chunks().dictionary_encode().indices.to_numpy()
    if not file_of.any():
        return remarks
    shapes = shapely.from_wkb(plots["geometry"].take(rows).to_numpy())
    first, second, searched = _close_pairs(shapes, file_of)
    for row in rows[searched:].tolist():
        remarks[row] = _NOT_COMPARED
    shared, areas = shapely.area(shapely.intersection(shapes[first], shapes[second])), shapely.area(shapes)
    real = shared >= MIN_OVERLAP_SHARE * np.minimum(areas[first], areas[second])
    # Each pair speaks to both of its plots. The closest match comes last, and so stays.
    own, other = np.append(first[real], second[real]), np.append(second[real], first[real])
    shared = np.tile(shared[real], 2)
    alike, counts = shared / np.maximum(areas[own], areas[other]), np.bincount(own)
    best = {own[pair]: pair for pair in np.argsort(alike, kind="stable").tolist()}
    for plot, pair in best.items():
        row = int(rows[other[pair]])
        name = f"plot {plots['plot_id'][row]} of {plots['file'][row]}"
        share = max(shared[pair] / areas[plot], 0.01)
        remark = f"It repeats {name}" if alike[pair] >= MIN_REPEAT_SHARE else f"{share:.0%} of it overlaps {name}"
        more = f", and shares ground with {counts[plot] - 1:,} more" if counts[plot] > 1 else ""
        remarks[rows[plot]] = f"{remark}{more}."
    return remarks


def _close_pairs(shapes: np.ndarray, file_of: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The pairs from different files whose bounds meet, and how many of the plots have had all theirs found."""
    tree, allowed = shapely.STRtree(shapes), _PAIRS + _PAIRS_PER_PLOT * len(shapes)
    pairs, searched = [np.zeros((2, 0), int)], 0
    while searched < len(shapes):
        found = tree.query(shapes[searched : searched + _PLOTS_AT_ONCE]) + np.array([[searched], [0]])
        if (allowed := allowed - found.shape[1]) < 0:
            break
        pairs.append(found[:, file_of[found[0]] < file_of[found[1]]])
        searched += _PLOTS_AT_ONCE
    first, second = np.concatenate(pairs, axis=1)
    return first, second, searched
