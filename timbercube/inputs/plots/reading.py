"""The checked plots, as Arrow tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.inputs import cells
from timbercube.inputs.columns import ColumnsInput, read_columns
from timbercube.inputs.plots.geometry import MEASURES
from timbercube.inputs.plots.pieces import Piece, pieces
from timbercube.inputs.plots.placement import misplaced, unknown_country
from timbercube.inputs.plots.rings import metres_per_degree
from timbercube.inputs.plots.sources import PlotSource, read_source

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


def read_plots(source: PlotSource, columns: ColumnsInput | None = None) -> pd.DataFrame:
    """All of `stream_plots` at once."""
    return pa.concat_tables(stream_plots(source, columns)).to_pandas()


def stream_plots(source: PlotSource, columns: ColumnsInput | None = None, *, alone: bool = True) -> Iterator[pa.Table]:
    """Check and measure plots, in order, as one or more tables with `PLOT_SCHEMA`.

    A file that cannot be read is one error row, or raises if it is the whole input. Pass `alone=False` where `source`
    is one of several `plot_groups`. A file too large for one table that fails part way ends with an error row.
    """
    return map(_tabulate, pieces(read_source(source, read_columns(columns)), alone))


def _tabulate(piece: Piece) -> pa.Table:
    files, kinds, ids, country = piece.of_batches("file"), piece.of_batches("kind"), piece.ids(), piece.text("country")
    notes, faults, measures = piece.notes, piece.faults, piece.measures
    plot, _ = cells.distinct_rows([files, ids])
    notes[np.bincount(plot)[plot] > 1] += " " + _SHARED_ID
    is_country = np.asarray(pc.equal(kinds, "country"))
    notes[is_country] = ""
    is_repaired = cells.given(_trimmed(notes)) | is_country

    is_far = np.zeros(len(ids), bool)
    lon, lat = np.where(is_country | (faults != ""), np.nan, measures[:2])
    for rows, remark, is_slip in misplaced(lon, lat, country):
        (faults if is_slip else notes)[rows] += " " + remark
        is_far[rows] = not is_slip
    notes[piece.has_holes & ~is_country] += " " + _HOLES
    failed = faults != ""
    measures[:, failed] = np.nan
    remarks = sentences(piece.of_batches("remark"), cells.each_distinct(country, unknown_country))
    columns = {
        **{field: piece.text(field) for field in ("alias", "reference", "linked", "shipment_id")},
        **dict(zip(MEASURES, measures, strict=True)),
        "file": files,
        "plot_id": ids,
        "kind": kinds,
        "country": country,
        "outcome": pa.array(["ok", "repaired", "error"], _TEXT).take(np.where(failed, 2, is_repaired)),
        "reason": sentences(_trimmed(np.where(failed, faults, notes)), remarks),
        "remark": remarks,
        "extent_km": _extent_km(measures[3:], piece.wkb),
        "misplaced": is_far,
        "geometry": pc.if_else(failed, None, piece.wkb) if failed.sum() > piece.wkb.null_count else piece.wkb,
    }
    return pa.table(columns, schema=PLOT_SCHEMA)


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
    return pc.ascii_trim_whitespace(cells.join(first, second, between=" "))
