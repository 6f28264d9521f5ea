"""Doubt about a sample's values, as other readings of it. A reading is a row of values with a cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from timbercube.cube.transform import Transform
from timbercube.inference.origin.constants import COUNTS_AGAINST, THINNED
from timbercube.inference.origin.fit.measurements import Measurements, put_cells
from timbercube.inference.origin.fit.panel import Panels
from timbercube.inference.origin.lab_values.gross_errors import dilution, set_aside, swap
from timbercube.inference.origin.testing.claims import ClaimFigures, Claims


class Cause(IntEnum):
    """Why a sample may be read this way. Those before `WITHOUT_DOUBTS` can pass it."""

    PLAIN = 0
    # With "<x" as x/2 and ">x" as x, which is the labs' convention.
    LIMITS = 1
    GROSS_ERROR = 2
    DILUTION = 3
    SWAP = 4
    # This one can only hold a rejection back.
    WITHOUT_DOUBTS = 5
    # As if no uncertainty were stated. This one can only raise a flag.
    FACE_VALUE = 6


# These readings assume that the lab has made a mistake.
MISTAKES = [Cause.GROSS_ERROR, Cause.DILUTION, Cause.SWAP]


@dataclass(frozen=True)
class Readings:
    """Rows of `values`, over (reading, analyte) in the lab's units, each with the `sample` that it is a reading of.

    Values that are `set_aside`, such as gross errors, are NaN. The reading is ranked as if it still had them.
    """

    sample: np.ndarray
    cause: np.ndarray
    values: np.ndarray
    set_aside: np.ndarray

    @classmethod
    def of(cls, cause: Cause, sample: np.ndarray, values: np.ndarray, errors: np.ndarray | None = None) -> Self:
        errors = np.zeros(values.shape, bool) if errors is None else errors
        return cls(sample, np.full(len(sample), cause, np.int8), np.where(errors, np.nan, values), errors)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def among(self, samples: np.ndarray, columns: np.ndarray, analytes: int) -> Self:
        """The same readings in a larger table, where their samples and analytes stand at `samples` and `columns`."""
        values, errors = (
            np.full((len(self.cause), analytes), np.nan, np.float32),
            np.zeros((len(self.cause), analytes), bool),
        )
        for wide, own in ((values, self.values), (errors, self.set_aside)):
            put_cells(wide, np.arange(len(own)), columns, own)
        return type(self)(samples[self.sample], self.cause, values, errors)


def plain_readings(measured: Measurements, claims: Claims, transform: Transform) -> Readings:
    """Each sample's values. A limit is among them only where every claimed cell expects a value on its wrong side.

    Of all that such a limit allows, the limit itself is the value most favourable to the claim.
    """
    values, rows = measured.values.copy(), _rows_with(measured.censored)
    if len(rows):
        used, claim = np.unique(claims.of_sample[rows], return_inverse=True)
        cells, limits = claims.cell_lists.take(used), transform.forward(measured.written[rows])
        for column in np.flatnonzero(measured.censored[rows].any(axis=0)):
            mean, side = claims.cells.surface.mean[cells.values, column], measured.censored[rows, column]
            lowest, highest = (cells.reduce(extreme, mean, np.nan)[claim] for extreme in (np.minimum, np.maximum))
            contradicted = rows[
                ((side < 0) & (limits[:, column] < lowest)) | ((side > 0) & (limits[:, column] > highest))
            ]
            values[contradicted, column] = measured.written[contradicted, column]
    return Readings.of(Cause.PLAIN, np.arange(len(values)), values, measured.set_aside)


def other_readings(
    panels: Panels, measured: Measurements, plain: Readings, claims: Claims, found: ClaimFigures, alpha: float
) -> Readings:
    """The readings that doubt adds to the `plain` ones, for which the test has `found` its figures."""
    (errors, diluted, swapped), values = _gross_errors(panels, measured, plain, claims, found, alpha), plain.values
    readings = []

    def add(cause: Cause, rows: np.ndarray, read: np.ndarray, more_errors: np.ndarray | bool = False) -> None:
        readings.append(Readings.of(cause, rows, read, plain.set_aside[rows] | more_errors))

    rows = _rows_with(measured.censored)
    usual = measured.written[rows] / np.where(measured.censored[rows] < 0, np.float32(2), np.float32(1))
    add(Cause.LIMITS, rows, np.where(measured.censored[rows] != 0, usual, values[rows]))

    rows = _rows_with(errors)
    add(Cause.GROSS_ERROR, rows, values[rows], errors[rows])

    for cause, factor in ((Cause.DILUTION, diluted), (Cause.SWAP, swapped)):
        rows = _rows_with(factor != 1)
        add(cause, rows, values[rows] / factor[rows])

    rows = _rows_with(measured.doubtful & ~np.isnan(values))
    doubted = measured.doubtful[rows] & ~np.isnan(values[rows])
    # Without one value, such as a zero, a reading hardly differs, and a calibration of its own would only cost time.
    is_minor = (doubted.sum(axis=1) == 1) & (panels.information_kept(~doubted) > 1 - THINNED)
    add(
        Cause.WITHOUT_DOUBTS,
        rows,
        np.where(doubted, np.nan, values[rows]),
        errors[rows] | (doubted & is_minor[:, None]),
    )

    rows = _rows_with(measured.uncertain)
    left_out = measured.uncertain[rows] & np.isnan(values[rows])
    add(Cause.FACE_VALUE, rows, np.where(left_out, measured.written[rows], values[rows]))
    return Readings.joined(readings)


def _gross_errors(
    panels: Panels, measured: Measurements, plain: Readings, claims: Claims, found: ClaimFigures, alpha: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values to set aside, and the factors of a wrong dilution and of a swap. The published method has none."""
    errors, (diluted, swapped) = np.zeros(plain.values.shape, bool), np.ones((2, *plain.values.shape), np.float32)
    worst = claims.checks.reduce(np.fmin, found.plot_p_value, np.nan)
    searched = np.flatnonzero((worst <= max(alpha, COUNTS_AGAINST)) & (not panels.model.published))
    for panel, mine in panels.split(plain.values[searched], measured.noise[searched], plain.set_aside[searched]):
        rows = searched[mine]
        # A value that is in doubt already has an explanation.
        values, trusted = plain.values[rows], ~measured.doubtful[rows]
        claimed = claims.cells.surface[np.searchsorted(claims.cells.id, found.best_cell[rows])]
        for marks, find in ((errors, set_aside), (diluted, dilution), (swapped, swap)):
            marks[rows] = find(panel, values, trusted, claimed)
    return errors, diluted, swapped


def _rows_with(marks: np.ndarray) -> np.ndarray:
    return np.flatnonzero(marks.any(axis=1)) if marks.any() else np.zeros(0, int)
