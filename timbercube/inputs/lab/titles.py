"""The unit of a table's elements, where only a title, a heading over several columns or a footer gives it."""

import re
from collections.abc import Sequence

from timbercube.inputs.units import one_unit, units_mentioned

# A phrase with one of these words gives the unit of something else, unless it also speaks of the results.
_OF_SOMETHING_ELSE = re.compile(
    r"(?i)limit|grenze|\b(lo[dqr]|m?dl|rl|r?sd)s?\b|uncertain|error|precision|accura|deviation|recover|moisture|humid"
    r"|standard|calibrat|blank|spike|isotop|soil"
)
_OF_THE_RESULTS = re.compile(r"(?i)result|ergebnis|wynik|concentration")
# Much else is given in per cent, so that needs a word for it.
_OF_ELEMENTS = re.compile(r"(?i)result|ergebnis|wynik|conc|gehalt|element|oxide|major|values|data|unit|einheit|wt|m/m")


def title_units(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[str]:
    """For each of `columns`, the unit that `rows` give it: "" for none, and several as "% or ppm".

    A cell spans the empty cells to its right, and the last row that reaches a column counts. The other columns take
    what the titles say, which are the rows that are not a heading for each group of columns.

    >>> title_units([["Birch, 95% dry"], ["", "Major elements (%)", "", "Traces in µg/kg"]], [1, 2, 3])
    ['%', '%', 'µg/kg']
    """
    spanned: dict[int, list[str]] = {}
    general: list[str] = []
    for row in rows:
        filled = [at for at, cell in enumerate(row) if cell]
        for start, end in zip(filled, [*filled[1:], max(columns) + 1], strict=False):
            label = row[start - 1] if start and (start == 1 or row[start - 1].endswith(":")) else ""
            units = _units_of_results(label, row[start])
            if units and start:
                spanned |= {column: units for column in columns if start <= column < end}
            if len(filled) == 1 or start not in columns or label.endswith(":"):
                general += units
    return [one_unit(spanned.get(column, general)) for column in columns]


def is_about_results(phrase: str) -> bool:
    """Whether a unit in this phrase could be that of the results, and not of their limits or errors."""
    return bool(_OF_THE_RESULTS.search(phrase) or not _OF_SOMETHING_ELSE.search(phrase))


def _units_of_results(label: str, cell: str) -> list[str]:
    """`label` is the cell on the left, as in Units: ppm."""
    if re.fullmatch(r"\W*%\W*", cell) and not label:
        return ["%"]
    units = []
    for phrase in (f"{label if not units_mentioned(label) else ''} {part}" for part in re.split(r"[;,]|\.\s", cell)):
        if is_about_results(phrase):
            units += [unit for unit in units_mentioned(phrase) if unit != "%" or _OF_ELEMENTS.search(phrase)]
    return units
