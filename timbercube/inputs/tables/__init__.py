"""The one stage through which every table goes: lab sheets, manifests, bridges, plots, image lists and users.

`stage.read_tables` takes these steps, with the words of `inputs/data/vocabulary.toml`:

1. `files` gives each table's cells, under the header that `header_rows` finds.
2. `orientation` brings it to a row for each record.
3. `layout` gives each column a role, with `measured` for analytes and `places` for coordinates. `hints` says what the
   other columns may be.
4. `rows` leaves out the rows that are no records.
"""

from timbercube.inputs.tables.files import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, check_rows, count_rows
from timbercube.inputs.tables.sheet import Sheet
from timbercube.inputs.tables.stage import Table, read_records, read_tables
from timbercube.inputs.tables.wanted import Wanted

__all__ = [
    "TABLE_SUFFIXES",
    "WORKBOOK_SUFFIXES",
    "Sheet",
    "Table",
    "Wanted",
    "check_rows",
    "count_rows",
    "read_records",
    "read_tables",
]
