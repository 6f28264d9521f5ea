"""Tables in text: CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from timbercube.errors import InputError
from timbercube.inputs import cells, limits
from timbercube.inputs.encodings import UTF_8, assumed_encoding, encoding_of
from timbercube.inputs.tables.header_rows import HEADER_ROWS, Known, find_header, read_headers
from timbercube.inputs.tables.sheet import Sheet
from timbercube.storage import InputFile

BATCH_CHARACTERS = 2**22
_MOST_LINES_IN_A_CELL = 1000
# Where two fit equally well, the earlier is less likely to be part of a cell.
_DELIMITERS = "\t;|,"
_WKT = r"^[A-Za-z\s]+\([-+.,()\w\s]*\)\s*$"


def text_batches(source: InputFile, known: Known) -> Iterator[Sheet]:
    """A table some megabytes at a time, with every cell as text."""
    name, encoding = source.name, encoding_of(source.path)
    with source.path.open(encoding=encoding) as file:
        block, delimiters = _next_block(name, file), _DELIMITERS
        if declared := re.match(rb'"?sep=([ -~\t])"?[,;\t]*\n', block, re.IGNORECASE):
            delimiters, block = declared[1].decode(), block[declared.end() :]
        delimiter, rows, line_counts = _first_rows(block, delimiters, known)
        (_, size), at = find_header(rows, known)
        if not size:
            raise InputError(f"{name} is empty. It needs a header row, and a row for each record.")
        headers, at = read_headers(rows, at, known)
        # Some exporters end every row but the header with a separator.
        widths = Counter(len(row) for row in rows[at + 1 :] if len(row) >= len(headers) and not row[-1])
        widths[len(headers)] = sum(len(row) == len(headers) for row in rows[at + 1 :])
        width = max(widths, key=lambda width: (widths[width], -width))
        limits.check_size(name, 0, max(width, len(headers)))
        sheet = Sheet(name, headers, [], np.empty(0, int), top=rows[: at + 1])
        block, next_row = b"".join(block.split(b"\n", line_counts[at])[line_counts[at] :]), at + 2
        while True:
            if encoding != UTF_8 and not sheet.encoding_note:
                sheet.encoding_note = assumed_encoding(name, encoding, f"{block.decode()} {' '.join(headers)}")
            batch = _parse_block(sheet, block, delimiter, width, next_row)
            next_row += len(batch)
            yield batch
            if not (block := _next_block(name, file)):
                return


def _first_rows(block: bytes, delimiters: str, known: Known) -> tuple[str, list[list[str]], list[int]]:
    """The separator, the first rows, and the number of lines read by the end of each."""
    # Python's csv module refuses long cells, such as an outline in WKT. No header is that long.
    lines = [line[: 2**16].decode(errors="ignore") + "\n" for line in block.split(b"\n", HEADER_ROWS)[:HEADER_ROWS]]
    tried = []
    for delimiter in [each for each in delimiters if any(each in line for line in lines)] or delimiters[-1]:
        reader, rows, line_counts = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [], []
        try:
            for row in reader:
                rows.append([" ".join(cell.split()) for cell in row])
                line_counts.append(reader.line_num)
        except csv.Error:
            pass  # a runaway quote, which `_check_quotes` reports with its row
        tried.append((delimiter, rows, line_counts))
    return tried[0] if len(tried) == 1 else max(tried, key=lambda each: _fit(each[1], known))


def _fit(rows: list[list[str]], known: Known) -> tuple[bool, int, int]:
    """How well rows are cut: whether any lines up under their header, how well that is known, and how many do."""
    (score, size), at = find_header(rows, known)
    lined_up = sum(len(row) in (len(rows[at]), len(rows[at]) + 1) for row in rows[at + 1 :]) if size > 1 else 0
    return lined_up > 0 and score > 0, score, lined_up


def _next_block(name: str, file: TextIO) -> bytes:
    """Some megabytes that end with a whole row, as UTF-8."""
    remedy = 'Save it as "CSV UTF-8" or as an .xlsx workbook.'
    try:
        pieces = [file.read(BATCH_CHARACTERS), file.readline(limits.LINE_CHARACTERS + 1)]
        limits.check(name, len(pieces[1]), limits.LINE_CHARACTERS, "characters in one line", "Is it a table?")
        quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
        while quotes % 2 and pieces[-1] and len(pieces) < _MOST_LINES_IN_A_CELL:
            pieces.append(file.readline(limits.LINE_CHARACTERS))
            quotes += pieces[-1].count('"')
    except UnicodeError:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. {remedy}") from None
    block = "".join(pieces).encode()
    if b"\0" in block:
        raise InputError(f"{name} holds NUL bytes, so it is damaged or is not UTF-8 text. {remedy}")
    return block.removesuffix(b"\x1a")


def _parse_block(sheet: Sheet, data: bytes, delimiter: str, width: int, first_row: int) -> Sheet:
    """Every row of a block as text, with a fault for each whose cells do not line up with the header."""
    has_quotes, ragged = b'"' in data, dict[int, str]()
    if has_quotes and f'{delimiter} "'.encode() in data:
        data = re.sub(rf'("[^"]*")|(?<={re.escape(delimiter)}) +(?=")'.encode(), rb"\1", data)
    table = _with_plain_numbers(data, delimiter, width, sheet.number_columns) if sheet.number_columns else None
    if table is None:
        types = dict.fromkeys(map(str, range(width)), pa.string())
        table = _arrow_table(data, delimiter, types, lambda row: ragged.update({row.number - 1: row.text}) or "skip")
    count, named = table.num_rows + len(ragged), len(sheet.headers)
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    sizes = {at: width for column in columns[named:] for at in np.flatnonzero(cells.filled(column)).tolist()}
    if ragged:
        regular = np.delete(np.arange(count), list(ragged))
        sizes = {int(regular[at]): size for at, size in sizes.items()}
        rows = [_split(line, delimiter) for line in ragged.values()]
        order = np.argsort(np.concatenate([regular, list(ragged)]))
        for index, column in enumerate(columns):
            added = pa.array([row[index] if index < len(row) else "" for row in rows], pa.string())
            columns[index] = pa.concat_arrays([column, added]).take(order)
        overflow = pa.array([delimiter.join(row[width:]) for row in rows], pa.string())
        columns.append(pa.concat_arrays([pa.repeat("", len(regular)), overflow]).take(order))
        last = max(index for index, header in enumerate(sheet.headers, 1) if header)
        for at, row in zip(ragged, rows, strict=True):
            if not last <= len(row) <= named and "".join(row).strip():
                sizes[at] = len(row)
    if has_quotes and data.count(b"\n") + (not data.endswith(b"\n")) > count:
        _check_quotes(sheet, columns, delimiter, first_row)
    faults = {
        at: f"The header has {named} cells but the row has {size}, so its values may sit in the wrong columns. "
        f"Give it a cell for each column, and put quotes around any cell that holds {delimiter!r}."
        for at, size in sorted(sizes.items())
    }
    numbers = np.arange(first_row, first_row + count)
    return replace(sheet, columns=columns[:named], row_numbers=numbers, faults=faults, decimal_comma=delimiter == ";")


def _with_plain_numbers(data: bytes, delimiter: str, width: int, number_columns: set[int]) -> pa.Table | None:
    """A block with these columns parsed as numbers at once, which is faster. None unless all their cells are plain."""
    numbers = set(number_columns)
    types = {str(at): pa.float64() if at in numbers else pa.string() for at in range(width)}
    with suppress(pa.ArrowInvalid):
        table = _arrow_table(data, delimiter, types)
        if all(np.isfinite(pc.sum(table[at], min_count=0).as_py()) for at in numbers):
            return table
    number_columns.clear()  # the next block is likely to be no plainer
    return None


def _arrow_table(
    data: bytes, delimiter: str, types: dict[str, pa.DataType], on_ragged: Callable[[Any], str] | None = None
) -> pa.Table:
    if not data:
        return pa.schema(types).empty_table()
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=on_ragged),
        pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False, null_values=[""]),
    )


def _split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    mark = re.escape(delimiter)
    found = re.findall(rf'(?:^|{mark})(?:"((?:[^"]|"")*+)"?)?([^{mark}]*)', line)
    return [quoted.replace('""', '"') + bare for quoted, bare in found]


def _check_quotes(sheet: Sheet, columns: list[pa.Array], delimiter: str, first_row: int) -> None:
    """Refuse a cell that holds a line break and a row's worth of separators: rows would vanish into it."""
    for column in columns:
        crowded = np.asarray(pc.count_substring(column, delimiter)) >= len(sheet.headers) - 1
        swallowed = np.flatnonzero(crowded & cells.matches(column, r"\n.") & ~cells.matches(column, _WKT))
        if swallowed.size:
            raise InputError(
                f'{sheet.name} row {first_row + swallowed[0]}: a quote (") opens a cell that runs on over the next '
                "rows. Close the quote, or take the line breaks out of the cell."
            )
