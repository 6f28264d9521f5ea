"""The tasks that compare a block of samples, or of shipments, and store the results."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.fit.independence import independent_samples
from timbercube.inference.origin.testing.simes import simes
from timbercube.jobs.compare.sides import Sides
from timbercube.reports import comparisons, joint_origins, reasons
from timbercube.runs.folder import RunFolder
from timbercube.runs.groups import tested_values
from timbercube.runs.parts import part_name, read_stored_part, write_part
from timbercube.samples.prepared import Samples

_FIGURES = ("log10_ratio", "misleading", "p_value_a", "p_value_b", "covered_a", "covered_b", "cap")
MEMBER_COLUMNS = ["sample_id", "supplier", "about_data", *_FIGURES]
_FOUND = ["log10_ratio", "favours", "misleading", "fits", "reason", "p_value_a", "p_value_b", "covered_a", "covered_b"]
TABLES = {
    "samples": ["sample_id", *_FOUND, "shipment_id", "supplier", "genus", "analytes_used"],
    "shipments": ["shipment_id", *_FOUND, "supplier", "samples", "samples_used"],
}


@dataclass(frozen=True)
class CompareBlock:
    """Which part a task writes. `names` are those of A and B."""

    atlas: Atlas
    folder: RunFolder
    names: tuple[str, str]
    number: int
    first_row: int


def compare_samples(block: CompareBlock, samples: Samples, sides: dict[int, Sides]) -> None:
    block.folder.check()
    size, measured = len(samples), (~np.isnan(samples.values)).sum(axis=1)
    # A value that may be on another lab's scale would push the ratio one way for every sample.
    doubted = samples.measured.doubtful & ~np.isnan(samples.values)
    samples = replace(samples, measured=replace(samples.measured, values=np.where(doubted, np.nan, samples.values)))
    found, used = {name: np.full(size, np.nan) for name in _FIGURES}, np.zeros(size, np.int32)
    for genus, panel, rows, values in samples.by_panel(block.atlas):
        used[rows] = panel.used(values)
        found["covered_a"][rows], found["covered_b"][rows] = sides[genus.index].covered
        if comparison := sides[genus.index].comparison(genus, panel):
            for name, figures in vars(comparison.compare(values)).items():
                found[name][rows] = figures
            found["misleading"][rows] = comparison.misleading(found["log10_ratio"][rows])
            found["cap"][rows] = comparison.cap

    about_data = comparisons.of_data(samples.rows, used, measured, doubted.sum(axis=1))
    remarks = comparisons.of_ratios(block.names, comparisons.Figures(**found))
    remarks.add(*reasons.given(about_data))
    remarks.add(*reasons.given(samples.rows["note"]))
    table = {name: samples.rows[name] for name in ("sample_id", "shipment_id", "supplier", "genus", "unsampled")}
    table |= {"reason": remarks.column(size), "about_data": about_data, "fault": reasons.placed_faults(samples.rows)}
    table |= {"analytes_used": used, "genus_index": samples.genus, "sample_row": block.first_row + np.arange(size)}
    table |= samples.value_columns(block.atlas.cube.analytes)
    _store(block, "samples", table, found)


def compare_shipments(block: CompareBlock, sides: dict[int, Sides]) -> None:
    """A shipment's ratio is its samples' mean, counted as often as it has independent samples of each genus."""
    block.folder.check()
    members = read_stored_part(block.folder.part(part_name("members", block.number)))
    shipment, (genus, values) = members["group_row"].to_numpy() - block.first_row, tested_values(block.atlas, members)
    own, size = {name: members[name].to_numpy() for name in _FIGURES}, int(shipment[-1]) + 1
    usable = np.flatnonzero(~np.isnan(own["log10_ratio"]))
    every, used = (Ragged.from_pairs(shipment[rows], rows, size) for rows in (np.arange(len(members)), usable))

    total = np.zeros(size)
    for rows in (usable[each] for each in groups(genus[usable])):
        genus_map, (which, lot) = block.atlas[genus[rows[0]]], np.unique(shipment[rows], return_inverse=True)
        lots = Ragged.from_pairs(lot, np.arange(len(rows)), len(which))
        independent = independent_samples(genus_map.panels, values[rows][:, genus_map.columns], lots)
        total[which] += independent * np.bincount(lot, own["log10_ratio"][rows]) / lots.counts
    found = {name: every.reduce(np.fmin, own[name][every.values], np.nan) for name in ("cap", "covered_a", "covered_b")}
    found["log10_ratio"] = np.clip(total, -found["cap"], found["cap"])
    found |= {name: np.where(used.counts > 0, simes(used, own[name]), np.nan) for name in ("p_value_a", "p_value_b")}
    found["misleading"] = np.full(size, np.nan)
    first = used.values[used.offsets[:-1][used.counts > 0]]
    for rows in (first[each] for each in groups(genus[first])):
        genus_map = block.atlas[genus[rows[0]]]
        for panel, some in genus_map.panels.split(values[rows][:, genus_map.columns]):
            if comparison := sides[genus_map.index].comparison(genus_map, panel):
                found["misleading"][shipment[rows[some]]] = comparison.misleading(
                    found["log10_ratio"][shipment[rows[some]]]
                )

    remarks = comparisons.of_ratios(block.names, comparisons.Figures(**found))
    for_each = (used.reduce(np.fmax, side * own["log10_ratio"][used.values], np.nan) for side in (1, -1))
    comparisons.of_mixtures(remarks, *for_each)
    remarks.extend(joint_origins.of_members(members, every, "about_data"), 0)
    heads = members.take(every.offsets[:-1])
    sampled = heads["group_samples"].to_numpy()
    comparisons.of_unsampled(remarks, sampled)
    table = {"shipment_id": heads["group_id"], "supplier": heads["supplier"], "samples": sampled}
    table |= {"samples_used": used.counts, "reason": remarks.column(size), "rank": block.first_row + np.arange(size)}
    _store(block, "shipments", table, found)


def _store(block: CompareBlock, name: str, table: dict[str, object], found: dict[str, np.ndarray]) -> None:
    table |= {column: pa.array(values.astype(np.float32), from_pandas=True) for column, values in found.items()}
    table |= comparisons.verdict_columns(block.names, comparisons.Figures(**found))
    write_part(block.folder.part(part_name(name, block.number)), pa.table(table))
