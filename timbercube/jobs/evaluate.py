"""Cross-validate the origin test on a reference table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from timbercube.cube.grid import Bounds
from timbercube.errors import InputError
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import PlotInput, TableInput, gather_plots
from timbercube.jobs.study import Study
from timbercube.locations import Location
from timbercube.reports import figures_evaluation, figures_maps
from timbercube.runs.study_folder import Results, deliver
from timbercube.training.origin.evaluation.rounds import CrossValidation
from timbercube.training.origin.evaluation.tables import Evaluation
from timbercube.training.origin.evaluation.trials import predict
from timbercube.training.origin.reference import GenusReference
from timbercube.training.origin.settings import METHODS, Settings
from timbercube.training.origin.simulated_files import LAB

PROTOCOLS = ("sites", "published")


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
    out : a new folder for the tables, figures and report. Without it, nothing is written.
    method : "calibrated" or "published". By default, both.
    protocol : "sites" holds out whole sites. "published" holds out samples, and cuts claims to the mapped ground.
    regions : provinces to test claims of.
    alpha : the level at which claims are rejected.
    seed : deals the folds and draws the false claims.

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
        table, links, fitting = study.read()
        folds = CrossValidation(table, links, fitting, Gazetteer(provinces), protocol == "published", seed)
        found = folds.run(methods, alpha)
        genera = {genus: _described(folds.whole[genus].reference) for genus in found.location.genus}
        about = {"genera": genera, "notes": list(dict.fromkeys(folds.notes))}
        simulated = any(lab.lower() == LAB for lab in table.rows["lab"].unique().to_pylist())
        return Results(found._asdict(), _figures(found, folds, alpha), "evaluation.html", about, simulated)

    return Evaluation(**deliver(work, out, "evaluate", Evaluation._fields, identity, overwrite))


def _described(genus: GenusReference) -> dict[str, Any]:
    return {"samples": len(genus.rows), "sites": genus.sites, "analytes": genus.analytes, "dropped": genus.dropped}


def _figures(found: Evaluation, folds: CrossValidation, alpha: float) -> Iterator[tuple[str, str, Any]]:
    yield "location", "", partial(figures_evaluation.location, found.location)
    for genus in found.location.genus.unique():
        tables = found.claims, found.countries, found.false_alarms
        claims, countries, alarms = (table[table.genus == genus] for table in tables)
        yield "claims", genus, partial(figures_evaluation.claims, genus, claims, alpha)
        if countries.declared.nunique() > 1:
            yield "countries", genus, partial(figures_evaluation.countries, genus, countries)
        if len(alarms):
            yield "false-alarms", genus, partial(figures_evaluation.false_alarms, genus, alarms, alpha)
        grid, fit = folds.grid, folds.whole[genus]
        yield "examples", genus, partial(figures_maps.determinations, genus, grid, folds.examples[genus])
        cells, sampled = predict(fit, np.flatnonzero(fit.prior)), fit.reference.samples
        layer = grid.paint(cells.id, cells.surface.uncertainty)
        yield "uncertainty", genus, partial(figures_maps.uncertainty, genus, grid, layer, sampled.lon, sampled.lat)
