"""The sentences in a sample's `reason` that `screen` and `locate` share."""

import numpy as np
import pyarrow as pa

from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import either, filled, percentage, phrase, text

OFF_MAP_DOMINATES = 0.5


def given(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """The rows that have a sentence, and those sentences."""
    rows = np.flatnonzero(filled(column))
    return rows, text(column.take(rows))


def placed_faults(rows: pa.Table) -> pa.Array:
    """Each row's fault with its file and row number."""
    faulty, faults = given(rows["fault"])
    number, remarks = rows["row"].take(faulty).to_numpy(), Remarks()
    place = either(number > 0, phrase(rows["file"].take(faulty), " row ", number, ": "))
    remarks.add(faulty, phrase(place, faults))
    return remarks.column(len(rows))


def of_data(remarks: Remarks, rows: pa.Table, used: np.ndarray, measured: np.ndarray) -> None:
    remarks.add(*given(placed_faults(rows)))
    remarks.add(*given(rows["untested"]))
    fewer = np.flatnonzero((used < measured) & ~filled(rows["untested"]))
    counts = "Only ", used[fewer], " of its ", measured[fewer]
    remarks.add(fewer, phrase(*counts, " analytes were used: too few reference sites have them all together."))


def of_fit(remarks: Remarks, off_map: np.ndarray, fits_nowhere: np.ndarray) -> None:
    remarks.add(np.flatnonzero(fits_nowhere), "It fits nowhere on the map.")
    off = np.flatnonzero(off_map > OFF_MAP_DOMINATES)
    remarks.add(off, phrase("It probably grew off the mapped ground (", percentage(off_map[off]), ")."))
