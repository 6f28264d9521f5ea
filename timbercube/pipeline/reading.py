"""The tasks that read a batch of samples, and leave its rows on their workers' disks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.execution.workers import Step, Workers
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.lab import LabTable, independent_groups, stream_samples
from timbercube.inputs.sources import Gathered
from timbercube.inputs.tables import check_size
from timbercube.runs.large_tables import LargeTable
from timbercube.samples.certificates import fingerprints
from timbercube.samples.scales import map_materials

_MOST_NOTES = 200


@dataclass(frozen=True)
class ReadingNotes:
    """What the readers have to say of a whole input. `used` maps each header to what it was read as."""

    used: dict[str, str]
    ignored: list[str]
    notes: list[str]

    @property
    def record(self) -> dict[str, Any]:
        return {"columns": {"used": self.used, "ignored": self.ignored}, "notes": self.notes}


def reading_tasks(
    workers: Workers, atlas: Atlas, samples: Gathered, manifest: Gathered, columns: ColumnMap
) -> list[Step]:
    """A task for each group of files that can be read on its own.

    Each gives a `LargeTable` of `with_fingerprints`, with `ReadingNotes` about it.
    """
    analytes, units, groups = atlas.cube.analytes, atlas.cube.units, [samples.source]
    if isinstance(samples.source, list):
        groups = independent_groups(samples.source, manifest.source, analytes, columns)
    read = partial(
        _read, analytes, units, map_materials(atlas), workers.portable(manifest.source), columns, len(groups) > 1
    )
    return [workers.task("read-samples", partial(read, workers.portable(group))) for group in groups]


def _read(
    analytes: list[str],
    units: dict[str, str],
    materials: dict[str, str],
    manifest: Callable[[], Any],
    columns: ColumnMap,
    one_of_several: bool,
    source: Callable[[], Any],
) -> LargeTable:
    about: list[ReadingNotes] = []

    def pieces() -> Iterator[pa.Table]:
        for table in stream_samples(source(), analytes, units, manifest(), columns, one_of_several, materials):
            about.append(ReadingNotes(table.columns_used, table.columns_ignored, table.notes))
            yield with_fingerprints(table)

    read = LargeTable(pieces())
    read.about = about[-1]
    return read


def with_fingerprints(table: LabTable) -> pa.Table:
    marks = fingerprints(np.where(table.censored, np.nan, table.values), table.analytes)
    return table.to_arrow().append_column("fingerprint", marks)


def joint_notes(pieces: Sequence[LargeTable]) -> ReadingNotes:
    """The notes on all the files. Raises if together they have too many rows."""
    check_size("The input", sum(map(len, pieces)))
    used = {header: meaning for piece in pieces for header, meaning in piece.about.used.items()}
    ignored = dict.fromkeys(header for piece in pieces for header in piece.about.ignored if header not in used)
    notes = list(dict.fromkeys(note for piece in pieces for note in piece.about.notes))
    if len(pieces) > 1 and len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = ["More notes are not shown."]
    return ReadingNotes(used, list(ignored), notes)
