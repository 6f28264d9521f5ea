"""A page of one of a run's result tables, searched and sorted."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from timbercube.errors import InputError, NotFoundError
from timbercube.names import name_key, name_keys
from timbercube.web.register.filters import Search
from timbercube.web.review import Review
from timbercube.web.wording import reworded


class TableFilter(Search):
    sort: str = Field("", description="A column, after a minus sign for the reverse. Left out, the file's own order.")


def table_page(review: Review, name: str, wanted: TableFilter) -> dict[str, Any]:
    """The table is read a piece at a time, and only the rows up to the end of the page are held."""
    if name not in (tables := review.run.record.tables):
        raise NotFoundError(f"Run {review.name} has no table {name}. It has {', '.join(tables)}.")
    if (column := wanted.sort.removeprefix("-")) not in ("", *tables[name]):
        raise InputError(f"The table {name} has no column {column}. Sort by one of {', '.join(tables[name])}.")
    total, kept = 0, list[pa.Table]()
    for piece in review.run.public(name):
        found = _matching(piece, wanted.search) if wanted.search else piece
        total += len(found)
        first = pa.concat_tables([*kept, found])
        if column:
            first = first.sort_by([(column, "ascending" if column == wanted.sort else "descending")])
        kept = [first[: wanted.offset + wanted.limit]]
    rows = reworded(kept[0][wanted.offset :].to_pylist())
    return {"columns": tables[name], "rows": [list(row.values()) for row in rows], "total": total}


def _matching(table: pa.Table, search: str) -> pa.Table:
    """The rows that have the search in any column of text."""
    found = np.zeros(len(table), bool)
    for column in table.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            holds = pc.match_substring(name_keys(column), name_key(search))
            found |= holds.fill_null(False).to_numpy(zero_copy_only=False)
    return table.filter(found)
