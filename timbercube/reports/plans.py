"""Why a shipment was chosen for the lab, or was not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.shipments.choosing import Choice
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import reasons, shipment_reasons
from timbercube.reports.phrases import Part, either, filled, named, phrase, rounded, text

NOTHING_RESOLVED = "No claim could be resolved, so nothing is chosen. If the claims name plots, give them with --plots."


@dataclass(frozen=True)
class Trouble:
    """Sentences on a genus with no map, and the findings on each shipment's paperwork."""

    unmapped: Part
    findings: Part
    has_unusable_plot: np.ndarray


def of_claims(
    blind_spot: np.ndarray,
    can_fail: np.ndarray,
    places: np.ndarray,
    genus: np.ndarray,
    genera: Sequence[str],
    watched: Sequence[str],
    trouble: Trouble,
) -> pa.Array:
    """`places` counts what each shipment claims. `watched` names the watched ground on each genus's map, if any."""
    remarks, rows = Remarks(), np.flatnonzero(can_fail)
    origins = [name or shipment_reasons.REST_OF_THE_MAP for name in watched]
    remarks.add(
        rows, shipment_reasons.blind_spot(blind_spot[rows], named(genera, genus[rows]), named(origins, genus[rows]))
    )
    remarks.add(np.flatnonzero(~can_fail), "No test could reject this claim as it stands.")
    for sentences in (trouble.unmapped, trouble.findings):
        remarks.add(*reasons.given(text(sentences)))
    remarks.add(np.flatnonzero(places == 0), "It claims nothing. Ask for the plots.")
    unexplained = ~can_fail & (places > 0) & (genus >= 0) & ~trouble.has_unusable_plot & ~filled(trouble.unmapped)
    remarks.add(
        np.flatnonzero(unexplained), "Part of it is beyond the reference's reach, or in doubt. Check it by other means."
    )
    return remarks.column(len(genus))


def of_choice(
    choice: Choice, tested_as: Part, about_claim: Part, tested: np.ndarray, rejected: np.ndarray, volume: np.ndarray
) -> pa.Array:
    remarks = Remarks()
    remarks.add(np.flatnonzero(choice.ranked), "Chosen as one of the likeliest to expose a lie.")
    remarks.add(np.flatnonzero(choice.drawn), "Chosen at random, so that any shipment may be tested.")
    rows, verdicts = reasons.given(text(tested_as))
    remarks.add(rows, phrase("It is already tested, and was ", pc.replace_substring(verdicts, "_", " "), "."))
    remarks.add(*reasons.given(text(about_claim)))
    known = np.flatnonzero(tested)
    of_them = either(tested[known] > 1, " tested shipments", " tested shipment")
    remarks.add(known, phrase("Its supplier has had ", rejected[known], " of ", tested[known], of_them, " rejected."))
    remarks.add(np.flatnonzero(tested == 0), "Its supplier has no tested shipment on record.")
    measured = np.flatnonzero(volume > 0)
    remarks.add(measured, phrase("It holds ", rounded(volume[measured], 4), " m³."))
    return remarks.column(len(tested))
