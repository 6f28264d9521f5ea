"""Where each reference tree stood."""

import numpy as np

from timbercube.inputs import cells
from timbercube.inputs.lab.measurements import unreadable
from timbercube.inputs.lab.table import Part
from timbercube.inputs.positions import to_degrees
from timbercube.inputs.tables import Sheet
from timbercube.inputs.tables.layout import Layout

_AXES = {"lon": ("Longitude", 180, "EW"), "lat": ("Latitude", 90, "NS")}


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
