"""A partition's findings: those that its shipments' own claims show, with those of the whole batch."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

from timbercube.inference.origin.shipments.actions import CORRECT, INSPECT, PAPERWORK
from timbercube.pipeline.dealing import Share
from timbercube.reports import paperwork_flags as words
from timbercube.reports.claim_reasons import ClaimReasons
from timbercube.reports.phrases import filled, text
from timbercube.samples.prepared import genus_positions
from timbercube.screening.block import Block
from timbercube.screening.grounds import columns
from timbercube.screening.paperwork.forests import ForestFigures

# Whisp counts a plot as forest if more than this share of it is.
FOREST_SHARE = 0.1
# Maps of a genus's range are coarse, and are often not drawn right up to a coast.
RANGE_MARGIN_DEGREES = 0.25


@dataclass(frozen=True)
class Finding:
    """One kind of finding: the `rows` of the shipments that have it, and a flag for each."""

    rows: np.ndarray
    flags: pa.Array
    action: int


def check_shipments(share: Share, block: Block, keys: pa.ChunkedArray, forests: ForestFigures) -> list[Finding]:
    """`keys` are the `shipment_key`s of the block's shipments, in any order."""
    order = np.argsort(keys.to_numpy())
    claims, claim_of = block.distinct_claims

    def rows_of(some_keys: pa.ChunkedArray) -> np.ndarray:
        return order[np.searchsorted(keys.to_numpy(), some_keys.to_numpy(), sorter=order)]

    def by_shipment(samples: np.ndarray, flags: str | pa.Array, action: int) -> Finding:
        """A shipment's first sample with a flag speaks for it."""
        rows, first = np.unique(rows_of(block.samples.rows["shipment_key"].take(samples)), return_index=True)
        return Finding(rows, pa.repeat(flags, len(rows)) if isinstance(flags, str) else flags.take(first), action)

    def claiming(marked: np.ndarray) -> np.ndarray:
        return np.flatnonzero((claims.sum(marked[claims.values]) > 0)[claim_of])

    places, of_batch = block.grounds.table, share.dealt("paperwork")
    reasons = ClaimReasons(places, claims, claim_of)
    forest_share = forests.of(block.ground_ids)[0] / places["area_ha"].to_numpy()
    barren = _out_of_range(share, block)
    faulty = np.flatnonzero(block.samples.rows["unsampled"].to_numpy() & filled(block.samples.rows["fault"]))
    return [
        # The samples' own flags already name these two kinds of plot, and only the remedy is missing.
        by_shipment(claiming(block.grounds.watched >= 0), words.PROVE_THE_ORIGIN, INSPECT),
        by_shipment(claiming(filled(places["flags"])), words.CONFIRM_THE_OUTLINE, PAPERWORK),
        # The reason gives the cause of these two.
        by_shipment(faulty, words.CORRECT_THE_MANIFEST, CORRECT),
        by_shipment(*reasons.unusable(block.broken | block.misplaced), CORRECT),
        Finding(rows_of(of_batch["shipment_key"]), text(of_batch["flag"]), PAPERWORK),
        by_shipment(barren, words.out_of_range(block.samples.rows["genus"].take(barren)), PAPERWORK),
        by_shipment(*reasons.not_forest(forest_share <= FOREST_SHARE, forest_share), PAPERWORK),
    ]


def _out_of_range(share: Share, block: Block) -> np.ndarray:
    """The samples none of whose genera grows at any place that they claim."""
    atlas, (claims, claim_of) = block.test.atlas, block.distinct_claims
    declared = text(block.samples.rows["genus"]).dictionary_encode()
    positions, of_sample = genus_positions(atlas.cube.genera), declared.indices.to_numpy()
    genera = [[positions.get(name, -1) for name in each.split(";")] for each in declared.dictionary.to_pylist()]
    has_ranges = np.array([all(index >= 0 and atlas[index].range is not None for index in each) for each in genera])
    barren = has_ranges[of_sample] & (claims.counts[claim_of] > 0)
    lon, lat = columns(block.grounds.table, ["lon", "lat"]).T
    for index in {index for each, ranged in zip(genera, has_ranges, strict=True) if ranged for index in each}:
        samples = barren & np.array([index in each for each in genera])[of_sample]
        asked = np.unique(claims.take(np.unique(claim_of[samples])).values)
        # A copy, because threads must not share the index that GEOS builds.
        shapely.prepare(native := copy(atlas[index].range))
        asked = asked[~np.isnan(lon[asked]) & ~shapely.intersects_xy(native, lon[asked], lat[asked])]
        outlines = shapely.from_wkb(share.take("places", block.ground_ids[asked])["geometry"].to_numpy())
        grows = np.ones(len(lon), bool)
        grows[asked] = shapely.dwithin(native, outlines, RANGE_MARGIN_DEGREES)
        barren &= ~(samples & (claims.sum(grows[claims.values]) > 0)[claim_of])
    return np.flatnonzero(barren)
