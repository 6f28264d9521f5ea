"""What a manifest and earlier runs say of each shipment, before any sample is taken."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.testing.blind_spots import blind_spot
from timbercube.inputs.lab.remarks import gathered
from timbercube.names import name_keys
from timbercube.pipeline.dealing import Dealt, Share
from timbercube.reports import plans
from timbercube.reports.phrases import codes, either, filled, text
from timbercube.runs.large_tables import LargeTable
from timbercube.samples.prepared import with_columns
from timbercube.screening import tasks
from timbercube.screening.block import Block
from timbercube.screening.ranking import UNRANKED
from timbercube.screening.suppliers import known_to, supplier_counts


def as_future_samples(manifest: LargeTable) -> LargeTable:
    """A row for a whole shipment declares what its samples will: the claims and genera of all such rows together."""

    def future(rows: pa.Table) -> pa.Table:
        is_whole = rows["unnamed"].to_numpy() & filled(rows["shipment_id"])
        declared = {name: either(is_whole, rows[f"listed_{name}"], rows[name]) for name in ("claim", "genus")}
        return with_columns(rows, note="", **declared)

    samples = LargeTable(map(future, manifest))
    samples.about = manifest.about
    return samples


def weigh_claims(share: Share, screening: tasks.Screening) -> pa.Table:
    """A row for each shipment, with what `screen` says of it so far, and what a test of it could show."""
    shipments = tasks.screen_partition("", "", share, screening)[UNRANKED].sort_by("shipment_key")
    block = tasks.block_of(share, screening)
    rows, test = block.samples.rows, block.test
    shipment = np.searchsorted(shipments["shipment_key"].to_numpy(), rows["shipment_key"].to_numpy())

    def any_of(marked: np.ndarray) -> np.ndarray:
        return np.bincount(shipment, marked, len(shipments)) > 0

    blind_spots, can_fail = _blind_spots(block)
    # Each shipment goes by the blindest of its rows that a test could reject.
    order = np.lexsort([-np.nan_to_num(blind_spots), ~can_fail, shipment])
    blindest = order[np.searchsorted(shipment[order], np.arange(len(shipments)))]
    origins = [test.watch[genus].mapped if genus in test.watch else "" for genus in range(len(test.atlas.cube.genera))]
    usable_places = block.claims.sum(~(block.broken | block.misplaced)[block.claims.values])
    weighed = with_columns(
        shipments.select(["shipment_id", "supplier", "volume", "verdict", "is_suspect", "reason", "flags"]),
        **{name: gathered(text(rows[name]), shipment, len(shipments), ";") for name in ("genus", "claim")},
        blind_spot=pa.array(blind_spots[blindest].astype(np.float32), from_pandas=True),
        can_fail=can_fail[blindest],
        is_tested=any_of(~rows["unsampled"].to_numpy() & filled(rows["run"])),
        has_claim=any_of(block.claims.counts > 0),
        is_resolved=any_of(usable_places > 0),
    )
    about_claim = plans.of_claims(weighed, block.samples.genus[blindest], test.atlas.cube.genera, origins)
    return with_columns(weighed.drop_columns(["reason", "flags"]), about_claim=about_claim)


def _blind_spots(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each row's blind spot if all analytes were measured, and whether a test could reject its claim at all."""
    test, (every, row_of) = block.test, block.samples.as_every_genus()
    blind_spots, can_fail = np.full(len(block.samples), np.nan), block.claims.counts > 0
    for genus, rows in every.by_genus():
        claims = block.claims_on(genus, row_of[rows])
        can_fail[row_of[rows]] &= (claims.plots.sum(~claims.testable[claims.plots.values]) == 0)[claims.of_sample]
        if panel := test.atlas[genus].panels.for_measured(np.ones(len(test.atlas[genus].analytes), bool)):
            watched = test.watch[genus].weights
            found = blind_spot(panel, claims, test.alpha, watched if watched.any() else None)
            # Wood passes if it passes as any of the declared genera.
            np.fmax.at(blind_spots, row_of[rows], found)
    can_fail &= (block.samples.genus >= 0) & ~block.samples.measured.doubtful.any(axis=1) & ~np.isnan(blind_spots)
    return blind_spots, can_fail


def supplier_records(suppliers: pa.ChunkedArray, dealt: Dealt) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each shipment: a number for its supplier, and how many of theirs were tested and rejected before."""
    keys, counts = name_keys(suppliers), supplier_counts(known_to(dealt))
    theirs = counts.take(pc.index_in(keys, text(counts["key"])))
    tested, rejected = (theirs[name].fill_null(0).to_numpy() for name in ("tested_shipments", "earlier_rejected"))
    # Each shipment with no supplier gets a number of its own.
    return np.where(filled(keys), codes(keys), -1 - np.arange(len(keys))), tested, rejected
