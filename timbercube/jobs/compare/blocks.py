"""Compare the samples and the shipments of one partition."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.origin.fit.independence import independent_samples
from timbercube.inference.origin.testing.simes import simes
from timbercube.jobs.compare.sides import Sides
from timbercube.pipeline.dealing import Share
from timbercube.reports import comparisons, joint_origins, reasons
from timbercube.runs.groups import members_of, tested_values, value_names
from timbercube.samples.prepared import Labs, Samples, prepare

_FIGURES = ("log10_ratio", "misleading", "p_value_a", "p_value_b", "covered_a", "covered_b", "cap")
_MEMBER_COLUMNS = ["sample_id", "supplier", "about_data", *_FIGURES]
_FOUND = ["log10_ratio", "favours", "misleading", "fits", "reason", "p_value_a", "p_value_b", "covered_a", "covered_b"]
TABLES = {
    "samples": ["sample_id", *_FOUND, "shipment_id", "supplier", "genus", "analytes_used"],
    "shipments": ["shipment_id", *_FOUND, "supplier", "samples", "samples_used"],
}


def compare_partition(
    atlas: Atlas, labs: Labs, names: tuple[str, str], share: Share, sides: dict[int, Sides]
) -> dict[str, pa.Table]:
    """`names` are those of A and B."""
    samples = _compare_samples(atlas, names, prepare(atlas, share.samples(atlas), labs), sides)
    members = members_of(samples, share.dealt("samples"), "shipment", [*_MEMBER_COLUMNS, *value_names(atlas)])
    return {"samples": samples, "members": members, "shipments": _compare_shipments(atlas, names, members, sides)}


def _compare_samples(atlas: Atlas, names: tuple[str, str], samples: Samples, sides: dict[int, Sides]) -> pa.Table:
    size, measured = len(samples), (~np.isnan(samples.values)).sum(axis=1)
    # A value that may be on another lab's scale would push the ratio one way for every sample.
    doubted = samples.measured.doubtful & ~np.isnan(samples.values)
    samples = replace(samples, measured=replace(samples.measured, values=np.where(doubted, np.nan, samples.values)))
    found, used = {name: np.full(size, np.nan) for name in _FIGURES}, np.zeros(size, np.int32)
    for genus, panel, rows, values in samples.by_panel(atlas):
        used[rows] = panel.used(values)
        found["covered_a"][rows], found["covered_b"][rows] = sides[genus.index].covered
        if comparison := sides[genus.index].comparison(genus, panel):
            for name, figures in vars(comparison.compare(values)).items():
                found[name][rows] = figures
            found["misleading"][rows] = comparison.misleading(found["log10_ratio"][rows])
            found["cap"][rows] = comparison.cap

    about_data = comparisons.of_data(samples.rows, used, measured, doubted.sum(axis=1))
    remarks = comparisons.of_ratios(names, comparisons.Figures(**found))
    remarks.add(*reasons.given(about_data))
    remarks.add(*reasons.given(samples.rows["note"]))
    table = {name: samples.rows[name] for name in ("sample_id", "shipment_id", "supplier", "genus", "unsampled")}
    table |= {"reason": remarks.column(size), "about_data": about_data, "fault": reasons.placed_faults(samples.rows)}
    table |= {"analytes_used": used, "genus_index": samples.genus, "sample_row": samples.rows["sample_row"]}
    table |= samples.value_columns(atlas.cube.analytes)
    return _table(names, table, found)


def _compare_shipments(atlas: Atlas, names: tuple[str, str], members: pa.Table, sides: dict[int, Sides]) -> pa.Table:
    """A shipment's ratio is its samples' mean, counted as often as it has independent samples of each genus."""
    group, (genus, values) = members["group_row"].to_numpy(), tested_values(atlas, members)
    shipment = group - group[0]
    own, size = {name: members[name].to_numpy() for name in _FIGURES}, int(shipment[-1]) + 1
    usable = np.flatnonzero(~np.isnan(own["log10_ratio"]))
    every, used = (Ragged.from_pairs(shipment[rows], rows, size) for rows in (np.arange(len(members)), usable))

    total = np.zeros(size)
    for rows in (usable[each] for each in groups(genus[usable])):
        genus_map, (which, lot) = atlas[genus[rows[0]]], np.unique(shipment[rows], return_inverse=True)
        lots = Ragged.from_pairs(lot, np.arange(len(rows)), len(which))
        independent = independent_samples(genus_map.panels, values[rows][:, genus_map.columns], lots)
        total[which] += independent * np.bincount(lot, own["log10_ratio"][rows]) / lots.counts
    found = {name: every.reduce(np.fmin, own[name][every.values], np.nan) for name in ("cap", "covered_a", "covered_b")}
    found["log10_ratio"] = np.clip(total, -found["cap"], found["cap"])
    found |= {name: np.where(used.counts > 0, simes(used, own[name]), np.nan) for name in ("p_value_a", "p_value_b")}
    found["misleading"] = np.full(size, np.nan)
    first = used.values[used.offsets[:-1][used.counts > 0]]
    for rows in (first[each] for each in groups(genus[first])):
        genus_map = atlas[genus[rows[0]]]
        for panel, some in genus_map.panels.split(values[rows][:, genus_map.columns]):
            if comparison := sides[genus_map.index].comparison(genus_map, panel):
                found["misleading"][shipment[rows[some]]] = comparison.misleading(
                    found["log10_ratio"][shipment[rows[some]]]
                )

    remarks = comparisons.of_ratios(names, comparisons.Figures(**found))
    for_each = (used.reduce(np.fmax, side * own["log10_ratio"][used.values], np.nan) for side in (1, -1))
    comparisons.of_mixtures(remarks, *for_each)
    remarks.extend(joint_origins.of_members(members, every, "about_data"), 0)
    heads = members.take(every.offsets[:-1])
    sampled = heads["group_samples"].to_numpy()
    comparisons.of_unsampled(remarks, sampled)
    table = {"shipment_id": heads["group_id"], "supplier": heads["supplier"], "samples": sampled}
    table |= {"samples_used": used.counts, "reason": remarks.column(size), "rank": group[0] + np.arange(size)}
    return _table(names, table, found)


def _table(names: tuple[str, str], table: dict[str, object], found: dict[str, np.ndarray]) -> pa.Table:
    table |= {column: pa.array(values.astype(np.float32), from_pandas=True) for column, values in found.items()}
    table |= comparisons.verdict_columns(names, comparisons.Figures(**found))
    return pa.table(table)
