"""The cells of an Excel or OpenDocument workbook."""

import re
import zipfile
from typing import Any

from timbercube.errors import LimitError
from timbercube.storage import InputFile

MAX_WORKBOOK_BYTES = 2**30
MAX_WORKSHEET_CELLS = 50_000_000


def read_worksheets(source: InputFile) -> tuple[dict[str, list[list[Any]]], list[str]]:
    """The rows of each visible worksheet by its title, and the titles of the hidden ones."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _check_workbook(source)
    with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
        shown = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
        merges = not source.name.lower().endswith(".ods")
        grids = {title: _grid(book.get_sheet_by_name(title, load_merged_cells=merges), merges) for title in shown}
    return grids, [tab.name for tab in tabs if tab.name not in shown]


def _grid(worksheet: Any, merges: bool) -> list[list[Any]]:
    """A worksheet's rows. A cell merged down several rows, as a shipment's id often is, counts for each."""
    rows = worksheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges if merges else []:
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def _check_workbook(source: InputFile) -> None:
    """A workbook is unpacked whole, each worksheet into a full rectangle, so look at their sizes first."""
    if not zipfile.is_zipfile(source.path):
        return
    with zipfile.ZipFile(source.path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise LimitError(f"{source.name} unpacks past the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        for entry in archive.namelist():
            if entry.startswith("xl/worksheets/"):
                with archive.open(entry) as part:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
                width = sum((letter - 64) * 26**at for at, letter in enumerate(corner[1][::-1])) if corner else 0
                if corner and width * int(corner[2]) > MAX_WORKSHEET_CELLS:
                    raise LimitError(
                        f"{source.name} has a worksheet that reaches cell {(corner[1] + corner[2]).decode()}, past "
                        f"the limit of {MAX_WORKSHEET_CELLS:,} cells. Delete its unused rows and columns."
                    )
