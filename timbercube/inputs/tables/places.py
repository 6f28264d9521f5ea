"""The columns that hold coordinates, in a reference or in a table of plots."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.analytes import recognise
from timbercube.inputs.positions import axis_of, read_positions, stated_order
from timbercube.inputs.tables.sheet import Sheet
from timbercube.inputs.tables.wanted import Wanted
from timbercube.inputs.vocabulary import key_of, phrases, words_of

_SIDES = {"lon": ("east", "west"), "lat": ("north", "south")}
_PARTS = {"minutes": "'", "seconds": '"'}
_PARTNERS = {"lon": "lat", "x": "y"}


@dataclass(frozen=True)
class CoordinatePairs:
    pairs: list[tuple[int, int]]  # one place, or the corners of an outline; longitude first
    remark: str = ""  # on the choice among several
    problem: str = ""  # why none could be chosen


@dataclass(frozen=True)
class _Pair:
    columns: tuple[int, int]
    names: str
    other_words: list[str]  # those of its headers that name neither an axis nor a unit
    is_projected: bool  # it is called x and y
    is_said: bool  # by the user

    @property
    def number(self) -> int | None:
        return next((int(word[:9]) for word in reversed(self.other_words) if word.isdecimal()), None)

    @property
    def is_own_place(self) -> bool:
        return not phrases("own_place").without(self.other_words)

    @property
    def rank(self) -> tuple[bool, ...]:
        """Lower is better."""
        return not self.is_said, not self.is_own_place, bool(self.other_words), self.is_projected


def axis_columns(sheet: Sheet, wanted: Wanted) -> dict[int, tuple[str, str]]:
    """By position, the axis that each column of coordinates names, and its header's other words."""
    headers = list(map(wanted.meaning, sheet.headers))
    found = {at: axis for at, header in enumerate(headers) if (axis := axis_of(header))}
    if not wanted.measures:
        return found
    # Y is also yttrium. It is a coordinate if it has no unit, and sits beside an X or else beside no analyte.
    xs = [at for at, (axis, _) in found.items() if axis == "x"]
    for at in [at for at in found if recognise(headers[at])]:
        beside = headers[max(at - 1, 0) : at] + headers[at + 1 : at + 2]
        is_paired = at - 1 in xs or at + 1 in xs or (xs and not any(map(recognise, beside)))
        is_paired = headers[at] == "y" if wanted.is_said(sheet.headers[at]) else is_paired
        if not is_paired or found[at][1] or (sheet.units and recognise(f"Y {sheet.units[at]}") != recognise("Y")):
            del found[at]
    return found


def coordinate_pairs(sheet: Sheet, wanted: Wanted, is_needed: bool = True) -> CoordinatePairs:
    """The columns of each row's place. Unless a pair `is_needed`, one that may be another place is passed over."""
    pairs = _all_pairs(sheet, wanted)
    numbered = [pair for pair in pairs if pair.number is not None]
    corners = [pair for pair in numbered if pair.is_projected == numbered[0].is_projected]
    if len(corners) >= 3:
        return CoordinatePairs([pair.columns for pair in sorted(corners, key=lambda pair: pair.number or 0)])
    pairs = [pair for pair in pairs if pair.is_own_place or (is_needed and not pair.is_projected)]
    if not pairs:
        return CoordinatePairs([])
    best, *others = sorted(pairs, key=lambda pair: pair.rank)
    # Columns that only repeat the best are no rivals.
    repeated = [sheet.columns[at] for at in best.columns]
    others = [pair for pair in others if [sheet.columns[at] for at in pair.columns] != repeated]
    if others and others[0].rank == best.rank:
        problem = f"there are several pairs of coordinates ({best.names}; {others[0].names}). "
        return CoordinatePairs([], problem=problem + "Say which are lon and lat with --columns" if is_needed else "")
    lon, lat = (wanted.meaning(sheet.headers[at]) for at in best.columns)
    # Beside both coordinates, an o stands for the sign of degrees.
    if "o" in words_of(lon) and "o" not in words_of(lat) and is_needed:
        return CoordinatePairs([], problem=f"the O in {lon!r} may be east or west. Write E or W")
    # A plain "Latitude" beside "Harvest latitude" may be the supplier's office.
    rivals = [pair for pair in others if pair.other_words and not pair.is_projected and is_needed]
    if best.is_said or (best.is_own_place and not rivals):
        return CoordinatePairs([best.columns])
    other = f", but could be in {rivals[0].names}" if rivals else ""
    remark = f"the places were taken from {best.names}{other}. If that is wrong, say so with --columns."
    return CoordinatePairs([best.columns], remark)


def _all_pairs(sheet: Sheet, wanted: Wanted) -> list[_Pair]:
    """Two columns are a pair if their headers have the same other words, as "GPS lat" and "GPS lon" do."""
    axes = axis_columns(sheet, wanted)
    said = {at for at in axes if wanted.is_said(sheet.headers[at])}
    axes = {at: axis for at, axis in axes.items() if at in said or axis not in map(axes.get, said)}
    xs, ys = ([at for at in axes if axes[at][0] in names] for names in (_PARTNERS, _PARTNERS.values()))
    found = [(x, y) for x in xs for y in ys if axes[y] == (_PARTNERS[axes[x][0]], axes[x][1])]
    # So are the only two that there are.
    if not found and len(xs) == len(ys) == 1 and sheet.holds_numbers(xs[0]) and sheet.holds_numbers(ys[0]):
        found = [(xs[0], ys[0])]
    names = {(x, y): f"{sheet.headers[x]!r} and {sheet.headers[y]!r}" for x, y in found}
    return [_Pair((x, y), names[x, y], axes[x][1].split(), axes[x][0] == "x", x in said) for x, y in found]


def with_split_position(sheet: Sheet, wanted: Wanted) -> Sheet:
    """The sheet with `lon` and `lat` added, if it has both only in one column such as "GPS (lat, lon)"."""
    headers = list(map(wanted.meaning, sheet.headers))
    found = [at for at, header in enumerate(headers) if stated_order(header) or header in phrases("one_position")]
    if not found or any(axis == "lat" for axis, _ in axis_columns(sheet, wanted).values()):
        return sheet
    pairs, faults = [], {}
    for row, cell in enumerate(cells.text(sheet.columns[found[0]]).to_pylist()):
        try:
            pair, *more = read_positions(cell, stated_order(headers[found[0]])) if cell else [(None, None)]
            if more:
                raise ValueError("has several pairs of coordinates. Give the tree's own.")
        except ValueError as error:
            pair, faults[row] = (None, None), f"The position {error}"
        pairs.append(pair)
    return replace(
        sheet,
        headers=[*sheet.headers[: found[0]], "", *sheet.headers[found[0] + 1 :], *_SIDES],
        columns=[*sheet.columns[: found[0]], pa.nulls(len(sheet), pa.string()), *sheet.columns[found[0] + 1 :]]
        + [pa.array([pair[axis] for pair in pairs], pa.float64()) for axis in (0, 1)],
        units=(*sheet.units, "", "") if sheet.units else (),
        faults=faults | sheet.faults,
    )


def with_whole_degrees(sheet: Sheet, wanted: Wanted) -> Sheet:
    """The sheet with each coordinate's minutes, seconds and hemisphere in its own column. No column moves."""
    headers, columns = list(sheet.headers), list(sheet.columns)
    for at, (axis, _) in axis_columns(sheet, wanted).items():
        if not headers[at] or axis not in _SIDES:
            continue
        stem = "".join(phrases("degrees").without(words_of(headers[at])))
        parts = _part_columns(sheet, at, stem)
        hemisphere = _hemisphere_column(sheet, at, stem, axis, max([at, *parts]) + 1)
        if parts:
            pieces = [pc.replace_substring_regex(cells.text(columns[at]), r"^(-?\d+)°?$", r"\1°")]
            for part, mark in zip(parts, _PARTS.values(), strict=False):
                pieces.append(pc.replace_substring_regex(cells.text(columns[part]), r"(\d)$", rf"\1{mark}"))
            columns[at] = pc.if_else(cells.filled(columns[at]), cells.join(*pieces), "")
        plus, minus = map(phrases, _SIDES[axis])
        if hemisphere is not None:
            sides = cells.text(columns[hemisphere])
            columns[at] = _signed(columns[at], cells.matches(sides, f"^{minus.pattern}\\W*$"))
            # An O may be Ost or Oeste. It joins its coordinate, which then gets a fault.
            columns[at] = pc.if_else(cells.matches(sides, "^[Oo]$"), cells.join(columns[at], " O"), columns[at])
        elif minus.found_in(headers[at]) and not plus.found_in(headers[at]):
            columns[at] = _signed(columns[at], True)
        for used in parts if hemisphere is None else [*parts, hemisphere]:
            headers[used], columns[used] = "", pa.nulls(len(sheet), pa.string())
    return replace(sheet, headers=headers, columns=columns)


def _part_columns(sheet: Sheet, at: int, stem: str) -> list[int]:
    """The columns of minutes and seconds: named after the coordinate, or next to its whole degrees."""
    keys = list(map(key_of, sheet.headers))
    # Beside "lat max", "lat min" is no number of minutes.
    if f"{stem}max" in keys:
        return []
    found: list[int] = []
    for names in map(phrases, _PARTS):
        named = [index for index, key in enumerate(keys) if key.startswith(stem) and key[len(stem) :] in names]
        beside = (found or [at])[-1] + 1
        if named and named[0] != at:
            found.append(named[0])
        elif beside < len(keys) and (not keys[beside] or keys[beside] in names) and _is_next_part(sheet, beside):
            found.append(beside)
        else:
            break
    return found


def _is_next_part(sheet: Sheet, at: int) -> bool:
    """Whether a column holds sixtieths, and the one before it whole numbers."""
    before, own = cells.text(sheet.columns[at - 1]), cells.text(sheet.columns[at])
    whole, sixtieths = cells.matches(before, r"^-?\d+[°']?$"), cells.matches(own, r"^[0-5]?\d([.,]\d+)?['\"]?$")
    return 2 * int((whole & sixtieths).sum()) > len(sheet)


def _hemisphere_column(sheet: Sheet, at: int, stem: str, axis: str, after: int) -> int | None:
    """The column of N and S, or of E and W. One whose header does not say so must be next to its coordinate."""
    plus, minus = map(phrases, _SIDES[axis])
    for index, header in sorted(enumerate(sheet.headers), key=lambda each: abs(each[0] - after)):
        word = key_of(header).removeprefix(stem)
        is_beside = index in (at - 1, after) or word != key_of(header)
        is_named = word in phrases("hemisphere") or (is_beside and (not word or word in phrases("direction")))
        if index != at and is_named:
            written = sheet.first_cells(index)
            if 2 * sum(cell in plus or cell in minus or cell.upper() == "O" for cell in written) > len(written):
                return index
    return None


def _signed(column: pa.Array, is_negative: np.ndarray | bool) -> pa.Array:
    """With a minus sign in the south and the west, unless the cell has a sign or a letter of its own."""
    written = cells.text(column)
    negative = is_negative & cells.matches(written, r"^\d[^NSEWnsew]*$")
    return pc.if_else(negative, cells.join("-", written), written)
