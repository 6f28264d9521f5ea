"""Which lab files can be read apart from each other."""

from collections.abc import Sequence

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.lab.kinds import of_samples
from timbercube.inputs.tables import WORKBOOK_SUFFIXES, check_rows, read_tables
from timbercube.storage import InputFile

# This much is read in about a tenth of a second. Less is no job for a task of its own.
GROUP_BYTES = 2**23


def independent_groups(
    files: Sequence[InputFile], manifest: object = None, analytes: Sequence[str] = (), columns: ColumnMap | None = None
) -> list[list[InputFile]]:
    """Runs of consecutive files that give the same rows whether they are read apart or together.

    There is one group if a `manifest` must be joined, or if the files' headers differ, since one sample may then be
    split over them. Read each of several groups with `one_of_several=True`.
    """
    if len(files) > 1:
        check_rows(files)
    groups = list(limits.in_lots(files, lambda file: file.path.stat().st_size, GROUP_BYTES))
    return groups if len(groups) > 1 and manifest is None and are_alike(files, analytes, columns) else [list(files)]


def are_alike(files: Sequence[InputFile], analytes: Sequence[str], columns: ColumnMap | None) -> bool:
    """Whether all the files that can be read are wide and have the same headers, and there is such a file."""
    if any(file.name.lower().endswith(WORKBOOK_SUFFIXES) for file in files):
        return False
    if len(files) == 1:
        return True
    found, header_lines = set(), set()
    for file in files:
        with file.path.open("rb") as content:
            first_line = content.readline(2**16)
        if first_line in header_lines:
            continue
        try:
            table = next(read_tables(file, of_samples(analytes, columns)))
        except InputError:
            continue
        sheet = table.sheet
        found.add(frozenset(sheet.headers))
        if len(found) > 1 or table.is_reshaped:
            return False
        if len(sheet) and sheet.row_numbers[0] == 2:
            header_lines.add(first_line)
    return bool(found)
