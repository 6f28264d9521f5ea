"""A run's parts: Parquet tables with page checksums, one for each fixed block of rows."""

import zipfile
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


def block_rows(rows: int) -> int:
    """Depends on the input alone, so that a run resumes on any machine."""
    return int(np.clip(-(-rows // 16), FEWEST_ROWS_A_BLOCK, MOST_ROWS_A_BLOCK))


def part_name(table: str, block: int = 0) -> str:
    return f"{table}-{block:06}.parquet"


def write_part(url: str, table: pa.Table) -> None:
    # Their least and greatest values let a query skip the parts that lack a row.
    numbers = [name for name in table.column_names if name in ("shipment_key", "group_row", *ROW_NUMBERS.values())]
    with writing(url) as draft:
        options = {"use_dictionary": False, "write_statistics": numbers, "write_page_checksum": True}
        pq.write_table(table, draft, compression="lz4", row_group_size=4 * MOST_ROWS_A_BLOCK, **options)


def read_part(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with open_parquet(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise StoreError(f"The run's part {path.name} is missing or damaged. Run it again in a new folder.") from error


def read_stored_part(url: str) -> pa.Table:
    paths, _download = localise(url, {"part.parquet": filesystem(url)[1]})
    return read_part(paths[0])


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
        read_part(path)
    except (StoreError, zipfile.BadZipFile, OSError, ValueError, RuntimeError, EOFError):
        return False
    return True
