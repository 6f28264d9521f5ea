"""Replace a batch's rows of the shipments that are on record with the samples of their whole records."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.cube.reading import Cube
from timbercube.inputs.lab import LabTable
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.lab.table import TEXT_COLUMNS
from timbercube.reports.phrases import filled, text
from timbercube.runs import parts, sql
from timbercube.runs.large_tables import Input, LargeTable, take
from timbercube.runs.result import Run
from timbercube.samples.prepared import with_columns
from timbercube.screening.record import values
from timbercube.screening.record.replay import PAPERWORK, Change, Row, Sample, Shipment

# The columns that a row has only in some runs, or once it is pooled, with their blanks. A new row has no `run`.
BLANKS: dict[str, str | bool] = dict.fromkeys([*TEXT_COLUMNS, "note", "listed_claim", "listed_genus"], "")
BLANKS |= dict.fromkeys(["run", "run_key", "run_date", "sources", "measured_by"], "")
BLANKS |= dict.fromkeys(["unnamed", "in_doubt"], False)
# This batch comes after every earlier run.
_THIS_RUN = np.iinfo(np.int32).max


def completed(rows: pa.Table) -> pa.Table:
    """The rows with every column of `BLANKS`, and no nulls in those."""
    given = {name: rows[name].fill_null(BLANKS[name]) for name in rows.column_names if name in BLANKS}
    return with_columns(rows, **BLANKS | given)


def without_blanks(rows: pa.Table) -> pa.Table:
    """The rows without the text that `completed` would give back. A run stores them so."""
    optional = (name for name in rows.column_names if BLANKS.get(name) == "")
    return rows.drop_columns([name for name in optional if not filled(rows[name].fill_null("")).any()])


class PooledSamples:
    """Creating one replays the `touched` records, from the rows of the `batch` and of the `runs`, which are by number.

    `table` has a row for each of their samples, with its `record_id`, and the `given_row` of the batch that last spoke
    of it. `changes` lists what the batch changed.
    """

    def __init__(self, db: sql.Database, cube: Cube, batch: Input, runs: dict[int, Run]) -> None:
        self._cube, self._size = cube, sum(map(len, batch.values()))
        self._changes: list[tuple[str, Change]] = []
        earlier = LargeTable(self._earlier_rows(db, runs))
        self._rows = {**batch, self._size: earlier}
        sql.load(db, "events", self._events(db, earlier))
        pieces = sql.pieces(db, "FROM events ORDER BY record_id, run_number, row")
        rows = (Row(*each) for piece in pieces for each in sql.rows(piece))
        self.table = LargeTable(map(self._pool, self._replayed(rows)))

    @property
    def changes(self) -> pa.Table:
        rows = [(record_id, *change) for record_id, change in self._changes]
        return pa.table(
            {name: text([row[at] for row in rows]) for at, name in enumerate(["record_id", *Change._fields])}
        )

    def _earlier_rows(self, db: sql.Database, runs: dict[int, Run]) -> Iterator[pa.Table]:
        """The rows that earlier runs were given of the touched records, in this cube's analytes and units."""
        query = "SELECT shipment_key, record_id, run FROM known WHERE run_number = $run AND record_id IN (FROM touched)"
        for number, run in runs.items():
            keys, record_ids, names = sql.fetch(db, query, {"run": number}).columns
            units = run.record.details.get("units", {})
            for given in run.stored.of_shipments("given", keys.to_numpy()):
                yield with_columns(
                    values.by_position(given.drop_columns("shipment_key"), units, self._cube),
                    record_id=record_ids.take(pc.index_in(given["shipment_key"], keys.combine_chunks())),
                    run_number=np.full(len(given), number, np.int32),
                    run=names[0].as_py(),
                    run_key=run.record.key,
                    run_date=run.record.finished[:10],
                )

    def _events(self, db: sql.Database, earlier: LargeTable) -> Iterator[pa.Table]:
        """The fields of `Row` for the batch's rows of the touched records, and for the earlier ones."""
        for own in sql.large(db, "SELECT row, record_id FROM samples JOIN matched USING (group_key) ORDER BY row"):
            numbers, last = own["row"].to_numpy(), np.full(len(own), _THIS_RUN, np.int32)
            rows = with_columns(take(self._rows, numbers), record_id=own["record_id"], run_number=last)
            yield _as_events(rows, numbers)
        for start, rows in zip(earlier.starts, earlier, strict=False):
            yield _as_events(rows, self._size + start + np.arange(len(rows)))

    def _replayed(self, rows: Iterator[Row]) -> Iterator[list[tuple[Shipment, Sample]]]:
        """The records' samples, a part's worth at a time."""
        found: list[tuple[Shipment, Sample]] = []
        for record_id, of_record in groupby(rows, attrgetter("record_id")):
            if len(found) >= parts.MOST_ROWS_A_BLOCK:
                yield found
                found = []
            shipment = Shipment()
            for _, of_run in groupby(of_record, attrgetter("run_number")):
                shipment.add_run(last := list(of_run))
            if last[0].run_number == _THIS_RUN:
                self._changes += [(record_id, change) for change in shipment.changes]
            found += [(shipment, sample) for sample in shipment.samples]
        if found:
            yield found

    def _pool(self, found: Sequence[tuple[Shipment, Sample]]) -> pa.Table:
        """A row for each sample, with its joined values and its shipment's present paperwork."""
        measured = [sample.measured for _, sample in found]
        rows = np.array([row.row for each in measured for row in each])
        table = LabTable.from_arrow(completed(take(self._rows, rows)), self._cube.analytes)
        samples = Ragged.from_counts(np.array(list(map(len, measured))), np.arange(len(rows)))
        last = [each[-1] for each in measured]
        for position, before, after in values.corrections(table, samples):
            if (row := last[position]).run_number == _THIS_RUN:
                self._changes.append((row.record_id, Change("value", row.sample_id, before, after)))

        pooled, faults = values.joined(table, samples), Remarks()
        for position, (shipment, _) in enumerate(found):
            if not last[position].unsampled:
                faults.add([position] * len(shipment.manifest_faults), shipment.manifest_faults)
        columns = {name: text([getattr(sample, name) for _, sample in found]) for name in ("claim", "genus")}
        for name in PAPERWORK:
            columns[name] = pa.array([shipment.paperwork[name] for shipment, _ in found], pooled.rows[name].type)
        pooled.rows = with_columns(
            pooled.rows,
            **columns,
            fault=faults.after(pooled.rows["fault"]),
            record_id=text([row.record_id for row in last]),
            given_row=pa.array([row.row if row.run_number == _THIS_RUN else None for row in last], pa.int32()),
        )
        return pooled.to_arrow()


def _as_events(rows: pa.Table, numbers: np.ndarray) -> pa.Table:
    return with_columns(completed(rows), row=numbers.astype(np.int64)).select(Row._fields)
