"""One p-value from a shipment's samples: it falls as evidence adds up, and still finds one false sample among many."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from timbercube.cube.ragged import Ragged, groups, positions_within
from timbercube.inference.origin.constants import COUNTS_AGAINST, MOST_IN_A_LOT
from timbercube.inference.origin.fit import calibration
from timbercube.inference.origin.fit.independence import independent_samples
from timbercube.inference.origin.fit.panel import Panel, Panels
from timbercube.inference.origin.shipments.joint_fit import Densities, as_claimed, in_one_place, lot_evidence
from timbercube.inference.origin.shipments.lot_scales import lot_scale
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.simes import simes
from timbercube.inference.origin.testing.width import false_alarms_kept


@dataclass(frozen=True)
class Members:
    """Samples of one genus with their own results. The first three arrays are as `Panels.split` takes them."""

    values: np.ndarray
    noise: np.ndarray
    set_aside: np.ndarray
    p_value: np.ndarray
    evidence: np.ndarray
    best_cell: np.ndarray
    claims: Claims

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: array[rows] for name, array in vars(self).items() if name != "claims"}
        return type(self)(**arrays, claims=self.claims.take(rows))


def pooled_p_values(panels: Panels, members: Members, shipments: Ragged) -> np.ndarray:
    """A p-value for each of the `shipments`, which list their `members`. It depends on those members alone.

    It is never above all of their own p-values, and boards of one log get about the log's own.
    """
    if panels.model.published:
        return simes(shipments, members.p_value)
    of_shipment, lots = _dealt(shipments, members.values)
    found = lots.reduce(np.maximum, members.p_value[lots.values], np.nan)
    if (several := np.flatnonzero(lots.counts > 1)).size:
        some = lots.take(several)
        found[several] = np.minimum(
            found[several], _of_lots(panels, members.take(some.values), Ragged.in_turn(some.counts))
        )
    return simes(of_shipment, found)


def _of_lots(panels: Panels, members: Members, lots: Ragged) -> np.ndarray:
    """`lots` lists the members in turn."""
    densities, claims = Densities.of(panels, members.values, members.noise, members.set_aside), members.claims
    independent = independent_samples(panels, members.values, lots)
    # Samples that fit well on the whole are not tested together. That saves most of the work, and only raises p.
    together = np.full(len(lots), np.inf)
    tested = np.flatnonzero(lots.sum(np.log(members.p_value + 1e-300)) <= lots.counts * np.log(COUNTS_AGAINST))
    if len(tested):
        some, count = lots.take(tested), independent[tested]
        together[tested] = count * as_claimed(densities, some, claims) - in_one_place(densities, some, count)
    evidence, found = lot_evidence(together, lots, members.evidence), np.empty(len(lots))
    position = lots.reduce(np.maximum, claims.cells.position[np.searchsorted(claims.cells.id, members.best_cell)], 0)

    # The less a sample says, the less evidence honest wood has for its claim, so the poorest sample sets the scale.
    poverty = (
        (np.isnan(members.values) & ~members.set_aside).sum(axis=1)
        + members.noise.sum(axis=1)
        + 1e-6 * densities.source
    )
    poorest = densities.source[lots.argmax(poverty)]
    for mine in groups(poorest * (MOST_IN_A_LOT + 1) + lots.counts):
        panel, some = densities.panels[poorest[mine[0]]], lots.take(mine)
        if (scale := lot_scale(panel, int(some.counts[0]))) is None:
            found[mine] = simes(some, members.p_value)
            continue
        as_one, as_group = (
            calibration.p_values(each, evidence[mine], position[mine]) for each in (panel.scales, scale.by_position)
        )
        low = np.flatnonzero(as_group <= COUNTS_AGAINST)
        as_group[low] *= _kept_by_width(panel, claims, some.take(low))
        # Boards of one log are more like one sample than like a group of trees, and are ranked as one.
        found[mine] = np.where(np.log(independent[mine]) < scale.log_independent / 2, as_one, as_group)
    return found


def _kept_by_width(panel: Panel, claims: Claims, lots: Ragged) -> np.ndarray:
    """The mean over each lot's samples of the share of false alarms that their claims keep."""
    used, index = np.unique(claims.of_sample[lots.values], return_inverse=True)
    return lots.sum(false_alarms_kept(panel, claims.cell_lists.take(used), claims.cells)[index]) / lots.counts


def _dealt(shipments: Ragged, values: np.ndarray) -> tuple[Ragged, Ragged]:
    """Each shipment's lots, and each lot's samples. Dealing by value makes the lots the same in any order of rows."""
    parts = -(-shipments.counts // MOST_IN_A_LOT)
    of_shipment = Ragged.in_turn(parts)
    if parts.max() == 1:
        return of_shipment, shipments.take(np.flatnonzero(parts))
    members = shipments.values[np.lexsort([np.nansum(values, axis=1)[shipments.values], shipments.owners])]
    lot = of_shipment.offsets[shipments.owners] + positions_within(shipments.counts) % parts[shipments.owners]
    return of_shipment, Ragged.from_pairs(lot, members, parts.sum())
