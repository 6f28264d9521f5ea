"""Put one genus's samples on its map's scale, and leave out what cannot be compared with it."""

import numpy as np

from timbercube.atlas import GenusMap
from timbercube.inference.origin.constants import THINNED
from timbercube.inference.origin.fit.measurements import Measurements, take_cells
from timbercube.inference.origin.lab_values.comparability import Labs
from timbercube.inference.origin.lab_values.plausibility import missing_codes
from timbercube.inference.origin.lab_values.usable import allow_for_uncertainty, leave_out_odd
from timbercube.inputs.lab import LabTable
from timbercube.reports.sample_notes import SampleNotes
from timbercube.samples.scales import put_on_scale

_LARGEST_FLOAT32 = 1e38


def usable_values(table: LabTable, rows: np.ndarray, genus: GenusMap, labs: Labs, notes: SampleNotes) -> Measurements:
    """Some rows of a table, over the genus's analytes. `notes` are told all that is done to them."""
    given = take_cells(table.values, rows, genus.columns)
    measured = Measurements.plain(np.clip(given, -_LARGEST_FLOAT32, _LARGEST_FLOAT32, out=given))
    values, censored, plausible = measured.values, measured.censored, genus.model.plausible.astype(np.float32)
    censored[:] = take_cells(table.censored, rows, genus.columns)

    coded = missing_codes(values, plausible) & (censored == 0)
    notes.missing_codes(rows, genus.analytes, coded, values)
    values[coded] = np.nan
    # An isotope ratio can be 0, but that is also what spreadsheets make of an empty cell. No bridge shifts it.
    zeros = (values == 0) & (censored == 0)
    put_on_scale(measured, table.rows, rows, genus, labs, notes)
    zeros &= ~np.isnan(values)
    values[zeros], measured.doubtful[zeros] = 0, True

    odd = leave_out_odd(measured, genus.model)
    notes.implausible(rows, genus.genus, genus.analytes, genus.model, odd, measured.too_odd)
    censored[np.isnan(values)] = 0
    is_limit = censored != 0
    measured.written[is_limit], values[is_limit] = values[is_limit], np.nan
    if (stated := take_cells(table.uncertainty, rows, genus.columns)).any():
        # An element is modelled by its log.
        relative = np.log1p(stated / np.maximum(np.abs(given), 1e-30))
        allow_for_uncertainty(measured, np.where(genus.model.transform.logged, relative, stated), genus.model)
        notes.uncertain(rows, genus.analytes, measured.uncertain, np.isnan(values))

    left_out = ~np.isnan(measured.written)
    if (some := np.flatnonzero(left_out.any(axis=1))).size:
        notes.limits(rows[some], genus.analytes, is_limit[some])
        notes.thinned(rows[some[genus.panels.information_kept(~left_out[some]) <= 1 - THINNED]])
    return measured
