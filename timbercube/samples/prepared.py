"""Make a samples table ready for a cube: what is left out of each row, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.fit.measurements import Measurements, take_cells
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.lab_values.comparability import Labs
from timbercube.inference.origin.lab_values.replicates import mean_of_repeats
from timbercube.inputs.lab import LabTable
from timbercube.inputs.lab.genera import latin
from timbercube.reports.phrases import codes, filled, text
from timbercube.reports.sample_notes import SampleNotes
from timbercube.samples.usable import usable_values

__all__ = ["Labs", "Samples", "prepare"]


@dataclass
class Samples:
    """Samples that are ready to be tested.

    `rows` has the table's columns, with those of `SampleNotes`. `measured` is over the cube's analytes. `genus` indexes
    the cube's genera, or is -1. `piece` is the first row of the replicates that were averaged with this one, or the row
    itself. A sample that declares several genera stands here as the one that it is most like, and in `others` as each
    of the rest, with its row in their column `sample`.
    """

    rows: pa.Table
    measured: Measurements
    genus: np.ndarray
    piece: np.ndarray
    others: "Samples | None" = None

    def __len__(self) -> int:
        return len(self.genus)

    @property
    def values(self) -> np.ndarray:
        """Float32, with all that cannot be used as NaN."""
        return self.measured.values

    @property
    def genera(self) -> list[int]:
        """The cube's genera that any sample declares."""
        declared = np.append(self.genus, self.others.genus) if self.others else self.genus
        return np.unique(declared[declared >= 0]).tolist()

    def take(self, rows: np.ndarray) -> "Samples":
        others = None
        if self.others:
            owner = self.others.rows["sample"].to_numpy()
            theirs = Ragged.from_pairs(owner, np.arange(len(owner)), len(self)).take(rows)
            others = self.others.take(theirs.values)
            others.rows = with_columns(others.rows, sample=theirs.owners)
        return Samples(self.rows.take(rows), self.measured.take(rows), self.genus[rows], self.piece[rows], others)

    def doubting(self, marked: np.ndarray) -> "Samples":
        """The same samples, with the values `marked` over (sample, analyte) in doubt too."""
        others = self.others.doubting(marked[self.others.rows["sample"].to_numpy()]) if self.others else None
        return replace(self, measured=replace(self.measured, doubtful=self.measured.doubtful | marked), others=others)

    def as_every_genus(self) -> tuple["Samples", np.ndarray]:
        """These samples, followed by each one's other genera, and the sample that each row stands for."""
        if not self.others:
            return self, np.arange(len(self))
        others = self.others.take(np.flatnonzero(self.genus[self.others.rows["sample"].to_numpy()] >= 0))
        sample = np.append(np.arange(len(self)), others.rows["sample"].to_numpy())
        own = pa.concat_tables([rows.select(SampleNotes.BY_GENUS) for rows in (self.rows, others.rows)])
        rows = with_columns(self.rows.take(sample), **{name: own[name] for name in own.column_names})
        measured = Measurements.joined([self.measured, others.measured])
        return Samples(rows, measured, np.append(self.genus, others.genus), self.piece[sample]), sample

    def by_genus(self) -> list[tuple[int, np.ndarray]]:
        return [(int(self.genus[rows[0]]), rows) for rows in groups(self.genus) if self.genus[rows[0]] >= 0]

    def by_panel(self, atlas: Atlas) -> Iterator[tuple[GenusMap, Panel, np.ndarray, np.ndarray]]:
        """Each panel that the samples need, with its rows and their values over the genus's analytes."""
        by_analyte = self.values, self.measured.noise, self.measured.set_aside
        for index, rows in self.by_genus():
            genus = atlas[index]
            values, noise, set_aside = (take_cells(each, rows, genus.columns) for each in by_analyte)
            for panel, members in genus.panels.split(values, noise, set_aside):
                yield genus, panel, rows[members], values[members]

    def say_nothing_of_place(self, atlas: Atlas) -> np.ndarray:
        """Which samples have analytes, but none that varies with place. Their maps would only repeat the prior."""
        silent = np.zeros(len(self), bool)
        for index, rows in self.by_genus():
            values = take_cells(self.values, rows, atlas[index].columns)
            silent[rows] = ~np.isnan(values).all(axis=1) & ~atlas[index].panels.telling(values)
        return silent

    def value_columns(self, analytes: list[str]) -> dict[str, np.ndarray]:
        return {f"value:{name}": column for name, column in zip(analytes, self.values.T.copy(), strict=True)}


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """The table with these columns added or replaced. A single text or truth value fills its column."""
    for name, each in columns.items():
        if isinstance(each, str | bool):
            columns[name] = pa.repeat(pa.scalar(each, pa.large_string() if isinstance(each, str) else None), len(table))
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def genus_positions(genera: Sequence[str]) -> dict[str, int]:
    """Where each name that a sample may declare stands among a cube's genera. A cube may have a trade name as one."""
    return {name: index for spelled in (map(latin, genera), genera) for index, name in enumerate(spelled)}


def prepare(atlas: Atlas, table: LabTable, labs: Labs) -> Samples:
    """Make rows ready for a cube. They may be any part of a batch that holds whole shipments."""
    declared, unmapped = _declared_genera(table.rows["genus"], atlas.cube.genera)
    is_shared = _shares_its_id(table.rows)
    if len(declared.values) > len(table):
        table, is_shared = table.take(declared.owners), is_shared[declared.owners]
    rows, genus = table.rows.combine_chunks(), declared.values
    ready = Samples(
        rows, Measurements.plain(np.full(table.values.shape, np.nan, np.float32)), genus, np.arange(len(genus))
    )
    notes = SampleNotes(rows)
    unsampled = rows["unsampled"].to_numpy()
    notes.no_genus(np.flatnonzero(~filled(rows["genus"]) & ~unsampled))
    notes.no_map(unmapped.take(declared.owners), genus >= 0, atlas.cube.genera)

    atlas.load(ready.genera)
    for index, mine in ready.by_genus():
        ready.measured.put(mine, atlas[index].columns, usable_values(table, mine, atlas[index], labs, notes))
    # A declared genus that has no map cannot be said to fail, so no rejection may rest on the others' maps.
    ready.measured.doubtful[filled(unmapped)[declared.owners]] = True
    _average_replicates(ready, np.flatnonzero(is_shared & ~unsampled), atlas, notes)
    empty = np.isnan(ready.values).all(axis=1) & (genus >= 0) & ~notes.faulty & ~unsampled
    notes.nothing_usable(np.flatnonzero(empty & ~notes.explained))
    several = np.flatnonzero(declared.counts[declared.owners] > 1)
    notes.tested_as(several, [atlas.cube.genera[index] for index in genus[several]])
    ready.rows = with_columns(rows, **notes.columns())
    return _one_row_a_sample(ready, declared, atlas) if len(several) else ready


def _declared_genera(column: pa.ChunkedArray, genera: list[str]) -> tuple[Ragged, pa.Array]:
    """Each row's genera that the cube has, or else a lone -1, and the names of those that it lacks."""
    cells, position = text(column).dictionary_encode(), genus_positions(genera)
    named = [list(dict.fromkeys(cell.split(";"))) for cell in cells.dictionary.to_pylist()]
    mapped = [[position[name] for name in names if name in position] or [-1] for names in named]
    unmapped = [" or ".join(name for name in names if name not in position) for names in named]
    flat = np.array([index for each in mapped for index in each], np.int16)
    by_cell = Ragged.from_counts(np.array(list(map(len, mapped)), int), flat)
    return by_cell.take(cells.indices.to_numpy()), text(unmapped).take(cells.indices)


def _one_row_a_sample(ready: Samples, declared: Ragged, atlas: Atlas) -> Samples:
    """Keep each sample as the genus whose reference it is most like, and move its other genera to `others`."""
    likeness = np.zeros(len(ready))
    for index, rows in ready.by_genus():
        transform = atlas[index].model.transform
        modelled = transform.forward(ready.values[rows][:, atlas[index].columns])
        likeness[rows] = -np.nansum(modelled**2, axis=1) / np.maximum((~np.isnan(modelled)).sum(axis=1), 1)
    likeness[ready.rows["faulty"].to_numpy() | ready.measured.odd.any(axis=1)] = -np.inf
    first, sample = declared.argmax(likeness), declared.owners
    rest = np.setdiff1d(np.arange(len(ready)), first)
    ready.piece = sample[ready.piece]
    others = ready.take(rest)
    others.rows = with_columns(others.rows.select(SampleNotes.BY_GENUS), sample=sample[rest])
    return replace(ready.take(first), others=others)


def _shares_its_id(rows: pa.Table) -> np.ndarray:
    """A partition is told in `id_is_shared` of rows elsewhere in the batch."""
    if "id_is_shared" in rows.column_names:
        return rows["id_is_shared"].to_numpy()
    identity = codes(rows["sample_id"])
    return np.bincount(identity)[identity] > 1


def _average_replicates(samples: Samples, shared: np.ndarray, atlas: Atlas, notes: SampleNotes) -> None:
    """`shared` are the rows whose id other rows have too."""
    if not len(shared):
        return
    rows, genus = samples.rows.take(shared), samples.genus[shared]
    # Sheets number their samples from 1, so only a shipment ties rows of two files together.
    file = pc.if_else(filled(rows["shipment_id"]), "", rows["file"])
    keys = [codes(rows[name]) for name in ("sample_id", "genus", "claim", "shipment_id", "supplier")]
    piece = genus.astype(np.int64)
    for key in (*keys, codes(file)):
        piece = np.unique(piece * len(shared) + key, return_inverse=True)[1]
    declared = (
        filled(rows["replicate"]) & ~notes.faulty[shared] & ~samples.measured.odd[shared].any(axis=1) & (genus >= 0)
    )
    declared &= np.bincount(piece, declared)[piece] > 1
    averaged = np.zeros(len(shared), bool)
    for mine in (np.flatnonzero(declared)[each] for each in groups(genus[declared])):
        genus_map, owner = atlas[genus[mine[0]]], np.unique(piece[mine], return_inverse=True)[1]
        pieces = Ragged.from_pairs(owner, mine, owner.max() + 1)
        repeats = shared[pieces.values]
        means, agree = mean_of_repeats(samples.measured.take(repeats, genus_map.columns), pieces, genus_map.model)
        good = agree[pieces.owners]
        their_piece = pieces.owners[good]
        samples.measured.put(repeats[good], genus_map.columns, means.take(their_piece))
        samples.piece[repeats[good]] = repeats[pieces.offsets[their_piece]]
        averaged[pieces.values[good]] = True
        notes.averaged(repeats[good], pieces.counts[their_piece])
    notes.tested_apart(replicates=shared[declared & ~averaged], namesakes=shared[~declared])
