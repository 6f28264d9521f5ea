"""Claims that a model's held-out samples make, tested on the fold that left them out."""

from dataclasses import dataclass

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.cube.ragged import Ragged
from timbercube.cube.sphere import nearest_km, to_xyz
from timbercube.inference.origin.decision import decide
from timbercube.inference.origin.fit.likelihood import Surface
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.model import BY_SITE
from timbercube.inference.origin.fit.panel import Cells, Panels
from timbercube.inference.origin.lab_values.usable import leave_out_odd
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED

ALPHA = 0.05
FALSE_CLAIMS = 16
MOST_ROWS_A_FOLD = 400


@dataclass(frozen=True)
class FoldVerdicts:
    """Each sample's verdict on its `true` place, and over (sample, claim) on `false` ones where `is_false` says so."""

    true: np.ndarray
    false: np.ndarray
    is_false: np.ndarray


class FoldClaims:
    """One fold's held-out samples. Each claims its own place, and those of reference samples drawn from all sites.

    `rows` index the model's held-out samples, and `values` are theirs in the lab's units.
    """

    def __init__(self, panels: Panels, fold: int, grid: Grid, reach_km: float) -> None:
        model, rng = panels.model, np.random.default_rng(fold)
        held_out, reference = model.held_out, model.reference
        # A true claim must not be ranked among its own site's scores. A false one is ranked as the cube will rank it.
        self.panels, self._for_true = (panels.of_fold(fold, among_other_sites=each) for each in (False, True))
        in_fold = np.flatnonzero(held_out.fold == fold)
        chosen = np.sort(rng.permutation(len(in_fold))[:MOST_ROWS_A_FOLD])
        self.rows = in_fold[chosen]
        # A fold keeps no transform of its own, so values go back through the one that `decide` takes them forward by.
        values = model.transform.inverse(held_out.values[self.rows])
        self.values = np.where(held_out.measured[self.rows], values, np.nan).astype(np.float32)

        # A fold knows the places of its own samples and of the anchors. The nearest anchor stands for any other.
        xyz, anchor_xyz = to_xyz(reference.lon, reference.lat), to_xyz(*grid.centres(model.anchors.cell))
        place = len(in_fold) + (xyz @ anchor_xyz.T).argmax(axis=1)
        place[held_out.row[in_fold]] = np.arange(len(in_fold))
        surfaces = held_out.truth[in_fold], self.panels.model.fit.anchors
        surface = Surface(*map(np.concatenate, zip(*(vars(each).values() for each in surfaces), strict=True)))
        from_fitted = nearest_km(anchor_xyz, np.delete(xyz, held_out.row[in_fold], axis=0))
        distance_km = np.append(held_out.distance_km[in_fold], from_fitted)
        each = np.arange(len(surface))
        position = np.append(model.ranking.of_held_out[in_fold], model.ranking.hull.position(anchor_xyz, from_fitted))
        cells = Cells(each, surface, position, np.zeros(len(each), np.float32))

        others = rng.integers(len(xyz), size=(len(chosen), FALSE_CLAIMS))
        self._is_false = reference.site[others] != held_out.site[self.rows, None]
        one_cell_each, testable = Ragged.in_turn(np.ones(len(each), int)), distance_km <= reach_km

        def claims(places: np.ndarray) -> Claims:
            plots = Ragged.from_counts(np.full(len(places), places.shape[1]), places.ravel())
            return Claims(np.arange(len(places)), plots, one_cell_each, testable, cells)

        self._true, self._false = claims(chosen[:, None]), claims(place[others])

    def test(self, analytes: np.ndarray | None = None) -> FoldVerdicts:
        """As `screen` would, if only the `analytes` that a mask gives had been measured."""
        measured = Measurements.plain(self.values if analytes is None else np.where(analytes, self.values, np.nan))
        leave_out_odd(measured, self.panels.model)

        def verdicts(panels: Panels, claims: Claims) -> np.ndarray:
            found = decide(panels, measured, claims, ALPHA).plot_verdict
            # A claim that could never have been rejected must not count as a pass either.
            return np.where(claims.testable_checks(), found, NOT_ASSESSED).reshape(len(measured), -1)

        return FoldVerdicts(
            verdicts(self._for_true, self._true)[:, 0], verdicts(self.panels, self._false), self._is_false
        )


def site_folds(panels: Panels, grid: Grid, reach_km: float) -> list[FoldClaims]:
    """The folds that hold out single sites, as opposed to whole blocks of the map."""
    folds = np.unique(panels.model.held_out.fold[panels.model.held_out.kind == BY_SITE])
    return [FoldClaims(panels, fold, grid, reach_km) for fold in folds.tolist()]
