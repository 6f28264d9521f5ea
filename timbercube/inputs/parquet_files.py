"""Open a Parquet file so that it is always closed again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa


@contextmanager
def open_parquet(path: Path, **options: Any) -> Iterator[Any]:
    """A `ParquetFile`. Given the path itself, that would leave a damaged file open, and so locked on Windows."""
    from pyarrow.parquet import ParquetFile

    with pa.OSFile(str(path)) as opened, ParquetFile(opened, **options) as file:
        yield file
