"""From evidence to a p-value, by its rank among held-out reference samples at their true places."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Protocol, Self

import numpy as np

from timbercube.cube.ragged import groups
from timbercube.inference.origin.constants import (
    ENOUGH_SITES,
    MIN_SITES,
    MOST_FILLED,
    MOST_PER_SITE,
    OUTSIDE_CAUTION,
    TAIL_SHARE,
)
from timbercube.inference.origin.fit.evidence import Evidence
from timbercube.inference.origin.fit.model import BY_SLAB, GenusModel, HeldOut
from timbercube.inference.origin.fit.positions import OUTSIDE, POSITIONS, ranked_among


class Scale(Protocol):
    """Turns a statistic, which rises with the fit, into a p-value. One below `least` is extrapolated."""

    @property
    def least(self) -> float: ...

    def p_value(self, statistic: np.ndarray) -> np.ndarray: ...

    def threshold(self, alpha: float) -> float:
        """The statistic whose p-value is `alpha`."""


@dataclass(frozen=True)
class ChiSquared:
    """The published test. Its statistic is minus half the sum of squared residuals."""

    analytes: int
    least: float = 0

    def p_value(self, statistic: np.ndarray) -> np.ndarray:
        from scipy.special import chdtrc

        return chdtrc(self.analytes, np.maximum(-2 * statistic.astype(np.float64), 0))

    def threshold(self, alpha: float) -> float:
        from scipy.special import chdtri

        return -chdtri(self.analytes, alpha) / 2


@dataclass(frozen=True)
class Ranks:
    """Held-out scores in rising order, with their p-values. Interpolating between them only raises a p-value."""

    scores: np.ndarray
    p_values: np.ndarray
    slope: float

    @classmethod
    def of(cls, scores: np.ndarray, site: np.ndarray) -> Self:
        """Each site weighs the same, and its samples count as many as they prove to be independent."""
        order = np.argsort(scores, kind="stable")
        scores = scores[order].astype(np.float64)
        _, site, counts = np.unique(site[order], return_inverse=True, return_counts=True)
        correlation = _within_site_correlation(site, counts)
        independent = len(counts) / (correlation + (1 - correlation) * np.mean(1 / counts))
        independent = min(independent, MOST_PER_SITE * len(counts))
        share = np.cumsum(1 / counts[site]) / len(counts)
        share[0] = 0
        tail = max(2, int(len(scores) * TAIL_SHARE))
        shortfall = scores[min(tail, len(scores) - 1)] - scores[:tail].mean()
        return cls(scores, np.minimum((1 + independent * share) / (1 + independent), 1), 1 / max(shortfall, 1))

    @property
    def least(self) -> float:
        return self.p_values[0]

    def p_value(self, statistic: np.ndarray) -> np.ndarray:
        below = np.minimum(statistic - self.scores[0], 0)
        return np.interp(statistic, self.scores, self.p_values) * np.exp(self.slope * below)

    def threshold(self, alpha: float) -> float:
        below = min(np.log(alpha / self.p_values[0]), 0)
        return float(np.interp(alpha, self.p_values, self.scores) + below / self.slope)


@dataclass(frozen=True)
class WorstSide:
    """The scale of ground outside the reference: the highest p-value that any side gives, times `OUTSIDE_CAUTION`.

    The samples of one side share the map's errors there, so each side is one trial of what new ground may be like.
    """

    sides: list[Ranks]

    @property
    def least(self) -> float:
        return OUTSIDE_CAUTION * max(side.least for side in self.sides)

    def p_value(self, statistic: np.ndarray) -> np.ndarray:
        return np.minimum(OUTSIDE_CAUTION * np.max([side.p_value(statistic) for side in self.sides], axis=0), 1)

    def threshold(self, alpha: float) -> float:
        return min(side.threshold(alpha / OUTSIDE_CAUTION) for side in self.sides)


@lru_cache(256)
def _normal_ranks(count: int) -> np.ndarray:
    # SciPy's would cost a small run more in import time than all its arithmetic.
    return np.array(list(map(NormalDist().inv_cdf, (np.arange(count) + 0.5) / count)))


def _within_site_correlation(site: np.ndarray, counts: np.ndarray) -> float:
    """Of the normal ranks of scores that are in rising order."""
    if counts.max() == 1:
        return 1
    ranks = _normal_ranks(len(site))
    products = np.bincount(site, ranks) ** 2 - np.bincount(site, ranks**2)
    shared = counts > 1
    return float(np.clip(np.mean(products[shared] / (counts * (counts - 1))[shared]) / ranks.var(), 0, 1))


def calibratable(held_out: HeldOut, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The analytes among `columns` that enough sites have together, and the held-out rows to score them on."""

    def sites(rows: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(held_out.site[rows])))

    def rows_with(columns: np.ndarray) -> np.ndarray:
        lacking = (~held_out.measured[:, columns]).sum(axis=1)
        # Rows with drawn values stand in only where complete rows are few.
        allowed = 0 if (lacking > 0).mean() <= MOST_FILLED else MOST_FILLED * len(columns)
        return np.flatnonzero(lacking <= allowed)

    enough = np.clip(sites(np.arange(len(held_out.site))) // 3, MIN_SITES, ENOUGH_SITES)
    while sites(rows := rows_with(columns)) < enough and len(columns) > 1:
        columns = np.delete(columns, held_out.measured[:, columns].sum(axis=0).argmin())
    return (columns, rows) if sites(rows) >= MIN_SITES // 2 else (columns[:0], rows[:0])


def fold_evidence(model: GenusModel, columns: np.ndarray) -> dict[int, Evidence]:
    """The evidence on the analytes `columns` as each fold's fit gives it."""
    folds = np.unique(model.held_out.fold).tolist()
    return {fold: Evidence(model.fold(fold), model.anchors.weight, columns, float(model.sharpness)) for fold in folds}


def held_out_scores(model: GenusModel, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The evidence that held-out samples get at their true places, each from the fold that left it out."""
    return scores_of(model.held_out, fold_evidence(model, columns), rows, model.held_out.values[rows][:, columns])


def scores_of(held_out: HeldOut, by_fold: dict[int, Evidence], rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Like `held_out_scores`, with `values` standing in for those of the `rows`."""
    scores = np.empty(len(rows), np.float32)
    for fold in np.unique(held_out.fold[rows]):
        mine, evidence = held_out.fold[rows] == fold, by_fold[fold]
        at_truth = evidence.likelihood.paired(values[mine], held_out.truth[rows[mine]])
        scores[mine] = at_truth - evidence.baseline(values[mine]).level
    return scores


def ranks_by_position(model: GenusModel, scores: np.ndarray, rows: np.ndarray) -> list[Scale]:
    """A scale for each of the `POSITIONS`, from the scores of some held-out `rows`."""
    site, distance_km = model.held_out.site[rows], model.held_out.distance_km[rows]
    position, reach_km = model.ranking.of_held_out[rows], float(model.ranking.reach_km)
    among = [ranked_among(each, position, distance_km, site, reach_km) for each in POSITIONS]
    slabs = np.flatnonzero((model.held_out.kind[rows] == BY_SLAB) & (position == OUTSIDE) & (distance_km <= reach_km))
    sides = (slabs[each] for each in groups(model.held_out.fold[rows[slabs]]))
    among += [side for side in sides if len(np.unique(site[side])) >= MIN_SITES]
    near, between, *outside = (Ranks.of(scores[some], site[some]) for some in among)
    return [near, between, WorstSide(outside)]


def p_values(by_position: list[Scale], statistic: np.ndarray, position: np.ndarray) -> np.ndarray:
    """`position` belongs to the last axis of `statistic`."""
    found = np.empty(statistic.shape)
    for index, scale in enumerate(by_position):
        found[..., position == index] = scale.p_value(statistic[..., position == index])
    return found
