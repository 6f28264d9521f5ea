"""The tables of an Excel or OpenDocument workbook."""

import re
import zipfile
from itertools import islice
from typing import Any

import numpy as np

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.tables.header_rows import HEADER_ROWS, find_header, read_headers
from timbercube.inputs.tables.sheet import Sheet, column_of, row_text
from timbercube.inputs.tables.wanted import IGNORE, Wanted
from timbercube.inputs.vocabulary import phrases, words_of
from timbercube.storage import InputFile

SAID_TO_IGNORE = "--columns says so"


def read_worksheets(source: InputFile, wanted: Wanted) -> list[Sheet]:
    """Every worksheet that is not empty. One that is passed over has no rows, and says why."""
    try:
        grids, hidden = _grids(source)
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # on some damaged files calamine panics, which is no Exception
        raise OSError(error) from None
    tops = {title: list(map(row_text, rows[:HEADER_ROWS])) for title, rows in grids.items()}
    found = {title: find_header(top, wanted.knows) for title, top in tops.items() if any(map(any, top))}
    if not found:
        raise InputError(f"{source.name} is empty. It needs a header row, and a row for each record.")
    said = {title: _said(source, title, tops[title][at], wanted) for title, (_, at) in found.items()}
    reasons = {title: SAID_TO_IGNORE for title in found if said[title] == IGNORE}
    reasons |= {title: "it is hidden" for title in hidden if title in found and not said[title]}
    if wanted.measures and sum(quality[0] > 0 for quality, _ in found.values()) > 1:
        controls = [title for title in found if names_controls(title) and not said[title]]
        reasons |= dict.fromkeys(controls, "its name says that it holds the lab's own standards")
    best = max((quality for title, (quality, _) in found.items() if title not in reasons), default=(0, 0))
    for title, (quality, _) in found.items():
        if quality[0] < 2 and quality != best and not said[title]:
            reasons.setdefault(title, "it has no header that is recognised")
    sheets = []
    for title, (_, at) in found.items():
        name = source.name if len(found) == len(reasons) + 1 and title not in reasons else f"{source.name} [{title}]"
        headers, at = read_headers(tops[title], at, wanted.knows)
        rows = [] if title in reasons else grids.pop(title)
        limits.check_size(name, len(rows), len(headers) if rows else 0)
        columns = [column_of([row[index] for row in islice(rows, at + 1, None)]) for index in range(len(headers))]
        numbers, top = np.arange(at + 2, len(rows) + 1), tops[title][: at + 1]
        sheets.append(Sheet(name, headers, columns, numbers, title=title, top=top, passed_over=reasons.get(title, "")))
    return sheets


def names_controls(title: str) -> bool:
    """Whether a title speaks of standards or blanks, and of nothing else.

    >>> names_controls("QA-QC data"), names_controls("Standards & blanks"), names_controls("Results after QC")
    (True, True, False)
    """
    words = [word for word in words_of(title) if not word.isdigit()]
    others = phrases("control_title").without(words)
    has_both = others[:2] == ["samples", "and"] or (others == ["samples"] and words[0] == "samples")
    return len(others) < len(words) and not has_both and not phrases("title_filler").without(others)


def table_names(name: str, title: str, headers: list[str]) -> list[str]:
    """What --columns may call a table. A worksheet's bare title counts unless one of its columns is called so too."""
    names = [name, f"[{title}]"] if title else [name]
    return names if not title or title.casefold() in map(str.casefold, headers) else [*names, title]


def _said(source: InputFile, title: str, headers: list[str], wanted: Wanted) -> str:
    return wanted.columns.of_table(*table_names(f"{source.name} [{title}]", title, headers))


def _grids(source: InputFile) -> tuple[dict[str, list[list[Any]]], list[str]]:
    """The rows of each worksheet by its title, and the titles of the hidden ones."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _check_workbook(source)
    with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
        merges = not source.name.lower().endswith(".ods")
        grids = {tab.name: _grid(book.get_sheet_by_name(tab.name, load_merged_cells=merges), merges) for tab in tabs}
    return grids, [tab.name for tab in tabs if tab.visible != SheetVisibleEnum.Visible]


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
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.check(source.name, unpacked, limits.UNPACKED_BYTES, "bytes when unpacked", "Save it as CSV.")
        limits.check_growth(source.name, unpacked, source.path.stat().st_size)
        for entry in (entry for entry in archive.namelist() if entry.startswith("xl/worksheets/")):
            with archive.open(entry) as part:
                corner = re.search(r'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096).decode("latin-1"))
            if corner:
                width = sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(corner[1])))
                remedy = f"A worksheet reaches cell {corner[1]}{corner[2]}. Delete its unused rows and columns."
                limits.check(source.name, width * int(corner[2]), limits.WORKSHEET_CELLS, "cells", remedy)
