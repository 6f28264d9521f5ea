"""A lab's own standards and blanks, which are measured among the samples but are not wood to be tested."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.headers import Layout
from timbercube.inputs.sheets import Sheet

_BLANK = r"blank|blk|blindwert|blindprobe|leerwert|[sś]lep[aáý] (?:pr[oó]ba|vzorek)|pr[oó]ba [sś]lepa"
# Method, preparation, reagent and fortified blanks, control samples and spikes, as labs shorten them.
_CODES = r"mb|rb|lrb|lfb|lfm|lcsd|msd?|cal|ref|ctrl|control|kontrolle|check|blanco?|branco"

_CONTROL_TYPE = (
    r"(?i)(^|[^a-z])((qa[ /]?)?qc|[cs]rm|cc[vb]|ic[vb]|ics[ab]*|lcs|cal(ib\w*)?|drift\w*|rinse|wash|spiked?)"
    rf"($|[^a-z])|{_BLANK}|bkgnd|calstd|isostd|dilstd"
    r"|quality control|reference material|(check|lab|working|internal) st(andar)?d"
)
# As a sample's type these could also be a grade of timber, or a reference tree.
_PERHAPS_CONTROL_TYPE = r"(?i)^(standards?|std|control|check|reference|ref)[ ._-]*\d*$"
# These count only where other rows show that the column tells samples from controls.
_CODED_TYPE = rf"(?i)^(surr?|surrogate|{_CODES})[ ._-]*\d*$"
_SAMPLE_TYPE = r"(?i)^(samp|smp|sam$|unk|routine|client|field|test|wood|timber|probe|trg$|n$)"

_CERTIFIED_ID = (
    r"(?:nist|usgs|iaea|nbs|srm|crm|bcr|erm|oreas)[ _-]*(?:srm|crm|[a-z]{1,2})?[ _-]*\d|v-?smow|slap\b"
    r"|(?:gbw|ncs ?[dz]c) ?\d"
)
_CONTROL_ID = (
    r"(?:(?:method|procedural|reagent|acid|cal\w*|lab|check|working|digest\w*|field|prep\w*)[ _.-]*)?"
    rf"(?:{_BLANK}|rinse|wash|qc|ccv|ccb|icv|icb|std|standard|crm|drift)"
    r"(?:$|[ _-]*\d{1,2}[a-z]?$|[ _-]+[a-z]|.*pp[bm])"
    r"|(?:cal\w*[ _.-]*)?[\d.,]+ ?pp[bm]|lcs[ _-]*\d{0,2}$|acetanilide|sul(?:f|ph)anilamide|benzoic acid"
    r"|sucrose|caffeine|(?:[\d.,]+ ?% ?)?hno\d|milli-?q|(?:peach|apple|tomato|spinach) leaves|empty (?:tin|capsule)"
)
_NEVER_WOOD_ID = rf"(?i)^(nist|usgs|iaea|[cs]rm)|{_BLANK}|rinse|\d ?pp[bm]"
# A lab may call a control so, but a supplier may also call a sample so.
_PERHAPS_CONTROL_ID = (
    rf"(?:{_CODES}|pb|lcs|qc|std|ipe|dummy|tune|conditioning)(?:$|[ _.-]*\d)|ema[ -]?p\d|sigma\b"
    rf"|.*[ _-](?:{_BLANK}|spiked?|msd?|check)[ _-]*\d*$"
)
# Ids that start alike and outnumber all others by this much are the sheet's own way of naming its samples.
_OWN_SERIES = 3
_FEW_STEMS = 200


def find_controls(sheet: Sheet, layout: Layout, listed_ids: pa.Array | None) -> tuple[np.ndarray, dict[int, str]]:
    """The positions of standards and blanks, and a fault for each row that may be one.

    A row that is only named like a control stays a sample if it has its own claim or position, or is in `listed_ids`.
    """
    controls, doubts = _by_id(sheet, layout, listed_ids)
    if "sample_type" in layout.roles:
        encoded = cells.text(sheet.columns[layout.roles["sample_type"]]).dictionary_encode()
        types, which = encoded.dictionary, encoded.indices.to_numpy()
        sure, perhaps = cells.matches(types, _CONTROL_TYPE), cells.matches(types, _PERHAPS_CONTROL_TYPE)
        is_sample = cells.matches(types, _SAMPLE_TYPE) & ~sure
        if "lon" in layout.roles:
            perhaps[:] = False
        elif sure.any() or is_sample.any():
            sure |= perhaps | cells.matches(types, _CODED_TYPE)
        controls = (controls & ~is_sample[which]) | sure[which]
        header = sheet.headers[layout.roles["sample_type"]]
        doubts = {at: doubt for at, doubt in doubts.items() if not is_sample[which[at]]} | {
            at: f"{header} is {types[which[at]]}, so this may be the lab's own standard. "
            f"Remove the row, or have --columns ignore {header}."
            for at in np.flatnonzero(perhaps[which] & ~controls).tolist()
        }
    if "is_control" in layout.roles:
        controls |= cells.matches(cells.text(sheet.columns[layout.roles["is_control"]]), r"(?i)^(1|true|yes|y|x)$")
    return np.flatnonzero(controls), doubts


def are_sample_types(written: list[str]) -> bool:
    """Whether a column's distinct cells tell samples from controls, and say nothing else."""
    patterns = (_CONTROL_TYPE, _PERHAPS_CONTROL_TYPE, _CODED_TYPE)
    others = [cell for cell in written if not any(re.search(pattern, cell) for pattern in patterns)]
    return 0 < len(others) < len(written) and all(
        re.fullmatch(r"(?i)samples?|smp|unk(nown)?s?|probe", c) for c in others
    )


def _named_like_controls(ids: pa.Array) -> np.ndarray:
    pattern = f"(?i)^(?:{_CERTIFIED_ID}|{_CONTROL_ID}|{_PERHAPS_CONTROL_ID})"
    # Most ids differ only in their last digits, so a look at a few stems spares a look at every row.
    stems = pc.ascii_rtrim(ids, "0123456789").unique()
    if len(stems) < _FEW_STEMS and not any(
        re.match(pattern, stem + end) for stem in stems.to_pylist() for end in ("", "1")
    ):
        return np.zeros(0, int)
    return np.flatnonzero(cells.matches(ids, pattern))


def _by_id(sheet: Sheet, layout: Layout, listed_ids: pa.Array | None) -> tuple[np.ndarray, dict[int, str]]:
    """Which rows are named as controls, and a fault for each whose name leaves that open."""
    controls = np.zeros(len(sheet), bool)
    if "sample_id" not in layout.roles:
        return controls, {}
    all_ids = cells.text(sheet.columns[layout.roles["sample_id"]])
    rows = _named_like_controls(all_ids)
    if not rows.size:
        return controls, {}
    ids = all_ids.take(rows)

    def has_own(*roles: str) -> np.ndarray:
        columns = [sheet.columns[layout.roles[role]] for role in roles if role in layout.roles]
        return np.any([np.zeros(rows.size, bool), *(cells.filled(column.take(rows)) for column in columns)], axis=0)

    is_sure = cells.matches(ids, f"(?i)^(?:{_CERTIFIED_ID}|{_CONTROL_ID})")
    filled_down = is_sure & _shares_a_claim(sheet, layout, rows)
    is_sample = has_own("claim", "lon") & ~filled_down & ~cells.matches(ids, r"(?i)^(nist|usgs|iaea)")
    if listed_ids is not None:
        is_sample |= np.asarray(pc.is_in(ids.cast(listed_ids.type), listed_ids))
    series, _ = cells.distinct_rows([pc.replace_substring_regex(ids, r"\d.*", "")])
    is_own_series = np.bincount(series)[series] > max(_OWN_SERIES * (len(sheet) - rows.size), 1)
    is_sample |= ~is_sure & (is_own_series | has_own("genus", "shipment_id", "supplier"))
    is_sample |= filled_down & is_own_series
    could_be_wood = is_own_series | (filled_down & ~cells.matches(ids, _NEVER_WOOD_ID))
    controls[rows[~is_sample & is_sure & ~could_be_wood]] = True
    return controls, {
        at: f"The id {all_ids[at]} is like that of a lab's own standard or blank. "
        "If this is a sample, give its row a claim of its own, or list its id in the manifest."
        for at in rows[~is_sample & ~controls[rows]].tolist()
    }


def _shares_a_claim(sheet: Sheet, layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Which of these rows make a claim that another row makes too, as when it was filled down the column."""
    if "claim" not in layout.roles:
        return np.zeros(len(rows), bool)
    claims = cells.text(sheet.columns[layout.roles["claim"]])
    theirs, others = claims.take(rows), claims.take(np.delete(np.arange(len(claims)), rows))
    return cells.filled(theirs) & np.asarray(pc.is_in(theirs, others))
