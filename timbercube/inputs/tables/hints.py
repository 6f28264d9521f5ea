"""What the columns that were not used may be, and the refusal of a table that lacks what it needs."""

import csv
import io

import numpy as np

from timbercube.inputs import cells
from timbercube.inputs.analytes import guess, is_capital_delta, kind, label
from timbercube.inputs.tables.layout import Doubt, Layout
from timbercube.inputs.tables.measured import companion_of
from timbercube.inputs.tables.orientation import analyte_evidence
from timbercube.inputs.tables.places import axis_columns
from timbercube.inputs.tables.rows import looks_merged
from timbercube.inputs.tables.sheet import FIRST_CELLS, Sheet
from timbercube.inputs.tables.wanted import IGNORE, Wanted
from timbercube.inputs.units import MASS_FRACTIONS
from timbercube.inputs.vocabulary import VOCABULARY, phrases

_FOR_PEOPLE = {"shipment_id": "the shipment", "sample_id": "the sample's id"}
# Natural δ values lie within these, in ‰. A raw ratio of isotopes lies near 0.
_DELTAS, _RAW_RATIO = (-400, 200), 0.05
_HEADERS_SHOWN = 40


def add_doubts(sheet: Sheet, layout: Layout, wanted: Wanted) -> None:
    """Add a doubt for each unused column that looks like something that the table lacks. --columns can silence each."""
    used = layout.read_as
    for index, header in enumerate(sheet.headers):
        if index in used:
            layout.doubts.pop(index, None)
        elif said := wanted.columns.meaning(header):
            if said.name != IGNORE and wanted.measures and not (wanted.knows(said.name) or wanted.companion(header)):
                sentence = f"The column {header[:60]!r} was not used: --columns calls it {said.name[:60]!r}, "
                layout.doubts[index] = Doubt(sentence + "which is no column of this table.")
        elif index not in layout.doubts and (doubt := _doubt(sheet, index, layout, wanted)):
            layout.doubts[index] = doubt
    for role in ("claim", "shipment_id", "genus", "supplier"):
        at = layout.roles.get(role)
        if at is not None and len(sheet) and looks_merged(cells.text(sheet.columns[at])) and sheet.cell(0, at):
            sentence = f"The column {sheet.headers[at]!r} is filled on only some rows, as merged cells leave it. "
            layout.doubts[at] = Doubt(sentence + "If a cell also stands for the rows below it, copy it down.", role)


def _doubt(sheet: Sheet, index: int, layout: Layout, wanted: Wanted) -> Doubt | None:
    kinds = [_analyte_doubt, _companion_doubt, _role_doubt] if wanted.measures else [_role_doubt]
    return next(filter(None, (find(sheet, index, layout, wanted) for find in kinds)), None)


def _may_give(sheet: Sheet, index: int, name: str, what: str, unit: str = "") -> Doubt:
    header = sheet.headers[index] or sheet.column_name(index)
    sentence = f"The column {header[:60]!r} was not used, but may give {what}. If so, say so with --columns."
    return Doubt(sentence, name, name, unit)


def _analyte_doubt(sheet: Sheet, index: int, layout: Layout, wanted: Wanted) -> Doubt | None:
    """A column may give an analyte that the table lacks, or the analytes or results of a long table."""
    header, heading = sheet.headers[index], guess(sheet.headers[index])
    if heading and heading.name not in layout.analytes and heading.name in (wanted.analytes or [heading.name]):
        if is_capital_delta(header):
            sentence = f"a capital Δ is another quantity than {label(heading.name)}."
            return Doubt(f"The column {header[:60]!r} was not used: {sentence}", heading.name)
        # One letter among other words is too often something else.
        is_likely = len(heading.name) > 1 or heading.unit in MASS_FRACTIONS or wanted.analytes is not None
        if is_likely and _suits(sheet, index, heading.name):
            return _may_give(sheet, index, heading.name, label(heading.name), heading.unit)
    if not layout.measured and analyte_evidence(sheet.first_cells(index), wanted) >= 1:
        return _may_give(sheet, index, "analyte", "the names of analytes")
    is_long = "analyte" in (doubt.guess for doubt in layout.doubts.values())
    if is_long and "result" not in map(wanted.role, sheet.headers) and sheet.holds_numbers(index):
        return _may_give(sheet, index, "result", "the results")
    return None


def _companion_doubt(sheet: Sheet, index: int, layout: Layout, wanted: Wanted) -> Doubt | None:
    """A column may change what the numbers mean."""
    header = sheet.headers[index]
    companion, of_analyte = wanted.companion(header) or ("", "")
    lacks_unit = any(not column.heading.unit and column.unit_at is None for column in layout.measured)
    is_scale = phrases("dilution").found_in(header) or (lacks_unit and phrases("scale_hint").found_in(header))
    if is_scale and not companion:
        sentence = f"The column {header[:60]!r} was not used, but may give the unit or the scale of the numbers. "
        return Doubt(sentence + "If so, apply it to them. If not, have --columns ignore it.")
    if layout.measured and phrases("limit_hint").found_in(header) and not of_analyte:
        return _may_give(sheet, index, "", "the numbers that are only limits")
    return None


def _role_doubt(sheet: Sheet, index: int, layout: Layout, wanted: Wanted) -> Doubt | None:
    """A column may have a role that the table lacks. Its header counts for the first such role that it hints at."""
    header = sheet.headers[index]
    hinted = [role for role in VOCABULARY["hints"] if phrases(role, "hints").found_in(header)]
    if not index and not header and not sheet.holds_numbers(index):
        hinted = ["sample_id"]  # R and pandas write the ids first, under no header
    for role in [] if phrases("time").found_in(header) else hinted:
        # A manifest may list whole shipments, and so lacks nothing if it has no sample_id.
        if role == "sample_id" and not (wanted.measures and _may_be_ids(sheet, index)):
            return None
        if role in wanted.roles and role not in layout.roles and sheet.first_cells(index):
            return _may_give(sheet, index, role, _FOR_PEOPLE.get(role, f"the {role}"))
    return None


def _suits(sheet: Sheet, index: int, analyte: str) -> bool:
    """Whether a column's values could be this analyte's."""
    if not sheet.holds_numbers(index) or cells.count_from_one(sheet.columns[index]):
        return False
    values = cells.numbers(sheet.columns[index][:FIRST_CELLS], sheet.decimal_comma)
    typical = np.median(values[np.isfinite(values)]) if np.isfinite(values).any() else 1
    if kind(analyte) == "element" or "/" in analyte:
        return typical > 0
    return _DELTAS[0] < typical < _DELTAS[1] and not 0 < typical < _RAW_RATIO


def _may_be_ids(sheet: Sheet, index: int) -> bool:
    """Ids differ, and are not measurements."""
    written = sheet.first_cells(index)
    fractions = cells.numbers(sheet.columns[index][:FIRST_CELLS]) % 1 > 0
    return (len(set(written)) > 1 or len(written) == 1) and 2 * fractions.sum() < len(written)


def refusal(sheet: Sheet, own_headers: list[str], layout: Layout, wanted: Wanted, cause: str) -> str:
    """The cause, the likeliest remedies and the file's own headers. Further lines are a --columns table to fill in."""
    if len(own_headers) == 1 and " " in own_headers[0]:
        cause = "it has only one column. Part its cells with commas, semicolons or tabs"
        return f"{sheet.name}: {cause}. Its headers are: {own_headers[0][:200]}."
    # An empty meaning has a column ignored, so the table must not list one that is understood and may yet be needed.
    unused = [at for at in range(len(sheet.headers)) if at not in layout.read_as and sheet.first_cells(at)]
    axes = axis_columns(sheet, wanted) if "lon" in wanted.roles else {}
    unused = [at for at in unused if (at not in axes or len(axes) > 2) and not companion_of(sheet, at, wanted)]
    unused = [at for at in unused if wanted.role(sheet.headers[at]) in ("", *layout.roles)]
    hints = [layout.doubts[at].sentence for at in unused if at in layout.doubts][:2]
    first = " ".join(filter(None, [f"{sheet.name}: {cause}.", *hints, sheet.encoding_note]))
    shown = ", ".join(header[:40] for header in own_headers[:_HEADERS_SHOWN] if header)
    return f"{first} Its headers are: {shown}.{_offer(sheet, layout, unused) if unused else ''}"


def _offer(sheet: Sheet, layout: Layout, unused: list[int]) -> str:
    table, guessed = io.StringIO(), set[str]()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["header", "means", "unit"])
    for index in sorted(unused, key=lambda at: at not in layout.doubts)[:_HEADERS_SHOWN]:
        doubt = layout.doubts.get(index, Doubt(""))
        # Two columns with one meaning would be refused in their turn.
        name = "" if doubt.guess in guessed else doubt.guess
        guessed.add(name)
        writer.writerow([sheet.column_name(index), name, doubt.unit if name else ""])
    return f"\nSave these lines as a file, correct the guesses, and give it as --columns:\n{table.getvalue().strip()}"
