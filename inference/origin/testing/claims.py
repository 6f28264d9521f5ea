"""Test samples against claims. A claim is a list of plots, and a plot a list of cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from timbercube.cube.ragged import Ragged, groups, positions_within
from timbercube.inference.origin.fit.evidence import relative
from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.fit.panel import Cells, Panel

_ROWS_AT_ONCE = 512
_PAIRS_AT_ONCE = 1 << 16
_DENSE_AT_ONCE = 1 << 20
# Samples that share a claim take the matrix product once they make this many (sample, cell) pairs.
_DENSE_FROM = 4096
# Looking for plots that share cells pays once some claim has this many plots.
_FOOTPRINTS_FROM = 8


@dataclass(frozen=True)
class Findings:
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
        vars(some).update(footprints=self.footprints, cell_lists=self.cell_lists)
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
        return self.footprints[0].through(self.plot_cells).distinct()

    @cached_property
    def footprints(self) -> tuple[Ragged, Ragged]:
        """Small plots share cells, so one plot stands for all of a claim's that have the same.

        Returns each claim's standing plots, in its order, and for each of its plots which of those stands for it.
        """
        plots, cells = self.plots, self.plot_cells
        if plots.counts.max(initial=0) < _FOOTPRINTS_FROM:
            return plots, Ragged(plots.offsets, positions_within(plots.counts))
        tags = np.random.default_rng(0).integers(0, 2**64, len(self.cells.id), np.uint64)
        footprint, owners = np.unique(cells.sum(tags[cells.values]), return_inverse=True)[1], plots.owners
        _, first, same = np.unique(owners * len(cells) + footprint[plots.values], True, True)
        stands = np.zeros(len(owners), bool)
        stands[first] = True
        standing = plots.where(stands)
        return standing, Ragged(plots.offsets, (np.cumsum(stands) - 1)[first[same]] - standing.offsets[owners])


def assess(
    by_panel: Iterable[tuple[Panel, np.ndarray]], values: np.ndarray, claims: Claims, alpha: float, watched: np.ndarray
) -> Findings:
    """The figures of samples against their claims. `decision.decide` turns them into verdicts.

    `by_panel` is as `Panels.split` gives it, and `values` are in the lab's units. `watched` is prior mass over (anchor,
    region).
    """
    out = Findings.blank(len(values), claims.checks.offsets[-1], watched.shape[1])
    standing = claims.footprints[0]
    size = standing.sum(claims.plot_cells.counts[standing.values])[claims.of_sample]
    for panel, rows in by_panel:
        modelled = panel.modelled(values[rows])
        _survey(panel, modelled, rows, alpha, watched, out)
        _test(panel, modelled, rows, size[rows], claims, alpha, out)
    return out


def _test(
    panel: Panel, modelled: np.ndarray, rows: np.ndarray, size: np.ndarray, claims: Claims, alpha: float, out: Findings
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
    panel: Panel, modelled: np.ndarray, rows: np.ndarray, alpha: float, watched: np.ndarray, out: Findings
) -> None:
    """Fill `rows` of `out` with all that the anchors tell, whatever the claim."""
    model, evidence = panel.model, panel.evidence
    bar = panel.thresholds(alpha, model.ranking.of_anchors) + panel.cell_origin(model.fit.anchors)
    near = np.flatnonzero(watched.any(axis=1))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some, mine = modelled[start : start + _ROWS_AT_ONCE], rows[start : start + _ROWS_AT_ONCE]
        density = evidence.anchors(some)
        baseline = evidence.baseline(some, density)
        out.level[mine], out.best_anchor[mine] = baseline.level, baseline.best_anchor
        out.off_map_evidence[mine] = baseline.off_map_evidence
        if len(near):
            out.watched[mine] = relative(density.take(near, axis=1), baseline.level) @ watched[near]
        density -= bar
        fits = np.greater(density, panel.sample_origin(baseline.level)[:, None], out=density)
        out.ruled_out[mine] = np.maximum(1 - fits @ model.anchors.area, 0)
    out.off_map[rows], out.least_p_value[rows] = evidence.off_map(out.off_map_evidence[rows]), panel.least
    out.analytes_used[rows] = (~np.isnan(modelled)).sum(axis=1)


class _Layout:
    """Claims' cells laid end to end. Arrays over it are (1, cells) for many claims, or (samples, cells) for one."""

    def __init__(self, panel: Panel, claims: Claims, chosen: np.ndarray, alpha: float) -> None:
        self.panel, self.check_offsets = panel, claims.checks.offsets
        self.plots, stand_ins = (each.take(chosen) for each in claims.footprints)
        # For each claimed plot, the position in `self.plots` of the one that stands for it.
        self.stand_ins = Ragged(stand_ins.offsets, stand_ins.values + self.plots.offsets[stand_ins.owners])
        self.place_in_claim = np.empty(len(self.plots.values), int)
        self.place_in_claim[self.stand_ins.values[::-1]] = positions_within(stand_ins.counts)[::-1]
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

    def reduce(self, density: np.ndarray, level: np.ndarray, rows: np.ndarray, out: Findings) -> None:
        panel, by_claim = self.panel, self.by_claim
        evidence = density - level
        statistic = density - self.origin if panel.model.published else evidence
        largest = self.segments.reduce(np.maximum, statistic, np.nan)
        p_value = panel.p_value(largest, self.cells.position[self.plot_segments.values])
        plot_p_value = self.plot_segments.reduce(np.maximum, p_value, np.nan)
        plot_evidence = self.by_plot.reduce(np.maximum, evidence, np.nan)
        self._write_checks(plot_p_value, rows, out.plot_p_value)
        self._write_checks(plot_evidence, rows, out.plot_evidence)
        out.p_value[rows] = self.plots.reduce(np.fmax, plot_p_value, np.nan).ravel()
        out.evidence[rows] = self.plots.reduce(np.fmax, plot_evidence, np.nan).ravel()
        out.best_plot[rows] = self.place_in_claim[self.plots.argmax(plot_p_value)].ravel()
        margin = statistic - self.thresholds
        out.best_cell[rows] = self.cells.id[by_claim.argmax(margin)].ravel()
        out.cells_claimed[rows] = count = by_claim.sum(self.once)
        fits = np.greater(margin, 0, out=margin)
        out.share_fitting[rows] = (by_claim.sum(np.multiply(fits, self.once, out=fits)) / count).ravel()
        mass = np.exp(np.minimum(evidence, 60, out=evidence), out=evidence)
        mass = by_claim.sum(np.multiply(mass, self.cells.prior * self.once, out=mass)).ravel()
        out.claim_probability[rows] = np.minimum(mass * (1 - panel.evidence.off_map_prior), 1 - out.off_map[rows])

    def _write_checks(self, by_plot: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        starts, figures = self.check_offsets[rows], by_plot.take(self.stand_ins.values, axis=1)
        if len(self.plots) == 1:
            sliding_window_view(out, figures.shape[1], writeable=True)[starts] = figures
        else:
            counts = self.stand_ins.counts
            out[np.repeat(starts, counts) + positions_within(counts)] = figures[0]
