"""Deal a reference into folds, and test each fold's samples on a fit of the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from timbercube.cube.sphere import to_xyz
from timbercube.errors import InputError
from timbercube.execution.workers import progress
from timbercube.inference.origin.constants import MIN_SITES
from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inputs.analytes import kind
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.lab.table import LabTable
from timbercube.reports.figures_maps import Determination
from timbercube.training.origin.cross_validation import ROUNDS, balanced_folds, shared_sites
from timbercube.training.origin.evaluation.claims import Declarations
from timbercube.training.origin.evaluation.tables import Evaluation, evaluation_tables
from timbercube.training.origin.evaluation.trials import Trial
from timbercube.training.origin.fitting import FittedGenus, fit_genera, grid_for
from timbercube.training.origin.reference import split_genera
from timbercube.training.origin.settings import Settings

EXAMPLES = 4
LEAST_SITES = -(-MIN_SITES * ROUNDS // (ROUNDS - 1))


class CrossValidation:
    """`whole` has each genus's fit on all its samples. `run` adds to `notes`, and fills `examples` by genus and method.

    `as_published` holds out single samples in place of sites, and cuts claims to the mapped ground.
    """

    def __init__(
        self, table: LabTable, bridge: Bridge, settings: Settings, gazetteer: Gazetteer, as_published: bool, seed: int
    ) -> None:
        self._table, self._bridge, self._settings, self._as_published = table, bridge, settings, as_published
        genera, self.notes = split_genera(table, bridge)
        if (most := max(genus.sites for genus in genera)) < LEAST_SITES:
            raise InputError(
                f"{genera[0].rows.file.iloc[0]}: no genus has more than {most} sites, and {LEAST_SITES} are needed "
                "to hold a quarter out. Sample more sites."
            )
        self.grid, rng = grid_for(genera, settings), np.random.default_rng(seed)
        self.whole = {fit.reference.genus: fit for fit in fit_genera(genera, self.grid, settings, self.notes)}
        self.examples: dict[str, dict[str, list[Determination]]] = defaultdict(dict)
        self._fold = self._deal(rng)
        self._declarations = {
            genus: Declarations(fit, self.grid, gazetteer, settings.ranges.get(genus), as_published, rng)
            for genus, fit in self.whole.items()
        }

    def run(self, methods: Sequence[str], alpha: float) -> Evaluation:
        samples, claims = [], []
        for method, fold in progress(list(product(methods, range(ROUNDS))), "Folds"):
            fits = self._fit_without(fold, method)
            for genus, whole in self.whole.items():
                if genus not in fits:
                    self.notes.append(f"{genus} cannot be fitted without fold {fold + 1}, so that fold is skipped.")
                    continue
                reference = whole.reference
                rows = np.flatnonzero(self._fold[reference.rows.index] == fold)
                trial = Trial(fits[genus], reference, self._declarations[genus], alpha, self._as_published)
                for name, analytes in _analyte_sets(reference.analytes).items():
                    if found := trial.run(rows, analytes):
                        keys = {"genus": genus, "analytes": name, "method": method, "fold": fold + 1}
                        samples.append(found.samples.assign(**keys))
                        claims.append(found.claims.assign(**keys))
                if method not in self.examples[genus]:
                    # Drawn at random, each from another site, so that the examples flatter neither method.
                    one_a_site = rows[np.unique(reference.samples.site[rows], return_index=True)[1]]
                    if maps := trial.determinations(np.random.default_rng(0).permutation(one_a_site)[:EXAMPLES]):
                        self.examples[genus][method] = maps
        if not samples:
            raise InputError(" ".join(["No held-out sample could be tested.", *self.notes[-3:]]))
        return evaluation_tables(pd.concat(samples), pd.concat(claims), alpha)

    def _deal(self, rng: np.random.Generator) -> np.ndarray:
        """Each table row's fold, or -1 if it is in no genus's reference."""
        rows = pd.concat([fit.reference.rows.assign(site=fit.reference.samples.site) for fit in self.whole.values()])
        genus, fold = pd.factorize(rows.genus)[0], np.full(len(self._table.rows), -1)
        sites = shared_sites(to_xyz(rows.lon.to_numpy(), rows.lat.to_numpy()), genus, rows.site.to_numpy())
        fold[rows.index] = balanced_folds(np.arange(len(rows)) if self._as_published else sites, genus, rng)
        return fold

    def _fit_without(self, fold: int, method: str) -> dict[str, FittedGenus]:
        """What `build` would fit if the table lacked the fold."""
        covariates = () if method == "published" else self._settings.covariates
        settings = replace(self._settings, method=method, covariates=covariates)
        try:
            genera = split_genera(self._table, self._bridge, only=(self._fold >= 0) & (self._fold != fold))[0]
            return {fit.reference.genus: fit for fit in fit_genera(genera, self.grid, settings, [])}
        except InputError as error:
            self.notes.append(f"Without fold {fold + 1}: {error}")
            return {}


def _analyte_sets(analytes: list[str]) -> dict[str, list[str]]:
    """Isotopes alone and elements alone, where that differs from all analytes."""
    sets = {f"{each}s": [name for name in analytes if kind(name) == each] for each in ("isotope", "element")}
    return {name: chosen for name, chosen in sets.items() if 0 < len(chosen) < len(analytes)} | {"all": analytes}
