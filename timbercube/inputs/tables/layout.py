"""A role for each column, from its header, its neighbours and its values."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.analytes import kind, label
from timbercube.inputs.materials import EXTRACTS, WHOLE_WOOD, canonical_material
from timbercube.inputs.tables.lookalikes import may_be_no_element, other_meaning
from timbercube.inputs.tables.measured import MOST_WORDS, AnalyteColumn, find_headings, with_companions
from timbercube.inputs.tables.places import axis_columns, coordinate_pairs
from timbercube.inputs.tables.sheet import Sheet
from timbercube.inputs.tables.titles import title_units
from timbercube.inputs.tables.wanted import Wanted
from timbercube.inputs.vocabulary import key_of, phrases

# These decide whose result is tested against what, so a table must be clear about them.
_DECISIVE = ("sample_id", "claim", "shipment_id", "lab", "supplier", "site", "replicate", "genus")


@dataclass(frozen=True)
class Doubt:
    """Why a column may matter, though it was not used or not on every row."""

    sentence: str
    may_give: str = ""  # a role or an analyte, or "" if it may bear on any number
    guess: str = ""  # what --columns would best call it, where that is safe to suggest
    unit: str = ""


@dataclass
class Layout:
    """What a table's columns are, by their positions."""

    roles: dict[str, int] = field(default_factory=dict)
    measured: list[AnalyteColumn] = field(default_factory=list)  # an analyte may have several
    doubts: dict[int, Doubt] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)  # a sentence for each that was made among candidates
    problem: str = ""  # why the table cannot be used

    @property
    def analytes(self) -> dict[str, list[AnalyteColumn]]:
        found: dict[str, list[AnalyteColumn]] = {}
        for column in self.measured:
            found.setdefault(column.heading.name, []).append(column)
        return found

    @property
    def read_as(self) -> dict[int, str]:
        """By position, what each column that is used is read as."""
        uses: dict[int | None, str] = {index: role for role, index in self.roles.items()}
        for column in self.measured:
            uses |= {column.unit_at: "unit", column.qualifier_at: "qualifier", column.uncertainty_at: "uncertainty"}
            uses[column.index] = column.heading.name
        return {index: use for index, use in uses.items() if index is not None}


def lay_out(sheet: Sheet, wanted: Wanted, text_around: list[list[str]]) -> Layout:
    """The layout of the table that starts with this batch. `text_around` is its titles and footers."""
    layout = find_roles(sheet, wanted)
    if wanted.measures:
        taken = set(layout.roles.values())
        if "lon" in wanted.roles:
            _find_position(sheet, wanted, layout)
        _find_measured(sheet, wanted, layout, taken | axis_columns(sheet, wanted).keys())
        _take_title_units(layout, text_around)
        _check_one_table(sheet, wanted, layout)
    return layout


def find_roles(sheet: Sheet, wanted: Wanted) -> Layout:
    """Each role goes to the column with the best header for it, among those whose values suit it."""
    layout, headers = Layout(), sheet.headers
    ranks = list(map(wanted.ranks, headers))
    by_cells = {
        at: _role_by_cells(sheet, at, wanted) for at in range(len(headers)) if wanted.measures and not ranks[at]
    }
    for role in (role for role in wanted.roles if role not in ("lon", "lat")):
        found = [at for at, each in enumerate(ranks) if role in each and at not in layout.roles.values()]
        found.sort(key=lambda at: ranks[at][role])
        if not found:
            found = [at for at in by_cells if by_cells[at] == role]
        elif not wanted.is_said(headers[found[0]]):
            found = _suited(sheet, role, found, layout)
        if not found:
            continue
        best, *rivals = found
        layout.roles[role] = best
        rivals = [at for at in rivals if not sheet.columns[at].equals(sheet.columns[best])]
        twins = [at for at in rivals if ranks[at][role] == ranks[best][role]]
        if twins and (role in _DECISIVE or any(role in group for group in wanted.required)):
            layout.problem = (
                f"columns {best + 1} and {twins[0] + 1} are both {role}. Rename or remove one, or have --columns "
                f"ignore 'column {twins[0] + 1}'"
            )
        elif rivals and role in _DECISIVE[:-1]:
            layout.choices.append(
                f"{role} was taken from {headers[best]!r}, and not from {headers[rivals[0]]!r}. "
                "If that is wrong, say so with --columns."
            )
    return layout


def _suited(sheet: Sheet, role: str, columns: list[int], layout: Layout) -> list[int]:
    """The columns that have a header for a role, without the first if its values do not suit it."""
    if len(columns) == 1 and role != "lab":
        return columns
    written = sheet.first_cells(columns[0])
    digits = [sum(map(str.isdigit, cell)) for cell in set(written)]
    # A lab's name repeats, and few labs share a table.
    if role == "lab" and (len(digits) > MOST_WORDS or (2 * len(digits) > len(written) > 2 and min(digits) > 1)):
        sentence = f"The column {sheet.headers[columns[0]]!r} was not used: its cells look like a lab's numbers for "
        layout.doubts[columns[0]] = Doubt(sentence + "its samples. If they name labs, say so with --columns.", role)
        return columns[1:]
    # A few words that keep coming back, such as Leaf and Soil, are no ids.
    are_kinds = role == "sample_id" and not any(digits) and len(digits) * MOST_WORDS < len(written)
    others = [at for at in columns[1:] if sheet.first_cells(at)]
    return others if others and (are_kinds or not written) else columns


def _role_by_cells(sheet: Sheet, index: int, wanted: Wanted) -> str:
    """The role of a column under an unknown header, if all its cells name materials, or types of sample."""
    header = sheet.headers[index]
    if wanted.knows(header) or len(written := set(sheet.first_cells(index)) - {header}) > MOST_WORDS:
        return ""
    materials = set(map(canonical_material, written))
    if materials & set(EXTRACTS) and materials <= {*EXTRACTS, WHOLE_WOOD}:
        return "material"
    controls = {cell for cell in written if is_control_type(cell) or is_perhaps_control_type(cell, coded=True)}
    are_types = 0 < len(controls) < len(written) and all(cell in phrases("sample_word") for cell in written - controls)
    return "sample_type" if are_types else ""


def is_control_type(cell: str) -> bool:
    return phrases("control").found_in(cell)


def is_perhaps_control_type(cell: str, coded: bool) -> bool:
    """A code such as MB counts only where other rows show that the column tells samples from controls."""
    word = key_of(cell).rstrip("0123456789")
    return word in phrases("perhaps_control") or (coded and word in phrases("control_code"))


def _find_position(sheet: Sheet, wanted: Wanted, layout: Layout) -> None:
    found = coordinate_pairs(sheet, wanted)
    layout.problem = layout.problem or found.problem
    if found.remark:
        layout.choices.append(found.remark)
    if found.pairs:
        layout.roles["lon"], layout.roles["lat"] = found.pairs[0]
    # Where only one axis is missing, a refusal should not ask for the other.
    elif len(axes := {axis: at for at, (axis, _) in axis_columns(sheet, wanted).items() if axis in wanted.roles}) == 1:
        layout.roles |= axes


def _find_measured(sheet: Sheet, wanted: Wanted, layout: Layout, taken: set[int]) -> None:
    headings = find_headings(sheet, wanted, taken)
    # A reference's analytes are wanted by name only where --analytes names them.
    is_named = wanted.analytes is not None and "lon" in wanted.roles
    kept = {}
    for index, heading in headings.items():
        header, name = sheet.headers[index], label(heading.name)
        is_wanted = wanted.analytes is None or heading.name in wanted.analytes
        is_sure = wanted.is_said(header) or (is_named and is_wanted and heading.name in header)
        if is_sure or not (other := other_meaning(sheet, index, headings, wanted.analytes is not None and is_wanted)):
            kept[index] = heading
        elif is_wanted:
            by_unit = f", or give its unit, as in {name} (mg/kg)" if kind(heading.name) == "element" else ""
            sentence = f"The column {header!r} was not used, because it may be {other}. "
            layout.doubts[index] = Doubt(f"{sentence}If it is {name}, say so with --columns{by_unit}.", heading.name)
    columns = with_companions(sheet, kept, wanted, taken)
    layout.measured = [each for each in columns if wanted.analytes is None or each.heading.name in wanted.analytes]
    unitless = [each.index for each in layout.measured if not each.heading.unit and each.unit_at is None]
    unclear = [sheet.headers[at] for at in unitless if may_be_no_element(sheet, at, headings)]
    if unclear := [header for header in unclear if not (is_named or wanted.is_said(header))]:
        layout.choices.append(
            f"these columns have no unit, and were read as concentrations: {', '.join(unclear)}. "
            "If one is a count or another quantity, have --columns ignore it."
        )


def _take_title_units(layout: Layout, text_around: list[list[str]]) -> None:
    bare = {
        column.index: column.heading.name
        for column in layout.measured
        if not column.heading.unit and column.unit_at is None and kind(column.heading.name) == "element"
    }
    if bare and (units := title_units(text_around, bare)):
        layout.measured = [
            replace(column, heading=replace(column.heading, unit=units.get(column.index, column.heading.unit)))
            for column in layout.measured
        ]
        stated = ", ".join(dict.fromkeys(units.values()))
        layout.choices.append(f"elements with no unit of their own are in {stated}, as the text around the table says.")


def _check_one_table(sheet: Sheet, wanted: Wanted, layout: Layout) -> None:
    """Two tables side by side may list their samples in different orders."""
    own, measured = layout.roles.get("sample_id"), [column.index for column in layout.measured]
    for at, header in enumerate(sheet.headers):
        if own is None or at == own or wanted.role(header) != "sample_id" or not measured:
            continue
        ids, others = cells.text(sheet.columns[own]), cells.text(sheet.columns[at])
        moved = np.asarray(pc.is_in(others, ids)) & np.asarray(pc.not_equal(others, ids)) & cells.filled(others)
        if min(own, at) < measured[0] < max(own, at) < measured[-1] and moved.any():
            layout.problem = (
                f"the columns {sheet.headers[own]!r} and {header!r} list the samples in different orders, as two "
                "tables side by side do. Save each table as a file of its own"
            )
