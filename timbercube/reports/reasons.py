"""The sentences in a sample's `reason` and `flags` that speak of its data and its fit."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from timbercube.cube.transform import Transform
from timbercube.inference.origin.constants import PROBABLY
from timbercube.inference.origin.decision import Decision, HeldBack
from timbercube.inference.origin.lab_values.readings import Cause
from timbercube.inputs.analytes import label
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import either, filled, listed, named, percentage, phrase, position, rounded, text

OFF_MAP_DOMINATES = PROBABLY
# An analyte is named as disagreeing from this many standard deviations.
DISAGREES = 2
MOST_NAMED = 3

FITS = "It fits the claim."
ON_BARE_GROUND = "The claim's best-fitting ground is at sea or outside the genus range, and was tested all the same."
SAVED_BY_A_REGION = "It fits none of its plots, only a country or region that is claimed too. Ask for the plots there."
FAILS_WITHOUT_DOUBTS = "Some of its values are in doubt, but it fails without them too."
SAYS_NOTHING = "None of its analytes varies with place in the reference, so it cannot be rejected. Measure others."
ONLY_WITH_UNCERTAINTY = "It passes only because of its stated uncertainty. Have it measured more precisely."
THINNED = "Analytes that it has were left out, so the test is weaker than usual."
_MEASURE_AGAIN = "Have it measured again."


def given(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """The rows that have a sentence, and those sentences."""
    rows = np.flatnonzero(filled(column))
    return rows, text(column.take(rows))


def marked_names(analytes: Sequence[str], marked: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """The rows of `marked`, which is over (row, analyte), that have any mark, and their analytes as "Ni, Cu and Pb"."""
    rows = np.flatnonzero(marked.any(axis=1))
    return rows, listed(list(map(label, analytes)), marked[rows])


def digits(transform: Transform) -> np.ndarray:
    """The significant digits that show each analyte's variation: five for a ratio such as 87Sr/86Sr."""
    needed = np.ceil(np.log10(np.abs(transform.centre) / transform.scale + 1)) + 1
    return np.where(transform.logged, 3, np.clip(needed, 3, 7)).astype(int)


def placed_faults(rows: pa.Table) -> pa.Array:
    """Each row's faults and odd values, with its file and row number."""
    both = Remarks()
    both.add(*given(rows["odd_value"]))
    faulty, faults = given(both.after(rows["fault"]))
    number, remarks = rows["row"].take(faulty).to_numpy(), Remarks()
    place = either(number > 0, phrase(rows["file"].take(faulty), " row ", number, ": "))
    remarks.add(faulty, phrase(place, faults))
    return remarks.column(len(rows))


def left_out(rows: pa.Table, used: np.ndarray, measured: np.ndarray) -> pa.Array:
    """Which of each sample's analytes were not used, and why. `measured` counts those that were usable."""
    remarks = Remarks()
    remarks.add(*given(rows["left_out"]))
    fewer = np.flatnonzero((used < measured) & ~filled(rows["untested"]))
    counts = "Only ", used[fewer], " of its ", measured[fewer]
    remarks.add(fewer, phrase(*counts, " analytes were used: too few reference sites have them all together."))
    return remarks.column(len(rows))


def of_data(remarks: Remarks, rows: pa.Table, used: np.ndarray, measured: np.ndarray) -> None:
    for column in (placed_faults(rows), rows["untested"], left_out(rows, used, measured)):
        remarks.add(*given(column))


def of_fit(remarks: Remarks, off_map: np.ndarray, fits_nowhere: np.ndarray) -> None:
    remarks.add(np.flatnonzero(fits_nowhere), "It fits nowhere on the map.")
    off = np.flatnonzero(off_map > OFF_MAP_DOMINATES)
    remarks.add(off, phrase("It probably grew off the mapped ground (", percentage(off_map[off]), ")."))


def of_no_basis(remarks: Remarks, silent: np.ndarray) -> None:
    remarks.add(
        np.flatnonzero(silent),
        "None of its analytes varies with place in the reference, so no country is named, and its position only "
        "reflects where the reference was sampled. Measure other analytes.",
    )


def held_back(
    analytes: Sequence[str], rows: pa.Table, decision: Decision, drifting: np.ndarray, zeros: np.ndarray
) -> tuple[Remarks, Remarks]:
    """Why samples that do not fit are not rejected: what the lab must correct, and the other causes.

    `drifting` and `zeros` mark, over (sample, analyte), the values that are in doubt for those reasons.
    """
    faults, others, doubted = Remarks(), Remarks(), np.flatnonzero(decision.held_back == HeldBack.BY_DOUBT)
    some, names = marked_names(analytes, drifting[doubted])
    rule = ", and the disagreement rests on that. Have the lab check its calibration."
    faults.add(doubted[some], phrase("Most suppliers' samples sit off their claims on ", names, rule))
    said = doubted[some]
    some, names = marked_names(analytes, zeros[doubted])
    faults.add(doubted[some], phrase("The 0 given for ", names, " may mean no value. If so, leave the cell empty."))
    own, doubts = given(rows["doubt"].take(doubted))
    others.add(doubted[own], doubts)
    rest = np.setdiff1d(doubted, np.concatenate([said, doubted[some], doubted[own]]))
    others.add(rest, "It cannot be said to fail as every declared genus, or without the values that are in doubt.")
    others.add(np.flatnonzero(decision.held_back == HeldBack.BY_SILENT_ANALYTES), SAYS_NOTHING)
    return faults, others


def gross_errors(analytes: Sequence[str], decision: Decision, given_values: np.ndarray) -> pa.Array:
    """For each sample, the error that its chosen reading assumes. `given_values` are those before that reading."""
    remarks, rows = Remarks(), np.flatnonzero(decision.cause == Cause.GROSS_ERROR)
    row, column = np.nonzero(np.isnan(decision.values[rows]) & ~np.isnan(given_values[rows]))
    value = named(list(map(label, analytes)), column), " is ", rounded(given_values[rows[row], column], 6)
    remarks.add(rows[row], phrase(*value, ", far from what its other analytes suggest, so it is set aside."))
    rows = np.flatnonzero(np.isin(decision.cause, [Cause.DILUTION, Cause.SWAP]))
    given_values, undone = given_values[rows], decision.values[rows]
    differs = np.abs(given_values - undone) > 0
    first = np.arange(len(rows)), differs.argmax(axis=1)
    factor, names = given_values[first] / undone[first], listed(list(map(label, analytes)), differs)
    size = rounded(np.maximum(factor, 1 / factor), 2), " times too ", either(factor > 1, "high", "low")
    diluted = phrase(" all seem about ", *size, ", so they are tested without that factor.")
    swapped = " seem to have changed places, so they are tested the other way round."
    remarks.add(rows, phrase(names, either(decision.cause[rows] == Cause.SWAP, swapped, diluted)))
    return remarks.column(len(decision.cause))


def measure_again(errors: pa.Array, cause: np.ndarray) -> pa.Array:
    """The flag of samples that pass only with these errors assumed."""
    check = "Have the lab check the dilution factor, the sample mass and the unit."
    return phrase(errors, " It does not pass otherwise. ", either(cause == Cause.DILUTION, check, _MEASURE_AGAIN))


def passes_without(odd_values: pa.Array) -> pa.Array:
    return phrase(odd_values, " It passes on its other analytes. ", _MEASURE_AGAIN)


def disagreements(
    analytes: Sequence[str],
    units: Mapping[str, str],
    values: np.ndarray,
    expected: np.ndarray,
    residuals: np.ndarray,
    shown: np.ndarray,
    rejected: np.ndarray,
) -> pa.Array:
    """Name the analytes that lie farthest from what each sample's claim expects, to `shown` significant digits."""
    size, each, farthest = np.nan_to_num(np.abs(residuals), nan=-1), np.arange(len(values)), Remarks()
    labels, suffixes = list(map(label, analytes)), [f" {units[name]}" if name in units else "" for name in analytes]
    for rank, column in enumerate(np.argsort(-size, axis=1).T[:MOST_NAMED]):
        rows = each[size[each, column] >= (DISAGREES if rank else 0)]
        column = column[rows]
        measured, wanted = (rounded(figures[rows, column], shown[column]) for figures in (values, expected))
        unit = named(suffixes, column)
        farthest.add(rows, phrase(named(labels, column), " is ", measured, unit, " where ", wanted, " is expected"))
    subject = either(rejected, "It does not fit the claim", "What could be tested does not fit")
    none_alone = (size.max(axis=1, initial=0) < DISAGREES) & ((size >= 0).sum(axis=1) > 1)
    jointly = either(none_alone, ", on its analytes together; the farthest: ", ": ")
    return phrase(subject, jointly, farthest.column(len(values), "; "), ".")


def best_fit(lon: np.ndarray, lat: np.ndarray, country: pa.Array) -> pa.Array:
    return phrase("It fits best near ", position(lon, lat), either(filled(country), phrase(" (", country, ")")), ".")


def mostly_blank(analytes: Sequence[str], most_telling: np.ndarray) -> pa.Array:
    name = named(list(map(label, analytes)), most_telling)
    return phrase("The analytes that say most about place, such as ", name, ", are blank or unused.")


def saved_by_a_genus(failed_as: pa.Array) -> pa.Array:
    return phrase(
        "It is most like ", failed_as, ", and passes only as another declared genus. Have its wood identified."
    )
