"""Offsets between labs or materials, from pieces of wood that were measured both ways."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self

import numpy as np

from timbercube.inference.origin.lab_values.sources import Offset, Source
from timbercube.inputs.analytes import kind
from timbercube.inputs.materials import WHOLE_WOOD

# Fewer pieces say nothing of how much an offset varies.
FEWEST_PIECES = 3
# A piece whose difference lies this many robust standard deviations from the median is a slip or a mix-up.
_STRAY = 8
_SD_OF_A_MAD = 1.4826


@dataclass(frozen=True)
class Link:
    """How much higher `measured` reads than `wanted` on one analyte. `scatter` is the pieces' standard deviation."""

    analyte: str
    measured: Source
    wanted: Source
    offset: Offset
    scatter: float
    pieces: int

    @property
    def noise(self) -> float:
        """The error of one bridged value: that of a Student t, since the scatter is itself an estimate."""
        return float(np.hypot(self.offset.error, self.scatter) * np.sqrt((self.pieces - 1) / max(self.pieces - 3, 0.5)))


@dataclass(frozen=True)
class Bridge:
    """`links` has each pair of sources in both directions."""

    links: tuple[Link, ...] = ()

    @classmethod
    def fit(cls, analytes: Sequence[str], by_source: Mapping[Source, np.ndarray]) -> Self:
        """`by_source` gives each source's values over (piece, analyte), with the pieces in the same order in all."""
        pairs = permutations(sorted(by_source), 2)
        return cls(tuple(link for pair in pairs for link in _links(analytes, *pair, by_source)))

    def link(self, analyte: str, measured: Source, wanted: Source) -> Link | None:
        """The link that takes an analyte from one source to another, by the closest match of their names."""
        matches = [(_match(link, measured, wanted), link) for link in self.links if link.analyte == analyte]
        score, best = max(matches, key=lambda match: (match[0], match[1].pieces), default=(0, None))
        return best if score else None

    def offset(self, analyte: str, measured: Source, wanted: Source) -> Offset | None:
        link = self.link(analyte, measured, wanted)
        return link.offset if link else None

    @property
    def sources(self) -> list[Source]:
        return sorted({link.measured for link in self.links})

    @property
    def record(self) -> list[dict[str, Any]]:
        """Each pair of sources once, for a run's record."""
        return [
            {"analyte": link.analyte, "measured": vars(link.measured), "against": vars(link.wanted)}
            | {"shift": link.offset.shift, "error": link.offset.error, "scatter": link.scatter, "pieces": link.pieces}
            for link in self.links
            if link.measured < link.wanted
        ]


def _links(
    analytes: Sequence[str], measured: Source, wanted: Source, by_source: Mapping[Source, np.ndarray]
) -> Iterator[Link]:
    for analyte, one, other in zip(analytes, by_source[measured].T, by_source[wanted].T, strict=True):
        with np.errstate(all="ignore"):
            differences = np.log(one) - np.log(other) if kind(analyte) == "element" else one - other
        differences = _without_strays(differences[np.isfinite(differences)])
        if (pieces := len(differences)) >= FEWEST_PIECES:
            scatter = float(differences.std(ddof=1))
            offset = Offset(float(differences.mean()), scatter / pieces**0.5)
            yield Link(analyte, measured, wanted, offset, scatter, pieces)


def _without_strays(differences: np.ndarray) -> np.ndarray:
    if len(differences) <= FEWEST_PIECES:
        return differences
    away = np.abs(differences - np.median(differences))
    # Rounded values often tie, so the next larger distance stands in for a median of zero.
    spread = np.median(away) or away[away > 0].min(initial=np.inf)
    return differences[away <= _STRAY * _SD_OF_A_MAD * spread]


def _match(link: Link, measured: Source, wanted: Source) -> int:
    """In how many of lab and material the link leads from `measured` to `wanted` by name. 0 if it does not apply."""
    # A reference that names no material is most likely whole wood. That may choose a link, but not rule one out.
    labs = [source.lab.lower() for source in (link.measured, link.wanted, measured, wanted)]
    materials = [source.material for source in (link.measured, link.wanted, measured, wanted)]
    score = 0
    for names, usual, matters in ((labs, "", kind(link.analyte) == "element"), (materials, WHOLE_WOOD, True)):
        start, end, given, asked = names
        if start == end:
            if matters and given and asked and given != asked:
                return 0
        elif (given and start and given != start) or (asked and end and asked != end):
            return 0
        else:
            score += given == start and (asked or usual) == (end or usual)
    return score
