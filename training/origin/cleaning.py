"""Take out of a reference's values what is no measurement: codes, slips and detection limits. Each gets a note."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from timbercube.cube.sphere import to_xyz
from timbercube.inference.origin.lab_values.plausibility import (
    implausible,
    missing_codes,
    plausible_range,
    zeros_for_missing,
)
from timbercube.inputs.analytes import kind
from timbercube.inputs.lab.table import ABOVE_LIMIT, BELOW_LIMIT
from timbercube.reports import reference_notes
from timbercube.training.origin.folds import find_sites
from timbercube.training.origin.offsets import Sources

# A limit that more of the measured values than this would also satisfy says next to nothing.
LOOSE_LIMIT = 0.5


@dataclass(frozen=True)
class Measured:
    """Rows of the table, with their values, limits and sources over (row, analyte)."""

    rows: pd.DataFrame
    analytes: list[str]
    values: np.ndarray
    censored: np.ndarray
    sources: Sources

    def take(self, rows: np.ndarray, analytes: list[str] | None = None) -> "Measured":
        analytes = self.analytes if analytes is None else analytes
        at = np.ix_(rows, np.array([self.analytes.index(name) for name in analytes], int))
        sources = replace(self.sources, index=self.sources.index[at])
        return Measured(self.rows.iloc[rows], analytes, self.values[at], self.censored[at], sources)

    def find_sites(self) -> np.ndarray:
        return find_sites(to_xyz(self.rows.lon.to_numpy(), self.rows.lat.to_numpy()), self.rows.site.to_numpy(str))


def is_logged(analytes: list[str]) -> np.ndarray:
    return np.array([kind(name) == "element" for name in analytes], bool)


def _exact_values(measured: Measured) -> tuple[np.ndarray, np.ndarray]:
    """The values other than detection limits, and the range in which they are plausible."""
    values = np.where(measured.censored == 0, measured.values, np.nan)
    return values, plausible_range(values, measured.analytes, is_logged(measured.analytes))


def take_codes(measured: Measured, notes: list[str]) -> np.ndarray:
    """Blank the codes for a missing value, and return an array of them alone."""
    values, plausible = _exact_values(measured)
    found = missing_codes(values, plausible)
    for column in np.flatnonzero(found.any(axis=0)):
        rows = found[:, column]
        written = np.unique(values[rows, column]).tolist()
        notes.append(reference_notes.codes(measured.rows[rows], measured.analytes[column], written))
    zeros = zeros_for_missing(values) & ~found
    for column in np.flatnonzero(zeros.any(axis=0)):
        notes.append(reference_notes.zeros(measured.rows[zeros[:, column]], measured.analytes[column]))
    measured.values[found | zeros] = np.nan
    return np.where(found, values, np.nan)


def take_slips(measured: Measured, notes: list[str]) -> None:
    """Blank the values that no other wood comes near."""
    values, plausible = _exact_values(measured)
    slips = implausible(values, plausible)
    clean = np.where(slips, np.nan, values)
    low, high = np.nanmin(clean, axis=0), np.nanmax(clean, axis=0)
    for row, column in np.argwhere(slips):
        name, value = measured.analytes[column], values[row, column]
        notes.append(reference_notes.slip(measured.rows.iloc[row], name, value, low[column], high[column]))
    measured.values[slips] = np.nan


def resolve_limits(genus: str, measured: Measured, notes: list[str]) -> None:
    for column in np.flatnonzero(measured.censored.any(axis=0)):
        name, censored = measured.analytes[column], measured.censored[:, column]
        measured.values[:, column] = without_limits(measured.values[:, column], censored, kind(name) == "element")
        loose = np.isnan(measured.values[censored != 0, column])
        notes.append(reference_notes.limits(genus, name, int((~loose).sum()), int(loose.sum())))


def without_limits(values: np.ndarray, censored: np.ndarray, logged: bool) -> np.ndarray:
    """One analyte's values, with each limit replaced by a draw from the wood beyond it, or by NaN if it is loose.

    Leaving out a tight limit would lift the map where the wood holds least, and a fixed stand-in would make that wood
    look more alike than it is. Either would count against honest samples.
    """
    scaled = np.log(values) if logged else values.copy()
    measured = scaled[(censored == 0) & ~np.isnan(scaled)]
    below, above = censored == BELOW_LIMIT, censored == ABOVE_LIMIT
    if len(np.unique(measured)) < 2:
        return np.where(below | above, np.nan, values)
    lower = np.searchsorted(np.sort(measured), scaled) / len(measured)
    loose = (below & (lower > LOOSE_LIMIT)) | (above & (1 - lower > LOOSE_LIMIT))
    below, above = below & ~loose, above & ~loose
    found = np.where(loose, np.nan, values)
    if (tight := below | above).any():
        centre, spread = stats.norm.fit(stats.CensoredData(measured, left=scaled[below], right=scaled[above]))
        limit = (scaled[tight] - centre) / spread
        low, high = np.where(below[tight], -np.inf, limit), np.where(below[tight], limit, np.inf)
        drawn = stats.truncnorm.rvs(low, high, centre, spread, random_state=0)
        found[tight] = np.exp(drawn) if logged else drawn
    return found
