"""The sentences in a sample's `reason` and `flags` that speak of its data and its fit."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from timbercube.cube.transform import Transform
from timbercube.inputs.analytes import label
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import either, filled, listed, named, percentage, phrase, position, rounded, text

OFF_MAP_DOMINATES = 0.5
# An analyte is named as disagreeing from this many standard deviations.
DISAGREES = 2
MOST_NAMED = 3

FITS = "It fits the claim."
ON_BARE_GROUND = "The claim's best-fitting ground is at sea or outside the genus range, and was tested all the same."
SAVED_BY_A_REGION = "It fits none of its plots, only a country or region that is claimed too. Ask for the plots there."
FAILS_WITHOUT_DOUBTS = "Some of its values are in doubt, but it fails without them too."
THINNED = "Analytes that it has were left out, so the test is weaker than usual."


def given(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """The rows that have a sentence, and those sentences."""
    rows = np.flatnonzero(filled(column))
    return rows, text(column.take(rows))


def digits(transform: Transform) -> np.ndarray:
    """The significant digits that show each analyte's variation: five for a ratio such as 87Sr/86Sr."""
    needed = np.ceil(np.log10(np.abs(transform.centre) / transform.scale + 1)) + 1
    return np.where(transform.logged, 3, np.clip(needed, 3, 7)).astype(int)


def placed_faults(rows: pa.Table) -> pa.Array:
    """Each row's fault with its file and row number."""
    faulty, faults = given(rows["fault"])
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


def of_drift(remarks: Remarks, analytes: Sequence[str], drifted: np.ndarray) -> None:
    """`drifted` is over (sample, analyte)."""
    rows = np.flatnonzero(drifted.any(axis=1))
    names = listed(list(map(label, analytes)), drifted[rows])
    rule = ", and the disagreement rests on that. Have the lab check its calibration."
    remarks.add(rows, phrase("Most suppliers' samples sit off their claims on ", names, rule))


def of_zeros(remarks: Remarks, analytes: Sequence[str], is_zero: np.ndarray) -> None:
    """`is_zero` is over (sample, analyte)."""
    rows = np.flatnonzero(is_zero.any(axis=1))
    names = listed(list(map(label, analytes)), is_zero[rows])
    remarks.add(rows, phrase("The 0 given for ", names, " may mean no value. If so, leave the cell empty."))


def of_slips(remarks: Remarks, analytes: Sequence[str], slipped: np.ndarray, values: np.ndarray) -> None:
    """`slipped` and `values` are over (sample, analyte)."""
    several = slipped.sum(axis=1) > 1
    rows, columns = np.nonzero(slipped & ~several[:, None])
    rule = (
        ", many times off what its other analytes suggest, and the disagreement rests on that. "
        "Check the unit and the decimal point."
    )
    remarks.add(rows, phrase(named(analytes, columns), " is ", rounded(values[rows, columns], 6), rule))
    rule = (
        " all seem off by one factor, and the disagreement rests on that. "
        "Have the lab check the dilution factor, the sample mass and the unit."
    )
    remarks.add(np.flatnonzero(several), phrase(listed(list(map(label, analytes)), slipped[several]), rule))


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
    jointly = either(size.max(axis=1, initial=0) < DISAGREES, ", on its analytes together; the farthest: ", ": ")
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
