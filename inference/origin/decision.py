"""Is this claim rejected? `screen`, `evaluate`, `explain` and `build` all ask here."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from timbercube.cube.ragged import positions_within
from timbercube.inference.origin.fit.measurements import Measurements, put_cells
from timbercube.inference.origin.fit.panel import Panels
from timbercube.inference.origin.lab_values.doubt import CLEAR_PASS, contradicted_limits, suspected_slips
from timbercube.inference.origin.testing.claims import Claims, Findings, assess
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED, verdict


@dataclass(frozen=True)
class Decision:
    """Verdicts on samples and on each of their claimed plots, with what they rest on.

    - `firm_p_value` is the p-value with doubtful values and suspected slips set aside, if that is higher. Only it may
      accuse.
    - `doubtful` marks the samples that have such values, and `held_back` those that would be rejected but for them.
    - `whole` marks the samples whose claim could be tested in full.
    - Over (sample, analyte), `values` are what was tested, and `slipped` marks those of a suspected slip.
    """

    found: Findings
    verdict: np.ndarray
    firm_p_value: np.ndarray
    doubtful: np.ndarray
    held_back: np.ndarray
    whole: np.ndarray
    values: np.ndarray
    slipped: np.ndarray
    plot_verdict: np.ndarray

    @classmethod
    def undecided(cls, values: np.ndarray, checks: int, watched: int) -> Self:
        size = len(values)
        return cls(
            found=Findings.blank(size, checks, watched),
            verdict=np.full(size, NOT_ASSESSED, np.int8),
            firm_p_value=np.full(size, np.nan),
            doubtful=np.zeros(size, bool),
            held_back=np.zeros(size, bool),
            whole=np.zeros(size, bool),
            values=values.copy(),
            slipped=np.zeros(values.shape, bool),
            plot_verdict=np.full(checks, NOT_ASSESSED, np.int8),
        )

    def put(self, rows: np.ndarray, offsets: np.ndarray, columns: np.ndarray, part: "Decision") -> None:
        """Copy in a decision on some analytes and `rows`, which rise. `offsets` says where samples' checks start."""
        checks = np.repeat(np.isin(np.arange(len(offsets) - 1), rows), np.diff(offsets))
        for (name, array), theirs in zip(self._arrays().items(), part._arrays().values(), strict=True):
            if name in ("values", "slipped"):
                put_cells(array, rows, columns, theirs)
            else:
                array[checks if name.startswith("plot_") else rows] = theirs

    def take(self, rows: np.ndarray, checks: np.ndarray) -> Self:
        arrays = {name: array[checks if name.startswith("plot_") else rows] for name, array in self._arrays().items()}
        return type(self)(Findings(*(arrays.pop(field.name) for field in fields(Findings))), **arrays)

    def _arrays(self) -> dict[str, np.ndarray]:
        return vars(self.found) | {name: array for name, array in vars(self).items() if name != "found"}


def decide(
    panels: Panels,
    measured: Measurements,
    claims: Claims,
    alpha: float,
    *,
    faulty: np.ndarray | None = None,
    watched: np.ndarray | None = None,
) -> Decision:
    """Test samples of one genus against their claims.

    A claim is rejected when all of it could be tested, none of its cells has a p-value above `alpha`, and that still
    holds with the doubtful values set aside. Each plot's verdict is the one that it would get as a claim of its own.

    `panels` are the genus's, allowing for the samples' noise. `faulty` marks samples that have a fault: they are
    tested, but not assessed. `watched` is prior mass over (anchor, watched region).
    """
    faulty = np.zeros(len(measured), bool) if faulty is None else faulty
    values = np.where(contradicted_limits(measured, claims, panels.model.transform), measured.limits, measured.values)
    found = assess(panels, values, claims, alpha, watched)

    as_bounds = found.p_value.copy()
    _read_limits_as_usual(panels, measured, values, claims, alpha, found)

    slipped = suspected_slips(panels, values, found, alpha)
    in_doubt = slipped | (measured.doubtful & ~np.isnan(values))
    has_doubt = in_doubt.any(axis=1)
    rows = np.flatnonzero(has_doubt & ~np.isnan(found.p_value))
    again = assess(panels, np.where(in_doubt[rows], np.nan, values[rows]), claims.take(rows), alpha, None)
    firm_p_value = np.fmax(as_bounds, found.p_value)
    firm_p_value[rows] = np.maximum(firm_p_value[rows], np.nan_to_num(again.p_value, nan=1))

    held_back = claims.whole & ~faulty & (found.p_value <= alpha) & (firm_p_value > alpha)
    suspect = np.repeat(faulty, np.diff(claims.check_offsets))
    checks = checks_of(claims.check_offsets, rows)
    suspect[checks] |= (found.plot_p_value[checks] <= alpha) & ~(again.plot_p_value <= alpha)
    return Decision(
        found=found,
        verdict=verdict(found.p_value, alpha, claims.whole, faulty | held_back),
        firm_p_value=firm_p_value,
        doubtful=has_doubt,
        held_back=held_back,
        whole=claims.whole,
        values=values,
        slipped=slipped,
        plot_verdict=verdict(found.plot_p_value, alpha, claims.testable_checks(), suspect),
    )


def _read_limits_as_usual(
    panels: Panels, measured: Measurements, values: np.ndarray, claims: Claims, alpha: float, found: Findings
) -> None:
    """Labs and the reference read "<x" as x/2, and ">x" as x. Put that reading's p-values in `found` where it is safe.

    It is safe where it passes clearly, or is the better one. So it never rejects, and no other figure rests on it.
    """
    unread = (measured.censored != 0) & np.isnan(values)
    rows = np.flatnonzero(unread.any(axis=1) & ~np.isnan(found.p_value))
    if not len(rows):
        return
    usual = np.where(measured.censored[rows] < 0, measured.limits[rows] / 2, measured.limits[rows])
    read = assess(panels, np.where(unread[rows], usual, values[rows]), claims.take(rows), alpha, None)
    checks, clear = checks_of(claims.check_offsets, rows), max(alpha, CLEAR_PASS)
    safe = read.p_value > np.minimum(found.p_value[rows], clear)
    for name in ("p_value", "analytes_used", "extrapolated"):
        getattr(found, name)[rows[safe]] = getattr(read, name)[safe]
    safe = read.plot_p_value > np.minimum(found.plot_p_value[checks], clear)
    found.plot_p_value[checks[safe]] = read.plot_p_value[safe]


def checks_of(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The positions of some samples' checks, given where each sample's start."""
    counts = offsets[rows + 1] - offsets[rows]
    return np.repeat(offsets[rows], counts) + positions_within(counts)


def best_of_genera(
    decision: Decision, sample: np.ndarray, offsets: np.ndarray, alpha: float
) -> tuple[Decision, np.ndarray]:
    """A sample that declares several genera is rejected only if it fails as every one of them.

    `decision` has a row for each sample and declared genus, `sample` numbers the samples, and `offsets` says where each
    row's checks start. Returns the decision on each sample, and the row that it was taken from.
    """
    fails, assessed = decision.firm_p_value <= alpha, decision.verdict != NOT_ASSESSED
    # Values that are implausible for one genus are a fault of that reading alone, and do not excuse its failing.
    standing = np.select([decision.verdict == NOT_REJECTED, ~fails, assessed], [3, 2, 1], 0)
    order = np.lexsort([np.nan_to_num(decision.found.p_value, nan=-1), standing, sample])
    chosen = order[np.diff(sample[order], append=len(sample)) > 0]
    best = decision.take(chosen, checks_of(offsets, chosen))
    np.fmax.at(best.firm_p_value, sample, decision.firm_p_value)
    merged = checks_of(np.append(0, np.cumsum(np.diff(offsets)[chosen])), sample)
    np.fmax.at(best.found.plot_p_value, merged, decision.found.plot_p_value)
    best.plot_verdict[(best.plot_verdict == REJECTED) & (best.found.plot_p_value > alpha)] = NOT_ASSESSED
    best.plot_verdict[merged[decision.plot_verdict == NOT_REJECTED]] = NOT_REJECTED
    return best, chosen
