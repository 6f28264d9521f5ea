"""Read a reference, a batch of samples, a bridge or a manifest, from one table or from many."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.analytes import label, recognise
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.lab import kinds
from timbercube.inputs.lab.groups import are_alike
from timbercube.inputs.lab.manifest import Manifest
from timbercube.inputs.lab.paperwork import by_shipment
from timbercube.inputs.lab.parts import Reader, tidy_text, unreadable_part
from timbercube.inputs.lab.scales import WantedScales
from timbercube.inputs.lab.split_samples import merge_split_samples, without_repeats
from timbercube.inputs.lab.statement_rows import (
    STATEMENT_COLUMNS,
    link_statements,
    statement_part,
    with_statement_claims,
)
from timbercube.inputs.lab.table import UNNAMED, Draft, LabTable, Part
from timbercube.inputs.statements import is_statement
from timbercube.inputs.tables import check_rows
from timbercube.storage import InputFile

Source: TypeAlias = Sequence[InputFile] | pd.DataFrame

STREAMED_ROWS = 2**17
_MAX_NOTES = 200


def read_reference(source: Source, analytes: Sequence[str] = (), columns: ColumnMap | None = None) -> LabTable:
    """Trees of known position.

    `analytes` keeps only those named, and may name any other numeric column. `columns` says what a lab's own headers
    mean.

    >>> import pandas as pd
    >>> table = read_reference(pd.DataFrame({"species": ["birch"], "lon": ["24 30 E"], "lat": [52], "Sr": [3.5]}))
    >>> table.rows.select(["genus", "lon"]).to_pylist(), table.analytes
    ([{'genus': 'Betula', 'lon': 24.5}], ['Sr'])
    """
    wanted = tuple(dict.fromkeys(heading.name if (heading := recognise(name)) else name.strip() for name in analytes))
    if taken := [name for name in wanted if name.lower() in kinds.REFERENCE_ROLES]:
        raise InputError(f"{taken[0]} cannot be an analyte. Remove it from --analytes.")
    reader = Reader(kinds.of_reference(wanted, columns), WantedScales(is_reference=True))
    if isinstance(source, Sequence) and len(source) > 1:
        check_rows(source)
        reader.join_files(source)
    table = _table(_parts(source, reader), ["lon", "lat", *wanted])
    if absent := [name for name in wanted if name not in reader.used.values()]:
        raise InputError(
            f"--analytes names {', '.join(absent)}, but the reference has no such column. "
            f"Its other columns are: {', '.join(reader.ignored) or 'none'}."
        )
    rows = table.rows.append_column("lon", [table.values[:, 0]]).append_column("lat", [table.values[:, 1]])
    values, uncertainty = table.values[:, 2:].copy(), table.uncertainty[:, 2:]
    table = LabTable(rows, table.analytes[2:], values, table.censored[:, 2:], uncertainty=uncertainty)
    return _described(merge_split_samples(without_repeats(table, reader.notes, across_files=True)), reader)


def read_samples(
    source: Source,
    analytes: Sequence[str],
    units: Mapping[str, str],
    manifest: Source | None = None,
    columns: ColumnMap | None = None,
    one_of_several: bool = False,
    materials: Mapping[str, str] | None = None,
) -> LabTable:
    """Samples to test, whole, with their values in the order of a cube's `analytes` and in its `units`.

    `manifest` gives them their claims and shipments, and `columns` says what a lab's own headers mean. Where a sheet
    has an analyte for several materials, the one in `materials` is taken, or else whole wood. A file that cannot be
    read becomes one row with a fault. If none can be, that is an error, unless the source is `one_of_several` groups.

    >>> import pandas as pd
    >>> table = read_samples(pd.DataFrame({"id": ["a", "b"], "Sr (%)": ["0.5", "<0.01"]}), ["Sr"], {"Sr": "mg/kg"})
    >>> table.values.tolist(), table.censored.tolist()
    ([[5000.0], [100.0]], [[0], [-1]])
    """
    reader = _sample_reader(analytes, units, columns, materials)
    return LabTable.concatenate(list(_sample_tables(source, reader, manifest, one_of_several, streams=False)))


def stream_samples(
    source: Source,
    analytes: Sequence[str],
    units: Mapping[str, str],
    manifest: Source | None = None,
    columns: ColumnMap | None = None,
    one_of_several: bool = False,
    materials: Mapping[str, str] | None = None,
) -> Iterator[LabTable]:
    """The rows of `read_samples`, in tables of at most `STREAMED_ROWS`. The last has all the notes and column names.

    Memory is bounded unless all samples must be seen together: those of a workbook, of sheets that have different
    columns, or of a manifest that names samples or holds statements. Otherwise, the rows of a split sample are merged
    only within one table.
    """
    reader = _sample_reader(analytes, units, columns, materials)
    for table in _sample_tables(source, reader, manifest, one_of_several, streams=True):
        yield from (table.take(slice(start, start + STREAMED_ROWS)) for start in range(0, len(table), STREAMED_ROWS))


def read_bridge(
    source: Source, analytes: Sequence[str], units: Mapping[str, str], columns: ColumnMap | None = None
) -> LabTable:
    """Pieces that were measured in two ways, with a row for each piece and way, tied by `sample_id`.

    A row whose headers name several materials gives a row for each. No `analytes` means all that the table has.

    >>> import pandas as pd
    >>> table = read_bridge(pd.DataFrame({"id": ["a"], "d13C_wood": [-27], "d13C_cellulose": [-25.5]}), (), {})
    >>> table.rows["material"].to_pylist(), table.values.tolist()
    (['whole wood', 'cellulose'], [[-27.0], [-25.5]])
    """
    reader = Reader(kinds.of_bridge(analytes, columns), WantedScales(dict(units)), each_material=True)
    return _described(_table(_parts(source, reader), analytes), reader)


def read_manifest(source: Source, columns: ColumnMap | None = None) -> LabTable:
    """A manifest's own rows, from tables or TRACES statements, as a table with no analytes.

    A shipment may have several rows. Each has the whole shipment's `reference`, `date` and `volume`.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"shipment": ["A", "A"], "species": ["birch", "pine"], "volume": [20, 5.5]})
    >>> read_manifest(frame).rows.select(["genus", "volume"]).to_pydict()
    {'genus': ['Betula', 'Pinus'], 'volume': [25.5, 25.5]}
    """
    rows, reader = _manifest_rows(source, columns)
    rows = with_statement_claims(by_shipment(link_statements(rows))).drop_columns(STATEMENT_COLUMNS)
    return _described(LabTable(rows, [], np.empty((len(rows), 0)), np.empty((len(rows), 0), np.int8)), reader)


def _manifest_rows(source: Source, columns: ColumnMap | None) -> tuple[pa.Table, Reader]:
    reader, draft = Reader(kinds.of_manifest(columns)), Draft(["volume"])
    for file in _each(source):
        if isinstance(file, InputFile) and is_statement(file.path):
            tidy_text(part := statement_part(file))
            draft.append(part)
        elif isinstance(file, InputFile) and file.name.lower().endswith(".xml") and len(source) > 1:
            reader.notes.append(f"{file.name} is no TRACES statement, and was not read as a manifest.")
        else:
            for part in reader.parts(file):
                draft.append(part)
    if not len(draft):
        raise InputError("The manifest holds neither a table nor a TRACES statement. Give it one.")
    table = draft.table(STATEMENT_COLUMNS)
    return table.rows.append_column("volume", pa.array(table.values[:, 0], from_pandas=True)), reader


def _sample_reader(
    analytes: Sequence[str], units: Mapping[str, str], columns: ColumnMap | None, materials: Mapping[str, str] | None
) -> Reader:
    return Reader(kinds.of_samples(analytes, columns), WantedScales(dict(units), dict(materials or {})))


def _each(source: Source) -> Sequence[InputFile | pd.DataFrame]:
    if not isinstance(source, Sequence):
        return [source]
    if not source:
        raise InputError("No table was given. Name a file or a folder of them.")
    if len(source) > 1:
        check_rows(source)
    return source


def _parts(source: Source, reader: Reader, one_of_several: bool = False) -> Iterator[Part]:
    """A file that cannot be read becomes one row with a fault, unless no file can be."""
    files, errors, rows = _each(source), [], 0
    for file in files:
        try:
            for part in reader.parts(file):
                rows += len(part)
                yield part
        except InputError as error:
            errors.append(error)
            if len(errors) == len(files) and not one_of_several:
                raise errors[0] from None
            yield unreadable_part(file.name, str(error))
        limits.check_size("The input", rows)
    if not rows and not errors:
        raise InputError("--columns has every table ignored. Leave at least one to be read.")


def _table(parts: Iterable[Part], names: Sequence[str]) -> LabTable:
    draft = Draft(names)
    for part in parts:
        draft.append(part)
    return draft.table()


def _sample_table(parts: Iterable[Part], analytes: Sequence[str]) -> LabTable:
    table = _table(parts, analytes)
    table.rows = table.rows.append_column("volume", pa.nulls(len(table), pa.float64()))
    table.rows = table.rows.append_column("unsampled", pa.repeat(False, len(table)))
    table.rows = table.rows.append_column("unnamed", pc.match_substring(table.rows["note"], UNNAMED))
    return table


def _sample_tables(
    source: Source, reader: Reader, manifest: Source | None, one_of_several: bool, streams: bool
) -> Iterator[LabTable]:
    """The samples, in one table unless it `streams`, and then any manifest rows that match none."""
    if isinstance(source, Sequence) and isinstance(manifest, Sequence):
        # The manifest is often kept in the folder with the sheets.
        listed = {file.url for file in manifest}
        source = [file for file in source if file.url not in listed] or source
    listing = None if manifest is None else _manifest_for(reader, manifest)
    analytes = reader.wanted.analytes or ()
    streams &= listing is None or not listing.needs_all_samples
    streams = streams and (
        not isinstance(source, Sequence) or are_alike(_each(source), analytes, reader.wanted.columns)
    )
    parts = _parts(source, reader, one_of_several)
    for some in _in_lots(parts) if streams else [parts]:
        table = _sample_table(some, analytes)
        table = reader.with_doubts(listing.complete(table) if listing else table)
        table = merge_split_samples(without_repeats(table, reader.notes, across_files=False))
        yield _described(table, reader)
    if listing and listing.has_unsampled:
        yield _described(listing.unsampled(table, reader.notes), reader)


def _manifest_for(reader: Reader, source: Source) -> Manifest:
    """Read a manifest, and tell the samples' reader what it needs to know of it."""
    rows, own = _manifest_rows(source, reader.wanted.columns)
    manifest = Manifest(rows)
    reader.listed_ids, reader.joins_worksheets = manifest.sample_ids, False
    reader.used |= own.used
    reader.ignored |= own.ignored
    reader.notes += own.notes
    reader.doubts |= own.doubts
    return manifest


def _in_lots(parts: Iterator[Part]) -> Iterator[list[Part]]:
    """Consecutive parts that have at most `STREAMED_ROWS` between them, unless one alone has more."""
    lot: list[Part] = []
    size = 0
    for part in parts:
        if lot and size + len(part) > STREAMED_ROWS:
            yield lot
            lot, size = [], 0
        lot.append(part)
        size += len(part)
    yield lot


def _described(table: LabTable, reader: Reader) -> LabTable:
    """The table, with what the reader has to say so far about the whole input."""
    notes = list(dict.fromkeys(reader.notes))
    if absent := [label(name) for name in reader.wanted.analytes or () if name not in reader.used.values()]:
        notes.append(f"No column gives {', '.join(absent)}, which the cube has.")
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more notes are not shown."]
    table.units, table.columns_used, table.notes = dict(reader.scales.units), dict(reader.used), notes
    table.columns_ignored = [header for header in reader.ignored if header not in reader.used]
    return table
