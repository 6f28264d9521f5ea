"""From a lot's two tests to one p-value, by their ranks among groups of neighbouring held-out reference samples."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from timbercube.cube.ragged import Ragged, groups
from timbercube.cube.sphere import to_xyz
from timbercube.inference.origin.fit import calibration
from timbercube.inference.origin.fit.evidence import Evidence
from timbercube.inference.origin.fit.independence import LEAST_CORRELATION, effective_count, likeness_of
from timbercube.inference.origin.fit.panel import Panel, Panels
from timbercube.inference.origin.shipments.joint_fit import Densities, in_one_place
from timbercube.inference.origin.testing.simes import simes

# Groups of these sizes are calibrated, and a lot is placed between two of them by how many of its samples count.
GROUP_SIZES = (2, 4, 8)
# The joint test's share of the false alarms. The rest goes to the search for a single false sample.
JOINT_SHARE = 0.45
# The two tests often reject the same honest lot, so ranking usually lowers the p-value. A few hundred overlapping
# groups place a 5% tail only to within about this much, in natural logs, so this much of any fall is not taken.
MARGIN = 0.2
# The groups show joint p-values down to about here. Rarer honest lots are stands on odd soil, where all trees err
# together, so below this a joint p-value falls only as fast as one sample's would.
RAREST_SEEN = 0.01
# Samples whose p-values have a geometric mean above this fit too well for the joint test to reject them.
FITS_WELL = 0.35
# Enough groups to place a 5% tail in every band. It bounds the time that a large reference takes.
MOST_GROUPS_A_FOLD = 250
_TINY = 1e-300


def worth_a_joint_test(lots: Ragged, p_value: np.ndarray) -> np.ndarray:
    """Leaving out the rest saves most of the work on an honest batch, and can only raise a p-value."""
    return lots.sum(np.log(p_value[lots.values] + _TINY)) <= lots.counts * np.log(FITS_WELL)


@dataclass(frozen=True)
class LotTests:
    """For each lot: its joint `evidence`, the Simes p-value of its samples `alone`, and what sets their scale."""

    evidence: np.ndarray
    alone: np.ndarray
    count: np.ndarray
    independent: np.ndarray
    band: np.ndarray

    def take(self, lots: np.ndarray) -> "LotTests":
        return LotTests(*(array[lots] for array in vars(self).values()))


@dataclass(frozen=True)
class _GroupScale:
    """For groups of one size: `joint` ranks their joint evidence in each band, and `either` the worse of two tests."""

    log_independent: float
    joint: list[calibration.Scale]
    either: calibration.Ranks

    @property
    def margin(self) -> float:
        """What is left of `MARGIN`: a rank among few sites is already raised, by its least p-value."""
        return max(MARGIN - self.either.p_values[0] / 0.05, 0)


class LotScales:
    """The scales of one panel. Each size of group is calibrated when a lot first needs it."""

    def __init__(self, panels: Panels, panel: Panel) -> None:
        self._model, self._panel, self._likeness = panels.model, panel, likeness_of(panels)
        held_out, (rows, values) = self._model.held_out, panel.held_out
        counted = self._model.ranking.counted(held_out.distance_km[rows], held_out.site[rows])
        self._rows, self._values = rows[counted], values[counted]
        self._site, self._distance_km = held_out.site[self._rows], held_out.distance_km[self._rows]
        self._scale = lru_cache(len(GROUP_SIZES))(self._calibrate)

    def p_value(self, lots: LotTests) -> np.ndarray:
        """A lot is ranked between the two sizes of group that are nearest to it in how many of their samples count.

        It never counts as a larger group than it is. At one end, a lot that counts as one sample keeps its own p-value.
        """
        log_p, log_independent, log_count = np.log(lots.alone + _TINY), np.log(lots.independent), np.log(lots.count)
        smaller, below = 1, 0.0
        for size in GROUP_SIZES:
            mine = np.flatnonzero((log_independent > below) & (lots.count > smaller))
            scale = self._scale(size) if len(mine) else None
            if scale is None or scale.log_independent <= below:
                break
            by_independence = (log_independent[mine] - below) / (scale.log_independent - below)
            by_count = (log_count[mine] - np.log(smaller)) / np.log(size / smaller)
            statistic = _worse(scale.joint, lots.take(mine))
            ranked = np.log(scale.either.p_value(statistic) + _TINY)
            step = np.clip(statistic, ranked, ranked + scale.margin) - log_p[mine]
            log_p[mine] += np.minimum(np.minimum(by_independence, by_count), 1) * step
            smaller, below = size, scale.log_independent
        return np.exp(log_p)

    def _calibrate(self, size: int) -> _GroupScale | None:
        """None if the reference is too small to give groups of this size."""
        members = np.vstack(
            [np.zeros((0, size), int), *(each[:, :size] for each in self._neighbours if size <= len(each.T))]
        )
        site = self._site[members]
        if len(np.unique(site[:, 0])) < calibration.MIN_SITES:
            return None
        lots = Ragged.from_counts(np.full(len(members), size), members.ravel())
        independent = self._independent(members, site)
        tested = np.flatnonzero(worth_a_joint_test(lots, self._own_p_values))
        if len(tested) < 2:
            return None
        scores = self._joint_evidence(members[tested], independent[tested])
        evidence = np.full(len(members), scores.max())
        evidence[tested] = scores
        distance_km = self._distance_km[members].mean(axis=1)
        joint = calibration.ranks_by_band(self._model, evidence, site[:, 0], distance_km)
        alone, band = simes(lots, self._own_p_values), self._model.band(distance_km)
        statistic = _worse(joint, LotTests(evidence, alone, lots.counts, independent, band))
        either = calibration.Ranks.of(statistic, site[:, 0], float(self._model.ranking.most_per_site))
        return _GroupScale(float(np.log(independent).mean()), joint, either)

    def _independent(self, members: np.ndarray, site: np.ndarray) -> np.ndarray:
        size = members.shape[1]
        moved = self._moved(members).reshape(members.size, -1)
        lots = Ragged.from_counts(np.full(len(members), size), np.arange(members.size))
        of_one_site = ((site[:, :, None] == site[:, None]).sum(axis=(1, 2)) - size) / (size * (size - 1))
        least = LEAST_CORRELATION + of_one_site * (self._likeness.within_stand - LEAST_CORRELATION)
        correlation = self._likeness.correlation(moved, lots, self._panel.columns)
        return effective_count(lots.counts, np.maximum(correlation, least))

    def _joint_evidence(self, members: np.ndarray, independent: np.ndarray) -> np.ndarray:
        """Each group's joint evidence for its true places: as it stands or gathered in one plot, whichever is lower.

        Neighbours as they stand have real errors, and gathered they lack the spread that makes a claim easy to believe.
        """
        held_out, size = self._model.held_out, members.shape[1]
        found, fold = np.full(len(members), np.inf), held_out.fold[self._rows[members[:, 0]]]
        for index in np.unique(fold):
            mine = fold == index
            own = members[mine]
            lots = Ragged.from_counts(np.full(len(own), size), np.arange(own.size))
            for values, places in ((self._values[own], own), (self._moved(own), own[:, [0] * size])):
                densities = Densities.of(self._evidence[index], values.reshape(own.size, -1))
                at_truth = densities.paired(lots.values, held_out.truth[self._rows[places.ravel()]])
                elsewhere = in_one_place(densities, lots, independent[mine], self._model.anchors.weight)
                evidence = independent[mine] * at_truth.reshape(-1, size).mean(axis=1) - elsewhere
                found[mine] = np.minimum(found[mine], evidence)
        return found

    def _moved(self, members: np.ndarray) -> np.ndarray:
        """Over (group, member, analyte), the values that the members would have at the first one's place."""
        truth = self._model.held_out.truth[self._rows]
        mean, sd = (array[:, self._panel.columns] for array in (truth.mean, truth.sd))
        return mean[members[:, :1]] + sd[members[:, :1]] * ((self._values - mean) / sd)[members]

    @cached_property
    def _neighbours(self) -> list[np.ndarray]:
        """For each fold, some of its held-out samples, each followed by the nearest others."""
        held_out, reference, rng = self._model.held_out, self._model.reference, np.random.default_rng(0)
        xyz, fold = to_xyz(reference.lon, reference.lat)[held_out.row[self._rows]], held_out.fold[self._rows]
        found = []
        for index in np.unique(fold):
            mine = rng.permutation(np.flatnonzero(fold == index))
            first = mine[:MOST_GROUPS_A_FOLD]
            # Samples at one point are drawn at random, by a jitter of a few metres.
            squared_km = sum((axis[first, None] - axis[mine]) ** 2 for axis in xyz.T)
            squared_km = squared_km + 1e-5 * rng.random((len(first), len(mine)))
            np.fill_diagonal(squared_km, -1)
            found.append(mine[np.argsort(squared_km, axis=1)[:, : max(GROUP_SIZES)]])
        return found

    @cached_property
    def _evidence(self) -> dict[int, Evidence]:
        return calibration.fold_evidence(self._model, self._panel.columns)

    @cached_property
    def _own_p_values(self) -> np.ndarray:
        """Each held-out sample's p-value among other sites alone. Ranked with itself, it could never be extreme."""
        held_out = self._model.held_out
        scores = calibration.scores_of(held_out, self._evidence, self._rows, self._values)
        site, distance_km, found = self._site, self._distance_km, np.ones(len(scores))
        for mine in groups(held_out.fold[self._rows]):
            others = ~np.isin(site, site[mine])
            if others.sum() >= 2:
                scales = calibration.ranks_by_band(self._model, scores[others], site[others], distance_km[others])
                found[mine] = _p_values(scales, scores[mine], self._model.band(distance_km[mine]))
        return found


@lru_cache(64)
def lot_scales(panels: Panels, panel: Panel) -> LotScales:
    """The scales of one of a genus's panels, kept from one block of samples to the next."""
    return LotScales(panels, panel)


def _worse(joint: list[calibration.Scale], lots: LotTests) -> np.ndarray:
    """The log of the smaller of the two tests' p-values, each over its share of the false alarms."""
    together = _p_values(joint, lots.evidence, lots.band)
    together = np.maximum(together, np.minimum(together / RAREST_SEEN, 1) ** (1 / lots.independent) * RAREST_SEEN)
    return np.log(np.minimum(together / JOINT_SHARE, lots.alone / (1 - JOINT_SHARE)) + _TINY)


def _p_values(by_band: list[calibration.Scale], scores: np.ndarray, band: np.ndarray) -> np.ndarray:
    found = np.empty(len(scores))
    for index, scale in enumerate(by_band):
        found[band == index] = scale.p_value(scores[band == index])
    return found
