"""Find a sample's gross errors: values that were mistyped or swapped, or a wrong dilution.

An error is assumed where it makes the sample likelier wherever the wood grew, after allowing for how rare errors are.
So a false claim does not make one any likelier.
"""

import numpy as np

from timbercube.cube.transform import Transform
from timbercube.inference.origin.constants import GROSS_CHANCE, MOST_SET_ASIDE, WIDE_DOF
from timbercube.inference.origin.fit.evidence import relative
from timbercube.inference.origin.fit.likelihood import Surface, log_centre
from timbercube.inference.origin.fit.panel import Panel

# No search is spent on a value that is hardly likelier as an error, or on a smaller factor. Both are in logs.
_LEAST_GAIN, _LEAST_LOG_FACTOR = 1, 0.5
# The search for a factor, in logs, around the mean ratio of the elements to what is expected.
_STEPS = np.linspace(-0.6, 0.6, 5, dtype=np.float32)


def set_aside(panel: Panel, values: np.ndarray, trusted: np.ndarray, claimed: Surface) -> np.ndarray:
    """Over (sample, analyte), the values that are likelier to be drawn from a wide spread than to be the wood's own.

    `values` are in the lab's units, and only `trusted` ones can be set aside. The values tried are the most surprising
    one at the sample's `claimed` cell, and then that one with the next. Most of a sample always remains.
    """
    modelled, size = panel.modelled(values), panel.used(values)
    log_wide = np.where(trusted, _log_wide(panel.model.transform, values), np.nan)[:, panel.columns]
    rows, without, errors = np.arange(len(values)), modelled.copy(), np.zeros(modelled.shape, bool)
    # For the values taken out so far: their log density as errors, and the log odds of that at the claim.
    as_errors, at_the_claim, best_odds = np.zeros((3, len(values)))
    for count in range(1, MOST_SET_ASIDE + 1):
        gains = np.nan_to_num(log_wide[rows] + panel.likelihood.surprises(without[rows], claimed[rows]), nan=-np.inf)
        goes_on = (gains.max(axis=1) > _LEAST_GAIN) & (size[rows] > 2 * count)
        rows, worst = rows[goes_on], gains[goes_on].argmax(axis=1)
        without[rows, worst] = np.nan
        as_errors[rows] += np.log(GROSS_CHANCE) + log_wide[rows, worst]
        at_the_claim[rows] += np.log(GROSS_CHANCE) + gains[goes_on].max(axis=1)
        if (tried := rows[at_the_claim[rows] > 0]).size:
            odds = as_errors[tried] + _on_the_map(panel, without[tried]) - _on_the_map(panel, modelled[tried])
            better = tried[odds > best_odds[tried]]
            errors[better], best_odds[tried] = np.isnan(without[better]), np.maximum(odds, best_odds[tried])
    found = np.zeros(values.shape, bool)
    found[:, panel.columns] = errors & ~np.isnan(modelled)
    return found


def dilution(panel: Panel, values: np.ndarray, trusted: np.ndarray, claimed: Surface) -> np.ndarray:
    """Over (sample, analyte), the factor by which a wrong dilution has raised each value, or 1.

    All elements may be off by one factor. Or several may be off tenfold, since labs dilute the abundant ones apart. The
    one tried is that which suits the sample's `claimed` cell best. The other arguments are as above.
    """
    elements, off = _elements_off(panel.model.transform, values, trusted, claimed)
    common, tenfold = off.sum(axis=1) / np.maximum(elements.sum(axis=1), 1), np.log(np.float32(10))
    rows = np.flatnonzero((elements.sum(axis=1) > MOST_SET_ASIDE) & (np.abs(common) > _LEAST_LOG_FACTOR))
    tried = [(rows, elements[rows] * (common[rows, None] + step)) for step in _STEPS]
    for sign in (1, -1):
        rows = np.flatnonzero((is_off := sign * off > tenfold / 2).sum(axis=1) > 1)
        tried.append((rows, is_off[rows] * sign * tenfold))
    return _likelier_factors(panel, values, claimed, *map(np.concatenate, zip(*tried, strict=True)))


def swap(panel: Panel, values: np.ndarray, trusted: np.ndarray, claimed: Surface) -> np.ndarray:
    """As `dilution`, for two elements that have changed places.

    The pair tried is the element that is farthest from what the claim expects, and the one that suits its place best.
    """
    transform, each = panel.model.transform, np.arange(len(values))
    elements, off = _elements_off(transform, values, trusted, claimed)
    scatter = claimed.sd * (transform.scale * transform.power_scale).astype(np.float32)
    worst = each, np.abs(off / scatter).argmax(axis=1)
    # By how much each element is too high, in logs, if it has changed places with the worst.
    step = np.log(values / values[worst][:, None], where=elements & elements[worst][:, None], out=np.zeros_like(off))
    gains = (off**2 - (off - step) ** 2) / scatter**2
    gains += (off[worst][:, None] ** 2 - (off[worst][:, None] + step) ** 2) / scatter[worst][:, None] ** 2
    other, log_factors = (each, gains.argmax(axis=1)), np.zeros_like(off)
    log_factors[other], log_factors[worst] = step[other], -step[other]
    rows = np.flatnonzero(np.log(GROSS_CHANCE) + gains[other] / 2 > 0)
    return _likelier_factors(panel, values, claimed, rows, log_factors[rows])


def _elements_off(
    transform: Transform, values: np.ndarray, trusted: np.ndarray, claimed: Surface
) -> tuple[np.ndarray, np.ndarray]:
    """The trusted elements, and the log of their ratio to what the claim expects. That is 0 for other values."""
    elements = transform.logged.astype(bool) & ~np.isnan(values) & trusted
    return elements, np.log(values / transform.inverse(claimed.mean), where=elements, out=np.zeros_like(values))


def _likelier_factors(
    panel: Panel, values: np.ndarray, claimed: Surface, rows: np.ndarray, log_factors: np.ndarray
) -> np.ndarray:
    """Of the factors tried for each of the `rows`, those that suit its claim best, if they are likelier than none."""
    transform, found = panel.model.transform, np.ones(values.shape, np.float32)
    if not len(rows):
        return found
    factors = np.exp(log_factors, dtype=np.float32)
    undone = panel.modelled(values[rows] / factors)
    # A factor is a step on the log scale, so the densities are compared on that scale.
    slopes = transform.log_slope(values[rows] / factors) - transform.log_slope(values[rows])
    stretch = np.nansum(slopes[:, panel.columns], axis=1)
    fits = panel.likelihood.paired(undone, claimed[rows]) / panel.likelihood.sharpness + stretch
    best = np.lexsort([-fits, rows])
    best = best[np.diff(rows[best], prepend=-1) > 0]
    gain = _on_the_map(panel, undone[best]) + stretch[best] - _on_the_map(panel, panel.modelled(values[rows[best]]))
    best = best[np.log(GROSS_CHANCE) + gain > 0]
    found[rows[best]] = factors[best]
    return found


def _on_the_map(panel: Panel, modelled: np.ndarray) -> np.ndarray:
    """The log of each sample's average likelihood over the anchors, not sharpened."""
    density = panel.evidence.anchors(modelled)
    density /= panel.likelihood.sharpness
    top = density.max(axis=1)
    return top + np.log(relative(density, top) @ panel.evidence.weight)


def _log_wide(transform: Transform, values: np.ndarray) -> np.ndarray:
    """The log density of a wrong value, on the modelled scale: a t around the reference's mean.

    Its squared scale is the reference's variance plus 1 for an element's log, and twice the variance for an isotope.
    """
    squared_scale = 1 + np.where(transform.logged, transform.scale**-2, 1).astype(np.float32)
    fall = (WIDE_DOF + 1) / 2 * np.log(WIDE_DOF + transform.standardised(values) ** 2 / squared_scale)
    return log_centre(WIDE_DOF, 1) - np.log(squared_scale) / 2 - fall - transform.log_slope(values)
