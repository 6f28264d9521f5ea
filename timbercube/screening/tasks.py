"""The tasks that test a batch's partitions."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import Ragged
from timbercube.inputs.cells import distinct_rows
from timbercube.pipeline.dealing import Share
from timbercube.reports.phrases import either, filled, named
from timbercube.reports.record_flags import same_chemistry
from timbercube.runs.standings import BOUNDS, standings_of
from timbercube.samples.prepared import Labs, prepare, with_columns
from timbercube.screening import queue, species
from timbercube.screening.block import Block, Test
from timbercube.screening.claims import ClaimNames
from timbercube.screening.decisions import Decisions
from timbercube.screening.drifts import NO_DRIFTS, Drifts, find_drifts
from timbercube.screening.grounds import ON_THE_MAP, ClaimedPlaces, columns
from timbercube.screening.paperwork.each_shipment import with_findings
from timbercube.screening.paperwork.forests import ForestFigures
from timbercube.screening.ranking import UNRANKED
from timbercube.screening.record.outcome import stored_changes, with_records
from timbercube.screening.record.pooling import completed, without_blanks
from timbercube.screening.record.values import by_name
from timbercube.screening.stand_ins import stand_ins

STORED = ("given", "claims", "grounds", "checks", "samples", UNRANKED, "standings", "changes")


@dataclass(frozen=True)
class Screening:
    """What is the same for every partition of a run. `declared` is the wood run's table, if one is joined."""

    test: Test
    labs: Labs
    declared: pa.Table | None
    forests: ForestFigures
    drifts: Drifts = NO_DRIFTS


def set_up(
    alpha: float, labs: Labs, declared: pa.Table | None, genera: list[int], names: ClaimNames, forests: ForestFigures
) -> Screening:
    names.atlas.load(genera)
    watch = {genus: names.watched.on(names.atlas[genus]) for genus in genera}
    return Screening(Test(names.atlas, alpha, names.watched.names, watch), labs, declared, forests)


def block_of(share: Share, screening: Screening) -> Block:
    """Gather a partition's samples and the places that they claim."""
    atlas, dealt = screening.test.atlas, share.dealt("samples")
    dealt = dealt[: len(dealt) - dealt["sample_row"].null_count]
    table = share.samples(atlas, dealt)
    table.rows = completed(table.rows)
    ready = prepare(atlas, table, screening.labs)
    if screening.declared is not None:
        ready = species.with_species(ready, screening.declared)
    identical = same_chemistry(dealt["twin"], dealt["twin_run"])
    ready.rows = with_columns(ready.rows, counted=ready.piece == np.arange(len(ready)), identical=identical)

    listed = share.dealt("places")
    claims, claim_of = np.unique(dealt["claim_number"].to_numpy(), return_inverse=True)
    places, position = np.unique(listed["row"].to_numpy(), return_inverse=True)
    offsets = np.append(np.searchsorted(listed["claim_number"].to_numpy(), claims), len(listed))
    claimed = ClaimedPlaces.of(share.take("places", places, without=["geometry"]))
    rows, distinct = dealt["sample_row"].to_numpy(), Ragged(offsets, position).distinct()
    return Block(screening.test, rows, ready, (distinct, claim_of), stand_ins(distinct, claimed), claimed, places)


def look_for_drift(probe: Share, screening: Screening) -> Screening:
    """Add what a bounded sample of the whole batch shows of its labs."""
    return replace(screening, drifts=find_drifts(block_of(probe, screening)))


def screen_partition(run_key: str, run_name: str, share: Share, screening: Screening) -> dict[str, pa.Table]:
    """The partition's part of each of the tables that are `STORED`."""
    block, cube, changes = block_of(share, screening), screening.test.atlas.cube, share.dealt("changes")
    decisions = Decisions(block, screening.drifts)
    samples = _with_provenance(decisions.table(), block, run_name)
    shipments = with_findings(queue.shipment_rows(decisions, samples), share, block, screening.forests)
    shipments = with_records(shipments, share.dealt("records"), changes, run_key, screening.test.alpha)
    for_standings = with_columns(samples, tested_genus=named(cube.genera, samples["genus_index"].to_numpy()))
    return {
        "given": _given(share, cube.analytes),
        "claims": _claims(share, block),
        "grounds": _grounds(share, screening.forests),
        "checks": with_columns(decisions.checks(), plots=_plots_a_check(block)),
        "samples": samples,
        UNRANKED: shipments,
        "standings": standings_of(shipments, for_standings, _claimed_bounds(block)),
        "changes": stored_changes(shipments, changes, run_name),
    }


def _with_provenance(samples: pa.Table, block: Block, run_name: str) -> pa.Table:
    """Add where each sample stands in the run, which run it came in, and who measured it."""
    rows = block.samples.rows
    earlier, today = filled(rows["run"]), datetime.now(UTC).date().isoformat()
    return with_columns(
        samples,
        **{name: rows[name] for name in ("sample_row", "fingerprint", "claim_number")},
        earlier=earlier,
        run=either(earlier, rows["run"], run_name),
        run_date=either(earlier, rows["run_date"], today),
        lab=either(filled(rows["measured_by"]), rows["measured_by"], rows["lab"]),
    )


def _claimed_bounds(block: Block) -> np.ndarray:
    """Over (sample, edge), the bounds of its claim."""
    claims, claim_of = block.distinct_claims
    edges = columns(block.grounds.table, BOUNDS)[claims.values].T
    return np.vstack([claims.reduce(np.fmin, edges[:2], np.nan), claims.reduce(np.fmax, edges[2:], np.nan)]).T[claim_of]


def _given(share: Share, analytes: list[str]) -> pa.Table:
    """The rows that this run was given, as they were read. A later run tests them afresh."""
    dealt = share.dealt("samples")
    dealt = dealt.select(["row", "shipment_key"]).filter(dealt["is_given"])
    rows = share.take("samples", dealt["row"].to_numpy())
    return with_columns(by_name(without_blanks(rows), analytes), shipment_key=dealt["shipment_key"])


def _plots_a_check(block: Block) -> np.ndarray:
    """How many places each check stands for."""
    counts = np.bincount(block.stand_ins).astype(np.int32)
    return Ragged(block.tested_places.offsets, counts[counts > 0]).take(block.distinct_claims[1]).values


def _claims(share: Share, block: Block) -> pa.Table:
    """Each claim's places, with the name that stands for each. It is null unless this run's files gave the place.

    `stand_in` is the other place that was tested for it, or -1.
    """
    listed = share.dealt("places").select(["claim_number", "name", "row"]).rename_columns({"row": "ground"})
    grounds = block.ground_ids[block.distinct_claims[0].values]
    tested = np.where(block.stand_ins == np.arange(len(grounds)), -1, grounds[block.stand_ins])
    # A claim may name a place twice, and is tested on it once.
    entry, _ = distinct_rows([listed[name].to_numpy() for name in ("claim_number", "ground")])
    return with_columns(listed, stand_in=tested[entry])


def _grounds(share: Share, forests: ForestFigures) -> pa.Table:
    """The places that this partition is the first to claim, with their shapes."""
    listed = share.dealt("places")
    places = np.unique(listed["row"].filter(listed["is_stored"]).to_numpy())
    return with_columns(share.take("places", places, without=ON_THE_MAP), ground=places, **forests.columns(places))
