"""The units of analytes: how labs spell them, and how one becomes another."""

import re
import unicodedata
from functools import lru_cache

# Powers of ten, relative to mg/kg.
MASS_FRACTIONS = {"%": 4, "g/kg": 3, "mg/g": 3, "mg/kg": 0, "ppm": 0, "µg/g": 0, "g/t": 0}
MASS_FRACTIONS |= {"µg/kg": -3, "ng/g": -3, "ppb": -3, "ng/kg": -6, "pg/g": -6, "g/100g": 4, "mg/100g": 1}
_SCALES = {"smow": "VSMOW", "pdb": "VPDB", "cdt": "VCDT", "air": "AIR"}
_OTHER_UNITS = {"‰", "cps", "kcps", "counts", "intensity", "a.u."}
_SPELLINGS = [
    (r"[μµ]|\?(?=g ?/)|\bmc(?=g)|\bu(?=g|mol)", "µ"),
    (r"per ?mill?e?|promille|\b[o0]/[o0]{2}|%o\b|%0|\bmur\b", " ‰ "),
    (r"\b(wt|weight|mass)\.?[ -]*(%|pct|percent)|% *(wt|w/w|m/m)\b|\b(percent|pct)\b", " % "),
    (r"\b([mµnp]?g|[mµ]?mol)(?: */ *| per |[ .·*]?)(kg|g|l)(?: ?\^?[-−]1)?\b", r" \1/\2 "),
    (r"\bcounts(/| per )s(ec|econd)?\b", "cps"),
    # VSMOW2 and SLAP2 replaced the used-up standards, and define the same scale.
    (r"\bv[ -]?(?=smow|pdb|cdt)|(?<=smow)(?:[ -]?2)?(?:[ /-]*slap ?2?)?|(?<=pdb)[ /-]*lsvec|(?<=air)[ -]*n2", ""),
]
# Words that say nothing of the unit.
_FILLER = """vs vs. in of conc conc. concentration concentrations content total tot mean avg average value values result
results ratio ratios dw d.w. dm ts tm dry weight wt matter basis normalised normalized corrected corr corr. calibrated
final measured scale element elements trace isotope isotopes stable xrf pxrf icp ms oes aes icpms icp-ms icp-oes icp-aes
irms ea-irms"""


@lru_cache(maxsize=4096)
def read_unit(text: str) -> str | None:
    """A unit in our spelling; "" if the text states none, and None if it says something else.

    >>> read_unit("ug g-1 dry weight"), read_unit("per mil vs. VSMOW2"), read_unit("Conc."), read_unit("RSD")
    ('µg/g', '‰ VSMOW', '', None)
    """
    words = [word for word in _spelled(text) if word.strip("-/.|") and word not in _FILLER.split()]
    scales = [_SCALES[word] for word in words if word in _SCALES]
    units = list(dict.fromkeys(word for word in words if word not in _SCALES))
    if scales:
        return f"‰ {scales[0]}" if units in ([], ["‰"]) else None
    if len(units) != 1:
        return None if units else ""
    known = units[0] in MASS_FRACTIONS or units[0] in _OTHER_UNITS
    return units[0] if known or re.fullmatch(r"[mµnp]?(g|mol|eq|bq)/\w+", units[0]) else None


def units_mentioned(sentence: str) -> list[str]:
    """The units of elements in a sentence. One that follows a number is part of an amount, and does not count.

    >>> units_mentioned("Results in ug/kg, after digestion in 2% acid")
    ['µg/kg']
    """
    without_amounts = re.sub(r"(?<![\w.,-])[\d.,]*\d ?(%|pp[bm]|\S{1,3}/\S+)", "", sentence)
    words = [word.strip(".*=") for word in _spelled(without_amounts)]
    return [word for word in words if word in MASS_FRACTIONS or re.fullmatch(r"k?cps|[mµn]g/m?l", word)]


def _spelled(text: str) -> list[str]:
    """A text's words, with each unit in our spelling."""
    text = re.sub(r"[()\[\]{},;:]", " ", folded(text))
    for pattern, spelling in _SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return text.replace("‰", " ‰ ").split()


def stated_unit(cell: str) -> str:
    """The unit in a cell that is meant to hold one. One that we do not know stays as written, and so never converts."""
    unit = read_unit(cell)
    return cell.strip("()[] ") if unit is None else unit


def conversion(unit: str, to: str) -> float | None:
    """What to multiply by, or None where one unit cannot become the other. An unstated unit is taken to match.

    >>> conversion("%", "mg/kg"), conversion("cps", "ppm")
    (10000.0, None)
    """
    if unit == to or not unit or not to or ("‰" in (unit, to) and unit[0] == to[0]):
        return 1.0
    if unit in MASS_FRACTIONS and to in MASS_FRACTIONS:
        return 10.0 ** (MASS_FRACTIONS[unit] - MASS_FRACTIONS[to])
    return None


def one_unit(units: list[str]) -> str:
    """The unit that these all are, or "" if there are none. Units that differ give "% or ppm", which never converts."""
    if all(conversion(unit, units[0]) == 1 for unit in units):
        return units[0] if units else ""
    return " or ".join(dict.fromkeys(units))


def folded(text: str) -> str:
    """Lower case, with superscripts as digits and underscores as spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().replace("_", " ").split())
