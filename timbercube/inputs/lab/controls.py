"""A lab's own standards and blanks, which are measured among the samples but are not wood to be tested."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.headers import Layout
from timbercube.inputs.sheets import Sheet

_CONTROL_TYPE = (
    r"(?i)(^|[^a-z])((qa[ /]?)?qc|[cs]rm|cc[vb]|ic[vb]|ics[ab]*|lcs|cal(ib\w*)?|drift\w*|rinse|wash|spiked?)"
    r"($|[^a-z])|blank|blk|bkgnd|calstd|isostd|dilstd"
    r"|quality control|reference material|(check|lab|working|internal) st(andar)?d"
)
# As a sample's type these could also be a grade of timber, or a reference tree.
_PERHAPS_CONTROL_TYPE = r"(?i)^(standards?|std|control|check|reference|ref)[ ._-]*\d*$"
_SAMPLE_TYPE = r"(?i)^(samples?|smp|sam|unknowns?|unk|routine|client|field|test|wood|timber|probe)"
_CERTIFIED_ID = r"(?:nist|usgs|iaea|nbs|srm|crm|bcr|erm)[ _-]*(?:srm|crm|[a-z]{1,2})?[ _-]*\d|v-?smow|slap\b"
_CONTROL_ID = (
    r"(?:(?:method|procedural|reagent|acid|cal\w*|lab|check|working)[ _.-]*)?"
    r"(?:blank|blk|rinse|wash|qc|ccv|ccb|icv|icb|std|standard|crm|drift)"
    r"(?:$|[ _-]*\d{1,2}[a-z]?$|[ _-]+[a-z]|.*pp[bm])"
    r"|cal\w*[ _.-]*[\d.,]+ ?pp[bm]|lcs[ _-]*\d{0,2}$|acetanilide|sul(?:f|ph)anilamide|benzoic acid"
)


def find_controls(sheet: Sheet, layout: Layout, listed_ids: pa.Array | None) -> tuple[np.ndarray, dict[int, str]]:
    """The positions of standards and blanks, and a fault for each row that may be one.

    A row that is only named like a control stays a sample if it has its own claim or position, or is in `listed_ids`.
    """
    controls, doubts = np.zeros(len(sheet), bool), {}
    if "sample_id" in layout.roles:
        ids = cells.text(sheet.columns[layout.roles["sample_id"]])
        named = np.flatnonzero(cells.matches(ids, f"(?i)^(?:{_CERTIFIED_ID}|{_CONTROL_ID})"))
        if named.size:
            placed = np.zeros(named.size, bool)
            for role in {"claim", "lon"} & set(layout.roles):
                placed |= cells.filled(sheet.columns[layout.roles[role]].take(named))
            placed &= ~cells.matches(ids.take(named), r"(?i)^(nist|usgs|iaea)")
            if listed_ids is not None:
                placed |= np.asarray(pc.is_in(ids.take(named).cast(listed_ids.type), listed_ids))
            controls[named[~placed]] = True
    if "sample_type" in layout.roles:
        encoded = cells.text(sheet.columns[layout.roles["sample_type"]]).dictionary_encode()
        types, which = encoded.dictionary, encoded.indices.to_numpy()
        sure, perhaps = cells.matches(types, _CONTROL_TYPE), cells.matches(types, _PERHAPS_CONTROL_TYPE)
        is_sample = cells.matches(types, _SAMPLE_TYPE) & ~sure
        if "lon" in layout.roles:
            perhaps[:] = False
        elif sure.any() or is_sample.any():
            sure |= perhaps
        controls = (controls & ~is_sample[which]) | sure[which]
        header = sheet.headers[layout.roles["sample_type"]]
        doubts = {
            at: f"{header} is {types[which[at]]}, so this may be the lab's own standard. "
            f"Remove the row, or have --columns ignore {header}."
            for at in np.flatnonzero(perhaps[which] & ~controls).tolist()
        }
    if "is_control" in layout.roles:
        controls |= cells.matches(cells.text(sheet.columns[layout.roles["is_control"]]), r"(?i)^(1|true|yes|y|x)$")
    return np.flatnonzero(controls), doubts
