"""Put a reference that several labs measured, or that holds several materials, on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from timbercube.cube.sphere import gaps_km, nearest_km, to_xyz
from timbercube.inference.origin.fit.model import Reference
from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inference.origin.lab_values.sources import Offset, Source
from timbercube.training.origin.folds import BLOCK_SHARE_OF_SPAN, site_centres, span_km
from timbercube.training.origin.isoscape import calibrated_processes
from timbercube.training.origin.kernels import Places

# A lone name on fewer rows than this is a cell that was not filled down, so it stands for the blank ones too.
_FEWEST_NAMED_ROWS = 3
# The map is on the preferred source's scale only if that has this share of the sites of the largest.
_LEAST_SHARE_OF_SITES = 0.25
# Sources that lie this many site spacings apart share no ground on which to compare them.
_APART_SPACINGS = 4
# In standard deviations of the analyte: a prior this wide leaves an offset to the data.
_OPEN_PRIOR = 10
# A step between two sides of a map can hide some of its gradient, which the process then takes to be small.
_ERROR_ALLOWANCE = 1.3


@dataclass(frozen=True)
class Sources:
    """Who measured each value, and on what. `index` is over (row, analyte), into `names`, the preferred first."""

    names: list[Source]
    index: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame, analytes: Sequence[str]) -> Self:
        """Named sources are preferred, and then those with the most rows."""
        labs = _one_spelling(rows.lab)
        own = [rows.get(f"material:{name}", rows.material) for name in analytes]
        materials = [_one_spelling(each.mask(each == "", rows.material)) for each in own]
        pairs = pd.MultiIndex.from_arrays([np.tile(labs, len(analytes)), np.concatenate([[], *materials])])
        index, found = pairs.factorize()
        names, counts = [Source(*pair) for pair in found], np.bincount(index)
        order = sorted(range(len(names)), key=lambda at: (not names[at].lab, not names[at].material, -counts[at]))
        return cls([names[at] for at in order], np.argsort(order)[index].reshape(len(analytes), len(rows)).T)


@dataclass(frozen=True)
class Correction:
    """How much higher `source` reads than the map's scale on one analyte, at the samples marked by `rows`."""

    column: int
    source: Source
    rows: np.ndarray
    offset: Offset | None
    bridged: bool


@dataclass(frozen=True)
class Scales:
    """The source whose scale each analyte is on, and the corrections that bring the others to it."""

    of_analyte: list[Source]
    corrections: list[Correction]

    @classmethod
    def choose(cls, samples: Reference, sources: Sources, analytes: Sequence[str], bridge: Bridge) -> Self:
        """Corrections that the bridge does not give have no offset yet."""
        scales, corrections = [], []
        for column, analyte in enumerate(analytes):
            index = np.where(np.isnan(samples.values[:, column]), -1, sources.index[:, column])
            sites = {each: len(np.unique(samples.site[index == each])) for each in np.unique(index[index >= 0])}
            scale = min(each for each in sites if sites[each] >= _LEAST_SHARE_OF_SITES * max(sites.values()))
            scales.append(sources.names[scale])
            for each in sorted(sites.keys() - {scale}):
                offset = bridge.offset(analyte, sources.names[each], sources.names[scale])
                corrections.append(Correction(column, sources.names[each], index == each, offset, bool(offset)))
        return cls(scales, corrections)

    def rows_by_source(self, values: np.ndarray) -> dict[Source, np.ndarray]:
        """For each source, marks the samples that have a value from it."""
        on_scale, found = ~np.isnan(values), dict[Source, np.ndarray]()
        for each in self.corrections:
            on_scale[each.rows, each.column] = False
        corrected = [(each.source, each.rows) for each in self.corrections]
        for source, rows in [*zip(self.of_analyte, on_scale.T, strict=True), *corrected]:
            found[source] = rows | found.get(source, False)
        return found

    def isolated(self, samples: Reference) -> list[tuple[Correction, float]]:
        """The unbridged corrections whose samples lie far from all that they could be compared with, and how far."""
        xyz = to_xyz(samples.lon, samples.lat)
        spacing = np.median(gaps_km(site_centres(xyz, samples.site)))
        near_km = max(_APART_SPACINGS * spacing, BLOCK_SHARE_OF_SPAN * span_km(xyz))
        found: list[tuple[Correction, float]] = []
        for column in range(len(self.of_analyte)):
            waiting = [each for each in self.corrections if each.column == column and not each.bridged]
            linked = ~np.isnan(samples.values[:, column]) & ~np.any([each.rows for each in waiting], axis=0)
            while waiting:
                gaps = [float(nearest_km(xyz[each.rows], xyz[linked]).min()) for each in waiting]
                if min(gaps) > near_km:
                    found += zip(waiting, gaps, strict=True)
                    break
                linked |= waiting.pop(int(np.argmin(gaps))).rows
        return found

    def estimated(self, samples: Reference, logged: np.ndarray) -> "Scales":
        """With the missing offsets, each a coefficient of a Gaussian process: the step that place does not explain."""
        if all(each.offset for each in self.corrections):
            return self
        values = _on_log_scale(self.corrected(samples.values, logged), logged)
        spread = np.nanstd(values, axis=0)
        places, terms = Places.at(samples.lon, samples.lat, len(logged)), self.terms(samples.values, logged)
        processes = calibrated_processes(places, samples.site, (values - np.nanmean(values, axis=0)) / spread, terms)
        effects = [iter(zip(*process.nuisance_effects(), strict=True)) for process in processes.each]
        corrections = []
        for each in self.corrections:
            shift, error = np.multiply(next(effects[each.column]), _OPEN_PRIOR * spread[each.column]).tolist()
            offset = each.offset or Offset(shift, _ERROR_ALLOWANCE * error)
            corrections.append(Correction(each.column, each.source, each.rows, offset, each.bridged))
        return Scales(self.of_analyte, corrections)

    def corrected(self, values: np.ndarray, logged: np.ndarray, site: np.ndarray | None = None) -> np.ndarray:
        """Values on the map's scale. With `site`, each site's offset is drawn from its error.

        Held-out samples share the error of their own lab's offset with the map, which hides it. A draw brings it back.
        """
        values, rng = values.copy(), np.random.default_rng(0)
        for each in self.corrections:
            if each.offset:
                drawn = 0 if site is None else rng.standard_normal(site.max() + 1)[site[each.rows]]
                shift, found = each.offset.shift + drawn * each.offset.error, values[each.rows, each.column]
                values[each.rows, each.column] = found * np.exp(-shift) if logged[each.column] else found - shift
        return values

    def terms(self, values: np.ndarray, logged: np.ndarray) -> np.ndarray:
        """Predictors over (sample, analyte, correction), each as large as its offset is in doubt.

        Fitted with these, the map grows less certain wherever it rests on corrected values.
        """
        spread = np.nanstd(_on_log_scale(values, logged), axis=0)
        by_column = [[each for each in self.corrections if each.column == column] for column in range(len(logged))]
        terms = np.zeros((*values.shape, max(map(len, by_column))))
        for column, corrections in enumerate(by_column):
            for index, each in enumerate(corrections):
                known = each.offset if each.bridged else None
                terms[each.rows, column, index] = known.error / spread[column] if known else _OPEN_PRIOR
        return terms


def _one_spelling(names: pd.Series) -> np.ndarray:
    names = names.groupby(names.str.casefold()).transform("first")
    stated = names[names != ""]
    if stated.nunique() == 1 and len(stated) < _FEWEST_NAMED_ROWS:
        return np.full(len(names), stated.iloc[0], object)
    return names.to_numpy(object)


def _on_log_scale(values: np.ndarray, logged: np.ndarray) -> np.ndarray:
    return np.log(values, out=values.copy(), where=logged)
