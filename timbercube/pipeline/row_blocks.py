"""A batch as blocks of consecutive samples, for the jobs that treat each sample on its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from timbercube.atlas import Atlas
from timbercube.execution.workers import Step, Workers
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.reading import (
    ReadingNotes,
    SampleChunks,
    declared_genera,
    joint_notes,
    lab_table,
    reading_tasks,
)
from timbercube.runs import sql
from timbercube.runs.spill import Spilled, Spread, end_to_end, first_rows, numbered
from timbercube.samples.prepared import Labs, prepare

# Each row whose id another row has too, with the first and last of the rows that may be replicates of it.
_REPEATS = """
SELECT row, min(row) OVER piece AS first, max(row) OVER piece AS last FROM samples
WHERE sample_id IN (SELECT sample_id FROM samples GROUP BY sample_id HAVING count(*) > 1)
WINDOW piece AS (PARTITION BY sample_id, if(shipment_id <> '', shipment_id, file), if(replicate <> '', -1, row))
ORDER BY row
"""


@dataclass(frozen=True)
class _Surveyed:
    rows: int
    starts: list[int]
    genera: list[int]
    about: ReadingNotes
    reach: int  # how many rows apart two replicates lie at most
    repeats: Spilled


class RowBlocks:
    """Reads a batch, and then makes a task for each block."""

    def __init__(self, workers: Workers, batch: Batch) -> None:
        self.atlas, self._workers, self._labs = batch.atlas, workers, batch.labs()
        reading = reading_tasks(workers, batch.atlas, batch.samples, batch.manifest, batch.columns)
        surveyed = workers.task("survey-samples", partial(_survey, batch.atlas), reading)
        self._surveyed, *self._read = workers.keep("Reading", [surveyed, *reading])
        outline = workers.task("outline", attrgetter("rows", "starts", "genera", "about", "reach"), self._surveyed)
        [(self.rows, self._starts, self.genera, self.about, self._reach)] = workers.results("Reading", [outline])

    @property
    def record(self) -> dict[str, Any]:
        """What the run's record says of the reading."""
        return self.about.record | {"bridge": self._labs.bridge.record}

    def task(self, name: str, call: Callable[..., Any], start: int, size: int, *needs: Any) -> Step:
        """A task that calls `call` with the prepared `Samples` of `size` rows from `start`, and with `needs`."""
        rows = range(start, min(start + size, self.rows))
        readings = zip(self._starts, [*self._starts[1:], self.rows], self._read, strict=True)
        near = {
            first: read
            for first, end, read in readings
            if first - self._reach < rows.stop and end + self._reach > start
        }
        return self._workers.task(
            name, partial(_on_block, call, self.atlas, self._labs, rows), self._surveyed, near, *needs
        )


def _survey(atlas: Atlas, read: Sequence[SampleChunks]) -> _Surveyed:
    about, rows = joint_notes(read), sum(each.rows for each in read)
    with sql.database(rows) as db:
        columns = ["sample_id", "shipment_id", "file", "replicate", "genus"]
        sql.load(db, "samples", numbered(end_to_end(read), "row", columns))
        genera, repeats = declared_genera(db, atlas), sql.spill(db, _REPEATS)
    reach = (repeats.read()["last"].to_numpy() - repeats.read()["first"].to_numpy()).max(initial=0)
    return _Surveyed(rows, first_rows(read), genera, about, int(reach), repeats)


def _on_block(
    call: Callable[..., Any], atlas: Atlas, labs: Labs, rows: range, surveyed: _Surveyed, read: Spread, *needs: Any
) -> Any:
    """Replicates that lie outside the block are prepared with it, so that all give one mean."""
    repeated, piece = (surveyed.repeats.read()[name].to_numpy() for name in ("row", "first"))
    inside = slice(*np.searchsorted(repeated, [rows.start, rows.stop]))
    wider = np.arange(rows.start, rows.stop)
    if surveyed.reach:
        wider = np.union1d(wider, repeated[np.isin(piece, piece[inside])])
    table = lab_table(atlas, read, wider)
    table.rows = table.rows.append_column(
        "id_is_shared", [np.isin(wider, repeated[inside]) | (wider < rows.start) | (wider >= rows.stop)]
    )
    samples = prepare(atlas, table, labs)
    return call(samples.take(np.searchsorted(wider, rows)) if len(wider) > len(rows) else samples, *needs)
