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
from timbercube.inputs.parquet_files import open_parquet
from timbercube.inputs.plots import corners, limits, wkb
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.cell_shapes import coordinates_of, read_points, read_shapes
from timbercube.inputs.plots.crs import stated_crs
from timbercube.inputs.plots.features import BATCH_ROWS, Features, stand_in
from timbercube.inputs.plots.layout import PlotColumns, find_layout
from timbercube.inputs.plots.mappings import from_geometries
from timbercube.inputs.plots.selection import COORDINATES
from timbercube.inputs.tables import Sheet, Table, read_tables
from timbercube.inputs.tables.sheet import stacked
from timbercube.inputs.vocabulary import key_of, phrases
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd


class _GeoColumn(msgspec.Struct):
    encoding: str = "WKB"
    crs: dict | str | None = None


class _GeoMetadata(msgspec.Struct):
    primary_column: str
    columns: dict[str, _GeoColumn]


def read_table(source: "InputFile | pd.DataFrame", attributes: Attributes) -> Iterator[Features]:
    """Each worksheet with geometry counts, as each layer of a GeoPackage does."""
    wanted, without, found = attributes.of_table, list[Table](), False
    tables = list(read_tables(source, wanted))
    unread = [note for table in tables if table.sheet.passed_over for note in table.sheet.notes]
    for table in (table for table in tables if not table.sheet.passed_over):
        sheets, layout = table.batches(), None
        for sheet in sheets:
            if (layout := find_layout(table, sheet, wanted) or layout) is None:
                without.append(table)
                break
            found = True
            yield _read_sheet(sheet.noting(*unread), sheets, layout, attributes)
    for table in without:
        fault = table.refusal("it has no geometry. Give it WKT, or longitude and latitude, or name them with --columns")
        if not found:
            raise fault
        columns = list(map(cells.text, table.sheet.columns))
        has_degrees = sum(cells.matches(column, r"\d[.,]\d{4}|\d\s*°").any() for column in columns) > 1
        if has_degrees or any(cells.matches(column, COORDINATES).any() for column in columns):
            yield stand_in(table.sheet.name, str(fault).splitlines()[0])


def _read_sheet(sheet: Sheet, rest: Iterator[Sheet], layout: PlotColumns, attributes: Attributes) -> Features:
    """One batch of a table, or all that is left of it if it lists corners: those of a plot may be anywhere."""
    label = layout.others.get("corner")
    batch, xy, sheet = _rows(sheet, layout, attributes, repeats=label is not None)
    if len(layout.pairs) > 1 or not (layout.pairs or label is not None):
        return batch
    roles = list(map(attributes.of_table.role, sheet.headers))
    if not corners.has_several_points(batch):
        label = None
    elif label is not None and "plot_id" not in batch.text:
        # Without ids, "Point 1, 2, 3" may as well be three plots, unless the numbers start again.
        is_certain = phrases("vertex").found_in(attributes.of_table.meaning(sheet.headers[label]))
        label = label if is_certain or len(sheet.columns[label].unique()) < len(sheet) else None
    elif label is None:
        counts = (at for at, header in enumerate(sheet.headers) if key_of(header) in ("no", "nr", "number"))
        label = next((at for at in counts if len(sheet.columns[at].unique()) < len(sheet)), None)
    if label is None and not (corners.has_several_points(batch) and corners.closed_runs(batch, xy)):
        names = [sheet.columns[at] for at, role in enumerate(roles) if role in ("plot_id", "corner")]
        if any(
            corners.may_be_corners(column, batch, xy) for column in [*names, *filter(None, [batch.text.get("plot_id")])]
        ):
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
    sheet = sheet.without(_totals(sheet, layout))
    batch, xy = Features.from_wkb(pa.nulls(len(sheet), pa.large_binary())), np.full((2, len(sheet)), np.nan)
    batch.remark = " ".join(filter(None, [*sheet.notes, sheet.encoding_note, layout.remark]))

    def shapes_in(at: int) -> Features:
        return read_shapes(sheet.name, attributes.of_table.meaning(sheet.headers[at]), sheet.columns[at], _open(batch))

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
    used = layout.geometries | set(layout.others.values())
    columns = [column for at, column in enumerate(zip(sheet.headers, sheet.columns, strict=True)) if at not in used]
    return attributes.fill(batch, columns, sheet.decimal_comma, repeats), xy, sheet


def _totals(sheet: Sheet, layout: PlotColumns) -> list[int]:
    """The rows that add up the others. One with a shape in a cell is a plot, whatever it is called."""
    labels = [at for at, column in enumerate(sheet.columns[:4]) if column.type in (pa.string(), pa.large_string())]
    pattern = rf"^\s*{phrases('sum').pattern}(\PL|$)|(?i:\stotal$)"
    totals = []
    for at in np.flatnonzero(
        np.any([cells.matches(sheet.columns[index], pattern) for index in labels], axis=0)
    ).tolist():
        row = sheet.row(at)
        has_number = {index for index in layout.geometries if any(map(str.isdigit, row[index]))}
        pair = {index for pair in layout.pairs for index in pair}
        # A sum of coordinates is no place.
        is_plain_total = any(row[index].partition("(")[0] in phrases("total") for index in labels)
        if not has_number - pair and (is_plain_total or len(has_number) < 2):
            totals.append(at)
    return totals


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
    headers = " ".join(sheet.headers[at] for at in sorted(layout.geometries))
    headers += "".join(f" {cell}" for row in sheet.top[:-1] for cell in row)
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
        others = [header for header in plain if str(header) in phrases("geometry")]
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
