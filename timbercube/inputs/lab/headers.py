"""What each column of a lab table or manifest is, from its header and its neighbours."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from timbercube.errors import InputError
from timbercube.inputs.analytes import Heading, kind, label, recognise
from timbercube.inputs.columns import NO_COLUMNS, ColumnMap
from timbercube.inputs.lab.limits import IS_BELOW, IS_DETECTED
from timbercube.inputs.lab.lookalikes import other_meaning
from timbercube.inputs.lab.roles import MAY_REPEAT, header_key, role_of
from timbercube.inputs.materials import canonical_material
from timbercube.inputs.uncertainties import split_spread
from timbercube.inputs.units import read_unit, stated_unit

# The columns that say more of an analyte's numbers: alone, as in "Units", or after its name, as in "Ni qualifier".
_COMPANIONS = {
    "unit": r"(?:result|conc(?:entration)?\.?|reporting)?[ _]?(?:units?|uom|units? of measure(?:ment)?|einheit)",
    "qualifier": r"(?:lab|result|data)?[ _]?"
    r"(?:qualifiers?|qual\.?|q|flags?|sign|operator|prefix|remark(?: code)?|<|< ?/? ?>|"
    rf"{IS_BELOW}|{IS_DETECTED})",
}
_SAID_BY_USER = -1


@dataclass(frozen=True)
class AnalyteColumn:
    """One column of measurements, and the positions of the columns that give each row's unit and its < or >."""

    index: int
    heading: Heading
    unit_at: int | None = None
    qualifier_at: int | None = None
    shares_qualifier: bool = False  # that column might belong to the analyte on its other side
    uncertainty_at: int | None = None


@dataclass
class Layout:
    """Column positions by role and by analyte. An analyte may have several columns."""

    roles: dict[str, int] = field(default_factory=dict)
    analytes: dict[str, list[AnalyteColumn]] = field(default_factory=dict)
    units_row: tuple[str, ...] = ()
    lookalikes: dict[str, str] = field(default_factory=dict)  # by header, why it was not taken for an analyte

    @property
    def measured(self) -> list[AnalyteColumn]:
        return [column for found in self.analytes.values() for column in found]

    @property
    def read_as(self) -> dict[int, str]:
        """By position, what each column that is used is read as."""
        uses: dict[int | None, str] = {index: role for role, index in self.roles.items()}
        for column in self.measured:
            uses[column.uncertainty_at] = "uncertainty"
            uses |= {column.unit_at: "unit", column.qualifier_at: "qualifier", column.index: column.heading.name}
        return {index: use for index, use in uses.items() if index is not None}

    def with_columns(self, columns: Iterable[AnalyteColumn]) -> "Layout":
        """The same layout, with these as its columns of measurements."""
        analytes: dict[str, list[AnalyteColumn]] = {}
        for column in columns:
            analytes.setdefault(column.heading.name, []).append(column)
        return replace(self, analytes=analytes)


@dataclass(frozen=True)
class Vocabulary:
    """What headers are read with: the analytes that are `wanted` (None for all), and the user's own `columns`."""

    wanted: tuple[str, ...] | None = None
    columns: ColumnMap = NO_COLUMNS

    def knows(self, header: str) -> bool:
        """Whether a cell would be a header. A manifest wants no analytes: there, CA and BR are countries."""
        if self.columns.meaning(header) or role_of(header):
            return True
        return self.wanted != () and self.analyte(header) is not None

    def role(self, header: str) -> tuple[str, int] | None:
        if meaning := self.columns.meaning(header):
            return (found[0], _SAID_BY_USER) if (found := role_of(meaning.name)) else None
        return role_of(header)

    def role_name(self, header: str) -> str:
        """The role that a header names, or "" if there is none."""
        return found[0] if (found := self.role(header)) else ""

    def analyte(self, header: str) -> Heading | None:
        if not (meaning := self.columns.meaning(header)):
            return _analyte(header, self.wanted)
        if not (heading := _analyte(meaning.name, self.wanted)):
            return None
        # The header may still be the only place that gives the unit.
        bracket = re.search(r"[(\[](.*)[)\]]", header)
        written = recognise(header) or Heading("", (bracket and read_unit(bracket[1])) or "")
        unit = stated_unit(meaning.unit) or heading.unit or written.unit
        return Heading(heading.name, unit, canonical_material(meaning.material) or heading.material or written.material)

    def companion(self, header: str) -> tuple[str, str] | None:
        """Whether a column is a "unit" or a "qualifier", and of which analyte, or "" if it does not say."""
        meaning = self.columns.meaning(header)
        for what, pattern in _COMPANIONS.items():
            if match := re.fullmatch(rf"(?i)(?:(.+?)[ _.(-]+)??{pattern}\)?", meaning.name if meaning else header):
                heading = self.analyte(match[1]) if match[1] else Heading("")
                return (what, heading.name) if heading else None
        spread, rest = split_spread(meaning.name if meaning else header)
        heading = self.analyte(rest) if rest else Heading("")
        return ("uncertainty", heading.name) if spread and heading else None


@lru_cache(maxsize=4096)
def _analyte(header: str, wanted: tuple[str, ...] | None) -> Heading | None:
    """An analyte that we know, or any other that is `wanted` by name."""
    if heading := recognise(header):
        return heading
    stem, _, bracket = header.replace("[", "(").partition("(")
    for name in (name for name in wanted or () if recognise(name) is None and header_key(name)):
        if header_key(name) == header_key(header):
            return Heading(name)
        if bracket and header_key(name) == header_key(stem):
            return Heading(name, read_unit(bracket) or bracket.strip(")] "))
    return None


def is_known(header: str, wanted: tuple[str, ...] | None) -> bool:
    return Vocabulary(wanted).knows(header)


def canonical(name: str) -> str:
    """The name for something given to --analytes."""
    return heading.name if (heading := recognise(name)) else name.strip()


@lru_cache(maxsize=256)
def lay_out(headers: tuple[str, ...], units: tuple[str, ...], roles: tuple[str, ...], words: Vocabulary) -> Layout:
    """Find `roles` and the wanted analytes. `units` is the row under the header, if there is one."""
    layout = Layout(roles=find_roles(headers, roles, words), units_row=units)
    northing = _northing(headers, units)
    if "lat" in roles and "lat" not in layout.roles and northing is not None:
        layout.roles["lat"] = northing
    headings = _headings(headers, units, words)
    neighbours = {headers[index]: heading for index, heading in headings.items()}
    found = []
    for index, heading in headings.items():
        header = headers[index]
        if index in layout.roles.values() or (words.wanted is not None and heading.name not in words.wanted):
            continue
        doubt = other_meaning(header, heading, neighbours, asked=words.wanted is not None)
        if index == northing or (header.upper() == "N" and not heading.unit and "e" in map(header_key, headers)):
            doubt = "a coordinate"
        if doubt and not words.columns.meaning(header):
            by_unit = f", or give its unit, as in {heading.name} (mg/kg)" if kind(heading.name) == "element" else ""
            layout.lookalikes[header] = (
                f"Column {header} was ignored, because it may be {doubt}. "
                f"If it is {label(heading.name)}, say so with --columns{by_unit}."
            )
        else:
            found.append(AnalyteColumn(index, heading))
    return layout.with_columns(_with_companions(found, headers, headings, words))


def find_roles(headers: tuple[str, ...], roles: tuple[str, ...], words: Vocabulary) -> dict[str, int]:
    """The position of each of `roles` that the table has."""
    found: dict[str, int] = {}
    for (role, rank), index in sorted((role, index) for index, role in enumerate(map(words.role, headers)) if role):
        if role not in roles:
            continue
        first = found.setdefault(role, index)
        if first != index and words.role(headers[first]) == (role, rank) and role not in MAY_REPEAT:
            raise InputError(f"columns {first + 1} and {index + 1} are both {role}. Rename or remove one.")
    return found


def _headings(headers: tuple[str, ...], units: tuple[str, ...], words: Vocabulary) -> dict[int, Heading]:
    """Each column that reads as an analyte, wanted or not."""
    # Word processors capitalise a leading δ. Δ2H, Δ15N and Δ34S can mean nothing else, so they show that habit.
    capitalised = any(re.match("[Δ∆] ?(2H|²H|D|15N|¹⁵N|34S|³⁴S)", header) for header in headers)
    capitalised &= not any(header.startswith("δ") for header in headers)
    headings = {}
    for index, header in enumerate(headers):
        unit = stated_unit(units[index]) if units else ""
        heading = words.analyte(header)
        if not words.columns.meaning(header):
            if capitalised and not heading:
                heading = recognise(re.sub("[Δ∆]", "δ", header))
            if unit.startswith("‰") and not (heading and heading.unit):
                heading = recognise(f"{header} {unit}") or heading
        if heading:
            headings[index] = replace(heading, unit=heading.unit or unit)
    return headings


def _with_companions(
    found: list[AnalyteColumn], headers: tuple[str, ...], headings: dict[int, Heading], words: Vocabulary
) -> list[AnalyteColumn]:
    """The columns, each tied to those that give its unit and its qualifier."""
    companions = [None if index in headings else words.companion(header) for index, header in enumerate(headers)]
    units, qualifiers = ([at for at, each in enumerate(companions) if each == (what, "")] for what in _COMPANIONS)
    stated = {column.heading.unit for column in found if kind(column.heading.name) == "element"}
    spreads = [at for at, each in enumerate(companions) if each == ("uncertainty", "")]
    tied = []
    for column in found:
        unit_at, qualifier_at = (_named(companions, (what, column.heading.name), column.index) for what in _COMPANIONS)
        if unit_at is None and len(units) == 1:
            # One column of units for a whole row is about its concentrations, but not those with a unit of their own.
            is_general = not column.heading.unit or len(stated) == 1
            unit_at = units[0] if kind(column.heading.name) == "element" and is_general else None
        elif unit_at is None:
            unit_at, _ = _beside(column.index, units, headings)
        shared = False
        if qualifier_at is None:
            qualifier_at, shared = _beside(column.index, qualifiers, headings)
        uncertainty_at = _named(companions, ("uncertainty", column.heading.name), column.index)
        if uncertainty_at is None and column.index + 1 in spreads:
            uncertainty_at = column.index + 1
        column = replace(column, uncertainty_at=uncertainty_at)
        tied.append(replace(column, unit_at=unit_at, qualifier_at=qualifier_at, shares_qualifier=shared))
    return tied


def _named(companions: list[tuple[str, str] | None], wanted: tuple[str, str], index: int) -> int | None:
    """The nearest companion that names this analyte."""
    return min(
        (at for at, each in enumerate(companions) if each == wanted), key=lambda at: abs(at - index), default=None
    )


def _beside(index: int, companions: list[int], headings: dict[int, Heading]) -> tuple[int | None, bool]:
    """The nameless companion of the analyte at `index`, and whether it might as well be its neighbour's.

    A table puts all such columns on one side of their analytes, with perhaps one other column between.
    """
    for reach in (1, 2):
        steps = [step for step in (reach, -reach) if companions and all(at - step in headings for at in companions)]
        if steps:
            return next((index + step for step in steps if index + step in companions), None), len(steps) > 1
    return None, False


def _northing(headers: tuple[str, ...], units: tuple[str, ...]) -> int | None:
    """The Y that pairs with an X: it has no unit, and sits beside the X or else beside no analyte."""
    keys = list(map(header_key, headers))
    if "x" in keys:
        for index in sorted(range(len(keys)), key=lambda index: abs(index - keys.index("x"))):
            if (
                recognise(headers[index]) == Heading("Y")
                and keys[index] == "y"
                and not (units and read_unit(units[index]))
            ):
                beside = headers[max(index - 1, 0) : index] + headers[index + 1 : index + 2]
                return index if "x" in map(header_key, beside) or not any(map(recognise, beside)) else None
    return None
