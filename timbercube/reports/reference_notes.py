"""What `build` says of the rows and values of a reference that it leaves out or changes.

Each `rows` is a part of the reference's table, as a DataFrame.
"""

from collections.abc import Sequence
from typing import Any

from timbercube.inference.origin.lab_values.sources import Source

_MOST_NAMED = 5
_MOST_KINDS_OF_MISSING = 20


def row_name(row: Any) -> str:
    return f"{row.file} row {row.row} ({row.sample_id})"


def source_name(source: Source) -> str:
    lab = source.lab or "an unnamed lab"
    return f"{lab} ({source.material})" if source.material else lab


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def misplaced(rows: Any, country: str, cause: str) -> str:
    first = rows.iloc[0]
    named = listed(rows.sample_id.tolist())
    what = f"site {first.site} ({named})" if first.site else named
    remedy = f"{cause}." if cause else "Correct its position or its country."
    return (
        f"{first.file} row {first.row}: {what} is left out. At longitude {first.lon:g}, latitude {first.lat:g} it lies "
        f"{first.away_km:,.0f} km from {country}, its stated country. {remedy}"
    )


def unknown_countries(names: Sequence[str]) -> str:
    return f"No country is called {listed(names)}, so those positions were not checked. Use English names or ISO codes."


def read_as_missing(rows: Any) -> list[str]:
    """The reader's notes on cells that it took as empty, each with its first row."""
    said = rows.note.str.findall(r"[^ :]+: [^:]* read as missing\.").explode().dropna()
    first = said.reset_index().groupby("note")["index"].first()
    counts = said.value_counts()[:_MOST_KINDS_OF_MISSING]
    return [f"{_rows(rows.loc[first[note]], count)}: {note}" for note, count in counts.items()]


def codes(rows: Any, analyte: str, written: Sequence[float]) -> str:
    where = _rows(rows.iloc[0], len(rows))
    found = " or ".join(f"{code:.10g}" for code in written[:_MOST_NAMED])
    return f"{where}: {analyte} is {found}, which no wood comes near. It is read as a code for a missing value."


def zeros(rows: Any, analyte: str) -> str:
    where = _rows(rows.iloc[0], len(rows))
    return f"{where}: {analyte} is 0, far more often than it is any other value. It is read as missing."


def slip(row: Any, analyte: str, value: float, low: float, high: float) -> str:
    return (
        f"{row_name(row)}: {analyte} is {value:g}, but the rest of the {row.genus} reference runs from {low:.3g} to "
        f"{high:.3g}. The value is left out; check its unit and sign."
    )


def limits(genus: str, analyte: str, drawn: int, loose: int) -> str:
    fates = []
    if drawn:
        fates.append(f"{drawn:,} are fitted as values drawn from beyond the limit.")
    if loose:
        fates.append(f"{loose:,} are left out, since most measured wood meets the limit too.")
    return " ".join([f"{genus}: {analyte} has detection limits in place of values.", *fates])


def replicates(genus: str, rows: int, trees: int) -> str:
    return f"{genus}: {rows:,} rows are replicates, and were averaged into {trees:,} samples."


def isolated(genus: str, source: Source, scale: Source, gap_km: float, analytes: Sequence[str]) -> str:
    return (
        f"{genus}: what {source_name(source)} measured lies {gap_km:,.0f} km or more from what {source_name(scale)} "
        f"measured, so their offsets in {listed(analytes)} cannot be told from a difference between the places. "
        "Give --bridge with pieces measured both ways, or build a cube for each."
    )


def _rows(first: Any, count: int) -> str:
    return row_name(first) + (f" and {count - 1:,} more rows" if count > 1 else "")
