"""The named ground that a run knows: the countries, with a user's regions added or put in their place."""

import numpy as np
import shapely

from timbercube.errors import InputError
from timbercube.inputs.plots import PlotSource
from timbercube.inputs.plots.pieces import pieces
from timbercube.inputs.plots.sources import read_source
from timbercube.inputs.regions import Regions, countries
from timbercube.inputs.sources import Gathered


class Gazetteer:
    """The user's regions come first, so `names[:own]` are theirs."""

    def __init__(self, regions: Gathered) -> None:
        self._world = countries()
        self._own = Regions([], [], np.empty(0, object)) if regions.source is None else read_regions(regions.source)
        self.own = len(self._own.names)
        self.names = [*self._own.names, *self._world.names]
        self.codes = [*self._own.codes, *self._world.codes]
        self.geometries = np.concatenate([self._own.geometries, self._world.geometries])

    def find(self, name: str) -> list[int]:
        """A user's "Latvia" takes the country's place, also as "LV". Belgium's "Luxembourg" only adds to it."""
        named, found = self._own.find(name), []
        for index in self._world.find(name):
            own = [each for each in named + self._own.find(self._world.names[index]) if not self._is_province(each)]
            found += own or [self.own + index]
        return sorted({*named, *found})

    def is_country(self, index: int) -> bool:
        return index >= self.own or (bool(self._world.find(self.names[index])) and not self._is_province(index))

    def _is_province(self, index: int) -> bool:
        return any(alias.startswith(f"{self.names[index]}, ") for alias in self._own.aliases[index])

    def shape(self, found: list[int]) -> shapely.Geometry:
        return shapely.union_all(self.geometries[found]) if found[1:] else self.geometries[found[0]]


def read_regions(source: PlotSource) -> Regions:
    """A user's regions, from any plot format. Features that share a name, a country and a code are one region.

    A region is also found by its id, its code (such as ISO 3166-2) and "name, country".
    """
    members: dict[tuple[str, str, str], list[tuple[str, shapely.Geometry]]] = {}
    for piece in pieces(read_source(source)):
        ids, shapes = piece.ids().to_pylist(), shapely.from_wkb(piece.wkb.to_numpy())
        fields = ("region_name", "region_code", "country", "plot_id")
        names, codes, owners, given = (piece.text(field).to_pylist() for field in fields)
        for row, fault in enumerate(piece.faults):
            name = names[row] or ids[row]
            if fault:
                raise InputError(f"{piece.of_batches('file')[row]}, region {name}: {fault}" if name else fault)
            members.setdefault((name, owners[row], codes[row]), []).append((given[row], shapes[row]))
    geometries = [shapely.union_all([s for _, s in parts]) if parts[1:] else parts[0][1] for parts in members.values()]
    aliases = [[*_other_names(*key), *(plot_id for plot_id, _ in parts)] for key, parts in members.items()]
    return Regions([name for name, _, _ in members], [""] * len(members), np.array(geometries, object), aliases)


def _other_names(name: str, owner: str, code: str) -> list[str]:
    world = countries()
    country = world.find(owner)[:1]
    known = [other for at in country for other in (world.names[at], world.codes[at], *world.aliases[at])]
    # A user's outline of a whole country answers to all of that country's names.
    if country and country == world.find(name)[:1]:
        return [code, *known]
    return [code, *(f"{name}, {other}" for other in (owner, *known[:2]) if other)]
