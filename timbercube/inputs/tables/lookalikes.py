"""Headers that read as an analyte but, given their neighbours or their values, are more likely something else."""

import numpy as np

from timbercube.inputs import cells
from timbercube.inputs.analytes import STRONTIUM_RATIO, Heading, kind
from timbercube.inputs.tables.sheet import FIRST_CELLS, Sheet
from timbercube.inputs.vocabulary import VOCABULARY, key_of, phrases, words_of

OTHER_MEANINGS = VOCABULARY["other_meanings"]
_INTERNAL_STANDARDS = VOCABULARY["substances"]["internal_standards"].split()
# Humidity, moisture and errors are given in per cent too, but these elements never are.
_NEVER_PER_CENT = ("Rh", "Se", "Sm", "U", "W")
# 87Sr/86Sr lies here in nearly all plants. No concentration keeps to so narrow a range.
_STRONTIUM_RATIOS = (0.70, 0.78)
# A multi-collector measures the isotopes of one element, and watches one or two others.
_MOST_SIGNALS = 3


def other_meaning(sheet: Sheet, index: int, headings: dict[int, Heading], is_expected: bool) -> str:
    """What else a column may be, or "" if it is the analyte that its heading says.

    `headings` are of all the columns that read as analytes. An analyte `is_expected` if the cube has it.
    """
    header, heading = sheet.headers[index], headings[index]
    if heading.name == STRONTIUM_RATIO and "87" not in header and not _are_strontium_ratios(sheet, index):
        return "another quantity, going by its values"
    if kind(heading.name) != "element":
        twins = (sheet.headers[at] for at, each in headings.items() if each == heading)
        is_capital = header.startswith("D") and any(twin.startswith(("d", "δ")) for twin in twins)
        return "a capital delta, which is another quantity" if is_capital else ""
    is_added = heading.name in _INTERNAL_STANDARDS and not is_expected
    if is_added and heading.by_channel and heading.unit in ("", "%"):
        return "the lab's internal standard"
    if heading.unit and not (heading.unit == "%" and heading.name in _NEVER_PER_CENT):
        return ""
    if index == 0 and cells.count_from_one(sheet.columns[index]):
        return "a serial number"
    if heading.name == "Sr" and len(sheet) > 2 and _are_strontium_ratios(sheet, index):
        return f"the isotope ratio {STRONTIUM_RATIO}"
    others = {sheet.headers[at]: each for at, each in headings.items() if sheet.headers[at] != header}
    elements = {text: each for text, each in others.items() if kind(each.name) == "element"}
    # A lab that gives each of its elements a unit would have given this one too.
    sure = {text: each for text, each in elements.items() if each.name not in OTHER_MEANINGS}
    units = [each.unit for text, each in sure.items() if each.unit or (each.name in text and not each.by_channel)]
    stands_out = bool(units) and all(units)
    if key_of(header) in ("34s", "s34") and not any(each.by_channel for each in elements.values()):
        return "δ34S"
    if heading.by_channel:
        is_signal = _has_signals(sheet, headings) or (stands_out and not is_expected)
        return "an instrument's signal, in volts or counts" if is_signal else ""
    symbol = _symbol(header, heading)
    if heading.name not in OTHER_MEANINGS:
        return "an abbreviation" if symbol not in ("", heading.name) and stands_out and not is_expected else ""
    if not symbol or (is_expected and (not others or _is_clear(symbol, heading))):
        return ""
    is_analyte = not stands_out and _is_in_company(symbol, elements, is_expected)
    return "" if is_analyte and not (heading.name == "N" and "E" in sheet.headers) else OTHER_MEANINGS[heading.name]


def may_be_no_element(sheet: Sheet, index: int, headings: dict[int, Heading]) -> bool:
    """Whether a column with no unit that is read as an element deserves a note.

    A mass such as Pb208 does if the table has internal standards, as an export of raw counts has. A letter such as P
    does unless there are elements on both sides of it.
    """
    elements = {at: each for at, each in headings.items() if kind(each.name) == "element"}
    if headings[index].by_channel:
        return any(each.by_channel and each.name in _INTERNAL_STANDARDS for each in elements.values())
    is_letter = len(sheet.headers[index]) == 1 and sheet.headers[index].upper() in OTHER_MEANINGS
    return is_letter and not min(elements, default=index) < index < max(elements, default=index)


def _is_clear(symbol: str, heading: Heading) -> bool:
    """Whether a symbol has two letters, in the cases that only chemists give them."""
    return len(symbol) == 2 and symbol == heading.name


def _is_in_company(symbol: str, others: dict[str, Heading], is_expected: bool) -> bool:
    """Whether the table's other elements show that this symbol is one too."""
    name = symbol.capitalize()
    written = [_symbol(text, each) or each.name for text, each in others.items()]
    if symbol != name and name in written:
        return False
    sure = [other for other in written if other.capitalize() not in OTHER_MEANINGS]
    if sure and not any(_cases(other) & _cases(symbol) for other in sure):
        # A cube's element is taken in any case, except that SE among Sr and Ca is nearly always an error.
        return is_expected and name != "Se" and len(name) == 2
    if is_expected or name not in VOCABULARY["relatives"]:
        return bool(sure) or (len(name) == 2 and (is_expected or symbol == name))
    return any(other.capitalize() in VOCABULARY["relatives"][name].split() for other in written)


def _has_signals(sheet: Sheet, headings: dict[int, Heading]) -> bool:
    """Whether the table is a multi-collector's, where a mass with no unit names a voltage."""
    by_mass = {each.name for each in headings.values() if each.by_channel and not each.unit}
    has_ratio = any("/" in each.name for each in headings.values())
    has_volts = any(phrases("signal").found_in(header) or "(V)" in header for header in sheet.headers)
    return len(by_mass) <= _MOST_SIGNALS and (has_ratio or has_volts)


def _are_strontium_ratios(sheet: Sheet, index: int) -> bool:
    values = cells.numbers(sheet.columns[index][:FIRST_CELLS], decimal_comma=True)
    within = (values >= _STRONTIUM_RATIOS[0]) & (values <= _STRONTIUM_RATIOS[1])
    return within.sum() > 0.9 * np.isfinite(values).sum()


def _symbol(header: str, heading: Heading) -> str:
    """The element's symbol as the header writes it, or "" if it is spelt out."""
    if heading.name.lower() not in words_of(header):
        return ""
    start = header.lower().find(heading.name.lower())
    return heading.name if heading.name in header else header[start : start + len(heading.name)]


def _cases(symbol: str) -> set[str]:
    """The habits that would write a symbol so. One capital letter fits two of them."""
    habits = {"lower": symbol.lower(), "upper": symbol.upper(), "proper": symbol[:1].upper() + symbol[1:].lower()}
    return {habit for habit, written in habits.items() if written == symbol} or {"proper"}
