"""The unit of a table's elements, where only a title, a heading over several columns or a footer gives it."""

import re
from collections.abc import Mapping, Sequence

from timbercube.inputs.analytes import kind
from timbercube.inputs.units import one_unit, read_unit, units_mentioned
from timbercube.inputs.vocabulary import phrases

# Much else is given in per cent, and PPB could be a firm, so a unit needs a word or a mark that introduces it.
_INTRODUCED = re.compile(r"(?i)(\b(in|en|as|w) |[(\[])(pp[bm]|k?cps|\S{1,3} ?/)")


def title_units(rows: Sequence[Sequence[str]], elements: Mapping[int, str]) -> dict[int, str]:
    """By column, the unit that `rows` give each of `elements`, if any. Several are given as "% or ppm".

    A phrase that names elements is about those alone. Any other cell spans the empty cells to its right, and the last
    row that reaches a column counts. The remaining columns take what the titles say.

    >>> title_units([["Birch, 95% dry"], ["", "Major elements (%)", "", "Traces in µg/kg"]], {1: "K", 2: "Ca", 3: "Sr"})
    {1: '%', 2: '%', 3: 'µg/kg'}
    """
    named: dict[str, list[str]] = {}
    spanned: dict[int, list[str]] = {}
    general: list[str] = []
    for row in rows:
        filled = [at for at, cell in enumerate(row) if cell]
        for start, end in zip(filled, [*filled[1:], max(elements) + 1], strict=False):
            label = row[start - 1] if start and (start == 1 or row[start - 1].endswith(":")) else ""
            units: list[str] = []
            for phrase in re.split(r";|\.\s", row[start]):
                for_others, by_element = _read_phrase(label, phrase)
                units += for_others
                named |= by_element
            if units and start:
                spanned |= {at: units for at in elements if start <= at < end}
            if label or not start or (len(filled) == 1 and " " in row[start]):
                general += units
    return {
        at: one_unit(units) for at, name in elements.items() if (units := named.get(name) or spanned.get(at) or general)
    }


def is_about_results(phrase: str) -> bool:
    """Whether a unit in this phrase could be that of the results, and not of their limits or errors."""
    return phrases("of_the_results").found_in(phrase) or not phrases("of_something_else").found_in(phrase)


def _read_phrase(label: str, phrase: str) -> tuple[list[str], dict[str, list[str]]]:
    """The units of elements in general, and of those that a phrase names."""
    units = [unit for clause in phrase.split(",") for unit in _units_of_results(label, clause)]
    names = _elements_named(phrase)
    if not (units and names):
        return units, {}
    if "except" in phrase:
        return units[:1], dict.fromkeys(names, units[1:] or [*units, "another unit"])
    return units if len(units) > 1 else [], dict.fromkeys(names, units)


def _elements_named(phrase: str) -> list[str]:
    """One capital is more often a degree, an initial or an appendix, so it counts only as in "K in ppm"."""
    words = re.findall(r"(?<![\w°])(?:[A-Z]\w+|[A-Z](?= in\b| and\b))", phrase)
    return [word for word in words if word not in ("In", "As") and kind(word) == "element"]


def _units_of_results(label: str, clause: str) -> list[str]:
    """`label` is the cell on the left, as in Units: ppm."""
    text = clause if units_mentioned(label) else f"{label} {clause}"
    units = units_mentioned(text) if is_about_results(text) else []
    if phrases("of_elements").found_in(text) or _elements_named(clause) or (not label and read_unit(clause)):
        return units
    return [unit for unit in units if unit != "%" and (_INTRODUCED.search(text) or read_unit(clause))]
