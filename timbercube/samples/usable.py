"""Put one genus's samples on its map's scale, and leave out what cannot be compared with it."""

import numpy as np

from timbercube.atlas import GenusMap
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.lab_values.comparability import Labs
from timbercube.inference.origin.lab_values.doubt import THINNED_BY_LIMITS, slipped_units
from timbercube.inference.origin.lab_values.plausibility import missing_codes
from timbercube.inputs.lab import LabTable
from timbercube.reports.sample_notes import SampleNotes
from timbercube.samples.scales import put_on_scale

_LARGEST_FLOAT32 = 1e38


def usable_values(table: LabTable, rows: np.ndarray, genus: GenusMap, labs: Labs, notes: SampleNotes) -> Measurements:
    """Some rows of a table, over the genus's analytes. `notes` are told all that is done to them."""
    given = table.values.take(rows, axis=0).take(genus.columns, axis=1)
    measured = Measurements.plain(np.clip(given, -_LARGEST_FLOAT32, _LARGEST_FLOAT32, out=given))
    values, censored, plausible = measured.values, measured.censored, genus.model.plausible.astype(np.float32)
    censored[:] = table.censored.take(rows, axis=0).take(genus.columns, axis=1)

    coded = missing_codes(values, plausible) & (censored == 0)
    notes.missing_codes(rows, genus.analytes, coded, values)
    values[coded] = np.nan
    # An isotope ratio can be 0, but that is also what spreadsheets make of an empty cell. No bridge shifts it.
    zeros = (values == 0) & (censored == 0)
    put_on_scale(measured, table.rows, rows, genus, labs, notes)
    zeros &= ~np.isnan(values)
    values[zeros], measured.doubtful[zeros] = 0, True

    # A limit far out on its own side, as in "<5000", is merely of no use.
    loose = ((censored < 0) & (values > plausible[1])) | ((censored > 0) & (values < plausible[0]))
    slips, unusable = slipped_units(np.where(loose, np.nan, values), genus.model)
    notes.implausible(rows, genus.genus, genus.analytes, genus.model, slips, values)
    values[unusable] = np.nan
    censored[np.isnan(values)] = 0

    if (limited := np.flatnonzero(censored.any(axis=1))).size:
        is_limit = censored != 0
        measured.limits[is_limit], values[is_limit] = values[is_limit], np.nan
        lost = 1 - genus.panels.information_kept(~is_limit[limited])
        notes.limits(rows[limited], genus.analytes, is_limit[limited], lost >= THINNED_BY_LIMITS)
    return measured
