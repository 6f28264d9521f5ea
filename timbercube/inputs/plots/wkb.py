"""Well-known binary in bulk, without a Shapely object for each plot."""

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import limits

POINT, LINE, POLYGON, MULTIPOINT, MULTILINE, MULTIPOLYGON, COLLECTION = range(1, 8)
SIMPLE_KINDS = [kind + heights for kind in (POINT, LINE, POLYGON) for heights in (0, 1000, 2**31)]
CURVED = "The geometry has curves or surfaces. Export it as plain polygons."
UNREADABLE = "The geometry is damaged or has too few vertices. Export it again."
_HEADER_BYTES, _RING_HEADER_BYTES, VERTEX_BYTES = 9, 13, 16
POINT_HEADER = struct.pack("<BI", 1, POINT)


def sizes(wkb: pa.Array) -> np.ndarray:
    """The bytes in each value, which are 0 for a null."""
    return pc.binary_length(wkb).fill_null(0).to_numpy()


def _bytes_and_starts(wkb: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the bytes of a large_binary array, and where each value starts in them."""
    _, offsets, data = wkb.buffers()
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int64, len(wkb), 8 * wkb.offset)


def _read(data: np.ndarray, positions: np.ndarray, dtype: str) -> np.ndarray:
    """The values that start at any byte positions."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data, strides=(1,))[positions]


def kinds(wkb: pa.Array) -> np.ndarray:
    """The type code of each little-endian value, and 0 for any other."""
    data, starts = _bytes_and_starts(wkb)
    rows = np.flatnonzero(sizes(wkb) >= _HEADER_BYTES)
    found = np.zeros(len(wkb), np.int64)
    found[rows] = _read(data, starts[rows] + 1, "<u4") * (data[starts[rows]] == 1)
    return found


def single_rings(wkb: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that are one 2-D ring, their vertices as lon + i·lat, and how many each row has."""
    data, starts = _bytes_and_starts(wkb)
    kind, size = kinds(wkb), sizes(wkb)
    rows = np.flatnonzero(np.isin(kind, (POLYGON, MULTIPOLYGON)) & (size >= _RING_HEADER_BYTES + 4 * VERTEX_BYTES))
    at = starts[rows] + _HEADER_BYTES * (kind[rows] == MULTIPOLYGON)
    counts = _read(data, at + _HEADER_BYTES, "<u4").astype(np.int64)
    single = (data[at] == 1) & (_read(data, at + 1, "<u4") == POLYGON) & (counts >= 4)
    single &= (_read(data, starts[rows] + 5, "<u4") == 1) & (_read(data, at + 5, "<u4") == 1)
    single &= at + _RING_HEADER_BYTES + counts * VERTEX_BYTES == starts[rows] + size[rows]
    counts = counts[single]
    positions = np.repeat(at[single] + _RING_HEADER_BYTES - (np.cumsum(counts) - counts) * VERTEX_BYTES, counts)
    positions += np.arange(0, len(positions) * VERTEX_BYTES, VERTEX_BYTES)
    return rows[single], _read(data, positions, "<c16"), counts


def from_points(lon: np.ndarray, lat: np.ndarray) -> pa.Array:
    return _fixed_size(POINT_HEADER, np.column_stack([lon, lat]))


def from_rings(xy: np.ndarray) -> pa.Array:
    """Polygons from closed rings of shape (plots, vertices, 2)."""
    return _fixed_size(struct.pack("<BIII", 1, POLYGON, 1, xy.shape[1]), xy.reshape(len(xy), 2 * xy.shape[1]))


def _fixed_size(header: bytes, numbers: np.ndarray) -> pa.Array:
    rows = np.empty((len(numbers), len(header) + 8 * numbers.shape[1]), np.uint8)
    rows[:, : len(header)] = list(header)
    rows[:, len(header) :] = np.ascontiguousarray(numbers, "<f8").view(np.uint8)
    offsets = np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(rows)])


def from_plain_json(types: Sequence[str], coordinates: Sequence[Any]) -> list[bytes | None]:
    """WKB for each GeoJSON geometry that is a point or one ring, and None for the others.

    `coordinates` are the bytes of valid JSON values. No Python object is made for a number.
    """
    # Without its numbers, a ring of four vertices is [[[,],[,],[,],[,]]].
    skeletons = b"\0".join(coordinates).translate(None, b"0123456789+-.eE \t\r\n").split(b"\0")
    forms = list(zip(types, skeletons, strict=True))
    known = {form: _plain_form(*form) for form in set(forms)}
    plain = [known[form] for form in forms]
    listed = b",".join(text for text, (header, _) in zip(coordinates, plain, strict=True) if header)
    words = pc.split_pattern(pa.array([listed.translate(None, b"[] \t\r\n")], pa.large_string()), ",").flatten()
    numbers = io.BytesIO(np.asarray(words.cast(pa.float64()), "<f8").tobytes() if listed else b"")
    return [header + numbers.read(size) if header else None for header, size in plain]


def _plain_form(kind: str, skeleton: bytes) -> tuple[bytes, int]:
    """The WKB that comes before a plain shape's vertices, and the bytes that those take. No WKB if it is not plain."""
    vertices = skeleton.count(b"[,]")
    ring, polygon = b",".join([b"[,]"] * vertices), struct.pack("<BIII", 1, POLYGON, 1, vertices)
    headers = {
        ("Point", b"[,]"): POINT_HEADER,
        ("Polygon", b"[[%b]]" % ring): polygon,
        ("MultiPolygon", b"[[[%b]]]" % ring): struct.pack("<BII", 1, MULTIPOLYGON, 1) + polygon,
    }
    return headers.get((kind, skeleton), b"") if vertices else b"", vertices * VERTEX_BYTES


def structure_fault(value: bytes) -> str:
    """Why GEOS must not see a value, or "". It recurses without limit, and Shapely cannot hold curves."""
    try:
        _skip(value, 0, 0)
    except (struct.error, IndexError):
        return UNREADABLE
    except RecursionError:
        return str(limits.too_deep("The geometry"))
    except NotImplementedError:
        return CURVED
    return ""


def _skip(value: bytes, at: int, depth: int) -> int:
    """Where the geometry that starts at a position ends."""
    if depth > limits.NESTING:
        raise RecursionError
    integer = (">I", "<I")[value[at]]
    (code,) = struct.unpack_from(integer, value, at + 1)
    extra, kind = divmod(code & 0xFFFF, 1000)
    vertex_bytes = 8 * (2 + (extra in (1, 3) or bool(code & 2**31)) + (extra in (2, 3) or bool(code & 2**30)))
    at += 9 if code & 2**29 else 5
    if kind == POINT:
        return at + vertex_bytes
    if not LINE <= kind <= COLLECTION:
        raise NotImplementedError if COLLECTION < kind <= 17 else IndexError
    (count,) = struct.unpack_from(integer, value, at)
    at += 4
    if kind == LINE:
        return at + count * vertex_bytes
    for _ in range(count):
        if kind == POLYGON:
            at += 4 + struct.unpack_from(integer, value, at)[0] * vertex_bytes
        else:
            at = _skip(value, at, depth + 1)
    return at
