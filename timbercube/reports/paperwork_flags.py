"""The sentences for what a shipment's plots and volume give away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.reports.phrases import Part, either, filled, phrase, rounded, text

PROVE_THE_ORIGIN = "Ask for proof that wood from there may be imported."
CORRECT_THE_MANIFEST = "Its row of the manifest has a fault. Correct it."
CONFIRM_THE_OUTLINE = "Ask the supplier to confirm its outline."


def too_much_wood(shipments: np.ndarray, volume_m3: np.ndarray, area_ha: np.ndarray, max_yield: float) -> pa.Array:
    who = either(shipments > 1, phrase("It is one of ", shipments, " shipments that together claim "), "It claims ")
    return phrase(
        *(who, _whole(volume_m3), " m³ from ", rounded(area_ha), " ha, which can yield at most "),
        *(_whole(area_ha * max_yield), f" m³ ({max_yield:,g} m³/ha). "),
        "Check the volume and its unit, and ask for the felling permits or the missing plots.",
    )


def shared_ground(plot: Part, shipment: Part, supplier: Part, run: Part) -> pa.Array:
    """`run` is "" for a shipment of this batch."""
    earlier = either(filled(run), phrase(' of the earlier run "', run, '"'))
    return phrase(
        *("The ground of plot ", plot, " is also claimed by another supplier, ", supplier),
        *(", in shipment ", shipment, earlier, ". Ask both who holds the right to harvest it."),
    )


def out_of_range(genus: Part) -> pa.Array:
    genera = pc.replace_substring(text(genus), ";", " or ")
    return phrase(
        "The claimed ground lies outside the cube's range of ",
        genera,
        ". Check the genus and the plots, or ask for proof of a plantation.",
    )


def _whole(numbers: np.ndarray) -> pa.Array:
    return text([f"{number:,.0f}" for number in numbers.tolist()])
