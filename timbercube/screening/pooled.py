"""Pool the samples of each shipment in a block."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.shipments.pooling import pooled_p_values
from timbercube.inference.origin.testing.claimed_cells import ClaimedCells
from timbercube.inference.origin.testing.simes import simes
from timbercube.reports.phrases import filled
from timbercube.screening.block import Block


@dataclass(frozen=True)
class PooledShipments:
    """For each shipment: the p-value of all that could be tested, and that of what may accuse. NaN if there is none."""

    p_value: np.ndarray
    firm_p_value: np.ndarray


def pool(block: Block, samples: pa.Table, shipments: Ragged) -> PooledShipments:
    """`samples` is the block's table of decisions, and `shipments` lists its rows."""
    p_value, firm_p_value = (samples[name].to_numpy() for name in ("p_value", "firm_p_value"))
    tested, doubtful = ~np.isnan(p_value), samples["doubtful"].to_numpy()
    # Of a sample with a detection limit, the firm p-value is the one that does not rest on a guess at the value.
    p_value = np.where(doubtful, p_value, firm_p_value)
    may_accuse = tested & samples["whole"].to_numpy() & ~filled(samples["fault"])
    usable = _pooled(block, samples, shipments.where(tested[shipments.values]), p_value, np.zeros(len(samples), bool))
    firm, differs = usable.copy(), np.flatnonzero(shipments.sum((tested & (doubtful | ~may_accuse))[shipments.values]))
    some = shipments.take(differs)
    firm[differs] = _pooled(block, samples, some.where(may_accuse[some.values]), firm_p_value, doubtful)
    return PooledShipments(usable, firm)


def _pooled(block: Block, samples: pa.Table, shipments: Ragged, p_value: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Each genus of a shipment makes a lot. A sample marked `apart` is a lot of its own, so only its p-value counts."""
    rows, genera = shipments.values, len(block.test.atlas.cube.genera)
    genus = samples["genus_index"].to_numpy()
    key = np.where(apart[rows], -1 - rows, shipments.owners * genera + genus[rows])
    _, first, lot = np.unique(key, return_index=True, return_inverse=True)
    lots, of_lot = Ragged.from_pairs(lot, rows, len(first)), p_value[rows[first]]
    several = np.flatnonzero(lots.counts > 1)
    for mine in groups(genus[rows[first[several]]]):
        of_lot[several[mine]] = _of_one_genus(block, samples, lots.take(several[mine]), p_value)
    return simes(Ragged.from_pairs(shipments.owners[first], np.arange(len(first)), len(shipments)), of_lot)


def _of_one_genus(block: Block, samples: pa.Table, lots: Ragged, p_value: np.ndarray) -> np.ndarray:
    genus, found = block.test.atlas[samples["genus_index"][lots.values[0]].as_py()], np.empty(len(lots))
    # A lot is tested with the noise of its noisiest sample, which matters only for bridged values.
    noise = block.samples.measured.noise.sum(axis=1)
    noisiest = block.samples.measured.take(lots.values[lots.argmax(noise[lots.values])], genus.columns)
    for panels, alike in noisiest.by_noise(genus.panels):
        some = lots.take(alike)
        rows = some.values
        values = np.column_stack([samples[f"value:{name}"].to_numpy()[rows] for name in genus.analytes])
        claimed = ClaimedCells.of(block.claims_on(genus.index, block.distinct_claims[1][rows]))
        distance_km = genus.distance_km[samples["best_cell"].to_numpy()[rows]]
        own = Ragged(some.offsets, np.arange(len(rows)))
        found[alike] = pooled_p_values(panels, values, p_value[rows], distance_km, claimed, own)
    return found
