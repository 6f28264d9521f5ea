"""The tasks that test a batch's partitions."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import Ragged
from timbercube.pipeline.dealing import Share
from timbercube.reports.phrases import either, filled, phrase
from timbercube.samples.prepared import Labs, with_columns
from timbercube.screening import queue, species
from timbercube.screening.block import Block, Test
from timbercube.screening.claims import ClaimNames
from timbercube.screening.decisions import Decisions
from timbercube.screening.drifts import NO_DRIFTS, Drifts, find_drifts
from timbercube.screening.grounds import ON_THE_MAP, ClaimedPlaces
from timbercube.screening.ranking import UNRANKED

STORED = ("samples", "checks", "grounds", UNRANKED)


@dataclass(frozen=True)
class Screening:
    """What is the same for every partition of a run. `declared` is the wood run's table, if one is joined."""

    test: Test
    labs: Labs
    declared: pa.Table | None
    drifts: Drifts = NO_DRIFTS


def set_up(alpha: float, labs: Labs, declared: pa.Table | None, genera: list[int], names: ClaimNames) -> Screening:
    names.atlas.load(genera)
    watch = {genus: names.watched.on(names.atlas[genus]) for genus in genera}
    return Screening(Test(names.atlas, alpha, names.watched.names, watch), labs, declared)


def block_of(share: Share, screening: Screening) -> Block:
    """Gather a partition's samples and the places that they claim."""
    dealt = share.dealt("samples")
    ready = share.prepared(screening.test.atlas, screening.labs)
    if screening.declared is not None:
        ready = species.with_species(ready, screening.declared)
    ready.rows = with_columns(ready.rows, counted=ready.piece == np.arange(len(ready)), identical=_identical(dealt))

    listed = share.dealt("places")
    claims, claim_of = np.unique(dealt["claim_number"].to_numpy(), return_inverse=True)
    places, position = np.unique(listed["row"].to_numpy(), return_inverse=True)
    offsets = np.append(np.searchsorted(listed["claim_number"].to_numpy(), claims), len(listed))
    claimed = ClaimedPlaces.of(share.take("places", places, without=["geometry"]))
    rows = dealt["sample_row"].to_numpy()
    return Block(screening.test, rows, ready, Ragged(offsets, position).distinct().take(claim_of), claimed, places)


def _identical(rows: pa.Table) -> pa.Array:
    twin, run = rows["twin"].fill_null(""), rows["twin_run"].fill_null("")
    where = either(filled(run), phrase(' of the earlier run "', run, '"'))
    said = phrase("Its chemistry is identical to that of sample ", twin, " in another shipment", where, ".")
    return either(filled(twin), said)


def look_for_drift(probe: Share, screening: Screening) -> Screening:
    """Add what a bounded sample of the whole batch shows of its labs."""
    return replace(screening, drifts=find_drifts(block_of(probe, screening)))


def screen_partition(share: Share, screening: Screening) -> dict[str, pa.Table]:
    """The partition's part of each of the tables that are `STORED`."""
    block = block_of(share, screening)
    decisions = Decisions(block, screening.drifts)
    samples = with_columns(decisions.table(), sample_row=block.rows, fingerprint=block.samples.rows["fingerprint"])
    shipments = queue.shipment_rows(block, samples)
    return {"samples": samples, "checks": decisions.checks(), "grounds": _grounds(share), UNRANKED: shipments}


def _grounds(share: Share) -> pa.Table:
    """The places that this partition is the first to claim, with their shapes."""
    listed = share.dealt("places")
    places = np.unique(listed["row"].filter(listed["is_stored"]).to_numpy())
    return with_columns(share.take("places", places, without=ON_THE_MAP), ground=places)
