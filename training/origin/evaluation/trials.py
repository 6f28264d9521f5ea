"""Screen and locate one fold's held-out samples on the fit that left them out."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from timbercube.cube.footprints import outline, share_within
from timbercube.cube.grid import Grid
from timbercube.cube.ragged import Ragged
from timbercube.cube.sphere import distance_km, nearest_km, to_xyz
from timbercube.execution.scheduling import run_tasks
from timbercube.execution.torch_threads import one_torch_thread
from timbercube.inference.origin.constants import REGION_COVER
from timbercube.inference.origin.decision import decide
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.panel import Cells, Panel, Panels
from timbercube.inference.origin.lab_values.usable import leave_out_odd
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, REJECTED, VERDICTS, shown
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, MappedCells, locate
from timbercube.inputs.analytes import kind
from timbercube.reports.figures_maps import Determination
from timbercube.training.origin.evaluation.claims import Declarations, Level
from timbercube.training.origin.fitting import FittedGenus
from timbercube.training.origin.reference import GenusReference

_CELLS_A_TASK = 4096


def analyte_sets(analytes: list[str]) -> dict[str, list[str]]:
    """Isotopes alone and elements alone, where that differs from all analytes."""
    sets = {f"{each}s": [name for name in analytes if kind(name) == each] for each in ("isotope", "element")}
    return {name: chosen for name, chosen in sets.items() if 0 < len(chosen) < len(analytes)} | {"all": analytes}


def predict(genus: FittedGenus, ids: np.ndarray) -> Cells:
    """The cells as a cube would hold them."""
    tasks = [partial(genus.surface, ids[start : start + _CELLS_A_TASK]) for start in range(0, len(ids), _CELLS_A_TASK)]
    with one_torch_thread():
        parts = run_tasks(tasks, None, "Mapping")
    surface = Surface(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})
    position = genus.model.ranking.hull.position(to_xyz(*genus.trends.grid.centres(ids)), genus.distance_km[ids])
    return Cells(ids, surface, position, genus.prior[ids])


@dataclass(frozen=True)
class Outcomes:
    """A row for each sample; for each sample, level and scope of claims; and for each sample and declared country."""

    samples: pd.DataFrame
    claims: pd.DataFrame
    countries: pd.DataFrame


@dataclass(frozen=True)
class _Batch:
    """Reference rows that can be tested, with their values over the fit's analytes."""

    rows: np.ndarray
    measured: Measurements
    panels: list[tuple[Panel, np.ndarray]]


class Trial:
    """With `cut`, claims are cut to the mapped ground. Otherwise one that is not wholly in reach is not assessed."""

    def __init__(
        self, fit: FittedGenus, whole: GenusReference, declarations: Declarations, grid: Grid, alpha: float, cut: bool
    ) -> None:
        self.fit, self.whole, self.declarations, self.grid, self.alpha = fit, whole, declarations, grid, alpha
        levels, usable = declarations.levels, fit.prior > 0 if cut else fit.within_reach
        reached = [level.cells.where(usable[level.cells.values]) for level in levels]
        ids = np.unique(np.concatenate([np.flatnonzero(fit.prior), *(cells.values for cells in reached)]))
        self._cells, self._panels = predict(fit, ids), Panels(fit.model)
        self._ground = MappedCells(grid, self._cells[self._cells.prior > 0], fit.model.anchors.cell)
        self._positions, self._testable = {}, {}
        for level, cells in zip(levels, reached, strict=True):
            self._positions[level.name] = Ragged(cells.offsets, np.searchsorted(ids, cells.values))
            self._testable[level.name] = cells.counts > 0 if cut else self._within_reach(level, cells)

    def run(self, rows: np.ndarray, analytes: list[str]) -> Outcomes | None:
        """Test rows of the whole reference as if only `analytes` had been measured. None if no row has any."""
        batch = self._batch(rows, analytes)
        if not batch.panels:
            return None
        rows, reference = batch.rows, self.whole.samples
        about = pd.DataFrame({"site": reference.site[rows], "country": self.declarations.country[rows]})
        claims, by_country, samples = [], [], self._located(batch)
        for level in self.declarations.levels:
            own, has_own = level.own[rows], level.own[rows] >= 0
            p_value, true = self._test(batch, level, Ragged.from_counts(has_own, own[has_own]), np.arange(len(rows)))
            claims.append(_counted(about[has_own], true[:, None], True).assign(claim=level.name, scope="true"))
            everything = Ragged(np.array([0, len(level.offered)]), level.offered)
            offered = self._test(batch, level, everything, np.zeros(len(rows), int))[1].reshape(len(rows), -1)
            for scope, among in level.scopes.items():
                counts = _counted(about, offered, level.is_false[reference.site[rows]] & among)
                claims.append(counts.assign(claim=level.name, scope=scope))
            if level.name == "country":
                for name, column in zip(self.declarations.countries, offered.T, strict=True):
                    by_country.append(_counted(about, column[:, None], True).assign(declared=name))
            if level.name == "plot":
                samples |= {"verdict": np.array(VERDICTS)[true], "p_value": p_value}
        ids = self.whole.rows.sample_id.to_numpy()[rows]
        by_country = by_country or [claims[0].assign(declared="")[:0]]
        return Outcomes(about.assign(sample_id=ids, **samples), pd.concat(claims), pd.concat(by_country))

    def determinations(self, rows: np.ndarray) -> list[Determination]:
        batch, reference, cells, maps = (
            self._batch(rows, self.whole.analytes),
            self.whole.samples,
            self._ground.cells,
            {},
        )
        for panel, members in batch.panels:
            for some, found in locate(panel, self._ground, batch.measured.values[members], 1 - REGION_LEVEL):
                places = found.places()
                for index, row in enumerate(batch.rows[members[some]]):
                    maps[row] = Determination(
                        self.whole.rows.sample_id.iloc[row],
                        self.grid.paint(cells.id, found.likelihood[index]),
                        self.grid.paint(cells.id, found.region[index], False),
                        (places["lon"][index], places["lat"][index]),
                        (reference.lon[row], reference.lat[row]),
                    )
        return [maps[row] for row in sorted(maps)]

    def _within_reach(self, level: Level, reached: Ragged) -> np.ndarray:
        whole = (reached.counts == level.cells.counts) & (level.inside == 1)
        if level.regions is not None:
            reach, partly = outline(self.grid, self.fit.within_reach), ~whole & (reached.counts > 0)
            whole[partly] = [share_within(shape, reach) >= REGION_COVER for shape in level.regions[partly]]
        return whole

    def _batch(self, rows: np.ndarray, analytes: list[str]) -> _Batch:
        given = pd.DataFrame(self.whole.samples.values[rows], columns=self.whole.analytes)[analytes]
        measured = Measurements.plain(given.reindex(columns=self.fit.reference.analytes).to_numpy())
        leave_out_odd(measured, self.fit.model)
        usable = np.zeros(len(rows), bool)
        for _, members in self._panels.split(measured.values, set_aside=measured.set_aside):
            usable[members] = True
        measured = measured.take(np.flatnonzero(usable))
        return _Batch(rows[usable], measured, list(self._panels.split(measured.values, set_aside=measured.set_aside)))

    def _test(self, batch: _Batch, level: Level, grounds: Ragged, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The p-value and verdict of each sample's grounds, as if each were a claim of its own.

        `grounds` has lists of them, and `key` says which list each sample claims.
        """
        claims = Claims(key, grounds, self._positions[level.name], self._testable[level.name], self._cells)
        decision = decide(self._panels, batch.measured, claims, self.alpha)
        # A claim that could never have been rejected must not count as a pass either.
        least = np.repeat(decision.found.least_p_value, claims.checks.counts)
        p_value = shown(decision.found.plot_p_value, least, self.alpha)
        return p_value, np.where(claims.testable_checks(), decision.plot_verdict, NOT_ASSESSED)

    def _located(self, batch: _Batch) -> dict[str, np.ndarray]:
        lon, lat = self.whole.samples.lon[batch.rows], self.whole.samples.lat[batch.rows]
        cell = self.grid.cell_at(lon, lat)
        position = np.where(cell >= 0, self._ground.position(cell), -1)
        columns = {name: np.empty(len(lon)) for name in ("lon", "lat", "region_km2", "in_region")}
        for panel, members in batch.panels:
            for some, found in locate(panel, self._ground, batch.measured.values[members], 1 - REGION_LEVEL):
                mine = members[some]
                held = np.where(position[mine] >= 0, found.region[np.arange(len(mine)), position[mine]], np.nan)
                places = found.places() | {"in_region": held}
                for name, column in columns.items():
                    column[mine] = places[name]
        truth, training = to_xyz(lon, lat), self.fit.reference.samples
        error = distance_km(to_xyz(columns["lon"], columns["lat"]), truth)
        return {"distance_km": nearest_km(truth, to_xyz(training.lon, training.lat)), "error_km": error, **columns}


def _counted(about: pd.DataFrame, verdicts: np.ndarray, counts: np.ndarray | bool) -> pd.DataFrame:
    """How each sample's claims fared. `verdicts` and `counts` are over (sample, claim)."""
    kinds = {"claims": verdicts >= 0, "rejected": verdicts == REJECTED, "assessed": verdicts != NOT_ASSESSED}
    return about.assign(**{name: (mask & counts).sum(axis=1) for name, mask in kinds.items()})
