"""Sentences for a million rows at once."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
Part: TypeAlias = str | np.ndarray | pd.Series | pa.Array | pa.ChunkedArray


def text(part: Part | Sequence[str]) -> pa.Array:
    array = part if isinstance(part, pa.Array | pa.ChunkedArray) else pa.array(part)
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).cast(TEXT)


def phrase(*parts: Part) -> pa.Array:
    """Join fixed words with a column's entries, row by row."""
    columns = [pa.scalar(part, TEXT) if isinstance(part, str) else text(part) for part in parts]
    return pc.binary_join_element_wise(*columns, pa.scalar("", TEXT), null_handling="skip")


def either(condition: np.ndarray, yes: Part, no: Part = "") -> pa.Array:
    return pc.if_else(
        condition, *(pa.scalar(each, TEXT) if isinstance(each, str) else text(each) for each in (yes, no))
    )


def named(names: Sequence[str], index: np.ndarray) -> pa.Array:
    """The name at each index; -1 gives ""."""
    return text([*names, ""]).take(np.where(index < 0, len(names), index))


def listed(names: Sequence[str], marked: np.ndarray) -> pa.Array:
    """For each row of `marked`, which is over (row, name), its names as in "Ni, Cu and Pb"."""
    rows, columns = np.nonzero(marked)
    starts = np.searchsorted(rows, np.arange(len(marked) + 1))
    joined = pc.binary_join(pa.LargeListArray.from_arrays(starts, text(names).take(columns)), pa.scalar(", ", TEXT))
    return pc.replace_substring_regex(joined, ", ([^,]*)$", r" and \1")


def rounded(values: np.ndarray, digits: int | np.ndarray = 3) -> pa.Array:
    """Numbers to some significant digits."""
    values = values.astype(np.float64)
    with np.errstate(all="ignore"):
        step = 10 ** (np.floor(np.log10(np.abs(values) + (values == 0))) + 1 - digits)
        return text((np.round(values / step) * step).astype(np.float32))


def percentage(shares: np.ndarray) -> pa.Array:
    """Rounded as on the pages, except that a part never reads as the whole."""
    percent = np.nan_to_num(shares) * 100
    return phrase(np.where(percent < 100 - 1e-4, np.minimum(percent.round(), 99), 100).astype(int), "%")


def position(lon: np.ndarray, lat: np.ndarray) -> pa.Array:
    north, east = (np.abs(np.round(degrees, 1)).astype(np.float32) for degrees in (lat, lon))
    return phrase(north, either(lat >= 0, "°N ", "°S "), east, either(lon >= 0, "°E", "°W"))


def filled(column: Part) -> np.ndarray:
    """Whether each entry has any text."""
    return pc.binary_length(text(column)).to_numpy() > 0


def codes(column: Part) -> np.ndarray:
    """A number for each distinct entry."""
    return text(column).dictionary_encode().indices.to_numpy().astype(np.int64)
