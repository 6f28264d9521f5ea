"""Test each supplier on its shipments of this run and of earlier ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged, groups
from timbercube.cube.sphere import to_xyz
from timbercube.inference.origin.shipments import suppliers as rules
from timbercube.inference.origin.testing.verdicts import benjamini_hochberg
from timbercube.inputs.lab.remarks import Remarks
from timbercube.pipeline.dealing import SHUFFLED, Dealt
from timbercube.reports import record_flags, shipment_reasons
from timbercube.reports.phrases import codes, text
from timbercube.runs import sql
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.result import Run
from timbercube.runs.standings import BOUNDS, STANDING
from timbercube.runs.stored import StoredTables
from timbercube.samples.prepared import with_columns
from timbercube.screening.grounds import columns, extent_km

SUPPLIER_COLUMNS = [
    *("supplier", "shipments", "rejected", "not_assessed", "to_inspect", "samples"),
    *("earlier_shipments", "earlier_rejected", "tested_shipments", "p_value", "q_value", "reason"),
    *("changed_after_rejection", "untestable"),
]

# `position` puts the standings in order of time, with this run's own last. `key` is the supplier's `name_key`.
_SEEN = """
CREATE VIEW standings AS SELECT *, false AS is_own FROM earlier
UNION ALL BY NAME SELECT *, true AS is_own, shipment_key + {first} AS position FROM own;
CREATE TABLE seen AS
SELECT position, is_own, record_id, supplier, key, verdict, earlier_verdict, action, samples, refiled, p_value, surprise
FROM standings JOIN (SELECT supplier, name_key(supplier) AS key FROM (SELECT DISTINCT supplier FROM standings))
    USING (supplier);
"""
# A shipment on record has several standings, of which three matter:
#   `latest` names its present supplier;
#   `fullest` has the most samples, and differs from the latest only if some runs did not see each other;
#   `kept` is how it stood before it was refiled after a rejection, if it was.
_CHOSEN = """
CREATE TABLE on_record AS
SELECT *, max(position) FILTER (earlier_verdict <> '') OVER of_record AS last_pooled,
    min(position) FILTER (verdict = 'rejected') OVER of_record AS first_rejected
FROM seen WHERE record_id IN (SELECT record_id FROM seen WHERE NOT is_own) WINDOW of_record AS (PARTITION BY record_id);

CREATE TABLE chosen AS
SELECT record_id, arg_max(key, position) AS latest_key, bool_or(is_own) AS in_this_run,
    arg_max(position, (samples, position)) FILTER (position >= coalesce(last_pooled, 0)) AS fullest,
    max(position) FILTER (position < refiled_at) AS kept,
    coalesce(arg_max(key, position) FILTER (position < refiled_at AND key <> ''), latest_key) AS first_key
FROM on_record LEFT JOIN (
    SELECT record_id, min(position) AS refiled_at FROM on_record
    WHERE refiled AND position > first_rejected GROUP BY ALL
) USING (record_id) GROUP BY record_id;
"""
# A refiled shipment counts as it stood before for its first supplier, and as it stands now for any new one.
_COUNTED = """
CREATE TABLE counted AS
SELECT key, is_own, false AS was_refiled, position, verdict, samples, p_value, surprise
FROM seen ANTI JOIN chosen USING (record_id)
UNION ALL SELECT first_key, in_this_run AND first_key = latest_key, true, position, verdict, samples, p_value, surprise
FROM chosen JOIN on_record ON position = kept
UNION ALL SELECT latest_key, in_this_run, kept IS NOT NULL, position, verdict, samples, p_value, surprise
FROM chosen JOIN on_record ON position = fullest WHERE kept IS NULL OR first_key <> latest_key;
CREATE VIEW tested AS FROM counted WHERE key <> '' AND p_value IS NOT NULL;
"""
_COUNTS = """
WITH named AS (
    SELECT key, trim(arg_max(supplier, position)) AS supplier FROM seen GROUP BY key
), now AS (
    SELECT key, count(*) AS shipments, count_if(verdict = 'rejected') AS rejected,
        count_if(verdict = 'not_assessed') AS not_assessed, count_if(starts_with(action, 'inspect')) AS to_inspect,
        sum(samples) AS samples
    FROM seen WHERE is_own GROUP BY key
), ever AS (
    SELECT key, count_if(NOT is_own) AS earlier_shipments,
        count_if(NOT is_own AND verdict = 'rejected') AS earlier_rejected,
        count(p_value) AS tested_shipments, count_if(was_refiled) AS changed_after_rejection,
        count_if(p_value IS NULL) AS untestable
    FROM counted WHERE key <> '' AND samples > 0 GROUP BY key
)
SELECT key, supplier, coalesce(COLUMNS(* EXCLUDE (key, supplier)), 0)::BIGINT
FROM named LEFT JOIN now USING (key) LEFT JOIN ever USING (key)
WHERE now.key IS NOT NULL OR ever.key IS NOT NULL ORDER BY key
"""
_COMPARED = f"""
SELECT genus, analytes, "values", west, south, east, north FROM standings JOIN (
    SELECT key, unnest(min_by(position, {SHUFFLED.format("position")}, {rules.MOST_COMPARED})) AS position
    FROM tested GROUP BY key
) USING (position) ORDER BY key, position
"""


def known_to(dealt: Dealt) -> pa.Table:
    """The history's standings, each with the id of the record that it turned out to belong to."""
    return dealt.added["known"][0].piece(0)


def store_suppliers(folder: RunFolder, run: Run, dealt: Dealt, _decided: list[None]) -> None:
    folder.check()
    write_part(folder.part(part_name("suppliers")), supplier_rows(known_to(dealt), run.atlas, run.alpha, run.stored))


def supplier_counts(earlier: pa.Table) -> pa.Table:
    """The columns of `supplier_rows` that are counts, with each supplier's `key`."""
    with _counted(earlier, None) as db:
        return sql.fetch(db, _COUNTS)


def supplier_rows(earlier: pa.Table, atlas: Atlas, alpha: float, own: StoredTables | None = None) -> pa.Table:
    """A row for each supplier, the most suspect first.

    `earlier` has standings, oldest first, with one `record_id` for each shipment. `own` is the run being stored.
    """
    with _counted(earlier, own) as db:
        table = sql.fetch(db, _COUNTS)
        tested, refiled, untestable = (table[name].to_numpy() for name in ("tested_shipments", *SUPPLIER_COLUMNS[-2:]))
        p_value, q_value = np.full((2, len(table)), np.nan)
        if tested.any():
            p_value[tested > 0] = _test(db, atlas, tested[tested > 0])
            q_value[tested > 0] = benjamini_hochberg(p_value[tested > 0])

    fails, (refiles, evades) = p_value <= alpha, rules.habits(tested, refiled, untestable)
    remarks = Remarks()
    remarks.add(np.flatnonzero(fails), shipment_reasons.supplier_fails(tested[fails], q_value[fails] <= alpha))
    remarks.add(np.flatnonzero(refiles), record_flags.refiles(refiled[refiles]))
    remarks.add(np.flatnonzero(evades), record_flags.evades_the_test(untestable[evades], (untestable + tested)[evades]))
    table = with_columns(
        table,
        p_value=pa.array(p_value, from_pandas=True),
        q_value=pa.array(q_value, from_pandas=True),
        reason=remarks.column(len(table)),
        # A habit ranks its supplier straight after those that fail the test.
        priority=np.where(refiles | evades, np.fmin(p_value, alpha), p_value),
    )
    order = [("priority", "ascending"), ("not_assessed", "descending"), ("supplier", "ascending")]
    return table.sort_by(order).select(SUPPLIER_COLUMNS)


@contextmanager
def _counted(earlier: pa.Table, own: StoredTables | None) -> Iterator[sql.Database]:
    """A database whose table `counted` has a row for each shipment and each supplier that it counts for."""
    with sql.database(len(earlier)) as db:
        db.register("earlier", with_columns(earlier, position=np.arange(len(earlier))))
        if own:
            own.view(db, "standings", "own")
        else:
            db.register("own", STANDING.empty_table())
        db.execute(_SEEN.format(first=len(earlier)) + _CHOSEN + _COUNTED)
        yield db


def _test(db: sql.Database, atlas: Atlas, counts: np.ndarray) -> np.ndarray:
    """The p-values of the suppliers that have tested shipments. `counts` says how many each has, in order of `key`."""
    compared = sql.fetch(db, _COMPARED)
    west, south, east, north = bounds = columns(compared, BOUNDS).T
    genus = pc.index_in(compared["genus"], text(atlas.cube.genera)).fill_null(-1).to_numpy()
    values = _values(compared, atlas.cube.analytes)
    correlation = rules.supplier_correlation(
        Ragged.in_turn(np.minimum(counts, rules.MOST_COMPARED)),
        to_xyz((west + east) / 2, (south + north) / 2),
        extent_km(bounds.T) / 2,
        ((atlas[each].panels, genus == each, values[:, atlas[each].columns]) for each in np.unique(genus[genus >= 0])),
    )
    p_value, surprise = sql.fetch(db, "SELECT p_value, surprise FROM tested ORDER BY key, p_value, position").columns
    return rules.supplier_p_values(Ragged.in_turn(counts), p_value.to_numpy(), surprise.to_numpy(), correlation)


def _values(standings: pa.Table, analytes: list[str]) -> np.ndarray:
    """The standings' values of these analytes. A standing's own run may have had others."""
    values = np.full((len(standings), len(analytes)), np.nan, np.float32)
    for rows in groups(codes(standings["analytes"])):
        theirs = pc.list_flatten(standings["values"].take(rows)).to_numpy().reshape(len(rows), -1)
        for name, column in zip(standings["analytes"][rows[0]].as_py().split(";"), theirs.T, strict=True):
            if name in analytes:
                values[rows, analytes.index(name)] = column
    return values
