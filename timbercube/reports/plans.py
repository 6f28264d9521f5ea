"""Why a shipment was chosen for the lab, or was not."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.shipments.choosing import Choice
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import reasons, shipment_reasons
from timbercube.reports.phrases import either, named, phrase, rounded, text

NOTHING_RESOLVED = "No claim could be resolved, so nothing is chosen. If the claims name plots, give them with --plots."


def of_claims(weighed: pa.Table, genus: np.ndarray, genera: Sequence[str], watched: Sequence[str]) -> pa.Array:
    """What a test of each shipment could show, followed by the reason and the flags that `screen` gives it.

    `watched` names the watched ground on each genus's map, if any.
    """
    can_fail, is_tested = weighed["can_fail"].to_numpy(), weighed["is_tested"].to_numpy()
    remarks, verdicts = Remarks(), pc.replace_substring(weighed["verdict"].filter(is_tested), "_", " ")
    remarks.add(np.flatnonzero(is_tested), phrase("It is already tested, and was ", verdicts, "."))
    rows, origins = (
        np.flatnonzero(can_fail & ~is_tested),
        [name or shipment_reasons.REST_OF_THE_MAP for name in watched],
    )
    share = weighed["blind_spot"].to_numpy()[rows]
    remarks.add(rows, shipment_reasons.blind_spot(share, named(genera, genus[rows]), named(origins, genus[rows])))
    remarks.add(np.flatnonzero(~can_fail), "No test could reject this claim as it stands.")
    remarks.add(np.flatnonzero(~weighed["has_claim"].to_numpy()), "It claims nothing. Ask for the plots.")
    remarks.add(*reasons.given(either(~is_tested, weighed["reason"])))
    remarks.add(*reasons.given(text(weighed["flags"])))
    return remarks.column(len(weighed))


def of_choice(choice: Choice, weighed: pa.Table, tested: np.ndarray, rejected: np.ndarray) -> pa.Array:
    """`tested` and `rejected` count the earlier shipments of each shipment's supplier."""
    remarks, volume = Remarks(), weighed["volume"].to_numpy()
    remarks.add(np.flatnonzero(choice.ranked), "Chosen as one of the likeliest to expose a lie.")
    remarks.add(np.flatnonzero(choice.drawn), "Chosen at random, so that any shipment may be tested.")
    remarks.add(*reasons.given(text(weighed["about_claim"])))
    rows = np.flatnonzero(tested)
    remarks.add(
        rows, phrase("Its supplier has had ", rejected[rows], " of ", tested[rows], " tested shipments rejected.")
    )
    remarks.add(np.flatnonzero(tested == 0), "Its supplier has no tested shipment on record.")
    rows = np.flatnonzero(volume > 0)
    remarks.add(rows, phrase("It holds ", rounded(volume[rows], 6), " m³."))
    return remarks.column(len(tested))
