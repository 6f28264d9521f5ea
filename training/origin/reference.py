"""From a reference table to what each genus is fitted on, with the reason for all that is left out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from timbercube.cube.sphere import to_xyz
from timbercube.errors import InputError, LimitError
from timbercube.inference.origin.calibration import MIN_SITES
from timbercube.inference.origin.model import Reference
from timbercube.inference.origin.plausibility import implausible, plausible_range
from timbercube.inputs.analytes import kind
from timbercube.inputs.lab import LabTable
from timbercube.training.origin.folds import find_sites

MOST_MISSING = 0.55
MOST_MISSING_IF_ALONE = 0.75
MOST_TIED = 0.9
MAX_SAMPLES_OF_A_GENUS = 20_000
MAX_ANALYTES = 80


@dataclass(frozen=True)
class GenusReference:
    """`rows` are the table's rows that were kept, in the order of `samples`."""

    genus: str
    analytes: list[str]
    samples: Reference
    plausible: np.ndarray
    rows: pd.DataFrame
    dropped: dict[str, str]

    @property
    def logged(self) -> np.ndarray:
        return _logged(self.analytes)

    @property
    def sites(self) -> int:
        return len(np.unique(self.samples.site))


def split_genera(table: LabTable) -> tuple[list[GenusReference], list[str]]:
    """The genera that can be fitted, and notes on the rows, values and genera that cannot."""
    rows = table.rows
    if len(table.analytes) > MAX_ANALYTES:
        raise LimitError(
            f"The reference has {len(table.analytes)} analytes; the limit is {MAX_ANALYTES}. Use --analytes."
        )
    notes = [*table.notes, *(f"{_place(row)}: {row.fault}" for row in rows[rows.fault != ""].itertuples())]
    placed = (rows.genus != "").to_numpy() & np.isfinite(rows[["lon", "lat"]].to_numpy()).all(axis=1)
    genera = []
    for genus in sorted(set(rows.genus[placed])):
        mine = np.flatnonzero(placed & (rows.genus == genus).to_numpy())
        if len(mine) > MAX_SAMPLES_OF_A_GENUS:
            raise LimitError(f"{genus} has {len(mine):,} samples; the limit is {MAX_SAMPLES_OF_A_GENUS:,}. Thin them.")
        if found := _genus(genus, rows.iloc[mine], table.values[mine], table.analytes, notes):
            genera.append(found)
    if not genera:
        name = rows.file.iloc[0] if len(rows) else "The reference"
        raise InputError(" ".join([f"{name}: no genus can be fitted.", *notes[-5:]]))
    return genera, notes


def _genus(
    genus: str, rows: pd.DataFrame, values: np.ndarray, analytes: list[str], notes: list[str]
) -> GenusReference | None:
    site = find_sites(to_xyz(rows.lon.to_numpy(), rows.lat.to_numpy()), rows.site.to_numpy(str))
    if (sites := len(np.unique(site))) < MIN_SITES:
        notes.append(f"{genus} is left out: it has {sites} sites, and {MIN_SITES} are needed. Sample more sites.")
        return None
    alone = (~np.isnan(values)).sum(axis=1) == 1
    faults = {name: _unusable(column, site, alone) for name, column in zip(analytes, values.T, strict=True)}
    dropped = {name: fault for name, fault in faults.items() if fault}
    used = [name for name in analytes if name not in dropped]
    if not used:
        causes = "; ".join(f"{name} is {fault}" for name, fault in dropped.items())
        notes.append(f"{genus} is left out: no analyte is usable ({causes}).")
        return None
    values = values[:, [analytes.index(name) for name in used]]
    plausible = plausible_range(values, used, _logged(used))
    slips = implausible(values, plausible)
    clean = np.where(slips, np.nan, values)
    for row, column in np.argwhere(slips):
        others = f"{np.nanmin(clean[:, column]):.3g} to {np.nanmax(clean[:, column]):.3g}"
        notes.append(
            f"{_place(rows.iloc[row])}: {used[column]} is {values[row, column]:g}, but the rest of the {genus} "
            f"reference runs from {others}. The value is left out; check its unit and sign."
        )
    keep = ~np.isnan(clean).all(axis=1)
    notes += [f"{_place(row)}: no usable analyte, so the row is left out." for row in rows[~keep].itertuples()]
    rows, site = rows[keep], np.unique(site[keep], return_inverse=True)[1]
    samples = Reference(rows.lon.to_numpy(), rows.lat.to_numpy(), site, clean[keep])
    return GenusReference(genus, used, samples, plausible, rows, dropped)


def _unusable(values: np.ndarray, site: np.ndarray, alone: np.ndarray) -> str:
    """`alone` marks the rows that have a single analyte."""
    measured = ~np.isnan(values)
    missing = np.average(~measured, weights=1 / np.bincount(site)[site])
    # An analyte that is all some rows have is worth more gaps.
    if missing > (MOST_MISSING_IF_ALONE if (measured & alone).any() else MOST_MISSING):
        return f"missing in {1 - measured.mean():.0%} of samples"
    if (sites := len(np.unique(site[measured]))) < MIN_SITES:
        return f"measured at only {sites} sites"
    tied = np.unique(values[measured], return_counts=True)[1].max() / measured.sum()
    return "constant" if tied == 1 else f"constant in {tied:.0%} of samples" if tied > MOST_TIED else ""


def _logged(analytes: list[str]) -> np.ndarray:
    return np.array([kind(name) == "element" for name in analytes])


def _place(row: pd.Series) -> str:
    return f"{row.file} row {row.row} ({row.sample_id})"
