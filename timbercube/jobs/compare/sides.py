"""The two origins that are compared, on each genus's map."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.footprints import cell_shares
from timbercube.errors import InputError
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.whereabouts.comparison import Comparison, Side
from timbercube.inputs.gazetteer import Gazetteer

# Outlines of neighbours overlap a little.
_MOST_SHARED = 0.05


@dataclass(frozen=True)
class Origin:
    name: str
    shape: shapely.Geometry


def find_origins(gazetteer: Gazetteer, a: str | Sequence[str], b: str | Sequence[str]) -> tuple[Origin, Origin]:
    """Each is a country or region, or several, as in "RU,BY"."""
    first, second = _origin(gazetteer, a), _origin(gazetteer, b)
    if shapely.intersection(first.shape, second.shape).area > _MOST_SHARED * min(first.shape.area, second.shape.area):
        raise InputError(f"{first.name} and {second.name} overlap, so wood could be from both. Give separate origins.")
    return first, second


def _origin(gazetteer: Gazetteer, given: str | Sequence[str]) -> Origin:
    names = list(given) if not isinstance(given, str) else [given] if gazetteer.find(given) else re.split("[,;]", given)
    found = {name: gazetteer.find(name) for name in map(str.strip, names) if name}
    if unknown := [name for name, entries in found.items() if not entries] or ([] if found else [repr(given)]):
        raise InputError(f"{unknown[0]} is no country or region. Give a name or ISO code, or add it with --regions.")
    largest = [max(entries, key=lambda index: gazetteer.geometries[index].area) for entries in found.values()]
    name = " or ".join(dict.fromkeys(gazetteer.names[index] for index in largest))
    return Origin(name, gazetteer.shape(sorted({index for entries in found.values() for index in entries})))


@dataclass
class Sides:
    """A and B on one genus's map. A side is None if none of it is mapped. `covered` is each one's share in reach."""

    a: Side | None
    b: Side | None
    covered: tuple[float, float]
    _comparisons: dict[Panel, Comparison] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sides, (self.a, self.b, self.covered)

    def comparison(self, genus: GenusMap, panel: Panel) -> Comparison | None:
        if self.a is None or self.b is None:
            return None
        if panel not in self._comparisons:
            self._comparisons[panel] = Comparison(panel, genus.cube.grid, genus.summary["mapped_km2"], self.a, self.b)
        return self._comparisons[panel]


def sides_by_genus(atlas: Atlas, genera: list[int], origins: tuple[Origin, Origin]) -> dict[int, Sides]:
    atlas.load(genera)
    a, b = (each.shape for each in origins)
    maps = {index: atlas[index] for index in genera}
    return {index: Sides(_side(on, a), _side(on, b), (on.covered(a), on.covered(b))) for index, on in maps.items()}


def _side(genus: GenusMap, shape: shapely.Geometry) -> Side | None:
    grid = genus.cube.grid
    cells, shares = cell_shares(grid, shape)
    mapped = (genus.prior[cells] > 0) & (shares > 0)
    area_km2 = grid.area_km2(cells[mapped]) * shares[mapped]
    return Side.of(grid, genus.cells(cells[mapped]), area_km2) if np.any(mapped) else None
