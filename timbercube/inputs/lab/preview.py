"""What each column of a table would be read as, for a user to check before anything is tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.columns import NO_COLUMNS, ColumnMap
from timbercube.inputs.lab.headers import Layout, Vocabulary
from timbercube.inputs.lab.roles import MANIFEST_ROLES, SAMPLE_ROLES
from timbercube.inputs.lab.shapes import wide_batches
from timbercube.inputs.lab.table_start import start_table
from timbercube.inputs.lab.unused import find_doubts
from timbercube.inputs.sheets import by_table, read_batches
from timbercube.storage import InputFile

# What --columns may say that a column of a sample sheet is, besides an analyte.
ROLES = (*(role for role in SAMPLE_ROLES if role not in ("site", "country")), "unit", "analyte", "result", "qualifier")
_CELLS_SHOWN = 3
_BATCHES_READ = 50


@dataclass(frozen=True)
class ColumnPreview:
    table: str
    header: str
    read_as: str  # a role or an analyte, or "" if the column is not used
    cells: list[str]
    doubt: str  # why an unused column may matter, or ""


def preview_columns(file: InputFile, analytes: Sequence[str], columns: ColumnMap | None = None) -> list[ColumnPreview]:
    """The columns of a sample sheet, or with no `analytes` of a manifest, even if it lacks those that it needs."""
    words, roles = Vocabulary(tuple(analytes), columns or NO_COLUMNS), SAMPLE_ROLES if analytes else MANIFEST_ROLES
    batches = islice(read_batches(file, words.knows), _BATCHES_READ)
    firsts = (first for first, _ in by_table(batches))
    previews = []
    for sheet in wide_batches(firsts, words) if analytes else firsts:
        try:
            sheet, layout = start_table(sheet, roles, words)
        except InputError:  # two columns have one role, which is for the user to settle here
            layout = Layout()
        headers = sheet.headers
        doubts = {doubt.header: doubt.sentence for doubt in find_doubts(headers, layout, roles, words)}
        read_as = layout.read_as
        for index, header in enumerate(headers):
            shown = cells.text(sheet.columns[index][:_CELLS_SHOWN]).to_pylist()
            if header:
                previews.append(
                    ColumnPreview(sheet.name, header, read_as.get(index, ""), shown, doubts.get(header, ""))
                )
    return previews
