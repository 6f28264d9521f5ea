"""The rules of doubt about one sample's values: slipped units, decimal points and factors, and detection limits."""

from collections.abc import Sequence

import numpy as np

from timbercube.cube.transform import Transform
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.model import GenusModel
from timbercube.inference.origin.fit.panel import Panel, Panels
from timbercube.inference.origin.lab_values.plausibility import implausible
from timbercube.inference.origin.testing.claims import Claims, Findings

# When this share of a sample's elements is implausible, the sheet is in other units and the rest are wrong too.
SLIPS_OF_A_SHEET = 0.75
# A sample with a p-value above this and alpha adds next to nothing to any rejection, so it is not searched for a slip.
NO_NEED_OF_A_SLIP = 0.35
# A slip is suspected when undoing it makes the sample this many times as likely, wherever the wood grew.
SLIP_ODDS = 30
# A value this many powers of ten off is nearer to ten times what is expected than to that itself.
NEARER_TENFOLD = 0.5
# Only a value this many standard deviations from what its likeliest place expects is tried with the point moved.
SLIP_STRAYS = 1.5
# A factor on all elements is tried where there are this many, and on average they are this many times off.
FEWEST_FOR_A_FACTOR, LEAST_COMMON_FACTOR = 3, 1.5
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


def suspected_slips(panels: Panels, values: np.ndarray, found: Findings, alpha: float) -> np.ndarray:
    """Over (sample, analyte), the values of each sample's likeliest slip: a decimal point, or a dilution factor.

    Such values can stay within the elements' wide natural ranges, but seldom suit the sample's other analytes. Only
    samples that fit their claims poorly are searched. Beyond that the claim plays no part, so a false one does not make
    a slip any likelier.
    """
    model, slipped = panels.model, np.zeros(values.shape, bool)
    searched = np.flatnonzero(found.p_value <= max(alpha, NO_NEED_OF_A_SLIP))
    values, anchor, level = values[searched], found.best_anchor[searched], found.level[searched]
    with np.errstate(invalid="ignore", divide="ignore"):
        expected = model.transform.inverse(model.fit.anchors.mean).astype(np.float32)[anchor]
        decades = np.where(model.transform.logged.astype(bool), np.log10(values / expected), np.nan)
    tried = _moved_points(model, values, anchor, decades), _common_factors(decades), _diluted_apart(decades)
    rows, powers = map(np.concatenate, zip(*tried, strict=True))
    given, undone = values[rows], values[rows] / 10**powers
    # A slip is a step on the log scale, so densities are compared on that scale.
    stretch = np.nan_to_num(_log_slope(model.transform, undone) - _log_slope(model.transform, given))
    log_odds = np.full(len(rows), -np.inf)
    for panel, mine in panels.split(given):
        own_stretch = stretch[mine][:, panel.columns].sum(axis=1)
        log_odds[mine] = _log_odds(panel, undone[mine], own_stretch, level[rows[mine]])
    likeliest = np.lexsort([-log_odds, rows])
    likeliest = likeliest[(np.diff(rows[likeliest], prepend=-1) > 0) & (log_odds[likeliest] > np.log(SLIP_ODDS))]
    slipped[searched[rows[likeliest]]] = powers[likeliest] != 0
    return slipped


# A row for each slip worth trying: its sample, and for each analyte the power of ten by which the value would be off.
_Slips = tuple[np.ndarray, np.ndarray]


def _moved_points(model: GenusModel, values: np.ndarray, anchor: np.ndarray, decades: np.ndarray) -> _Slips:
    """Of elements that lie many `decades` from what their sample's likeliest `anchor` expects."""
    rows, columns = np.nonzero(np.abs(decades) > NEARER_TENFOLD)
    at, anchors = (anchor[rows], columns), model.fit.anchors
    modelled = model.transform.forward(values[rows])[np.arange(len(rows)), columns]
    strays = np.abs(modelled - anchors.mean[at]) / anchors.sd[at]
    rows, columns = rows[strays > SLIP_STRAYS], columns[strays > SLIP_STRAYS]
    # A slip draws the likeliest anchor toward it, so the powers on both sides of the apparent one are tried.
    size, sign = np.abs(decades[rows, columns]), np.sign(decades[rows, columns])
    power = np.concatenate([np.floor(size) * sign, np.ceil(size) * sign])
    powers = np.eye(values.shape[1], dtype=np.float32)[np.tile(columns, 2)] * power[:, None]
    return np.tile(rows, 2)[power != 0], powers[power != 0]


def _common_factors(decades: np.ndarray) -> _Slips:
    """Of samples whose elements are all off one way, as after a wrong dilution factor or sample mass."""
    is_element = ~np.isnan(decades)
    count = is_element.sum(axis=1)
    apparent = np.nansum(decades, axis=1) / np.maximum(count, 1)
    rows = np.flatnonzero((np.abs(apparent) > np.log10(LEAST_COMMON_FACTOR)) & (count >= FEWEST_FOR_A_FACTOR))
    # Here too the likeliest anchor hides a part of the slip.
    tried = [apparent[rows] + np.sign(apparent[rows]) * np.log10(hidden) for hidden in (1, 2, 4)]
    rows = np.tile(rows, len(tried))
    return rows, (np.concatenate(tried)[:, None] * is_element[rows]).astype(np.float32)


def _diluted_apart(decades: np.ndarray) -> _Slips:
    """Of samples with several elements about ten times off one way. A lab dilutes the abundant ones separately."""
    powers = np.concatenate([1.0 * (decades > NEARER_TENFOLD), -1.0 * (decades < -NEARER_TENFOLD)], dtype=np.float32)
    several = np.count_nonzero(powers, axis=1) > 1
    return np.tile(np.arange(len(decades)), 2)[several], powers[several]


def _log_odds(panel: Panel, moved: np.ndarray, stretch: np.ndarray, level: np.ndarray) -> np.ndarray:
    some = np.array_split(panel.modelled(moved), -(-len(moved) // 1024))
    moved_level = np.concatenate([panel.evidence.baseline(each).level for each in some])
    return (moved_level - level) / panel.likelihood.sharpness + stretch


def _log_slope(transform: Transform, values: np.ndarray) -> np.ndarray:
    """The log of the modelled scale's slope against the log of each value, up to a constant."""
    values = values.astype(np.float64)
    return np.log(np.abs(transform.forward(values * 1.01) - transform.forward(values)) + 1e-300)
