"""Where each reference tree stood."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from timbercube.inputs import cells
from timbercube.inputs.degrees import to_degrees
from timbercube.inputs.lab.headers import Layout, Vocabulary
from timbercube.inputs.lab.measurements import unreadable
from timbercube.inputs.lab.table import Part
from timbercube.inputs.positions import LAT_FIRST, LON_FIRST, read_positions, stated_order
from timbercube.inputs.sheets import Sheet
from timbercube.inputs.split_degrees import with_whole_degrees

_AXES = {"lon": ("Longitude", 180, "EW"), "lat": ("Latitude", 90, "NS")}


def with_plain_coordinates(sheet: Sheet, words: Vocabulary) -> Sheet:
    """The sheet with a column of longitudes and one of latitudes, where it has them in one column or in many."""
    return _with_split_position(with_whole_degrees(sheet, words.role_name), words)


def _with_split_position(sheet: Sheet, words: Vocabulary) -> Sheet:
    if any(words.role_name(header) in _AXES for header in sheet.headers):
        return sheet
    for index, header in enumerate(sheet.headers):
        meaning = words.columns.meaning(header)
        order = meaning.name if meaning else stated_order(header)
        if order in (LAT_FIRST, LON_FIRST) or (not meaning and re.match(r"(?i)coordinates|gps|position", header)):
            pairs, faults = [], {}
            for row, cell in enumerate(cells.text(sheet.columns[index]).to_pylist()):
                try:
                    pair, *more = read_positions(cell, order) if cell else [(None, None)]
                    if more:
                        raise ValueError("has several pairs of coordinates. Give the tree's own.")
                except ValueError as error:
                    pair, faults[row] = (None, None), f"The position {error}"
                pairs.append(pair)
            return replace(
                sheet,
                headers=[*sheet.headers[:index], *_AXES, *sheet.headers[index + 1 :]],
                columns=[
                    *sheet.columns[:index],
                    *(pa.array([pair[axis] for pair in pairs], pa.float64()) for axis in (0, 1)),
                    *sheet.columns[index + 1 :],
                ],
                units=sheet.units[: index + 1] + sheet.units[index:],
                faults=faults | sheet.faults,
            )
    return sheet


def read_coordinates(sheet: Sheet, layout: Layout, part: Part) -> None:
    """Put `lon` and `lat` into `part`. Where either is unusable, both are NaN and the row gets a fault."""
    for role, (what, limit, hemispheres) in _AXES.items():
        column = sheet.columns[layout.roles[role]]
        degrees = cells.numbers(column, decimal_comma=True)
        odd = np.flatnonzero(~(np.abs(degrees) <= limit))
        for row, cell in zip(odd.tolist(), cells.text(column.take(odd)).to_pylist(), strict=True):
            degrees[row] = to_degrees(cell, hemispheres)
            if not abs(degrees[row]) <= limit and row not in sheet.faults:
                part.faults.add([row], _fault(what, limit, cell, degrees[row]))
                degrees[row] = np.nan
        part.numbers[role] = degrees
    lon, lat = part.numbers["lon"], part.numbers["lat"]
    placeholder = (lon == 0) & (lat == 0)
    part.faults.add(np.flatnonzero(placeholder), "The position is 0, 0, which is at sea. Give the tree's own.")
    unusable = placeholder | np.isnan(lon + lat)
    lon[unusable] = lat[unusable] = np.nan


def _fault(what: str, limit: int, cell: str, degrees: float) -> str:
    if not cell:
        return f"{what} is empty. Give it in WGS 84 degrees."
    if np.isnan(degrees):
        return unreadable(what, cell, "Give it in WGS 84 degrees.")
    cause = "They look projected: convert them to WGS 84." if abs(degrees) > 360 else "Check for swapped columns."
    return f"{what} is {cell}, but degrees run from -{limit} to {limit}. {cause}"
