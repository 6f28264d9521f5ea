"""Summarise many samples' posteriors from coarse cells, and go to finer ones only where a sample needs them.

A posterior usually spreads over hundreds of kilometres, so its median, its countries' shares and its region's area
hardly change when one cell stands for a block of its neighbours. The cost then does not grow with the resolution.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, Located, MappedCells, locate

# Blocks are doubled in width until there are no more than this many.
MOST_BLOCKS = 1000
# A posterior with more than this share in one block is too sharp for blocks of that size.
MOST_IN_A_BLOCK = 0.1
# The search for the likeliest cell starts from the best blocks of this many parts of the map.
_STARTS = 2
_PARTS = 32
_NEIGHBOURS = np.array([(down, right) for down in (0, -1, 1) for right in (0, -1, 1)]).T
_PAIRS_AT_ONCE = 1 << 14


class CoarseCells(MappedCells):
    """Blocks of `width` by `width` cells. The cell nearest a block's middle stands for it, with its prior and area."""

    def __init__(self, fine: MappedCells, width: int) -> None:
        row, column = np.divmod(fine.cells.id, fine.grid.width)
        block = np.unique(row // width * fine.grid.width + column // width, return_inverse=True)[1]
        prior = np.bincount(block, fine.cells.prior)
        away = sum((each - (np.bincount(block, each * fine.cells.prior) / prior)[block]) ** 2 for each in (row, column))
        members = Ragged.from_pairs(block, np.arange(len(block)), len(prior))
        middle = members.values[members.argmax(-np.asarray(away)[members.values])]
        super().__init__(fine.grid, replace(fine.cells[middle], prior=prior.astype(np.float32)))
        self._fine, self._block = fine, self.position(fine.cells.id[middle])[block]
        self.area_km2 = np.bincount(self._block, fine.area_km2).astype(np.float32)

    def holds(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return self._fine.holds(lon, lat)

    def summed(self, by_cell: Any) -> Any:
        """A dense or sparse matrix with a row for each fine cell, summed by block."""
        if isinstance(by_cell, np.ndarray):
            sums = np.zeros((len(self.area_km2), by_cell.shape[1]), np.float32)
            cell, column = np.nonzero(by_cell)
            np.add.at(sums, (self._block[cell], column), by_cell[cell, column])
            return sums
        entries = by_cell.tocoo()
        shape = len(self.area_km2), by_cell.shape[1]
        return type(by_cell)((entries.data, (self._block[entries.row], entries.col)), shape=shape)


@dataclass(frozen=True)
class Summary:
    """Of the samples `rows`: the figures of `Located.places`, and their probabilities over (sample, origin)."""

    rows: np.ndarray
    places: dict[str, np.ndarray]
    probability: np.ndarray


class Summariser:
    """Summarises posteriors over a genus's mapped cells. `prior_by_origin` is prior mass over (cell, origin)."""

    def __init__(self, mapped: MappedCells, prior_by_origin: Any) -> None:
        self._levels: dict[int, tuple[MappedCells, Any]] = {1: (mapped, prior_by_origin)}
        self._widest = 1
        while len(mapped.area_km2) > MOST_BLOCKS * self._widest**2:
            self._widest *= 2
        self._level(self._widest)

    def summarise(self, panel: Panel, values: np.ndarray) -> Iterator[Summary]:
        """Each sample once, in no order. `values` are in the lab's units. The published method uses every cell."""
        width, rows = 1 if panel.model.published else self._widest, np.arange(len(values))
        while len(rows):
            (cells, prior), again = self._level(width), []
            for some, found in locate(panel, cells, values[rows], 1 - REGION_LEVEL):
                places, settled = found.places(), np.ones(len(found.mode), bool)
                if width > 1:
                    settled = found.peak_share <= MOST_IN_A_BLOCK
                    likeliest = self._climb(panel, values[rows[some]], found, width)
                    places["mode_lon"], places["mode_lat"] = cells.grid.centres(likeliest)
                again.append(rows[some][~settled])
                places = {name: column[settled] for name, column in places.items()}
                yield Summary(rows[some][settled], places, found.probability(prior)[settled])
            width, rows = width // 2, np.concatenate(again)

    def _level(self, width: int) -> tuple[MappedCells, Any]:
        if width not in self._levels:
            fine, prior = self._levels[1]
            coarse = CoarseCells(fine, width)
            self._levels[width] = coarse, coarse.summed(prior)
        return self._levels[width]

    def _climb(self, panel: Panel, values: np.ndarray, found: Located, width: int) -> np.ndarray:
        """Each sample's likeliest cell that steps of halving length reach from its best blocks."""
        fine, grid = self._levels[1][0], found.mapped.grid
        size = found.likelihood.shape[1] // _PARTS
        parts = found.likelihood[:, : size * _PARTS].reshape(len(values), _PARTS, size)
        best = parts.argmax(axis=2) + size * np.arange(_PARTS)
        leading = np.argsort(np.take_along_axis(found.likelihood, best, axis=1), axis=1)[:, -_STARTS:]
        starts = np.take_along_axis(best, leading, axis=1)
        starts[:, -1] = found.mode
        cells, modelled = found.mapped.cells.id[starts], panel.modelled(values)
        while width := width // 2:
            row, column = np.divmod(cells[..., None], grid.width)
            row = np.clip(row + width * _NEIGHBOURS[0], 0, grid.height - 1)
            around = row * grid.width + np.clip(column + width * _NEIGHBOURS[1], 0, grid.width - 1)
            around = np.where(fine.position(around) >= 0, around, cells[..., None]).reshape(len(values), -1)
            density = _densities(panel, modelled, fine, around).reshape(around.shape)
            cells = np.take_along_axis(around, density.argmax(axis=1)[:, None], axis=1)
        return cells[:, 0]


def _densities(panel: Panel, modelled: np.ndarray, mapped: MappedCells, cells: np.ndarray) -> np.ndarray:
    """Each sample's log density at its own row of cells."""
    sample, position = np.repeat(np.arange(len(cells)), cells.shape[1]), mapped.position(cells.ravel())
    batches = (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(sample), _PAIRS_AT_ONCE))
    surface = mapped.cells.surface
    return np.concatenate(
        [panel.likelihood.paired(modelled[sample[some]], surface[position[some]]) for some in batches]
    )
