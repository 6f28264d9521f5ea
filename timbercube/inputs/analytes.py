"""Analytes: the names that labs give them, the one name that we use, and their units."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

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

# Powers of ten, relative to mg/kg.
_MASS_FRACTIONS = {"%": 4, "g/kg": 3, "mg/g": 3, "mg/kg": 0, "ppm": 0, "µg/g": 0, "g/t": 0}
_MASS_FRACTIONS |= {"µg/kg": -3, "ng/g": -3, "ppb": -3, "ng/kg": -6, "pg/g": -6, "g/100g": 4, "mg/100g": 1}
_SCALES = {"smow": "VSMOW", "pdb": "VPDB", "cdt": "VCDT", "air": "AIR"}
_SPELLINGS = [
    (r"[μµ]|\bmc(?=g)|\bu(?=g|mol)", "µ"),
    (r"per ?mill?e?|\b[o0]/[o0]{2}|%o\b|%0|\bmur\b", " ‰ "),
    (r"\b(wt|weight|mass)\.?[ -]*(%|pct|percent)|% *(wt|w/w|m/m)\b|\b(percent|pct)\b", " % "),
    (r"\b([mµnp]?g|[mµ]?mol)(?: */ *| per |[ .·*]?)(kg|g|l)(?: ?\^?[-−]1)?\b", r" \1/\2 "),
    (r"\bcounts(/| per )s(ec|econd)?\b", "cps"),
    (r"\bv[ -]?(?=smow|pdb|cdt)|(?<=smow)[ /-]*slap|(?<=air)[ -]*n2", ""),
]
_FILLER = """vs vs. in conc conc. concentration content total tot mean avg average value result ratio dw dm dry weight
wt matter normalised normalized xrf icp ms oes aes icpms icp-ms icp-oes icp-aes irms"""
_OTHER_UNITS = {"‰", "cps", "kcps", "counts", "intensity", "a.u."}


@dataclass(frozen=True)
class Heading:
    """What a header says: the analyte's canonical name, and its unit or ""."""

    name: str
    unit: str = ""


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

    >>> recognise("δ¹⁸O (‰ VSMOW)"), recognise("SR_ppm"), recognise("Sr error")
    (Heading(name='d18O', unit='‰ VSMOW'), Heading(name='Sr', unit='ppm'), None)
    """
    text = _folded(header)
    if percent := re.fullmatch(r"(?:wt ?)?% ?([a-z]\w*)", text):
        text = f"{percent[1]} %"
    for name, rest in _readings(text):
        if (unit := read_unit(rest)) is not None:
            return Heading(name, unit)
    return None


def read_unit(text: str) -> str | None:
    """A unit in our spelling; "" if the text states none, and None if it says something else."""
    text = re.sub(r"[()\[\]{},;:]", " ", _folded(text))
    for pattern, spelling in _SPELLINGS:
        text = re.sub(pattern, spelling, text)
    words = [word for word in text.replace("‰", " ‰ ").split() if word.strip("-/") and word not in _FILLER.split()]
    scales = [_SCALES[word] for word in words if word in _SCALES]
    units = list(dict.fromkeys(word for word in words if word not in _SCALES))
    if scales:
        return f"‰ {scales[0]}" if units in ([], ["‰"]) else None
    if len(units) != 1:
        return None if units else ""
    known = units[0] in _MASS_FRACTIONS or units[0] in _OTHER_UNITS
    return units[0] if known or re.fullmatch(r"[mµnp]?(g|mol|eq|bq)/\w+", units[0]) else None


def conversion(unit: str, to: str) -> float | None:
    """What to multiply by, or None where one unit cannot become the other. An unstated unit is taken to match.

    >>> conversion("%", "mg/kg"), conversion("cps", "ppm")
    (10000.0, None)
    """
    if unit == to or not unit or not to or ("‰" in (unit, to) and unit[0] == to[0]):
        return 1.0
    if unit in _MASS_FRACTIONS and to in _MASS_FRACTIONS:
        return 10.0 ** (_MASS_FRACTIONS[unit] - _MASS_FRACTIONS[to])
    return None


def _folded(text: str) -> str:
    """Lower case, with superscripts as digits and underscores as spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().replace("_", " ").split())


def _readings(text: str) -> list[tuple[str, str]]:
    """Each analyte that the text could start with, and the text after it."""
    found = []
    delta = r"(?:delta|[dδ∂∆ẟ])[ -]?"
    if match := re.match(rf"{delta}(?:d|2 ?h|h ?2)(?:/1?h)?[ (\[-]*nit(?:rated?|ro)?(?![a-z])", text):
        found.append(("d2Hnit", text[match.end() :]))
    if match := re.match(rf"{delta}d\b", text):
        found.append(("d2H", text[match.end() :]))
    for pattern in (
        r"(?P<mass>\d{1,3})(?:/\d+)?[ -]?(?P<symbol>[a-z]{1,2}?)(?:/\d+(?P=symbol))?(?=\b|v?smow|v?pdb|v?cdt|air)",
        r"(?P<symbol>[a-z]{1,2})[ -]?(?P<mass>\d{1,3})\b",
    ):
        match = re.match(delta + pattern, text)
        if match and _is_nuclide(match["mass"], match["symbol"]):
            found.append((f"d{match['mass']}{_SYMBOLS[match['symbol']]}", text[match.end() :]))
    for pattern in (
        r"(?P<top>\d+) ?(?P<symbol>[a-z]+) ?[/: .-]? ?(?P<bottom>\d+) ?(?P=symbol)\b",
        r"(?P<symbol>[a-z]+) ?(?P<top>\d+) ?[/: .-] ?(?P=symbol)? ?(?P<bottom>\d+)\b",
        r"(?P<top>\d+)/(?P<bottom>\d+) ?(?P<symbol>[a-z]+)\b",
    ):
        match = re.match(pattern, text)
        if match and _is_nuclide(match["top"], match["symbol"]) and _is_nuclide(match["bottom"], match["symbol"]):
            symbol = _SYMBOLS[match["symbol"]]
            found.append((f"{match['top']}{symbol}/{match['bottom']}{symbol}", text[match.end() :]))
    if (match := re.match(r"[a-z][a-z\d]*", text)) and match[0] in _SUBSTANCES:
        found.append((_SUBSTANCES[match[0]], text[match.end() :]))
    # A mass spectrometer's export names the isotope by which it measured an element: 88Sr or Sr88.
    for pattern in (r"(?P<mass>\d+) ?(?P<symbol>[a-z]{2})\b", r"(?P<symbol>[a-z]{2})[ -]?(?P<mass>\d+)\b"):
        if (match := re.match(pattern, text)) and _is_nuclide(match["mass"], match["symbol"]):
            found.append((_SYMBOLS[match["symbol"]], text[match.end() :]))
    return found


def _is_nuclide(mass: str, symbol: str) -> bool:
    """Whether an element could have this mass, which keeps d1c and B1/2 from being isotopes."""
    if symbol not in _SYMBOLS or len(mass) > 3:
        return False
    # The list skips some elements, so an element's place in it is a little under its atomic number.
    place = list(dict.fromkeys(_SYMBOLS.values())).index(_SYMBOLS[symbol]) + 1
    return 2 * place - 1 <= int(mass) <= 3 * place + 3
