"""How each table and column of a file would be read, for a user to check and correct before anything is tested."""

from collections.abc import Sequence
from dataclasses import dataclass

from timbercube.inputs.lab import kinds
from timbercube.inputs.lab.parts import Reader
from timbercube.inputs.tables import Table
from timbercube.inputs.tables.layout import Doubt
from timbercube.inputs.tables.wanted import COLUMNS, COMPANIONS, IGNORE, LONG_ROLES, TABLE_MEANINGS, ColumnMap
from timbercube.storage import InputFile

__all__ = ["TABLE_MEANINGS", "ColumnPreview", "TablePreview", "meanings", "preview_tables"]

_CELLS_SHOWN = 3


@dataclass(frozen=True)
class ColumnPreview:
    header: str  # as --columns can name it
    read_as: str  # a role or an analyte, or "" if the column is not used
    unit: str
    cells: list[str]
    guess: str  # what an unused column most likely is, or ""
    doubt: str  # why it may matter, or ""


@dataclass(frozen=True)
class TablePreview:
    name: str
    key: str  # as --columns can name it
    read_as: str  # one of `TABLE_MEANINGS`
    why: str
    columns: list[ColumnPreview]


def meanings(analytes: Sequence[str]) -> list[str]:
    """What --columns may say that a column of a sample sheet or a manifest is."""
    roles = [role for role in kinds.SAMPLE_ROLES if role not in ("site", "country", "check", "peak")]
    return list(dict.fromkeys([*roles, *kinds.MANIFEST_ROLES, *LONG_ROLES, *COMPANIONS, *analytes, IGNORE]))


def preview_tables(file: InputFile, analytes: Sequence[str], columns: ColumnMap | None = None) -> list[TablePreview]:
    """The tables of a file of samples, or with no `analytes` of a manifest, even if they lack what they need."""
    wanted = kinds.of_samples(analytes, columns) if analytes else kinds.of_manifest(columns)
    previews = []
    for table in Reader(wanted).tables(file):
        if table.sheet.passed_over:
            why = f"It was not read, because {table.sheet.passed_over}."
        elif not table.completes_others and table.problem:
            why = f"It cannot be used: {table.problem}."
        else:
            why = "It has a column for each sample." if table.read_as == COLUMNS else ""
        previews.append(TablePreview(table.sheet.name, table.key, table.read_as, why, _columns(table)))
    return previews


def _columns(table: Table) -> list[ColumnPreview]:
    sheet, layout, previews = table.sheet, table.layout, []
    read_as, units = layout.read_as, {column.index: column.heading.unit for column in layout.measured}
    for at, header in enumerate([] if sheet.passed_over else sheet.headers):
        doubt, shown = layout.doubts.get(at, Doubt("")), sheet.first_cells(at)[:_CELLS_SHOWN]
        if header or shown:
            name = header if table.is_reshaped and header else sheet.column_name(at)
            unit = units.get(at, doubt.unit)
            previews.append(ColumnPreview(name, read_as.get(at, ""), unit, shown, doubt.guess, doubt.sentence))
    return previews
