"""One p-value from a shipment's samples: it falls as evidence adds up, and still finds one false sample among many."""

import numpy as np

from timbercube.cube.ragged import Ragged, groups, positions_within
from timbercube.inference.origin.fit.independence import independent_samples
from timbercube.inference.origin.fit.panel import Panel, Panels
from timbercube.inference.origin.shipments.joint_fit import Densities, as_claimed, in_one_place
from timbercube.inference.origin.shipments.lot_scales import LotTests, lot_scales, worth_a_joint_test
from timbercube.inference.origin.testing.claimed_cells import ClaimedCells
from timbercube.inference.origin.testing.simes import simes
from timbercube.inference.origin.testing.width import false_alarms_kept

# More samples than this add nothing to a lot's joint test, so a larger lot is dealt into several.
MOST_IN_A_LOT = 32
# A claim's width is measured only where the lot is near enough to rejection for it to matter.
WORTH_A_DISCOUNT = 0.3
# The discount for width grows from nothing, so that boards of one log get what one board would.
FULL_DISCOUNT_FROM = 1.5


def pooled_p_values(
    panels: Panels,
    values: np.ndarray,
    p_value: np.ndarray,
    distance_km: np.ndarray,
    claimed: ClaimedCells,
    lots: Ragged,
) -> np.ndarray:
    """A p-value for each lot: some samples of one genus that were shipped together.

    `lots` lists rows of the other arguments. `values` are over (sample, the genus's analytes) in the lab's units.
    `p_value` is each sample's own, and `distance_km` that of its best cell from the reference.
    A lot's p-value is never above all of its samples', and boards of one log get about the log's own.
    """
    if panels.model.published:
        return simes(lots, p_value)
    of_lot, lots = _dealt(lots, values)
    densities, sources = _densities(panels, values)
    independent = independent_samples(panels, values, lots)
    evidence = np.full(len(lots), np.inf)
    tested = np.flatnonzero(worth_a_joint_test(lots, p_value))
    if len(tested):
        some = lots.take(tested)
        elsewhere = in_one_place(densities, some, independent[tested], panels.model.anchors.weight)
        evidence[tested] = independent[tested] * as_claimed(densities, some, claimed) - elsewhere
    # The fewer the analytes, the less evidence honest wood has for its claim, so the poorest sample sets the scale.
    poorest = lots.values[lots.argmax(np.isnan(values).sum(axis=1)[lots.values].astype(float))]
    pooled, lot_band = simes(lots, p_value), panels.model.band(lots.sum(distance_km[lots.values]) / lots.counts)
    for mine in groups(densities.source[poorest]):
        panel = sources[densities.source[poorest[mine[0]]]]
        tests = LotTests(evidence[mine], pooled[mine], lots.counts[mine], independent[mine], lot_band[mine])
        pooled[mine] = lot_scales(panels, panel).p_value(tests)
        low = mine[pooled[mine] <= WORTH_A_DISCOUNT]
        pooled[low] *= _discount(panel, claimed, lots.take(low), independent[low])
    return simes(of_lot, np.minimum(pooled, lots.reduce(np.maximum, p_value[lots.values], 1)))


def _discount(panel: Panel, claimed: ClaimedCells, lots: Ragged, independent: np.ndarray) -> np.ndarray:
    """The factor that spends the false alarms which the lots' claims leave unused by their width."""
    claims, index = np.unique(claimed.claim[lots.values], return_inverse=True)
    kept = lots.sum(false_alarms_kept(panel, claimed.lists.take(claims), claimed.cells)[index]) / lots.counts
    return kept ** np.minimum((independent - 1) / (FULL_DISCOUNT_FROM - 1), 1)


def _dealt(lots: Ragged, values: np.ndarray) -> tuple[Ragged, Ragged]:
    """Each lot's parts, and each part's samples. Dealing by value makes the parts alike, whatever the rows' order."""
    parts = -(-lots.counts // MOST_IN_A_LOT)
    of_lot = Ragged.from_counts(parts, np.arange(parts.sum()))
    members = lots.values[np.lexsort([np.nansum(values, axis=1)[lots.values], lots.owners])]
    part = of_lot.offsets[lots.owners] + positions_within(lots.counts) % parts[lots.owners]
    return of_lot, Ragged.from_pairs(part, members, parts.sum())


def _densities(panels: Panels, values: np.ndarray) -> tuple[Densities, list[Panel]]:
    source, position = np.zeros((2, len(values)), int)
    sources, modelled = [], []
    for index, (panel, rows) in enumerate(panels.split(values)):
        source[rows], position[rows] = index, np.arange(len(rows))
        sources.append(panel)
        modelled.append(panel.modelled(values[rows]))
    return Densities([panel.evidence for panel in sources], modelled, source, position), sources
