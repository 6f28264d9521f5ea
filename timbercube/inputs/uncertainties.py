"""How a lab states the uncertainty of a measurement."""

import re
from dataclasses import dataclass

from timbercube.inputs.units import read_unit
from timbercube.inputs.vocabulary import folded

_ONE_DEVIATION = r"r?sd|cv|st(?:d|andard)?\.? ?(?:dev(?:iation)?|err(?:or)?|unc(?:ertainty)?)|std|sem?|sigma|[σς]"
_UNCERTAINTY = r"±|\+/?-|err(?:or)?|unc(?:ert(?:ainty)?)?|(?:mess)?unsicherheit|incertitude|precision|u(?=\W*k ?=)"
_WORDS = re.compile(
    rf"(?<![^\W_])(?:(?P<count>[123]) ?(?:{_ONE_DEVIATION}|s)|(?P<one>{_ONE_DEVIATION})|{_UNCERTAINTY}"
    r"|k ?= ?(?P<factor>[123])|95 ?%(?: ?c[il])?)(?![^\W_])\.?|±"
)
_QUALIFYING = re.compile(r"\b(expanded|measurement|combined|analytical|int|prop|abs(olute)?|rel(ative)?)\b\.?")


@dataclass(frozen=True)
class Spread:
    """What a header says of the uncertainties under it."""

    deviations: int = 2  # labs report an expanded uncertainty, unless they say otherwise
    unit: str = ""
    is_relative: bool = False


def split_spread(header: str) -> tuple[Spread | None, str]:
    """What a header says of an uncertainty, if it speaks of one, and the rest of the header.

    >>> split_spread("Sr 1s (ppb)"), split_spread("RSD")
    ((Spread(deviations=1, unit='ppb', is_relative=False), 'sr'), (Spread(deviations=1, unit='', is_relative=True), ''))
    """
    # Instruments run these words together, as in Error1s and Int2SE.
    text = re.sub(r"(?<=[a-z]{3})(?=[123](s[de]?|σ)\b)", " ", folded(header))
    said = list(_WORDS.finditer(text))
    if not said:
        return None, header
    counts = [int(number) for word in said if (number := word["count"] or word["factor"])]
    deviations = counts[0] if counts else 1 if any(word["one"] for word in said) else 2
    is_relative = re.search(r"rsd|\bcv\b|\brel", text) is not None
    rest = _QUALIFYING.sub(" ", _WORDS.sub(" ", text))
    words = re.sub(r"[()\[\],]", " ", rest).strip(" .-").split()
    # The unit is the longest run of words at the end that reads as one.
    start = next(at for at in range(len(words) + 1) if read_unit(" ".join(words[at:])) is not None)
    unit = read_unit(" ".join(words[start:])) or ""
    return Spread(deviations, "" if is_relative else unit, is_relative), " ".join(words[:start]).strip("% ")
