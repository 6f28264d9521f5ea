"""Fit one genus: the full fit, and the folds that calibrate and measure it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import compact_order, nearest_km, spread_out, to_xyz
from timbercube.inference.origin.constants import ANCHORS, BLOCK_SHARE_OF_SPAN, FAR_PRIOR
from timbercube.inference.origin.fit import calibration
from timbercube.inference.origin.fit.model import (
    BY_SLAB,
    Anchors,
    Fit,
    GenusModel,
    HeldOut,
    Ranking,
    Reference,
    flatten,
    unflatten,
)
from timbercube.training.origin.folds import calibration_folds, span_km
from timbercube.training.origin.isoscape import Isoscape, Runner, TrainingSet, one_by_one
from timbercube.training.origin.kernels import Places
from timbercube.training.origin.residuals import complete

ZONES = 48
SHARPNESSES = (1.0, 0.85, 0.7, 0.55)


def tapered(distance_km: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """The calibrated prior's density: 1 among the samples at `xyz`, falling to `FAR_PRIOR` beyond half a block."""
    nearness = np.exp(-((2 * distance_km / (span_km(xyz) * BLOCK_SHARE_OF_SPAN)) ** 2) / 2)
    return FAR_PRIOR + (1 - FAR_PRIOR) * nearness


def choose_anchors(grid: Grid, prior: np.ndarray, distance_km: np.ndarray) -> Anchors:
    """One cell from the middle of each of about `ANCHORS` compact patches, carrying its patch's prior and area."""
    cells = np.flatnonzero(prior)
    xyz, size = to_xyz(*grid.centres(cells)), -(-len(cells) // ANCHORS)
    order = compact_order(xyz, size)
    cells, xyz, starts = cells[order], xyz[order], np.arange(0, len(cells), size)
    patch = np.arange(len(cells)) // size
    middle = np.add.reduceat(xyz, starts) / np.bincount(patch)[:, None]
    chosen = cells[np.lexsort([np.linalg.norm(xyz - middle[patch], axis=1), patch])[starts]]
    weight, area = np.bincount(patch, prior[cells]), np.bincount(patch, grid.area_km2(cells))
    shares = (weight / weight.sum()).astype(np.float32), (area / area.sum()).astype(np.float32)
    return Anchors(chosen, *shares, distance_km[chosen])


def fit_genus(
    samples: TrainingSet,
    plausible: np.ndarray,
    anchors: Anchors,
    anchor_places: Places,
    published: bool,
    grid: Grid,
    reach_km: float,
    run: Runner = one_by_one,
) -> tuple[GenusModel, Isoscape]:
    """The model to store, and the isoscape that gives its rasters."""
    xyz = samples.places.xyz
    zones = _zones(xyz, 1 if published else ZONES)
    splits = calibration_folds(xyz, samples.site)
    tasks: list[Callable[[], Any]] = [partial(Isoscape, samples, published, zones)]
    tasks += [partial(_fold, samples, published, zones, anchor_places, i, *split) for i, split in enumerate(splits)]
    isoscape, *folds = run(tasks)
    if published:
        isoscape.refine(run)
    held_out = _joined([held for _, held in folds], np.concatenate)
    reference = Reference(samples.places.lon, samples.places.lat, samples.site, samples.values)
    model = GenusModel(
        transform=isoscape.transform,
        plausible=plausible,
        anchors=anchors,
        fit=isoscape.fit(anchor_places),
        sharpness=np.array(1.0),
        folds=_joined([fit for fit, _ in folds], np.stack),
        held_out=held_out,
        reference=reference,
        ranking=Ranking.of(reference, held_out, anchors, grid, reach_km),
    )
    return model if published else _tempered(model), isoscape


def _zones(xyz: np.ndarray, most: int) -> np.ndarray:
    places = np.unique(xyz, axis=0)
    return kmeans2(places, places[spread_out(places, most)], minit="matrix")[0]


def _fold(
    samples: TrainingSet,
    published: bool,
    zones: np.ndarray,
    anchors: Places,
    index: int,
    held: np.ndarray,
    kind: int,
) -> tuple[Fit, HeldOut]:
    training, test = samples[~held], samples[held]
    isoscape = Isoscape(training, published, zones)
    fit, truth = isoscape.fit(anchors), isoscape.surface(test.cells)
    values = isoscape.transform.forward(test.values if test.as_tested is None else test.as_tested)
    # A fold knows nothing of an analyte that it saw only once or twice.
    values[:, (~np.isnan(training.values)).sum(axis=0) < 3] = np.nan
    measured = ~np.isnan(values)
    residuals = _drawn((values - truth.mean) / truth.sd, fit.scatter[truth.zone], float(fit.dof), index)
    return fit, HeldOut(
        fold=np.full(len(values), index),
        kind=np.full(len(values), kind, np.int8),
        row=np.flatnonzero(held),
        site=test.site,
        distance_km=nearest_km(test.cells.xyz, training.places.xyz),
        values=np.where(measured, values, truth.mean + truth.sd * residuals).astype(np.float32),
        measured=measured,
        truth=truth,
    )


def _drawn(residuals: np.ndarray, scatter: np.ndarray, dof: float, seed: int) -> np.ndarray:
    """Fill gaps with draws from the t given the row's other residuals."""
    rng, missing = np.random.default_rng(seed), np.isnan(residuals)
    filled, conditional, squared = complete(residuals, scatter.astype(np.float64))
    root = np.linalg.cholesky(conditional + np.eye(missing.shape[1]) * ~missing[:, None])
    noise = (root @ rng.standard_normal((*missing.shape, 1)))[..., 0] * missing
    dof = min(dof, 1e6)
    return filled + noise * np.sqrt((dof + squared) / rng.chisquare(dof + (~missing).sum(axis=1)))[:, None]


def _joined(records: list[Any], join: Callable[[list[np.ndarray]], np.ndarray]) -> Any:
    arrays = [flatten(record) for record in records]
    return unflatten(type(records[0]), {name: join([each[name] for each in arrays]) for name in arrays[0]})


def _tempered(model: GenusModel) -> GenusModel:
    """Soften the likelihood by the power that gives true places the most held-out posterior."""
    columns, rows = calibration.calibratable(model.held_out, np.arange(model.held_out.values.shape[1]))
    if not len(columns):
        return model
    rows = rows[model.held_out.kind[rows] != BY_SLAB]
    candidates = [replace(model, sharpness=np.array(sharpness)) for sharpness in SHARPNESSES]
    return max(candidates, key=lambda candidate: calibration.held_out_scores(candidate, columns, rows).mean())
