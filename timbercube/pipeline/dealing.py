"""Deal a batch into partitions that hold whole groups of samples, such as shipments.

This step reads only ids and claims. The samples' values and the plots' shapes stay where they were read.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.inputs.lab import LabTable
from timbercube.pipeline.reading import ReadingNotes, joint_notes
from timbercube.runs import sql
from timbercube.runs.groups import GROUP_COLUMNS, MOST_MEMBERS
from timbercube.runs.large_tables import Input, LargeTable, end_to_end, first_rows, numbered, take
from timbercube.samples.prepared import genus_positions, with_columns
from timbercube.samples.scales import RunLabs

SAMPLE_TEXT = ["sample_id", "shipment_id", "supplier", "genus", "claim", "lab", "replicate", "file"]
# SQL for a fixed shuffle of numbers, by which some rows are drawn from many.
SHUFFLED = "{} * 2654435761 % 4294967296"

# A piece of wood is known by the first row of its replicates, and a group by the first row of its samples. A sample
# that names no group makes one with its replicates.
_SAMPLES = """
CREATE VIEW named AS
SELECT *, nullif({group}, '') AS group_name, CASE WHEN replicate <> '' THEN
    concat_ws(chr(31), if(shipment_id <> '', shipment_id, file), sample_id, genus, claim, supplier) END AS piece_name
FROM given;
CREATE TABLE samples AS
SELECT named.* EXCLUDE (group_name, piece_name), row::BIGINT AS sample_row,
    coalesce(piece_first, row) AS piece, coalesce(group_first, piece) AS group_key
FROM named
LEFT JOIN (SELECT piece_name, min(row) AS piece_first FROM named GROUP BY ALL) USING (piece_name)
LEFT JOIN (SELECT group_name, min(row) AS group_first FROM named GROUP BY ALL) USING (group_name);
DROP TABLE given;
CREATE VIEW shared_ids AS SELECT sample_id FROM samples GROUP BY ALL HAVING count(*) > 1;
"""

# Replicates that lie in other partitions are borrowed, so that all give one mean.
_EACH_SAMPLE = """
WITH own AS (SELECT row // {size} AS number, row, piece, sample_id IN (FROM shared_ids) AS id_is_shared FROM samples)
SELECT number, row, row AS sample_row, id_is_shared, false AS borrowed FROM own
UNION ALL SELECT needed.number, row, row, true, true
FROM (SELECT DISTINCT number, piece FROM own WHERE id_is_shared) AS needed JOIN own USING (piece)
WHERE own.number <> needed.number
ORDER BY number, row
"""

_GROUPS = f"""
SELECT group_row // {{size}} AS number, row, row AS sample_row, sample_id IN (FROM shared_ids) AS id_is_shared,
    group_row, group_size, group_samples,
    dense_rank() OVER (PARTITION BY group_row ORDER BY {SHUFFLED.format("piece")}) <= {MOST_MEMBERS} AS drawn
FROM samples JOIN (
    SELECT group_key, count(*) AS group_size, count(*) FILTER (NOT unsampled) AS group_samples,
        row_number() OVER (ORDER BY group_key) - 1 AS group_row
    FROM samples GROUP BY group_key
) USING (group_key)
QUALIFY drawn OR NOT {{only_drawn}} ORDER BY number, row
"""


@dataclass(frozen=True)
class Partition:
    """For each input by name: the partition's rows of its dealt table, and the readings that those point into."""

    number: int
    spans: dict[str, range]
    readings: dict[str, list[int]]


@dataclass(frozen=True)
class Outline:
    """All that the client needs to know of a batch, to lay out the rest of the graph.

    `samples` and `groups` are counts. `starts` has the first row of each reading of each input.
    """

    partitions: list[Partition]
    samples: int
    groups: int
    genera: list[int]
    about: ReadingNotes
    starts: dict[str, list[int]]
    earlier_labs: Mapping[str, RunLabs] = field(default_factory=dict)  # of the runs whose samples are pooled, by key


@dataclass(frozen=True)
class Dealt:
    """A batch, dealt into partitions.

    For each input, `tables` lists every partition's `number` with the `row`s that it needs, and what only the whole
    batch shows of them. `added` has the rows that dealing put after those that were read, and any whole tables that
    later tasks need.
    """

    outline: Outline
    tables: dict[str, LargeTable]
    added: Mapping[str, Input]

    def __sizeof__(self) -> int:
        added = [table for tables in self.added.values() for table in tables.values()]
        return sum(map(sys.getsizeof, [*self.tables.values(), *added]))


@dataclass(frozen=True)
class Share:
    """What a task is given of a batch: one partition, and the readings that hold its rows."""

    partition: Partition
    batch: Dealt
    readings: Mapping[str, Input]

    def dealt(self, name: str) -> pa.Table:
        span = self.partition.spans[name]
        return take({0: self.batch.tables[name]}, np.arange(span.start, span.stop))

    def take(self, name: str, rows: np.ndarray, without: Sequence[str] = ()) -> pa.Table:
        added = {start: table for start, table in self.batch.added.get(name, {}).items() if len(table)}
        return take({**self.readings[name], **added}, rows, without)

    def samples(self, atlas: Atlas, dealt: pa.Table | None = None) -> LabTable:
        """The partition's samples, or some that were `dealt` to it, with the columns that dealing gave them."""
        dealt = self.dealt("samples") if dealt is None else dealt
        noted = {name: dealt[name] for name in dealt.column_names if name not in ("number", "row")}
        rows = with_columns(self.take("samples", dealt["row"].to_numpy()), **noted)
        return LabTable.from_arrow(rows, atlas.cube.analytes, atlas.cube.units)


def load_samples(db: sql.Database, samples: Input, group: str, more: Sequence[str] = ()) -> None:
    """Create `samples(row, piece, group_key, …)`. `group` is SQL for the name of a sample's group."""
    sql.load(db, "given", numbered(samples, "row", [*SAMPLE_TEXT, "unsampled", *more]))
    db.execute(_SAMPLES.format(group=group))


def declared_genera(db: sql.Database, atlas: Atlas) -> list[int]:
    """The cube's genera that any row of the database's `samples` declares."""
    listed = sql.fetch(db, "SELECT unnest(string_split(genus, ';')) FROM (SELECT DISTINCT genus FROM samples)")
    positions = genus_positions(atlas.cube.genera)
    return sorted({positions[name] for name in listed[0].to_pylist() if name in positions})


def deal_groups(
    atlas: Atlas, by: str | None, size: Callable[[int], int], only_drawn: bool, read: Sequence[LargeTable]
) -> Dealt:
    """Deal shipments, suppliers or else single samples, in their own order. `size` says how many to a partition.

    Of a large group, a fixed draw of samples is marked as `drawn`. With `only_drawn`, the rest are left out.
    """
    samples, about = end_to_end(read), joint_notes(read)
    count = sum(map(len, samples.values()))
    with sql.database(count) as db:
        load_samples(db, samples, GROUP_COLUMNS[by] if by else "''")
        groups = sql.value(db, "SELECT count(*) FROM samples WHERE row = group_key") if by else count
        query = _GROUPS if by else _EACH_SAMPLE
        tables = {"samples": sql.large(db, query.format(size=size(groups), only_drawn=only_drawn))}
        genera, starts = declared_genera(db, atlas), {"samples": first_rows(read)}
    return Dealt(Outline(partitions_of(tables, starts), count, groups, genera, about, starts), tables, {})


def partitions_of(tables: Mapping[str, LargeTable], starts: Mapping[str, list[int]]) -> list[Partition]:
    """The partitions of tables that are sorted by `number`. A partition that lacks an input still gets its columns."""
    found: dict[int, Partition] = {}
    for name, table in tables.items():
        for first, piece in zip(table.starts, table, strict=False):
            firsts = np.array(starts.get(name, [0]))
            reading = firsts[np.searchsorted(firsts, piece["row"].to_numpy(), "right") - 1]
            numbers, begins, counts = np.unique(piece["number"].to_numpy(), return_index=True, return_counts=True)
            for number, begin, end in zip(numbers.tolist(), begins.tolist(), (begins + counts).tolist(), strict=True):
                empty = Partition(number, dict.fromkeys(tables, range(0)), {each: [0] for each in tables})
                partition = found.setdefault(number, empty)
                span = partition.spans[name]
                needed = {*(partition.readings[name] if span else ()), *np.unique(reading[begin:end]).tolist()}
                partition.spans[name] = range(span.start if span else first + begin, first + end)
                partition.readings[name] = sorted(needed)
    return [found[number] for number in sorted(found)]
