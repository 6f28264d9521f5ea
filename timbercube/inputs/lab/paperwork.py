"""What a manifest says of whole shipments: their statements' references, their dates and their volumes."""

import contextlib
import re
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.remarks import gathered
from timbercube.inputs.lab.table import Part
from timbercube.inputs.tables import Sheet
from timbercube.inputs.tables.wanted import split_bracket
from timbercube.inputs.vocabulary import phrases

PAPERWORK = ("reference", "date", "volume")
_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
_DATE_FORMS = ("%Y %m %d", "%d %m %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def read_volumes(sheet: Sheet, roles: dict[str, int], part: Part, notes: list[str]) -> None:
    """Put `volume` into `part`. One that is no number of m³ casts no doubt on a test, so it gets only a note."""
    header_unit = split_bracket(sheet.headers[roles["volume"]])[1]
    written = cells.join(cells.text(sheet.columns[roles["volume"]]), header_unit, between=" ")
    if "volume_unit" in roles and not phrases("cubic_metres").found_in(sheet.headers[roles["volume"]]):
        written = cells.join(written, cells.text(sheet.columns[roles["volume_unit"]]))
    written = pc.replace_substring_regex(written, rf"(?:\s*(?:(?i:m³)|{phrases('cubic_metres').pattern}))*\s*$", "")
    volumes = cells.numbers(written, sheet.decimal_comma)
    unread = np.flatnonzero(~(volumes >= 0) & cells.filled(sheet.columns[roles["volume"]]))
    if unread.size:
        notes.append(
            f"{sheet.name} row {sheet.row_numbers[unread[0]]}: the volume {written[unread[0]].as_py()[:40]!r} is not "
            f"clearly a number of m³, and is left out. Rows with such a volume: {unread.size:,}."
        )
    volumes[unread] = np.nan
    part.numbers["volume"] = volumes


def iso_date(cell: str) -> str:
    """A date as 2026-03-14. One that is unclear, such as 03/04/2026, stays as written.

    >>> iso_date("2026-03-14 00:00:00"), iso_date("4.3.2026"), iso_date("3/14/2026"), iso_date("03/04/2026")
    ('2026-03-14', '2026-03-04', '2026-03-14', '03/04/2026')
    """
    if re.fullmatch(r"[3-6]\d{4}", cell):
        return (_SPREADSHEET_DAY_ZERO + timedelta(int(cell))).isoformat()
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=\d)T", " ", cell))[:3])
    days = set()
    # With full stops, the day always comes before the month.
    for form in _DATE_FORMS if "." in cell[:3] else (*_DATE_FORMS, "%m %d %Y"):
        with contextlib.suppress(ValueError):
            days.add(datetime.strptime(words, form).date().isoformat())
    return days.pop() if len(days) == 1 else cell


def _shipment_keys(rows: pa.Table) -> pa.Array:
    """Each row's shipment, in lower case. A sample that has none is a shipment of its own."""
    shipments = pc.utf8_lower(rows["shipment_id"].combine_chunks())
    return pc.if_else(pc.equal(shipments, ""), _marked(rows["sample_id"]), shipments)


def by_shipment(manifest: pa.Table) -> pa.Table:
    """The manifest, with each row's `PAPERWORK` replaced by its whole shipment's."""
    if not _has_paperwork(manifest):
        return manifest
    columns = {name: manifest[name].combine_chunks() for name in manifest.column_names}
    shipment, first = cells.distinct_rows([_shipment_keys(manifest)])
    volumes = columns["volume"].to_numpy(zero_copy_only=False)
    stated, is_statement = ~np.isnan(volumes), cells.given(columns["statement_names"])
    # A table's volume stands, since a statement may cover more than this shipment.
    stated &= ~(is_statement & (np.bincount(shipment, stated & ~is_statement) > 0)[shipment])
    # A volume that is only repeated, on each claim or sample of one product, counts once.
    counted = cells.distinct_rows([shipment, columns["reference"], columns["genus"], np.where(stated, volumes, -1)])[1]
    counted = counted[stated[counted]]
    total = np.bincount(shipment[counted], volumes[counted], len(first)).round(9)
    unknown = np.bincount(shipment[counted], minlength=len(first)) == 0
    columns["volume"] = pa.array(total, pa.float64(), mask=unknown).take(shipment)
    columns["reference"] = gathered(columns["reference"], shipment, len(first), ";").take(shipment)
    dates = gathered(columns["date"], shipment, len(first), "\0")
    columns["date"] = cells.each_distinct(dates, lambda days: min(days.split("\0"))).take(shipment)
    return pa.table(columns)


def paperwork_of(samples: pa.Table, manifest: pa.Table) -> dict[str, pa.Array]:
    """The columns of `PAPERWORK` for these samples, from a manifest that has been through `by_shipment`."""
    if not _has_paperwork(manifest):
        return {}
    keys = _shipment_keys(manifest)
    found = pc.index_in(_shipment_keys(samples), keys)
    if found.null_count:
        # A manifest that lists samples need not name the shipments that their sheet gives them.
        found = pc.coalesce(found, pc.index_in(_marked(samples["sample_id"]), keys))
    columns = {name: manifest[name].combine_chunks().take(found) for name in PAPERWORK}
    return {name: column if name == "volume" else column.fill_null("") for name, column in columns.items()}


def _marked(sample_ids: pa.ChunkedArray) -> pa.Array:
    """Ids of samples, made unlike those of any shipment."""
    return pc.utf8_replace_slice(sample_ids.combine_chunks(), 0, 0, "\0")


def _has_paperwork(manifest: pa.Table) -> bool:
    has_text = any(cells.given(manifest[name]).any() for name in ("reference", "date"))
    return has_text or manifest["volume"].null_count < len(manifest)
