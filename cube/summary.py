"""What a cube says of each genus. These records are stored as JSON among its attributes."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self


@dataclass(frozen=True)
class SourceShare:
    """How much of a genus's reference one lab measured on one material. Either is "" where it was not stated."""

    lab: str
    material: str
    samples: int
    sites: int


@dataclass(frozen=True)
class SourceOffset:
    """How much higher one lab or material reads than the map, with the standard error; in logs for an element."""

    lab: str
    material: str
    analyte: str
    shift: float
    error: float
    bridged: bool


@dataclass(frozen=True)
class Suspect:
    """A site or tree that its neighbours contradict, with the analyte on which they differ most.

    `sample` indexes the genus's reference samples, and `place` is its file and row. `fits_at_km` is how far away a site
    fits much better, if it does, and `alone_km` how far the next site is, if that is too far to vouch for it. A suspect
    is `clear` if chance is unlikely to explain it.
    """

    kind: Literal["site", "tree"]
    name: str
    sample: int
    place: str
    analyte: str
    observed: float
    expected: float
    fits_at_km: float | None
    clear: bool
    alone_km: float | None = None


@dataclass(frozen=True)
class GenusSummary:
    """`dropped` gives the reason for each analyte left out, and `explained` the share of variance that place explains.

    The error rates are None if nothing could be counted. The map is on the scale of `lab`, and of each analyte's
    entry in `materials`. A cube of format 1 lacks the fields that have a default.
    """

    samples: int
    sites: int
    analytes: list[str]
    dropped: dict[str, str]
    labs: list[str]
    mapped_km2: int
    explained: dict[str, float]
    trends: dict[str, list[str]]
    held_out_samples: int
    false_alarms: float | None
    missed: float | None
    error_km: float | None
    false_alarms_interval: list[float] | None = None
    missed_interval: list[float] | None = None
    error_km_interval: list[float] | None = None
    lab: str = ""
    materials: dict[str, str] = field(default_factory=dict)
    sources: list[SourceShare] = field(default_factory=list)
    offsets: list[SourceOffset] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        sources = [SourceShare(**each) for each in stored.get("sources", ())]
        offsets = [SourceOffset(**each) for each in stored.get("offsets", ())]
        return replace(cls(**stored), sources=sources, offsets=offsets)
