"""What was measured: the whole wood, or something extracted from it."""

import re

from timbercube.inputs.units import folded

WHOLE_WOOD = "whole wood"
_IN_HEADERS = {
    "holocellulose": r"holo[ -]?cell?ulose",
    "cellulose": r"(?:(?:alpha|α|a)[ -]?)?(?:[cz]ell?ulos[ea]|cell?\b\.?)(?: extract(?:ed)?)?",
    "lignin": r"lignine?",
    WHOLE_WOOD: r"(?:(?:whole|bulk|raw|solid|total|heart|sap)[ -]?)?wood|bulk|whole|holz|bois|madeira|madera",
}
EXTRACTS = tuple(name for name in _IN_HEADERS if name != WHOLE_WOOD)
# A cell may also name the thing that the wood came as.
_PRODUCTS = r"\b(timber|lumber|veneer|plywood|board|plank|log|core|sawdust|shaving|flooring)s?\b"
# Treatment changes the isotopes, so these are materials of their own.
_ALTERED = r"nitr|char|burn|extract|treated|pulp|paper|bark|resin"
_NOT_STATED = ("na", "n/a", "n.a.", "nan", "none", "null", "unknown", "-", "?")


def split_material(text: str) -> tuple[str, str]:
    """The material that part of a folded header names, or "", and the rest of the text.

    >>> split_material("alpha-cellulose (‰)")
    ('cellulose', ' (‰)')
    """
    for name, pattern in _IN_HEADERS.items():
        if match := re.search(rf"(?<![^\W\d])(?:{pattern})(?![^\W\d])", text):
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
    if (name or re.search(_PRODUCTS, text)) and not re.search(_ALTERED, text):
        return WHOLE_WOOD
    return "" if text in _NOT_STATED else text
