"""The page of `info --out`."""

from dataclasses import dataclass

from timbercube.cube.reading import Cube
from timbercube.cube.summary import GenusSummary, Suspect
from timbercube.inputs.analytes import label
from timbercube.reports import summaries
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.pages import render

SIGNATURE = b"<title>Validation statement"


@dataclass(frozen=True)
class AnalyteFit:
    """`low` to `high` holds nine in ten values. `error` is the median held-out one; in logs for an element."""

    analyte: str
    measured: int
    low: float
    high: float
    error: float
    within_95: float


@dataclass(frozen=True)
class GenusSection:
    genus: str
    about: GenusSummary
    map: OutlineMap
    fits: list[AnalyteFit]
    suspects: list[Suspect]


def page(cube: Cube, sections: list[GenusSection]) -> str:
    return render("validation.html", cube=cube, sections=sections, label=label, words=summaries)
