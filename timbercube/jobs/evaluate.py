"""Cross-validate the origin test on a reference table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from timbercube.cube.grid import Bounds
from timbercube.cube.sphere import to_xyz
from timbercube.errors import InputError
from timbercube.execution.workers import progress
from timbercube.inference.origin.constants import MIN_SITES
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_plots
from timbercube.jobs.study import Study
from timbercube.locations import Location
from timbercube.reports import figures_evaluation, figures_maps
from timbercube.runs.study_folder import Results, deliver
from timbercube.training.origin.cross_validation import FOLDS, balanced_folds, shared_sites
from timbercube.training.origin.evaluation import tables
from timbercube.training.origin.evaluation.claims import Declarations
from timbercube.training.origin.evaluation.trials import Outcomes, Trial, analyte_sets, predict
from timbercube.training.origin.fitting import FittedGenus, fit_genera, grid_for
from timbercube.training.origin.reference import split_genera
from timbercube.training.origin.settings import METHODS, Settings
from timbercube.training.origin.simulated_files import LAB

PROTOCOLS = ("sites", "published")
EXAMPLES = 4
LEAST_SITES = -(-MIN_SITES * FOLDS // (FOLDS - 1))


class Evaluation(NamedTuple):
    """The tables that `evaluate` writes as CSV."""

    location: pd.DataFrame
    claims: pd.DataFrame
    countries: pd.DataFrame
    false_alarms: pd.DataFrame
    held_out: pd.DataFrame


def evaluate(
    reference: TableInput,
    out: Location | None = None,
    *,
    method: str | None = None,
    protocol: str = "sites",
    regions: PlotInput | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    resolution: float = 0.2,
    bounds: Bounds | None = None,
    reach_km: float = 300,
    ranges: Mapping[str, PlotInput] | None = None,
    analytes: Sequence[str] = (),
    covariates: Sequence[Location] = (),
    bridge: TableInput | None = None,
    columns: "ColumnsInput | None" = None,
    overwrite: bool = False,
) -> Evaluation:
    """Hold out a quarter of the sites at a time, and screen and locate their samples by one method or both.

    Parameters
    ----------
    out
        A new folder for the tables, figures and report. Without it, nothing is written.
    method
        "calibrated" or "published". By default, both.
    protocol
        "sites" holds out whole sites. "published" holds out single samples, and cuts claims to the mapped ground.
    regions
        Provinces to test claims of.
    alpha
        The level at which claims are rejected.
    seed
        Deals the folds and draws the false claims.

    The others are those of `build`.

    Returns
    -------
    The tables, as DataFrames.

    Examples
    --------
    >>> found = timbercube.evaluate("demo/reference.csv", method="calibrated", resolution=1)
    >>> plots = found.claims.query("claim == 'plot' and country == 'all'")
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"The protocol is {protocol!r}. Choose {' or '.join(PROTOCOLS)}.")
    if not 0 < alpha < 1:
        raise InputError(f"Alpha is {alpha}. Give a share between 0 and 1, such as 0.05.")
    methods = [method] if method else list(METHODS)
    settings = Settings(methods[0], resolution, bounds, reach_km, analytes)
    study, provinces = Study.gather(reference, settings, ranges, covariates, bridge, columns), gather_plots(regions)
    options = settings.record | {"method": methods, "protocol": protocol, "alpha": alpha, "seed": seed}
    identity = {"options": options, "inputs": study.inputs | {"regions": provinces.record}}

    def work() -> Results:
        return _CrossValidation(study, provinces, protocol == "published", alpha, seed).run(methods)

    return Evaluation(**deliver(work, out, "evaluate", Evaluation._fields, identity, overwrite))


class _CrossValidation:
    def __init__(self, study: Study, provinces: Gathered, as_published: bool, alpha: float, seed: int) -> None:
        self.table, self.bridge, self.settings = study.read()
        self.as_published, self.alpha, gazetteer = as_published, alpha, Gazetteer(provinces)
        genera, self.notes = split_genera(self.table, self.bridge)
        if (most := max(genus.sites for genus in genera)) < LEAST_SITES:
            raise InputError(
                f"{genera[0].rows.file.iloc[0]}: no genus has more than {most} sites, and {LEAST_SITES} are needed "
                "to hold a quarter out. Sample more sites."
            )
        self.grid, rng = grid_for(genera, self.settings), np.random.default_rng(seed)
        self.whole = {fit.reference.genus: fit for fit in fit_genera(genera, self.grid, self.settings, self.notes)}
        self.fold = self._deal(rng)
        self.declarations = {
            genus: Declarations(fit, self.grid, gazetteer, self.settings.ranges.get(genus), as_published, rng)
            for genus, fit in self.whole.items()
        }
        self.examples: dict[str, dict[str, list[figures_maps.Determination]]] = defaultdict(dict)

    def run(self, methods: list[str]) -> Results:
        rounds = list(product(methods, range(FOLDS)))
        found = [each for method, fold in progress(rounds, "Folds") for each in self._round(method, fold)]
        if not found:
            raise InputError(" ".join(["No held-out sample could be tested.", *self.notes[-3:]]))
        found.sort(key=lambda each: (each[0]["genus"], list(figures_evaluation.ANALYTES).index(each[0]["analytes"])))
        samples, claims, countries = (
            pd.concat([getattr(outcomes, name).assign(**keys) for keys, outcomes in found], ignore_index=True)
            for name in ("samples", "claims", "countries")
        )
        first = [*tables.KEYS, "sample_id", "fold"]
        evaluation = Evaluation(
            tables.location_table(samples),
            tables.claims_table(claims),
            tables.country_table(countries),
            tables.false_alarm_table(samples, self.alpha),
            samples[[*first, *samples.columns.drop(first)]],
        )
        references = [self.whole[genus].reference for genus in samples.genus.unique()]
        genera = {
            each.genus: {
                "samples": len(each.rows),
                "sites": each.sites,
                "analytes": each.analytes,
                "dropped": each.dropped,
            }
            for each in references
        }
        about = {"genera": genera, "notes": list(dict.fromkeys(self.notes))}
        simulated = any(lab.lower() == LAB for lab in self.table.rows["lab"].unique().to_pylist())
        return Results(evaluation._asdict(), self._figures(evaluation), "evaluation.html", about, simulated)

    def _deal(self, rng: np.random.Generator) -> np.ndarray:
        """Each table row's fold, or -1."""
        references = [fit.reference for fit in self.whole.values()]
        rows = pd.concat([each.rows.assign(site=each.samples.site) for each in references])
        genus, fold = pd.factorize(rows.genus)[0], np.full(len(self.table.rows), -1)
        sites = shared_sites(to_xyz(rows.lon.to_numpy(), rows.lat.to_numpy()), genus, rows.site.to_numpy())
        fold[rows.index] = balanced_folds(np.arange(len(rows)) if self.as_published else sites, genus, rng)
        return fold

    def _round(self, method: str, fold: int) -> Iterator[tuple[dict[str, Any], Outcomes]]:
        fits = self._fit_without(fold, method)
        for genus, whole in self.whole.items():
            reference = whole.reference
            rows = np.flatnonzero(self.fold[reference.rows.index] == fold)
            if genus not in fits:
                self.notes.append(f"{genus} has too few sites to be fitted without fold {fold + 1}, which is skipped.")
                continue
            trial = Trial(fits[genus], reference, self.declarations[genus], self.grid, self.alpha, self.as_published)
            for name, analytes in analyte_sets(reference.analytes).items():
                if outcomes := trial.run(rows, analytes):
                    yield {"genus": genus, "analytes": name, "method": method, "fold": fold + 1}, outcomes
            if method not in self.examples[genus]:
                # Drawn blind, so that the examples flatter neither method.
                sites = np.unique(reference.samples.site[rows], return_index=True)[1]
                chosen = np.random.default_rng(0).permutation(rows[sites])[:EXAMPLES]
                if maps := trial.determinations(chosen):
                    self.examples[genus][method] = maps

    def _fit_without(self, fold: int, method: str) -> dict[str, FittedGenus]:
        """What `build` would fit if the table lacked the fold."""
        kept = (self.fold >= 0) & (self.fold != fold)
        covariates = () if method == "published" else self.settings.covariates
        settings = replace(self.settings, method=method, covariates=covariates)
        try:
            genera = split_genera(self.table, self.bridge, only=kept)[0]
            return {fit.reference.genus: fit for fit in fit_genera(genera, self.grid, settings, [])}
        except InputError:
            return {}

    def _figures(self, evaluation: Evaluation) -> Iterator[tuple[str, str, Any]]:
        yield "location", "", partial(figures_evaluation.location, evaluation.location)
        for genus in evaluation.location.genus.unique():
            claims, countries, alarms = (table[table.genus == genus] for table in evaluation[1:4])
            yield "claims", genus, partial(figures_evaluation.claims, genus, claims, self.alpha)
            if countries.declared.nunique() > 1:
                yield "countries", genus, partial(figures_evaluation.countries, genus, countries)
            if len(alarms):
                yield "false-alarms", genus, partial(figures_evaluation.false_alarms, genus, alarms, self.alpha)
            yield "examples", genus, partial(figures_maps.determinations, genus, self.grid, self.examples[genus])
            fit = self.whole[genus]
            cells, sampled = predict(fit, np.flatnonzero(fit.prior)), fit.reference.samples
            layer = self.grid.paint(cells.id, cells.surface.uncertainty)
            yield (
                "uncertainty",
                genus,
                partial(figures_maps.uncertainty, genus, self.grid, layer, sampled.lon, sampled.lat),
            )
