"""Gather a run's samples by shipment or by supplier, for the jobs that judge them together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.inference.origin.whereabouts.joint_origin import GenusSamples, JointOrigins, locate_together
from timbercube.reports.phrases import either, filled
from timbercube.samples.prepared import with_columns

GROUP_COLUMNS = {"shipment": "shipment_id", "supplier": "supplier"}
# Even a stand's thousand samples count as only about ten independent ones, so more than this add nothing.
MOST_MEMBERS = 256


def members_of(samples: pa.Table, dealt: pa.Table, by: str, columns: Sequence[str]) -> pa.Table:
    """The `columns` of a partition's drawn samples, sorted by group, with what was `dealt` of their groups.

    `group_row` numbers the groups in order of first appearance. `group_samples` leaves out a manifest's rows with no
    sample, which stand among the members and count in `group_size`. A sample that names no group lends it its own id.
    """
    named = samples[GROUP_COLUMNS[by]]
    added = {name: dealt[name] for name in ("group_row", "group_size", "group_samples", "sample_row")}
    members = with_columns(
        samples.select(columns), group_id=either(filled(named), named, samples["sample_id"]), **added
    )
    return members.filter(dealt["drawn"]).sort_by("group_row")


def value_names(atlas: Atlas) -> list[str]:
    """The stored columns that hold what was tested."""
    return ["genus_index", *(f"value:{name}" for name in atlas.cube.analytes)]


def tested_values(atlas: Atlas, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Stored rows' indices among the cube's genera, or -1, and their values in the lab's units."""
    genus, *values = (table[name].to_numpy() for name in value_names(atlas))
    return genus, np.column_stack(values)


def joint_origins(
    atlas: Atlas, genus: np.ndarray, values: np.ndarray, group: np.ndarray, alpha: float
) -> Iterator[JointOrigins]:
    """The joint origins of the groups that have a usable sample, some at a time."""
    usable = np.flatnonzero((genus >= 0) & ~np.isnan(values).all(axis=1))
    usable = usable[np.argsort(group[usable], kind="stable")]
    genera_of, groups_with = defaultdict(set), defaultdict(list)
    for each, index in zip(group[usable].tolist(), genus[usable].tolist(), strict=True):
        genera_of[each].add(index)
    for each, genera in genera_of.items():
        groups_with[tuple(sorted(genera))].append(each)
    for indices, groups in groups_with.items():
        rows, parts = usable[np.isin(group[usable], groups)], []
        for index in indices:
            mine, genus_map = rows[genus[rows] == index], atlas[index]
            parts.append(
                GenusSamples(genus_map.panels, genus_map.mapped, values[mine][:, genus_map.columns], group[mine])
            )
        yield from locate_together(parts, alpha)
