"""What a verdict and its figures mean, for a reader who is no statistician. The reports and the server share these."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from timbercube.inference.origin.shipments.actions import SHOWS_LITTLE
from timbercube.inputs.regions import countries
from timbercube.reports.reasons import OFF_MAP_DOMINATES

# No reference is large enough to measure a smaller probability, so further digits would only look exact.
SMALLEST_PRINTED = 0.0001
# The q-value at which a rejection is said to stand out from its batch.
DISCOVERY_RATE = 0.1
_MOST_DIGITS = 17
FOREST_CAVEAT = (
    "The forest figures come from satellite maps, and are no verdict on deforestation: every harvest shows as loss."
)


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return "–"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def figure(value: float | None, digits: int = 3) -> str:
    """A number to a few significant digits, never with an exponent."""
    if value is None or math.isnan(value):
        return "–"
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def probability(value: float | None, line: float) -> str:
    """A p-value or q-value, with enough digits to show on which side of `line` it lies. None gives "".

    >>> [probability(p, 0.05) for p in (0.3, 0.0496, 0.0504, 5.8e-8)]
    ['0.3', '0.0496', '0.0504', 'under 0.0001']
    """
    if value is None or math.isnan(value):
        return ""
    if value < (smallest := min(SMALLEST_PRINTED, line)):
        return f"under {figure(smallest)}"
    texts = (np.format_float_positional(value, digits, fractional=False, trim="-") for digits in range(2, _MOST_DIGITS))
    return next((text for text in texts if np.sign(float(text) - line) == np.sign(value - line)), str(value))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def origin_name(name: str) -> str:
    """A country's name for its code. Any other name stays as it is."""
    world = countries()
    return next((world.names[index] for index in world.find(name)), name)


def origin_names(origins: Sequence[str], word: str = "or") -> str:
    names = [origin_name(origin) for origin in origins]
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)


def coordinates(lon: float, lat: float, decimals: int = 4) -> str:
    return f"{abs(lat):.{decimals}f}°{'S' if lat < 0 else 'N'} {abs(lon):.{decimals}f}°{'W' if lon < 0 else 'E'}"


def claimed_place(ground: Mapping[str, Any]) -> str:
    """A row of a run's `grounds`, by name, country and coordinates."""
    name = ground["plot_id"] or ground["file"]
    if ground["lon"] is None or math.isnan(ground["lon"]):
        return f"{name}, which could not be placed. {ground['reason']}".strip()
    world = countries()
    country = "" if (index := int(world.at(ground["lon"], ground["lat"]))) < 0 else world.names[index]
    if ground["kind"] != "plot":
        # A statement that withholds its plots stands for its country.
        name = origin_name(ground["country"] or name)
        within = f" ({country})" if country and not world.find(name) else ""
        centre = coordinates(ground["lon"], ground["lat"], 1)
        return f"Anywhere in {name}{within}, around {centre}. {ground['reason']}".strip()
    declared = origin_name(ground["country"]) if ground["country"] else country
    where = f"in {country}" if country else "off the coast"
    where += f" (declared as {declared})" if declared != country else ""
    source = f" of {ground['file']}" if ground["file"] and ground["plot_id"] else ""
    at = coordinates(ground["lon"], ground["lat"])
    return f"Plot {name}{source}: {figure(ground['area_ha'])} ha {where}, at {at}. {ground['reason']}".strip()


def cube_title(recorded: Mapping[str, str]) -> str:
    """The cube as a run recorded it. The runs of 0.2.0 have only its id."""
    name = recorded.get("name") or f"Cube {recorded['id'][:8]}"
    return f"{name}, issued {recorded['issued']}" if recorded.get("issued") else name


def forest_cover(ground: Mapping[str, Any]) -> str:
    """A plot's figures from the forest maps, or "" where it has none."""
    terms = {"forest_ha": "Forest in 2020", "loss_ha": "Tree cover lost since 2020"}
    known = {term: ground[name] for name, term in terms.items() if ground.get(name) is not None}
    return " ".join(f"{term}: {figure(round(area, 2))} ha." for term, area in known.items() if not math.isnan(area))


def finding(judged: Mapping[str, Any]) -> str:
    """The test's result for a shipment or a sample, in one sentence."""
    if _is_unsampled(judged):
        return "No sample was tested, so the declared origin could not be assessed."
    if _is_weak_pass(judged):
        return "The chemistry fits the declared origin, but so would most wood from elsewhere."
    return {
        "rejected": "The chemistry does not fit the declared origin.",
        "not_rejected": "The chemistry gives no ground to reject the declared origin.",
        "not_assessed": "The declared origin could not be assessed.",
    }[judged["verdict"]]


def caveat(judged: Mapping[str, Any]) -> str:
    """What must not be read into the `finding`."""
    if _is_weak_pass(judged):
        return "The test was made, but this pass says little about where the wood grew."
    return {
        "rejected": "That is a reason to look into it, and not proof of fraud.",
        "not_rejected": "That does not verify it, since wood from some other places would fit too.",
        "not_assessed": "That neither accuses nor clears the supplier.",
    }[judged["verdict"]]


def strength(judged: Mapping[str, Any], alpha: float) -> str:
    """What the p-value means. That of a `not_assessed` row only ranks it, and would be read as a result if printed."""
    if judged["p_value"] is None:
        return ""
    if judged["verdict"] == "not_assessed":
        fit = "fitted poorly" if judged["p_value"] <= alpha else "showed nothing amiss"
        return f"The part that could be tested {fit}, but incomplete or doubtful data give no result."
    return (
        f"Had the wood grown where declared, the probability of a fit at least this poor would be "
        f"{probability(judged['p_value'], alpha)}. That is the p-value, and not the probability that the supplier is "
        f"honest. The test rejects at {figure(alpha)} or less, so up to about 1 in {figure(1 / alpha, 2)} honest "
        "declarations is rejected by chance."
    )


def _is_unsampled(judged: Mapping[str, Any]) -> bool:
    return judged.get("samples") == 0 or bool(judged.get("unsampled"))


def _is_weak_pass(judged: Mapping[str, Any]) -> bool:
    return judged["verdict"] == "not_rejected" and (judged.get("blind_spot") or 0) > SHOWS_LITTLE


def how_samples_add_up(shipment: Mapping[str, Any], worst_reason: str) -> str:
    """What is said of a shipment beyond its worst sample's reason, which pages give apart."""
    together = ""
    if shipment["samples"] > 1 and shipment["verdict"] != "not_assessed":
        samples = counted(shipment["samples"], "sample")
        together = f"Its {samples} are weighed together, so its result can differ from theirs."
    return " ".join(f"{together} {shipment['reason'].replace(worst_reason, '', 1)}".split())


def among_batch(shipment: Mapping[str, Any]) -> str:
    """What a rejected shipment's q-value says."""
    q_value = shipment["q_value"]
    if q_value is None or shipment["verdict"] != "rejected":
        return ""
    printed = probability(q_value, DISCOVERY_RATE)
    share = "fewer than 1%" if q_value < 0.01 else f"up to about {figure(100 * float(printed), 6)}%"
    lead = (
        "The shipment stands out from its batch"
        if q_value <= DISCOVERY_RATE
        else "In a batch of this size, the rejection may be chance"
    )
    return (
        f"{lead}: of the shipments that fit at least this poorly, {share} are expected to be honest "
        f"(the q-value, {printed})."
    )


def watched(sample: Mapping[str, Any], watch: Sequence[str]) -> str:
    """What a sample's chemistry says of the watched origins, and what that is compared with."""
    if not watch or sample["off_map"] is None:
        return ""
    sentences = []
    if (share := sample["watch_probability"]) is not None:
        names = origin_names(watch)
        size = "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
        sentences.append(
            f"If the declaration is set aside and all mapped ground is compared by its chemistry, the chance that the "
            f"sample grew in {names} comes out at {size}. That rough figure plays no part in the verdict."
        )
        if sample["off_map"] > OFF_MAP_DOMINATES:
            sentences.append(
                f"The sample probably grew off the mapped ground, so that figure does not exclude {names}."
            )
        if sample["p_value"] is None:
            sentences.append("The declared place was not among those compared, and might fit as well or better.")
    return " ".join([*sentences, sample["watch_note"]]).strip()


def supplier_verdict(supplier: Mapping[str, Any], alpha: float) -> str:
    """By its q-value, since among many honest suppliers some have a low p-value by chance."""
    q_value = supplier.get("q_value")
    return "not_assessed" if q_value is None else "rejected" if q_value <= alpha else "not_rejected"


def supplier_finding(supplier: Mapping[str, Any], alpha: float) -> str:
    if supplier.get("q_value") is None:
        return (
            "None of its shipments could be tested." if "q_value" in supplier else "This run has no test of suppliers."
        )
    fit = supplier["reason"] or "Its shipments fit their declared origins as an honest supplier's might."
    return (
        f"{fit} The p-value is {probability(supplier['p_value'], alpha)}, from "
        f"{counted(supplier['tested_shipments'], 'shipment')}. "
        "The verdict goes by q, which allows for the number of suppliers."
    )
