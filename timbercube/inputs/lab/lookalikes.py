"""Headers that read as an analyte but, among their neighbours, are more likely something else."""

import re

from timbercube.inputs.analytes import Heading, kind
from timbercube.inputs.lab.roles import header_key

# What else each symbol stands for in a table of trees and sites.
_OTHER_MEANINGS = {
    "N": "a count or a northing",
    "H": "a height",
    "Se": "a standard error",
    "Y": "a coordinate",
    "Rh": "relative humidity",
    "Pr": "precipitation",
    "P": "precipitation or a probability",
    "Ta": "a temperature",
    "Tm": "a temperature",
    "Sm": "soil moisture",
    "Ba": "basal area",
    "V": "a volume",
    "W": "a width or a weight",
    "U": "an uncertainty",
    "F": "a statistic",
    "I": "an index",
    "Mo": "a month",
    "Nb": "a count",
    "Pt": "a point",
    "Sn": "a serial number",
    "Lu": "land use",
    "In": "a length",
}
_RARE_EARTHS = ("La", "Ce", "Nd", "Eu", "Gd", "Dy", "Er", "Yb")
# No lab reports these without one of their relatives.
_RELATIVES = {
    "N": ("C",),
    "H": ("C",),
    "Rh": ("Ru", "Pd", "Ir", "Pt"),
    "Pt": ("Ru", "Pd", "Ir", "Au"),
    "Ta": ("Nb", "Hf"),
    **dict.fromkeys(("Pr", "Sm", "Tm", "Lu"), _RARE_EARTHS),
}
# Humidity, moisture and errors are given in per cent too, but these elements never are.
_NEVER_PER_CENT = ("Rh", "Se", "Sm", "U", "W")


def other_meaning(header: str, heading: Heading, neighbours: dict[str, Heading], asked: bool) -> str:
    """What else a header may be, or "" if it is the analyte that `heading` says.

    `neighbours` are all the table's headers that read as analytes. An analyte is `asked` for by a cube or --analytes.
    """
    others = {text: each for text, each in neighbours.items() if text != header}
    if kind(heading.name) == "isotope":
        has_small_delta = any(each == heading and text.startswith(("d", "δ")) for text, each in others.items())
        return "a capital delta, which is another quantity" if header.startswith("D") and has_small_delta else ""
    if header_key(header) in ("34s", "s34") and not heading.unit:
        return "" if any(each.by_channel for each in others.values()) else "δ34S"
    has_unit = heading.unit and not (heading.unit == "%" and heading.name in _NEVER_PER_CENT)
    symbol = _symbol(header, heading)
    if has_unit or heading.by_channel or not symbol or (heading.name not in _OTHER_MEANINGS and symbol == heading.name):
        return ""
    # A lab that gives each of its elements a unit would have given this one too.
    units = [
        each.unit
        for text, each in others.items()
        if kind(each.name) == "element" and each.name not in _OTHER_MEANINGS and (each.unit or each.name in text)
    ]
    stands_out = not asked and bool(units) and all(units)
    if heading.name not in _OTHER_MEANINGS:
        return "an abbreviation" if stands_out else ""
    return "" if not stands_out and _is_in_company(symbol, others, asked) else _OTHER_MEANINGS[heading.name]


def _is_in_company(symbol: str, others: dict[str, Heading], asked: bool) -> bool:
    """Whether the table's other elements show that this symbol is one too."""
    name = symbol.capitalize()
    elements = [_symbol(text, each) or each.name for text, each in others.items() if kind(each.name) == "element"]
    if symbol != name and name in elements:
        return False
    sure = [other for other in elements if other.capitalize() not in _OTHER_MEANINGS]
    if sure and not any(_cases(other) & _cases(symbol) for other in sure):
        # A cube's element is taken in any case, except that SE among Sr and Ca is nearly always an error.
        return asked and name != "Se"
    if asked or name not in _RELATIVES:
        return asked or bool(sure) or (len(symbol) == 2 and symbol == name)
    return any(other.capitalize() in _RELATIVES[name] for other in elements)


def _symbol(header: str, heading: Heading) -> str:
    """The element's symbol as the header writes it, or "" if it is spelt out."""
    match = re.search(rf"(?i)(?<![a-z]){heading.name}(?![a-z])", header)
    return match[0] if match else ""


def _cases(symbol: str) -> set[str]:
    """The habits that would write a symbol so. One capital letter fits two of them."""
    habits = {
        "lower": symbol.lower(),
        "upper": symbol.upper(),
        "proper": symbol[:1].upper() + symbol[1:2].lower() + symbol[2:],
    }
    return {habit for habit, written in habits.items() if written == symbol}
