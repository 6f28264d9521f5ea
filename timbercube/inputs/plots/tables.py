"""Tables of plots: spreadsheets, CSV files, (Geo)Parquet and (Geo)DataFrames."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.header_rows import header_words, row_text
from timbercube.inputs.parquet_files import open_parquet
from timbercube.inputs.plots import corners, limits, wkb
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.cell_shapes import coordinates_of, read_points, read_shapes
from timbercube.inputs.plots.crs import stated_crs
from timbercube.inputs.plots.features import BATCH_ROWS, Features, stand_in
from timbercube.inputs.plots.layout import PlotColumns, axis_of, find_layout, is_geometry, names_a_place
from timbercube.inputs.plots.mappings import from_geometries
from timbercube.inputs.plots.selection import COORDINATES
from timbercube.inputs.sheets import Sheet, by_table, read_batches, stacked
from timbercube.inputs.split_degrees import with_whole_degrees
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd

_UNIT = re.compile(r"(?i)\W*(ha|hectares|m|dd|deg|(decimal )?degrees|wgs ?84|text)?\W*")
_TOTAL = r"(?i)^((grand|sub)[ -]?)?totals?( area.*| ha| hectares| \(.*\)| of .*)?\W*$"
# These could also name a plot, so they count only in a row with no geometry.
_SUM = (
    r"(?i)^\s*((grand|sub)[ -]?)?(total[es]?|sum|summe|summa|suma|gesamt|kopā|kokku|razem|iš viso|yhteensä|итого|всего)"
    r"(\PL|$)|\stotal$"
)


class _GeoColumn(msgspec.Struct):
    encoding: str = "WKB"
    crs: dict | str | None = None


class _GeoMetadata(msgspec.Struct):
    primary_column: str
    columns: dict[str, _GeoColumn]


def read_table(source: "InputFile | pd.DataFrame", attributes: Attributes) -> Iterator[Features]:
    """Each worksheet with geometry counts, as each layer of a GeoPackage does."""

    def known(header: str) -> bool:
        return attributes.is_field(header) or names_a_place(attributes.meaning(header))

    def axis(header: str) -> str:
        return axis_of(attributes.meaning(header))

    without: list[Sheet] = []
    found = False
    for _, table in by_table(read_batches(source, known)):
        sheets, layout = (with_whole_degrees(sheet, axis) for sheet in table), None
        for sheet in sheets:
            if (layout := find_layout(sheet, attributes) or layout) is None:
                without.append(sheet)
                break
            found = True
            yield _read_sheet(sheet, sheets, layout, attributes)
    for sheet in without:
        fault = (
            f"{sheet.name} has no geometry among its columns ({', '.join(sheet.headers)[:200]}). "
            "Give it a WKT column, or longitude and latitude, or name them with --columns."
        )
        if not found:
            raise InputError(fault)
        if sum(cells.matches(cells.text(column), r"\d[.,]\d{4}|\d\s*°").any() for column in sheet.columns) > 1 or any(
            cells.matches(cells.text(column), COORDINATES).any() for column in sheet.columns
        ):
            yield stand_in(sheet.name, fault)


def _read_sheet(sheet: Sheet, rest: Iterator[Sheet], layout: PlotColumns, attributes: Attributes) -> Features:
    """One batch of a table, or all that is left of it if it lists corners: those of a plot may be anywhere."""
    label = layout.others.get("corner")
    batch, xy, sheet = _rows(sheet, layout, attributes, repeats=label is not None)
    if len(layout.pairs) > 1 or not (layout.pairs or label is not None) or not corners.has_several_points(batch):
        return batch
    # Without ids, "Point 1, 2, 3" may as well be three plots, unless the numbers start again.
    if label is not None and "plot_id" not in batch.text:
        is_certain = re.match("vert|corner", header_words(attributes.meaning(sheet.headers[label])))
        label = label if is_certain or len(sheet.columns[label].unique()) < len(sheet) else None
    elif label is None:
        counts = (at for at, header in enumerate(sheet.headers) if header_words(header) in ("no", "nr", "number"))
        label = next((at for at in counts if len(sheet.columns[at].unique()) < len(sheet)), None)
    if label is None and not corners.closed_runs(batch, xy):
        if "plot_id" in batch.text and cells.filled(batch.text["plot_id"]).all():
            batch.remark = f"{batch.remark} {sheet.name}: {corners.UNNUMBERED}".strip()
        return batch
    if more := list(rest):
        batch, xy, sheet = _rows(stacked([sheet, *more]), layout, attributes, repeats=True)
    xy = xy if layout.pairs else coordinates_of(batch)
    return corners.join_corners(batch, xy, None if label is None else sheet.columns[label])


def _rows(
    sheet: Sheet, layout: PlotColumns, attributes: Attributes, repeats: bool
) -> tuple[Features, np.ndarray, Sheet]:
    """A feature for each row but the totals, the coordinates of those rows, and the rows themselves."""
    sheet = sheet.without([0] * _starts_with_units(sheet))
    sheet = sheet.without(_totals(sheet, layout))
    batch, xy = Features.from_wkb(pa.nulls(len(sheet), pa.large_binary())), np.full((2, len(sheet)), np.nan)
    batch.remark = " ".join(filter(None, [*sheet.notes, layout.remark]))

    def shapes_in(at: int) -> Features:
        return read_shapes(sheet.name, attributes.meaning(sheet.headers[at]), sheet.columns[at], _open(batch))

    for at in layout.outlines:
        _add(batch, shapes_in(at))
    if found := list(map(shapes_in, layout.corners)):
        placed = _outlines(np.array(list(map(coordinates_of, found))))
        _add(batch, replace(placed, faults={row: fault for each in found for row, fault in each.faults.items()}))
    if layout.pairs:
        points, faults = zip(*(read_points(sheet, pair) for pair in layout.pairs), strict=True)
        xy = points[0]
        placed = _points(xy) if len(points) == 1 else _outlines(np.array(points))
        _add(batch, replace(placed, faults={row: fault for each in faults for row, fault in each.items()}))
    for at in layout.points:
        _add(batch, shapes_in(at))
    _add_crs(batch, sheet, layout, xy)
    batch.faults |= sheet.faults
    used = layout.used
    columns = [column for at, column in enumerate(zip(sheet.headers, sheet.columns, strict=True)) if at not in used]
    return attributes.fill(batch, columns, sheet.decimal_comma, repeats), xy, sheet


def _starts_with_units(sheet: Sheet) -> bool:
    """Whether the first row only gives the units that the columns are read in anyway."""
    first = (cell for column in sheet.columns for cell in column[:1].to_pylist() if cell is not None)
    return len(sheet) > 1 and all(isinstance(cell, str) and _UNIT.fullmatch(cell) for cell in first)


def _totals(sheet: Sheet, layout: PlotColumns) -> np.ndarray:
    """The rows that add up the others. One with a shape in a cell is a plot, whatever it is called."""
    labels = [column for column in sheet.columns[:4] if column.type in (pa.string(), pa.large_string())]
    rows = np.flatnonzero(np.any([cells.matches(column, _SUM) for column in labels], axis=0))
    if not rows.size:
        return rows
    is_total = np.any([cells.matches(column.take(rows), _TOTAL) for column in labels], axis=0)
    for lon, lat in layout.pairs[:1]:
        is_total |= ~np.all([cells.matches(cells.text(sheet.columns[at].take(rows)), r"\d") for at in (lon, lat)], 0)
    is_total |= not layout.pairs
    for at in (*layout.outlines, *layout.corners, *layout.points):
        column = sheet.columns[at].take(rows)
        is_total &= np.array(
            [not (isinstance(cell, bytes) or re.search(r"\d", str(cell))) for cell in column.to_pylist()]
        )
    return rows[is_total]


def _open(batch: Features) -> np.ndarray:
    """The rows that have neither a geometry nor a fault yet."""
    rows = wkb.layout(batch.wkb)[2] == 0
    rows[list(batch.faults)] = False
    return rows


def _add(batch: Features, more: Features) -> None:
    """Give the open rows what another column holds for them."""
    rows = _open(batch)
    batch.wkb = more.wkb if rows.all() else pc.if_else(rows, more.wkb, batch.wkb)
    for remarks, new in ((batch.notes, more.notes), (batch.faults, more.faults)):
        remarks |= {row: remark for row, remark in new.items() if rows[row]}
    if "crs" in more.text:
        batch.text["crs"] = pc.if_else(rows, more.text["crs"], batch.text.get("crs", ""))


def _points(xy: np.ndarray) -> Features:
    return Features.from_wkb(pc.if_else(np.isnan(xy).all(axis=0), None, wkb.from_points(*xy)))


def _outlines(corner_xy: np.ndarray) -> Features:
    """From coordinates over (corner, axis, row). A row may leave its last corners blank."""
    rings = ([corner for corner in row if not np.isnan(corner).all()] for row in corner_xy.transpose(2, 0, 1).tolist())
    return from_geometries(
        {"type": "Polygon", "coordinates": [ring + ring[:1]]}
        if ring[2:]
        else {"type": "MultiPoint", "coordinates": ring}
        for ring in rings
    )


def _add_crs(batch: Features, sheet: Sheet, layout: PlotColumns, xy: np.ndarray) -> None:
    """Give the rows that are not in degrees the coordinate system that their cells, headers or title state."""
    headers = " ".join(sheet.headers[at] for at in sorted(layout.used - set(layout.others.values())))
    headers += "".join(f" {cell}" for row in sheet.top[:-1] for cell in row_text(row))
    if not layout.others.keys() & {"crs", "zone"} and not re.search("(?i)epsg|utm", headers):
        return
    projected = (np.abs(xy) > 360).any(axis=0)
    for at in layout.outlines:
        written = cells.text(sheet.columns[at])
        projected = np.where(cells.filled(written), cells.matches(written, r"[(\[]\s*-?\d{4}"), projected)
    rows, systems = np.flatnonzero(projected), batch.text.get("crs", pa.repeat("", len(sheet))).to_pylist()
    stated = [
        cells.text(sheet.columns[layout.others[role]].take(rows)).to_pylist()
        if role in layout.others
        else [""] * len(rows)
        for role in ("crs", "zone", "side", "datum")
    ]
    for row, crs, zone, side, datum in zip(rows.tolist(), *stated, strict=True):
        try:
            text = f"{crs} UTM {zone}{side[:1]}" if zone else f"{crs or headers} {side[:1]}"
            systems[row] = systems[row] or stated_crs(text, datum, xy[1, row])
        except InputError as error:
            batch.faults.setdefault(row, str(error))
    batch.text["crs"] = pa.array(systems, pa.string())


def read_frame(frame: "pd.DataFrame | pd.Series", attributes: Attributes) -> Iterator[Features]:
    """Shapely objects become WKB, so that a GeoDataFrame or a GeoSeries is one more table."""
    import pandas as pd

    crs, plain = "", pd.DataFrame(frame.rename("geometry") if frame.ndim == 1 else frame).copy(deep=False)
    remark = ""
    if frame.ndim == 1 and frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
        remark = "The GeoSeries has no ids, so its plots are numbered from 1. Give it their ids as its index."
    elif frame.ndim == 1 and frame.index.nlevels == 1:
        plain = plain.rename_axis("plot_id")
    shaped = [header for header, column in plain.items() if _holds_shapes(column)]
    if shaped:
        active = getattr(frame, "active_geometry_name", None) or shaped[0]
        crs = system.to_wkt() if (system := getattr(plain[active].array, "crs", None)) else ""
        shapes = plain[active].to_numpy(object)
        binary = shapely.to_wkb(np.where(shapely.is_geometry(shapes), shapes, None))
        others = [header for header in plain if is_geometry(header)]
        plain = plain.drop(columns=shaped + others).assign(geometry=binary)
    # A row with nothing in it is still a feature, and a table's blank rows are left out.
    plain.insert(0, "", 1, allow_duplicates=True)
    return (replace(batch, crs=crs, remark=remark or batch.remark) for batch in read_table(plain, attributes))


def _holds_shapes(column: "pd.Series") -> bool:
    return column.dtype.name == "geometry" or (column.dtype == object and shapely.is_geometry(column.to_numpy()).any())


def read_parquet(file: InputFile, attributes: Attributes) -> Iterator[Features]:
    # With a buffer, a huge row group is read a piece at a time.
    with open_parquet(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
        limits.check_plots(file.name, parquet.metadata.num_rows)
        if b"geo" not in (metadata := parquet.metadata.metadata or {}):
            yield from read_table(file, attributes)
            return
        geo = msgspec.json.decode(metadata[b"geo"], type=_GeoMetadata)
        if geo.primary_column not in set(geo.columns) & set(parquet.schema_arrow.names):
            raise InputError(f"{file.name} lacks its geometry column {geo.primary_column!r}. Export it again.")
        column = geo.columns[geo.primary_column]
        crs = msgspec.json.encode(column.crs).decode() if isinstance(column.crs, dict) else column.crs or ""
        headers = attributes.wanted(name for name in parquet.schema_arrow.names if name not in geo.columns)
        for rows in parquet.iter_batches(BATCH_ROWS, columns=[geo.primary_column, *headers]):
            rows.validate(full=True)
            shapes = rows[geo.primary_column]
            shapes = shapes.storage if isinstance(shapes, pa.ExtensionArray) else shapes
            if column.encoding == "WKB":
                batch = Features.from_wkb(shapes)
            else:
                batch = from_geometries({"type": column.encoding, "coordinates": shape} for shape in shapes.to_pylist())
            yield attributes.fill(replace(batch, crs=crs), [(header, rows[header]) for header in headers])
