"""The columns of measurements, each with the columns that give its unit, its qualifier and its uncertainty."""

from collections import Counter
from dataclasses import dataclass, replace

from timbercube.inputs.analytes import Heading, guess, kind, recognise
from timbercube.inputs.tables.lookalikes import OTHER_MEANINGS
from timbercube.inputs.tables.qualifiers import are_limit_marks
from timbercube.inputs.tables.sheet import Sheet
from timbercube.inputs.tables.titles import is_about_results
from timbercube.inputs.tables.wanted import COMPANIONS, Wanted
from timbercube.inputs.uncertainties import split_spread
from timbercube.inputs.units import MASS_FRACTIONS, read_unit, stated_unit

# Units, qualifiers and types are a few words that keep coming back.
MOST_WORDS = 20
_FEW_NAMES = 3


@dataclass(frozen=True)
class AnalyteColumn:
    """One column of measurements, and the positions of its companions."""

    index: int
    heading: Heading
    unit_at: int | None = None
    qualifier_at: int | None = None
    uncertainty_at: int | None = None
    shares_qualifier: bool = False  # that column might belong to the analyte on its other side


def find_headings(sheet: Sheet, wanted: Wanted, taken: set[int]) -> dict[int, Heading]:
    """Each column that is not `taken` and whose header reads as an analyte, wanted or not."""
    # Word processors capitalise a leading δ. Δ2H, Δ15N and Δ34S can mean nothing else, so they show that habit.
    capitalised = any(header.startswith(("Δ", "∆")) and recognise(header) for header in sheet.headers)
    capitalised &= not any(header.startswith("δ") for header in sheet.headers)
    units = [stated_unit(unit) for unit in sheet.units] or [""] * len(sheet.headers)
    headings, guessed = {}, {}
    for index, (header, unit) in enumerate(zip(sheet.headers, units, strict=True)):
        heading = wanted.analyte(header)
        if not wanted.is_said(header):
            if capitalised and not heading:
                heading = recognise(header.replace("Δ", "δ").replace("∆", "δ"))
            if unit.startswith("‰") and not (heading and heading.unit):
                heading = recognise(f"{header} {unit}") or heading
            heading = heading or _with_its_uncertainty(sheet, index, wanted)
            if not heading and (near := guess(header)) and kind(near.name) == "element" and near.name in header:
                guessed[index] = near
        if heading and not (sheet.headers.count(header) > 1 and are_limit_marks(set(sheet.first_cells(index)))):
            headings[index] = heading
    headings |= _named_in_another_language(guessed, {heading.name for heading in headings.values()})
    return {at: replace(each, unit=each.unit or units[at]) for at, each in sorted(headings.items()) if at not in taken}


def _with_its_uncertainty(sheet: Sheet, index: int, wanted: Wanted) -> Heading | None:
    """The analyte of a column such as "Sr ± SD", whose cells hold both numbers."""
    spread, rest = split_spread(sheet.headers[index])
    heading = wanted.analyte(rest) if spread else None
    if spread and heading and any("±" in cell[1:] or "+/-" in cell[1:] for cell in sheet.first_cells(index)):
        return replace(heading, unit=heading.unit or spread.unit)
    return None


def _named_in_another_language(guessed: dict[int, Heading], found: set[str]) -> dict[int, Heading]:
    """Where several symbols each stand beside a word of their own, as in "Stronzio (Sr)", the words are their names."""
    counts = Counter(word for heading in guessed.values() for word in heading.unexplained)
    named = {
        at: replace(heading, unexplained=())
        for at, heading in guessed.items()
        if heading.name not in found and [counts[word] for word in heading.unexplained if word.isalpha()] == [1]
    }
    sure = {heading.name for heading in named.values() if heading.name not in OTHER_MEANINGS}
    return named if len(sure) >= _FEW_NAMES else {}


def companion_of(sheet: Sheet, index: int, wanted: Wanted) -> tuple[str, str] | None:
    """Which of `COMPANIONS` a column is, by its header or else by its cells, and of which analyte if it says."""
    header = sheet.headers[index]
    if (found := wanted.companion(header)) or wanted.is_said(header) or wanted.role(header):
        return found
    # Each page of a report may repeat the header.
    written = set(sheet.first_cells(index)) - {header}
    if len(written) > MOST_WORDS:
        return None
    about = heading.name if (heading := guess(header)) else ""
    if are_limit_marks(written):
        return "qualifier", about
    units = set(map(read_unit, written))
    is_units = None not in units and any(unit in MASS_FRACTIONS and unit != "%" for unit in units)
    is_needed = is_units and is_about_results(header) and ("unit", "") not in map(wanted.companion, sheet.headers)
    return ("unit", about) if is_needed else None


def with_companions(sheet: Sheet, headings: dict[int, Heading], wanted: Wanted, taken: set[int]) -> list[AnalyteColumn]:
    """A column for each of `headings`, tied to those of its companions that are not `taken`."""
    others = [at for at in range(len(sheet.headers)) if at not in headings and at not in taken]
    companions = {at: companion_of(sheet, at, wanted) for at in others}
    # A column called Unit may hold something else, such as the forest's management unit.
    for at, found in companions.items():
        if found and found[0] == "unit" and not any(map(read_unit, set(sheet.first_cells(at)))):
            companions[at] = None
    units, qualifiers, spreads = ([at for at in others if companions[at] == (what, "")] for what in COMPANIONS)
    stated = {heading.unit for heading in headings.values() if kind(heading.name) == "element"}
    columns = []
    for index, heading in headings.items():
        nearest = sorted(others, key=lambda at: (abs(at - index), -at))
        unit_at, qualifier_at, uncertainty_at = (
            next((at for at in nearest if companions[at] == (what, heading.name)), None) for what in COMPANIONS
        )
        if unit_at is None and len(units) == 1:
            # One column of units for a whole row is about its concentrations, but not those with a unit of their own.
            is_general = not heading.unit or len(stated) == 1
            unit_at = units[0] if kind(heading.name) == "element" and is_general else None
        elif unit_at is None:
            unit_at, _ = _beside(index, units, headings)
        shared = False
        if qualifier_at is None:
            qualifier_at, shared = _beside(index, qualifiers, headings)
        if uncertainty_at is None and index + 1 in spreads:
            uncertainty_at = index + 1
        columns.append(AnalyteColumn(index, heading, unit_at, qualifier_at, uncertainty_at, shared))
    return columns


def _beside(index: int, companions: list[int], headings: dict[int, Heading]) -> tuple[int | None, bool]:
    """The nameless companion of the analyte at `index`, and whether it might as well be its neighbour's.

    A table puts all such columns on one side of their analytes, with perhaps one other column between.
    """
    for reach in (1, 2):
        steps = [step for step in (reach, -reach) if companions and all(at - step in headings for at in companions)]
        if steps:
            return next((index + step for step in steps if index + step in companions), None), len(steps) > 1
    return None, False
