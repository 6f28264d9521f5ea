"""From a reference table to what each genus is fitted on, with the reason for all that is left out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from timbercube.cube.sphere import to_xyz
from timbercube.errors import InputError, LimitError
from timbercube.inference.origin.bridge import Bridge
from timbercube.inference.origin.calibration import MIN_SITES
from timbercube.inference.origin.model import Reference
from timbercube.inference.origin.plausibility import implausible, missing_codes, plausible_range
from timbercube.inputs.analytes import kind
from timbercube.inputs.lab import LabTable
from timbercube.reports import reference_notes
from timbercube.training.origin.folds import find_sites
from timbercube.training.origin.limits import without_limits
from timbercube.training.origin.offsets import Scales, Sources
from timbercube.training.origin.positions import misplaced
from timbercube.training.origin.replicates import averaged, first_rows

MOST_MISSING = 0.55
MOST_MISSING_IF_ALONE = 0.75
MOST_TIED = 0.9
MAX_SAMPLES_OF_A_GENUS = 20_000
MAX_ANALYTES = 80
MAX_SOURCES = 50


@dataclass(frozen=True)
class GenusReference:
    """What one genus is fitted on.

    `samples` are on one scale, with replicates averaged. `rows` has the table's first row of each, indexed by its
    position there. `as_tested` holds their values with the errors that a sample under test would also carry.
    """

    genus: str
    analytes: list[str]
    samples: Reference
    as_tested: np.ndarray
    scales: Scales
    plausible: np.ndarray
    rows: pd.DataFrame
    dropped: dict[str, str]

    @property
    def logged(self) -> np.ndarray:
        return _logged(self.analytes)

    @property
    def sites(self) -> int:
        return len(np.unique(self.samples.site))


@dataclass(frozen=True)
class _Measured:
    """Rows of the table, with their values, limits and sources over (row, analyte)."""

    rows: pd.DataFrame
    analytes: list[str]
    values: np.ndarray
    censored: np.ndarray
    sources: Sources

    def take(self, rows: np.ndarray, analytes: list[str] | None = None) -> "_Measured":
        analytes = self.analytes if analytes is None else analytes
        at = np.ix_(rows, np.array([self.analytes.index(name) for name in analytes], int))
        sources = replace(self.sources, index=self.sources.index[at])
        return _Measured(self.rows.iloc[rows], analytes, self.values[at], self.censored[at], sources)

    def find_sites(self) -> np.ndarray:
        return find_sites(to_xyz(self.rows.lon.to_numpy(), self.rows.lat.to_numpy()), self.rows.site.to_numpy(str))


def split_genera(
    table: LabTable, bridge: Bridge | None = None, only: np.ndarray | None = None
) -> tuple[list[GenusReference], list[str]]:
    """The genera that can be fitted, and notes on the rows, values and genera that cannot.

    `only` marks the rows to use, each with its replicates. The scale stays that of the whole table.
    """
    if len(table.analytes) > MAX_ANALYTES:
        raise LimitError(
            f"The reference has {len(table.analytes)} analytes; the limit is {MAX_ANALYTES}. Use --analytes."
        )
    rows = table.rows.to_pandas()
    rows["tree"] = first_rows(rows)
    notes = list(table.notes)
    usable = _placed(rows, notes) & (True if only is None else only[rows.tree])
    measured = _Measured(rows, table.analytes, table.values, table.censored, Sources.of(rows, table.analytes))
    if len(measured.sources.names) > MAX_SOURCES:
        raise LimitError(
            f"The reference has {len(measured.sources.names):,} pairs of lab and material; the limit is {MAX_SOURCES}. "
            "Check that its lab column names labs, and not batches or samples."
        )
    genera = []
    for genus in sorted(set(rows.genus[usable])):
        mine = np.flatnonzero(usable & (rows.genus == genus).to_numpy())
        if (samples := rows.tree.iloc[mine].nunique()) > MAX_SAMPLES_OF_A_GENUS:
            raise LimitError(f"{genus} has {samples:,} samples; the limit is {MAX_SAMPLES_OF_A_GENUS:,}. Thin them.")
        if found := _genus(genus, measured.take(mine), bridge or Bridge(), notes):
            genera.append(found)
    if not genera:
        name = rows.file.iloc[0] if len(rows) else "The reference"
        raise InputError(" ".join([f"{name}: no genus can be fitted.", *notes[-5:]]))
    return genera, notes


def _placed(rows: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """Marks the rows that have a genus and a position that can be trusted."""
    placed = (rows.genus != "").to_numpy() & np.isfinite(rows[["lon", "lat"]].to_numpy()).all(axis=1)
    placed[placed] = ~misplaced(rows[placed], notes)
    notes += [f"{reference_notes.row_name(row)}: {row.fault}" for row in rows[rows.fault != ""].itertuples()]
    notes += reference_notes.read_as_missing(rows)
    return placed


def _genus(genus: str, measured: _Measured, bridge: Bridge, notes: list[str]) -> GenusReference | None:
    site = measured.find_sites()
    if (sites := len(np.unique(site))) < MIN_SITES:
        notes.append(f"{genus} is left out: it has {sites} sites, and {MIN_SITES} are needed. Sample more sites.")
        return None
    codes = _take_codes(measured, notes)
    alone = (~np.isnan(measured.values)).sum(axis=1) == 1
    columns = zip(measured.analytes, measured.values.T, measured.censored.T, strict=True)
    dropped = {name: fault for name, values, limits in columns if (fault := _unusable(values, limits, site, alone))}
    used = [name for name in measured.analytes if name not in dropped]
    if not used:
        causes = "; ".join(f"{name} is {fault}" for name, fault in dropped.items())
        notes.append(f"{genus} is left out: no analyte is usable ({causes}).")
        return None
    codes, logged = codes[:, np.isin(measured.analytes, used)], _logged(used)
    measured = measured.take(np.arange(len(site)), used)
    _take_slips(measured, notes)
    _resolve_limits(genus, measured, notes)

    _, first, repeats = np.unique(measured.rows.tree, return_index=True, return_counts=True)
    if len(first) < len(site):
        notes.append(reference_notes.replicates(genus, repeats[repeats > 1].sum(), (repeats > 1).sum()))
    mean, once = averaged(measured.values, measured.rows.tree.to_numpy(), logged)
    trees = replace(measured.take(first), values=mean)
    _take_isolated(genus, trees, site[first], bridge, notes)

    keep = ~np.isnan(trees.values).all(axis=1)
    for row in trees.rows[~keep].itertuples():
        notes.append(f"{reference_notes.row_name(row)}: no usable analyte, so the row is left out.")
    trees, site = trees.take(np.flatnonzero(keep)), np.unique(site[first][keep], return_inverse=True)[1]
    samples = Reference(trees.rows.lon.to_numpy(), trees.rows.lat.to_numpy(), site, trees.values)
    scales = Scales.choose(samples, trees.sources, used, bridge).estimated(samples, logged)
    samples = replace(samples, values=scales.corrected(trees.values, logged))
    as_tested = scales.corrected(np.where(np.isnan(trees.values), np.nan, once[keep]), logged, site)
    # The codes go back in, so that the limits shut them out of samples too.
    plausible = plausible_range(np.vstack([samples.values, codes]), used, logged)
    return GenusReference(genus, used, samples, as_tested, scales, plausible, trees.rows, dropped)


def _limits_of(measured: _Measured) -> tuple[np.ndarray, np.ndarray]:
    """The values that are no detection limits, and the range in which they are plausible."""
    values = np.where(measured.censored == 0, measured.values, np.nan)
    return values, plausible_range(values, measured.analytes, _logged(measured.analytes))


def _take_codes(measured: _Measured, notes: list[str]) -> np.ndarray:
    """Blank the codes for a missing value, and return an array of them alone."""
    values, plausible = _limits_of(measured)
    found = missing_codes(values, plausible)
    for column in np.flatnonzero(found.any(axis=0)):
        rows = found[:, column]
        written = np.unique(values[rows, column]).tolist()
        notes.append(reference_notes.codes(measured.rows[rows], measured.analytes[column], written))
    measured.values[found] = np.nan
    return np.where(found, values, np.nan)


def _take_slips(measured: _Measured, notes: list[str]) -> None:
    values, plausible = _limits_of(measured)
    slips = implausible(values, plausible)
    clean = np.where(slips, np.nan, values)
    low, high = np.nanmin(clean, axis=0), np.nanmax(clean, axis=0)
    for row, column in np.argwhere(slips):
        name, value = measured.analytes[column], values[row, column]
        notes.append(reference_notes.slip(measured.rows.iloc[row], name, value, low[column], high[column]))
    measured.values[slips] = np.nan


def _resolve_limits(genus: str, measured: _Measured, notes: list[str]) -> None:
    for column in np.flatnonzero(measured.censored.any(axis=0)):
        name, censored = measured.analytes[column], measured.censored[:, column]
        measured.values[:, column] = without_limits(measured.values[:, column], censored, kind(name) == "element")
        loose = np.isnan(measured.values[censored != 0, column])
        notes.append(reference_notes.limits(genus, name, int((~loose).sum()), int(loose.sum())))


def _take_isolated(genus: str, trees: _Measured, site: np.ndarray, bridge: Bridge, notes: list[str]) -> None:
    """A source that cannot be compared with the rest stops the build, unless it has too few sites to matter."""
    samples = Reference(trees.rows.lon.to_numpy(), trees.rows.lat.to_numpy(), site, trees.values)
    scales = Scales.choose(samples, trees.sources, trees.analytes, bridge)
    isolated = scales.isolated(samples)
    for source in sorted({each.source for each, _ in isolated}):
        corrections, gaps = zip(*((each, gap) for each, gap in isolated if each.source == source), strict=True)
        analytes, scale = (
            [trees.analytes[each.column] for each in corrections],
            scales.of_analyte[corrections[0].column],
        )
        message = reference_notes.isolated(genus, source, scale, min(gaps), analytes)
        if any(len(np.unique(site[each.rows])) >= MIN_SITES for each in corrections):
            raise InputError(message)
        notes.append(f"{message} Those values are left out.")
        for each in corrections:
            trees.values[each.rows, each.column] = np.nan


def _unusable(values: np.ndarray, censored: np.ndarray, site: np.ndarray, alone: np.ndarray) -> str:
    """Why an analyte cannot be fitted, or "". `alone` marks the rows that have a single analyte."""
    measured = ~np.isnan(values) & (censored == 0)
    missing = np.average(~measured, weights=1 / np.bincount(site)[site])
    # An analyte that is all some rows have is worth more gaps.
    if missing > (MOST_MISSING_IF_ALONE if (measured & alone).any() else MOST_MISSING):
        return f"missing{' or only a limit' if censored.any() else ''} in {1 - measured.mean():.0%} of samples"
    if (sites := len(np.unique(site[measured]))) < MIN_SITES:
        return f"measured at only {sites} sites"
    tied = np.unique(values[measured], return_counts=True)[1].max() / measured.sum()
    return "constant" if tied == 1 else f"constant in {tied:.0%} of samples" if tied > MOST_TIED else ""


def _logged(analytes: list[str]) -> np.ndarray:
    return np.array([kind(name) == "element" for name in analytes], bool)
