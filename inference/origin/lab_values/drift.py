"""Tell a lab that has drifted from suppliers that all tell the same lie. Both put a batch off its claims."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timbercube.cube.ragged import groups
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.panel import Panels

# An analyte is off when at least this many suppliers have it, and this share of them lie on one side of their claims.
DRIFT_SUPPLIERS = 5
DRIFT_AGREEMENT = 0.8
# The typical supplier must be this many standard deviations off, and this many standard errors.
DRIFT_SIZE = 1
DRIFT_CERTAINTY = 4


@dataclass(frozen=True)
class Probe:
    """One lab's samples of one genus, each at the cell of its claim that suits it best.

    `values` are over the genus's analytes, which are `columns` of the cube's. `supplier` numbers the suppliers.
    """

    panels: Panels
    columns: np.ndarray
    values: np.ndarray
    claimed: Surface
    supplier: np.ndarray

    @property
    def modelled(self) -> np.ndarray:
        return self.panels.model.transform.forward(self.values)


def drifting_analytes(probes: Sequence[Probe], is_element: np.ndarray) -> np.ndarray:
    """A mask of the cube's analytes on which one lab has drifted.

    Most suppliers must sit off their claims in one direction. And their claims, with that offset allowed for, must
    explain the wood better than the other ground does where the batch would then have grown.
    """
    supplier = np.concatenate([probe.supplier for probe in probes])
    residuals = np.full((len(supplier), len(is_element)), np.nan)
    for probe, end in zip(probes, np.cumsum([len(probe.values) for probe in probes]), strict=True):
        residuals[end - len(probe.values) : end, probe.columns] = (
            probe.modelled - probe.claimed.mean
        ) / probe.claimed.sd
    offsets = np.array([_median(residuals[rows]) for rows in groups(supplier)])
    typical, count = np.nan_to_num(_median(offsets)), (~np.isnan(offsets)).sum(axis=0)
    agreeing = (np.sign(offsets) == np.sign(typical)).sum(axis=0)
    off = (count >= DRIFT_SUPPLIERS) & (agreeing >= DRIFT_AGREEMENT * count) & (np.abs(typical) > DRIFT_SIZE)
    off &= np.abs(typical) * np.sqrt(count) > DRIFT_CERTAINTY
    if not off.any():
        return off
    # Elements and isotopes come from different instruments, which seldom drift together.
    both_kinds = is_element[off].any() and not is_element[off].all()
    gains = np.concatenate(
        [_gain_over_laundering(probe, (typical * off)[probe.columns], both_kinds) for probe in probes]
    )
    return off & (_median(np.array([_median(gains[rows]) for rows in groups(supplier)])) > 0)


def _gain_over_laundering(probe: Probe, offset: np.ndarray, anywhere: bool) -> np.ndarray:
    """For each sample, the log likelihood ratio of its claim and a drift of `offset`, against a source that it shares.

    That source is where other suppliers' wood fits on the map. With `anywhere`, it may also lie off the map.
    """
    panel = probe.panels.exact(np.ones(len(offset), bool))
    if panel is None:
        return np.full(len(probe.values), np.nan)
    modelled, claimed, likelihood = probe.modelled, probe.claimed, panel.likelihood
    corrected = (modelled - offset * claimed.sd).astype(np.float32)
    drifted, values = likelihood.paired(corrected[:, panel.columns], claimed), modelled[:, panel.columns]

    density = panel.evidence.anchors(values).astype(np.float64)
    top, prior = density.max(axis=1), panel.model.anchors.weight
    relative = np.exp(density - top[:, None])
    posterior = relative * prior / (relative @ prior)[:, None]
    others = probe.supplier[:, None] != probe.supplier
    sources = (others @ posterior + prior) / (others.sum(axis=1, keepdims=True) + 1)
    laundered = top + np.log((relative * sources).sum(axis=1))
    if anywhere:
        centre = np.broadcast_to(np.nan_to_num(_median(modelled)).astype(np.float32), modelled.shape)
        laundered = np.maximum(laundered, likelihood.paired(values, Surface(centre, claimed.sd, claimed.zone)))
    return drifted - laundered


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, of what is not NaN. Unlike NumPy's, it does not warn where that is nothing."""
    rising, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True)
    middle = np.concatenate([np.maximum(count - 1, 0) // 2, count // 2])
    return np.take_along_axis(rising, middle, axis=0).mean(axis=0)
