"""Put a run's shipments in the order of the review queue, and give them their q-values."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.testing.verdicts import benjamini_hochberg
from timbercube.runs import parts
from timbercube.runs.folder import RunFolder
from timbercube.runs.large_tables import blocks_of, merged
from timbercube.runs.stored import StoredTables
from timbercube.samples.prepared import with_columns
from timbercube.screening.queue import QUEUE_ORDER

# The shipments as their partitions store them. These parts are removed when the run ends.
UNRANKED = "unranked"


def rank_blocks(shipments: int) -> list[range]:
    """The ranks that each stored part of the queue holds."""
    return blocks_of(shipments, parts.ROWS_A_PART)


def store_queue(folder: RunFolder, stored: StoredTables, _decided: list[None]) -> None:
    folder.check()
    figures = pa.concat_tables(stored.parts(UNRANKED, ["p_value", "verdict", *QUEUE_ORDER]))
    rank = np.empty(len(figures), np.int64)
    rank[np.lexsort([figures[name].to_numpy() for name in reversed(QUEUE_ORDER)])] = np.arange(len(rank))
    q_value, assessed = np.full(len(rank), np.nan), pc.not_equal(figures["verdict"], "not_assessed").to_numpy()
    q_value[assessed] = benjamini_hochberg(figures["p_value"].to_numpy()[assessed])

    def ranked() -> Iterator[pa.Table]:
        end = 0
        for table in stored.parts(UNRANKED):
            mine = slice(end, end := end + len(table))
            yield with_columns(table, q_value=pa.array(q_value[mine], from_pandas=True), rank=rank[mine])

    for number, table in enumerate(merged(ranked(), "rank", rank_blocks(len(rank)))):
        parts.write_part(folder.part(parts.part_name("shipments", number)), table)
