"""Tables that only make sense together, such as a worksheet of samples and one of their sites' positions."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.tables import Sheet, Table, Wanted
from timbercube.inputs.tables.layout import Layout

_KEYS = ("sample_id", "site", "shipment_id")


def join_side_tables(tables: list[Table], wanted: Wanted) -> None:
    """Give each table of results the columns that others have for it.

    A table without results gives whatever another lacks. One with results gives only what is required.
    """
    tables = [table for table in tables if not (table.sheet.passed_over or table.layout.problem)]
    required = {role for group in wanted.required for role in group}
    givers = [(table, table.sheet, dict(table.layout.roles), _is_side(table.layout)) for table in tables]
    for table in [table for table in tables if not _is_side(table.layout)]:
        own = table.layout.roles
        # A table of trees can give a sample its site, and on the second round a table of sites gives its position.
        for giver, other, theirs, is_side in givers * 2:
            gives = [role for role in theirs if role not in own and (is_side or role in required)]
            # A table of samples has many rows for a site, and says nothing about the site itself.
            key = next((each for each in _KEYS if each in theirs), "")
            pairs = [(own[key], theirs[key])] if key in own else []
            if is_side and "lon" in gives and "genus" not in theirs:
                pairs += _other_keys(table.sheet, own, other, theirs)
            if pairs and gives:
                key_at, other_key_at = max(pairs, key=lambda pair: _rows_found(table.sheet, other, *pair))
                taken = {role: theirs[role] for role in gives if role != key}
                own |= {role: len(table.sheet.headers) + place for place, role in enumerate(taken)}
                table.sheet = _looked_up(table.sheet, key_at, other, other_key_at, taken)
                giver.completes_others = is_side


def _is_side(layout: Layout) -> bool:
    """Whether a table has no results. Numbers in a table of sites are about their soil or climate."""
    roles = set(layout.roles)
    return not layout.measured or ({"site", "lon"} <= roles and not {"genus", "sample_id"} & roles)


def _other_keys(table: Sheet, own: dict[str, int], other: Sheet, theirs: dict[str, int]) -> list[tuple[int, int]]:
    """More pairs of columns that may tie samples to their positions: those with one header, and those of sites."""
    unknown = [at for at, header in enumerate(other.headers) if header and at not in theirs.values()]
    pairs = [(table.headers.index(other.headers[at]), at) for at in unknown if other.headers[at] in table.headers]
    pairs += [(own["site"], theirs.get("site", 0))] if "site" in own else []
    return [pair for pair in pairs if 2 * _rows_found(table, other, *pair) > len(table)]


def _rows_found(table: Sheet, other: Sheet, key_at: int, other_key_at: int) -> int:
    """How many rows of `table` have a key that `other` lists exactly once."""
    counts = pc.value_counts(cells.text(other.columns[other_key_at]))
    once = counts.field("values").filter(pc.equal(counts.field("counts"), 1))
    keys = cells.text(table.columns[key_at])
    return int((np.asarray(pc.is_in(keys, once)) & cells.filled(keys)).sum())


def _looked_up(table: Sheet, key_at: int, other: Sheet, other_key_at: int, gives: dict[str, int]) -> Sheet:
    """The table with the columns that `other` gives, which are listed by role."""
    wanted = list(gives.values())
    keys, other_keys = cells.text(table.columns[key_at]), cells.text(other.columns[other_key_at])
    found = pc.index_in(pc.if_else(cells.filled(keys), keys, None), other_keys, skip_nulls=True)
    _, distinct = cells.distinct_rows([other_keys, *(cells.text(other.columns[at]) for at in wanted)])
    counts = pc.value_counts(other_keys.take(distinct))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    shifted = other_keys.take(pa.array(list(other.faults), pa.int64()))
    unclear = np.asarray(pc.is_in(keys, pa.concat_arrays([repeated, shifted])))
    unclear = (unclear | (np.asarray(found.is_null()) & ("lon" in gives))) & cells.filled(keys)
    faults = {
        at: f"{other.name} has no one clear row for {keys[at]}. Give it exactly one."
        for at in np.flatnonzero(unclear).tolist()
    }
    return replace(
        table,
        headers=table.headers + [other.headers[at] for at in wanted],
        columns=table.columns + [other.columns[at].take(found) for at in wanted],
        units=table.units + ("",) * len(wanted) if table.units else (),
        faults=faults | table.faults,
        notes=[*table.notes, f"{table.name} takes {', '.join(other.headers[at] for at in wanted)} from {other.name}."],
    )
