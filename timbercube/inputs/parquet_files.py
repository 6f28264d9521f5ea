"""Open a Parquet file so that it is always closed again, and refuse a small file that unpacks to a huge one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs.limits import check_growth, most_unpacked_bytes

_BYTES_PER_LIST_ITEM = 8
_MOST_ROWS_AT_ONCE = 2**16


@contextmanager
def open_parquet(path: Path, **options: Any) -> Iterator[Any]:
    """A `ParquetFile`. Given the path itself, that would leave a damaged file open, and so locked on Windows."""
    from pyarrow.parquet import ParquetFile

    with pa.OSFile(str(path)) as opened, ParquetFile(opened, **options) as file:
        yield file


def check_unpacked_size(name: str, path: Path) -> None:
    """`check_growth` for a Parquet file's text and lists. Parquet stores a value once, however often it repeats."""
    packed = path.stat().st_size
    allowed = most_unpacked_bytes(packed)
    with open_parquet(path, buffer_size=2**20, pre_buffer=False) as file:
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        unpacked, texts = 0, []
        for at, column in enumerate(file.schema):
            chunks = [group.column(at) for group in groups]
            values = sum(chunk.num_values for chunk in chunks)
            unpacked += values * (column.length + _BYTES_PER_LIST_ITEM * (column.max_repetition_level > 0))
            if column.physical_type == "BYTE_ARRAY":
                unpacked += sum(chunk.total_uncompressed_size for chunk in chunks)
                texts.append((column, chunks))
        check_growth(name, unpacked, packed)

        # Most columns would fit even if every value were the longest. Only the others are measured.
        for column, chunks in texts:
            for group, chunk in enumerate(chunks):
                longest = _longest_repeat(path, file, group, chunk)
                at_most = longest * chunk.num_values
                if at_most <= allowed / (len(texts) * len(groups)) or column.max_repetition_level:
                    check_growth(name, unpacked := unpacked + at_most, packed)
                    continue
                rows = min(max(allowed // 4 // longest, 1), _MOST_ROWS_AT_ONCE)
                unpacked -= chunk.total_uncompressed_size
                for batch in file.iter_batches(rows, [group], [column.path], use_threads=False):
                    check_growth(name, unpacked := unpacked + batch.nbytes, packed)


def _longest_repeat(path: Path, file: Any, group: int, chunk: Any) -> int:
    """The most bytes that one value of a column of text can borrow from another."""
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        return chunk.total_uncompressed_size
    if not chunk.has_dictionary_page or not chunk.num_values:
        return 0
    # The first row brings the whole dictionary with it.
    column = [chunk.path_in_schema]
    with open_parquet(path, metadata=file.metadata, read_dictionary=column, buffer_size=2**20) as encoded:
        values = next(encoded.iter_batches(1, [group], column, use_threads=False))[0]
    while values.type.num_fields:
        values = values.field(0) if isinstance(values, pa.StructArray) else values.values
    if isinstance(values, pa.DictionaryArray) and len(values.dictionary):
        return pc.max(pc.binary_length(values.dictionary)).as_py()
    return chunk.total_uncompressed_size
