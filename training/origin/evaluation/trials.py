"""Screen and locate one fold's held-out samples on the fit that left them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from timbercube.cube.footprints import outline, share_within
from timbercube.cube.ragged import Ragged
from timbercube.cube.sphere import distance_km, nearest_km, to_xyz
from timbercube.execution.scheduling import run_tasks
from timbercube.execution.torch_threads import one_torch_thread
from timbercube.inference.origin.constants import REGION_COVER
from timbercube.inference.origin.decision import decide
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.panel import Cells, Panels
from timbercube.inference.origin.lab_values.usable import leave_out_odd
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, REJECTED, VERDICTS, shown
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, Located, MappedCells, locate
from timbercube.reports.figures_maps import Determination
from timbercube.training.origin.evaluation.claims import Declarations, Level
from timbercube.training.origin.fitting import FittedGenus
from timbercube.training.origin.reference import GenusReference

_CELLS_A_TASK = 4096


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
    """`samples` has each sample's location, and its verdict on its true plot.

    `claims` counts each sample's claims and rejections, for each size of `claim` and each `scope`. That is "true", a
    scope of false claims, or "declared" for the one country in `declared`.
    """

    samples: pd.DataFrame
    claims: pd.DataFrame


class Trial:
    """With `cut`, claims are cut to the mapped ground. Otherwise one that is not wholly in reach is not assessed."""

    def __init__(
        self, fit: FittedGenus, whole: GenusReference, declarations: Declarations, alpha: float, cut: bool
    ) -> None:
        self._fit, self._whole, self._declarations, self._alpha, self._cut = fit, whole, declarations, alpha, cut
        self._grid, self._panels = fit.trends.grid, Panels(fit.model)
        self._usable = fit.prior > 0 if cut else fit.within_reach
        claimed = np.concatenate([level.cells.values for level in declarations.levels])
        self._cells = predict(fit, np.union1d(np.flatnonzero(fit.prior), claimed[self._usable[claimed]]))
        self._mapped = MappedCells(self._grid, self._cells[self._cells.prior > 0], fit.model.anchors.cell)
        self._grounds = {level.name: self._on_the_map(level) for level in declarations.levels}

    def run(self, rows: np.ndarray, analytes: list[str]) -> Outcomes | None:
        """Test rows of the whole reference as if only `analytes` had been measured. None if no row has any."""
        rows, measured = self._measured(rows, analytes)
        if not len(rows):
            return None
        site = self._whole.samples.site[rows]
        about = pd.DataFrame({"site": site, "country": self._declarations.country[rows], "declared": ""})
        samples = about[["site", "country"]].assign(sample_id=self._whole.rows.sample_id.to_numpy()[rows])
        samples, claims = samples.join(self._locations(rows, measured)), []
        for level in self._declarations.levels:
            own, has_own = level.own[rows], level.own[rows] >= 0
            p_value, true = self._test(measured, level, Ragged.from_counts(has_own, own[has_own]), np.arange(len(rows)))
            claims.append(_counted(about[has_own], true[:, None], True).assign(claim=level.name, scope="true"))
            everything = Ragged(np.array([0, len(level.offered)]), level.offered)
            offered = self._test(measured, level, everything, np.zeros(len(rows), int))[1].reshape(len(rows), -1)
            for scope, among in level.scopes.items():
                counts = _counted(about, offered, level.is_false[site] & among)
                claims.append(counts.assign(claim=level.name, scope=scope))
            if level.name == "country":
                for name, column in zip(self._declarations.countries, offered.T, strict=True):
                    counts = _counted(about, column[:, None], True)
                    claims.append(counts.assign(claim=level.name, scope="declared", declared=name))
            if level.name == "plot":
                samples = samples.assign(verdict=np.array(VERDICTS)[true], p_value=p_value)
        return Outcomes(samples, pd.concat(claims))

    def determinations(self, rows: np.ndarray) -> list[Determination]:
        """Maps of where these rows of the whole reference are placed, with all analytes."""
        rows, measured = self._measured(rows, self._whole.analytes)
        reference, ids, maps = self._whole.samples, self._mapped.cells.id, {}
        for some, found in self._locate(measured):
            places = found.places()
            for index, row in enumerate(rows[some]):
                maps[row] = Determination(
                    self._whole.rows.sample_id.iloc[row],
                    self._grid.paint(ids, found.likelihood[index]),
                    self._grid.paint(ids, found.region[index], False),
                    (places["lon"][index], places["lat"][index]),
                    (reference.lon[row], reference.lat[row]),
                )
        return [maps[row] for row in sorted(maps)]

    def _on_the_map(self, level: Level) -> tuple[Ragged, np.ndarray]:
        """For each of a level's grounds, its places among the predicted cells, and whether it can be tested."""
        reached = level.cells.where(self._usable[level.cells.values])
        positions = Ragged(reached.offsets, np.searchsorted(self._cells.id, reached.values))
        if self._cut:
            return positions, reached.counts > 0
        whole = (reached.counts == level.cells.counts) & (level.inside == 1)
        if level.regions is not None:
            reach, partly = outline(self._grid, self._fit.within_reach), ~whole & (reached.counts > 0)
            whole[partly] = [share_within(shape, reach) >= REGION_COVER for shape in level.regions[partly]]
        return positions, whole

    def _measured(self, rows: np.ndarray, analytes: list[str]) -> tuple[np.ndarray, Measurements]:
        """Those of the rows that can be tested on these analytes, and their values over the fit's analytes."""
        given = pd.DataFrame(self._whole.samples.values[rows], columns=self._whole.analytes)[analytes]
        measured = Measurements.plain(given.reindex(columns=self._fit.reference.analytes).to_numpy())
        leave_out_odd(measured, self._fit.model)
        usable = np.zeros(len(rows), bool)
        for _, members in self._panels.split(measured.values, set_aside=measured.set_aside):
            usable[members] = True
        return rows[usable], measured.take(np.flatnonzero(usable))

    def _test(
        self, measured: Measurements, level: Level, grounds: Ragged, key: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The p-value and verdict of each sample's grounds, as if each were a claim of its own.

        `grounds` has lists of them, and `key` says which list each sample claims.
        """
        claims = Claims(key, grounds, *self._grounds[level.name], self._cells)
        decision = decide(self._panels, measured, claims, self._alpha)
        least = np.repeat(decision.found.least_p_value, claims.checks.counts)
        p_value = shown(decision.found.plot_p_value, least, self._alpha)
        # A claim that could never have been rejected must not count as a pass either.
        return p_value, np.where(claims.testable_checks(), decision.plot_verdict, NOT_ASSESSED)

    def _locate(self, measured: Measurements) -> Iterator[tuple[np.ndarray, Located]]:
        """A few samples at a time, each with its row in `measured`."""
        for panel, members in self._panels.split(measured.values, set_aside=measured.set_aside):
            for some, found in locate(panel, self._mapped, measured.values[members], 1 - REGION_LEVEL):
                yield members[some], found

    def _locations(self, rows: np.ndarray, measured: Measurements) -> pd.DataFrame:
        """Each sample's estimate, error and region. `in_region` is NaN if its true place is not mapped."""
        lon, lat = self._whole.samples.lon[rows], self._whole.samples.lat[rows]
        cell = self._grid.cell_at(lon, lat)
        position, parts = np.where(cell >= 0, self._mapped.position(cell), -1), []
        for some, found in self._locate(measured):
            inside = np.where(position[some] >= 0, found.region[np.arange(len(some)), position[some]], np.nan)
            parts.append(pd.DataFrame(found.places(), some)[["lon", "lat", "region_km2"]].assign(in_region=inside))
        places = pd.concat(parts).sort_index().astype(float)
        truth, fitted = to_xyz(lon, lat), self._fit.reference.samples
        places.insert(0, "error_km", distance_km(to_xyz(places.lon, places.lat), truth))
        places.insert(0, "distance_km", nearest_km(truth, to_xyz(fitted.lon, fitted.lat)))
        return places


def _counted(about: pd.DataFrame, verdicts: np.ndarray, counts: np.ndarray | bool) -> pd.DataFrame:
    """How each sample's claims fared. `verdicts` and `counts` are over (sample, claim)."""
    kinds = {"claims": verdicts >= 0, "rejected": verdicts == REJECTED, "assessed": verdicts != NOT_ASSESSED}
    return about.assign(**{name: (mask & counts).sum(axis=1) for name, mask in kinds.items()})
