"""The stored tables of a run of format 1 or 2, as today's format has them. The run itself is left unchanged."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from timbercube.runs.parts import ROW_NUMBERS
from timbercube.runs.record import RunRecord
from timbercube.samples.certificates import fingerprints


def upgraded(name: str, record: RunRecord, stored: Callable[[str], Iterator[pa.Table]]) -> Iterator[pa.Table]:
    """The parts of one table. `stored` gives those of any table as the run has them."""
    return _to_format_2(name, stored(name)) if record.format_version == 1 else stored(name)


def _to_format_2(name: str, parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Format 2 added row numbers, fingerprints, and a manifest's rows with no sample."""
    first = 0
    for table in parts:
        if name in ROW_NUMBERS:
            table = table.append_column(ROW_NUMBERS[name], [np.arange(first, first := first + len(table))])
        if values := [column for column in table.column_names if column.startswith("value:")]:
            analytes = [column.removeprefix("value:") for column in values]
            marks = fingerprints(np.column_stack([table[column].to_numpy() for column in values]), analytes)
            table = table.append_column("fingerprint", marks)
        if name == "samples":
            table = table.append_column("unsampled", [np.zeros(len(table), bool)])
        yield table
