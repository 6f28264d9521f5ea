"""Tables that only make sense together, such as a worksheet of samples and one of their sites' positions."""

import contextlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.lab.headers import Layout, Vocabulary, lay_out
from timbercube.inputs.sheets import Sheet

_KEYS = ("sample_id", "site", "shipment_id")


def join_side_tables(
    tables: list[Sheet], roles: tuple[str, ...], required: tuple[str, ...], words: Vocabulary
) -> dict[str, Sheet | None]:
    """By name, each table of results that gained columns, and None for each table that only served to give them.

    A table without results gives whatever another lacks. One with results gives only what is `required`.
    """
    layouts = {}
    for table in tables:
        with contextlib.suppress(InputError):  # it is reported when the table is read
            layouts[table.name] = lay_out(tuple(table.headers), table.units, roles, words)
    tables = [table for table in tables if table.name in layouts]
    changed: dict[str, Sheet | None] = {}
    for table in (table for table in tables if not _is_side(layouts[table.name])):
        own = dict(layouts[table.name].roles)
        # A table of trees can give a sample its site, and on the second round a table of sites gives its position.
        for other in tables * 2:
            theirs, is_side = layouts[other.name].roles, _is_side(layouts[other.name])
            gives = [role for role in theirs if role not in own and (is_side or role in required)]
            # A table of samples has many rows for a site, and says nothing about the site itself.
            key = next((each for each in _KEYS if each in theirs), "")
            pairs = [(own[key], theirs[key])] if key in own else []
            if is_side and "lon" in gives and "genus" not in theirs:
                pairs += _other_keys(table, own, other, theirs)
            if pairs and gives:
                key_at, other_key_at = max(pairs, key=lambda pair: _rows_found(table, other, *pair))
                gives = [role for role in gives if role != key]
                own |= {role: len(table.headers) + place for place, role in enumerate(gives)}
                table = changed[table.name] = _looked_up(
                    table, key_at, other, other_key_at, {role: theirs[role] for role in gives}
                )
                if is_side:
                    changed[other.name] = None
    return changed


def _is_side(layout: Layout) -> bool:
    """Whether a table has no results. Numbers in a table of sites are about their soil or climate."""
    return not layout.analytes or (
        {"site", "lon"} <= set(layout.roles) and not {"genus", "sample_id"} & set(layout.roles)
    )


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
