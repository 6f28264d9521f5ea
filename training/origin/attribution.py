"""SHAP values of a sample's most probable longitude and latitude."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from timbercube.cube.grid import Grid
from timbercube.cube.sphere import unwrapped
from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.whereabouts.locating import MappedCells

BACKGROUND = 32
COALITIONS_AN_ANALYTE = 32
_ROWS_AT_ONCE = 512


def background(panel: Panel) -> np.ndarray:
    """The reference samples whose values stand in for a hidden analyte: a random few of the most complete."""
    modelled = np.random.default_rng(0).permutation(panel.modelled(panel.model.reference.values))
    return np.nan_to_num(modelled[np.argsort(np.isnan(modelled).sum(axis=1), kind="stable")[:BACKGROUND]])


def attribute(
    panel: Panel, mapped: MappedCells, modelled: np.ndarray, mode: int, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean place of the background `others`, and each analyte's step from there to one sample's likeliest cell.

    `mode` is that cell's position in `mapped`. Places and steps are longitude and latitude.
    """
    import shap

    # Searching the anchors costs the same at any resolution, and with the mode among them the sum stays exact.
    cells = mapped.cells[np.union1d(mapped.anchors, [mode])]
    field, places = Field(panel.likelihood, cells.surface), _centres(mapped.grid, cells.id)
    answer = _centres(mapped.grid, mapped.cells.id[[mode]])[0]

    def most_probable(rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float32)
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        found = places[np.concatenate([field(rows[start : start + _ROWS_AT_ONCE]).argmax(axis=1) for start in starts])]
        # Rounding could break a near tie otherwise than `locate` did.
        found[(rows == modelled).all(axis=1)] = answer
        return found

    explainer = shap.KernelExplainer(most_probable, others)
    with _seeded():
        coalitions = COALITIONS_AN_ANALYTE * len(modelled)
        values = explainer.shap_values(modelled, nsamples=coalitions, l1_reg=False, silent=True)
    return explainer.expected_value, values


def _centres(grid: Grid, cells: np.ndarray) -> np.ndarray:
    """Longitudes run on past 180° where the map does, so that they can be averaged."""
    lon, lat = grid.centres(cells)
    return np.column_stack([unwrapped(lon, grid.bounds), lat])


@contextmanager
def _seeded() -> Iterator[None]:
    """shap draws from NumPy's global generator, which belongs to the caller."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        yield
    finally:
        np.random.set_state(state)
