"""A run's parts: Parquet tables, one for each fixed block of rows.

DuckDB does not check Parquet's page checksums, and those leave out the footer. So a part has a CRC-32 of all its
other bytes instead. That stands just before the footer, where no Parquet reader looks.
"""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from timbercube.errors import StoreError
from timbercube.inputs.parquet_files import open_parquet
from timbercube.storage import files_below, filesystem, localise, writing

MOST_ROWS_A_BLOCK = 32_768
FEWEST_ROWS_A_BLOCK = 128
ROWS_A_PART = 65_536
# The column that numbers each stored table's rows, from 0.
ROW_NUMBERS = {"samples": "sample_row", "grounds": "ground", "shipments": "rank"}


class DamagedError(StoreError):
    """A stored part is missing, or is not as it was written."""

    def __init__(self, part: Path, run: str = "The run") -> None:
        super().__init__(
            f"{run} is damaged: its part {part.name} is missing or has changed. Restore it, or run it again."
        )
        self.part, self.run = part, run

    def __reduce__(self) -> tuple[object, ...]:
        return DamagedError, (self.part, self.run)


def block_rows(rows: int) -> int:
    """Depends on the input alone, so that a run resumes on any machine.

    A block costs as much as several thousand more samples would, so a small batch has only three.
    """
    return int(np.clip(-(-rows // 3), FEWEST_ROWS_A_BLOCK, MOST_ROWS_A_BLOCK))


def part_name(table: str, block: int = 0) -> str:
    return f"{table}-{block:06}.parquet"


def write_part(url: str, table: pa.Table) -> None:
    # Their least and greatest values let a query skip the parts that lack a row.
    numbers = [name for name in table.column_names if name in ("shipment_key", "stand_in", *ROW_NUMBERS.values())]
    # Measured values hardly compress, so no time is spent on trying.
    codecs = {field.name: "none" if pa.types.is_floating(field.type) else "lz4" for field in table.schema}
    options = {"use_dictionary": False, "write_statistics": numbers, "compression": codecs}
    written = pa.BufferOutputStream()
    pq.write_table(table, written, row_group_size=4 * MOST_ROWS_A_BLOCK, **options)
    body, footer = _split(memoryview(written.getvalue()))
    with writing(url) as draft, draft.open("wb") as file:
        file.writelines([body, _checksum(body, footer), footer])


def check_part(path: Path) -> None:
    """Raise unless a part is as `write_part` left it."""
    try:
        body, footer = _split(memoryview(path.read_bytes()))
    except OSError as error:
        raise DamagedError(path) from error
    if body[-4:] != _checksum(body[:-4], footer):
        raise DamagedError(path)


def _split(content: memoryview) -> tuple[memoryview, memoryview]:
    """A Parquet file ends with its footer, the footer's length and four letters."""
    start = -8 - int.from_bytes(content[-8:-4], "little")
    return content[:start], content[start:]


def _checksum(body: memoryview, footer: memoryview) -> bytes:
    return zlib.crc32(footer, zlib.crc32(body)).to_bytes(4, "little")


def read_part(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with open_parquet(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise DamagedError(path) from error


def whole_parts(url: str) -> set[str]:
    """The names of a folder's parts, less those of every block that has a damaged table or array file."""
    names, root = files_below(url), filesystem(url)[1]
    checked = {name: f"{root}/{name}" for name in names if name.endswith((".parquet", ".npz"))}
    paths, _download = localise(url, checked)
    damaged = {_block(name) for name, path in zip(checked, paths, strict=True) if not _is_whole(path)}
    return {name for name in names if _block(name) not in damaged}


def _block(name: str) -> str:
    return name.rpartition("-")[2]


def _is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        check_part(path)
    except (StoreError, zipfile.BadZipFile, OSError, ValueError, RuntimeError, EOFError):
        return False
    return True
