"""Read a reference or a batch of samples, from one table or from many."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs.analytes import label
from timbercube.inputs.lab.headers import canonical
from timbercube.inputs.lab.manifest import MANIFEST_ROLES, join_manifest
from timbercube.inputs.lab.parts import Reader
from timbercube.inputs.lab.table import TEXT_COLUMNS, Draft, LabTable, Part
from timbercube.inputs.sheets import check_size
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "Sequence[InputFile] | pd.DataFrame"

_REFERENCE_ROLES = ("sample_id", "genus", "lon", "lat", "site", "country", "lab", "replicate")
_MAX_NOTES = 200


def read_reference(source: Source, analytes: Sequence[str] = ()) -> LabTable:
    """Trees of known position. `analytes` keeps only those named, and may name any other numeric column."""
    wanted = tuple(dict.fromkeys(map(canonical, analytes)))
    if taken := [name for name in wanted if name.lower() in _REFERENCE_ROLES]:
        raise InputError(f"{taken[0]} cannot be an analyte. Remove it from --analytes.")
    reader = Reader(_REFERENCE_ROLES, required=("genus", "lon", "lat"), wanted=wanted or None, learns_units=True)
    draft = _read(source, reader, Draft(["lon", "lat", *wanted]))
    if absent := [name for name in wanted if name not in reader.used.values()]:
        raise InputError(
            f"--analytes names {', '.join(absent)}, but the reference has no such column. "
            f"Its other columns are: {', '.join(reader.ignored) or 'none'}."
        )
    table = _finish(draft, reader, {})
    table.rows["lon"], table.rows["lat"] = table.values[:, :2].T
    table.analytes, table.values = table.analytes[2:], table.values[:, 2:].copy()
    return table


def read_samples(
    source: Source, analytes: Sequence[str], units: Mapping[str, str], manifest: Source | None = None
) -> LabTable:
    """Samples to test, with their values in the order of a cube's `analytes` and in its `units`."""
    reader = Reader(TEXT_COLUMNS, wanted=tuple(analytes), units=dict(units))
    if isinstance(source, Sequence) and isinstance(manifest, Sequence):
        # The manifest is often kept in the folder with the sheets.
        listed = {file.url for file in manifest}
        source = [file for file in source if file.url not in listed] or source
    draft = _read(source, reader, Draft(list(analytes)))
    if absent := [label(name) for name in analytes if name not in reader.used.values()]:
        reader.notes.append(f"No column gives {', '.join(absent)}, which the cube has.")
    if manifest is None:
        return _finish(draft, reader, {})
    listing, entries = Reader(MANIFEST_ROLES, wanted=()), Draft([])
    for file in _each(manifest):
        for part in listing.parts(file):
            entries.append(part)
    reader.used |= listing.used
    reader.ignored |= listing.ignored
    reader.notes += listing.notes
    return _finish(draft, reader, join_manifest(draft, entries, reader.notes))


def _each(source: Source) -> Sequence[InputFile | pd.DataFrame]:
    if isinstance(source, Sequence) and not source:
        raise InputError("No table was given. Name a file or a folder of them.")
    return source if isinstance(source, Sequence) else [source]


def _read(source: Source, reader: Reader, draft: Draft) -> Draft:
    """A file that cannot be read becomes one row with a fault, unless no file can be."""
    files, errors = _each(source), []
    for file in files:
        try:
            for part in reader.parts(file):
                draft.append(part)
        except InputError as error:
            errors.append(error)
            if len(errors) == len(files):
                raise errors[0] from None
            stub = Part(file.name, np.zeros(1, int), {"sample_id": pa.array([file.name])})
            stub.faults.add([0], str(error))
            draft.append(stub)
        check_size("The input", len(draft))
    return draft


def _finish(draft: Draft, reader: Reader, joined: dict[str, pa.Array]) -> LabTable:
    rows = draft.frame({role: joined[role] if role in joined else draft.pop_text(role) for role in TEXT_COLUMNS})
    notes = list(dict.fromkeys(reader.notes))
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more notes are not shown."]
    ignored = [header for header in reader.ignored if header not in reader.used]
    return LabTable(rows, draft.names, draft.values, reader.units, reader.used, ignored, notes)
