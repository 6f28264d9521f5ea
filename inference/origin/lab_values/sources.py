"""Who measured a value and on what, and how one such source's figures differ from another's."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Source:
    """A lab and a material. Either is "" where it was not stated."""

    lab: str
    material: str


@dataclass(frozen=True)
class Offset:
    """How much higher one source reads than another, with the standard error.

    Both are in natural logs for an element, and in the analyte's own unit otherwise.
    """

    shift: float
    error: float
