"""Where a group of samples grew, if they all grew in one place, and whether any one place fits them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.fit.evidence import relative
from timbercube.inference.origin.fit.independence import independent_samples
from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.fit.panel import Panel, Panels
from timbercube.inference.origin.testing.simes import simes
from timbercube.inference.origin.testing.verdicts import shown
from timbercube.inference.origin.whereabouts.locating import Located, MappedCells, densest

# The place that suits a whole group is sought among this many cells that fit its mean, and as many that fit its worst.
_CANDIDATES = 16
_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class GenusSamples:
    """Samples of one genus, in the lab's units, and the `group` of each, in rising order."""

    panels: Panels
    mapped: MappedCells
    values: np.ndarray
    group: np.ndarray


@dataclass(frozen=True)
class JointOrigins:
    """The maps of some `groups`. A low `share_p_value` says that no one place fits all of a group's samples."""

    groups: np.ndarray
    found: Located
    share_p_value: np.ndarray


def locate_together(genera: Sequence[GenusSamples], alpha: float) -> Iterator[JointOrigins]:
    """Locate groups that each have samples of all these genera. Groups get no map if the genera share no ground.

    Samples of one log or stand share much of their error, so a group's mean log likelihood counts only as often as it
    has independent samples. Its region uses one sample's threshold, which a sharper posterior clears more easily.
    """
    mapped = _common_ground([each.mapped for each in genera])
    sources = [source for each in genera for source in _sources(each, mapped, alpha)] if mapped else []
    if not mapped or not sources:
        return
    groups = np.unique(np.concatenate([source.group for source in sources]))
    for some in np.array_split(groups, math.ceil(len(groups) * len(mapped.area_km2) / _VALUES_AT_ONCE)):
        if len(some):
            yield _locate(some, sources, mapped, alpha)


def _common_ground(maps: Sequence[MappedCells]) -> MappedCells | None:
    if len(maps) == 1:
        return maps[0]
    shared = reduce(np.intersect1d, (each.cells.id for each in maps))
    cells = maps[0].cells[maps[0].position(shared)]
    return MappedCells(maps[0].grid, replace(cells, prior=cells.prior / cells.prior.sum())) if len(shared) else None


class _Source:
    """The samples that share a panel, with the `weight` of each in its group's sum."""

    def __init__(
        self, panel: Panel, samples: GenusSamples, weight: np.ndarray, common: MappedCells, alpha: float
    ) -> None:
        own = samples.mapped
        self.cells = own.cells if own is common else own.cells[own.position(common.cells.id)]
        self.panel, self.group, self.weight = panel, samples.group, weight.astype(np.float32)
        self.values, self.field = panel.modelled(samples.values), Field(panel.likelihood, self.cells.surface)
        self.baseline = panel.evidence.baseline(self.values)
        self.thresholds = panel.thresholds(alpha, self.cells.position)

    def rows_of(self, groups: np.ndarray) -> np.ndarray:
        return np.arange(*np.searchsorted(self.group, [groups[0], groups[-1] + 1]))

    def p_values(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Each of these samples' p-values at its own row of cells."""
        panel, sample, cells = self.panel, np.repeat(rows, positions.shape[1]), self.cells[positions.ravel()]
        statistic = panel.likelihood.paired(self.values[sample], cells.surface)
        statistic -= panel.sample_origin(self.baseline.level[sample]) + panel.cell_origin(cells.surface)
        return panel.p_value(statistic, cells.position).reshape(positions.shape)


def _sources(samples: GenusSamples, common: MappedCells, alpha: float) -> Iterator[_Source]:
    group = np.unique(samples.group, return_inverse=True)[1]
    members = Ragged.from_counts(np.bincount(group), np.arange(len(group)))
    weight = (independent_samples(samples.panels, samples.values, members) / members.counts)[group]
    for panel, rows in samples.panels.split(samples.values):
        rows = np.sort(rows)
        some = replace(samples, values=samples.values[rows], group=samples.group[rows])
        yield _Source(panel, some, weight[rows], common, alpha)


def _locate(groups: np.ndarray, sources: Sequence[_Source], mapped: MappedCells, alpha: float) -> JointOrigins:
    shape = len(groups), len(mapped.area_km2)
    # `joint` counts each sample by its weight, and `in_full` as if all were independent.
    (joint, in_full), (off_map, off_map_in_full) = np.zeros((2, *shape), np.float32), np.zeros((2, len(groups)))
    worst, thresholds = np.full((2, *shape), np.inf, np.float32)
    for source in sources:
        rows = source.rows_of(groups)
        owner = np.searchsorted(groups, source.group[rows])
        off_map += np.bincount(owner, source.weight[rows] * source.baseline.off_map_evidence[rows], len(groups))
        off_map_in_full += np.bincount(owner, source.baseline.off_map_evidence[rows], len(groups))
        thresholds[owner] = np.minimum(thresholds[owner], source.thresholds)
        step = max(16, _VALUES_AT_ONCE // shape[1])
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            evidence = source.field(source.values[some]) - source.baseline.level[some, None]
            for row, group, weight in zip(evidence, owner[start : start + step], source.weight[some], strict=True):
                joint[group] += weight * row
                in_full[group] += row
                np.minimum(worst[group], row, out=worst[group])

    panel, mode = sources[0].panel, joint.argmax(axis=1)
    likelihood, level = relative(joint, joint.max(axis=1)), _log_average(joint, off_map, mapped, panel)
    region = densest(likelihood, 1 - alpha) if panel.model.published else joint - level[:, None] > thresholds
    off_map = panel.evidence.off_map(off_map - level)
    moments = mapped.median.summarise(likelihood)
    found = Located(mapped, panel.model.published, likelihood, region, mode, off_map.astype(np.float32), moments)
    count = min(_CANDIDATES, shape[1])
    candidates = np.hstack([np.argpartition(score, -count, axis=1)[:, -count:] for score in (joint, worst)])
    # The likelihood of one shared place, over that of a place for each sample, is seldom small if they do share one.
    against_apart = np.exp(np.minimum(_log_average(in_full, off_map_in_full, mapped, panel), 0))
    share_p_value = 2 * np.minimum(against_apart, _share_p_values(groups, sources, candidates))
    return JointOrigins(groups, found, shown(np.minimum(share_p_value, 1), panel.least, alpha))


def _log_average(on_map: np.ndarray, off_map: np.ndarray, mapped: MappedCells, panel: Panel) -> np.ndarray:
    """The log of each group's likelihood, averaged over the map and the ground off it. Both are given as logs."""
    peak = on_map.max(axis=1)
    return panel.evidence.level(peak + np.log(relative(on_map, peak) @ mapped.cells.prior), off_map)


def _share_p_values(groups: np.ndarray, sources: Sequence[_Source], candidates: np.ndarray) -> np.ndarray:
    """Simes's p-value of a group's samples at the candidate cell where it is largest. It finds one stray sample."""
    owners, p_values = [], []
    for source in sources:
        if len(rows := source.rows_of(groups)):
            owners.append(np.searchsorted(groups, source.group[rows]))
            p_values.append(source.p_values(rows, candidates[owners[-1]]))
    owner, p_value = np.concatenate(owners), np.concatenate(p_values)
    members = Ragged.from_pairs(owner, np.arange(len(owner)), len(groups))
    return np.max([simes(members, column) for column in p_value.T], axis=0)
