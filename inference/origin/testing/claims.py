"""Test samples against claims. A claim is a list of plots, and a plot a list of cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.fit.evidence import relative
from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.fit.panel import Cells, Panel

_ROWS_AT_ONCE = 512
_PAIRS_AT_ONCE = 1 << 16
_DENSE_AT_ONCE = 1 << 20
# Samples that share a claim take the matrix product once they make this many (sample, cell) pairs.
_DENSE_FROM = 4096


@dataclass(frozen=True)
class ClaimFigures:
    """For each sample, NaN or -1 where there is none. `plot_*` have an entry for each sample and claimed plot.

    `best_plot` counts within the claim, `best_cell` is a cell id and `best_anchor` an index of the anchors. `level` is
    the log of the sample's average likelihood, and `watched` sums `exp(evidence) · weight` over each watched region.
    A p-value below `least_p_value` is extrapolated.
    """

    analytes_used: np.ndarray
    level: np.ndarray
    ruled_out: np.ndarray
    off_map: np.ndarray
    off_map_evidence: np.ndarray
    best_anchor: np.ndarray
    watched: np.ndarray
    p_value: np.ndarray
    evidence: np.ndarray
    least_p_value: np.ndarray
    claim_probability: np.ndarray
    cells_claimed: np.ndarray
    share_fitting: np.ndarray
    best_plot: np.ndarray
    best_cell: np.ndarray
    plot_p_value: np.ndarray
    plot_evidence: np.ndarray

    @classmethod
    def blank(cls, samples: int, checks: int, watched: int) -> Self:
        arrays = {name: np.full(samples, np.nan, np.float32) for name in cls.__annotations__}
        arrays |= {name: np.full(samples, -1) for name in ("best_anchor", "best_plot", "best_cell")}
        arrays |= {name: np.zeros(samples, np.int32) for name in ("analytes_used", "cells_claimed")}
        arrays |= {"p_value": np.full(samples, np.nan), "least_p_value": np.zeros(samples)}
        arrays |= {"plot_p_value": np.full(checks, np.nan), "plot_evidence": np.full(checks, np.nan, np.float32)}
        return cls(**arrays | {"watched": np.full((samples, watched), np.nan, np.float32)})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: np.ndarray, checks: np.ndarray) -> Self:
        return type(self)(*(array[checks if name.startswith("plot_") else rows] for name, array in vars(self).items()))


@dataclass(frozen=True)
class Claims:
    """What some samples claim. Samples often repeat a claim, so each claim is listed once.

    `of_sample` is each sample's position in `plots`, which lists each claim's plots. For each plot, `plot_cells` lists
    its cells within reach, as positions in `cells`, and `testable` says whether it is sound and wholly within reach.
    The ids of `cells` rise.
    """

    of_sample: np.ndarray
    plots: Ragged
    plot_cells: Ragged
    testable: np.ndarray
    cells: Cells

    def take(self, samples: np.ndarray) -> Self:
        """The claims of some of the samples. What was worked out for the claims themselves is shared."""
        some = replace(self, of_sample=self.of_sample[samples])
        vars(some).update(cell_lists=self.cell_lists)
        return some

    @cached_property
    def checks(self) -> Ragged:
        """Each sample's checks. One sample with one claimed plot is a check."""
        return Ragged.in_turn(self.plots.counts[self.of_sample])

    def testable_checks(self) -> np.ndarray:
        return Ragged(self.plots.offsets, self.testable[self.plots.values]).take(self.of_sample).values

    @cached_property
    def cell_lists(self) -> Ragged:
        """Each claim's cells, whatever their plots, as positions in `cells`."""
        return self.plots.through(self.plot_cells).distinct()


def assess(
    by_panel: Iterable[tuple[Panel, np.ndarray]], values: np.ndarray, claims: Claims, alpha: float, watched: np.ndarray
) -> ClaimFigures:
    """The figures of samples against their claims. `decision.decide` turns them into verdicts.

    `by_panel` is as `Panels.split` gives it, and `values` are in the lab's units. `watched` is prior mass over (anchor,
    region).
    """
    out = ClaimFigures.blank(len(values), claims.checks.offsets[-1], watched.shape[1])
    size = claims.plots.sum(claims.plot_cells.counts[claims.plots.values])[claims.of_sample]
    for panel, rows in by_panel:
        modelled = panel.modelled(values[rows])
        _survey(panel, modelled, rows, alpha, watched, out)
        _test(panel, modelled, rows, size[rows], claims, alpha, out)
    return out


def _test(
    panel: Panel,
    modelled: np.ndarray,
    rows: np.ndarray,
    size: np.ndarray,
    claims: Claims,
    alpha: float,
    out: ClaimFigures,
) -> None:
    """Fill `rows` of `out` with what their claims give. `size` counts each one's claimed cells."""
    claim, level = claims.of_sample[rows], out.level[rows]
    sharing = np.bincount(claim)[claim]
    dense = np.flatnonzero((sharing >= 4) & (sharing * size >= _DENSE_FROM) & (size > 8))
    for members in (dense[each] for each in groups(claim[dense])):
        layout = _Layout(panel, claims, claim[members[:1]], alpha)
        field, step = Field(panel.likelihood, layout.cells.surface), max(16, _DENSE_AT_ONCE // size[members[0]])
        for some in (members[start : start + step] for start in range(0, len(members), step)):
            layout.reduce(field(modelled[some]), level[some, None], rows[some], out)
    for some in _batches(np.setdiff1d(np.flatnonzero(size), dense, assume_unique=True), size):
        layout = _Layout(panel, claims, claim[some], alpha)
        owner = some[layout.by_claim.owners]
        density = panel.likelihood.paired(modelled[owner], layout.cells.surface)
        layout.reduce(density[None], level[owner], rows[some], out)


def _batches(members: np.ndarray, size: np.ndarray) -> Iterator[np.ndarray]:
    return (members[batch] for batch in groups(np.cumsum(size[members]) // _PAIRS_AT_ONCE))


def _survey(
    panel: Panel, modelled: np.ndarray, rows: np.ndarray, alpha: float, watched: np.ndarray, out: ClaimFigures
) -> None:
    """Fill `rows` of `out` with all that the anchors tell, whatever the claim."""
    model, evidence = panel.model, panel.evidence
    bar = panel.thresholds(alpha, model.ranking.of_anchors) + panel.cell_origin(model.fit.anchors)
    near, off_map = np.flatnonzero(watched.any(axis=1)), evidence.off_map_density(modelled)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        mine, density = rows[some], evidence.anchors(modelled[some])
        baseline = evidence.baseline(modelled[some], density, off_map[some])
        out.level[mine], out.best_anchor[mine] = baseline.level, baseline.best_anchor
        if len(near):
            out.watched[mine] = relative(density.take(near, axis=1), baseline.level) @ watched[near]
        density -= bar
        fits = np.greater(density, panel.sample_origin(baseline.level)[:, None], out=density)
        out.ruled_out[mine] = np.maximum(1 - fits @ model.anchors.area, 0)
    out.off_map_evidence[rows] = off_map - out.level[rows]
    out.off_map[rows], out.least_p_value[rows] = evidence.off_map(out.off_map_evidence[rows]), panel.least
    out.analytes_used[rows] = (~np.isnan(modelled)).sum(axis=1)


class _Layout:
    """Claims' cells laid end to end. Arrays over it are (1, cells) for many claims, or (samples, cells) for one."""

    def __init__(self, panel: Panel, claims: Claims, chosen: np.ndarray, alpha: float) -> None:
        self.panel, self.checks, self.plots = panel, claims.checks, claims.plots.take(chosen)
        by_plot = claims.plot_cells.take(self.plots.values)
        position = claims.cells.position[by_plot.values]
        segment = by_plot.owners * len(panel.scales) + position
        order = np.argsort(segment, kind="stable")
        self.by_plot = Ragged(by_plot.offsets, by_plot.values[order])
        self.by_claim = Ragged(by_plot.offsets[self.plots.offsets], self.by_plot.values)
        self.cells = claims.cells[self.by_plot.values]
        # Within a plot and a position, the p-value rises with the statistic, so only the largest needs one.
        starts = np.flatnonzero(np.diff(segment[order], prepend=-1))
        self.segments = Ragged(np.append(starts, len(order)), order)
        self.plot_segments = Ragged(np.searchsorted(starts, by_plot.offsets), starts)
        self.once = self.by_claim.is_first()
        self.thresholds = panel.thresholds(alpha, self.cells.position)
        self.origin = panel.cell_origin(self.cells.surface)

    def reduce(self, density: np.ndarray, level: np.ndarray, rows: np.ndarray, out: ClaimFigures) -> None:
        """Fill `rows` of `out` from the log likelihoods at these cells, and the samples' average `level`."""
        panel, by_claim = self.panel, self.by_claim
        evidence = density - level
        statistic = density - self.origin if panel.model.published else evidence
        largest = self.segments.reduce(np.maximum, statistic, np.nan)
        p_value = panel.p_value(largest, self.cells.position[self.plot_segments.values])
        plot_p_value = self.plot_segments.reduce(np.maximum, p_value, np.nan)
        plot_evidence = self.by_plot.reduce(np.maximum, evidence, np.nan)
        checks = self.checks.take(rows).values
        out.plot_p_value[checks], out.plot_evidence[checks] = plot_p_value.ravel(), plot_evidence.ravel()
        out.p_value[rows] = self.plots.reduce(np.fmax, plot_p_value, np.nan).ravel()
        out.evidence[rows] = self.plots.reduce(np.fmax, plot_evidence, np.nan).ravel()
        out.best_plot[rows] = (self.plots.argmax(plot_p_value) - self.plots.offsets[:-1]).ravel()
        margin = statistic - self.thresholds
        out.best_cell[rows] = self.cells.id[by_claim.argmax(margin)].ravel()
        out.cells_claimed[rows] = count = by_claim.sum(self.once)
        fits = np.greater(margin, 0, out=margin)
        out.share_fitting[rows] = (by_claim.sum(np.multiply(fits, self.once, out=fits)) / count).ravel()
        mass = np.exp(np.minimum(evidence, 60, out=evidence), out=evidence)
        mass = by_claim.sum(np.multiply(mass, self.cells.prior * self.once, out=mass)).ravel()
        out.claim_probability[rows] = np.minimum(mass * (1 - panel.evidence.off_map_prior), 1 - out.off_map[rows])
