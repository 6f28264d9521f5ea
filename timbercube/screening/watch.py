"""Watched origins: where they lie on each genus's map, and how a sample's odds for them compare with its claim."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

from timbercube.atlas import GenusMap
from timbercube.cube.footprints import cell_shares
from timbercube.cube.sphere import to_xyz
from timbercube.errors import InputError
from timbercube.inference.origin.constants import OFF_MAP_PRIOR, REGION_COVER
from timbercube.inference.origin.testing.claims import ClaimFigures
from timbercube.inference.origin.testing.watch_odds import watch_figures
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.reports.phrases import named


@dataclass(frozen=True)
class WatchOnMap:
    """`weights` is prior mass over (anchor, watched origin); `covered` is each origin's share within reach.

    `titles` are the origins' names in full: "Russia", where the user wrote "RU".
    """

    titles: list[str]
    weights: np.ndarray
    covered: np.ndarray
    on_map_prior: float

    @property
    def mapped(self) -> str:
        """The watched ground that has a map, such as "Belarus and the mapped part of Russia"."""
        has_map = self.weights.any(axis=0)
        whole, part = (
            [title for title, chosen in zip(self.titles, has_map & which, strict=True) if chosen]
            for which in (self.covered >= REGION_COVER, self.covered < REGION_COVER)
        )
        return " and ".join(whole + [f"the mapped part of {' and '.join(part)}"] * bool(part))

    @property
    def note(self) -> str:
        thin = [
            f"{cover:.0%} of {name}"
            for name, cover in zip(self.titles, self.covered, strict=True)
            if cover < REGION_COVER
        ]
        return f"The reference covers only {' and '.join(thin)}, so the rest cannot be excluded." if thin else ""


class Watched:
    def __init__(self, names: Sequence[str], gazetteer: Gazetteer) -> None:
        self.names, self._gazetteer = list(names), gazetteer
        self._found = [gazetteer.find(name) for name in names]
        for name, found in zip(names, self._found, strict=True):
            if not found:
                raise InputError(f"--watch names {name}, which is no country or region. Give ISO codes, such as RU,BY.")
        self.titles = [gazetteer.names[found[0]] for found in self._found]
        self._shapes = [gazetteer.shape(found) for found in self._found]

    def on(self, genus: GenusMap) -> WatchOnMap:
        grid, anchors = genus.cube.grid, genus.model.anchors
        weights = np.zeros((len(anchors.cell), len(self.names)), np.float32)
        lon, lat = grid.centres(anchors.cell)
        for column, shape in enumerate(self._shapes):
            weights[:, column] = anchors.weight * shapely.intersects_xy(shape, lon, lat)
            cells, shares = cell_shares(grid, shape)
            mass = genus.prior[cells] * shares
            if mass.sum() > 0 and not weights[:, column].any():
                # Ground too small to hold an anchor is represented by the nearest.
                middle = to_xyz(*grid.centres(cells[mass.argmax()]))
                weights[np.linalg.norm(to_xyz(lon, lat) - middle, axis=1).argmin(), column] = mass.sum()
        covered = np.array([genus.covered(shape) for shape in self._shapes])
        return WatchOnMap(self.titles, weights, covered, 1 if genus.model.published else 1 - OFF_MAP_PRIOR)

    def holding(self, grounds: pa.Table, small: np.ndarray) -> np.ndarray:
        """For each ground, the index of a watched origin that it lies in or declares, or -1."""
        within = np.full(len(grounds), -1, np.int16)
        if not self.names:
            return within
        lon, lat = grounds["lon"].to_numpy(), grounds["lat"].to_numpy()
        large = np.flatnonzero(~small & ~np.isnan(lon))
        shapes = shapely.from_wkb(grounds["geometry"].take(large).to_numpy())
        is_region = grounds["kind"].take(large).to_numpy() == "region"
        declared = grounds["country"].combine_chunks().dictionary_encode()
        places = [set(self._gazetteer.find(name)) for name in declared.dictionary.to_pylist()]
        for index, (shape, found) in enumerate(zip(self._shapes, self._found, strict=True)):
            shapely.prepare(shape)
            within[small & shapely.intersects_xy(shape, lon, lat)] = index
            within[np.array([bool(each & set(found)) for each in places], bool)[declared.indices]] = index
            # A neighbouring country only touches; a plot with any part inside counts.
            meets = np.flatnonzero(shapely.intersects(shape, shapes))
            overlap = shapely.area(shapely.intersection(shapes[meets], shape))
            least = np.where(is_region[meets], 0.05 * np.minimum(shapely.area(shapes[meets]), shape.area), 0)
            within[large[meets[overlap > least]]] = index
        return within


def watch_columns(
    maps: dict[int, WatchOnMap], names: list[str], genus: np.ndarray, found: ClaimFigures
) -> dict[str, object]:
    """The samples table's columns on the watched origins."""
    probability, covered = np.full((2, len(genus), len(names)), np.nan, np.float32)
    odds, note = np.full(len(genus), np.nan), np.full(len(genus), -1)
    for position, (index, watch) in enumerate(maps.items()):
        rows = np.flatnonzero(genus == index)
        probability[rows], odds[rows] = watch_figures(found, rows, watch.weights.sum(axis=0), watch.on_map_prior)
        covered[rows], note[rows] = watch.covered, position
    total = np.where(np.isnan(probability).all(axis=1), np.nan, np.minimum(np.nansum(probability, axis=1), 1))
    columns: dict[str, object] = {"watch_probability": total.astype(np.float32), "watch_odds": odds.astype(np.float32)}
    for column, name in enumerate(names):
        columns |= {f"watch_probability_{name}": probability[:, column], f"watch_covered_{name}": covered[:, column]}
    return columns | {"watch_note": named([watch.note for watch in maps.values()], note)}


def watch_column_names(names: Sequence[str]) -> list[str]:
    each = [f"watch_{figure}_{name}" for name in names for figure in ("probability", "covered")]
    return ["watch_probability", "watch_odds", *each, "watch_note"] if names else []
