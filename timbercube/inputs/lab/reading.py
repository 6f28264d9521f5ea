"""Read a reference, a batch of samples, a bridge or a manifest, from one table or from many."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.analytes import recognise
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
from timbercube.inputs.lab.table import UNNAMED, LabTable, Part, assemble
from timbercube.inputs.statements import is_statement
from timbercube.inputs.tables import check_rows
from timbercube.storage import InputFile

Source: TypeAlias = Sequence[InputFile] | pd.DataFrame

STREAMED_ROWS = 2**17


def read_reference(source: Source, analytes: Sequence[str] = (), columns: ColumnMap | None = None) -> LabTable:
    """Trees of known position.

    `analytes` keeps only those named, and may name any other numeric column. `columns` says what a lab's own headers
    mean.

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
    table = assemble(_parts(source, reader), ["lon", "lat", *wanted])
    if absent := [name for name in wanted if name not in reader.used.values()]:
        raise InputError(
            f"--analytes names {', '.join(absent)}, but the reference has no such column. "
            f"Its other columns are: {', '.join(reader.ignored) or 'none'}."
        )
    rows = table.rows.append_column("lon", [table.values[:, 0]]).append_column("lat", [table.values[:, 1]])
    values, uncertainty = table.values[:, 2:].copy(), table.uncertainty[:, 2:]
    table = LabTable(rows, table.analytes[2:], values, table.censored[:, 2:], uncertainty=uncertainty)
    return reader.described(merge_split_samples(without_repeats(table, reader.notes, across_files=True)))


def stream_samples(
    source: Source,
    analytes: Sequence[str],
    units: Mapping[str, str],
    manifest: Source | None = None,
    columns: ColumnMap | None = None,
    one_of_several: bool = False,
    materials: Mapping[str, str] | None = None,
) -> Iterator[LabTable]:
    """Samples to test, with their values in the order of a cube's `analytes` and in its `units`.

    `manifest` gives them their claims and shipments, and its rows that match no sample come last. Where a sheet has an
    analyte for several materials, the one in `materials` is taken, or else whole wood. A file that cannot be read
    becomes one row with a fault. If none can be, that is an error, unless the source is `one_of_several` groups.

    Each table has at most `STREAMED_ROWS`, and the last has all the notes and column names. Memory is bounded unless
    all samples must be seen together: those of a workbook, of sheets that have different columns, or of a manifest
    that names samples or holds statements. Otherwise, the rows of a split sample are merged only within one table.
    """
    reader = Reader(kinds.of_samples(analytes, columns), WantedScales(dict(units), dict(materials or {})))
    if isinstance(source, Sequence) and isinstance(manifest, Sequence):
        # The manifest is often kept in the folder with the sheets.
        listed = {file.url for file in manifest}
        source = [file for file in source if file.url not in listed] or source
    listing = None if manifest is None else Manifest(_manifest_rows(manifest, reader.of_manifest()))
    reader.listed_ids = listing and listing.sample_ids
    is_together = listing is not None and listing.needs_all_samples
    is_together = is_together or (isinstance(source, Sequence) and not are_alike(_each(source), analytes, columns))
    for parts in limits.in_lots(_parts(source, reader, one_of_several), len, np.inf if is_together else STREAMED_ROWS):
        table = _sample_table(parts, analytes)
        table = reader.with_doubts(listing.complete(table) if listing else table)
        yield from _cut(reader.described(merge_split_samples(without_repeats(table, reader.notes, across_files=False))))
    if listing and listing.has_unsampled:
        yield from _cut(reader.described(listing.unsampled(table, reader.notes)))


def read_samples(*args: Any, **options: Any) -> LabTable:
    """All of `stream_samples` as one table.

    >>> table = read_samples(pd.DataFrame({"id": ["a", "b"], "Sr (%)": ["0.5", "<0.01"]}), ["Sr"], {"Sr": "mg/kg"})
    >>> table.values.tolist(), table.censored.tolist()
    ([[5000.0], [100.0]], [[0], [-1]])
    """
    *others, last = stream_samples(*args, **options)
    rows = pa.concat_tables([table.to_arrow() for table in (*others, last)], promote_options="default")
    whole = LabTable.from_arrow(rows, last.analytes, last.units)
    return replace(whole, columns_used=last.columns_used, columns_ignored=last.columns_ignored, notes=last.notes)


def read_bridge(
    source: Source, analytes: Sequence[str], units: Mapping[str, str], columns: ColumnMap | None = None
) -> LabTable:
    """Pieces that were measured in two ways, with a row for each piece and way, tied by `sample_id`.

    A row whose headers name several materials gives a row for each. No `analytes` means all that the table has.

    >>> table = read_bridge(pd.DataFrame({"id": ["a"], "d13C_wood": [-27], "d13C_cellulose": [-25.5]}), (), {})
    >>> table.rows["material"].to_pylist(), table.values.tolist()
    (['whole wood', 'cellulose'], [[-27.0], [-25.5]])
    """
    reader = Reader(kinds.of_bridge(analytes, columns), WantedScales(dict(units)), each_material=True)
    return reader.described(assemble(_parts(source, reader), analytes))


def read_manifest(source: Source, columns: ColumnMap | None = None) -> LabTable:
    """A manifest's own rows, from tables or TRACES statements, as a table with no analytes.

    A shipment may have several rows. Each has the whole shipment's `reference`, `date` and `volume`.

    >>> frame = pd.DataFrame({"shipment": ["A", "A"], "species": ["birch", "pine"], "volume": [20, 5.5]})
    >>> read_manifest(frame).rows.select(["genus", "volume"]).to_pydict()
    {'genus': ['Betula', 'Pinus'], 'volume': [25.5, 25.5]}
    """
    reader = Reader(kinds.of_manifest(columns))
    rows = with_statement_claims(by_shipment(link_statements(_manifest_rows(source, reader))))
    return reader.described(LabTable.unmeasured(rows.drop_columns(STATEMENT_COLUMNS), []))


def _manifest_rows(source: Source, reader: Reader) -> pa.Table:
    parts: list[Part] = []
    for file in _each(source):
        if isinstance(file, InputFile) and is_statement(file.path):
            parts.append(statement_part(file))
            tidy_text(parts[-1])
        elif isinstance(file, InputFile) and file.name.lower().endswith(".xml") and len(source) > 1:
            reader.notes.append(f"{file.name} is no TRACES statement, and was not read as a manifest.")
        else:
            parts += reader.parts(file)
    if not parts:
        raise InputError("The manifest holds neither a table nor a TRACES statement. Give it one.")
    table = assemble(parts, ["volume"], STATEMENT_COLUMNS)
    return table.rows.append_column("volume", pa.array(table.values[:, 0], from_pandas=True))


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


def _sample_table(parts: Iterable[Part], analytes: Sequence[str]) -> LabTable:
    table = assemble(parts, analytes)
    table.rows = table.rows.append_column("volume", pa.nulls(len(table), pa.float64()))
    table.rows = table.rows.append_column("unsampled", pa.repeat(False, len(table)))
    table.rows = table.rows.append_column("unnamed", pc.match_substring(table.rows["note"], UNNAMED))
    return table


def _cut(table: LabTable) -> Iterator[LabTable]:
    return (table.take(slice(start, start + STREAMED_ROWS)) for start in range(0, len(table), STREAMED_ROWS))
