"""The genera that a cell declares, by their Latin names or by the names of the trade."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from timbercube.inputs.vocabulary import VOCABULARY, key_of, phrases

_MODIFIERS = set(VOCABULARY["woods"]["modifiers"].split())
# How a Latin genus and its epithet end. "African" and "blackwood" do not.
_SCIENTIFIC_NAME = re.compile(
    r"[a-z]+(a|u[ms]|[aeioy]s|on|[aeio]x|[ae]r|ops|gyne|[bp]e|go) (× ?|x )?"
    r"[a-z-]{2,}([aeiox]|um|[aeinouy]s|on|[aeo]r)\b"
    r"|[a-z]+ (spp?|species|cf|aff|indet)\b"
)
_TIMBER_GENERA = set(VOCABULARY["trade_names"])
_GENERA_OF: dict[str, list[str]] = {}
for _genus, _names in VOCABULARY["trade_names"].items():
    for _name in map(str.strip, _names.split(",")):
        _GENERA_OF.setdefault(_name, []).append(_genus)


@dataclass(frozen=True)
class Declared:
    """The genera in a cell, and what there is to say about it."""

    genera: tuple[str, ...] = ()
    note: str = ""
    fault: str = ""


@lru_cache(maxsize=4096)
def read_genera(cell: str) -> Declared:
    """Every genus that a cell names, in order.

    >>> read_genera("Betula pendula Roth, 1788; B. pubescens / Scots pine").genera
    ('Betula', 'Pinus')
    """
    text = unicodedata.normalize("NFKC", cell).replace("_", " ")
    if not key_of(text) or text in phrases("not_stated"):
        return Declared()
    text = re.sub(r"([^,;/+&|()]*)\(([^()]*)\)", lambda match: _unbracketed(match[1], match[2]), text)
    text = re.sub(r"[\d.]+ ?%", " ", text)
    genera: list[str] = []
    notes = []
    for mark, piece in _pieces(text):
        words = piece.strip("× ").split()
        if not words or (genera and _continues_a_name(mark, words, text)):
            continue
        if initial := re.match(r"([A-Za-z])\.", words[0]):
            if not any(genus.startswith(initial[1].upper()) for genus in genera):
                return Declared(fault=f"The genus is {cell}, but an initial fits many genera. Write it in full.")
            continue
        candidates = _candidates(words)
        if len(candidates) > 1:
            notes.append(f"{piece.strip()} may be {' or '.join(sorted(candidates))}. Give its genus.")
        genera += candidates if len(candidates) == 1 else _latin_genera(words, bool(candidates))
    return Declared(tuple(dict.fromkeys(genera)), " ".join(notes))


def read_woods(cell: str) -> list[str]:
    """Every wood that a cell names, with its genus where it shares that with the one before.

    >>> read_woods("Dalbergia oliveri/bariensis; D. latifolia Roxb., 1799, teak")
    ['Dalbergia oliveri', 'Dalbergia bariensis', 'Dalbergia latifolia Roxb.', 'teak']
    """
    woods: list[str] = []
    for mark, piece in _pieces(cell.replace("_", " ")):
        words, before = piece.split(), woods[-1].split() if woods else []
        if not words:
            continue
        if before and words[0].casefold() == f"{before[0][0]}.".casefold():
            words[0] = before[0]
        elif (
            len(before) > 1 and words[0].isalpha() and words[0].islower() and len(words) == 1 and not _candidates(words)
        ):
            words.insert(0, before[0])
        elif before and _continues_a_name(mark, words, cell):
            continue
        woods.append(" ".join(words))
    return woods


def latin(name: str) -> str:
    """The genus that a trade name stands for. Any other name is returned as it is.

    >>> latin("Birch"), latin("Cedar")
    ('Betula', 'Cedar')
    """
    candidates = _candidates(name.split())
    return candidates[0] if len(candidates) == 1 else name


def _pieces(text: str) -> list[tuple[str, str]]:
    """The pieces of a list of woods, each after the mark that comes before it."""
    parts = re.split(r"([,;/+|&\n]| and | or | und | - )", text)
    return list(zip(["", *parts[1::2]], parts[::2], strict=True))


def _unbracketed(outside: str, inside: str) -> str:
    """Brackets hold an author, a share, a word such as Tasmanian, or the Latin name that settles a trade name."""
    outer, inner = (set(map(str.capitalize, re.findall(r"\w+", text))) & _TIMBER_GENERA for text in (outside, inside))
    if inner:
        return f"{outside};{inside}" if outer else inside
    if set(outside.lower().split()) <= _MODIFIERS:
        return inside
    return f"{outside} {inside} " if _candidates(outside.split()) else f"{outside} "


def _candidates(words: list[str]) -> list[str]:
    """The genera that a trade name may mean. The longest name that leaves only harmless words counts."""
    letters = unicodedata.normalize("NFKD", " ".join(words).lower().replace("-", " "))
    plain = "".join(letter for letter in letters if letter.isalpha() or letter == " ").split()
    for size in (3, 2, 1):
        for start in range(len(plain) - size + 1):
            genera = _GENERA_OF.get(" ".join(plain[start : start + size]))
            if genera and set(plain[:start] + plain[start + size :]) <= _MODIFIERS:
                return genera
    return []


def _latin_genera(words: list[str], is_ambiguous: bool) -> list[str]:
    """The first word, and any timber genus that follows it without a separator, as in Pine-Birch."""
    parts = words[0].rstrip(".,:").split("-")
    if is_ambiguous:
        return [" ".join(words).capitalize()]
    if len(parts) > 1 and all(latin(part).capitalize() in _TIMBER_GENERA for part in parts):
        return [latin(part).capitalize() for part in parts]
    first = "-".join(parts).capitalize()
    # "Oak silky" is not known to be an oak, nor "African padauk" an African, so the words stay together.
    if first not in _TIMBER_GENERA and len(words) > 1 and not _is_scientific(words):
        return [" ".join(words).capitalize()]
    return [first, *(word for word in words[1:] if word in _TIMBER_GENERA)] if first else []


def _is_scientific(words: list[str]) -> bool:
    """Whether words are written as a genus, with its epithet or its author, and are not those of the trade."""
    plain = [word.lower() for word in words]
    if plain[0] in _MODIFIERS or _candidates(plain[:1]) or _candidates(plain[1:2]):
        return False
    if any(word in phrases("vernacular", "woods") for word in plain[:2]):
        return False
    is_author = words[1][0].isupper() and "." in words[1]
    return is_author or bool(_SCIENTIFIC_NAME.match(" ".join(plain)))


def _continues_a_name(mark: str, words: list[str], cell: str) -> bool:
    """Whether a piece is an epithet, an author or a year. In doubt it is a genus, which can accuse no one."""
    if words[0].capitalize() in _TIMBER_GENERA or _candidates(words):
        return False
    is_epithet = words[0].islower() and not cell.lstrip()[0].islower() and len(words) == 1
    is_author = (mark == "&" and len(words) == 1) or re.fullmatch(r"\w{2,}\.\S*", words[0]) is not None
    return is_epithet or is_author or not words[0][0].isalpha() or set(map(str.lower, words)) <= _MODIFIERS
