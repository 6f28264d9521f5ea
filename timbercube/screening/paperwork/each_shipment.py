"""A partition's findings: those that its shipments' own claims show, with those of the whole batch."""

from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.cube.ragged import groups
from timbercube.inference.origin.shipments.actions import CORRECT, INSPECT, PAPERWORK
from timbercube.pipeline.dealing import Share
from timbercube.reports import paperwork_flags as words
from timbercube.reports.claim_reasons import ClaimReasons
from timbercube.reports.phrases import codes, filled, text
from timbercube.samples.prepared import genus_positions, with_columns
from timbercube.screening.block import Block
from timbercube.screening.findings import ShipmentFindings
from timbercube.screening.grounds import columns
from timbercube.screening.paperwork.forests import ForestFigures

# Whisp counts a plot as forest if more than this share of it is.
FOREST_SHARE = 0.1
# Maps of a genus's range are coarse, and are often not drawn right up to a coast.
RANGE_MARGIN_DEGREES = 0.25


def with_findings(shipments: pa.Table, share: Share, block: Block, forests: ForestFigures) -> pa.Table:
    """The block's shipments with the flags and actions of their paperwork.

    `has_finding` marks those with any finding, and `is_suspect` those with one that a lab test could settle.
    """
    findings, keys = ShipmentFindings(shipments), shipments["shipment_key"].combine_chunks()
    samples, places, (claims, claim_of) = block.samples.rows, block.grounds.table, block.distinct_claims

    def add(flagged: np.ndarray, flags: str | pa.Array, action: int) -> None:
        """Give each shipment the flag of the first of its samples that is among the `flagged`."""
        rows, first = np.unique(pc.index_in(samples["shipment_key"].take(flagged), keys).to_numpy(), return_index=True)
        findings.add(rows, flags if isinstance(flags, str) else flags.take(first), action)

    def claiming(marked: np.ndarray) -> np.ndarray:
        return np.flatnonzero((claims.sum(marked[claims.values]) > 0)[claim_of])

    # The samples' own flags and reasons already say what is wrong in these four, and only the remedy is missing.
    reasons = ClaimReasons(places, claims, claim_of)
    add(claiming(block.grounds.watched >= 0), words.PROVE_THE_ORIGIN, INSPECT)
    add(claiming(filled(places["flags"])), words.CONFIRM_THE_OUTLINE, PAPERWORK)
    add(np.flatnonzero(samples["unsampled"].to_numpy() & filled(samples["fault"])), words.CORRECT_THE_MANIFEST, CORRECT)
    add(*reasons.unusable(block.broken | block.misplaced), CORRECT)

    of_batch = share.dealt("paperwork")
    findings.add(pc.index_in(of_batch["shipment_key"], keys).to_numpy(), text(of_batch["flag"]), PAPERWORK)
    barren = _out_of_range(share, block)
    add(barren, words.out_of_range(samples["genus"].take(barren)), PAPERWORK)
    forest_share = forests.of(block.ground_ids)[0] / places["area_ha"].to_numpy()
    add(*reasons.not_forest(forest_share <= FOREST_SHARE, forest_share), PAPERWORK)
    flagged = findings.applied(block.test.alpha)
    return with_columns(flagged, has_finding=findings.found, is_suspect=findings.asks_for(PAPERWORK))


def _out_of_range(share: Share, block: Block) -> np.ndarray:
    """The samples none of whose genera grows at any place that they claim."""
    atlas, declared, (claims, claim_of) = block.test.atlas, block.samples.rows["genus"], block.distinct_claims
    positions, is_barren = genus_positions(atlas.cube.genera), np.zeros(len(claim_of), bool)
    for samples in groups(codes(declared)):
        genera = declared[samples[0]].as_py().split(";")
        ranges = [atlas[positions[name]].range if name in positions else None for name in genera]
        if all(each is not None for each in ranges):
            places = np.unique(claims.take(np.unique(claim_of[samples])).values)
            for native in ranges:
                places = _outside(native, places, share, block)
            outside = claims.sum(np.isin(claims.values, places))
            is_barren[samples] = ((outside == claims.counts) & (outside > 0))[claim_of[samples]]
    return np.flatnonzero(is_barren)


def _outside(native: shapely.Geometry, places: np.ndarray, share: Share, block: Block) -> np.ndarray:
    """Those of the block's `places` that lie well outside a range. Outlines are read only if their centres do."""
    # A copy, because threads must not share the index that GEOS builds.
    shapely.prepare(native := copy(native))
    lon, lat = columns(block.grounds.table, ["lon", "lat"])[places].T
    places = places[~np.isnan(lon) & ~shapely.intersects_xy(native, lon, lat)]
    if not len(places):
        return places
    outlines = shapely.from_wkb(share.take("places", block.ground_ids[places])["geometry"].to_numpy())
    return places[~shapely.dwithin(native, outlines, RANGE_MARGIN_DEGREES)]
