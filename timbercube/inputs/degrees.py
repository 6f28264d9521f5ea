"""A longitude or latitude as people write it."""

import math
import re

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_AFTER_DEGREES = r"(?: *(?:[°º˚*:]|[O-](?=\d)|DEG(?:REES?)?|D) *| +|$)"
_AFTER_MINUTES = r"(?: *(?:['′’´`:]|-(?=\d)|MIN|M) *| +|$)"
_AFTER_SECONDS = r" *(?:[\"″”]|['′’´`]{2}|SEC)?"
_SEXAGESIMAL = re.compile(
    rf"([-−–+]?) *{_NUMBER}{_AFTER_DEGREES}(?:{_NUMBER}{_AFTER_MINUTES}(?:{_NUMBER}{_AFTER_SECONDS})?)?"
)


def to_degrees(cell: str, hemispheres: str) -> float:
    """Decimal degrees, or NaN if the cell is no angle. `hemispheres` is "EW" for a longitude and "NS" for a latitude.

    No coordinate has thousands, so a comma is a decimal mark.

    >>> [to_degrees(cell, "NS") for cell in ("52,500", "S 52.5°", "52 30 00N", "-52:30", "52 E")]
    [52.5, -52.5, 52.5, -52.5, nan]
    """
    # In 52d30m15s the s stands for seconds, and not for south.
    cell = re.sub(r"(M *[\d.,]+) *S", r'\1"', cell.upper())
    cell = re.sub(r"NORTH|SOUTH|EAST|WEST", lambda word: word[0][0], cell)
    bare = cell.strip().strip(hemispheres + " ")
    letters = cell.replace(bare, "", 1).strip()
    match = _SEXAGESIMAL.fullmatch(bare)
    if not match or len(letters) + len(match[1]) > 1:
        return math.nan
    pieces = [piece.replace(",", ".") for piece in match.groups()[1:] if piece]
    # Only the last piece can have a fraction: "52.5 24.1" is a pair of coordinates.
    if any("." in piece for piece in pieces[:-1]) or any(float(piece) > 60 for piece in pieces[1:]):
        return math.nan
    sign = -1 if match[1] not in ("", "+") or letters == hemispheres[1] else 1
    return sign * sum(float(piece) / 60**place for place, piece in enumerate(pieces))
