"""Make a samples table ready for a cube: what is left out of each row, and why."""

from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.plausibility import implausible
from timbercube.inputs.analytes import label
from timbercube.inputs.lab import LabTable, read_samples
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.sources import Gathered
from timbercube.reports.phrases import codes, filled, phrase, rounded, text
from timbercube.runs.atlas import Atlas, GenusMap

# Repeats of one piece differ less than two trees of one place do. Both are in units of that spread, squared.
REPEATS_ON_AVERAGE = 0.5
REPEATS_ON_ANY_ANALYTE = 6
SLIPS_OF_A_SHEET = 0.75


@dataclass
class Samples:
    """`rows` has the text columns, with `note`, `fault` (a suspect measurement) and `untested` (why there is no map).

    `values` are float32 over the cube's analytes, with all that cannot be used as NaN. `genus` indexes the cube's
    genera, or is -1. `piece` is the first row of the replicates that were averaged with this one, or the row itself.
    """

    rows: pa.Table
    values: np.ndarray
    genus: np.ndarray
    piece: np.ndarray

    def __len__(self) -> int:
        return len(self.genus)

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(self.rows.take(rows), self.values[rows], self.genus[rows], self.piece[rows])

    def by_genus(self) -> list[tuple[int, np.ndarray]]:
        return [(int(self.genus[rows[0]]), rows) for rows in groups(self.genus) if self.genus[rows[0]] >= 0]

    def value_columns(self, analytes: list[str]) -> dict[str, np.ndarray]:
        return {f"value:{name}": column for name, column in zip(analytes, self.values.T.copy(), strict=True)}


@dataclass(frozen=True)
class Labs:
    """What a run knows of labs other than the reference's. `comparable` says that their figures agree with it."""

    comparable: bool = False


@overload
def prepare(atlas: Atlas, table: LabTable, labs: Labs, /) -> Samples: ...
@overload
def prepare(atlas: Atlas, table: Gathered, labs: Gathered, comparable: bool, /) -> tuple[Samples, dict[str, Any]]: ...
def prepare(atlas: Atlas, table: Any, labs: Any, comparable: bool = False, /) -> Any:
    """Make rows ready for a cube. They may be any part of a batch that holds whole shipments."""
    if isinstance(labs, Labs):
        return _prepare(atlas, table, labs)
    table = read_samples(table.source, atlas.cube.analytes, atlas.cube.units, labs.source)
    about = {"columns": {"used": table.columns_used, "ignored": table.columns_ignored}, "notes": table.notes}
    return _prepare(atlas, table, Labs(comparable)), about


def _prepare(atlas: Atlas, table: LabTable, labs: Labs) -> Samples:
    cube = atlas.cube
    rows = pa.table(table.rows).replace_schema_metadata().combine_chunks()
    genus = pc.index_in(rows["genus"], text(cube.genera)).fill_null(-1).to_numpy().astype(np.int16)
    values = np.clip(table.values, -1e38, 1e38).astype(np.float32)
    ready = Samples(rows, values, genus, np.arange(len(genus)))
    notes, faults, untested = Remarks(), Remarks(), Remarks()
    for name, remarks in (("note", notes), ("fault", faults)):
        given = np.flatnonzero(filled(rows[name]))
        remarks.add(given, text(rows[name].take(given)))
    has_genus, unknown = filled(rows["genus"]), genus < 0
    faults.add(np.flatnonzero(~has_genus), "No genus is given. Add a genus column to the sheet or the manifest.")
    stranger = np.flatnonzero(unknown & has_genus)
    known = f"; it has {', '.join(cube.genera)}."
    untested.add(stranger, phrase("The cube has no map for the genus ", rows["genus"].take(stranger), known))
    by_genus = ready.by_genus()
    atlas.load([index for index, _ in by_genus])
    for index, mine in by_genus:
        for some in np.array_split(mine, -(-len(mine) // 100_000)):
            _leave_out(ready, some, atlas[index], labs.comparable, notes, faults)
    _average_replicates(ready, atlas, filled(faults.column(len(ready))), notes)
    empty = np.flatnonzero(np.isnan(ready.values).all(axis=1) & ~unknown & ~filled(rows["fault"]))
    faults.add(empty, "None of the analytes that the cube has for this genus is usable. Check the sheet's columns.")
    rows = rows.drop_columns(["note", "fault"])
    for name, remarks in (("note", notes), ("fault", faults), ("untested", untested)):
        rows = rows.append_column(name, remarks.column(len(ready)))
    ready.rows = rows
    return ready


def digits(genus: GenusMap) -> np.ndarray:
    """The significant digits that show each analyte's variation: five for a ratio such as 87Sr/86Sr."""
    transform = genus.model.transform
    needed = np.ceil(np.log10(np.abs(transform.centre) / transform.scale + 1)) + 1
    return np.where(transform.logged, 3, np.clip(needed, 3, 7)).astype(int)


def _leave_out(
    samples: Samples, rows: np.ndarray, genus: GenusMap, comparable_labs: bool, notes: Remarks, faults: Remarks
) -> None:
    values = samples.values[rows][:, genus.columns]
    elements = genus.model.transform.logged
    if (labs := genus.summary["labs"]) and not comparable_labs:
        lab = samples.rows["lab"].take(rows)
        same = pc.is_in(pc.utf8_lower(lab), text([name.lower() for name in labs])).to_numpy()
        other = np.flatnonzero(filled(lab) & ~same & ~np.isnan(values[:, elements]).all(axis=1))
        values[np.ix_(other, elements)] = np.nan
        remedy = f" is not the reference's ({', '.join(labs)}). Pass --comparable-labs if their figures agree."
        notes.add(rows[other], phrase("Elements are left out because the lab ", lab.take(other), remedy))
    slips = implausible(values, genus.model.plausible.astype(np.float32))
    for column in np.flatnonzero(slips.any(axis=0)):
        wrong, seen = np.flatnonzero(slips[:, column]), genus.model.reference.values[:, column]
        # Two digits, so that a message does not give away a reference sample's value.
        size = digits(genus)[column] - 1
        low, high = (float(f"{limit:.{size}g}") for limit in (np.nanmin(seen), np.nanmax(seen)))
        rule = f", but the {genus.genus} reference runs from {low:g} to {high:g}. Check the unit and the sign."
        faults.add(rows[wrong], phrase(f"{label(genus.analytes[column])} is ", rounded(values[wrong, column], 6), rule))
    # Slips in most elements mean a sheet in other units, so those that stayed in range are wrong too.
    slipped, measured = (marks[:, elements].sum(axis=1, keepdims=True) for marks in (slips, ~np.isnan(values)))
    slips |= elements & (slipped >= np.maximum(2, SLIPS_OF_A_SHEET * measured))
    values[slips] = np.nan
    usable = np.full((len(rows), samples.values.shape[1]), np.nan, np.float32)
    usable[:, genus.columns] = values
    samples.values[rows] = usable


def _average_replicates(samples: Samples, atlas: Atlas, faulty: np.ndarray, notes: Remarks) -> None:
    identity = codes(samples.rows["sample_id"])
    is_shared = np.bincount(identity)[identity] > 1
    if "id_is_shared" in samples.rows.column_names:
        is_shared |= samples.rows["id_is_shared"].to_numpy()
    shared = np.flatnonzero(is_shared)
    if not len(shared):
        return
    rows = samples.rows.take(shared)
    keys = pd.DataFrame(
        {name: codes(rows[name]) for name in ("sample_id", "genus", "claim", "shipment_id", "supplier")}
    )
    # Sheets number their samples from 1, so only a shipment ties rows of two files together.
    keys["file"] = np.where(filled(rows["shipment_id"]), -1, codes(rows["file"]))
    declared = filled(rows["replicate"]) & ~faulty[shared] & (samples.genus[shared] >= 0)
    piece = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    declared &= np.bincount(piece, declared)[piece] > 1
    averaged = np.zeros(len(shared), bool)
    for mine in groups(samples.genus[shared[declared]]):
        mine = np.flatnonzero(declared)[mine]
        genus = atlas[samples.genus[shared[mine[0]]]]
        owner = np.unique(piece[mine], return_inverse=True)[1]
        members = Ragged.from_pairs(owner, mine, owner.max() + 1)
        at = shared[members.values]
        mean, agree = _mean_of_repeats(samples.values[at][:, genus.columns], members, genus)
        good = agree[members.owners]
        samples.values[np.ix_(at[good], genus.columns)] = mean[members.owners][good]
        samples.piece[at[good]] = at[members.offsets[:-1]][members.owners][good]
        averaged[members.values[good]] = True
        notes.add(at[good], phrase("The mean of ", members.counts[members.owners][good], " replicates was tested."))
    apart = "The replicates differ more than repeats of one piece would, so each is tested on its own."
    notes.add(shared[declared & ~averaged], apart)
    notes.add(shared[~declared], "Other rows have this sample_id; each is tested on its own.")


def _mean_of_repeats(values: np.ndarray, members: Ragged, genus: GenusMap) -> tuple[np.ndarray, np.ndarray]:
    measured = ~np.isnan(values.T)
    count = members.sum(measured)

    def mean(rows: np.ndarray) -> np.ndarray:
        return members.sum(np.nan_to_num(rows.T)) / np.where(count > 0, count, np.nan)

    scaled = genus.model.transform.forward(values) / np.median(genus.model.fit.anchors.sd, axis=0)
    squares = members.sum(np.nan_to_num(scaled.T - mean(scaled)[:, members.owners]) ** 2)
    freedom = np.maximum(count - 1, 0)
    on_average = squares.sum(axis=0) <= REPEATS_ON_AVERAGE * freedom.sum(axis=0)
    return mean(values).T, on_average & (squares <= REPEATS_ON_ANY_ANALYTE * freedom).all(axis=0)
