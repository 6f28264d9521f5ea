"""Average the repeats of one piece of wood, if they agree as repeats do."""

import numpy as np

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.model import GenusModel

# Repeats of one piece differ less than two trees of one place do. Both are in units of that spread, squared.
REPEATS_ON_AVERAGE = 0.5
REPEATS_ON_ANY_ANALYTE = 6


def mean_of_repeats(measured: Measurements, pieces: Ragged, model: GenusModel) -> tuple[Measurements, np.ndarray]:
    """Each piece's mean, and whether its repeats agree. `measured` has the repeats in the order of `pieces.values`."""
    count = pieces.sum(~np.isnan(measured.values.T))

    def mean(rows: np.ndarray) -> np.ndarray:
        return pieces.sum(np.nan_to_num(rows.T)) / np.where(count > 0, count, np.nan)

    def most(rows: np.ndarray) -> np.ndarray:
        return pieces.reduce(np.maximum, rows.T, 0).T

    scaled = model.transform.forward(measured.values) / np.median(model.fit.anchors.sd, axis=0)
    squares = pieces.sum(np.nan_to_num(scaled.T - mean(scaled)[:, pieces.owners]) ** 2)
    freedom = np.maximum(count - 1, 0)
    on_average = squares.sum(axis=0) <= REPEATS_ON_AVERAGE * freedom.sum(axis=0)
    agree = on_average & (squares <= REPEATS_ON_ANY_ANALYTE * freedom).all(axis=0)

    # Where a repeat gives a limit, all that is known of the mean is the loosest bound that the repeats put on it.
    censored = most(measured.censored) - most(-measured.censored)
    bounds = np.where(np.isnan(measured.values), measured.written, measured.values).T
    loosest = np.where(censored < 0, *(pieces.reduce(each, bounds, np.nan).T for each in (np.fmax, np.fmin)))
    values = np.where(most(measured.censored != 0), np.nan, mean(measured.values).T).astype(np.float32)
    marks = map(most, (measured.doubtful, measured.noise, measured.uncertain, measured.odd))
    return Measurements(values, censored, np.where(np.isnan(values), loosest, np.nan), *marks), agree
