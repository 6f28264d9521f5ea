"""Is this claim rejected? `screen`, `evaluate`, `explain` and `build` all ask here.

Every reading of a sample is tested, and the sample is rejected only if all of them fail. A sample that declares several
genera has readings as each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.panel import Panels
from timbercube.inference.origin.lab_values.readings import MISTAKES, Cause, Readings, other_readings, plain_readings
from timbercube.inference.origin.testing.claims import ClaimFigures, Claims, assess
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED

Rows = np.ndarray | slice
_FAILS, _HOLDS_BACK, _PASSES = range(3)


class HeldBack(IntEnum):
    """Why a sample that does not fit its claim is not rejected, where the cause lies in its values."""

    NO = 0
    BY_DOUBT = 1
    BY_SILENT_ANALYTES = 2
    BY_ODD_VALUE = 3


@dataclass(frozen=True)
class Tested:
    """Readings with their figures. `testable` has an entry for each reading and claimed plot, as `found.plot_*` do.

    A reading is `telling` if one of its analytes varies with place, `odd` if an implausible value was left out of it,
    and `faulty` if its row cannot be trusted at all.
    """

    readings: Readings
    found: ClaimFigures
    testable: np.ndarray
    telling: np.ndarray
    odd: np.ndarray
    faulty: np.ndarray

    @property
    def sound(self) -> np.ndarray:
        """The readings that a rejection may rest on."""
        return ~self.faulty & ~self.odd

    @classmethod
    def untested(cls, samples: np.ndarray, analytes: int, checks: int, watched: int) -> Self:
        """For samples that have no map."""
        values, marks = np.full((len(samples), analytes), np.nan, np.float32), np.zeros((3, len(samples)), bool)
        found = ClaimFigures.blank(len(samples), checks, watched)
        return cls(Readings.of(Cause.PLAIN, samples, values), found, np.zeros(checks, bool), *marks)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        readings, found, *marks = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(Readings.joined(readings), ClaimFigures.joined(found), *map(np.concatenate, marks))


@dataclass(frozen=True)
class Contribution:
    """What each sample brings to its shipment's test: one reading's values and figures, and a `p_value`."""

    values: np.ndarray
    set_aside: np.ndarray
    evidence: np.ndarray
    best_cell: np.ndarray
    p_value: np.ndarray


@dataclass(frozen=True)
class Decision:
    """Verdicts on samples and on each of their claimed plots, with the figures of the reading that each rests on.

    - `read_as` is that reading's sample and genus, as `Readings.sample` numbers them, and `cause` its `Cause`.
      `values` are its values, with no guess at a limit.
    - `usable` is what the sample brings to its shipment. `firm` lacks the values in doubt too, and has the highest
      p-value of all readings. Only it may accuse, and only in a sample that `may_accuse`.
    - `doubtful` marks samples whose values are in doubt or say nothing of place.
    - `whole` marks those whose claim could be tested in full, and `held_back` is a `HeldBack`.
    - `fails_plainly` and `fails_at_face_value` mark passes that the first reading, or the `FACE_VALUE`, denies.
    """

    found: ClaimFigures
    verdict: np.ndarray
    plot_verdict: np.ndarray
    read_as: np.ndarray
    cause: np.ndarray
    values: np.ndarray
    usable: Contribution
    firm: Contribution
    may_accuse: np.ndarray
    doubtful: np.ndarray
    whole: np.ndarray
    held_back: np.ndarray
    fails_plainly: np.ndarray
    fails_at_face_value: np.ndarray


def decide(panels: Panels, measured: Measurements, claims: Claims, alpha: float) -> Decision:
    """Test samples of one genus against their claims."""
    nothing_watched = np.zeros((len(panels.model.anchors.cell), 0), np.float32)
    tested = assess_readings(panels, measured, claims, alpha, np.zeros(len(measured), bool), nothing_watched)
    return choose(tested, np.arange(len(measured)), claims.checks.counts, alpha)


def assess_readings(
    panels: Panels, measured: Measurements, claims: Claims, alpha: float, faulty: np.ndarray, watched: np.ndarray
) -> Tested:
    """Test every reading of samples of one genus. The plain ones come first, in the samples' order.

    `faulty` marks samples that have a fault. `watched` is prior mass over (anchor, watched region).
    """
    plain = plain_readings(measured, claims, panels.model.transform)
    found = assess(panels.split(plain.values, measured.noise, plain.set_aside), plain.values, claims, alpha, watched)
    others = other_readings(panels, measured, plain, claims, found, alpha)
    noise = measured.noise[others.sample] * (others.cause != Cause.FACE_VALUE)[:, None]
    by_panel = panels.split(others.values, noise, others.set_aside)
    found = ClaimFigures.joined([found, assess(by_panel, others.values, claims.take(others.sample), alpha, watched)])
    readings = Readings.joined([plain, others])
    return Tested(
        readings=readings,
        found=found,
        testable=claims.take(readings.sample).testable_checks(),
        telling=panels.telling(readings.values),
        odd=np.any(measured.odd[readings.sample], axis=1),
        faulty=(faulty | measured.too_odd)[readings.sample],
    )


def choose(tested: Tested, owner: np.ndarray, plots_claimed: np.ndarray, alpha: float) -> Decision:
    """Decide samples from their readings. Each plot's verdict is the one that it would get as a claim of its own.

    A reading's `sample` stands for a sample as one genus, and `owner` says for which. Sample i as the genus that it is
    most like must be number i. `plots_claimed` counts each sample's plots.
    """
    readings, found, size = tested.readings, tested.found, len(plots_claimed)
    sample, cause = owner[readings.sample], readings.cause
    of_sample, checks = Ragged.from_pairs(sample, np.arange(len(sample)), size), Ragged.in_turn(plots_claimed[sample])
    whole = (checks.sum(~tested.testable) == 0) & (checks.counts > 0)
    outcome = _outcomes(tested, slice(None), found.p_value, whole, alpha)
    best = _speaking_readings(tested, sample, outcome)
    verdict, chosen = _verdicts(sample, outcome, tested.sound[best]), found.take(best, checks.take(best).values)
    plot_verdict = _decide_plots(tested, sample, best, checks, chosen, alpha)

    # Over (sample as a genus, cause), the reading or -1. `own` has it for the genus that each sample is decided as.
    by_cause = np.full((len(owner), len(Cause)), -1)
    by_cause[readings.sample, cause] = np.arange(len(cause))
    own = by_cause[readings.sample[best]]
    plain, without_doubts = own[:, Cause.PLAIN], own[:, Cause.WITHOUT_DOUBTS]
    # A value that is set aside has still been examined.
    chosen.analytes_used[:] = found.analytes_used[np.where(cause[best] == Cause.GROSS_ERROR, plain, best)]

    # In its shipment's test, a sample counts by its most favourable reading that guesses at no limit.
    unguessed = own[:, [Cause.PLAIN, *MISTAKES]]
    favour = np.where(unguessed >= 0, np.nan_to_num(found.p_value)[unguessed], -1)
    usable = unguessed[np.arange(size), favour.argmax(axis=1)]
    firm = np.where(without_doubts >= 0, without_doubts, usable)
    # A reading that can say nothing cannot be said to fail.
    says = tested.telling & ~np.isnan(found.p_value)
    highest = np.where(says, found.p_value, 1) * (cause != Cause.FACE_VALUE)
    highest = np.where(np.isnan(chosen.p_value), np.nan, of_sample.reduce(np.maximum, highest[of_sample.values], 1))

    def contribution(rows: np.ndarray, evidence: np.ndarray, p_value: np.ndarray) -> Contribution:
        values, set_aside = readings.values[rows], readings.set_aside[rows]
        return Contribution(values, set_aside, evidence[rows], found.best_cell[rows], p_value)

    is_held = (chosen.p_value <= alpha) & whole[best] & ~tested.faulty[best] & (verdict == NOT_ASSESSED)
    holds = [HeldBack.NO, HeldBack.BY_ODD_VALUE, HeldBack.BY_SILENT_ANALYTES]
    # The last entry answers for the readings that a sample lacks.
    fails = np.append(_fails(tested, slice(None), found.p_value, whole, alpha), False)
    return Decision(
        found=chosen,
        verdict=verdict,
        plot_verdict=plot_verdict,
        read_as=readings.sample[best],
        cause=cause[best],
        values=readings.values[np.where(cause[best] == Cause.LIMITS, plain, best)],
        usable=contribution(usable, found.evidence, chosen.p_value),
        firm=contribution(firm, np.where(says, found.evidence, np.nan), highest),
        may_accuse=~np.isnan(chosen.p_value) & whole[best] & tested.sound[best],
        doubtful=(firm != usable) | ~tested.telling[best],
        whole=whole[best],
        held_back=np.select([~is_held, tested.odd[best], ~tested.telling[best]], holds, HeldBack.BY_DOUBT),
        fails_plainly=(verdict == NOT_REJECTED) & fails[by_cause[:size, Cause.PLAIN]],
        fails_at_face_value=(verdict == NOT_REJECTED) & fails[own[:, Cause.FACE_VALUE]],
    )


def _speaking_readings(tested: Tested, sample: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """For each sample, the reading whose figures are shown. `sample` and `outcome` have an entry for each reading."""
    cause, passes = tested.readings.cause, outcome == _PASSES
    # Each of these decides only where those above it tie.
    merits = [
        cause < Cause.WITHOUT_DOUBTS,
        outcome,
        # A fault of one genus's reading is no excuse for failing as another.
        tested.sound,
        # Of the readings that pass, one that assumes no error comes first.
        passes & (cause == Cause.LIMITS),
        passes & (cause == Cause.PLAIN),
        np.nan_to_num(tested.found.p_value),
    ]
    order = np.lexsort([*(-merit.astype(float) for merit in reversed(merits)), sample])
    return order[np.diff(sample[order], prepend=-1) > 0]


def _decide_plots(
    tested: Tested, sample: np.ndarray, best: np.ndarray, checks: Ragged, chosen: ClaimFigures, alpha: float
) -> np.ndarray:
    """The verdicts on the samples' plots. Their `chosen` p-values are raised to those of other readings that count.

    Another genus always counts, and another reading counts where the `best` one fails. No plot's p-value exceeds its
    claim's.
    """
    readings, found, plots_claimed = tested.readings, tested.found, checks.counts[best]
    plot, reading = Ragged.in_turn(plots_claimed).take(sample).values, checks.owners
    own_best = best[sample[reading]]
    others = (readings.cause[reading] < Cause.WITHOUT_DOUBTS) & (reading != own_best)
    others &= (readings.sample[reading] != readings.sample[own_best]) | ~(chosen.plot_p_value[plot] > alpha)
    others &= ~np.isnan(found.plot_p_value)
    np.fmax.at(chosen.plot_p_value, plot[others], np.fmin(found.plot_p_value[others], found.p_value[own_best[others]]))
    outcome = _outcomes(tested, reading, found.plot_p_value, tested.testable, alpha)
    return _verdicts(plot, outcome, np.repeat(tested.sound[best], plots_claimed))


def _fails(tested: Tested, reading: Rows, p_value: np.ndarray, whole: np.ndarray, alpha: float) -> np.ndarray:
    return (p_value <= alpha) & whole & tested.telling[reading]


def _outcomes(tested: Tested, reading: Rows, p_value: np.ndarray, whole: np.ndarray, alpha: float) -> np.ndarray:
    """What each test of a `reading`, on a claim or on one plot, does for its sample."""
    cause = tested.readings.cause[reading]
    passes = (p_value > alpha) & ~tested.faulty[reading] & (cause < Cause.WITHOUT_DOUBTS)
    objects = ~_fails(tested, reading, p_value, whole, alpha) & (cause != Cause.FACE_VALUE)
    return np.select([passes, objects], [_PASSES, _HOLDS_BACK], _FAILS)


def _verdicts(of: np.ndarray, outcome: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Of samples or checks, from the outcomes of their readings. Only a `sound` one can be rejected."""
    verdict = np.where(sound, REJECTED, NOT_ASSESSED).astype(np.int8)
    verdict[of[outcome == _HOLDS_BACK]] = NOT_ASSESSED
    verdict[of[outcome == _PASSES]] = NOT_REJECTED
    return verdict
