"""Columns that are known by their cells, under a header that is missing or is in another language."""

from collections import Counter

import pyarrow as pa

from timbercube.inputs import cells
from timbercube.inputs.analytes import mentioned
from timbercube.inputs.lab.controls import are_sample_types
from timbercube.inputs.lab.headers import Vocabulary
from timbercube.inputs.lab.limits import are_limit_marks
from timbercube.inputs.lab.titles import is_about_results
from timbercube.inputs.sheets import Sheet
from timbercube.inputs.units import MASS_FRACTIONS, read_unit

# Units, qualifiers and types are a few words that keep coming back.
_MOST_WORDS = 20
_ROWS_LOOKED_AT = 2000


def understood_headers(sheet: Sheet, words: Vocabulary) -> tuple[str, ...]:
    """The headers, with our own for each column of units, of < signs or of sample types that has an unknown one."""
    headers, counts = list(sheet.headers), Counter(sheet.headers)
    for at, header in enumerate(sheet.headers):
        # Under a merged header, the < signs and the numbers have the same one.
        is_open = not words.knows(header) or (counts[header] > 1 and not words.role(header))
        if is_open and not words.companion(header) and (what := _what_it_holds(sheet.columns[at], header)):
            about = mentioned(header) & {found.name for found in map(words.analyte, sheet.headers) if found}
            if what != "unit" or (is_about_results(header) and ("unit", "") not in map(words.companion, sheet.headers)):
                headers[at] = f"{about.pop()} {what}" if len(about) == 1 and what != "type" else what
    return tuple(headers)


def _what_it_holds(column: pa.Array, header: str) -> str:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return ""
    distinct = cells.text(column[:_ROWS_LOOKED_AT]).unique()
    if len(distinct) > _MOST_WORDS:
        return ""
    # Each page of a report may repeat the header.
    written = [cell for cell in distinct.to_pylist() if cell not in ("", header)]
    units = list(map(read_unit, written))
    if None not in units and any(unit in MASS_FRACTIONS and unit != "%" for unit in units):
        return "unit"
    return "qualifier" if are_limit_marks(written) else "type" if are_sample_types(written) else ""
