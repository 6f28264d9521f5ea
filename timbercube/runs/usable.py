"""Put one genus's samples on its map's scale, and leave out what cannot be compared with it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import groups
from timbercube.inference.origin.comparability import EXTRACTS, Labs, MapScale, Use
from timbercube.inference.origin.doubt import THINNED_BY_LIMITS, slipped_units
from timbercube.inference.origin.measurements import Measurements
from timbercube.inference.origin.plausibility import missing_codes
from timbercube.inference.origin.sources import Source
from timbercube.inputs.analytes import kind
from timbercube.inputs.lab import LabTable
from timbercube.inputs.materials import WHOLE_WOOD
from timbercube.reports.phrases import codes, either, filled, text
from timbercube.reports.sample_notes import SampleNotes
from timbercube.runs.atlas import Atlas, GenusMap

_LARGEST_FLOAT32 = 1e38


def map_materials(atlas: Atlas) -> dict[str, str]:
    """The material that a cube's maps are of, by analyte, where its reference states one."""
    summaries = atlas.cube.attributes["summary"].values()
    return {name: material for each in summaries for name, material in MapScale.from_summary(each).materials.items()}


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
    _put_on_scale(measured, table.rows, rows, genus, labs, notes)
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


def _put_on_scale(
    measured: Measurements, table: pa.Table, rows: np.ndarray, genus: GenusMap, labs: Labs, notes: SampleNotes
) -> None:
    scale = MapScale.from_summary(genus.summary)
    stated = [name for name in table.column_names if name.partition(":")[0] == "material"]
    sources = table.select(["lab", *stated]).take(rows)
    logged = genus.model.transform.logged.astype(bool)
    for alike in _alike_sources(sources, scale, labs):
        first = sources.slice(alike[0], 1).to_pylist()[0]
        of_analyte = [Source(first["lab"], _material(first, name)) for name in genus.analytes]
        treatments = [scale.treatment(*each, labs) for each in zip(genus.analytes, of_analyte, strict=True)]
        use, shift, noise = np.array([(each.use, each.shift, each.noise) for each in treatments], np.float32).T
        if (use == Use.AS_MEASURED).all():
            continue
        values = measured.values[alike]
        uses = np.where(np.isnan(values), Use.AS_MEASURED, use).astype(np.int8)
        notes.sources(rows[alike], genus.analytes, uses, scale)
        values = values * np.exp(-shift * logged) - shift * ~logged
        values[:, np.isin(use, [Use.LEFT_OUT_FOR_LAB, Use.LEFT_OUT_FOR_MATERIAL])] = np.nan
        measured.values[alike], measured.noise[alike], measured.doubtful[alike] = values, noise, uses == Use.DOUBTED


def _material(row: dict[str, str], analyte: str) -> str:
    if own := row.get(f"material:{analyte}"):
        return own
    return "" if kind(analyte) == "element" and EXTRACTS.search(row["material"]) else row["material"]


def _alike_sources(sources: pa.Table, scale: MapScale, labs: Labs) -> list[np.ndarray]:
    """The rows that are treated alike. Names that neither the cube nor the bridge knows are, however many there are."""
    known = [*labs.bridge.sources, *(source for _, source in scale.offsets)]
    names = {
        WHOLE_WOOD,
        *scale.labs,
        *scale.materials.values(),
        *(each for one in known for each in vars(one).values()),
    }
    key = np.zeros(len(sources), np.int64)
    for name, column in zip(sources.column_names, sources.columns, strict=True):
        if not filled(column).any():
            continue
        cells = text(column).dictionary_encode()
        lower = pc.utf8_lower(cells.dictionary)
        is_known = pc.is_in(lower, text(["", *map(str.lower, names)])).to_numpy(zero_copy_only=False)
        is_extract = pc.match_substring_regex(lower, EXTRACTS.pattern).to_numpy(zero_copy_only=False) & (name != "lab")
        kinds = codes(either(is_known, lower, either(is_extract, "\0extract", "\0other")))
        key = np.unique(key * len(kinds) + kinds[cells.indices.to_numpy()], return_inverse=True)[1]
    return groups(key)
