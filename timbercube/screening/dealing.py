"""Resolve a batch's claims, and deal it into partitions that hold whole shipments."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

from timbercube.errors import InputError, LimitError
from timbercube.pipeline.dealing import SHUFFLED, Dealt, Outline, declared_genera, load_samples, partitions_of
from timbercube.pipeline.reading import joint_notes
from timbercube.runs import parts, sql
from timbercube.runs.large_tables import Input, LargeTable, end_to_end, first_rows, numbered
from timbercube.runs.standings import BOUNDS
from timbercube.samples.bridges import labs_of
from timbercube.screening.claims import SHIPMENT_NAME, ClaimNames, resolve
from timbercube.screening.paperwork.neighbours import Neighbours
from timbercube.screening.paperwork.whole_batch import check_whole_batch
from timbercube.screening.record import joining
from timbercube.screening.record.history import History
from timbercube.screening.stand_ins import MOST_PLOTS_LISTED

MAX_CHECKS = 500_000_000
CHECKS_A_PARTITION = 1_500_000
# The check for a lab's drift looks at this many of the largest labs, their suppliers, and those suppliers' samples.
PROBED_LABS, PROBED_SUPPLIERS, PROBED_SAMPLES = 20, 60, 5
# The number of the partition that holds those samples.
PROBE = -1

# A claim of very many plots costs each sample only its stand-ins. A cell has up to four: inside it, and on its edges.
_FEWER_CHECKS = f"""
UPDATE sample_claims SET checks = least(checks, cost) FROM (
    SELECT claim, 4 * count(DISTINCT (floor(lon / $degrees), floor(lat / $degrees))) + count(*) - count(lon)
        + count(*) // any_value(sharing) AS cost
    FROM (SELECT claim, count(*) AS sharing FROM sample_claims WHERE checks > {MOST_PLOTS_LISTED} GROUP BY claim)
    JOIN claim_places USING (claim) LEFT JOIN plots USING (place) GROUP BY claim
) AS large WHERE large.claim = sample_claims.claim
"""
# Shipments are dealt out by their first rows, so the partitions of a sheet that is sorted by shipment are in order.
_DEAL = f"""
CREATE TABLE numbers AS
SELECT group_key, ((sum(size) OVER earlier - size) // {{rows}}
    + (sum(checks) OVER earlier - checks) // {CHECKS_A_PARTITION})::INTEGER AS number
FROM (SELECT group_key, count(*) AS size, sum(checks)::BIGINT AS checks FROM sample_claims GROUP BY group_key)
WINDOW earlier AS (ORDER BY group_key ROWS UNBOUNDED PRECEDING);
CREATE TABLE dealt AS SELECT row, group_key, claim, number FROM sample_claims JOIN numbers USING (group_key);

CREATE VIEW named_suppliers AS FROM samples WHERE supplier <> '' AND NOT unsampled AND NOT earlier;
CREATE TABLE probed AS
SELECT lab, supplier FROM (SELECT lab, supplier, count(*) AS size FROM named_suppliers GROUP BY ALL)
WHERE lab IN (SELECT lab FROM named_suppliers GROUP BY lab ORDER BY count(*) DESC, lab LIMIT {PROBED_LABS})
QUALIFY row_number() OVER (PARTITION BY lab ORDER BY size DESC, supplier) <= {PROBED_SUPPLIERS};

INSERT INTO dealt SELECT row, group_key, claim, {PROBE} FROM sample_claims WHERE row IN (
    SELECT unnest(min_by(row, {SHUFFLED.format("row")}, {PROBED_SAMPLES}))
    FROM named_suppliers JOIN probed USING (lab, supplier) GROUP BY lab, supplier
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

# A pooled shipment's own rows are not tested as they are, but its partition still stores them as given.
_SAMPLES = """
FROM (
    SELECT number, row, sample_row, group_key::BIGINT AS shipment_key, dealt.claim AS claim_number,
        row < {given} AS is_given, sample_id IN (FROM shared_ids) AS id_is_shared,
        coalesce(twins.twin, earlier.twin, '') AS twin, coalesce(twins.twin_run, earlier.twin_run, '') AS twin_run
    FROM dealt JOIN samples USING (row, group_key)
    LEFT JOIN twins USING (row) LEFT JOIN earlier_twins AS earlier USING (row)
    UNION ALL BY NAME
    SELECT number, row, group_key AS shipment_key, true AS is_given FROM given_only JOIN numbers USING (group_key)
) ORDER BY number, sample_row, row
"""
_BY_SHIPMENT = """
SELECT number, 0 AS row, group_key AS shipment_key, {table}.* EXCLUDE (group_key)
FROM {table} JOIN numbers USING (group_key) ORDER BY ALL
"""
# A shipment may have one row from its own record, and one from a namesake's.
_RECORDS = """
CREATE OR REPLACE TABLE records AS SELECT group_key, any_value(COLUMNS(* EXCLUDE (group_key))) FROM records GROUP BY ALL
"""
# A place is stored by the first partition that claims it.
_PLACES = f"""
WITH claimed AS MATERIALIZED (FROM (SELECT DISTINCT number, claim FROM dealt) JOIN claim_places USING (claim))
SELECT number, claim AS claim_number, name, place AS row, number = first AS is_stored FROM claimed
JOIN (SELECT place, min(number) AS first FROM claimed WHERE number <> {PROBE} GROUP BY place) USING (place)
ORDER BY number, claim, position, place
"""
_BOXES = """
SELECT group_key, [min(west), min(south), max(east), max(north)]
FROM (SELECT DISTINCT group_key, claim FROM sample_claims) JOIN claim_places USING (claim) JOIN bounds USING (place)
GROUP BY group_key HAVING count(west) = count(*)
"""


@dataclass(frozen=True)
class Limits:
    samples: int | None = None
    checks: int = MAX_CHECKS


def deal_shipments(
    history: History | None,
    again: bool | Collection[str],
    limits: Limits,
    max_yield: float,
    names: ClaimNames,
    samples: list[LargeTable],
    plots: list[LargeTable],
) -> Dealt:
    """Beside the samples and places, partitions are dealt their shipments' `records`, `changes` and `paperwork`."""
    about, given, plot_count = joint_notes(samples), sum(map(len, samples)), sum(map(len, plots))
    if limits.samples is not None and given > limits.samples:
        raise LimitError(f"The batch has {given:,} samples; the limit is {limits.samples:,}. Split it.")
    batch, places, joined = end_to_end(samples), end_to_end(plots), joining.NO_HISTORY
    with sql.database(given + plot_count) as db:
        load_samples(db, batch, "lower(shipment_id)", ["fingerprint", "reference", "date", "volume"])
        db.execute(joining.TABLES)
        if history is not None:
            boxes = cache(partial(_claimed_boxes, db, places, names))
            known = joining.match(db, history, again, lambda group: boxes().get(group, [None] * 4))
            joined = joining.join(db, names.atlas.cube, batch, history, known, again)
        size, shipments = next(sql.rows(sql.fetch(db, "SELECT count(*), count(DISTINCT group_key) FROM samples")))
        if not size:
            raise InputError(
                "There is nothing to screen: the history has no such shipments. Give samples or a manifest."
            )
        genera = declared_genera(db, names.atlas)
        resolved = resolve(db, places, names, genera, limits.checks, joined.ground.carry if joined.ground else None)
        if joined.ground:
            joined.ground.note_new_outlines()
        neighbours = Neighbours(history, joined.known) if history else None
        check_whole_batch(db, {**places, plot_count: resolved.other_places}, neighbours, max_yield)
        db.execute(_FEWER_CHECKS, {"degrees": names.atlas.cube.grid.resolution})
        db.execute(_DEAL.format(rows=parts.block_rows(size)) + _TWINS + _RECORDS)
        queries = {"samples": _SAMPLES.format(given=given), "places": _PLACES}
        queries |= {name: _BY_SHIPMENT.format(table=name) for name in ("records", "changes", "paperwork")}
        tables = {name: sql.large(db, query) for name, query in queries.items()}

    about.notes.extend(resolved.notes)
    starts = {"samples": first_rows(samples), "places": first_rows(plots)}
    labs = {
        run.record.key: labs_of(run.record.format_version, run.record.options, run.record.details)
        for run in joined.runs.values()
    }
    added = {"places": {plot_count: resolved.other_places}, "known": {0: LargeTable([joined.known])}}
    added["samples"] = {given: joined.pooled} if joined.pooled else {}
    return Dealt(Outline(partitions_of(tables, starts), size, shipments, genera, about, starts, labs), tables, added)


def _claimed_boxes(db: sql.Database, plots: Input, names: ClaimNames) -> dict[int, list[float]]:
    """The bounds of what each shipment claims, if its id is on record, by this batch's files alone."""
    namesakes = f"FROM samples WHERE {SHIPMENT_NAME} IN (SELECT lower(shipment_id) FROM known)"
    with sql.database() as apart:
        sql.load(apart, "samples", sql.pieces(db, namesakes))
        others = resolve(apart, plots, names, [], MAX_CHECKS).other_places
        places = chain(
            numbered(plots, "place", BOUNDS), numbered({sum(map(len, plots.values())): others}, "place", BOUNDS)
        )
        sql.load(apart, "bounds", places)
        boxes = sql.fetch(apart, _BOXES)
    return dict(sql.rows(boxes))
