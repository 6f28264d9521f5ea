"""Simulated wood from anywhere on the map, to try a claim on before any real sample is."""

import numpy as np

from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.fit.panel import Cells, Panel


class SimulatedWood:
    """Each simulated sample is the expected values at an anchor, plus the errors of a real held-out reference sample.

    They are spread over the anchors in proportion to `weight`, and have the analytes of `panel`.
    """

    def __init__(self, panel: Panel, weight: np.ndarray, count: int) -> None:
        model, (rows, held_out) = panel.model, panel.inside
        self._panel = panel
        share = np.cumsum(weight, dtype=np.float64)
        anchor = np.searchsorted(share, (np.arange(count) + 0.5) / count * share[-1])
        self.cell = model.anchors.cell[anchor]
        truth, place, own = model.held_out.truth[rows], model.fit.anchors[anchor], panel.likelihood.own
        errors = (held_out - own(truth.mean)) / own(truth.sd)
        drawn = np.resize(np.random.default_rng(0).permutation(len(rows)), count)
        self._values = (own(place.mean) + own(place.sd) * errors[drawn]).astype(np.float32)
        self._origin = panel.sample_origin(panel.evidence.baseline(self._values).level)

    def statistic(self, cells: Cells) -> np.ndarray:
        """Over (cell, simulated sample), what the test would rank. A sample passes above the cell's threshold."""
        density = Field(self._panel.likelihood, cells.surface)(self._values)
        return (density - self._origin[:, None] - self._panel.cell_origin(cells.surface)).T
