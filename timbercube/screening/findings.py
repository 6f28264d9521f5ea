"""What is found of a shipment apart from its chemistry. A finding asks for action, and never rejects."""

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.shipments.actions import ACTIONS, CORRECT, INSPECT, INSPECT_AND_CORRECT
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import named
from timbercube.samples.prepared import with_columns


class ShipmentFindings:
    """Collects the findings on the rows of a table of `shipments`."""

    def __init__(self, shipments: pa.Table) -> None:
        self._shipments, self._flags = shipments, Remarks()
        self._actions = np.zeros((len(shipments), len(ACTIONS)), bool)

    @property
    def found(self) -> np.ndarray:
        """Which shipments have any."""
        return self._actions.sum(axis=1) > 0

    def asks_for(self, action: int) -> np.ndarray:
        return self._actions[:, action]

    def add(self, rows: np.ndarray, flags: str | pa.Array, action: int) -> None:
        """`flags` says what was found and its remedy: one sentence for all these rows, or one for each."""
        self._flags.add(rows, flags)
        self._actions[rows, action] = True

    def applied(self, alpha: float) -> pa.Table:
        """The shipments, each with the gravest action that is asked for. One with a finding ranks ahead of any pass."""
        shipments, found, asked = self._shipments, self.found, self._actions.copy()
        if not found.any():
            return shipments
        asked[np.arange(len(asked)), shipments["action_code"].to_numpy()] = True
        asked[:, INSPECT_AND_CORRECT] |= asked[:, INSPECT] & asked[:, CORRECT]
        action, priority = asked.argmax(axis=1).astype(np.int8), shipments["priority"].to_numpy()
        return with_columns(
            shipments,
            flags=self._flags.after(shipments["flags"]),
            action=named(ACTIONS, action),
            action_code=action,
            priority=np.where(found, np.fmin(priority, alpha), priority),
        )
