"""Analytes: the names that labs give them, and the one name that we use."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from timbercube.inputs.materials import split_material
from timbercube.inputs.units import MASS_FRACTIONS, folded, read_unit

# No noble gases and nothing short-lived: in a header, No, Ra and Am are something else.
_ELEMENTS = """H hydrogen, Li lithium, Be beryllium, B boron, C carbon, N nitrogen, O oxygen, F fluorine, Na sodium,
Mg magnesium, Al aluminium aluminum, Si silicon, P phosphorus, S sulphur sulfur, Cl chlorine, K potassium, Ca calcium,
Sc scandium, Ti titanium, V vanadium, Cr chromium, Mn manganese, Fe iron, Co cobalt, Ni nickel, Cu copper, Zn zinc,
Ga gallium, Ge germanium, As arsenic, Se selenium, Br bromine, Rb rubidium, Sr strontium, Y yttrium, Zr zirconium,
Nb niobium, Mo molybdenum, Ru ruthenium, Rh rhodium, Pd palladium, Ag silver, Cd cadmium, In indium, Sn tin,
Sb antimony, Te tellurium, I iodine, Cs caesium cesium, Ba barium, La lanthanum, Ce cerium, Pr praseodymium,
Nd neodymium, Sm samarium, Eu europium, Gd gadolinium, Tb terbium, Dy dysprosium, Ho holmium, Er erbium, Tm thulium,
Yb ytterbium, Lu lutetium, Hf hafnium, Ta tantalum, W tungsten, Re rhenium, Os osmium, Ir iridium, Pt platinum,
Au gold, Hg mercury, Tl thallium, Pb lead, Bi bismuth, Th thorium, U uranium"""
_OXIDES = """Li2O B2O3 Na2O MgO Al2O3 SiO2 P2O5 SO3 K2O CaO Sc2O3 TiO2 V2O5 Cr2O3 MnO MnO2 Mn2O3 Mn3O4 FeO Fe2O3 Fe3O4
CoO Co3O4 NiO CuO ZnO Ga2O3 As2O3 Rb2O SrO Y2O3 ZrO2 Nb2O5 MoO3 CdO SnO2 Cs2O BaO La2O3 CeO2 Nd2O3 HfO2 WO3 PbO ThO2"""
_SYMBOLS = {word.lower(): entry.split()[0] for entry in _ELEMENTS.split(",") for word in entry.split()}
_SUBSTANCES = _SYMBOLS | {oxide.lower(): oxide for oxide in _OXIDES.split()}

# A letter and a number are often something else, such as a percentile, so only measured isotopes count.
_ONE_LETTER_ISOTOPES = "10b 11b 19f 31p 32s 33s 34s 39k 41k 51v 89y 127i 182w 183w 184w 186w 235u 238u"
_LIGHT_ISOTOPES = "2h 13c 15n 18o 34s"
# With a capital, these are discrimination, enrichment or excess: other quantities than the δ values.
_CAPITAL_DELTAS = ("d13C", "d14C", "d17O", "d18O", "d33S", "d36S")

_DELTA = r"(?:delta|[dδ∂∆ẟ?])[ .-]?"
# Nitration is how timber labs isolate the hydrogen that does not exchange with moisture, so the two are one analyte.
# It is also written δ2Hn, but an n that stands apart is a count.
_NON_EXCHANGEABLE = r"nit(?:rated?|ro)?(?: cellulose)?|non[ .-]?ex(?:ch(?:angeable)?)?\.?|nex?|(?<![ (\[.,-])n"
# How an instrument measured an element: the gas in its collision cell, its resolution or view, or a spectral line.
_CHANNEL = (
    r"(?<![a-z\d/])(?:(?:[st]q-|mp )?(?:ked|no ?gas|he|hehe|helium|h2|o2|nh3|n2o|drc|cct|cri|ms/ms)(?: mode)?|"
    r"[lmh]r|axial|radial|i{1,2}(?= \d{3})|[kl][aαbβ][12]?|[1-8]\d\d[.,]\d{1,3}(?: ?nm)?|[1-8]\d\d ?nm)(?![a-z\d/])"
)


@dataclass(frozen=True)
class Heading:
    """What a header says: the analyte's canonical name, and its unit and material or ""."""

    name: str
    unit: str = ""
    material: str = ""
    by_channel: bool = field(default=False, compare=False)  # it names the mass, gas or line that was measured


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


@lru_cache(maxsize=4096)
def recognise(header: str) -> Heading | None:
    """The analyte that a header names. Any word that is not understood, as in "Sr SD", makes it something else.

    >>> recognise("δ¹⁸O (‰ VSMOW)").unit, recognise("88Sr (KED)").name, recognise("d13C_wood").material
    ('‰ VSMOW', 'Sr', 'whole wood')
    >>> recognise("Sr error"), recognise("Δ13C"), recognise("p_value")
    (None, None, None)
    """
    text = folded(header)
    if re.fullmatch(r"[pf][ .-]?(value|ratio)s?", text):
        return None
    if percent := re.fullmatch(r"(?:wt ?)?% ?([a-z]\w*)", text):
        text = f"{percent[1]} %"
    text = re.sub(rf"^(non[ .-]?ex\w*\.?|nitrated) ({_DELTA}(?:2 ?h|d))", r"\2 \1", text)
    # A material may come first, as in "Wood δ13C".
    material, rest = split_material(text)
    leads = bool(material) and text.endswith(rest)
    heading = _isotope(rest.strip(" -.:") if leads else text) or _element(rest.strip(" -.:") if leads else text)
    if heading is None:
        return None
    if re.search("[Δ∆]", header) and heading.name in _CAPITAL_DELTAS and not heading.unit.startswith("‰ "):
        return None
    return replace(heading, material=material) if leads else heading


def mentioned(header: str) -> set[str]:
    """The analytes that any word of a header names, whatever else it says.

    >>> sorted(mentioned("Gehalt Sr [mg/kg]")), sorted(mentioned("18O/16O roh"))
    (['Sr'], ['d18O'])
    """
    text = unicodedata.normalize("NFKC", header)
    # "Oxygen-18" is O-18.
    text = re.sub(r"(?i)[a-z]{6,}(?=[ -]?\d)", lambda name: _SYMBOLS.get(name[0].lower(), name[0]), text)
    found = set()
    for mass, symbol in (re.findall(r"\d+|\D+", isotope) for isotope in _LIGHT_ISOTOPES.split()):
        if re.search(rf"(?<!\d){mass} ?{symbol}|(?<![a-ce-z]){symbol}[ -]?{mass}(?!\d)", text.lower()):
            found.add(f"d{mass}{symbol.upper()}")
    if "d2H" in found or re.search(r"(?i)deuterium|\bD/H|\b[dδ]D", text):
        found |= {"d2H", "d2Hnit"}
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?i)[mµμunp]?g ?[/_ ] ?k?g", "", text))
    # Short words such as "in" and "as" are symbols only when they are written like one.
    written = [word for word in words if len(word) > 2 or word == word.capitalize() or word == words[0]]
    elements = {_SUBSTANCES[word.lower()] for word in written if word.lower() in _SUBSTANCES}
    return found | {name for name in elements if not (found and len(name) == 1)}


def _isotope(text: str) -> Heading | None:
    """A δ value or an isotope ratio."""
    for name, rest in _isotope_readings(text):
        material, rest = split_material(rest)
        if name == "d2H" and (marked := re.search(rf"(?<![a-z])(?:{_NON_EXCHANGEABLE})(?![a-z\d])", rest)):
            name, material, rest = "d2Hnit", "", rest[: marked.start()] + rest[marked.end() :]
        unit = read_unit(rest)
        has_delta = not name.startswith("d") or re.match(_DELTA, text)
        # Without its δ, 34S is a δ value only if it is in ‰.
        if unit is not None and (has_delta or unit.startswith("‰")):
            return None if unit in MASS_FRACTIONS and unit != "%" else Heading(name, unit, material)
    return None


def _isotope_readings(text: str) -> Iterator[tuple[str, str]]:
    """Each δ value or ratio that the text could start with, and the text after it."""
    ends = rf"(?=\b|v?smow|v?pdb|v?cdt|air|wood|bulk|cel|(?:{_NON_EXCHANGEABLE})\b)"
    if match := re.match(rf"{_DELTA}(?:d|2 ?h)(?:/1?h)?{ends}", text):
        yield "d2H", text[match.end() :]
    for pattern in (
        rf"(?P<mass>\d{{1,3}})(?:/\d+)?[ -]?(?P<symbol>[a-z]{{1,2}}?)(?:[/.]\d+(?P=symbol))?{ends}",
        rf"(?P<symbol>[a-z]{{1,2}})[ -]?(?P<mass>\d{{1,3}}){ends}",
    ):
        for match in (re.match(_DELTA + pattern, text), re.match(pattern, text)):
            if match and _is_nuclide(match["mass"], match["symbol"]):
                yield f"d{match['mass']}{_SYMBOLS[match['symbol']]}", text[match.end() :]
    for pattern in (
        r"(?P<top>\d+) ?(?P<symbol>[a-z]+) ?[/: .-]? ?(?P<bottom>\d+) ?(?P=symbol)\b",
        r"(?P<symbol>[a-z]+) ?(?P<top>\d+) ?[/: .-] ?(?P=symbol)? ?(?P<bottom>\d+)\b",
        r"(?P<top>\d+)/(?P<bottom>\d+) ?(?P<symbol>[a-z]+)\b",
    ):
        match = re.match(pattern, text)
        if match and _is_nuclide(match["top"], match["symbol"]) and _is_nuclide(match["bottom"], match["symbol"]):
            symbol = _SYMBOLS[match["symbol"]]
            yield f"{match['top']}{symbol}/{match['bottom']}{symbol}", text[match.end() :]


def _element(text: str) -> Heading | None:
    """An element or an oxide."""
    for name, rest, has_mass in _element_readings(text):
        material, rest = split_material(rest)
        # After a mass, STD is the mode without a gas. Anywhere else it is a standard deviation.
        channel = rf"{_CHANNEL}|[(\[] ?(?:[st]q-)?std ?[)\]]" if has_mass else _CHANNEL
        rest, channels = re.subn(channel, " ", rest)
        if (unit := read_unit(rest)) is not None:
            return Heading(name, unit, material, has_mass or channels > 0)
    return None


def _element_readings(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each substance that the text could start with, the text after it, and whether a mass came with it."""
    # A certificate gives both the name and the symbol: "Strontium (Sr)" or "Sr - Strontium".
    both = re.match(r"([a-z]+)[ (\[,-]+([a-z]+)\b[)\]]?", text)
    if both and both[1] != both[2] and _SYMBOLS.get(both[1], "") == _SYMBOLS.get(both[2]):
        yield _SYMBOLS[both[1]], text[both.end() :], False
    if (match := re.match(r"[a-z][a-z\d]*", text)) and match[0] in _SUBSTANCES:
        yield _SUBSTANCES[match[0]], text[match.end() :], False
    # A mass spectrometer's export names the isotope by which it measured an element: 88Sr, Sr88 or 31 -> 47 P.
    for pattern in (
        r"[\[x]?(?P<mass>\d+)\]?(?: ?-> ?\d+)? ?(?P<symbol>[a-z]{1,2})\b",
        r"(?P<symbol>[a-z]{1,2})[ .-]?(?P<mass>\d+)\b",
    ):
        if not (match := re.match(pattern, text)) or not _is_nuclide(match["mass"], match["symbol"]):
            continue
        if len(match["symbol"]) == 2 or match["mass"] + match["symbol"] in _ONE_LETTER_ISOTOPES.split():
            yield _SYMBOLS[match["symbol"]], text[match.end() :], True


def _is_nuclide(mass: str, symbol: str) -> bool:
    """Whether an element could have this mass, which keeps d1c and B1/2 from being isotopes."""
    if symbol not in _SYMBOLS or len(mass) > 3:
        return False
    # The list skips some elements, so an element's place in it is a little under its atomic number.
    place = list(dict.fromkeys(_SYMBOLS.values())).index(_SYMBOLS[symbol]) + 1
    return 2 * place - 1 <= int(mass) <= 3 * place + 3
