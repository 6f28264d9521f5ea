"""From a reference table to what each genus is fitted on, with the reason for all that is left out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from timbercube.errors import InputError, LimitError
from timbercube.inference.origin.constants import MIN_SITES
from timbercube.inference.origin.fit.model import Reference
from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inference.origin.lab_values.plausibility import plausible_range
from timbercube.inputs.lab import LabTable
from timbercube.reports import reference_notes
from timbercube.training.origin.cleaning import Measured, is_logged, resolve_limits, take_codes, take_slips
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
        return is_logged(self.analytes)

    @property
    def sites(self) -> int:
        return len(np.unique(self.samples.site))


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
    # Folds and draws follow the rows' order, so that order must come from what the rows hold. A hash favours no value.
    hashed = pd.util.hash_pandas_object(pd.DataFrame(table.values), index=False)
    names = (rows[name].to_numpy(str) for name in ("replicate", "lab", "site"))
    order = np.lexsort([hashed, *names, rows.lat, rows.lon])
    rows, values, censored = rows.iloc[order], table.values[order], table.censored[order]
    rows = rows.assign(tree=first_rows(rows))
    notes = list(table.notes)
    usable = _placed(rows, notes) & (True if only is None else only[order[rows.tree]])
    measured = Measured(rows, table.analytes, values, censored, Sources.of(rows, table.analytes))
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
        raise InputError(" ".join([f"{name}: no genus can be fitted.", *list(dict.fromkeys(notes))[-5:]]))
    return genera, notes


def _placed(rows: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """Marks the rows that have a genus and a position that can be trusted."""
    placed = (rows.genus != "").to_numpy() & np.isfinite(rows[["lon", "lat"]].to_numpy()).all(axis=1)
    placed[placed] = ~misplaced(rows[placed], notes)
    notes += [f"{reference_notes.row_name(row)}: {row.fault}" for row in rows[rows.fault != ""].itertuples()]
    notes += reference_notes.read_as_missing(rows)
    return placed


def _genus(genus: str, measured: Measured, bridge: Bridge, notes: list[str]) -> GenusReference | None:
    site = measured.find_sites()
    if (sites := len(np.unique(site))) < MIN_SITES:
        notes.append(f"{genus} is left out: it has {sites} sites, and {MIN_SITES} are needed. Sample more sites.")
        return None
    codes = take_codes(measured, notes)
    alone = (~np.isnan(measured.values)).sum(axis=1) == 1
    columns = zip(measured.analytes, measured.values.T, measured.censored.T, strict=True)
    dropped = {name: fault for name, values, limits in columns if (fault := _unusable(values, limits, site, alone))}
    used = [name for name in measured.analytes if name not in dropped]
    if not used:
        causes = "; ".join(f"{name} is {fault}" for name, fault in dropped.items())
        notes.append(f"{genus} is left out: no analyte is usable ({causes}).")
        return None
    codes, logged = codes[:, np.isin(measured.analytes, used)], is_logged(used)
    measured = measured.take(np.arange(len(site)), used)
    take_slips(measured, notes)
    resolve_limits(genus, measured, notes)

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


def _take_isolated(genus: str, trees: Measured, site: np.ndarray, bridge: Bridge, notes: list[str]) -> None:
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
