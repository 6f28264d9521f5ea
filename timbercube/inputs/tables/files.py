"""The cells of each table in a file or a DataFrame, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs import cells, limits
from timbercube.inputs.parquet_files import check_unpacked_size, open_parquet
from timbercube.inputs.tables.sheet import Sheet, column_of, row_text
from timbercube.inputs.tables.text_files import text_batches
from timbercube.inputs.tables.wanted import Wanted
from timbercube.inputs.tables.workbooks import read_worksheets
from timbercube.storage import InputFile

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOK_SUFFIXES)
BATCH_ROWS = 2**15
_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheets(source: InputFile | pd.DataFrame, wanted: Wanted) -> list[Iterator[Sheet]]:
    """For each table, at least one batch of its rows, without the blank ones. Only a workbook has several tables."""
    if not isinstance(source, InputFile):
        return [_checked("DataFrame", _frame_batches(source))]
    with _readable(source.name):
        with source.path.open("rb") as file:
            start = file.read(4)
        # Lab software often names its text exports .xls, so the content decides.
        if start == _PARQUET_START or source.name.lower().endswith(".parquet"):
            return [_checked(source.name, _parquet_batches(source))]
        if start in _WORKBOOK_STARTS:
            return [_checked(sheet.name, iter([sheet])) for sheet in read_worksheets(source, wanted)]
        check_rows([source])
        return [_checked(source.name, text_batches(source, wanted.knows))]


def check_rows(files: Sequence[InputFile]) -> None:
    """Refuse too many rows at once, and not after reading the first millions. Rows are counted without parsing."""
    is_large = sum(file.path.stat().st_size for file in files) > limits.ROWS
    # Text takes at least a byte for a row, but Parquet can take far less.
    counted = [file for file in files if is_large or file.name.lower().endswith(".parquet")]
    limits.check_size(files[0].name if len(files) == 1 else "The input", sum(map(_count_lines, counted)))


def count_rows(file: InputFile, most: int) -> int:
    """The rows of a file's tables, or some number above `most`. One that cannot be read has none."""
    rows = 0
    with suppress(InputError):
        for batch in chain.from_iterable(read_sheets(file, Wanted(("sample_id", "shipment_id"), analytes=None))):
            if (rows := rows + len(batch)) > most:
                break
    return rows


def _count_lines(source: InputFile) -> int:
    """The rows of a Parquet file, or the lines of text after the first. 0 for a workbook or a damaged file."""
    with source.path.open("rb") as file, suppress(OSError, ValueError, pa.ArrowException):
        first = file.read(2**20)
        if first.startswith(_PARQUET_START):
            with open_parquet(source.path) as parquet:
                return parquet.metadata.num_rows
        if not first.startswith(_WORKBOOK_STARTS):
            line_end = ord("\n" if b"\n" in first else "\r")
            blocks = chain([first], iter(lambda: file.read(2**20), b""))
            return sum(int(np.count_nonzero(np.frombuffer(block, np.uint8) == line_end)) for block in blocks) - 1
    return 0


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        cause = str(error)[:200].strip()
        raise InputError(f"{name} cannot be read as a table ({cause}). Save or export it again.") from None


def _checked(name: str, batches: Iterator[Sheet]) -> Iterator[Sheet]:
    """The batches without their blank rows, within the limits, and with any failure to read them as our error."""
    rows = 0
    with _readable(name):
        for batch in batches:
            rows += len(batch)
            limits.check_size(name, rows, len(batch.headers))
            yield batch.without(_blank_rows(batch))


def _blank_rows(sheet: Sheet) -> np.ndarray:
    blank = np.arange(len(sheet))
    for column in sheet.columns:
        if blank.size:
            blank = blank[~cells.filled(column if blank.size == len(sheet) else column.take(blank))]
    return np.setdiff1d(blank, list(sheet.faults)) if sheet.faults else blank


def _parquet_batches(source: InputFile) -> Iterator[Sheet]:
    with open_parquet(source.path, buffer_size=2**20, pre_buffer=False) as file:
        names = file.schema_arrow.names
        limits.check_size(source.name, file.metadata.num_rows, len(names))
        check_unpacked_size(source.name, source.path)
        empty = [pa.RecordBatch.from_pylist([], file.schema_arrow)]
        start = 1
        for batch in file.iter_batches(BATCH_ROWS) if file.metadata.num_rows else empty:
            batch.validate(full=True)
            yield Sheet(source.name, row_text(names), batch.columns, np.arange(start, start + len(batch)))
            start += len(batch)
        if start - 1 != file.metadata.num_rows:
            raise OSError("some of its rows are missing")


def _frame_batches(frame: pd.DataFrame) -> Iterator[Sheet]:
    limits.check_size("DataFrame", *frame.shape)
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
        return column_of(series.astype(object).where(series.notna(), None).tolist())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
