"""The units of analytes: how labs spell them, and how one becomes another."""

import re
from functools import lru_cache

from timbercube.inputs.vocabulary import HAN, VOCABULARY, folded, phrases

# Powers of ten, relative to mg/kg.
MASS_FRACTIONS = {"%": 4, "g/kg": 3, "mg/g": 3, "mg/kg": 0, "ppm": 0, "µg/g": 0, "g/t": 0}
MASS_FRACTIONS |= {"µg/kg": -3, "ng/g": -3, "ppb": -3, "ng/kg": -6, "pg/g": -6, "g/100g": 4, "mg/100g": 1}
_SCALES = {"smow": "VSMOW", "pdb": "VPDB", "cdt": "VCDT", "air": "AIR"}
_OTHER_UNITS = re.compile(r"‰|k?cps|counts|intensity|a\.u\.|[mµnp]?(g|mol|eq|bq)/\w+")
_OUR_SPELLING = {
    theirs: ours for ours, listed in VOCABULARY["spellings"].items() for theirs in map(str.strip, listed.split(","))
}
_SPELLINGS = re.compile(
    rf"(?<![a-zа-я])(?:{'|'.join(map(re.escape, sorted(_OUR_SPELLING, key=len, reverse=True)))})(?![a-zа-я])"
)
_FRACTION = re.compile(r"\b([mµnp]?g|[mµ]?mol)(?: */ *|[ .·∙*]?)(kg|g|l)(?: ?\^?[-−–]1)?\b")
# VSMOW2 and SLAP2 replaced the used-up standards, and define the same scale.
_SCALE_VARIANTS = re.compile(
    r"\bv[ .-]?(?=smow|pdb|cdt)|(?<=smow)(?:[ -]?2)?(?:[ /-]*slap ?2?)?|(?<=pdb)[ /-]*lsvec|(?<=air)[ .-]*n2"
)
_AMOUNT = re.compile(r"(?<![\w.,-])[\d.,]*\d ?(%|pp[bm]|\S{1,3}/\S+)")
_WORD = re.compile(rf"[‰%{HAN}]|[^\s()\[\]{{}},;:，‰%{HAN}]+")


@lru_cache(maxsize=4096)
def split_unit(text: str) -> tuple[str, tuple[str, ...]]:
    """The unit in a text, in our spelling or "", and the words that it leaves unexplained.

    >>> split_unit("ppm (parts per million)"), split_unit("RSD, мг/кг")
    (('ppm', ()), ('mg/kg', ('rsd',)))
    """
    unit, others = "", []
    for word in _spelled(text):
        found = f"‰ {_SCALES[word]}" if word in _SCALES else word
        is_unit = word in _SCALES or word in MASS_FRACTIONS or _OTHER_UNITS.fullmatch(word)
        if not is_unit or conversion(found, unit) != 1:
            others.append(word)
        elif unit in ("", "‰"):
            unit = found
    return unit, tuple(phrases("filler").without(others))


def read_unit(text: str) -> str | None:
    """A unit in our spelling; "" if the text states none, and None if it says something else.

    >>> read_unit("ug g-1 dry weight"), read_unit("per mil vs. VSMOW2"), read_unit("Conc."), read_unit("RSD")
    ('µg/g', '‰ VSMOW', '', None)
    """
    unit, others = split_unit(text)
    # A bracket after a unit may explain it, in any language.
    stem, _, gloss = text.replace("[", "(").partition("(")
    is_explained = split_unit(stem) == (unit, ()) and all(map(str.isalpha, others))
    if unit and is_explained and not phrases("not_the_value").found_in(gloss):
        return unit
    return None if others else unit


def units_mentioned(sentence: str) -> list[str]:
    """The units of elements in a sentence. One that follows a number is part of an amount, and does not count.

    >>> units_mentioned("Results in ug/kg, after digestion in 2% acid")
    ['µg/kg']
    """
    words = [word.strip(".*=") for word in _spelled(_AMOUNT.sub("", sentence))]
    return [word for word in words if word in (*MASS_FRACTIONS, "cps", "kcps") or word.endswith(("g/l", "g/ml"))]


def _spelled(text: str) -> list[str]:
    """A text's words, with each unit in our spelling."""
    text = _SPELLINGS.sub(lambda found: _OUR_SPELLING[found[0]], folded(text))
    text = _SCALE_VARIANTS.sub("", _FRACTION.sub(r" \1/\2 ", text))
    return [word if word == "a.u." else word.strip(".") for word in _WORD.findall(text) if word.strip("-–/.|*")]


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
