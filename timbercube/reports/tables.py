"""Write result tables so that users' text stays text in a spreadsheet."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from timbercube.locations import Location
from timbercube.storage import scratch_folder, writing

Table: TypeAlias = pd.DataFrame | pa.Table
_SHEET_ROWS = 1_048_575
_FORMULA = r"^([=+@\t\r]|-.*[^0-9.])"


def to_arrow(table: Table) -> pa.Table:
    return pa.Table.from_pandas(table, preserve_index=False) if isinstance(table, pd.DataFrame) else table


def csv_bytes(table: Table, header: bool = True) -> pa.Buffer:
    """UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = to_arrow(table)
    names = as_text(pa.chunked_array([table.column_names], pa.string())).to_pylist()
    safe = pa.table([as_text(column) for column in table.columns], names=names)
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(safe, sink, pyarrow.csv.WriteOptions(include_header=header, batch_size=8192))
    return sink.getvalue()


def write_csv(location: Location, tables: Table | Iterable[Table]) -> None:
    """Write one table, or a stream of tables with the same columns, whole or not at all."""
    with writing(location) as draft, draft.open("wb") as file:
        for index, table in enumerate([tables] if isinstance(tables, pd.DataFrame | pa.Table) else tables):
            file.write(csv_bytes(table, header=index == 0))


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    first = pc.binary_slice(column.cast(pa.large_binary()), 0, 1)
    if not pc.any(pc.is_in(first, pa.array([b"=", b"+", b"-", b"@", b"\t", b"\r"], pa.large_binary()))).as_py():
        return column
    return pc.replace_substring_regex(column, _FORMULA, r"'\1")


def write_parquet(location: Location, tables: Iterable[pa.Table]) -> None:
    import pyarrow.parquet as pq

    pieces = iter(tables)
    first = next(pieces)
    with writing(location) as draft, pq.ParquetWriter(draft, first.schema) as writer:
        for table in chain([first], pieces):
            writer.write_table(table)


def write_workbook(location: Location, sheets: Mapping[str, Iterable[pa.Table]]) -> None:
    """A sheet for each table. One past Excel's row limit goes on in further sheets."""
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False, "use_zip64": True}
    with (
        writing(location) as draft,
        scratch_folder() as scratch,
        xlsxwriter.Workbook(draft, options | {"tmpdir": scratch}) as book,
    ):
        bold = book.add_format({"bold": True})
        for name, tables in sheets.items():
            pieces = iter(tables)
            first = next(pieces)
            batches = (batch for table in chain([first], pieces) for batch in table.to_batches(8192))
            rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
            for page, top in enumerate(chain([next(rows, ())], rows), 1):
                sheet = book.add_worksheet(name if page == 1 else f"{name} {page}")
                sheet.write_row(0, 0, first.column_names, bold)
                sheet.freeze_panes(1, 1)
                sheet.set_column(0, first.num_columns - 1, 16)
                # write() would take {=...} for an array formula whatever the options say.
                sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
                for number, row in enumerate(chain([top], islice(rows, _SHEET_ROWS - 1)), 1):
                    sheet.write_row(number, 0, row)
