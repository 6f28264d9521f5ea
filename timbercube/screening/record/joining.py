"""Join a batch to its history: find its shipments that are on record, and put their whole records in their place."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.reading import Cube
from timbercube.pipeline.dealing import SAMPLE_TEXT
from timbercube.reports.phrases import codes, text
from timbercube.runs import sql
from timbercube.runs.large_tables import Input, LargeTable, numbered
from timbercube.runs.result import Run
from timbercube.samples.prepared import with_columns
from timbercube.screening.claims import SHIPMENT_NAME
from timbercube.screening.record import identity
from timbercube.screening.record.ground import EarlierGround
from timbercube.screening.record.history import EARLIER_STANDING, History, WantedRecords
from timbercube.screening.record.pooling import PooledSamples

# What joining leaves for dealing. With no history these tables stay empty.
#   `records` has what its record says of each shipment. A column that ends in `_in` names the latest run where so.
#   `changes` has the changes on those records. Those of this batch have no `run`.
#   `given_only` has the batch's rows that were pooled: they are stored, but not tested as they are.
#   `earlier_twins` has the rows whose values another shipment had in an earlier run.
TABLES = """
ALTER TABLE samples ADD COLUMN ground_key INTEGER DEFAULT 0;
ALTER TABLE samples ADD COLUMN earlier BOOL DEFAULT false;
CREATE TABLE records (
    group_key BIGINT, record_id TEXT, absorbed TEXT[], was_given BOOL, is_unclear BOOL, last_verdict TEXT,
    earlier_run_key TEXT, earlier_record_id TEXT, rejected_in TEXT, inspected_in TEXT, finding_in TEXT,
    namesake_rejected_in TEXT, damaged_in TEXT
);
CREATE TABLE changes (
    group_key BIGINT, run_number INT, run TEXT, run_date TEXT, what TEXT, sample_id TEXT, before TEXT, after TEXT,
    verdict_before TEXT
);
CREATE TABLE given_only (row INT, group_key BIGINT);
CREATE TABLE earlier_twins (row INT, twin TEXT, twin_run TEXT);
"""

# Until it is identified, a shipment of the batch has this and its `group_key` as its record's id.
_NEW = "new "
_KNOWN_COLUMNS = ["record_id", "shipment_key", "shipment_id", "is_lone", "supplier", "verdict", "action", "has_finding"]
_KNOWN_COLUMNS += ["sample_ids", "fingerprints", "claim_numbers", "run_key", "run"]

# The batch's shipments that share an id with any on record, in the form of standings.
_BATCH = f"""
SELECT '{_NEW}' || group_key AS record_id, arg_min(if(shipment_id <> '', shipment_id, sample_id), row) AS shipment_id,
    max(shipment_id) = '' AS is_lone, true AS was_given,
    coalesce(arg_min(supplier, row) FILTER (supplier <> ''), '') AS supplier, max(reference) AS reference,
    max(date) AS date, count(*) FILTER (NOT unsampled) AS samples, list(sample_id) AS sample_ids,
    list(fingerprint) AS fingerprints, list(DISTINCT claim) AS claims, '' AS run_key, $today AS run_date
FROM samples WHERE group_key IN (
    SELECT group_key FROM samples
    WHERE {SHIPMENT_NAME} IN (SELECT lower(shipment_id) FROM known)
        OR lower(sample_id) IN (SELECT lower(unnest(sample_ids)) FROM known WHERE is_lone OR $has_lone)
) GROUP BY group_key ORDER BY group_key
"""

# The samples given keep their order, and the earlier ones follow them.
_REPLACE_SAMPLES = """
CREATE OR REPLACE TABLE given_only AS SELECT row, record_id FROM samples JOIN matched USING (group_key);
CREATE OR REPLACE TABLE samples AS
SELECT * EXCLUDE (group_key, given_row, ground_key, earlier), given_row IS NULL AS earlier,
    coalesce(ground_keys.ground_key, 0) AS ground_key,
    min(sample_row) OVER (PARTITION BY record_id, group_key) AS group_key
FROM (
    SELECT *, row_number() OVER (ORDER BY given_row NULLS LAST, row) - 1 AS sample_row FROM (
        SELECT * EXCLUDE (sample_row, ground_key), row AS given_row FROM samples ANTI JOIN matched USING (group_key)
        UNION ALL BY NAME FROM pooled
    )
) LEFT JOIN ground_keys USING (record_id);
CREATE TABLE keys AS SELECT record_id, min(group_key) AS group_key FROM samples WHERE record_id <> '' GROUP BY ALL;
CREATE OR REPLACE TABLE given_only AS SELECT row, group_key FROM given_only JOIN keys USING (record_id);
"""

_RECORDS = f"""
INSERT INTO records BY NAME
SELECT group_key, record_id, list(DISTINCT stored_id) FILTER (stored_id <> record_id) AS absorbed,
    record_id IN (SELECT record_id FROM matched) AS was_given,
    arg_max(verdict, position) AS last_verdict, arg_max(run_key, position) AS earlier_run_key,
    arg_max(stored_id, position) AS earlier_record_id,
    arg_max(run, position) FILTER (run_number IN (FROM damaged)) AS damaged_in,
    arg_max(run, position) FILTER (verdict = 'rejected') AS rejected_in,
    arg_max(run, position) FILTER (starts_with(action, 'inspect')) AS inspected_in,
    arg_max(run, position) FILTER (has_finding) AS finding_in
FROM known JOIN keys USING (record_id) GROUP BY group_key, record_id;

INSERT INTO changes BY NAME SELECT * EXCLUDE (record_id) FROM batch_changes JOIN keys USING (record_id);

INSERT INTO records BY NAME SELECT DISTINCT group_key, true AS is_unclear FROM samples
WHERE coalesce(record_id, '{_NEW}' || row) IN (FROM unclear);

-- An id that was rejected under this supplier comes back as another, later shipment.
INSERT INTO records BY NAME
SELECT group_key, arg_max(run, position) AS namesake_rejected_in
FROM (SELECT DISTINCT group_key, record_id, lower(shipment_id) AS name, supplier FROM samples) AS ours
JOIN (FROM known WHERE verdict = 'rejected' AND NOT is_lone) AS theirs ON name = lower(theirs.shipment_id)
LEFT JOIN (SELECT record_id, min(position) AS since FROM known GROUP BY ALL) AS begun
    ON begun.record_id = ours.record_id
WHERE ours.record_id IS DISTINCT FROM theirs.record_id AND coalesce(position < since, true)
    AND ('' IN (ours.supplier, theirs.supplier) OR name_key(ours.supplier) = name_key(theirs.supplier))
GROUP BY group_key;

INSERT INTO earlier_twins
SELECT row, arg_max(theirs.sample_id, position), arg_max(run, position) FROM samples JOIN (
    SELECT record_id, run, position, unnest(sample_ids) AS sample_id, unnest(fingerprints) AS fingerprint FROM known
) AS theirs USING (fingerprint) WHERE samples.record_id IS DISTINCT FROM theirs.record_id GROUP BY row;
"""
_EARLIER_CHANGES = """
INSERT INTO changes BY NAME
SELECT group_key, run_number, known.run, $day AS run_date, what, sample_id, before, after, verdict_before
FROM its_changes JOIN known USING (shipment_key) JOIN keys ON keys.record_id = known.record_id
WHERE is_own AND run_number = $run
"""


@dataclass(frozen=True)
class Joined:
    """`known` has the history's standings, under the `record_id` that each turned out to have.

    `runs` are those that hold the batch's shipments, `pooled` the rows that stand for those, and `ground` their plots.
    """

    known: pa.Table
    runs: dict[int, Run]
    pooled: LargeTable | None = None
    ground: EarlierGround | None = None


NO_HISTORY = Joined(EARLIER_STANDING.empty_table(), {})


def match(
    db: sql.Database, history: History, again: bool | Collection[str], box_of: Callable[[int], identity.Box]
) -> pa.Table:
    """Create `known`, and `matched(group_key, record_id)` for the batch's shipments that are on record.

    `box_of` gives the bounds of a group's claims. Returns the standings that `known` is made from.
    """
    wanted = None if again is True else _wanted(db, again or ())
    stored = pa.concat_tables([EARLIER_STANDING.empty_table(), *history.standings(wanted)]).combine_chunks()
    db.register("known", stored.select(_KNOWN_COLUMNS))
    has_lone = sql.value(db, "SELECT bool_or(shipment_id = '') FROM samples")
    batch = sql.fetch(db, _BATCH, {"today": datetime.now(UTC).date().isoformat(), "has_lone": has_lone})
    both = pa.concat_tables([stored.select(identity.COLUMNS), batch], promote_options="permissive")
    found = identity.identify(both, lambda record_id: box_of(int(record_id.removeprefix(_NEW))))

    same_as = text(list(found.same.values())).take(pc.index_in(stored["record_id"], text(list(found.same))))
    known = with_columns(stored, record_id=pc.coalesce(same_as, stored["record_id"]))
    numbers = {"position": np.arange(len(known)), "run_number": codes(known["run_key"])}
    db.register("known", with_columns(known.select(_KNOWN_COLUMNS), stored_id=stored["record_id"], **numbers))
    new = [name for name in found.same if name.startswith(_NEW)]
    keys = np.array([int(name.removeprefix(_NEW)) for name in new], np.int64)
    sql.load(db, "matched", [pa.table({"group_key": keys, "record_id": text([found.same[name] for name in new])})])
    sql.load(db, "unclear", [pa.table({"record_id": text(found.unclear)})])
    return known


def join(
    db: sql.Database, cube: Cube, batch: Input, history: History, known: pa.Table, again: bool | Collection[str]
) -> Joined:
    """After `match`: rewrite `samples`, and fill the `TABLES`. `again` adds all records, or those with these ids."""
    db.execute(
        """CREATE TABLE touched AS SELECT record_id FROM matched
        UNION SELECT record_id FROM known WHERE $all OR stored_id IN (SELECT unnest($some::TEXT[]))""",
        {"all": again is True, "some": [] if isinstance(again, bool) else list(again)},
    )
    holding = sql.fetch(
        db, "SELECT DISTINCT run_number, run_key FROM known SEMI JOIN touched USING (record_id) ORDER BY 1"
    )
    opened = {number: history.run(key) for number, key in sql.rows(holding)}
    runs = {number: run for number, run in opened.items() if run is not None}
    sql.load(db, "damaged", [pa.table({"run_number": np.array(list(opened.keys() - runs.keys()), int)})])
    ground, pooled, size = EarlierGround(db, runs), PooledSamples(db, cube, batch, runs), sum(map(len, batch.values()))
    if len(pooled.table):
        columns = [*SAMPLE_TEXT, "unsampled", "fingerprint", "volume", "record_id", "given_row"]
        sql.load(db, "pooled", numbered({size: pooled.table}, "row", columns))
    else:
        db.execute("CREATE TABLE pooled (record_id TEXT)")
    sql.load(db, "batch_changes", [pooled.changes])
    db.execute(_REPLACE_SAMPLES + _RECORDS)
    for number, run in runs.items():
        if run.stored.length("changes"):
            run.stored.view(db, "changes", "its_changes")
            db.execute(_EARLIER_CHANGES, {"run": number, "day": run.record.finished[:10]})
    return Joined(known, runs, pooled.table, ground) if opened else Joined(known, runs)


def _wanted(db: sql.Database, record_ids: Collection[str]) -> WantedRecords:
    def distinct(column: str) -> list:
        return sql.fetch(db, f"SELECT DISTINCT {column} FROM samples")[0].drop_null().to_pylist()

    names = distinct(SHIPMENT_NAME)
    return WantedRecords(names, distinct("fingerprint"), distinct("nullif(name_key(supplier), '')"), list(record_ids))
