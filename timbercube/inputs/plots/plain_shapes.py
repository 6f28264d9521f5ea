"""GeoJSON's commonest shapes, a point or one ring, from text to WKB without a Python object for each number."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from timbercube.inputs.plots import wkb

_NUMBERS_AND_SPACES = b"0123456789+-.eE \t\r\n"
_ONE_NUMBER_A_LINE = bytes.maketrans(b",", b"\n")


def plain_wkb(types: Sequence[str], coordinates: Sequence[Any]) -> list[bytes | None]:
    """Each geometry's WKB, or None if it is not plain. `coordinates` are the bytes of valid JSON values."""
    # Without its numbers, a ring of four vertices is [[[,],[,],[,],[,]]].
    skeletons = b"\0".join(coordinates).translate(None, _NUMBERS_AND_SPACES).split(b"\0")
    forms = list(zip(types, skeletons, strict=True))
    layout_of = {form: _layout(*form) for form in set(forms)}
    layouts = [layout_of[form] for form in forms]
    numbers = _numbers([text for text, layout in zip(coordinates, layouts, strict=True) if layout])
    shapes: list[bytes | None] = []
    end = 0
    for layout in layouts:
        if layout:
            header, size = layout
            start, end = end, end + size
            shapes.append(header + numbers[start:end])
        else:
            shapes.append(None)
    return shapes


def _layout(kind: str, skeleton: bytes) -> tuple[bytes, int] | None:
    """The WKB that comes before a plain shape's vertices, and the bytes that those take."""
    vertices = skeleton.count(b"[,]")
    ring, polygon = b",".join([b"[,]"] * vertices), struct.pack("<BIII", 1, wkb.POLYGON, 1, vertices)
    header = {
        ("Point", b"[,]"): struct.pack("<BI", 1, wkb.POINT),
        ("Polygon", b"[[%b]]" % ring): polygon,
        ("MultiPolygon", b"[[[%b]]]" % ring): struct.pack("<BII", 1, wkb.MULTIPOLYGON, 1) + polygon,
    }.get((kind, skeleton))
    return (header, vertices * wkb.VERTEX_BYTES) if header and vertices else None


def _numbers(texts: Sequence[Any]) -> bytes:
    """Every number in these JSON lists, as WKB has them."""
    if not texts:
        return b""
    lines = b",".join(texts).translate(_ONE_NUMBER_A_LINE, b"[] \t\r\n")
    table = csv.read_csv(
        pa.BufferReader(lines),
        csv.ReadOptions(column_names=["number"], use_threads=False),
        convert_options=csv.ConvertOptions(column_types={"number": pa.float64()}),
    )
    return np.asarray(table["number"], "<f8").tobytes()
