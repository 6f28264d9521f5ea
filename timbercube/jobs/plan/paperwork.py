"""What a manifest and earlier runs say of each shipment, before any sample is taken."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.shipments.actions import PAPERWORK
from timbercube.inference.origin.testing.blind_spots import blind_spot
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.lab import LabTable, read_manifest
from timbercube.inputs.lab.remarks import Remarks
from timbercube.names import name_keys
from timbercube.pipeline.dealing import Dealt, Share
from timbercube.pipeline.reading import ReadingNotes, as_read
from timbercube.reports import plans, reasons
from timbercube.reports.claim_reasons import ClaimReasons
from timbercube.reports.phrases import codes, either, filled
from timbercube.runs import sql
from timbercube.runs.large_tables import LargeTable
from timbercube.samples.prepared import with_columns
from timbercube.screening import tasks
from timbercube.screening.block import Block
from timbercube.screening.paperwork.each_shipment import check_shipments
from timbercube.screening.suppliers import known_to, supplier_counts

# A shipment may have several rows, whose claims and genera add up. A row that names none stands for itself.
_SHIPMENTS = """
SELECT min(number) AS first, name, string_agg(DISTINCT nullif(claim, ''), ';' ORDER BY nullif(claim, '')) AS claim,
    string_agg(DISTINCT nullif(genus, ''), ';' ORDER BY nullif(genus, '')) AS genus,
    arg_min(supplier, number) FILTER (supplier <> '') AS supplier, arg_min(fault, number) FILTER (fault <> '') AS fault
FROM (SELECT *, coalesce(nullif(shipment_id, ''), nullif(sample_id, ''), file || ' row ' || row) AS name FROM listed)
GROUP BY name ORDER BY first
"""


def read_shipments(analytes: list[str], columns: ColumnMap, manifest: Callable[[], Any]) -> LargeTable:
    """The manifest as a batch with one blank sample for each shipment."""
    listed = read_manifest(manifest(), columns)
    with sql.database(len(listed)) as db:
        sql.load(db, "listed", [with_columns(listed.rows, number=np.arange(len(listed)))])
        found = sql.fetch(db, _SHIPMENTS)
    texts = {name: found[name].fill_null("") for name in ("claim", "genus", "supplier", "fault")}
    names = {
        "shipment_id": found["name"],
        "sample_id": found["name"],
        "listed_claim": texts["claim"],
        "listed_genus": texts["genus"],
    }
    names |= dict.fromkeys(["unsampled", "unnamed"], np.ones(len(found), bool))
    rows, shape = with_columns(listed.rows.take(found["first"]), **texts, **names), (len(found), len(analytes))
    table = LabTable(rows, analytes, np.full(shape, np.nan), np.zeros(shape, np.int8))
    read = LargeTable([as_read(table)])
    read.about = ReadingNotes(listed.columns_used, listed.columns_ignored, listed.notes)
    return read


def weigh_claims(partition: Share, screening: tasks.Screening) -> pa.Table:
    """Each shipment's blind spot if all analytes were measured, and whether a test could reject its claim at all."""
    block = tasks.block_of(partition, screening)
    test, (every, shipment) = block.test, block.samples.as_every_genus()
    share, can_fail = np.full(len(block.samples), np.nan), block.claims.counts > 0
    for index, rows in every.by_genus():
        claims = block.claims_on(index, shipment[rows])
        can_fail[shipment[rows]] &= (claims.plots.sum(~claims.testable[claims.plots.values]) == 0)[claims.of_sample]
        if panel := test.atlas[index].panels.for_measured(np.ones(len(test.atlas[index].analytes), bool)):
            watched = test.watch[index].weights
            found = blind_spot(panel, claims, test.alpha, watched if watched.any() else None)
            # Wood passes if it passes as any of the declared genera.
            np.fmax.at(share, shipment[rows], found)
    rows, has_map = block.samples.rows, block.samples.genus >= 0
    can_fail &= has_map & ~block.samples.measured.doubtful.any(axis=1) & ~np.isnan(share)
    origins = [test.watch[genus].mapped if genus in test.watch else "" for genus in range(len(test.atlas.cube.genera))]
    table = {name: rows[name] for name in ("shipment_id", "supplier", "genus", "claim", "volume")}
    table |= {
        "blind_spot": pa.array(share.astype(np.float32), from_pandas=True),
        "can_fail": can_fail,
    }
    findings, is_suspect = _findings(partition, block, screening)
    table["is_suspect"] = is_suspect
    broken = block.claims.sum((block.broken | block.misplaced)[block.claims.values])
    trouble = plans.Trouble(rows["untested"], findings, broken > 0)
    table["about_claim"] = plans.of_claims(
        share, can_fail, block.claims.counts, block.samples.genus, test.atlas.cube.genera, origins, trouble
    )
    # A shipment that was tested before has a row for each of its samples.
    key, sampled = rows["shipment_key"].to_numpy(), ~rows["unsampled"].to_numpy()
    records = partition.dealt("records")
    verdict = records["last_verdict"].take(pc.index_in(key, records["shipment_key"].combine_chunks()))
    table["tested_as"] = either(np.isin(key, key[sampled]), verdict.fill_null(""))
    table["is_resolved"] = block.claims.counts > broken
    return pa.table(table).filter(key == rows["sample_row"].to_numpy())


def _findings(partition: Share, block: Block, screening: tasks.Screening) -> tuple[pa.Array, np.ndarray]:
    """For each row, the flags that `screen` would give its shipment, and whether a test could settle one."""
    keys, shipment = np.unique(block.samples.rows["shipment_key"].to_numpy(), return_inverse=True)
    of_plots, found, is_suspect = Remarks(), Remarks(), np.zeros(len(keys), bool)
    titles = next((watch.titles for watch in screening.test.watch.values()), screening.test.watch_names)
    of_plots.add(*reasons.given(reasons.placed_faults(block.samples.rows)))
    of_claims = ClaimReasons(block.grounds.table, *block.distinct_claims)
    of_claims.faults(of_plots, block.broken, block.misplaced, sampled=np.zeros(len(shipment), bool))
    of_claims.flags(of_plots, block.grounds.watched, titles)
    for each in check_shipments(partition, block, pa.chunked_array([keys]), screening.forests):
        found.add(each.rows, each.flags)
        is_suspect[each.rows] |= each.action == PAPERWORK
    of_plots.add(*reasons.given(found.column(len(keys)).take(shipment)))
    return of_plots.column(len(shipment)), is_suspect[shipment]


def supplier_records(suppliers: pa.ChunkedArray, dealt: Dealt) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each shipment: a number for its supplier, and how many of theirs were tested and rejected before."""
    keys, counts = name_keys(suppliers), supplier_counts(known_to(dealt))
    theirs = counts.take(pc.index_in(keys, name_keys(counts["supplier"])))
    tested, rejected = (theirs[name].fill_null(0).to_numpy() for name in ("tested_shipments", "earlier_rejected"))
    return np.where(filled(keys), codes(keys), -1 - np.arange(len(keys))), tested, rejected
