"""Lab tables with pandas rows and without limits, for the callers that do not yet take Arrow."""

from dataclasses import replace
from typing import Any

import numpy as np

from timbercube.inputs.lab import reading
from timbercube.inputs.lab.table import LabTable


def read_reference(*arguments: Any, **options: Any) -> LabTable:
    return _with_pandas(reading.read_reference(*arguments, **options))


def read_samples(*arguments: Any, **options: Any) -> LabTable:
    return _with_pandas(reading.read_samples(*arguments, **options))


def _with_pandas(table: LabTable) -> LabTable:
    values = table.values * np.array([1, np.nan, 0.5])[table.censored] if table.censored.any() else table.values
    return replace(table, rows=table.rows.to_pandas(), values=values)
