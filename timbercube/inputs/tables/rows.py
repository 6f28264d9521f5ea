"""Rows under the header that are no records: units, repeated headers, comments, summaries and footers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.analytes import guess
from timbercube.inputs.tables.header_rows import count_known
from timbercube.inputs.tables.orientation import analyte_evidence
from timbercube.inputs.tables.sheet import Sheet, cell_text, is_number
from timbercube.inputs.tables.wanted import LONG_ROLES, Wanted
from timbercube.inputs.units import read_unit, split_unit, stated_unit, units_mentioned
from timbercube.inputs.vocabulary import key_of, phrases, words_of

_EDGE_ROWS = 30
_NO_LABELS = ("", "lon", "lat", "volume", "volume_unit", "check", "peak", *LONG_ROLES)
# A mark at the start, a label with its value, a sentence, or a count of rows.
_PROSE = re.compile(r"[*(<©]|#(?!\S*\d\S*$)|[\W_]+$|.*(: | = )|(\S+ +){3}\S|\d+ (rows|records|samples)")
_DITTO_MARKS = ['"', "''", "”", "“", "„", "″", "〃", "»", '-"-', "-//-", "-„-", "—„—", '—"—', '""', "do.", "Do."]
# Nearly every analyte and unit has one of these letters.
_OF_HEADINGS = b"ABCFKMNOPRSZHgp%"
# An id that ends so names the scatter of another sample's results.
_OF_A_SPREAD = r"(?:^|\s)(?i:r?sd|st\.? ?dev|±|\+/-|err(?:or)?|unc(?:ertainty)?|[12] ?(?:σ|sd|se|sigma))\W*$"
# Merged cells leave at least half of a column empty, or a little less if some records have only one row.
_LEAST_GAPS = 1 / 3


class Rows:
    """Tells the kinds of a table's rows apart, by the columns that hold its labels and its measurements."""

    def __init__(self, headers: list[str], wanted: Wanted) -> None:
        self._wanted = wanted
        roles = dict(enumerate(map(wanted.role, headers)))
        self._labels = [at for at, role in roles.items() if role not in _NO_LABELS]
        others = [at for at, role in roles.items() if wanted.measures and not role]
        self._values = [at for at in others if wanted.analyte(headers[at]) or guess(headers[at])]
        self._repeatable = [at for at, header in enumerate(headers) if roles[at] or header in phrases("unit")]
        # Summaries and comments are looked for in this column, which usually has the ids.
        self._lead = next((at for at in self._labels if roles[at] not in ("sample_type", "is_control")), 0)
        self._above: dict[int, str] = {}  # the last label of the batch before, which a ditto mark may repeat

    def take_header_rows(self, sheet: Sheet) -> Sheet:
        """The sheet without the rows that continue its header. They may give its `units`, and headers that it lacks."""
        if "area" in self._wanted.roles:
            return _with_plot_units(sheet)
        headers, units = list(sheet.headers), sheet.units
        lacking = {"sample_id", "genus", "claim", "shipment_id"} - set(map(self._wanted.role, headers))
        taken, unlabelled = list[int](), list[int]()
        for at in range(min(len(sheet), _EDGE_ROWS) if self._values else 0):
            row = sheet.row(at)
            if self._has_measurement(row):
                if self._is_summary(row):
                    continue
                break
            found = {index: cell for index, cell in enumerate(row) if self._wanted.role(cell) in lacking}
            found = {index: cell for index, cell in found.items() if index not in self._labels + self._values}
            is_units = not units and self._is_units(row)
            if found or is_units:
                headers = [found.get(index, header) for index, header in enumerate(headers)]
                units = tuple(row) if is_units else units
                taken, unlabelled = [*taken, *unlabelled, at], []
            elif not any(row[index] for index in self._labels):
                unlabelled.append(at)  # such as each analyte's method
            elif not self._is_summary(row):
                break
        return replace(sheet.without(taken), headers=headers, units=units) if taken else sheet

    def text_around(self, sheet: Sheet) -> list[list[str]]:
        """The worksheet's name, the lines of text under the last measurement, and the rows above the header."""
        last = reversed(range(max(len(sheet) - _EDGE_ROWS, 0), len(sheet)))
        below = takewhile(lambda at: not self._has_measurement(sheet.row(at)), last) if self._values else []
        footers = [[" ".join(sheet.row(at))] for at in below if self._is_prose(sheet, at)]
        return [[sheet.title], *footers, *sheet.top[:-1]]

    def records(self, sheet: Sheet) -> Sheet:
        """A batch's records. Each row that is left out is named in a note."""
        if not len(sheet):
            return sheet
        lead = cells.text(sheet.columns[self._lead])
        margins, doubts = self._margins(sheet, lead) if self._wanted.has_margins else (set(), {})
        margins.update(self._repeated_headers(sheet, lead))
        notes = [
            f"{sheet.name} row {sheet.row_numbers[at]} ({' '.join(filter(None, sheet.row(at)))[:60]}) "
            f"was not read as a {'sample' if self._wanted.measures else 'record'}."
            for at in sorted(margins)
        ]
        sheet = replace(sheet, faults=sheet.faults | doubts).without(sorted(margins))
        return self.without_dittos(sheet.noting(*notes))

    def _margins(self, sheet: Sheet, lead: pa.Array) -> tuple[set[int], dict[int, str]]:
        """The summaries and text at the table's edges, its comments, and a fault for each summary between records."""
        # Nearly every id has a digit and no space, and so needs no closer look.
        odd = cells.have_any(lead, b" #*:") | ~cells.have_any(lead, b"0123456789")
        if not odd.any():
            return set(), {}
        top = takewhile(lambda at: odd[at] and self._is_summary(sheet.row(at)), range(min(len(sheet), _EDGE_ROWS)))
        margins = set(top)
        for at in reversed(range(max(len(sheet) - _EDGE_ROWS, 0), len(sheet))):
            # A count is often called n, but so may a sample be.
            is_count = lead[at].as_py() in ("n", "N") and at > 0 and self._is_summary(sheet.row(at - 1))
            if odd[at] and (is_count or self._is_summary(sheet.row(at)) or self._is_prose(sheet, at)):
                margins.add(at)
            elif self._has_measurement(sheet.row(at)):
                break
        comments = np.flatnonzero(odd & cells.matches(lead, r"^#($|\D)")).tolist()
        margins.update(at for at in comments if self._is_prose(sheet, at))
        # Between samples, a row called Mean or SD may be either, so it stays but is not tested.
        is_named_so = cells.matches(lead, rf"^{phrases('summary').pattern}\W*(\(.*)?$|{_OF_A_SPREAD}")
        return margins, {
            at: f"The row is called {lead[at]}, like a summary of other rows. Remove it, or give the sample another id."
            for at in np.flatnonzero(is_named_so).tolist()
            if self._is_summary(sheet.row(at))
        }

    def _repeated_headers(self, sheet: Sheet, lead: pa.Array) -> Iterator[int]:
        """Files pasted together repeat their header. Under a different one, values would be read as the wrong thing."""
        suspects = np.asarray(pc.equal(lead, sheet.headers[self._lead] or None).fill_null(False))
        for index in self._values[:1] + self._values[1:][-1:]:
            column = sheet.columns[index]
            words = cells.distinct_with(column, _OF_HEADINGS)[:_EDGE_ROWS] if column.type == pa.string() else []
            if headings := list(filter(self._is_heading, words)):
                suspects = suspects | np.asarray(pc.is_in(column, pa.array(headings)))
        for at in np.flatnonzero(suspects).tolist():
            row = sheet.row(at)
            if row == sheet.headers or row in sheet.top or tuple(row) == sheet.units:
                yield at
            elif self._has_measurement(row):
                continue
            elif self._values and self._is_units(row):
                if not self._repeats_the_units(sheet, row):
                    follows_header = at > 0 and sheet.row(at - 1) == sheet.headers
                    raise _second_table(sheet, at - 1 if follows_header else at)
                yield at
            elif count_known(row, self._wanted.knows) > 1 and (self._values or not self._wanted.measures):
                raise _second_table(sheet, at)

    def without_dittos(self, sheet: Sheet) -> Sheet:
        """The sheet with each ditto mark among its labels replaced by the label above it."""
        columns = list(sheet.columns)
        for index in self._repeatable:
            if not len(sheet) or columns[index].type != pa.string():
                continue
            is_ditto = np.asarray(pc.is_in(columns[index], _ditto_marks()))
            if is_ditto.any():
                source = np.maximum.accumulate(np.arange(1, len(sheet) + 1) * ~is_ditto)
                columns[index] = pa.concat_arrays([pa.array([self._above.get(index, "")]), columns[index]]).take(source)
                note = f"{sheet.name}: a ditto mark under {sheet.headers[index]!r} was read as the cell above it."
                sheet = replace(sheet.noting(note), columns=columns)
            self._above[index] = cell_text(columns[index][-1].as_py())
        return sheet

    def _repeats_the_units(self, sheet: Sheet, row: list[str]) -> bool:
        """Whether a row gives each analyte the unit that its header does."""
        headings = {index: self._wanted.analyte(sheet.headers[index]) for index in self._values}
        return all(heading and heading.unit == stated_unit(row[index]) for index, heading in headings.items())

    def _is_heading(self, cell: str) -> bool:
        if cell in phrases("missing"):
            return False
        return bool(read_unit(cell)) or analyte_evidence([cell], self._wanted) > 0 or cell == "K"

    def _has_measurement(self, row: list[str]) -> bool:
        return any(is_number(row[index]) for index in self._values)

    def _is_units(self, row: list[str]) -> bool:
        """A row that has a unit under some analyte, or is called Units, or has only dashes."""
        labels = "".join(row[index] for index in self._labels)
        return (
            any(split_unit(row[index])[0] for index in self._values)
            or labels in phrases("unit")
            or not key_of("".join(row))
        )

    def _is_summary(self, row: list[str]) -> bool:
        """Mean, LOD and the like, with no genus, claim or other label that a sample would have."""
        labels = [row[index] for index in self._labels if row[index]] or row[:1]
        return len(labels) == 1 and (
            labels[0].partition("(")[0] in phrases("summary") or bool(re.search(_OF_A_SPREAD, labels[0]))
        )

    def _is_prose(self, sheet: Sheet, at: int) -> bool:
        """A label such as "Date:", or a sentence that is alone on its row or has been cut at its commas."""
        row = sheet.row(at)
        written = list(filter(None, row))
        if row[0].endswith(":"):
            return True
        if self._has_measurement(row) or not written or (len(written) > 1 and at not in sheet.faults):
            return False
        is_footer = written[0].split()[0] in phrases("footer") and words_of(written[0]) != ()
        return bool(is_footer or _PROSE.match(written[0]) or units_mentioned(written[0]))


def _with_plot_units(sheet: Sheet) -> Sheet:
    """A table of plots without its row of units, if it has one. A unit of area joins its header."""
    is_text = len(sheet) > 1 and all(isinstance(column[0].as_py(), str | None) for column in sheet.columns)
    if not is_text or any(phrases("plot_unit").without(words_of(cell)) for cell in sheet.row(0)):
        return sheet
    units, pairs = phrases("unit_of_area"), zip(sheet.headers, sheet.row(0), strict=True)
    headers = [f"{header} {cell}" if cell in units and not units.found_in(header) else header for header, cell in pairs]
    return replace(sheet.without([0]), headers=headers)


@cache
def _ditto_marks() -> pa.Array:
    words = [form(word) for word in phrases("ditto").written for form in (str.lower, str.capitalize, str.upper)]
    return pa.array([*_DITTO_MARKS, *words, *(f"{word}." for word in words)])


def looks_merged(labels: pa.Array) -> bool:
    """Whether text is written once for each run of rows, as merged cells leave it. Otherwise a gap is a slip."""
    filled = cells.given(labels)
    if filled.sum() > (1 - _LEAST_GAPS) * len(labels):
        return False
    return not (filled[1:] & np.asarray(pc.equal(labels[1:], labels[:-1]))).any()


def _second_table(sheet: Sheet, at: int) -> InputError:
    return InputError(
        f"{sheet.name} row {sheet.row_numbers[at]} starts a second table with other columns or units. "
        "Save each table as a file of its own."
    )
