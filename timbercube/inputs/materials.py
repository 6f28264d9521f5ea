"""What was measured: the whole wood, or something extracted from it."""

import re

from timbercube.inputs.vocabulary import folded, key_of, phrases

WHOLE_WOOD = "whole wood"
EXTRACTS = ("holocellulose", "cellulose", "lignin")


def split_material(text: str) -> tuple[str, str]:
    """The material that part of a folded header names, or "", and the rest of the text.

    >>> split_material("alpha-cellulose (‰)")
    ('cellulose', ' (‰)')
    """
    for name in (*EXTRACTS, WHOLE_WOOD):
        listed = phrases(name.replace(" ", "_"))
        if listed.found_in(text) and (match := re.search(rf"(?<![^\W\d]){listed.pattern}(?![^\W\d])", text)):
            return name, text[: match.start()] + text[match.end() :]
    return "", text


def canonical_material(cell: str) -> str:
    """Our name for the material in a cell. One that we do not know stays as written, in lower case.

    >>> [canonical_material(cell) for cell in ("Bulk wood", "α-Cellulose", "Oak veneer", "Wood charcoal", "n/a")]
    ['whole wood', 'cellulose', 'whole wood', 'wood charcoal', '']
    """
    text = folded(cell)
    name, rest = split_material(text)
    if name in EXTRACTS and "nitr" not in rest:
        return name
    if (name or phrases("product").found_in(text)) and not phrases("altered").found_in(text):
        return WHOLE_WOOD
    return "" if key_of(text) in ("", "unknown") or text in phrases("not_stated") else text
