"""Whole columns of cells, as text or as numbers. Nothing here loops over rows in Python."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MINUS = r"^[−–—‐‑‒﹣－-]\s*"
_GAP = "[ '’\u00a0\u2009\u202f]"
# The first bytes of accents that follow their letter, as macOS writes them.
_ACCENTS = b"\xcc\xcd"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．", "0123456789.")
_WRAPPED = r"""^(?:="(.*)"|'([-+=@\d].*))$"""
# 1,234 and 1.234 could each be a little over one, or over a thousand.
_EITHER = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*$"


@dataclass
class Numbers:
    """Columns read as numbers, and the cells that hold something else."""

    values: np.ndarray  # (columns, rows); NaN where a cell is empty or unread
    unread: np.ndarray  # positions in `values.flat`
    written: pa.Array  # what those cells hold


def text(column: pa.Array) -> pa.Array:
    """Trimmed text, "" where a cell is empty. The number 7.0 is "7", the text 007 stays "007", and a list is "a;b"."""
    if pa.types.is_dictionary(column.type):
        return text(column.dictionary_decode())
    if _is_list_of_names(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ";")
    elif pa.types.is_floating(column.type):
        values = column.to_numpy(zero_copy_only=False).astype(np.float64)
        whole = (np.abs(values) < 2.0**63) & (values == np.trunc(values))
        integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        column = pc.if_else(whole, integers, pc.if_else(np.isnan(values), "", column.cast(pa.string())))
    elif column.type != pa.string():
        try:
            column = column.cast(pa.string())
        except pa.ArrowException:
            column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    column = pc.utf8_trim_whitespace(column.fill_null("") if column.null_count else column)
    if not _holds(column, b"='\xa0" + _ACCENTS):
        return column
    column = pc.replace_substring(column, "\u00a0", " ")
    if _holds(column, _ACCENTS):
        column = each_distinct(column, partial(unicodedata.normalize, "NFC"))
    if _holds(column, b"='"):
        # Exporters write ="007" or '007 to stop a spreadsheet from reinterpreting a cell.
        return pc.replace_substring_regex(column, _WRAPPED, r"\1\2")
    return column


def filled(column: pa.Array) -> np.ndarray:
    """Which cells hold anything but spaces."""
    if pa.types.is_floating(column.type):
        return ~np.isnan(column.to_numpy(zero_copy_only=False))
    return _lengths(text(column)) > 0


def last_filled(column: pa.Array, starts: np.ndarray | bool = False) -> np.ndarray:
    """For each row, the nearest row at or above it that is filled, or that `starts` a new run of rows."""
    return np.maximum.accumulate(np.arange(len(column)) * (filled(column) | starts))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which text cells hold a match of an RE2 pattern."""
    if not len(cells):
        return np.zeros(0, bool)
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def have_any(cells: pa.Array, characters: bytes) -> np.ndarray:
    """Which text cells hold any of these ASCII characters. It is several times faster than `matches`."""
    if not _holds(cells, characters):
        return np.zeros(len(cells), bool)
    wanted = np.zeros(256, bool)
    wanted[list(characters)] = True
    return _cells_with(cells, wanted.take(_layout(cells)[1]))


def distinct_with(cells: pa.Array, characters: bytes) -> list[str]:
    """The distinct text cells that hold any of these bytes. In a column of numbers, that takes almost no time."""
    found = have_any(cells, characters)
    return cells.filter(found).unique().drop_null().to_pylist() if found.any() else []


def each_distinct(cells: pa.Array, change: Callable[[str], Any], to: pa.DataType | None = None) -> pa.Array:
    """What a function makes of each text cell, as text or as the type `to`. It is called once for equal cells."""
    encoded = cells.dictionary_encode()
    return pa.array(map(change, encoded.dictionary.to_pylist()), to or cells.type).take(encoded.indices)


def join(*pieces: str | pa.Array, between: str = "") -> pa.Array:
    """Each row's pieces as one text. A piece is a column of text or numbers, or one string for every row."""
    is_large = any(not isinstance(piece, str) and piece.type == pa.large_string() for piece in pieces)
    kind = pa.large_string() if is_large else pa.string()
    texts = (pa.scalar(piece, kind) if isinstance(piece, str) else piece.cast(kind) for piece in (*pieces, between))
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def given(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Which cells are not "", in a column that has been through `text`."""
    return np.asarray(pc.binary_length(cells)) > 0


def distinct_rows(columns: Sequence[pa.Array | np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row, shared by equal rows and counted in order of appearance, and the first row of each code."""
    codes = np.zeros(len(columns[0]), np.int64)
    for place, column in enumerate(columns):
        own = pc.dictionary_encode(column).indices.to_numpy()
        codes = pc.dictionary_encode(codes * len(codes) + own).indices.to_numpy() if place else own
        codes = codes.astype(np.int64)
    return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def numbers(column: pa.Array, decimal_comma: bool = False) -> np.ndarray:
    """One column as float64, NaN where a cell is empty, ambiguous or not a finite number."""
    return read_numbers([column], decimal_comma).values[0]


def read_numbers(columns: Sequence[pa.Array], decimal_comma: bool = False) -> Numbers:
    """Read one sheet's columns together, so that a 12,5 in any of them shows what its 1,234 means.

    `decimal_comma` settles only what the cells leave open: see `Sheet.decimal_comma`.
    """
    size = len(columns[0]) if columns else 0
    values = np.empty((len(columns), size))
    written = []
    for index, column in enumerate(columns):
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values[index] = column.to_numpy(zero_copy_only=False)
            if not np.isinf(values[index]).any():
                continue
        written.append(index)
    if not written or not size:
        return Numbers(values, np.empty(0, np.intp), pa.array([], pa.string()))
    # A null may still have bytes behind it, which `text` clears.
    chosen = [columns[index] for index in written]
    stack = pa.concat_arrays([text(one) if one.null_count or one.type != pa.string() else one for one in chosen])
    read, unread, left = _parse(stack, decimal_comma)
    values[written] = read.reshape(-1, size)
    return Numbers(values, np.array(written)[unread // size] * size + unread % size, left)


def count_from_one(column: pa.Array) -> bool:
    """Whether a column starts 1, 2, 3 and goes on so, as the numbers of rows do."""
    first = numbers(column[:100])
    return len(first) > 2 and bool((first == np.arange(len(first)) + 1).all())


def is_ambiguous(cell: str) -> bool:
    """Whether the mark in a cell could be a decimal mark or a thousands separator."""
    return (
        re.match(_EITHER, cell) is not None and re.match(_PLAIN, re.sub(_MINUS, "", cell).replace(",", ".")) is not None
    )


def _is_list_of_names(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        return False
    return kind.value_type in (pa.string(), pa.large_string(), pa.int64(), pa.null())


def _parse(cells: pa.Array, decimal_comma: bool) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Values, and the positions and text of the unread cells. Each step sees only what the last one left."""
    if _holds(cells, b" "):
        cells = pc.ascii_trim_whitespace(cells)
    has_commas = _holds(cells, b",")
    values = _plain(_commas_to_points(cells) if has_commas else cells)
    rest = np.flatnonzero(np.isnan(values) & _lengths(cells).astype(bool))
    if not rest.size and not has_commas:
        return values, rest, cells[:0]
    tidy = text(cells.take(rest))
    if _holds(tidy, b" '\xc2\xe2\xef"):  # ASCII gaps, or the first byte of a typographic space or dash
        if _holds(tidy, b"\xef"):  # full-width digits
            tidy = each_distinct(tidy, lambda cell: cell.translate(_FULL_WIDTH))
        tidy = pc.replace_substring(tidy, "−", "-")
        tidy = _replace_where(tidy, r"^(- |[–—‐‑‒﹣－])", _MINUS, "-")
        tidy = _replace_where(tidy, rf"^[-+]?\d{{1,3}}({_GAP}\d{{3}})+([.,]\d+)?$", _GAP, "")
    values[rest] = _plain(_commas_to_points(tidy))
    doubted = _read_marks(values, cells, rest, tidy, decimal_comma) if has_commas else rest[:0]
    unread = np.union1d(rest[np.isnan(values[rest]) & (_lengths(tidy) > 0)], doubted).astype(np.intp)
    return values, unread, text(cells.take(unread))


def _read_marks(
    values: np.ndarray, cells: pa.Array, rest: np.ndarray, tidy: pa.Array, decimal_comma: bool
) -> np.ndarray:
    """Correct `values`, so far read with every mark as a decimal one. Returns the cells that stay ambiguous."""
    decimal = {mark for mark in ".," if _shows_decimal(values, cells, mark)}
    if len(decimal) == 2:
        # A few numbers typed with the other mark do not change what the rest mean.
        points, commas = (np.count_nonzero(_layout(cells)[1] == ord(mark)) for mark in ".,")
        decimal = {","} if commas > 10 * points else {"."}
    grouping, left = set(), np.flatnonzero(np.isnan(values[rest]))
    for group, mark in (",.", ".,"):
        found = left[matches(tidy.take(left), rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d+)?$")]
        if found.size:
            grouping.add(group)
            values[rest[found]] = _plain(_commas_to_points(pc.replace_substring(tidy.take(found), group, "")))
    if not decimal:
        decimal = {","} if grouping == {"."} or (decimal_comma and not grouping and _holds(cells, b",")) else {"."}
    (other,) = {".", ","} - decimal
    either = _marked(values, cells, other)
    either = either[matches(cells.take(either), _EITHER)]
    if grouping == {other}:
        values[either] = np.round(values[either] * 1000)
        return either[:0]
    values[either] = np.nan
    return either


def _marked(values: np.ndarray, cells: pa.Array, mark: str) -> np.ndarray:
    return np.flatnonzero(_cells_with(cells, _layout(cells)[1] == ord(mark)) & ~np.isnan(values))


def _shows_decimal(values: np.ndarray, cells: pa.Array, mark: str) -> bool:
    """Whether some number shows that this mark is a decimal one. The first few nearly always do."""
    for size in (min(len(cells), 500), len(cells)):
        if not matches(cells.take(_marked(values[:size], cells[:size], mark)), _EITHER).all():
            return True
    return False


def _plain(cells: pa.Array) -> np.ndarray:
    """The cells that are finite numbers as a program writes them; NaN elsewhere."""
    offsets, data = _layout(cells)
    # A look at the bytes sets aside n.d., - and the like far faster than a pattern would.
    foreign = data - np.uint8(ord("-")) > ord("9") - ord("-")
    lengths = _lengths(cells)
    likely = lengths > 0
    if foreign.any():
        likely &= ~_cells_with(cells, foreign & (data | 32 != ord("e")) & (data != ord("+")))
    single = np.flatnonzero(lengths == 1)
    likely[single] &= data[offsets[single]] >= ord("0")
    try:
        cast = _rebuilt(offsets, data, likely).cast(pa.float64())
    except pa.ArrowInvalid:
        cast = _rebuilt(offsets, data, matches(cells, _PLAIN)).cast(pa.float64())
    values = cast.to_numpy(zero_copy_only=False, writable=True)
    values[np.isinf(values)] = np.nan
    return values


def _replace_where(cells: pa.Array, pattern: str, old: str, new: str) -> pa.Array:
    found = matches(cells, pattern)
    if not found.any():
        return cells
    return pc.replace_with_mask(cells, found, pc.replace_substring_regex(cells.filter(found), old, new))


def _layout(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts, from 0, and all the cells' bytes."""
    _, starts, data = cells.buffers()
    offsets = np.frombuffer(starts, np.int32, len(cells) + 1, 4 * cells.offset) if len(cells) else np.zeros(1, np.int32)
    start, end = int(offsets[0]), int(offsets[-1])
    return offsets - start if start else offsets, np.frombuffer(data or b"", np.uint8)[start:end]


def _lengths(cells: pa.Array) -> np.ndarray:
    offsets = _layout(cells)[0]
    return offsets[1:] - offsets[:-1]


def _rebuilt(offsets: np.ndarray, data: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [bitmap, pa.py_buffer(offsets), pa.py_buffer(data)])


def _commas_to_points(cells: pa.Array) -> pa.Array:
    offsets, data = _layout(cells)
    return _rebuilt(offsets, data + (data == ord(",")) * np.uint8(ord(".") - ord(",")))


def _holds(cells: pa.Array, any_of: bytes) -> bool:
    data = _layout(cells)[1].tobytes()
    return any(byte in data for byte in any_of)


def _cells_with(cells: pa.Array, bytes_wanted: np.ndarray) -> np.ndarray:
    """Which cells hold any of the flagged bytes."""
    offsets, found = _layout(cells)[0], np.zeros(len(cells), bool)
    if np.count_nonzero(bytes_wanted) * 3 < len(cells):
        found[np.searchsorted(offsets, np.flatnonzero(bytes_wanted).astype(np.int32), side="right") - 1] = True
        return found
    return np.diff(np.concatenate([np.zeros(1, np.int32), np.cumsum(bytes_wanted, dtype=np.int32)])[offsets]) > 0
