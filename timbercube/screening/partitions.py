"""Cut a batch into partitions that hold whole shipments, and note on each sample what only the whole batch shows.

This step reads only ids and claims. The samples' values and the plots' shapes stay where they were read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from timbercube.errors import LimitError
from timbercube.pipeline.reading import ReadingNotes, SampleChunks, declared_genera, joint_notes
from timbercube.runs import parts, sql
from timbercube.runs.parts import ROWS_A_PART, block_rows
from timbercube.runs.result import Run
from timbercube.runs.spill import Chunks, Spilled, Spread, end_to_end, first_rows, numbered
from timbercube.screening.claims import ClaimNames, resolve

MAX_CHECKS = 500_000_000
CHECKS_A_PARTITION = 1_500_000
# The check for a lab's drift looks at this many of the largest labs, their suppliers, and those suppliers' samples.
PROBED_LABS, PROBED_SUPPLIERS, PROBED_SAMPLES = 20, 60, 5
_PROBE = -1
# A partition costs about as much as this many more samples would, so a small batch has only a few.
_WORTH_A_PARTITION, _SMALL_BATCH_PARTITIONS = 8192, 3

_SAMPLE_TEXT = ["sample_id", "shipment_id", "supplier", "genus", "claim", "lab", "replicate", "file"]
# A sample with no shipment_id is a shipment of its own, together with its replicates.
_SAMPLES = """
row, sample_id, supplier, genus, claim, lab, fingerprint,
lower(if(shipment_id <> '', shipment_id, sample_id)) AS shipment,
CASE WHEN shipment_id <> '' THEN shipment_id
    WHEN replicate <> '' THEN concat_ws(chr(31), file, sample_id, genus, claim, supplier) END AS together
"""

# A shipment's key is its first row. Shipments are dealt out in that order, so the partitions of a sheet that is sorted
# by shipment are runs of consecutive rows.
_DEAL = """
CREATE TABLE keyed AS
SELECT row, coalesce(first, row) AS shipment_key, sample_claims.claim, checks
FROM samples JOIN sample_claims USING (row)
LEFT JOIN (SELECT together, min(row) AS first FROM samples GROUP BY together) USING (together);
DROP TABLE sample_claims;

CREATE TABLE dealt AS
SELECT row, shipment_key, claim, number FROM keyed JOIN (
    SELECT shipment_key,
        ((sum(size) OVER earlier - size) // {rows} + (sum(checks) OVER earlier - checks) // {checks})::INTEGER AS number
    FROM (SELECT shipment_key, count(*) AS size, sum(checks)::BIGINT AS checks FROM keyed GROUP BY shipment_key)
    WINDOW earlier AS (ORDER BY shipment_key ROWS UNBOUNDED PRECEDING)
) USING (shipment_key);

CREATE TABLE probed AS
SELECT lab, supplier FROM (SELECT lab, supplier, count(*) AS size FROM samples WHERE supplier <> '' GROUP BY ALL)
WHERE lab IN (SELECT lab FROM samples WHERE supplier <> '' GROUP BY lab ORDER BY count(*) DESC, lab LIMIT {labs})
QUALIFY row_number() OVER (PARTITION BY lab ORDER BY size DESC, supplier) <= {suppliers};

INSERT INTO dealt SELECT row, shipment_key, claim, {probe} FROM keyed WHERE row IN (
    SELECT unnest(min_by(row, row * 2654435761 % 4294967296, {samples}))
    FROM samples JOIN probed USING (lab, supplier) GROUP BY lab, supplier
);
"""

# A twin has the same values under another shipment, in this batch or else in an earlier one.
_TWINS = """
CREATE TABLE repeated AS
SELECT row, fingerprint, sample_id, shipment_key FROM samples JOIN keyed USING (row)
WHERE fingerprint IN (SELECT fingerprint FROM samples GROUP BY fingerprint HAVING count(*) > 1);

CREATE TABLE twins AS
SELECT row, if(shipment_key = first_key, last_id, first_id) AS twin, '' AS twin_run FROM repeated JOIN (
    SELECT fingerprint, min(shipment_key) AS first_key, max(shipment_key) AS last_key,
        arg_min(sample_id, (shipment_key, row)) AS first_id, arg_max(sample_id, (shipment_key, row)) AS last_id
    FROM repeated GROUP BY fingerprint
) USING (fingerprint) WHERE first_key <> last_key;
"""
_EARLIER_TWINS = """
INSERT INTO twins
SELECT row, if(shipment = first_shipment, last_id, first_id), $run FROM samples JOIN (
    SELECT fingerprint, min(theirs) AS first_shipment, max(theirs) AS last_shipment,
        arg_min(sample_id, (theirs, sample_row)) AS first_id, arg_max(sample_id, (theirs, sample_row)) AS last_id
    FROM (SELECT *, lower(if(shipment_id <> '', shipment_id, sample_id)) AS theirs FROM earlier)
    WHERE fingerprint IN (SELECT fingerprint FROM samples) GROUP BY fingerprint
) USING (fingerprint)
WHERE (shipment <> first_shipment OR shipment <> last_shipment) AND row NOT IN (SELECT row FROM twins)
"""

_ROWS = """
SELECT number, row, shipment_key, claim, twin, twin_run, shared.row IS NOT NULL AS id_is_shared
FROM dealt LEFT JOIN twins USING (row) LEFT JOIN (
    SELECT row FROM samples WHERE sample_id IN (SELECT sample_id FROM samples GROUP BY sample_id HAVING count(*) > 1)
) AS shared USING (row) ORDER BY number, row
"""
_CLAIMS = """
SELECT number, claim, place FROM (SELECT DISTINCT number, claim FROM dealt) JOIN claim_places USING (claim)
ORDER BY number, claim, position, place
"""


@dataclass(frozen=True)
class Partition:
    """Where a partition stands in the `rows` and `claims` of a `Dealt` batch, and which readings it needs.

    `first_row` and `last_row` are its least and greatest rows of the batch. `samples_from` and `plots_from` are the
    first rows of the reading tasks' results that hold its samples and plots.
    """

    rows: slice
    claims: slice
    first_row: int
    last_row: int
    samples_from: list[int]
    plots_from: list[int]

    @property
    def size(self) -> int:
        return self.rows.stop - self.rows.start


@dataclass(frozen=True)
class BatchOutline:
    """All that the client needs to know of a batch, to lay out the rest of the graph."""

    partitions: list[Partition]
    probe: Partition | None
    shipments: int
    sample_starts: list[int]
    plot_starts: list[int]
    genera: list[int]
    grounds_from: list[list[int]]  # for each stored part of the claimed places, the readings that hold its plots
    about: ReadingNotes

    @property
    def samples(self) -> int:
        return sum(each.size for each in self.partitions)

    @property
    def in_order(self) -> bool:
        """Whether the partitions, laid end to end, give the samples in their own order."""
        return all(each.last_row - each.first_row + 1 == each.size for each in self.partitions)


@dataclass(frozen=True)
class Dealt:
    """A batch, dealt into partitions.

    `rows` has each sample's row, shipment_key, claim, twin, twin_run and id_is_shared. `claims` lists claims' places.
    `grounds` lists the places that any sample claims, in order. `other_places` holds those that are not plots.
    """

    outline: BatchOutline
    rows: Spilled
    claims: Spilled
    grounds: Spilled
    other_places: Spread


@dataclass(frozen=True)
class Limits:
    samples: int | None
    checks: int


def deal(
    history: Sequence[Run], limits: Limits, names: ClaimNames, samples: Sequence[SampleChunks], plots: Sequence[Chunks]
) -> Dealt:
    about, size, plot_count = joint_notes(samples), *(sum(each.rows for each in read) for read in (samples, plots))
    if limits.samples is not None and size > limits.samples:
        raise LimitError(f"The batch has {size:,} samples; the limit is {limits.samples:,}. Split it.")
    with sql.database(size + plot_count) as db:
        sql.load(db, "samples", numbered(end_to_end(samples), "row", [*_SAMPLE_TEXT, "fingerprint"]), _SAMPLES)
        genera = declared_genera(db, names.atlas)
        resolved = resolve(db, end_to_end(plots), names, genera, limits.checks)
        probe = {"probe": _PROBE, "labs": PROBED_LABS, "suppliers": PROBED_SUPPLIERS, "samples": PROBED_SAMPLES}
        db.execute(_DEAL.format(rows=_partition_rows(size), checks=CHECKS_A_PARTITION, **probe) + _TWINS)
        for run in reversed(history):
            run.stored.view(db, "samples", "earlier")
            db.execute(_EARLIER_TWINS, {"run": run.name})
        shipments = sql.fetch(db, "SELECT count(*) FROM keyed WHERE row = shipment_key")[0][0].as_py()
        rows, claims = sql.spill(db, _ROWS), sql.spill(db, _CLAIMS)

    claimed = np.zeros(plot_count + resolved.other_places.rows, bool)
    for chunk in claims.read()["place"].chunks:
        claimed[chunk.to_numpy()] = True
    grounds = np.flatnonzero(claimed).astype(np.int32)
    sample_starts, plot_starts = first_rows(samples), first_rows(plots)
    partitions = _partitions(rows, claims, sample_starts, plot_starts)
    probed = partitions.pop(_PROBE, None)
    starts = range(0, max(len(grounds), 1), ROWS_A_PART)
    grounds_from = [_holding(plot_starts, grounds[start : start + ROWS_A_PART]) for start in starts]
    about.notes.extend(resolved.notes)
    outline = BatchOutline(
        list(partitions.values()), probed, shipments, sample_starts, plot_starts, genera, grounds_from, about
    )
    other_places = {plot_count: resolved.other_places} if resolved.other_places.chunks else {}
    return Dealt(outline, rows, claims, Spilled.of(pa.table({"place": grounds})), other_places)


def _partition_rows(samples: int) -> int:
    """Depends on the input alone, so that a run resumes on any machine."""
    return min(
        max(block_rows(samples), min(-(-samples // _SMALL_BATCH_PARTITIONS), _WORTH_A_PARTITION)),
        parts.MOST_ROWS_A_BLOCK,
    )


def _partitions(
    rows: Spilled, claims: Spilled, sample_starts: list[int], plot_starts: list[int]
) -> dict[int, Partition]:
    found, claim_spans = {}, _spans(claims)
    for number, span in _spans(rows).items():
        claim_span = claim_spans.get(number, slice(0, 0))
        mine, places = rows.read()["row"][span].to_numpy(), claims.read()["place"][claim_span].to_numpy()
        needs = _holding(sample_starts, mine), _holding(plot_starts, places)
        found[number] = Partition(span, claim_span, int(mine[0]), int(mine[-1]), *needs)
    return found


def _holding(starts: list[int], rows: np.ndarray) -> list[int]:
    """The first rows of the readings that hold these rows. With no rows, the first reading still gives the columns."""
    return [starts[index] for index in np.unique(np.searchsorted(starts, rows, "right") - 1)] or starts[:1]


def _spans(table: Spilled) -> dict[int, slice]:
    """Where each partition stands in a table that is sorted by its `number`."""
    counts = table.read().group_by("number", use_threads=False).aggregate([([], "count_all")]).sort_by("number")
    ends = np.cumsum(counts["count_all"].to_numpy()).tolist()
    return dict(zip(counts["number"].to_pylist(), map(slice, [0, *ends], ends), strict=False))
