"""A longitude or latitude whose minutes, seconds or hemisphere stand in other columns, or in its header."""

import re
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.header_rows import header_words
from timbercube.inputs.sheets import Sheet

_PARTS = {"'": "m|mins?|minutes?|minutos?", '"': "s|secs?|seconds?|segundos?"}
_HEMISPHERE = "hemisphere|hemi?|dir|direction|ref"
_LETTERS = {"lon": ("e", "w", "east", "west"), "lat": ("n", "s", "north", "south")}


def with_whole_degrees(sheet: Sheet, axis_of: Callable[[str], str]) -> Sheet:
    """The sheet with each coordinate in one column, and its other columns emptied. No column moves.

    `axis_of` gives "lon" or "lat" for the header of a coordinate.
    """
    headers, columns = list(sheet.headers), list(sheet.columns)
    for at, header in enumerate(sheet.headers):
        if not headers[at] or (axis := axis_of(header)) not in _LETTERS:
            continue
        parts = _part_columns(sheet, at)
        hemisphere = _hemisphere_column(sheet, at, axis, max([at, *parts]) + 1)
        if parts:
            pieces = [pc.replace_substring_regex(cells.text(columns[at]), r"^(-?\d+)°?$", r"\1°")]
            for part, mark in zip(parts, _PARTS, strict=False):
                pieces.append(pc.replace_substring_regex(cells.text(columns[part]), r"(\d)$", rf"\1{mark}"))
            columns[at] = pc.if_else(cells.filled(columns[at]), pc.binary_join_element_wise(*pieces, ""), "")
        if hemisphere is not None:
            columns[at] = _signed(columns[at], pc.utf8_upper(cells.text(columns[hemisphere])))
        elif _header_says_negative(header, axis):
            columns[at] = _signed(columns[at], pa.repeat("S", len(sheet)))
        for used in parts if hemisphere is None else [*parts, hemisphere]:
            headers[used], columns[used] = "", pa.nulls(len(sheet), pa.string())
    return replace(sheet, headers=headers, columns=columns)


def _part_columns(sheet: Sheet, at: int) -> list[int]:
    """The columns of minutes and seconds: named after the coordinate, or next to its whole degrees."""
    spaced, stem = list(map(header_words, sheet.headers)), _stem(sheet.headers[at])
    # Beside "lat max", "lat min" is no number of minutes.
    if f"{stem} max" in spaced:
        return []
    found: list[int] = []
    for names in _PARTS.values():
        named = [index for index, words in enumerate(spaced) if re.fullmatch(rf"{re.escape(stem)} ({names})", words)]
        beside = (found or [at])[-1] + 1
        if named and named[0] != at:
            found.append(named[0])
        elif beside < len(spaced) and re.fullmatch(f"({names})?", spaced[beside]) and _is_next_part(sheet, beside):
            found.append(beside)
        else:
            break
    return found


def _is_next_part(sheet: Sheet, at: int) -> bool:
    """Whether a column holds sixtieths, and the one before it whole numbers."""
    before, own = cells.text(sheet.columns[at - 1]), cells.text(sheet.columns[at])
    whole, sixtieths = cells.matches(before, r"^-?\d+[°']?$"), cells.matches(own, r"^[0-5]?\d([.,]\d+)?['\"]?$")
    return 2 * int((whole & sixtieths).sum()) > len(sheet)


def _hemisphere_column(sheet: Sheet, at: int, axis: str, after: int) -> int | None:
    """The column of N and S, or of E and W. One with no header must be next to its coordinate."""
    stem, (plus, minus, *_) = re.escape(_stem(sheet.headers[at])), _LETTERS[axis]
    pattern = rf"({stem} )?({_HEMISPHERE}|{plus} ?{minus}|{minus} ?{plus})"
    for index, header in sorted(enumerate(sheet.headers), key=lambda each: abs(each[0] - after)):
        # A bare Direction elsewhere may be that of a slope.
        is_named = re.fullmatch(pattern, header_words(header)) and not re.fullmatch("(?i)dir|direction|ref", header)
        if is_named or (index in (at - 1, after) and re.fullmatch(f"({pattern})?", header_words(header))):
            written = cells.text(sheet.columns[index])
            is_letter = cells.matches(written, f"(?i)^({'|'.join(_LETTERS[axis])})$")
            if 2 * is_letter.sum() > cells.filled(written).sum():
                return index
    return None


def _header_says_negative(header: str, axis: str) -> bool:
    said = set(header_words(header).split())
    return bool(said & set(_LETTERS[axis][1::2])) and not said & set(_LETTERS[axis][::2])


def _signed(column: pa.Array, hemispheres: pa.Array) -> pa.Array:
    """With a minus sign in the south and the west, unless the cell has a sign or a letter of its own."""
    written = cells.text(column)
    negative = cells.matches(hemispheres, "^[SW]") & cells.matches(written, r"^\d[^NSEWnsew]*$")
    return pc.if_else(negative, pc.binary_join_element_wise("-", written, ""), written)


def _stem(header: str) -> str:
    return re.sub(r" (d|deg|degrees?|graus|grados)$", "", header_words(header))
