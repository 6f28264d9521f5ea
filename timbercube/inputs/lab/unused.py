"""Columns that were not used, but look as if they could change a verdict."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs.analytes import kind, label, mentioned
from timbercube.inputs.columns import IGNORE
from timbercube.inputs.lab.headers import Layout, Vocabulary
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.lab.table import LabTable
from timbercube.inputs.units import folded

# For each role, what to call it and the words of headers that may hold it. A header counts for the first that fits.
_ROLE_WORDS = {
    "shipment_id": (
        "the shipment",
        r"ship\w*|consign\w*|container\w*|lot|batch|load|cargo|invoice|order|delivery|lading|b ?/? ?l|po|truck|"
        r"wagon|sendung\w*|lieferung\w*|charge|lote|envio|conteneur",
    ),
    "claim": ("the claim", r"claim\w*|origin|provenance|country|plots?|herkunft\w*|origine|origen|origem"),
    "genus": ("the genus", r"genus|species|taxon|holzart|gattung|essence|esp[eè]c[ei]e?|(wood|timber|tree) type"),
    "material": ("the material", r"material\w*|matrix|tissue|substrate|preparation|pre ?treatment"),
    "lab": ("the lab", r"laborator\w+|labor|(analy[sz]ed|tested|measured) (by|at)|test(ing)? (lab|house)"),
    "sample_id": (
        "the sample's id",
        r"id|ids|identifier|name|label|code|barcode|no|nr|number|sample\w*|specimen|probe\w*|[eé]chantillon|muestra|amostra",
    ),
}
_UNIT_WORDS = r"units?|uom|einheit\w*|unit[eé]s?|unidade?s?|dilution\w*|multiplier"
_LIMIT_WORDS = r"qualifiers?|censor\w*|<"
# These say that a column is about an analyte, but is not the wood's value.
_NOT_THE_VALUE = (
    r"r?sd|st ?dev|std|sigma|\dσ|\ds|±|err|error|unc|uncertainty|lo[dq]|m?dl|istd|recovery|flag|qualifier|units?|"
    r"soil|rain|water|precip\w*|leaf|p value|area|ampl\w*"
)


@dataclass(frozen=True)
class UnusedColumn:
    """An unused column, and the role or analyte that it may give, or "" if it may bear on any number."""

    header: str
    may_give: str
    sentence: str


def find_doubts(headers: Sequence[str], layout: Layout, roles: Sequence[str], words: Vocabulary) -> list[UnusedColumn]:
    """The unused columns that look like something that the table lacks. --columns can silence each."""
    doubts, used = [], layout.read_as
    for index, header in enumerate(headers):
        if not header or index in used:
            continue
        if meaning := words.columns.meaning(header):
            if meaning.name != IGNORE and not (words.role(header) or words.analyte(header) or words.companion(header)):
                sentence = f"The column {header[:60]!r} was not used: --columns calls it {meaning.name[:60]!r}, "
                doubts.append(UnusedColumn(header, "", sentence + "which is no column of a lab table."))
        elif found := _may_give(header, layout, roles, words):
            may_give, what = found
            sentence = f"The column {header[:60]!r} was not used, but may give {what}. If so, say so with --columns."
            if may_give.startswith("d") and re.search("[Δ∆]", header):
                sentence = f"The column {header[:60]!r} was not used: a capital Δ is another quantity than {what}."
            doubts.append(UnusedColumn(header, may_give, sentence))
    return doubts


def with_doubts(table: LabTable, doubts: Mapping[str | None, Sequence[UnusedColumn]]) -> LabTable:
    """The table with each doubt noted on the rows that it could change. They are listed by file, or None for all."""
    if not doubts:
        return table
    notes = Remarks()
    by_doubt: dict[UnusedColumn, list[str | None]] = {}
    for file, found in doubts.items():
        for doubt in found:
            by_doubt.setdefault(doubt, []).append(file)
    for doubt, files in by_doubt.items():
        touched = np.asarray(pc.is_in(table.rows["file"], pa.array(files, pa.large_string()))) | (None in files)
        if doubt.may_give in table.analytes:
            touched &= np.isnan(table.values[:, table.analytes.index(doubt.may_give)])
        elif doubt.may_give not in ("", "sample_id"):
            touched &= np.asarray(pc.equal(table.rows[doubt.may_give], ""))
        notes.add(np.flatnonzero(touched), doubt.sentence)
    at = table.rows.column_names.index("note")
    return replace(table, rows=table.rows.set_column(at, "note", notes.after(table.rows["note"])))


def _may_give(header: str, layout: Layout, roles: Sequence[str], words: Vocabulary) -> tuple[str, str] | None:
    text = re.sub(r"[^\w±<]+", " ", folded(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header)))

    def has(pattern: str) -> bool:
        return re.search(rf"(?<!\w)(?:{pattern})(?!\w)", text) is not None

    if words.wanted != ():
        heading = words.analyte(header)
        names = {heading.name} if heading and kind(heading.name) == "element" and heading.unit else mentioned(header)
        lacking = [name for name in words.wanted or sorted(names) if name in names and name not in layout.analytes]
        if lacking and not has(_NOT_THE_VALUE):
            return lacking[0], label(lacking[0])
        unitless = any(not column.heading.unit and column.unit_at is None for column in layout.measured)
        if has(_UNIT_WORDS) and (unitless or has(r"dilution\w*")) and not names:
            return "", "the unit or the scale of the numbers"
        if has(_LIMIT_WORDS) and not names - set(layout.analytes):
            return "", "the numbers that are only limits"
    for role, (what, pattern) in _ROLE_WORDS.items():
        if has(pattern) and not has("date|time"):
            # A manifest may list whole shipments, and so lacks nothing if it has no sample_id.
            is_lacking = role in roles and role not in layout.roles and not (role == "sample_id" and words.wanted == ())
            if is_lacking or role == "sample_id":
                return (role, what) if is_lacking else None
    return None
