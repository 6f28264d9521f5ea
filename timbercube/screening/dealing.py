"""Resolve a batch's claims, and deal it into partitions that hold whole shipments."""

from collections.abc import Sequence
from dataclasses import dataclass

from timbercube.errors import LimitError
from timbercube.pipeline.dealing import SHUFFLED, Dealt, Outline, declared_genera, load_samples, partitions_of
from timbercube.pipeline.reading import joint_notes
from timbercube.runs import parts, sql
from timbercube.runs.large_tables import LargeTable, end_to_end, first_rows
from timbercube.runs.result import Run
from timbercube.screening.claims import ClaimNames, resolve

MAX_CHECKS = 500_000_000
CHECKS_A_PARTITION = 1_500_000
# The check for a lab's drift looks at this many of the largest labs, their suppliers, and those suppliers' samples.
PROBED_LABS, PROBED_SUPPLIERS, PROBED_SAMPLES = 20, 60, 5
# The number of the partition that holds those samples.
PROBE = -1
# A partition costs about as much as this many more samples would, so a small batch has only a few.
_WORTH_A_PARTITION, _SMALL_BATCH_PARTITIONS = 8192, 3

# Shipments are dealt out by their first rows, so the partitions of a sheet that is sorted by shipment are in order.
_DEAL = f"""
CREATE TABLE dealt AS
SELECT row, group_key, claim, number FROM sample_claims JOIN (
    SELECT group_key, ((sum(size) OVER earlier - size) // {{rows}}
        + (sum(checks) OVER earlier - checks) // {CHECKS_A_PARTITION})::INTEGER AS number
    FROM (SELECT group_key, count(*) AS size, sum(checks)::BIGINT AS checks FROM sample_claims GROUP BY group_key)
    WINDOW earlier AS (ORDER BY group_key ROWS UNBOUNDED PRECEDING)
) USING (group_key);

CREATE TABLE probed AS
SELECT lab, supplier FROM (SELECT lab, supplier, count(*) AS size FROM samples WHERE supplier <> '' GROUP BY ALL)
WHERE lab IN (SELECT lab FROM samples WHERE supplier <> '' GROUP BY lab ORDER BY count(*) DESC, lab LIMIT {PROBED_LABS})
QUALIFY row_number() OVER (PARTITION BY lab ORDER BY size DESC, supplier) <= {PROBED_SUPPLIERS};

INSERT INTO dealt SELECT row, group_key, claim, {PROBE} FROM sample_claims WHERE row IN (
    SELECT unnest(min_by(row, {SHUFFLED.format("row")}, {PROBED_SAMPLES}))
    FROM samples JOIN probed USING (lab, supplier) GROUP BY lab, supplier
);
"""

# A twin has the same values under another shipment, in this batch or else in an earlier one.
_TWINS = """
CREATE TABLE repeated AS
SELECT row, fingerprint, sample_id, group_key FROM samples
WHERE fingerprint IN (SELECT fingerprint FROM samples GROUP BY fingerprint HAVING count(*) > 1);

CREATE TABLE twins AS
SELECT row, if(group_key = first_key, last_id, first_id) AS twin, '' AS twin_run FROM repeated JOIN (
    SELECT fingerprint, min(group_key) AS first_key, max(group_key) AS last_key,
        arg_min(sample_id, (group_key, row)) AS first_id, arg_max(sample_id, (group_key, row)) AS last_id
    FROM repeated GROUP BY fingerprint
) USING (fingerprint) WHERE first_key <> last_key;
"""
_EARLIER_TWINS = """
INSERT INTO twins
SELECT row, if(shipment = first_shipment, last_id, first_id), $run FROM claimants JOIN (
    SELECT fingerprint, min(theirs) AS first_shipment, max(theirs) AS last_shipment,
        arg_min(sample_id, (theirs, sample_row)) AS first_id, arg_max(sample_id, (theirs, sample_row)) AS last_id
    FROM (SELECT *, lower(if(shipment_id <> '', shipment_id, sample_id)) AS theirs FROM earlier)
    WHERE fingerprint IN (SELECT fingerprint FROM samples) GROUP BY fingerprint
) USING (fingerprint)
WHERE (shipment <> first_shipment OR shipment <> last_shipment) AND row NOT IN (SELECT row FROM twins)
"""

_SAMPLES = """
SELECT number, row, row::BIGINT AS sample_row, group_key::BIGINT AS shipment_key, claim AS claim_number, twin, twin_run,
    shared.row IS NOT NULL AS id_is_shared
FROM dealt LEFT JOIN twins USING (row)
LEFT JOIN (SELECT row FROM samples SEMI JOIN shared_ids USING (sample_id)) AS shared USING (row) ORDER BY number, row
"""
# A place is stored by the first partition that claims it.
_PLACES = f"""
WITH claimed AS MATERIALIZED (FROM (SELECT DISTINCT number, claim FROM dealt) JOIN claim_places USING (claim))
SELECT number, claim AS claim_number, place AS row, number = first AS is_stored FROM claimed
JOIN (SELECT place, min(number) AS first FROM claimed WHERE number <> {PROBE} GROUP BY place) USING (place)
ORDER BY number, claim, position, place
"""


@dataclass(frozen=True)
class Limits:
    samples: int | None = None
    checks: int = MAX_CHECKS


def deal_shipments(
    history: Sequence[Run], limits: Limits, names: ClaimNames, samples: list[LargeTable], plots: list[LargeTable]
) -> Dealt:
    about, size, plot_count = joint_notes(samples), sum(map(len, samples)), sum(map(len, plots))
    if limits.samples is not None and size > limits.samples:
        raise LimitError(f"The batch has {size:,} samples; the limit is {limits.samples:,}. Split it.")
    with sql.database(size + plot_count) as db:
        load_samples(db, end_to_end(samples), "lower(shipment_id)", ["fingerprint"])
        genera = declared_genera(db, names.atlas)
        resolved = resolve(db, end_to_end(plots), names, genera, limits.checks)
        db.execute(_DEAL.format(rows=_partition_rows(size)) + _TWINS)
        for run in reversed(history):
            run.stored.view(db, "samples", "earlier")
            db.execute(_EARLIER_TWINS, {"run": run.name})
        shipments = sql.value(db, "SELECT count(*) FROM samples WHERE row = group_key")
        tables = {"samples": sql.large(db, _SAMPLES), "places": sql.large(db, _PLACES)}
    about.notes.extend(resolved.notes)
    starts = {"samples": first_rows(samples), "places": first_rows(plots)}
    outline = Outline(partitions_of(tables, starts), size, shipments, genera, about, starts)
    return Dealt(outline, tables, {"places": {plot_count: resolved.other_places}})


def _partition_rows(samples: int) -> int:
    """Depends on the input alone, so that a run resumes on any machine."""
    small = min(-(-samples // _SMALL_BATCH_PARTITIONS), _WORTH_A_PARTITION)
    return min(max(parts.block_rows(samples), small), parts.MOST_ROWS_A_BLOCK)
