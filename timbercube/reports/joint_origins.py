"""The sentences on the joint origin of a shipment's or a supplier's samples."""

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import Ragged
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import codes, either, filled, phrase, text

_MOST_QUOTED = 3


def listed(members: pa.Table, groups: Ragged, column: str) -> pa.Array:
    """For each group, the first few distinct texts that its members have in a column."""
    remarks, chosen = Remarks(), _first_few(members, groups, column)
    remarks.add(chosen.owners, text(members[column].take(chosen.values)))
    return remarks.column(len(groups), ";" if column == "genus" else " ")


def of_members(members: pa.Table, groups: Ragged, column: str = "reason") -> Remarks:
    """What was said of the first few samples of each group, and a word if only some of a large group were used."""
    remarks, chosen = Remarks(), _first_few(members, groups, column)
    quoted = members.take(chosen.values)
    remarks.add(chosen.owners, phrase("Sample ", quoted["sample_id"], ": ", quoted[column]))
    size = members["group_size"].to_numpy()[groups.offsets[:-1]]
    large = np.flatnonzero(size > groups.counts)
    remarks.add(large, phrase("A draw of ", groups.counts[large], " of its ", size[large], " samples was used."))
    return remarks


def of_groups(members: pa.Table, groups: Ragged, used: np.ndarray, unplaced: np.ndarray, apart: np.ndarray) -> Remarks:
    remarks = Remarks()
    remarks.add(
        np.flatnonzero(apart),
        "These samples do not share one origin: no mapped place fits them all. The estimate is a compromise, so "
        "locate them one by one.",
    )
    lost = np.flatnonzero(unplaced)
    none = "It has no sample that can be located."
    why = either(used[lost] > 0, "Their genera's maps have no ground in common.", none)
    remarks.add(lost, why)
    remarks.extend(of_members(members, groups), 0)
    return remarks


def _first_few(members: pa.Table, groups: Ragged, column: str) -> Ragged:
    chosen = groups.where(filled(members[column]) & Ragged(groups.offsets, codes(members[column])).is_first())
    return chosen.where(np.arange(len(chosen.values)) - chosen.offsets[chosen.owners] < _MOST_QUOTED)
