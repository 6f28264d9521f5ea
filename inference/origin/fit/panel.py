"""The origin test for one genus and the analytes that a sample has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from timbercube.cube.ragged import groups
from timbercube.inference.origin.constants import GRADES, MOST_BLANK
from timbercube.inference.origin.fit import calibration
from timbercube.inference.origin.fit.evidence import Evidence
from timbercube.inference.origin.fit.information import Information, explained_share, least_explained
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.model import BY_SLAB, GenusModel
from timbercube.inference.origin.fit.positions import POSITIONS

_RANDOM_SETS = 4096


@dataclass(frozen=True)
class Cells:
    """Some cells of a genus's map: their ids, expectations, position relative to the reference, and prior mass."""

    id: np.ndarray
    surface: Surface
    position: np.ndarray
    prior: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Cells":
        return Cells(self.id[index], self.surface[index], self.position[index], self.prior[index])


@dataclass(frozen=True)
class RankedAmong:
    """The held-out `rows` that a panel's p-values are ranks among, with their `values` and `scores`."""

    columns: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    scores: np.ndarray


class Panel:
    """Gives p-values on the analytes `columns`. Its samples may lack some of them, if its calibration's rows do."""

    def __init__(
        self, panels: "Panels", evidence: Evidence, calibrated: RankedAmong, scales: list[calibration.Scale]
    ) -> None:
        self.panels, self.model, self.evidence = panels, panels.model, evidence
        self.calibrated, self.scales = calibrated, scales
        self.columns, self.likelihood = calibrated.columns, evidence.likelihood

    @property
    def inside(self) -> tuple[np.ndarray, np.ndarray]:
        """The held-out rows and their values, without the slabs, whose errors are not those of ordinary ground."""
        kept = self.model.held_out.kind[self.calibrated.rows] != BY_SLAB
        return self.calibrated.rows[kept], self.calibrated.values[kept]

    def used(self, values: np.ndarray) -> np.ndarray:
        """How many analytes of each sample are used. `values` are over all the genus's."""
        return (~np.isnan(values[:, self.columns])).sum(axis=1)

    def modelled(self, values: np.ndarray) -> np.ndarray:
        """From all the genus's analytes in the lab's units to this panel's, as the likelihood takes them."""
        return np.ascontiguousarray(self.model.transform.forward(values.astype(np.float32))[:, self.columns])

    def sample_origin(self, level: np.ndarray) -> np.ndarray:
        """The statistic is the log likelihood minus `sample_origin` and `cell_origin`."""
        return np.zeros_like(level) if self.model.published else level

    def cell_origin(self, surface: Surface) -> np.ndarray:
        return self.likelihood.peak(surface) if self.model.published else np.zeros(len(surface), np.float32)

    def p_value(self, statistic: np.ndarray, position: np.ndarray) -> np.ndarray:
        """`position` belongs to the last axis."""
        return calibration.p_values(self.scales, statistic, position)

    @property
    def least(self) -> float:
        """The smallest p-value that the reference can show."""
        return min(scale.least for scale in self.scales)

    def thresholds(self, alpha: float, position: np.ndarray) -> np.ndarray:
        """The statistic above which a cell has p > alpha."""
        return np.array([scale.threshold(alpha) for scale in self.scales], np.float32)[position]


class Panels:
    """A genus's panels, calibrated when first needed. Which one a sample gets depends on its own blanks alone.

    The full set of analytes, the isotopes alone, the elements alone and small sets each have a calibration of their
    own. Scattered blanks make thousands of other sets, so those share one with the sets that say as much about place.
    """

    def __init__(self, model: GenusModel) -> None:
        self.model = model
        self.explained, self._least_explained = explained_share(model), least_explained(model)
        self._everything = np.arange(len(model.transform.logged))
        self._calibration = lru_cache(4096)(self._calibrate)
        self._panel = lru_cache(64)(self._make_panel)
        # The panels of scattered blanks all share the evidence on every analyte.
        self._evidence = lru_cache(8)(self._make_evidence)
        self.fold_evidence = lru_cache(2)(lambda columns: calibration.fold_evidence(model, np.array(columns)))
        self._noisy = lru_cache(64)(lambda noise: Panels(_noisier(model, np.array(noise))))
        self._ranked_among = np.ones(len(model.held_out.site), bool)

    def for_measured(self, measured: np.ndarray) -> Panel | None:
        """The panel of a sample that has these analytes. None if nothing usable was measured."""
        return next((panel for panel, _ in self.split(np.where(measured, 0, np.nan)[None])), None)

    def exact(self, measured: np.ndarray) -> Panel | None:
        """A panel that is calibrated on just these analytes, and whose `columns` hold no others."""
        return self._panel(tuple(np.flatnonzero(measured).tolist()))

    def split(
        self, values: np.ndarray, noise: np.ndarray | None = None, set_aside: np.ndarray | bool = False
    ) -> Iterator[tuple[Panel, np.ndarray]]:
        """Each panel that the samples need, with its rows.

        `noise` has a row for each, as `with_noise` takes it. Values that were `set_aside` count as measured.
        """
        measured = ~np.isnan(values) | set_aside
        for panels, rows in self.by_noise(np.zeros((len(values), 0)) if noise is None else noise):
            for panel, members in panels._by_blanks(measured[rows]):
                yield panel, rows[members]

    def by_noise(self, noise: np.ndarray) -> list[tuple["Panels", np.ndarray]]:
        """The panels that allow for each distinct row of `noise`, with the rows that have it."""
        if not noise.any():
            return [(self, np.arange(len(noise)))] if len(noise) else []
        distinct, index = np.unique(noise, axis=0, return_inverse=True)
        return [(self.with_noise(each), rows) for each, rows in zip(distinct, groups(index), strict=True)]

    def _by_blanks(self, measured: np.ndarray) -> Iterator[tuple[Panel, np.ndarray]]:
        if measured.all() and (panel := self.exact(measured[0])):
            yield panel, np.arange(len(measured))
            return
        order, starts = distinct_rows(measured)
        patterns, counts = measured[order[starts]], np.diff(starts, append=len(order))
        grade = self._grades(patterns)
        for pattern in np.flatnonzero(grade < 0):
            if panel := self.exact(patterns[pattern]):
                yield panel, order[starts[pattern] : starts[pattern] + counts[pattern]]
        for each in np.unique(grade[grade >= 0]).tolist():
            if panel := self._panel(each):
                yield panel, order[np.repeat(grade == each, counts)]

    def of_fold(self, fold: int, *, among_other_sites: bool) -> "Panels":
        """The panels of one fold's fit. They rank among all held-out samples, or only those of other folds' sites."""
        held_out = self.model.held_out
        panels = Panels(replace(self.model, fit=self.model.fold(fold)))
        panels._calibration, panels._information, panels._blanks = self._calibration, self._information, self._blanks
        if among_other_sites:
            panels._ranked_among = ~np.isin(held_out.site, held_out.site[held_out.fold == fold])
        return panels

    def with_noise(self, noise: np.ndarray) -> "Panels":
        """The panels for values that carry more error than the reference's, as bridged or uncertain ones do.

        `noise` is each analyte's added standard deviation: in natural logs for an element, else in its own unit.
        """
        return self._noisy(tuple(noise.tolist())) if noise.any() else self

    def information_kept(self, measured: np.ndarray) -> np.ndarray:
        """The share of all analytes' information on place that each row of `measured` holds."""
        return self._information.kept(measured)

    def telling(self, values: np.ndarray) -> np.ndarray:
        """Which samples have analytes that vary with place. The others can be neither located nor rejected."""
        return ~np.isnan(values) @ self.explained >= self._least_explained

    @cached_property
    def _information(self) -> Information:
        return Information(self.model)

    def _grades(self, patterns: np.ndarray) -> np.ndarray:
        """The shared calibration of each set of analytes, or -1 for one that gets its own."""
        grade, logged = np.full(len(patterns), -1), self.model.transform.logged.astype(bool)
        of_one_kind = (patterns == logged).all(axis=1) | (patterns == ~logged).all(axis=1)
        scattered = _may_share(patterns) & ~of_one_kind
        if scattered.any() and self._blanks:
            found = self._information.grade(patterns[scattered])
            grade[scattered] = np.where(np.isin(found, list(self._blanks)), found, -1)
        return grade

    @cached_property
    def _blanks(self) -> dict[int, np.ndarray]:
        """Random sets of analytes of each grade. There are none where every set must have its own calibration."""
        size = len(self._everything)
        if self.model.published or len(calibration.calibratable(self.model.held_out, self._everything)[0]) < size:
            return {}
        rng = np.random.default_rng(0)
        patterns = rng.random((_RANDOM_SETS, size)) > rng.uniform(0, MOST_BLANK, (_RANDOM_SETS, 1))
        patterns = patterns[_may_share(patterns)]
        grade = self._information.grade(patterns)
        return {int(grade[rows[0]]): patterns[rows] for rows in groups(grade)}

    def _make_evidence(self, columns: tuple[int, ...]) -> Evidence:
        return Evidence(self.model.fit, self.model.anchors.weight, np.array(columns), float(self.model.sharpness))

    def _calibrate(self, key: int | tuple[int, ...]) -> RankedAmong:
        """`key` is a grade, or the analytes that were measured."""
        model, held_out = self.model, self.model.held_out
        columns = self._everything if isinstance(key, int) else np.array(key, int)
        if model.published or not len(columns):
            rows = np.arange(len(held_out.site))
            return RankedAmong(columns, rows, held_out.values[:, columns], np.zeros(0))
        columns, rows = calibration.calibratable(held_out, columns)
        values = held_out.values[rows][:, columns]
        if isinstance(key, int):
            values[~np.random.default_rng(key).choice(self._blanks[key], len(rows))] = np.nan
        by_fold = self.fold_evidence(tuple(columns.tolist()))
        return RankedAmong(columns, rows, values, calibration.scores_of(held_out, by_fold, rows, values))

    def _make_panel(self, key: int | tuple[int, ...]) -> Panel | None:
        model, found = self.model, self._calibration(key)
        among = self._ranked_among[found.rows]
        if not len(found.columns) or among.sum() < 2:
            return None
        scales: list[calibration.Scale] = [calibration.ChiSquared(len(found.columns))] * len(POSITIONS)
        if not model.published:
            scales = calibration.ranks_by_position(model, found.scores[among], found.rows[among])
        return Panel(self, self._evidence(tuple(found.columns.tolist())), found, scales)


def _noisier(model: GenusModel, noise: np.ndarray) -> GenusModel:
    """Both likelihoods, on the map and off it, expect the noise. The held-out samples are given some before ranking."""
    modelled = noise / (model.transform.scale * model.transform.power_scale)
    on_map, off_map = np.diag((modelled / np.median(model.fit.anchors.sd, axis=0)) ** 2), np.diag(modelled**2)
    fit, folds = (
        replace(each, scatter=each.scatter + on_map, off_shape=each.off_shape + off_map)
        for each in (model.fit, model.folds)
    )
    drawn = np.random.default_rng(0).standard_normal(model.held_out.values.shape) * modelled
    held_out = replace(model.held_out, values=(model.held_out.values + drawn).astype(np.float32))
    return replace(model, fit=fit, folds=folds, held_out=held_out)


def _may_share(patterns: np.ndarray) -> np.ndarray:
    """A genus with no more analytes than there are grades has few sets of them, so each gets its own calibration."""
    blanks, size = (~patterns).sum(axis=1), patterns.shape[1]
    return (size > GRADES) & (blanks > 0) & (blanks <= MOST_BLANK * size)


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings a boolean matrix's equal rows together, and where each run of them starts in it."""
    packed = np.packbits(matrix, axis=1)
    words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).copy(order="C").view(np.uint64)
    order = np.lexsort(words.T)
    return order, np.flatnonzero(np.diff(words[order], axis=0, prepend=~words[order[:1]]).any(axis=1))
