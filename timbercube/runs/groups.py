"""Gather a run's samples by shipment or by supplier, for the jobs that judge them together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.inference.origin.whereabouts.joint_origin import GenusSamples, JointOrigins, locate_together
from timbercube.runs import sql
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.spill import take
from timbercube.runs.stored import StoredTables
from timbercube.samples.prepared import with_columns

GROUP_COLUMNS = {"shipment": "shipment_id", "supplier": "supplier"}
# Even a stand's thousand samples count as only about ten independent ones, so more than this add nothing.
MOST_MEMBERS = 256

# A sample that names no group is a group of its own, under its own id. A large group keeps a fixed draw of members.
_MEMBERS = """
WITH keyed AS (
    SELECT sample_row, if({column} <> '', {column}, sample_id) AS group_id, if({column} <> '', -1, sample_row) AS alone,
        unsampled
    FROM source
), named AS (
    SELECT group_id, alone, count(*) AS group_size, count(*) FILTER (NOT unsampled) AS group_samples,
        row_number() OVER (ORDER BY min(sample_row)) - 1 AS group_row
    FROM keyed GROUP BY group_id, alone
)
SELECT group_row, group_id, group_size, group_samples, sample_row FROM keyed JOIN named USING (group_id, alone)
QUALIFY row_number() OVER (PARTITION BY group_row ORDER BY sample_row * 2654435761 % 4294967296) <= {most}
ORDER BY group_row, sample_row
"""


def store_groups(
    folder: RunFolder,
    stored: StoredTables,
    table: str,
    by: str,
    columns: Sequence[str],
    block_rows: Callable[[int], int],
) -> range:
    """Store the `columns` of a table's rows again as `members`, sorted by group. Returns each part's first group.

    Each row gains its `group_row`, in order of first appearance, its `group_id` and the `group_size`. Its
    `group_samples` leaves out a manifest's rows with no sample, which stand among the members too.
    """
    folder.check()
    source = stored.spilled(table, columns)
    with sql.database(source[0].rows) as db:
        stored.view(db, table, "source")
        members = sql.spill(db, _MEMBERS.format(column=GROUP_COLUMNS[by], most=MOST_MEMBERS)).read()
    group = members["group_row"].to_numpy()
    starts = range(0, int(group[-1]) + 1, block_rows(int(group[-1]) + 1))
    for block, start in enumerate(starts):
        mine = members[slice(*np.searchsorted(group, [start, start + starts.step]))]
        added = {name: mine[name] for name in mine.column_names}
        write_part(
            folder.part(part_name("members", block)), with_columns(take(source, mine["sample_row"].to_numpy()), **added)
        )
    return starts


def value_names(atlas: Atlas) -> list[str]:
    """The stored columns that hold what was tested."""
    return ["genus_index", *(f"value:{name}" for name in atlas.cube.analytes)]


def tested_values(atlas: Atlas, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Stored rows' indices among the cube's genera, or -1, and their values in the lab's units."""
    genus, *values = (table[name].to_numpy() for name in value_names(atlas))
    return genus, np.column_stack(values)


def joint_origins(
    atlas: Atlas, genus: np.ndarray, values: np.ndarray, group: np.ndarray, alpha: float
) -> Iterator[JointOrigins]:
    """The joint origins of the groups that have a usable sample, some at a time."""
    usable = np.flatnonzero((genus >= 0) & ~np.isnan(values).all(axis=1))
    usable = usable[np.argsort(group[usable], kind="stable")]
    genera_of, groups_with = defaultdict(set), defaultdict(list)
    for each, index in zip(group[usable].tolist(), genus[usable].tolist(), strict=True):
        genera_of[each].add(index)
    for each, genera in genera_of.items():
        groups_with[tuple(sorted(genera))].append(each)
    for indices, groups in groups_with.items():
        rows, parts = usable[np.isin(group[usable], groups)], []
        for index in indices:
            mine, genus_map = rows[genus[rows] == index], atlas[index]
            parts.append(
                GenusSamples(genus_map.panels, genus_map.mapped, values[mine][:, genus_map.columns], group[mine])
            )
        yield from locate_together(parts, alpha)
