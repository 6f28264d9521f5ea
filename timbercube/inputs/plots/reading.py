"""The checked plots, as Arrow tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.inputs.columns import ColumnsInput, read_columns
from timbercube.inputs.plots.geometry import MEASURES
from timbercube.inputs.plots.placement import misplaced, unknown_countries
from timbercube.inputs.plots.rings import metres_per_degree
from timbercube.inputs.plots.sources import PlotSource, read_source
from timbercube.inputs.plots.surveys import KINDS, Survey, surveys

if TYPE_CHECKING:
    import pandas as pd

_TEXT = pa.large_string()
PLOT_SCHEMA = pa.schema(
    [
        ("file", _TEXT),
        ("plot_id", _TEXT),
        ("alias", _TEXT),  # its ProductionPlace, which a claim may use in place of the id
        ("reference", _TEXT),  # of the TRACES statement that holds it
        ("linked", _TEXT),  # for a row that is only a link, the statement whose plots this one inherits
        ("kind", _TEXT),  # plot; country, where only that is known; or file, for one that was not read
        ("shipment_id", _TEXT),
        ("country", _TEXT),
        ("outcome", _TEXT),  # ok, repaired or error
        ("reason", _TEXT),
        ("remark", _TEXT),  # the part of the reason that belongs beside any verdict on this plot
        *((name, pa.float64()) for name in MEASURES),  # NaN for an error; across the antimeridian, -180 to 180
        ("extent_km", pa.float64()),  # the diagonal of its bounds, the short way round the globe
        ("misplaced", pa.bool_()),  # usable, but far outside its declared country
        ("geometry", pa.large_binary()),  # a valid (multi)polygon in WGS84, a point being its disc; null for an error
    ]
)
_SHARED_ID = "Several features of the file share this id; a claim that names it covers them all."
_HOLES = "The outline has holes. They are left out here, but TRACES counts all the ground within the outer boundary."


@dataclass
class Plots:
    """A row for each feature, in order. `table` has the columns of `PLOT_SCHEMA`, but for the geometry and kind."""

    table: pd.DataFrame
    wkb: pa.ChunkedArray


def read_plots(source: PlotSource, columns: ColumnsInput | None = None) -> Plots:
    """All of `stream_plots` at once."""
    table = pa.concat_tables(stream_plots(source, columns))
    return Plots(table.drop_columns(["geometry", "kind"]).to_pandas(), table["geometry"])


def stream_plots(source: PlotSource, columns: ColumnsInput | None = None, *, alone: bool = True) -> Iterator[pa.Table]:
    """Check and measure plots, in order, as one or more tables with `PLOT_SCHEMA`.

    A file that cannot be read is one error row, or raises if it is the whole input. Pass `alone=False` where `source`
    is one of several `plot_groups`. A file too large for one table that fails part way ends with an error row.
    """
    return map(_tabulate, surveys(read_source(source, read_columns(columns)), alone))


def _tabulate(found: Survey) -> pa.Table:
    ids, country, notes, faults = found.ids(), found.text("country"), found.notes, found.faults
    notes[_repeated(found.file_of, ids)] += " " + _SHARED_ID
    whole_country = found.is_kind("country")
    notes[whole_country] = ""
    repaired = pc.not_equal(_trimmed(notes), "").to_numpy(zero_copy_only=False) | whole_country

    far = np.zeros(len(ids), bool)
    found.measures[:, faults != ""] = np.nan
    for rows, remark, explained in misplaced(
        np.where(whole_country, np.nan, found.measures[0]), found.measures[1], country
    ):
        (faults if explained else notes)[rows] += " " + remark
        far[rows] = not explained
    failed = faults != ""
    notes[found.has_holes & ~whole_country] += " " + _HOLES
    found.measures[:, failed] = np.nan
    of_batches = pa.array([batch.remark for batch in found.batches], _TEXT)
    batch_of = np.repeat(np.arange(len(of_batches)), [len(batch) for batch in found.batches])
    remarks = sentences(of_batches.take(batch_of), unknown_countries(country))
    columns = {
        "file": pa.array(found.files, _TEXT).take(found.file_of),
        "plot_id": ids,
        "alias": found.text("alias"),
        "reference": found.text("reference"),
        "linked": found.text("linked"),
        "kind": pa.array(KINDS, _TEXT).take(found.kinds),
        "shipment_id": found.text("shipment_id"),
        "country": country,
        "outcome": pa.array(["ok", "repaired", "error"], _TEXT).take(np.where(failed, 2, repaired)),
        "reason": sentences(_trimmed(np.where(failed, faults, notes)), remarks),
        "remark": remarks,
        **dict(zip(MEASURES, found.measures, strict=True)),
        "extent_km": _extent_km(found.measures[3:], found.wkb),
        "misplaced": far,
        "geometry": _without(found.wkb, failed),
    }
    return pa.table(columns, schema=PLOT_SCHEMA)


def _repeated(file_of: np.ndarray, ids: pa.Array) -> np.ndarray:
    """The rows whose id occurs again in their file."""
    encoded = ids.dictionary_encode()
    if len(encoded.dictionary) == len(ids):
        return np.zeros(0, int)
    pairs = pa.array(file_of * len(ids) + encoded.indices.to_numpy()).dictionary_encode().indices.to_numpy()
    return np.flatnonzero(np.bincount(pairs)[pairs] > 1)


def _extent_km(bounds: np.ndarray, wkb: pa.ChunkedArray) -> np.ndarray:
    west, south, east, north = bounds
    width = east - west
    for row in np.flatnonzero(width > 180).tolist():
        parts = shapely.bounds(shapely.get_parts(shapely.from_wkb(wkb[row].as_py())))
        starts, ends = parts[np.argsort(parts[:, 0])][:, [0, 2]].T
        # The plot spans the whole circle, less the widest gap between its parts.
        width[row] = 360 - np.nanmax(np.append(starts[1:], starts[0] + 360) - np.fmax.accumulate(ends))
    eastward, northward = metres_per_degree((south + north) / 2)
    return np.hypot(width * eastward, (north - south) * northward) / 1000


def _trimmed(remarks: np.ndarray) -> pa.Array:
    return pc.ascii_trim_whitespace(pa.array(remarks, _TEXT))


def sentences(first: pa.Array, second: pa.Array) -> pa.Array:
    """Each row's two texts, one after the other."""
    return pc.ascii_trim_whitespace(pc.binary_join_element_wise(first, second, pa.scalar(" ", _TEXT)))


def _without(wkb: pa.ChunkedArray, failed: np.ndarray) -> pa.ChunkedArray:
    masks = np.split(failed, np.cumsum([len(chunk) for chunk in wkb.chunks])[:-1])
    pairs = zip(wkb.chunks, masks, strict=True)
    return pa.chunked_array([pc.if_else(m, None, chunk) if m.sum() > chunk.null_count else chunk for chunk, m in pairs])
