"""The sentences on what a shipment's record holds against it, and on a supplier's habits."""

import numpy as np
import pyarrow as pa

from timbercube.reports.phrases import Part, either, filled, phrase

UNCLEAR = (
    "Several shipments on record have this id, so it was joined to none of them. Send its files again with its "
    "supplier or reference."
)
REPLACES_AN_EARLIER_RUN = (
    "This run replaces one that later runs were screened with. It now counts as the newest, so its files undo any "
    "corrections that those runs brought. changes.csv lists them."
)
_SETTLE = " See what has changed, and have a reviewer decide."


def history_lacks(run: str) -> str:
    return (
        f"The history lacks runs that others in it were screened with, such as {run}. Their samples and plots no "
        "longer count. If they should, add them to --history."
    )


def lifted_rejection(run: Part) -> pa.Array:
    return phrase('It was rejected in the earlier run "', run, '", and is no longer.', _SETTLE)


def lifted_inspection(run: Part) -> pa.Array:
    return phrase('It was to be inspected after the earlier run "', run, '", and is no longer.', _SETTLE)


def lifted_finding(run: Part) -> pa.Array:
    return phrase('Its paperwork had a finding in the earlier run "', run, '", and has none now.', _SETTLE)


def namesake_rejected(run: Part) -> pa.Array:
    remedy = "Check that this is other wood, and not the same under new paperwork."
    return phrase('A shipment with this id from this supplier was rejected in the earlier run "', run, '". ', remedy)


def damaged(run: Part) -> pa.Array:
    return phrase('Its earlier results in "', run, '" are damaged, and could not be used. Send those files again.')


def same_chemistry(twin: Part, run: Part) -> pa.Array:
    """`twin` names a sample of another shipment, or is empty. `run` is empty if that is in this batch."""
    where = either(filled(run), phrase(' of the earlier run "', run, '"'))
    return either(
        filled(twin), phrase("Its chemistry is identical to that of sample ", twin, " in another shipment", where, ".")
    )


def refiles(count: np.ndarray) -> pa.Array:
    return phrase("The paperwork of ", count, " of its shipments was changed after they were rejected. Ask why.")


def evades_the_test(untestable: np.ndarray, sampled: np.ndarray) -> pa.Array:
    remedy = "Ask for complete files, and for claims within the reference's reach."
    return phrase(untestable, " of its ", sampled, " sampled shipments could not be tested in full. ", remedy)
