"""What a reader wants of a table, and what its user has said of it. Together they say what a header means."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from timbercube.inputs.analytes import Heading, closest, recognise
from timbercube.inputs.materials import canonical_material
from timbercube.inputs.positions import axis_of, stated_order
from timbercube.inputs.uncertainties import split_spread
from timbercube.inputs.units import read_unit, stated_unit
from timbercube.inputs.vocabulary import VOCABULARY, folded, key_of, phrases

IGNORE, ROWS, COLUMNS = "ignore", "rows", "columns"
# What --columns may say of a whole table: it has a record on each row, has one in each column, or is not to be read.
TABLE_MEANINGS = (ROWS, COLUMNS, IGNORE)
# The columns that say more of an analyte's numbers.
COMPANIONS = ("unit", "qualifier", "uncertainty")
LONG_ROLES = ("analyte", "result")
_SAID_BY_USER = -1
# A folder may hold thousands of small tables with the same headers.
_remembered = lru_cache(maxsize=4096)


@dataclass(frozen=True)
class Meaning:
    """What one header means. `name` is a role such as shipment_id, an analyte such as d18O, or `IGNORE`."""

    header: str
    name: str
    unit: str = ""
    material: str = ""


@dataclass(frozen=True)
class ColumnMap:
    """The meanings that a user has given to headers. It can be hashed and pickled, and is false when empty.

    >>> columns = ColumnMap((Meaning("Container", "shipment_id"),))
    >>> columns.meaning("CONTAINER").name, columns.meaning("Sr")
    ('shipment_id', None)
    """

    meanings: tuple[Meaning, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.meanings)

    def meaning(self, header: str) -> Meaning | None:
        """What the user said of this header. An exact match comes first, then one that differs in case or spacing."""
        return self._by_header.get(header) or self._by_header.get(_unspaced(header)) if self.meanings else None

    def of_table(self, *names: str) -> str:
        """Which of `TABLE_MEANINGS` the user gave a table, under the first of its names that has one, or ""."""
        said = [meaning.name for meaning in map(self.meaning, names) if meaning]
        return next((choice for name in said for choice in TABLE_MEANINGS if name in phrases(choice)), "")

    @property
    def record(self) -> list[list[str]]:
        """The meanings as plain lists, for the record and the key of a run or cube."""
        return [[each.header, each.name, each.unit, each.material] for each in self.meanings]

    @cached_property
    def _by_header(self) -> dict[str, Meaning]:
        return {_unspaced(each.header): each for each in self.meanings} | {each.header: each for each in self.meanings}


NO_COLUMNS = ColumnMap()


@dataclass(frozen=True, eq=False)
class Wanted:
    """One kind of table. Where a header could have two of its roles, it has the earlier."""

    roles: tuple[str, ...]
    required: tuple[tuple[str, ...], ...] = ()  # of each group of roles, the table must have one
    analytes: tuple[str, ...] | None = ()  # None for all that the table has
    columns: ColumnMap = NO_COLUMNS
    has_margins: bool = False  # it may have comments, footers and rows such as Mean, which are no records

    @property
    def measures(self) -> bool:
        """Whether analytes are looked for. In a manifest, CA and BR are countries."""
        return self.analytes != ()

    @_remembered
    def knows(self, text: str) -> bool:
        """Whether a cell would be a header."""
        return bool(self.columns.meaning(text) or self._concerns(text))

    def meaning(self, header: str) -> str:
        """The header to read a column by, or "" to ignore it. A meaning for another kind of table does not count."""
        if not (said := self.columns.meaning(header)):
            return header
        if said.name == IGNORE:
            return ""
        is_mistyped = self.measures and not _roles_by_key(tuple(VOCABULARY["roles"])).get(key_of(said.name))
        return said.name if is_mistyped or self._concerns(said.name) else header

    def is_said(self, header: str) -> bool:
        """Whether the user has said how this kind of table is to read a header."""
        return (said := self.columns.meaning(header)) is not None and self.meaning(header) in (said.name, "")

    @_remembered
    def ranks(self, header: str) -> dict[str, int]:
        """The roles that a header can have, and how good it is for each, in which lower is better."""
        found = self._ranks(self.meaning(header))
        return dict.fromkeys(found, _SAID_BY_USER) if found and self.is_said(header) else found

    def role(self, header: str) -> str:
        return next(iter(self.ranks(header)), "")

    @_remembered
    def analyte(self, header: str) -> Heading | None:
        """The analyte that a header names, whether or not it is one of `analytes`."""
        heading = _analyte(self.meaning(header), self.analytes) if self.measures else None
        if not (heading and (said := self.columns.meaning(header))):
            return heading
        # The header may still be the only place that gives the unit.
        written = closest(header) or Heading("")
        unit = stated_unit(said.unit) or heading.unit or split_bracket(header)[1] or written.unit
        return Heading(heading.name, unit, canonical_material(said.material) or heading.material or written.material)

    @_remembered
    def companion(self, header: str) -> tuple[str, str] | None:
        """Which of `COMPANIONS` a header names, and of which analyte, or "" if it does not say."""
        text = self.meaning(header)
        cuts = [0, *(gap.end() for gap in re.finditer(r"[ _.(-]+", text))]
        readings = [(text[cut:], text[:cut]) for cut in cuts] + [(text[:cut], text[cut:]) for cut in cuts[1:]]
        found = [(what, rest) for word, rest in readings for what in COMPANIONS[:2] if word in phrases(what)]
        spread, rest = split_spread(text)
        for what, about in [*found, ("uncertainty", rest)] if spread else found:
            if heading := self.analyte(about.strip(" _.()-")) if about else Heading(""):
                return what, heading.name
        return None

    def _ranks(self, text: str) -> dict[str, int]:
        known = _roles_by_key(self.roles + LONG_ROLES * self.measures)
        return known.get(key_of(text)) or known.get(key_of(_without_remark(text)), {})

    def _concerns(self, text: str) -> bool:
        is_place = "lon" in self.roles and (axis_of(text) or stated_order(text))
        return bool(self._ranks(text) or is_place or (self.measures and _analyte(text, self.analytes)))


def split_bracket(header: str) -> tuple[str, str]:
    """Result and mg/kg, from "Result (mg/kg)"."""
    stem, _, bracket = header.replace("[", "(").partition("(")
    return (stem, unit) if (unit := read_unit(bracket)) else (header, "")


@_remembered
def _without_remark(header: str) -> str:
    """A header without a unit in brackets, or a template's word such as "required"."""
    return " ".join(phrases("obligation").without(split_bracket(header)[0].split()))


@_remembered
def _roles_by_key(roles: tuple[str, ...]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for role in roles:
        # A role that the vocabulary does not list is known by its own name alone.
        listed = phrases(role, "roles").ranks if role in VOCABULARY["roles"] else {}
        for key, rank in ({key_of(role): 0} | listed).items():
            found.setdefault(key, {})[role] = rank
    return found


@_remembered
def _analyte(header: str, wanted: tuple[str, ...] | None) -> Heading | None:
    """An analyte that we know, or any other that is `wanted` by name."""
    if heading := recognise(header):
        return heading
    stem, _, bracket = header.replace("[", "(").partition("(")
    for name in (name for name in wanted or () if recognise(name) is None and key_of(name)):
        if key_of(name) == key_of(header):
            return Heading(name)
        if bracket and key_of(name) == key_of(stem):
            return Heading(name, read_unit(bracket) or bracket.strip(")] "))
    return None


def _unspaced(header: str) -> str:
    return folded(header).replace(" ", "")
