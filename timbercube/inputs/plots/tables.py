"""Tables of plots: GeoParquet, (Geo)DataFrames, and sheets with WKT or with longitude and latitude."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.plots import limits, wkb
from timbercube.inputs.plots.features import BATCH_ROWS, Features, features, header_key, is_field
from timbercube.inputs.plots.mappings import from_mappings
from timbercube.inputs.plots.repair import CLOSED
from timbercube.inputs.sheets import Sheet, read_batches
from timbercube.storage import InputFile

_GEOMETRY = "wkt|wktgeom(etry)?|geom(etry)?(wkt)?|thegeom|wkbgeometry|wkb|polygon"
_UNIT = "(wgs84|dd|deg|degrees|decimal|decimaldegrees)?"
_LON, _LAT = f"(longitude|lon|long|lng)e?{_UNIT}", f"(latitude|lat)n?{_UNIT}"


class _GeoColumn(msgspec.Struct):
    encoding: str = "WKB"
    crs: dict | str | None = None


class _GeoMetadata(msgspec.Struct):
    primary_column: str
    columns: dict[str, _GeoColumn]


def read_table(source: InputFile | pd.DataFrame) -> Iterator[Features]:
    """Each worksheet with geometry counts, as each layer of a GeoPackage does."""
    without, found = None, False
    for sheet in read_batches(source, _known):
        outline, lon, lat = _column(sheet, [_GEOMETRY]), _column(sheet, [_LON, "x"]), _column(sheet, [_LAT, "y"])
        place = [] if lon is None or lat is None else [lon, lat]
        if outline is None and not place:
            without = sheet
        else:
            found = True
            yield _from_sheet(sheet, outline, place)
    if without is not None and not found:
        raise InputError(
            f"{without.name} has no geometry among its columns ({', '.join(without.headers)[:200]}). "
            "Give it a WKT column, or longitude and latitude."
        )


def read_frame(frame: pd.DataFrame) -> Iterator[Features]:
    """Shapely objects become WKB, so that a GeoDataFrame is one more table."""
    crs, plain = "", pd.DataFrame(frame).copy(deep=False)
    shaped = [header for header, column in plain.items() if _holds_shapes(column)]
    if shaped:
        active = getattr(frame, "active_geometry_name", None) or shaped[0]
        crs = system.to_wkt() if (system := getattr(plain[active].array, "crs", None)) else ""
        shapes = plain[active].to_numpy(object)
        binary = shapely.to_wkb(np.where(shapely.is_geometry(shapes), shapes, None))
        others = [header for header in plain if re.fullmatch(_GEOMETRY, header_key(header))]
        plain = plain.drop(columns=shaped + others).assign(geometry=binary)
    # A row with nothing in it is still a feature, and a table's blank rows are left out.
    plain.insert(0, "#", 1, allow_duplicates=True)
    return (replace(batch, crs=crs or batch.crs) for batch in read_table(plain))


def _holds_shapes(column: pd.Series) -> bool:
    return column.dtype.name == "geometry" or (column.dtype == object and shapely.is_geometry(column.to_numpy()).any())


def read_parquet(file: InputFile) -> Iterator[Features]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
        limits.check_plots(file.name, parquet.metadata.num_rows)
        if b"geo" not in (metadata := parquet.metadata.metadata or {}):
            yield from read_table(file)
            return
        geo = msgspec.json.decode(metadata[b"geo"], type=_GeoMetadata)
        if geo.primary_column not in set(geo.columns) & set(parquet.schema_arrow.names):
            raise InputError(f"{file.name} lacks its geometry column {geo.primary_column!r}. Export it again.")
        column = geo.columns[geo.primary_column]
        crs = msgspec.json.encode(column.crs).decode() if isinstance(column.crs, dict) else column.crs or ""
        headers = list(filter(is_field, parquet.schema_arrow.names))
        for batch in parquet.iter_batches(BATCH_ROWS, columns=[geo.primary_column, *headers]):
            batch.validate(full=True)
            shapes, faults = _storage(batch[geo.primary_column]), {}
            if column.encoding != "WKB":
                mappings = [{"type": column.encoding, "coordinates": shape} for shape in shapes.to_pylist()]
                (packed,) = from_mappings(mappings)
                shapes, faults = packed.wkb, packed.faults
            yield replace(features(shapes, [(header, batch[header]) for header in headers], crs), faults=faults)


def _storage(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def _known(header: str) -> bool:
    return is_field(header) or bool(re.fullmatch(f"{_GEOMETRY}|{_LON}|{_LAT}|x|y", header_key(header)))


def _column(sheet: Sheet, patterns: Iterable[str]) -> pa.Array | None:
    """The one column that the first matching pattern names."""
    for pattern in patterns:
        found = [at for at, header in enumerate(sheet.headers) if re.fullmatch(pattern, header_key(header))]
        if any(not sheet.columns[at].equals(sheet.columns[found[0]]) for at in found[1:]):
            headers = " and ".join(repr(sheet.headers[at]) for at in found)
            raise InputError(f"{sheet.name}: the columns {headers} mean the same but differ. Keep one.")
        if found:
            return _storage(sheet.columns[found[0]])
    return None


def _from_sheet(sheet: Sheet, outline: pa.Array | None, place: Sequence[pa.Array]) -> Features:
    """A row's geometry is its outline if it has one, and otherwise its longitude and latitude."""
    columns = zip(sheet.headers, sheet.columns, strict=True)
    batch = features(pa.nulls(len(sheet), pa.large_binary()), columns, comma=sheet.decimal_comma)
    if outline is not None and outline.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        batch.wkb = outline.cast(pa.large_binary())
    elif outline is not None:
        _add_wkt(batch, sheet.name, cells.text(outline))
    if place:
        _add_points(batch, place, sheet.decimal_comma)
    batch.faults |= sheet.faults
    return batch


def _add_points(batch: Features, columns: Sequence[pa.Array], decimal_comma: bool) -> None:
    numbers = cells.read_numbers(columns, decimal_comma)
    wanted = batch.wkb.is_null().to_numpy(zero_copy_only=False)
    for position, cell in zip((numbers.unread % max(len(batch), 1)).tolist(), numbers.written.to_pylist(), strict=True):
        if wanted[position]:
            fault = f"The coordinate {cell[:40]!r} is not clearly a number. Write decimal degrees, such as 24.836344."
            batch.faults.setdefault(position, fault)
    wanted = wanted & ~np.isnan(numbers.values).all(axis=0)
    batch.wkb = pc.if_else(wanted, wkb.from_points(*numbers.values), batch.wkb)


def _add_wkt(batch: Features, name: str, text: pa.Array) -> None:
    text = pc.replace_substring(pc.replace_substring(text, "\u00a0", " "), "−", "-")
    if cells.matches(text, "(?i)^SRID=").any():
        codes = pc.extract_regex(text.filter(cells.filled(text)), r"(?i)^(?:SRID=(?P<code>\d+);)?").field(0).unique()
        if len(codes) > 1:
            raise InputError(f"{name} mixes coordinate systems (SRID). Export all its rows in EPSG:4326.")
        batch.crs, text = f"EPSG:{codes[0]}", pc.replace_substring_regex(text, r"(?i)^SRID=\d+;", "")
    # GEOS recurses without limit, and Shapely cannot hold curves.
    if (pc.max(pc.count_substring_regex(text, "(?i)collection")).as_py() or 0) > limits.NESTING:
        raise limits.too_deep(name)
    curved = cells.matches(text, "(?i)curve|circular|surface")
    wanted = cells.filled(text) & ~curved
    written = pc.if_else(wanted, text, None).to_numpy(zero_copy_only=False)
    batch.faults |= dict.fromkeys(np.flatnonzero(curved).tolist(), wkb.CURVED)
    with np.errstate(all="ignore"):
        shapes = shapely.from_wkt(written, on_invalid="ignore")
        for at in np.flatnonzero(shapely.is_missing(shapes) & wanted).tolist():
            shapes[at] = shapely.from_wkt(written[at], on_invalid="fix")
            if shapes[at] is None:
                batch.faults[at] = f"{written[at][:40]!r} is not complete WKT. Export the plot again."
            else:
                batch.notes[at] = CLOSED
    batch.wkb = pa.array(shapely.to_wkb(shapes, output_dimension=2), pa.large_binary())
