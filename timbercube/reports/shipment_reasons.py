"""Sentences about whole shipments: what their samples say together, and what a pass is worth."""

import numpy as np
import pyarrow as pa

from timbercube.reports.phrases import Part, either, percentage, phrase

CONFIRM_THE_LAB = "Confirm with the lab who measured the samples, and how."
WATCHED_IN_DOUBT = "A watched origin cannot be ruled out until its doubtful values are settled."
REST_OF_THE_MAP = "the rest of the map"


def rejected_together(samples: np.ndarray) -> pa.Array:
    return phrase("No sample fails alone, but together its ", samples, " samples do not fit the claim.")


def doubted_together(samples: np.ndarray) -> pa.Array:
    cause = "Some of its values are in doubt, or a claim could not be tested in full. Only with those do its "
    return phrase(cause, samples, " samples fail together.")


def some_fail(rejected: np.ndarray, samples: np.ndarray, by_chance: np.ndarray) -> pa.Array:
    verb, end = either(rejected > 1, " fail", " fails"), either(by_chance, ", as can happen by chance among so many")
    return phrase(rejected, " of its ", samples, " samples", verb, " alone", end, ".")


def of_sample(sample_id: Part, sentence: Part) -> pa.Array:
    return phrase("Sample ", sample_id, ": ", sentence)


def blind_spot(share: np.ndarray, genus: Part, origin: Part) -> pa.Array:
    """Such as "62% of Betula from the mapped part of Russia would also pass this claim."."""
    amount = either(share < 0.01, "Under 1%", percentage(share))
    return phrase(amount, " of ", genus, " from ", origin, " would also pass this claim.")


def shows_little(wide_claim: np.ndarray, thinned: np.ndarray) -> pa.Array:
    remedy = either(thinned, ".", ". Have more analytes measured, or check the origin by other means.")
    return phrase("This pass shows little", either(wide_claim, ". Ask for the plots where the wood was cut.", remedy))


def looks_watched(probability: np.ndarray, origin: Part, inspect: np.ndarray) -> pa.Array:
    remedy = "Honest wood from nearby can look so too. Ask for proof of harvest on the plots, or inspect it."
    found = "By its chemistry alone it probably grew in a watched origin (", percentage(probability), "), most likely "
    return phrase(*found, origin, ". ", either(inspect, "Inspect it.", remedy))


def fits_watched_better(origin: Part) -> pa.Array:
    return phrase("It fits ", origin, " far better than its claim. Inspect it.")


def supplier_fails(shipments: np.ndarray, stands_out: np.ndarray) -> pa.Array:
    """`stands_out` marks suppliers whose q-value is small too."""
    subject = either(shipments > 1, phrase("Its ", shipments, " tested shipments fit"), "Its one tested shipment fits")
    chance = either(stands_out, "", " Among this many suppliers, that can be chance.")
    return phrase(subject, " worse than an honest supplier's usually would.", chance)
