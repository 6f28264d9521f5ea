"""Tables of plots: spreadsheets, CSV files, (Geo)Parquet and (Geo)DataFrames."""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from timbercube.errors import InputError
from timbercube.inputs import cells, limits
from timbercube.inputs.parquet_files import open_parquet
from timbercube.inputs.plots import corners
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.cell_shapes import coordinates_of, from_corners, read_points, read_shapes
from timbercube.inputs.plots.crs import stated_crs
from timbercube.inputs.plots.features import BATCH_ROWS, Features, stand_in
from timbercube.inputs.plots.geometry_columns import GeometryColumns, geometry_columns
from timbercube.inputs.plots.mappings import from_geometries
from timbercube.inputs.plots.selection import COORDINATES
from timbercube.inputs.tables import Sheet, Table, read_tables
from timbercube.inputs.tables.sheet import stacked
from timbercube.inputs.vocabulary import phrases
from timbercube.storage import InputFile


class _GeoColumn(msgspec.Struct):
    encoding: str = "WKB"
    crs: dict | str | None = None


class _GeoMetadata(msgspec.Struct):
    primary_column: str
    columns: dict[str, _GeoColumn]


def read_table(source: InputFile | pd.DataFrame, attributes: Attributes) -> Iterator[Features]:
    """Each worksheet with geometry counts, as each layer of a GeoPackage does."""
    tables = list(read_tables(source, attributes.of_table))
    unread = [note for table in tables if table.sheet.passed_over for note in table.sheet.notes]
    without_geometry, found = list[Table](), False
    for table in (table for table in tables if not table.sheet.passed_over):
        sheets, layout = table.batches(), None
        for sheet in sheets:
            if (layout := geometry_columns(table, sheet) or layout) is None:
                without_geometry.append(table)
                break
            found = True
            yield _read_sheet(sheet.noting(*unread), sheets, layout, attributes)
    for table in without_geometry:
        fault = table.refusal("it has no geometry. Give it WKT, or longitude and latitude, or name them with --columns")
        if not found:
            raise fault
        columns = list(map(cells.text, table.sheet.columns))
        has_degrees = sum(cells.matches(column, r"\d[.,]\d{4}|\d\s*°").any() for column in columns) > 1
        if has_degrees or any(cells.matches(column, COORDINATES).any() for column in columns):
            yield stand_in(table.sheet.name, str(fault).splitlines()[0])


def _read_sheet(sheet: Sheet, rest: Iterator[Sheet], layout: GeometryColumns, attributes: Attributes) -> Features:
    """One batch of a table, or all that is left of it if it lists corners: those of a plot may be anywhere."""
    numbers_at = layout.others.get("corner")
    sheet = sheet.without(_totals(sheet, layout))
    batch, xy = _rows(sheet, layout, attributes, repeats=numbers_at is not None)
    if len(layout.pairs) > 1 or (not layout.pairs and numbers_at is None):
        return batch
    has_several = corners.has_several_points(batch)
    numbers_at = corners.numbers_column(sheet, batch, numbers_at, attributes.of_table) if has_several else None
    if numbers_at is None and not (has_several and corners.closed_runs(batch, xy)):
        batch.add_remarks(corners.remark_on_points(sheet, batch, xy, attributes.of_table))
        return batch
    if more := [each.without(_totals(each, layout)) for each in rest]:
        sheet = stacked([sheet, *more])
        batch, xy = _rows(sheet, layout, attributes, repeats=True)
    xy = xy if layout.pairs else coordinates_of(batch)
    return corners.join_corners(batch, xy, None if numbers_at is None else sheet.columns[numbers_at])


def _rows(sheet: Sheet, layout: GeometryColumns, attributes: Attributes, repeats: bool) -> tuple[Features, np.ndarray]:
    """A feature for each row, and the coordinates in the table's first pair of columns."""
    batch, xy = Features.from_wkb(pa.nulls(len(sheet))), np.full((2, len(sheet)), np.nan)
    batch.add_remarks(*sheet.notes, sheet.encoding_note, layout.remark)

    def shapes_in(at: int) -> Features:
        return read_shapes(sheet.name, attributes.of_table.meaning(sheet.headers[at]), sheet.columns[at], batch.is_open)

    for at in layout.outlines:
        batch.fill(shapes_in(at))
    if found := list(map(shapes_in, layout.corners)):
        outlines = from_corners(np.array(list(map(coordinates_of, found))))
        batch.fill(replace(outlines, faults=np.max([each.faults for each in found], axis=0)))
    if layout.pairs:
        faults = np.full(len(sheet), "", object)
        points = np.array([read_points(sheet, pair, faults) for pair in layout.pairs])
        batch.fill(replace(from_corners(points), faults=faults))
        xy = points[0]
    for at in layout.points:
        batch.fill(shapes_in(at))
    _add_crs(batch, sheet, layout, xy)
    batch.faults[list(sheet.faults)] = list(sheet.faults.values())
    used = layout.geometries | set(layout.others.values())
    columns = [column for at, column in enumerate(zip(sheet.headers, sheet.columns, strict=True)) if at not in used]
    return attributes.fill(batch, columns, sheet.decimal_comma, repeats), xy


def _totals(sheet: Sheet, layout: GeometryColumns) -> list[int]:
    """The rows that add up the others. One with a shape in a cell is a plot, whatever it is called."""
    labels = [at for at, column in enumerate(sheet.columns[:4]) if column.type in (pa.string(), pa.large_string())]
    pattern = rf"^\s*{phrases('sum').pattern}(\PL|$)|(?i:\stotal$)"
    is_named_so = np.any([cells.matches(sheet.columns[index], pattern) for index in labels], axis=0)
    totals = []
    for at in np.flatnonzero(is_named_so).tolist():
        row = sheet.row(at)
        has_number = {index for index in layout.geometries if any(map(str.isdigit, row[index]))}
        pair = {index for pair in layout.pairs for index in pair}
        # A sum of coordinates is no place.
        is_plain_total = any(row[index].partition("(")[0] in phrases("total") for index in labels)
        if not has_number - pair and (is_plain_total or len(has_number) < 2):
            totals.append(at)
    return totals


def _add_crs(batch: Features, sheet: Sheet, layout: GeometryColumns, xy: np.ndarray) -> None:
    """Give the rows that are not in degrees the coordinate system that their cells, headers or title state."""
    headers = " ".join(sheet.headers[at] for at in sorted(layout.geometries))
    headers += "".join(f" {cell}" for row in sheet.top[:-1] for cell in row)
    if not layout.others.keys() & {"crs", "zone"} and not re.search("(?i)epsg|utm", headers):
        return
    projected = (np.abs(xy) > 360).any(axis=0)
    for at in layout.outlines:
        written = cells.text(sheet.columns[at])
        projected = np.where(cells.filled(written), cells.matches(written, r"[(\[]\s*-?\d{4}"), projected)
    rows = np.flatnonzero(projected & (batch.crs == "") & (batch.faults == ""))
    stated = {role: cells.text(sheet.columns[at].take(rows)).to_pylist() for role, at in layout.others.items()}
    columns = (stated.get(role, [""] * len(rows)) for role in ("crs", "zone", "side", "datum"))
    for row, crs, zone, side, datum in zip(rows.tolist(), *columns, strict=True):
        text = f"{crs} UTM {zone}{side[:1]}" if zone else f"{crs or headers} {side[:1]}"
        try:
            batch.crs[row] = stated_crs(text, datum, xy[1, row])
        except InputError as error:
            batch.faults[row] = str(error)


def read_frame(frame: pd.DataFrame | pd.Series, attributes: Attributes) -> Iterator[Features]:
    """Shapely objects become WKB, so that a GeoDataFrame or a GeoSeries is one more table."""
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
        others = [header for header in plain if str(header) in phrases("geometry")]
        plain = plain.drop(columns=shaped + others).assign(geometry=binary)
    # A row with nothing in it is still a feature, and a table's blank rows are left out.
    plain.insert(0, "", 1, allow_duplicates=True)
    return (replace(batch.in_crs(crs), remark=remark or batch.remark) for batch in read_table(plain, attributes))


def _holds_shapes(column: pd.Series) -> bool:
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
            yield attributes.fill(batch.in_crs(crs), [(header, rows[header]) for header in headers])
