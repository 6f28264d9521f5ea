"""Any table that people send, as its headers, Arrow columns and the file's own row numbers."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from timbercube.errors import InputError, LimitError
from timbercube.inputs import cells
from timbercube.inputs.encodings import encoding_of
from timbercube.inputs.header_rows import Known, cell_text, count_known, find_header, read_headers, row_text
from timbercube.inputs.parquet_files import open_parquet
from timbercube.inputs.workbooks import read_worksheets
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOK_SUFFIXES)
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_LINE_CHARACTERS = 2**26
HEADER_ROWS = 100
BATCH_CHARACTERS = 2**22
BATCH_ROWS = 2**15

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WKT = r"^[A-Za-z\s]+\([-+.,()\w\s]*\)\s*$"


@dataclass
class Sheet:
    """The rows under a header, blank ones left out. Read `columns` through `timbercube.inputs.cells`."""

    name: str
    headers: list[str]  # trimmed; they may repeat or be ""
    columns: list[pa.Array]  # text from a CSV file, any type from the other formats
    row_numbers: np.ndarray  # as a spreadsheet shows them; from 1 in Parquet and DataFrames
    faults: dict[int, str] = field(default_factory=dict)  # position -> why that row's cells may have shifted
    notes: list[str] = field(default_factory=list)
    decimal_comma: bool = False  # semicolons part the cells, as they do where 1,234 is a little over one
    title: str = ""  # of a worksheet
    top: list[list[Any]] = field(default_factory=list)  # the rows down to the header, as written
    units: tuple[str, ...] = ()  # of each column, where they stand apart from the headers

    def __len__(self) -> int:
        return len(self.row_numbers)

    def without(self, positions: Sequence[int] | np.ndarray) -> Sheet:
        if not len(positions):
            return self
        kept = np.delete(np.arange(len(self)), positions)
        moved = np.searchsorted(kept, list(self.faults)).tolist()
        gone = set(np.asarray(positions).tolist())
        faults = {new: self.faults[old] for old, new in zip(self.faults, moved, strict=True) if old not in gone}
        columns = pa.record_batch(self.columns, names=self.headers).take(kept).columns
        return replace(self, columns=columns, row_numbers=self.row_numbers[kept], faults=faults)


def read_sheet(source: InputFile | pd.DataFrame, known: Known) -> Sheet:
    """A whole table. Its header is the row, among the first hundred, in which `known` accepts the most cells."""
    batches = list(read_batches(source, known))
    first = max(batches, key=lambda batch: count_known(batch.headers, known))
    if len(batches) == 1:
        return first
    same = [batch for batch in batches if batch.headers == first.headers]
    others = [batch for batch in batches if batch.headers != first.headers]
    for other in others:
        if count_known(other.headers, known) == count_known(first.headers, known):
            raise InputError(f"{first.name} and {other.name} are different tables. Save each as a file of its own.")
    notes = [note for batch in batches for note in batch.notes] + [f"{other.name} was not read." for other in others]
    return replace(stacked(same), notes=notes)


def by_table(batches: Iterable[Sheet]) -> Iterator[tuple[Sheet, Iterator[Sheet]]]:
    """For each table, its first batch, and all its batches as they are read."""
    for _, same in groupby(batches, key=lambda batch: batch.name):
        rest = iter(same)
        first = next(rest)
        yield first, chain([first], rest)


def stacked(table: Iterable[Sheet]) -> Sheet:
    """Batches that have the same headers, as one."""
    batches = list(table)
    if len(batches) == 1:
        return batches[0]
    starts = np.cumsum([0, *map(len, batches)]).tolist()
    columns = [
        pa.concat_arrays(parts if len({part.type for part in parts}) == 1 else [cells.text(part) for part in parts])
        for parts in zip(*(batch.columns for batch in batches), strict=True)
    ]
    return replace(
        batches[0],
        columns=columns,
        row_numbers=np.concatenate([batch.row_numbers for batch in batches]),
        faults={start + at: why for start, b in zip(starts, batches, strict=False) for at, why in b.faults.items()},
    )


def read_batches(source: InputFile | pd.DataFrame, known: Known) -> Iterator[Sheet]:
    """A table a piece at a time, at least one. Each worksheet that holds a table is a piece with its own name."""
    rows = 0
    for batch in _batches(source, known):
        rows += len(batch)
        check_size(batch.name, rows, len(batch.headers))
        yield batch.without(_blank_rows(batch))


def check_size(name: str, rows: int, columns: int = 0) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise LimitError(f"{name} has more than the limit of {limit:,} {what}. Split it.")


def check_rows(files: Sequence[InputFile]) -> None:
    """Refuse too many rows at once, and not after reading the first millions. Rows are counted without parsing."""
    sizes = [file.path.stat().st_size for file in files]
    # Text takes at least a byte for a row, but Parquet can take far less.
    counted = [file for file in files if sum(sizes) > MAX_ROWS or file.name.lower().endswith(".parquet")]
    check_size(files[0].name if len(files) == 1 else "The input", sum(map(_count_rows, counted)))


def _count_rows(source: InputFile) -> int:
    """The rows of a Parquet file, or the lines of text after the first. 0 for a workbook or a damaged file."""
    with source.path.open("rb") as file:
        first = file.read(2**20)
        if first.startswith(b"PAR1"):
            from pyarrow.parquet import read_metadata

            try:
                return read_metadata(source.path).num_rows
            except (OSError, ValueError, pa.ArrowException):
                return 0
        if first.startswith(_WORKBOOK_STARTS):
            return 0
        line_end = ord("\n" if b"\n" in first else "\r")
        blocks = chain([first], iter(lambda: file.read(2**20), b""))
        return max(sum(int(np.count_nonzero(np.frombuffer(block, np.uint8) == line_end)) for block in blocks) - 1, 0)


def _batches(source: InputFile | pd.DataFrame, known: Known) -> Iterator[Sheet]:
    if not isinstance(source, InputFile):
        yield from _frame_batches(source)
        return
    try:
        with source.path.open("rb") as file:
            start = file.read(4)
        # Lab software often names its text exports .xls, so the content decides.
        if start == b"PAR1" or source.name.lower().endswith(".parquet"):
            yield from _parquet_batches(source)
        elif start in _WORKBOOK_STARTS:
            yield from _worksheets(source, known)
        else:
            check_rows([source])
            with source.path.open(encoding=encoding_of(source.path)) as text:
                yield from _text_batches(source.name, text, known)
    except UnicodeError:
        raise _not_utf8(source.name) from None
    except (OSError, pa.ArrowException) as error:
        raise _damaged(source.name, error) from None


def _not_utf8(name: str, problem: str = "is not text in UTF-8, UTF-16 or Windows-1252") -> InputError:
    return InputError(f'{name} {problem}. Save it as "CSV UTF-8" or as an .xlsx workbook.')


def _damaged(name: str, error: BaseException | str) -> InputError:
    return InputError(f"{name} cannot be read as a table ({str(error)[:200].strip()}). Save or export it again.")


def _blank_rows(sheet: Sheet) -> np.ndarray:
    blank = np.arange(len(sheet))
    for column in sheet.columns:
        if blank.size:
            blank = blank[~cells.filled(column if blank.size == len(sheet) else column.take(blank))]
    return np.setdiff1d(blank, list(sheet.faults)) if sheet.faults else blank


def _text_batches(name: str, file: TextIO, known: Known) -> Iterator[Sheet]:
    block = _next_block(name, file)
    delimiters = ",;\t|"
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', block, re.IGNORECASE):
        delimiters, block = declared[1] if declared[1].isascii() else delimiters, block[declared.end() :]
    # Python's csv module refuses long cells, such as an outline in WKT. No header is that long.
    lines = [line[: 2**16] + "\n" for line in block.split("\n", HEADER_ROWS)[:HEADER_ROWS]]
    present = [delimiter for delimiter in delimiters if any(delimiter in line for line in lines)] or delimiters[0]
    tried = {delimiter: _records(lines, delimiter) for delimiter in present}
    found = {delimiter: find_header([row for row, _ in records], known) for delimiter, records in tried.items()}
    delimiter = max(found, key=lambda one: (_is_whole(tried[one], *found[one], present, known), found[one][0]))
    (_, size), at = found[delimiter]
    if not size:
        raise InputError(f"{name} is empty. It needs a header row, and a row for each record.")
    headers, at = read_headers([row for row, _ in tried[delimiter]], at, known)
    top = [row for row, _ in tried[delimiter][: at + 1]]
    header_lines = tried[delimiter][at][1]
    check_size(name, 0, len(headers))
    # Some exporters end every row but the header with a separator.
    widths = Counter(len(row) for row, _ in tried[delimiter][at + 1 :] if len(row) >= len(headers) and not row[-1])
    widths[len(headers)] = sum(len(row) == len(headers) for row, _ in tried[delimiter][at + 1 :])
    width = max(widths, key=lambda width: (widths[width], -width))
    check_size(name, 0, width)
    block, next_row = "".join(block.split("\n", header_lines)[header_lines:]), at + 2
    while True:
        batch = _parse_block(Sheet(name, headers, [], np.empty(0, int), top=top), block, delimiter, width, next_row)
        next_row += len(batch)
        yield batch
        if not (block := _next_block(name, file)):
            return


def _is_whole(
    records: list[tuple[list[str], int]], quality: tuple[int, int], at: int, delimiters: Sequence[str], known: Known
) -> bool:
    """Whether a header is cut at the right separator, unlike S1,CA;BR;RU,12.5, whose countries look like elements."""
    if quality[0] < 2 or len(delimiters) == 1:
        return False
    ends = records[at][0][0], records[at][0][-1]
    return not any(delimiter in cell and not known(cell.strip()) for cell in ends for delimiter in delimiters)


def _records(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the number of lines read by its end."""
    reader, records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), []
    try:
        for row in reader:
            records.append((row, reader.line_num))
    except csv.Error:
        pass  # a runaway quote, which `_check_quotes` reports with its row
    return records


def _next_block(name: str, file: TextIO) -> str:
    """Some megabytes of text that end with a whole row."""
    pieces = [file.read(BATCH_CHARACTERS), file.readline(MAX_LINE_CHARACTERS)]
    if len(pieces[1]) == MAX_LINE_CHARACTERS:
        raise LimitError(f"{name} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters. Is it a table?")
    quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
    while quotes % 2 and pieces[-1] and len(pieces) < 1000:
        pieces.append(file.readline(MAX_LINE_CHARACTERS))
        quotes += pieces[-1].count('"')
    block = "".join(pieces)
    if "\0" in block:
        raise _not_utf8(name, "holds NUL bytes, so it is damaged or is not UTF-8 text")
    return block.removesuffix("\x1a")


def _parse_block(sheet: Sheet, block: str, delimiter: str, width: int, first_row: int) -> Sheet:
    """Every row of a block as text, with a fault for each whose cells do not line up with the header."""
    if '"' in block and f'{delimiter} "' in block:
        block = re.sub(rf'("[^"]*")|(?<={re.escape(delimiter)}) +(?=")', r"\1", block)
    data, ragged = block.encode(), {}
    table = _arrow_table(data, delimiter, width, lambda row: ragged.update({row.number - 1: row.text}) or "skip")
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
    if '"' in block and block.count("\n") + (block[-1] != "\n") > count:
        _check_quotes(sheet, columns, delimiter, first_row)
    faults = {
        at: f"The header has {named} cells but the row has {size}, so its values may sit in the wrong columns. "
        f"Give it a cell for each column, and put quotes around any cell that holds {delimiter!r}."
        for at, size in sorted(sizes.items())
    }
    numbers = np.arange(first_row, first_row + count)
    return replace(sheet, columns=columns[:named], row_numbers=numbers, faults=faults, decimal_comma=delimiter == ";")


def _arrow_table(data: bytes, delimiter: str, width: int, on_ragged: Callable[[Any], str] | None = None) -> pa.Table:
    types = dict.fromkeys(map(str, range(width)), pa.string())
    if not data:
        return pa.schema(types).empty_table()
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=on_ragged),
        pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False, null_values=[]),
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


def _worksheets(source: InputFile, known: Known) -> Iterator[Sheet]:
    try:
        grids, hidden = read_worksheets(source)
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # on some damaged files calamine panics, which is no Exception
        raise _damaged(source.name, error) from None
    found = {title: find_header(rows[:HEADER_ROWS], known) for title, rows in grids.items()}
    best = max((quality for quality, _ in found.values()), default=(0, 0))
    if not best[1]:
        raise InputError(f"{source.name} is empty. It needs a header row, and a row for each record.")
    tables = [title for title, (quality, _) in found.items() if quality[0] >= 2 or quality == best]
    unread = [title for title, rows in grids.items() if rows and title not in tables] + hidden
    notes = [
        f"{source.name}: worksheet {title!r} was not read, because it is hidden or has no header that is recognised."
        for title in unread
    ]
    for title in tables:
        rows = grids.pop(title)
        headers, at = read_headers(rows, found[title][1], known)
        name = source.name if len(tables) == 1 else f"{source.name} [{title}]"
        check_size(name, len(rows), len(rows[at]))
        columns = [_column([row[index] for row in islice(rows, at + 1, None)]) for index in range(len(rows[at]))]
        top = rows[: at + 1]
        yield Sheet(name, headers, columns, np.arange(at + 2, len(rows) + 1), notes=notes, title=title, top=top)
        notes = []


def _column(values: list[Any]) -> pa.Array:
    """Python's cells as numbers if all are, and otherwise as text."""
    if sum(type(cell) is float for cell in values) + values.count("") == len(values):
        return pa.array([None if cell == "" else cell for cell in values], pa.float64())
    return pa.array([cell if type(cell) is str else cell_text(cell) for cell in values], pa.string())


def _parquet_batches(source: InputFile) -> Iterator[Sheet]:
    with open_parquet(source.path, buffer_size=2**20, pre_buffer=False) as file:
        names = file.schema_arrow.names
        check_size(source.name, file.metadata.num_rows, len(names))
        empty = [pa.RecordBatch.from_pylist([], file.schema_arrow)]
        start = 1
        for batch in file.iter_batches(BATCH_ROWS) if file.metadata.num_rows else empty:
            batch.validate(full=True)
            yield Sheet(source.name, row_text(names), batch.columns, np.arange(start, start + len(batch)))
            start += len(batch)
        if start - 1 != file.metadata.num_rows:
            raise _damaged(source.name, "some of its rows are missing")


def _frame_batches(frame: pd.DataFrame) -> Iterator[Sheet]:
    check_size("DataFrame", *frame.shape)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    headers = row_text([" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns])
    for start in range(0, max(len(frame), 1), BATCH_ROWS):
        part = frame.iloc[start : start + BATCH_ROWS]
        columns = [_series(series) for _, series in part.items()]
        yield Sheet("DataFrame", headers, columns, np.arange(start, start + len(part)) + 1)


def _series(series: pd.Series) -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _column(series.astype(object).where(series.notna(), None).tolist())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
