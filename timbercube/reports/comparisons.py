"""A likelihood ratio between two origins, in words that a court can follow."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.constants import REGION_COVER
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import reasons
from timbercube.reports.phrases import either, named, percentage, phrase, rounded

# Wood fits an origin if its best cell there has a p-value above this.
FITS_ABOVE = 0.05
# A ratio under 2 favours neither side. One of 10 is strong enough to show that a shipment's samples disagree.
TELLING, STRONG = np.log10(2), 1


@dataclass(frozen=True)
class Figures:
    """Each row's figures, NaN where it has none. `cap` is the strongest `log10_ratio` that the reference supports."""

    log10_ratio: np.ndarray
    misleading: np.ndarray
    p_value_a: np.ndarray
    p_value_b: np.ndarray
    covered_a: np.ndarray
    covered_b: np.ndarray
    cap: np.ndarray

    @property
    def fits_neither(self) -> np.ndarray:
        return (self.p_value_a <= FITS_ABOVE) & (self.p_value_b <= FITS_ABOVE)


def verdict_columns(names: tuple[str, str], found: Figures) -> dict[str, pa.Array]:
    """`favours` and `fits` name A or B, or say "neither" or "both". They are empty for a row with no ratio."""
    ratio, none = found.log10_ratio, np.isnan(found.log10_ratio)
    favours = np.select([none, found.fits_neither, ratio >= TELLING, ratio <= -TELLING], [-1, 0, 1, 2], 0)
    fits = np.where(none, -1, (found.p_value_a > FITS_ABOVE) + 2 * (found.p_value_b > FITS_ABOVE))
    return {"favours": named(["neither", *names], favours), "fits": named(["neither", *names, "both"], fits)}


def of_ratios(names: tuple[str, str], found: Figures) -> Remarks:
    remarks, strength, (a, b) = Remarks(), np.abs(found.log10_ratio), names
    remarks.add(
        np.flatnonzero(found.fits_neither),
        f"It fits neither {a} nor {b}, as far as they are mapped, so the ratio does not show that it is from either.",
    )
    remarks.add(np.flatnonzero(strength < TELLING), f"Its chemistry is about as likely for {a} as for {b}.")
    rows = np.flatnonzero(strength >= TELLING)
    favoured, other = (either(found.log10_ratio[rows] > 0, *pair) for pair in ((a, b), (b, a)))
    capped = strength[rows] >= found.cap[rows] - 1e-4
    limit = either(capped, ", which is the most that this reference can support")
    times = rounded(10 ** strength[rows], 2)
    remarks.add(
        rows, phrase("Its chemistry is ", times, " times as likely for ", favoured, " as for ", other, limit, ".")
    )
    how_often = rounded(100 * found.misleading[rows], 2)
    remarks.add(rows, phrase("On held-out sites, ", how_often, "% of samples favoured the wrong side this strongly."))
    for name, covered in ((a, found.covered_a), (b, found.covered_b)):
        part = np.flatnonzero((covered < REGION_COVER) & ~np.isnan(strength))
        share = either(covered[part] < 0.01, "under 1%", percentage(covered[part]))
        remarks.add(part, phrase("Only ", share, f" of {name} is mapped, and the ratio says nothing of the rest."))
    lesser = either(found.covered_a <= found.covered_b, a, b)
    unmapped = np.flatnonzero(np.isnan(strength) & ~np.isnan(found.covered_a))
    remarks.add(unmapped, phrase("None of ", lesser.take(unmapped), " is mapped for this genus, so there is no ratio."))
    return remarks


def of_mixtures(remarks: Remarks, most_for_a: np.ndarray, most_for_b: np.ndarray) -> None:
    remarks.add(
        np.flatnonzero((most_for_a >= STRONG) & (most_for_b >= STRONG)),
        "Its samples point strongly to both sides, so it may be a mixture. Read the samples' own ratios.",
    )


def of_unsampled(remarks: Remarks, samples: np.ndarray) -> None:
    remarks.add(np.flatnonzero(samples == 0), "The manifest lists it, but no lab sheet has a sample of it.")


def of_data(rows: pa.Table, used: np.ndarray, measured: np.ndarray, doubted: np.ndarray) -> pa.Array:
    """What was wrong with each sample or was left out of it."""
    remarks, some = Remarks(), np.flatnonzero(doubted)
    reasons.of_data(remarks, rows, used, measured - doubted)
    why = " of its values are left out, since they may be on another scale than the reference's."
    remarks.add(some, phrase(doubted[some], why))
    return remarks.column(len(rows))
