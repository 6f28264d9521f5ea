"""The rules of doubt about one sample's values: slipped units, slipped decimal points and detection limits."""

from collections.abc import Sequence

import numpy as np

from timbercube.cube.transform import Transform
from timbercube.inference.origin.claims import Claims, Findings
from timbercube.inference.origin.measurements import Measurements
from timbercube.inference.origin.model import GenusModel
from timbercube.inference.origin.panel import Panel, Panels
from timbercube.inference.origin.plausibility import implausible

# When this share of a sample's elements is implausible, the sheet is in other units and the rest are wrong too.
SLIPS_OF_A_SHEET = 0.75
# A decimal point is in doubt when moving it makes the sample this many times as likely, wherever the wood grew.
SLIP_ODDS = 30
# Only a value this many standard deviations from what its likeliest place expects is tried with the point moved.
SLIP_STRAYS = 1.5
# A limit contradicts a claim when every claimed cell expects a value this many standard deviations on its wrong side.
LIMIT_CONTRADICTS = 2
# With its limits read as half of them, a sample passes clearly if its p-value is above this and alpha.
CLEAR_PASS = 0.1
# A sample is flagged when its limits hold this share of the information on place, or its blanks this larger one.
THINNED_BY_LIMITS = 0.25
MOSTLY_BLANK = 0.5


def slipped_units(values: np.ndarray, model: GenusModel) -> tuple[np.ndarray, np.ndarray]:
    """Over (sample, analyte): the values that no wood comes near, and all that must be left out because of them."""
    slips, elements = implausible(values, model.plausible.astype(np.float32)), model.transform.logged.astype(bool)
    unusable, rows = slips.copy(), np.flatnonzero(slips.any(axis=1))
    slipped, measured = ((marks & elements).sum(axis=1) for marks in (slips[rows], ~np.isnan(values[rows])))
    unusable[rows[slipped >= np.maximum(2, SLIPS_OF_A_SHEET * measured)]] |= elements
    return slips, unusable


def mostly_blank(values: np.ndarray, explained: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The samples that lack the analytes that say most about place, and the most telling one that each lacks.

    `explained` is the share of each analyte's variance that place explains.
    """
    telling, blank = -np.log1p(-np.minimum(explained, 0.99)), np.isnan(values)
    rows = np.flatnonzero((blank @ telling > MOSTLY_BLANK * telling.sum()) & ~blank.all(axis=1))
    return rows, (blank[rows] * telling).argmax(axis=1)


def contradicted_limits(measured: Measurements, claims: Claims, transform: Transform) -> np.ndarray:
    """Over (sample, analyte), the limits that the whole claim contradicts. Only those are tested, as values.

    Of all that such a limit allows, the limit itself is the value most favourable to the claim.
    """
    contradicted, surface = np.zeros(measured.values.shape, bool), claims.cells.surface
    rows = np.flatnonzero(measured.censored.any(axis=1))
    if not len(rows):
        return contradicted
    used, claim = np.unique(claims.of_sample[rows], return_inverse=True)
    cells = claims.footprints[0].take(used).through(claims.plot_cells)
    limits = transform.forward(np.where(measured.censored[rows] != 0, measured.limits[rows], np.nan))
    for column in np.flatnonzero(measured.censored.any(axis=0)):
        mean, margin = surface.mean[cells.values, column], LIMIT_CONTRADICTS * surface.sd[cells.values, column]
        lowest = cells.reduce(np.minimum, mean - margin, np.nan)[claim]
        highest = cells.reduce(np.maximum, mean + margin, np.nan)[claim]
        is_below, limit = measured.censored[rows, column] < 0, limits[:, column]
        contradicted[rows, column] = np.where(is_below, limit < lowest, limit > highest)
    return contradicted


def with_decimals_moved(panels: Panels, values: np.ndarray, found: Findings) -> np.ndarray:
    """The values, with at most one element of each sample put right that is probably off by a power of ten.

    Such a value can stay within an element's wide natural range, but seldom suits the sample's other analytes. The
    claim plays no part, so a false claim does not make a slip any likelier.
    """
    transform = panels.model.transform
    rows, columns, powers = _possible_slips(panels.model, values, found.best_anchor)
    each, given, moved = np.arange(len(rows)), values[rows], values[rows]
    moved[each, columns] /= 10**powers
    # A slip is a step on the log scale, so densities are compared on that scale.
    stretch = (_log_slope(transform, moved) - _log_slope(transform, given))[each, columns]
    log_odds = np.full(len(rows), -np.inf)
    for panel, mine in panels.split(given):
        mine = mine[np.isin(columns[mine], panel.columns)]
        if len(mine):
            log_odds[mine] = _log_odds(panel, moved[mine], stretch[mine], found.level[rows[mine]])
    likeliest = np.lexsort([-log_odds, rows])
    likeliest = likeliest[(np.diff(rows[likeliest], prepend=-1) > 0) & (log_odds[likeliest] > np.log(SLIP_ODDS))]
    result = values.copy()
    result[rows[likeliest]] = moved[likeliest]
    return result


def _possible_slips(model: GenusModel, values: np.ndarray, anchor: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows, columns and powers of ten of elements that lie far from what each sample's likeliest anchor expects."""
    transform, anchors = model.transform, model.fit.anchors
    with np.errstate(invalid="ignore", divide="ignore"):
        decades = np.log10(values / transform.inverse(anchors.mean).astype(np.float32)[anchor])
    rows, columns = np.nonzero((np.abs(decades) > 0.5) & transform.logged.astype(bool) & (anchor >= 0)[:, None])
    at = anchor[rows], columns
    strays = np.abs(transform.forward(values[rows])[np.arange(len(rows)), columns] - anchors.mean[at]) / anchors.sd[at]
    rows, columns = rows[strays > SLIP_STRAYS], columns[strays > SLIP_STRAYS]
    # A slip draws the likeliest anchor toward it, so the powers on both sides of the apparent one are tried.
    size, sign = np.abs(decades[rows, columns]), np.sign(decades[rows, columns])
    powers = np.concatenate([np.floor(size) * sign, np.ceil(size) * sign])
    return tuple(each[powers != 0] for each in (np.tile(rows, 2), np.tile(columns, 2), powers))


def _log_odds(panel: Panel, moved: np.ndarray, stretch: np.ndarray, level: np.ndarray) -> np.ndarray:
    some = np.array_split(panel.modelled(moved), -(-len(moved) // 1024))
    moved_level = np.concatenate([panel.evidence.baseline(each).level for each in some])
    return (moved_level - level) / panel.likelihood.sharpness + stretch


def _log_slope(transform: Transform, values: np.ndarray) -> np.ndarray:
    """The log of the modelled scale's slope against the log of each value, up to a constant."""
    values = values.astype(np.float64)
    return np.log(np.abs(transform.forward(values * 1.01) - transform.forward(values)) + 1e-300)
