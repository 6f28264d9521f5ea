"""Analytes: the names that labs give them, and the one name that we use."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from timbercube.inputs.materials import split_material
from timbercube.inputs.units import MASS_FRACTIONS, split_unit
from timbercube.inputs.vocabulary import HAN, VOCABULARY, folded, phrases

STRONTIUM_RATIO = "87Sr/86Sr"

_ELEMENTS = [entry.split() for entry in VOCABULARY["substances"]["elements"].split(",")]
_PLACES = {names[0].lower(): place for place, names in enumerate(_ELEMENTS, 1)}
_SUBSTANCES = {word.lower(): names[0] for names in _ELEMENTS for word in names}
_SUBSTANCES |= {oxide.lower(): oxide for oxide in VOCABULARY["substances"]["oxides"].split()}
_ONE_LETTER_ISOTOPES = VOCABULARY["substances"]["one_letter_isotopes"].lower().split()
_LIGHT_RATIOS = {"2H/1H": "d2H", "13C/12C": "d13C", "15N/14N": "d15N", "18O/16O": "d18O", "34S/32S": "d34S"}
_USUAL_RATIOS = {"Sr": STRONTIUM_RATIO} | {name[-1]: name for name in _LIGHT_RATIOS.values()}
# With a capital, these are discrimination, enrichment or excess: other quantities than the δ values.
_CAPITAL_DELTAS = ("d13C", "d14C", "d17O", "d18O", "d33S", "d36S")
# On a Russian keyboard, Ca is often typed with the Cyrillic letters that look the same.
_CYRILLIC_TWINS = str.maketrans("АВСЕНКМОРТасеор", "ABCEHKMOPTaceop")
_SHORT_WORD = re.compile(r"^[^\W\d_]{1,2}(?![^\W_])")

_START = r"(?<![^\W_])"
_DELTA = r"(?:delta|del|[dδ∂∆ẟ?])[ .-]?"
# Nitration is how timber labs isolate the hydrogen that does not exchange with moisture, so the two are one analyte.
# It is also written δ2Hn, but an n that stands apart is a count.
_NON_EXCHANGEABLE = r"nit(?:rated?|ro)?(?: cellulose)?|non[ .-]?ex(?:ch(?:angeable)?)?\.?|nex?|(?<=^)n"
_END = r"(?=\b|v?smow|v?pdb|v?cdt|air|wood|bulk|cel|(?:nit(?:rated?)?|nonex\w*|nex?|n)\b)"
_DEUTERIUM = re.compile(rf"{_START}{_DELTA}(?:d|2 ?h)(?:/1?h)?{_END}")
_DELTAS = (
    rf"{_START}(?P<delta>{_DELTA})?(?P<mass>\d{{1,3}})(?:/\d+)?[ -]?(?P<symbol>[a-z]{{1,2}}?)"
    rf"(?:[/.]\d+(?P=symbol))?{_END}",
    rf"{_START}(?P<delta>{_DELTA})?(?P<symbol>[a-z]+?)[ -]?(?P<mass>\d{{1,3}}){_END}",
)
_RATIOS = (
    rf"{_START}x?(?P<top>\d+) ?(?P<symbol>[a-z]+) ?[/: .-]? ?(?P<bottom>\d+) ?(?P=symbol)\b",
    rf"{_START}(?P<symbol>[a-z]+) ?(?P<top>\d+) ?[/: .-] ?(?P=symbol)? ?(?P<bottom>\d+)\b",
    rf"{_START}(?P<top>\d+)/(?P<bottom>\d+) ?(?P<symbol>[a-z]+)\b",
)
# A mass spectrometer's export names the isotope by which it measured an element: 88Sr, Sr88 or 31 -> 47 P.
_MASSES = (
    rf"{_START}x?(?P<mass>\d+)\]?(?: ?-> ?\d+)? ?(?P<symbol>[a-z]{{1,2}})\b",
    rf"{_START}(?P<symbol>[a-z]{{1,2}})[ .-]?(?P<mass>\d+)\b",
)
# How an instrument measured an element: the gas in its collision cell, its resolution or view, or a spectral line.
_CHANNEL = (
    r"(?<![a-z\d/])(?:(?:[st]q-|mp )?(?:ked|no ?gas|he|hehe|helium|h2|o2|nh3|n2o|drc|cct|cri|ms/ms)(?: mode)?|"
    r"[lmh]r|axial|radial|i{1,2}(?= \d{3})|[kl][aαbβ][12]?|[1-8]\d\d[.,]\d{1,3}(?: ?nm)?|[1-8]\d\d ?nm)(?![a-z\d/])"
)
_WORD = re.compile(rf"[{HAN}]|[^\W\d_{HAN}][^\W_{HAN}]*")
# It stands among the unexplained words of a header such as 13C or "Total P", which has no others but says too little.
_UNSURE = "?"


@dataclass(frozen=True)
class Heading:
    """What a header says: the analyte's canonical name, and its unit and material or ""."""

    name: str
    unit: str = ""
    material: str = ""
    by_channel: bool = field(default=False, compare=False)  # it names the mass, gas or line that was measured
    unexplained: tuple[str, ...] = ()  # its other words


@lru_cache(maxsize=4096)
def kind(name: str) -> Literal["isotope", "element", "other"]:
    """Oxides count as elements. "other" is a column that only --analytes names."""
    if _SUBSTANCES.get(name.lower()) == name:
        return "element"
    return "isotope" if recognise(name) == Heading(name) else "other"


def label(name: str) -> str:
    """The name for people.

    >>> label("d18O"), label("d2Hnit"), label("Sr")
    ('δ18O', 'δ2Hnit', 'Sr')
    """
    return f"δ{name[1:]}" if name.startswith("d") and kind(name) == "isotope" else name


def recognise(header: str) -> Heading | None:
    """The analyte that a header names. Any word that is not understood, as in "Sr SD", makes it something else.

    >>> recognise("δ¹⁸O (‰ VSMOW)").unit, recognise("88Sr (KED)").name, recognise("d13C_wood").material
    ('‰ VSMOW', 'Sr', 'whole wood')
    >>> recognise("Sr error"), recognise("Δ13C"), recognise("p_value")
    (None, None, None)
    """
    heading = closest(header)
    return None if heading is None or heading.unexplained or is_capital_delta(header) else heading


@lru_cache(maxsize=4096)
def guess(header: str) -> Heading | None:
    """The analyte that a header may give, though it has words that are not understood.

    >>> guess("Gehalt Sr [mg/kg]").name, guess("18O/16O roh").name, guess("Sr in soil"), guess("Ca/Sr")
    ('Sr', 'd18O', None, None)
    """
    heading = closest(header)
    if heading is None:
        return None
    others = [word for word in heading.unexplained if word != _UNSURE]
    is_compound = any("/" in word or (word not in ("in", "as") and recognise(word)) for word in others)
    # A number among the words may be a factor, as in "ppm x 1000".
    has_factor = heading.unit and any(word.lstrip("x×")[:2] == "10" for word in others)
    # Among other words, DD is decimal degrees or a day.
    is_no_delta = heading.name == "d2H" and others and not re.search("dD|[δ2²]|(?i:del)", header)
    if is_compound or has_factor or is_no_delta or phrases("not_the_value").found_in(" ".join(others)):
        return None
    return replace(heading, name=_LIGHT_RATIOS.get(heading.name, heading.name))


def is_capital_delta(header: str) -> bool:
    """Whether a header like Δ13C names another quantity than the δ value. With a scale such as VPDB, it does not."""
    heading = closest(header) if "Δ" in header or "∆" in header else None
    return heading is not None and heading.name in _CAPITAL_DELTAS and not heading.unit.startswith("‰ ")


@lru_cache(maxsize=4096)
def closest(header: str) -> Heading | None:
    """Of the analytes that some part of a header names, the one that leaves the fewest words unexplained."""
    written = _SHORT_WORD.sub(lambda word: word[0].translate(_CYRILLIC_TWINS), unicodedata.normalize("NFKC", header))
    text = folded(written)
    if len(text) > 200 or text in phrases("statistic"):
        return None
    readings = [*_isotopes(text), *_elements(text, _WORD.findall(written))]
    return min(readings, key=lambda heading: len(heading.unexplained), default=None)


def _isotopes(text: str) -> Iterator[Heading]:
    """Each δ value or isotope ratio in a header."""
    if match := _DEUTERIUM.search(text):
        yield _isotope("d2H", match, True)
    for match in (match for pattern in _RATIOS for match in re.finditer(pattern, text)):
        if _is_nuclide(match["top"], match["symbol"]) and _is_nuclide(match["bottom"], match["symbol"]):
            symbol = _SUBSTANCES[match["symbol"]]
            if not (heading := _isotope(f"{match['top']}{symbol}/{match['bottom']}{symbol}", match, True)).unit:
                yield heading
    for match in (match for pattern in _DELTAS for match in re.finditer(pattern, text)):
        if _is_nuclide(match["mass"], match["symbol"]):
            name = f"d{match['mass']}{_SUBSTANCES[match['symbol']]}"
            heading = _isotope(name, match, bool(match["delta"]))
            if _UNSURE not in heading.unexplained or name in _LIGHT_RATIOS.values():
                yield heading


def _isotope(name: str, match: re.Match[str], has_delta: bool) -> Heading:
    rest, marked = f"{match.string[match.end() :]} {match.string[: match.start()]}", 0
    if name == "d2H":
        rest, marked = re.subn(rf"(?<![a-z])(?:{_NON_EXCHANGEABLE})(?![a-z\d])", " ", rest)
    material, rest = split_material(rest)
    unit, others = split_unit(rest)
    # The element's name may stand beside it, as in "Oxygen δ18O".
    others = tuple(word for word in others if word in _PLACES or not name.endswith(_SUBSTANCES.get(word, "?")))
    # Without its δ, 34S is a δ value only if it is in ‰.
    if not (has_delta or unit.startswith("‰")):
        others += (_UNSURE,)
    if unit in MASS_FRACTIONS and unit != "%":
        others += (unit,)
    return Heading("d2Hnit", unit, unexplained=others) if marked else Heading(name, unit, material, False, others)


def _elements(text: str, as_written: list[str]) -> Iterator[Heading]:
    """Each element or oxide in a header."""
    found = [(match, match[0], False) for match in _WORD.finditer(text) if match[0] in _SUBSTANCES]
    for match in (match for pattern in _MASSES for match in re.finditer(pattern, text)):
        mass, symbol = match["mass"], match["symbol"]
        if _is_nuclide(mass, symbol) and (len(symbol) == 2 or mass + symbol in _ONE_LETTER_ISOTOPES):
            found.append((match, symbol, True))
    for match, word, has_mass in found:
        name = _SUBSTANCES[word]
        material, rest = split_material(f"{text[: match.start()]} {text[match.end() :]}")
        # After a mass, STD is the mode without a gas. Anywhere else it is a standard deviation.
        rest, channels = re.subn(rf"{_CHANNEL}|[(\[] ?(?:[st]q-)?std ?[)\]]" if has_mass else _CHANNEL, " ", rest)
        unit, others = split_unit(rest)
        # A certificate gives both the name and the symbol, as in "Strontium (Sr)".
        others = tuple(other for other in others if other == word or _SUBSTANCES.get(other.strip("-")) != name)
        heading = Heading(name, unit, material, has_mass or channels > 0, others)
        # Further into a header, the letters of a symbol are more often a word, a grade or a part of a unit.
        is_further_in = text[: match.start()].strip("[( ") and word == name.lower() and not has_mass
        if phrases("of_isotopes").found_in(rest):
            yield _ratio_in_words(heading, rest)
        elif not is_further_in or (name != "In" and not others and (unit or material or len(word) > 1)):
            yield heading
        elif name != "In" and name in as_written:
            yield replace(heading, unexplained=others or (_UNSURE,))


def _ratio_in_words(element: Heading, words: str) -> Heading:
    """What a header such as "Strontium isotope ratio" gives, which is never the element's concentration."""
    ratio = _USUAL_RATIOS.get(element.name)
    # The values of a strontium ratio show what it is.
    is_of_isotopes = ratio == STRONTIUM_RATIO or phrases("isotope").found_in(words)
    if not ratio or element.unit in MASS_FRACTIONS or not is_of_isotopes:
        return replace(element, unexplained=(*element.unexplained, "ratio"))
    if ratio == STRONTIUM_RATIO or element.unit.startswith("‰"):
        return replace(element, name=ratio)
    return replace(element, name=ratio, unexplained=(*element.unexplained, _UNSURE))


def _is_nuclide(mass: str, element: str) -> bool:
    """Whether an element could have this mass, which keeps d1c and B1/2 from being isotopes."""
    # The list skips some elements, so an element's place in it is a little under its atomic number.
    place = _PLACES.get(_SUBSTANCES.get(element, "").lower())
    return place is not None and len(mass) <= 3 and 2 * place - 1 <= int(mass) <= 3 * place + 3
