"""Leave out values that no wood comes near, and allow for the uncertainty that a lab states."""

import numpy as np

from timbercube.inference.origin.constants import (
    MOST_SET_ASIDE,
    NEGLIGIBLE_UNCERTAINTY,
    USELESS_UNCERTAINTY,
    WIDE_UNCERTAINTY,
)
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.model import GenusModel
from timbercube.inference.origin.lab_values.plausibility import implausible


def leave_out_odd(measured: Measurements, model: GenusModel) -> np.ndarray:
    """Blank the implausible values and mark them `odd`. Returns what they were, with NaN for all other values.

    A limit far out on its own side, as in "<5000", is merely of no use. Where most of a sample's elements are
    implausible, its sheet is in other units, and the rest are left out too.
    """
    values, plausible, elements = measured.values, model.plausible.astype(np.float32), model.transform.logged == 1
    measured.odd[:] = implausible(values, plausible) & (np.where(values > plausible[1], -1, 1) != measured.censored)
    were, rows = np.where(measured.odd, values, np.nan), np.flatnonzero(measured.odd.any(axis=1))
    odd, given = ((marks & elements).sum(axis=1) for marks in (measured.odd[rows], ~np.isnan(values[rows])))
    values[measured.odd] = np.nan
    values[np.ix_(rows[odd > np.maximum(MOST_SET_ASIDE, given / 2)], elements)] = np.nan
    return were


def allow_for_uncertainty(measured: Measurements, stated: np.ndarray, model: GenusModel) -> None:
    """`stated` is each value's standard deviation: in natural logs for an element, else in its own unit.

    It is compared with the scatter of trees, given their other analytes. Each set of errors needs a calibration of its
    own, so a sample gets one ratio for its elements and one for its isotopes: the root mean square, rounded up to a
    power of √2. A value is left out instead if it is useless, or wide and over twice as uncertain as its kind.
    """
    fit, transform = model.fit, model.transform
    given_others = np.diagonal(np.linalg.inv(fit.scatter.mean(axis=0))) ** -0.5
    scatter = np.median(fit.anchors.sd, axis=0) * given_others * transform.scale * transform.power_scale
    ratios = np.where(np.isnan(measured.values), np.nan, stated / scatter)
    for kind in (transform.logged == 0, transform.logged == 1):
        rows = np.flatnonzero((ratios[:, kind] > NEGLIGIBLE_UNCERTAINTY).any(axis=1))
        if not len(rows):
            continue
        cells, ratio = np.ix_(rows, kind), ratios[np.ix_(rows, kind)]
        wide = ratio > np.clip(2 * np.nanmedian(ratio, axis=1, keepdims=True), WIDE_UNCERTAINTY, USELESS_UNCERTAINTY)
        common = np.sqrt(np.ma.masked_where(wide | np.isnan(ratio), ratio**2).mean(axis=1, keepdims=True).filled(0))
        counts = common > NEGLIGIBLE_UNCERTAINTY
        rounded = counts * 2 ** (np.ceil(2 * np.log2(np.maximum(common, NEGLIGIBLE_UNCERTAINTY))) / 2)
        measured.noise[cells] = np.hypot(measured.noise[cells], rounded * scatter[kind])
        measured.uncertain[cells] = wide | (counts & (ratio > 0))
        measured.written[cells] = np.where(wide, measured.values[cells], measured.written[cells])
        measured.values[cells] = np.where(wide, np.nan, measured.values[cells])
