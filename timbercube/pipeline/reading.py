"""The tasks that read a batch of samples, and leave its rows on their workers' disks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.execution.workers import Step, Workers
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.lab import LabTable, independent_groups, read_manifest, stream_samples
from timbercube.inputs.lab.remarks import gathered
from timbercube.inputs.lab.table import TEXT_COLUMNS
from timbercube.inputs.limits import check_size
from timbercube.pipeline.batch import Batch
from timbercube.reports.phrases import TEXT, codes, either, filled, phrase
from timbercube.runs.large_tables import LargeTable, blocks_of
from timbercube.runs.parts import ROWS_A_PART
from timbercube.samples.certificates import LARGEST_VALUE, fingerprints
from timbercube.samples.prepared import with_columns
from timbercube.samples.scales import map_materials

_MOST_NOTES = 200
_NO_ROWS = pa.schema(
    dict.fromkeys([*TEXT_COLUMNS, "file", "note", "fault"], TEXT) | {"row": pa.int64(), "volume": pa.float64()}
).empty_table()


@dataclass(frozen=True)
class ReadingNotes:
    """What the readers have to say of a whole input. `used` maps each header to what it was read as."""

    used: dict[str, str]
    ignored: list[str]
    notes: list[str]

    @property
    def record(self) -> dict[str, Any]:
        return {"columns": {"used": self.used, "ignored": self.ignored}, "notes": self.notes}


def reading_tasks(workers: Workers, batch: Batch) -> list[Step]:
    """A task for each group of files that can be read on its own.

    Each gives a `LargeTable` of `as_read`, with `ReadingNotes` about it.
    """
    cube, groups = batch.atlas.cube, [batch.samples.source]
    if batch.samples.source is None:
        read_listed = partial(_read_paperwork, cube.analytes, batch.columns, workers.portable(batch.manifest.source))
        return [workers.task("read-manifest", read_listed)]
    if isinstance(batch.samples.source, list):
        groups = independent_groups(batch.samples.source, batch.manifest.source, cube.analytes, batch.columns)
    stream = partial(
        stream_samples,
        analytes=cube.analytes,
        units=cube.units,
        columns=batch.columns,
        one_of_several=len(groups) > 1,
        materials=map_materials(batch.atlas),
    )
    read = partial(_read, stream, batch.lab, workers.portable(batch.manifest.source))
    return [workers.task("read-samples", partial(read, workers.portable(group))) for group in groups]


def _read(
    stream: Callable[..., Iterator[LabTable]], lab: str, manifest: Callable[[], Any], source: Callable[[], Any]
) -> LargeTable:
    about: list[ReadingNotes] = []

    def pieces() -> Iterator[pa.Table]:
        for table in stream(source(), manifest=manifest()):
            about.append(ReadingNotes(table.columns_used, table.columns_ignored, table.notes))
            if lab:
                table.rows = with_columns(table.rows, lab=either(filled(table.rows["lab"]), table.rows["lab"], lab))
            yield as_read(table)

    read = LargeTable(pieces())
    read.about = about[-1]
    return read


def _read_paperwork(analytes: list[str], columns: ColumnMap, manifest: Callable[[], Any]) -> LargeTable:
    """With no lab sheet, each row of the manifest stands for the samples that its shipment lacks."""
    source, about = manifest(), ReadingNotes({}, [], [])
    rows = _NO_ROWS
    if source is not None:
        listed = read_manifest(source, columns)
        rows, about = listed.rows, ReadingNotes(listed.columns_used, listed.columns_ignored, listed.notes)
    named, has_id = filled(rows["sample_id"]), filled(rows["sample_id"]) | filled(rows["shipment_id"])
    shipment = codes(pc.utf8_lower(rows["shipment_id"]))
    for name in ("claim", "genus"):
        whole = gathered(either(~named & has_id, rows[name]), shipment, shipment.max(initial=-1) + 1, ";")
        rows = rows.append_column(f"listed_{name}", whole.take(shipment))
    rows = with_columns(
        rows,
        sample_id=either(named, rows["sample_id"], phrase(rows["file"], " row ", rows["row"])),
        fault=either(has_id, rows["fault"], "The manifest row has neither a sample_id nor a shipment_id. Give it one."),
        note=either(has_id, "No sample of it has been screened."),
        unsampled=has_id,
        unnamed=~named,
    )

    def pieces() -> Iterator[pa.Table]:
        for block in blocks_of(len(rows), ROWS_A_PART):
            shape = len(block), len(analytes)
            yield as_read(
                LabTable(rows[block.start : block.stop], analytes, np.full(shape, np.nan), np.zeros(shape, np.int8))
            )

    read = LargeTable(pieces())
    read.about = about
    return read


def as_read(table: LabTable) -> pa.Table:
    """The rows of `LabTable.to_arrow`, with their `fingerprint`. Values keep the precision that the test has."""
    table = replace(table, values=np.clip(table.values, -LARGEST_VALUE, LARGEST_VALUE).astype(np.float32))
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
