"""Read a reference, a batch of samples or a manifest, from one table or from many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs.analytes import label
from timbercube.inputs.columns import NO_COLUMNS, ColumnMap
from timbercube.inputs.lab.groups import are_alike
from timbercube.inputs.lab.headers import canonical
from timbercube.inputs.lab.manifest import MANIFEST_ROLES, join_manifest
from timbercube.inputs.lab.parts import Reader
from timbercube.inputs.lab.table import Draft, LabTable, Part
from timbercube.inputs.sheets import check_rows, check_size
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "Sequence[InputFile] | pd.DataFrame"

STREAMED_ROWS = 2**17

_SAMPLE_ROLES = (
    *("sample_id", "genus", "claim", "shipment_id", "supplier", "replicate", "lab", "site", "country", "material"),
)
_REFERENCE_ROLES = ("sample_id", "genus", "lon", "lat", "site", "country", "lab", "replicate", "material")
_MAX_NOTES = 200


def read_reference(source: Source, analytes: Sequence[str] = (), columns: ColumnMap | None = None) -> LabTable:
    """Trees of known position. `analytes` keeps only those named, and may name any other numeric column."""
    wanted = tuple(dict.fromkeys(map(canonical, analytes)))
    if taken := [name for name in wanted if name.lower() in _REFERENCE_ROLES]:
        raise InputError(f"{taken[0]} cannot be an analyte. Remove it from --analytes.")
    required = ("genus", "lon", "lat")
    reader = Reader(_REFERENCE_ROLES, required, wanted or None, learns_units=True, columns=columns or NO_COLUMNS)
    table = _table(_parts(source, reader), ["lon", "lat", *wanted])
    if absent := [name for name in wanted if name not in reader.used.values()]:
        raise InputError(
            f"--analytes names {', '.join(absent)}, but the reference has no such column. "
            f"Its other columns are: {', '.join(reader.ignored) or 'none'}."
        )
    rows = table.rows.append_column("lon", [table.values[:, 0]]).append_column("lat", [table.values[:, 1]])
    return _described(LabTable(rows, table.analytes[2:], table.values[:, 2:].copy(), table.censored[:, 2:]), reader)


def read_samples(
    source: Source,
    analytes: Sequence[str],
    units: Mapping[str, str],
    manifest: Source | None = None,
    columns: ColumnMap | None = None,
    one_of_several: bool = False,
) -> LabTable:
    """Samples to test, whole, with their values in the order of a cube's `analytes` and in its `units`.

    `manifest` gives them their claims and shipments, and `columns` says what a lab's own headers mean. A file that
    cannot be read becomes one row with a fault. If none can be read that is an error, unless the source is
    `one_of_several` groups.
    """
    reader = _sample_reader(analytes, units, columns)
    if isinstance(source, Sequence) and isinstance(manifest, Sequence):
        # The manifest is often kept in the folder with the sheets.
        listed = {file.url for file in manifest}
        source = [file for file in source if file.url not in listed] or source
    table = _sample_table(_parts(source, reader, one_of_several), analytes)
    if manifest is not None:
        listing = read_manifest(manifest, columns)
        reader.used |= listing.columns_used
        reader.ignored |= dict.fromkeys(listing.columns_ignored)
        reader.notes += listing.notes
        table = join_manifest(table, listing.rows, reader.notes)
    return _described(table, reader)


def stream_samples(
    source: Source,
    analytes: Sequence[str],
    units: Mapping[str, str],
    manifest: Source | None = None,
    columns: ColumnMap | None = None,
    one_of_several: bool = False,
) -> Iterator[LabTable]:
    """The rows of `read_samples`, in tables of at most `STREAMED_ROWS`. The last has all the notes and column names.

    Memory is bounded unless tables must be joined, as with a manifest or with sheets that have different columns.
    """
    if manifest is not None or (isinstance(source, Sequence) and not are_alike(source, analytes, columns)):
        whole = read_samples(source, analytes, units, manifest, columns, one_of_several)
        yield from _slices(whole)
        return
    reader = _sample_reader(analytes, units, columns)
    waiting: list[Part] = []
    size = 0
    for part in _parts(source, reader, one_of_several):
        if waiting and size + len(part) > STREAMED_ROWS:
            yield from _slices(_described(_sample_table(waiting, analytes), reader))
            waiting, size = [], 0
        waiting.append(part)
        size += len(part)
    yield from _slices(_described(_sample_table(waiting, analytes), reader))


def read_manifest(source: Source, columns: ColumnMap | None = None) -> LabTable:
    """A manifest's own rows, as a table with no analytes. A shipment may have several."""
    reader = Reader(MANIFEST_ROLES, wanted=(), columns=columns or NO_COLUMNS)
    table = _table((part for file in _each(source) for part in reader.parts(file)), ["volume"])
    rows = table.rows.append_column("volume", pa.array(table.values[:, 0], from_pandas=True))
    return _described(LabTable(rows, [], table.values[:, 1:], table.censored[:, 1:]), reader)


def _sample_reader(analytes: Sequence[str], units: Mapping[str, str], columns: ColumnMap | None) -> Reader:
    return Reader(_SAMPLE_ROLES, wanted=tuple(analytes), units=dict(units), columns=columns or NO_COLUMNS)


def _each(source: Source) -> Sequence[InputFile | pd.DataFrame]:
    if isinstance(source, Sequence) and not source:
        raise InputError("No table was given. Name a file or a folder of them.")
    return source if isinstance(source, Sequence) else [source]


def _parts(source: Source, reader: Reader, one_of_several: bool = False) -> Iterator[Part]:
    """A file that cannot be read becomes one row with a fault, unless no file can be."""
    files, errors, rows = _each(source), [], 0
    if isinstance(source, Sequence) and len(source) > 1:
        check_rows(source)
    for file in files:
        try:
            for part in reader.parts(file):
                rows += len(part)
                yield part
        except InputError as error:
            errors.append(error)
            if len(errors) == len(files) and not one_of_several:
                raise errors[0] from None
            stub = Part(file.name, np.zeros(1, int), {"sample_id": pa.array([file.name])})
            stub.faults.add([0], str(error))
            yield stub
        check_size("The input", rows)


def _table(parts: Iterable[Part], names: Sequence[str]) -> LabTable:
    draft = Draft(names)
    for part in parts:
        draft.append(part)
    return draft.table()


def _sample_table(parts: Iterable[Part], analytes: Sequence[str]) -> LabTable:
    table = _table(parts, analytes)
    table.rows = table.rows.append_column("volume", pa.nulls(len(table), pa.float64()))
    table.rows = table.rows.append_column("unsampled", pa.repeat(False, len(table)))
    return table


def _slices(table: LabTable) -> Iterator[LabTable]:
    return (table.take(slice(start, start + STREAMED_ROWS)) for start in range(0, len(table), STREAMED_ROWS))


def _described(table: LabTable, reader: Reader) -> LabTable:
    """The table, with what the reader has to say so far about the whole input."""
    notes = list(dict.fromkeys(reader.notes))
    if absent := [label(name) for name in reader.wanted or () if name not in reader.used.values()]:
        notes.append(f"No column gives {', '.join(absent)}, which the cube has.")
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more notes are not shown."]
    table.units, table.columns_used, table.notes = dict(reader.units), dict(reader.used), notes
    table.columns_ignored = [header for header in reader.ignored if header not in reader.used]
    return table
