"""Rank the reference sites and trees that their neighbours contradict, as the folds that held them out see them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr
from scipy.stats import median_abs_deviation

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import distance_km, gaps_km, to_xyz
from timbercube.cube.summary import Suspect
from timbercube.inference.origin.fit.calibration import fold_evidence
from timbercube.inference.origin.fit.model import GenusModel, Reference
from timbercube.training.origin.departures import Departures
from timbercube.training.origin.folds import site_centres

MOST_LISTED = 10
# A suspect is clear if a clean reference of this size would hold one so odd no more often than this.
BY_CHANCE = 0.1
# About how much of a tree's departure from the map the other trees of its site share.
_SHARED_IN_A_SITE = 0.3
# Honest departures have heavy tails, like a Student t's: a tree's more so than a site's median.
_SITE_DOF, _TREE_DOF = 100, 30
# A site is lone if its nearest neighbour is this many times as far as nine sites in ten have theirs.
_LONE_GAPS = 2.5
# Two trees cannot say which of them is wrong.
_FEWEST_TO_OUTVOTE = 3
# Few values can look very alike by chance, so their spread is taken as at least this share of the expected one.
_LEAST_SPREAD = 0.8


def rank_suspects(model: GenusModel, grid: Grid, analytes: Sequence[str], rows: pd.DataFrame) -> list[Suspect]:
    """The oddest sites and then the oddest trees, each worst first. `rows` name the model's reference samples."""
    found = Departures.of(model)
    if not len(found.held):
        return []
    site = model.held_out.site[found.held]
    residuals, observed, expected = (
        pd.DataFrame(values, found.sample, list(analytes))
        for values in (found.residual, found.observed, found.expected)
    )

    def suspect(kind: Literal["site", "tree"], odd: _Odd, samples: np.ndarray) -> Suspect:
        row = rows.iloc[samples[0]]
        return Suspect(
            kind=kind,
            name=row.sample_id if kind == "tree" else row.site or f"at {row.sample_id}",
            sample=int(samples[0]),
            place=f"{row.file} row {row.row}",
            analyte=odd.analyte,
            observed=float(observed.loc[samples, odd.analyte].median()),
            expected=float(expected.loc[samples, odd.analyte].median()),
            fits_at_km=odd.fits_at_km,
            clear=odd.chance < BY_CHANCE,
            alone_km=odd.alone_km,
        )

    sites = _odd_sites(residuals, site, _better_places(model, grid, found.held), _lone_sites(model.reference))
    suspects = [suspect("site", odd, found.sample[site == odd.index]) for odd in sites]
    suspects += [suspect("tree", odd, np.array([odd.index])) for odd in _odd_trees(residuals, site)]
    return [each for each in suspects if np.isfinite(each.expected)]


@dataclass(frozen=True)
class _Odd:
    """A site or a sample, its oddest analyte, and how many as odd a clean reference would hold by chance."""

    index: int
    analyte: str
    chance: float
    fits_at_km: float | None = None
    alone_km: float | None = None


def _odd_sites(
    residuals: pd.DataFrame, site: np.ndarray, moved: pd.DataFrame, lone: dict[int, float]
) -> Iterator[_Odd]:
    by_site = _in_spreads(residuals.groupby(site).median() / _spread_of_a_site(residuals.groupby(site).count()))
    on_a_value, on_its_place = _chance(by_site, _SITE_DOF) * len(by_site), moved.chance * len(by_site)
    least = np.fmin(on_a_value, on_its_place)
    least = least.mask(least.index.isin(lone), least.clip(upper=BY_CHANCE / 2))
    for index, chance in least.nsmallest(MOST_LISTED).items():
        fits_elsewhere = on_its_place[index] < max(BY_CHANCE, on_a_value[index])
        analyte = by_site.loc[index].abs().fillna(-1).idxmax()
        yield _Odd(index, analyte, chance, float(moved.away_km[index]) if fits_elsewhere else None, lone.get(index))


def _odd_trees(residuals: pd.DataFrame, site: np.ndarray) -> Iterator[_Odd]:
    """A tree is odd if both the map and the rest of its site contradict it. A lone tree is ranked as a site."""
    count, median = residuals.groupby(site).transform("count"), residuals.groupby(site).transform("median")
    among_its_own = (residuals - median.where(count >= _FEWEST_TO_OUTVOTE, 0)).abs() / _spread(residuals)
    by_tree = _in_spreads(residuals).abs().clip(upper=among_its_own)[(count > 1).any(axis=1)]
    for sample, chance in (_chance(by_tree, _TREE_DOF) * len(by_tree)).nsmallest(MOST_LISTED).items():
        yield _Odd(sample, by_tree.loc[sample].fillna(-1).idxmax(), chance)


def _lone_sites(reference: Reference) -> dict[int, float]:
    """The sites that stand far from all others, and how far. The map says so little there that any wood fits it."""
    gap_km = gaps_km(site_centres(to_xyz(reference.lon, reference.lat), reference.site))
    return {int(site): float(gap_km[site]) for site in np.flatnonzero(gap_km > _LONE_GAPS * np.quantile(gap_km, 0.9))}


def _spread_of_a_site(trees: Any) -> Any:
    """The spread of a site's average departure, as a share of one tree's."""
    return np.sqrt(_SHARED_IN_A_SITE + (1 - _SHARED_IN_A_SITE) / trees)


def _spread(values: pd.DataFrame) -> np.ndarray:
    return np.fmax(1.4826 * (values - values.median()).abs().median().to_numpy(), _LEAST_SPREAD)


def _in_spreads(values: pd.DataFrame) -> pd.DataFrame:
    return (values - values.median()) / _spread(values)


def _chance(departures: pd.DataFrame, dof: int) -> pd.Series:
    """For each row, about how likely so large a departure is in any of its analytes."""
    return (2 * stdtr(dof, -departures.abs().max(axis=1)) * departures.count(axis=1)).fillna(1)


def _better_places(model: GenusModel, grid: Grid, held: np.ndarray) -> pd.DataFrame:
    """For each site, how far away its trees fit best, and about how likely it is to fit so much better there."""
    held_out, reference, found = model.held_out, model.reference, {}
    by_fold = fold_evidence(model, np.arange(held_out.values.shape[1]))
    anchors = to_xyz(*grid.centres(model.anchors.cell))
    for site, rows in pd.Series(held).groupby(held_out.site[held]):
        evidence, values = by_fold[held_out.fold[rows.iloc[0]]], held_out.values[rows]
        gain = evidence.anchors(values).mean(axis=0) - evidence.likelihood.paired(values, held_out.truth[rows]).mean()
        sample = held_out.row[rows.iloc[0]]
        away_km = distance_km(anchors[gain.argmax()], to_xyz(reference.lon[sample], reference.lat[sample]))
        # The root of a gain in log likelihood is roughly normal.
        found[site] = np.sqrt(max(gain.max(), 0)) / _spread_of_a_site(len(rows)), away_km
    sites = pd.DataFrame.from_dict(found, orient="index", columns=["gain", "away_km"])
    spread = max(median_abs_deviation(sites.gain, scale="normal"), _LEAST_SPREAD / 2)
    return sites.assign(chance=ndtr((sites.gain.median() - sites.gain) / spread))
