"""The sentences that say what was done to a sample's values before it was tested."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.fit.model import GenusModel
from timbercube.inference.origin.lab_values.comparability import MapScale, Use
from timbercube.inputs.analytes import label
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import either, filled, phrase, rounded, text
from timbercube.reports.reasons import digits, given, marked_names


class SampleNotes:
    """Collects these columns of a samples table. Each method takes the `rows` that it is about.

    - `note` is harmless, and `fault` says why a row is `faulty`: it can neither pass nor be rejected.
    - `odd_value` names the implausible values that were left out.
    - `untested` says which declared genus has no map.
    - `left_out` says which measured analytes are not used. `thinned` marks where that weakens the test enough to
      matter, and `other_lab` where the lab is the cause.
    - `doubt` says why a rejection that rests on doubtful values is held back.
    """

    BY_GENUS = ("note", "fault", "faulty", "odd_value", "left_out", "doubt", "thinned", "other_lab")

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._notes, self._faults, self._untested, self._left_out, self._doubts = (Remarks() for _ in range(5))
        self._odd_values, self.faulty = Remarks(), filled(table["fault"])
        # `explained` marks the rows of which it has been said why values are left out.
        self._thinned, self._other_lab, self.explained = np.zeros((3, len(table)), bool)
        self._notes.add(*given(table["note"]))
        self._faults.add(*given(table["fault"]))

    def columns(self) -> dict[str, Any]:
        remarks = {"note": self._notes, "fault": self._faults, "untested": self._untested}
        remarks |= {"left_out": self._left_out, "doubt": self._doubts, "odd_value": self._odd_values}
        marks = {"thinned": self._thinned, "other_lab": self._other_lab, "faulty": self.faulty}
        return {name: each.column(len(self._table)) for name, each in remarks.items()} | marks

    def _fault(self, rows: np.ndarray, sentence: str) -> None:
        self._faults.add(rows, sentence)
        self.faulty[rows] = True

    def _leave_out(self, rows: np.ndarray, sentences: pa.Array) -> None:
        self._left_out.add(rows, sentences)
        self.explained[rows] = True

    def no_genus(self, rows: np.ndarray) -> None:
        self._fault(rows, "No genus is given. Add a genus column to the sheet or the manifest.")

    def no_map(self, unmapped: pa.Array, has_another: np.ndarray, genera: Sequence[str]) -> None:
        """`unmapped` names each row's declared genera that the cube lacks."""
        rows, names = given(unmapped)
        lacking, some = phrase("The cube has no map for the genus ", names), has_another[rows]
        self._untested.add(rows[~some], phrase(lacking.filter(~some), f"; it has {', '.join(genera)}."))
        self._doubts.add(rows[some], phrase(lacking.filter(some), ", which is declared too and may fit the claim."))

    def tested_as(self, rows: np.ndarray, genera: Sequence[str]) -> None:
        self._notes.add(rows, phrase("Of its declared genera, these figures are for ", text(genera), "."))

    def nothing_usable(self, rows: np.ndarray) -> None:
        self._fault(rows, "None of the analytes that the cube has for this genus is usable. Check the sheet's columns.")

    def missing_codes(self, rows: np.ndarray, analytes: Sequence[str], coded: np.ndarray, values: np.ndarray) -> None:
        for column in np.flatnonzero(coded.any(axis=0)).tolist():
            some, name = coded[:, column], label(analytes[column])
            rule = ", which no wood comes near, so it is read as a code for a missing value."
            self._notes.add(rows[some], phrase(f"{name} is ", values[some, column], rule))

    def implausible(
        self,
        rows: np.ndarray,
        genus: str,
        analytes: Sequence[str],
        model: GenusModel,
        values: np.ndarray,
        too_many: np.ndarray,
    ) -> None:
        """`values` are NaN but for the implausible ones. Rows that have `too_many` are faulty."""
        self.faulty[rows[too_many]] = True
        for column in np.flatnonzero(~np.isnan(values).all(axis=0)).tolist():
            some, seen = ~np.isnan(values[:, column]), model.reference.values[:, column]
            # Two digits, so that a message does not give away a reference sample's value.
            size = digits(model.transform)[column] - 1
            low, high = (float(f"{limit:.{size}g}") for limit in (np.nanmin(seen), np.nanmax(seen)))
            rule = f", but the {genus} reference runs from {low:g} to {high:g}. Check the unit and the sign."
            self.explained[rows[some]] = True
            self._odd_values.add(
                rows[some], phrase(f"{label(analytes[column])} is ", rounded(values[some, column], 6), rule)
            )

    def limits(self, rows: np.ndarray, analytes: Sequence[str], is_limit: np.ndarray) -> None:
        some, names = marked_names(analytes, is_limit)
        rule = ", which counts only against a claim that it contradicts."
        self._leave_out(rows[some], phrase("Only a limit is given for ", names, rule))

    def uncertain(self, rows: np.ndarray, analytes: Sequence[str], uncertain: np.ndarray, blank: np.ndarray) -> None:
        some, names = marked_names(analytes, uncertain & blank)
        self._leave_out(
            rows[some], phrase("Left out: ", names, ", whose stated uncertainty exceeds the scatter of trees.")
        )
        some, names = marked_names(analytes, uncertain & ~blank)
        self._notes.add(rows[some], phrase("The test is widened by the stated uncertainty of ", names, "."))

    def thinned(self, rows: np.ndarray) -> None:
        self._thinned[rows] = True

    def sources(self, rows: np.ndarray, analytes: Sequence[str], uses: np.ndarray, scale: MapScale) -> None:
        """`uses` has a `Use` for each (row, analyte)."""
        theirs = ", ".join(scale.labs)

        def having(use: Use) -> tuple[np.ndarray, pa.Array]:
            some, names = marked_names(analytes, uses == use)
            return rows[some], names

        some, names = having(Use.BRIDGED)
        shifted = ". The values given here for those are the shifted ones, and may differ from the lab's certificate."
        self._notes.add(some, phrase("Bridged to the reference's scale: ", names, shifted))

        some, names = having(Use.LEFT_OUT_FOR_LAB)
        lab = text(self._table["lab"].take(some))
        cause = either(
            filled(lab),
            phrase(
                "the lab ",
                lab,
                f" is not the reference's ({theirs}). Pass --bridge, or --comparable-labs if their figures agree.",
            ),
            f"no lab is named, and the reference's labs ({theirs}) differ. Add a lab column, or pass --lab.",
        )
        self._leave_out(some, phrase("Elements are left out because ", cause))
        self._thinned[some] = self._other_lab[some] = True

        some, names = having(Use.LEFT_OUT_FOR_MATERIAL)
        columns = np.flatnonzero((uses == Use.LEFT_OUT_FOR_MATERIAL).any(axis=0)).tolist()
        materials = " or ".join(sorted({scale.materials[analytes[column]] for column in columns}))
        rule = f" ({materials}). Pass --bridge with pieces that were measured both ways."
        self._leave_out(some, phrase("Left out: ", names, ", measured on another material than the reference", rule))
        self._thinned[some] = True

        some, names = having(Use.DOUBTED)
        rule = (
            ", which may have been measured on another material than the reference. State the material in the sheet "
            "and the reference, or pass --bridge or --comparable-labs."
        )
        self._doubts.add(some, phrase("The disagreement rests on ", names, rule))

        some, names = having(Use.DOUBTED_EARLIER)
        rule = ", on which there was doubt in the run that the sample came in. Have it measured again."
        self._doubts.add(some, phrase("The disagreement rests on ", names, rule))

    def averaged(self, rows: np.ndarray, counts: np.ndarray) -> None:
        self._notes.add(rows, phrase("The mean of ", counts, " replicates was tested."))

    def tested_apart(self, *, replicates: np.ndarray, namesakes: np.ndarray) -> None:
        self._notes.add(
            replicates, "The replicates differ more than repeats of one piece would, so each is tested on its own."
        )
        self._notes.add(namesakes, "Other rows have this sample_id; each is tested on its own.")
