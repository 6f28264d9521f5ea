"""The formats that GDAL reads for us: shapefiles, GeoPackage, GPX, GML and Esri JSON.

GDAL picks its driver by content, reads meaning into paths, opens a file's neighbours and follows links. So it sees
only a private folder, with names of ours, and content that has been checked to leave it no choice of driver.
"""

import os
import re
import shutil
import sqlite3
import struct
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.encodings import UTF_8, encoding_of
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.features import BATCH_ROWS, Features, noting_encoding, stand_in
from timbercube.inputs.xml_files import elements
from timbercube.storage import scratch_folder

_SHAPEFILE_START = struct.pack(">I", 9994)
# A .dbf file may name no code page, or only "that of the computer that wrote it".
_UNNAMED_CODE_PAGES = (b"\x00", b"\x57")
# Drivers know their files by the first few kilobytes, so those of an XML copy are ours alone.
_XML_STARTS = {"gpx": '<gpx version="1.1">', "gml": '<FeatureCollection xmlns:gml="http://www.opengis.net/gml">'}
_PADDING = " " * 2**15
_KEPT_ATTRIBUTES = ("lat", "lon", "fid", "gml:id", "srsDimension", "decimal", "cs", "ts")
_SRS_NAME = re.compile(r"urn:[\w:.,-]+|\w+:\d+|https?://www\.opengis\.net/(def/crs|gml/srs)/[\w/.#]+")
_GPX_LAYERS = ["tracks", "routes", "waypoints"]
# GDAL's options and Python's warning filters belong to the whole process.
_IN_GDAL = threading.Lock()
# Windows lets only privileged users make links.
_link_or_copy = shutil.copyfile if sys.platform == "win32" else os.symlink


def read_shapefile(name: str, path: Path, side_cars: Mapping[str, Path], attributes: Attributes) -> Iterator[Features]:
    if _start(path)[:4] != _SHAPEFILE_START:
        raise InputError(f"{name} is not a shapefile. Export it again.")
    if ".shx" not in side_cars:
        raise InputError(f"{name} has no .shx file beside it. Send the .shp, .shx, .dbf and .prj files together.")
    shapes = (side_cars[".shx"].stat().st_size - 100) // 8
    limits.check_plots(name, shapes)
    if ".dbf" in side_cars and (rows := int.from_bytes(_start(side_cars[".dbf"])[4:8], "little")) != shapes:
        raise InputError(f"{name} has {shapes:,} shapes but its .dbf file has {rows:,} rows. Export it again.")
    # The .prj could name a grid file, so we read it ourselves.
    crs = side_cars[".prj"].read_text("utf-8-sig", errors="replace").strip() if ".prj" in side_cars else ""
    parts = {".shp": path} | {suffix: part for suffix, part in side_cars.items() if suffix != ".prj"}
    with _private(name, "a shapefile", parts) as stem:
        encoding = _assumed_code_page(side_cars)
        options = {"ENCODING": "UTF-8" if encoding == UTF_8 else encoding.upper()} if encoding else {}
        yield from noting_encoding(name, encoding or UTF_8, _layer(f"{stem}.shp", None, attributes, crs, **options))


def _assumed_code_page(side_cars: Mapping[str, Path]) -> str:
    """The encoding of a shapefile, or "" if it names its own, in a .cpg file or in its .dbf file's header."""
    header = _start(side_cars[".dbf"]) if ".dbf" in side_cars else b""
    if ".cpg" in side_cars or header[29:30] not in _UNNAMED_CODE_PAGES:
        return ""
    return encoding_of(side_cars[".dbf"], offset=int.from_bytes(header[8:10], "little"))


def read_geopackage(name: str, path: Path, attributes: Attributes) -> Iterator[Features]:
    with _private(name, "a GeoPackage", {".gpkg": path}) as stem:
        # The user's own path could be on a network share, which SQLite refuses in a URI.
        for table, crs in _stored_layers(name, Path(f"{stem}.gpkg")):
            yield from _layer(f"{stem}.gpkg", table, attributes, crs, return_fids=True, IMMUTABLE="YES")


def read_esri_json(name: str, text: bytes | memoryview, attributes: Attributes) -> Iterator[Features]:
    with _private(name, "Esri JSON", {}) as stem:
        Path(f"{stem}.json").write_bytes(text)
        yield from _layer(f"ESRIJSON:{stem}.json", None, attributes, FEATURE_SERVER_PAGING="NO")
    if re.search(rb'"exceededTransferLimit"\s*:\s*true', text):
        yield stand_in(name, f"{name} is only the first page of a server's answer. Export all the plots.")


def read_gpx_or_gml(name: str, path: Path, kind: str, attributes: Attributes) -> Iterator[Features]:
    """GDAL gets a copy with no schema, namespace or link in it."""
    import pyogrio

    with _private(name, kind.upper(), {}) as stem:
        copy, start, linked = f"{stem}.{kind}", _XML_STARTS[kind], False
        for root, _ in elements(name, path, ()):
            for element in root.iter():
                linked |= "member" in element.tag.lower() and any(key.endswith("href") for key in element.attrib)
                element.attrib = {key: value for key, value in element.items() if _is_kept(key, value)}
                _drop_markers(element)
            body = "".join(ElementTree.tostring(child, "unicode") for child in root)
            Path(copy).write_text(f"{start}{_PADDING}{body}</{start[1:].split()[0]}>", "utf-8")
        with _calling_gdal():
            layers = _GPX_LAYERS if kind == "gpx" else [layer for layer, _ in pyogrio.list_layers(copy)]
        for layer in layers:
            yield from _layer(copy, layer, attributes)
    if linked:
        yield stand_in(name, f"{name} links to features elsewhere, and links are never followed. Save them in it.")


def _drop_markers(feature: ElementTree.Element) -> None:
    """Of a GML feature's geometries GDAL takes the last, but a cadastre gives a label's point after the outline."""
    if any(shape.tag.endswith(("Polygon", "Surface")) for child in feature for shape in child[:1]):
        feature[:] = [child for child in feature if child.find("Point") is None or "member" in child.tag.lower()]


def _is_kept(attribute: str, value: str) -> bool:
    if attribute == "srsName":
        return _SRS_NAME.fullmatch(value) is not None
    return attribute in _KEPT_ATTRIBUTES


@contextmanager
def _private(name: str, kind: str, parts: Mapping[str, Path]) -> Iterator[str]:
    """The path, less its suffix, under which GDAL finds these files. Its errors become ours."""
    from pyogrio.errors import DataLayerError, DataSourceError

    with scratch_folder() as folder:
        for suffix, part in parts.items():
            _link_or_copy(part.absolute(), Path(folder, f"plots{suffix}"))
        try:
            yield Path(folder, "plots").as_posix()
        except (DataSourceError, DataLayerError, sqlite3.Error, ValueError) as error:
            cause = str(error).replace(f"{Path(folder).as_posix()}/", "").partition(";")[0]
            raise InputError(f"{name} cannot be read as {kind} ({cause[:200]}). Export it again.") from None


@contextmanager
def _calling_gdal() -> Iterator[None]:
    """Without its warnings, and without its guess that the id 007 in GML is the number 7."""
    import pyogrio

    with _IN_GDAL, warnings.catch_warnings(action="ignore"):
        before = pyogrio.get_gdal_config_option("GML_FIELDTYPES")
        pyogrio.set_gdal_config_options({"GML_FIELDTYPES": "ALWAYS_STRING"})
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options({"GML_FIELDTYPES": before})


def _layer(
    path: str, layer: str | None, attributes: Attributes, crs: str | None = None, **options: Any
) -> Iterator[Features]:
    """`crs` is the layer's coordinate system, where we have read that ourselves."""
    import pyogrio

    with ExitStack() as stack:
        with _calling_gdal():
            opened = pyogrio.open_arrow(path, layer=layer, batch_size=BATCH_ROWS, use_pyarrow=True, **options)
            about, reader = stack.enter_context(opened)
        geometry = about["geometry_name"] or "wkb_geometry"
        if geometry not in reader.schema.names:
            return
        headers = attributes.wanted(header for header in reader.schema.names if header != geometry)
        while True:
            with _calling_gdal():
                if (rows := next(reader, None)) is None:
                    return
            columns = [(header, rows[header]) for header in headers]
            for _, column in columns:
                column.validate(full=True)
            batch = Features.from_wkb(rows[geometry]).in_crs((about["crs"] or "") if crs is None else crs)
            yield attributes.fill(batch, columns)


def _stored_layers(name: str, path: Path) -> list[tuple[str, str]]:
    """A GeoPackage's feature tables and their coordinate systems, if all that GDAL will read there is stored data.

    A view, a virtual table or a computed column is a program, which could read anything or run for ever.
    """
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        database.execute("PRAGMA trusted_schema = OFF")
        listed = database.execute("SELECT name, type, rootpage, sql FROM sqlite_master WHERE type IN ('table', 'view')")
        programs = {
            str(table).lower()
            for table, kind, page, sql in listed.fetchall()
            if (kind == "view" or not page or _has_computed_column(database, table))
            and not re.fullmatch(
                r'(?i)CREATE VIRTUAL TABLE ("rtree_[^"]*"|rtree_\w*) USING rtree\s*\([\w, ]*\)', str(sql)
            )
        }
        refused = {table for table in programs if table.startswith(("gpkg", "rtree", "sqlite"))}
        query = """SELECT table_name, organization, organization_coordsys_id, definition
            FROM gpkg_geometry_columns LEFT JOIN gpkg_spatial_ref_sys USING (srs_id)"""
        layers = [] if refused else [(str(table), _crs(*system)) for table, *system in database.execute(query)]
    for table in sorted(refused | programs & {table.lower() for table, _ in layers}):
        raise InputError(
            f"{name}: {table} is a view or a virtual table, or has computed columns. Export the plots again."
        )
    return layers


def _has_computed_column(database: sqlite3.Connection, table: str) -> bool:
    return bool(database.execute("SELECT 1 FROM pragma_table_xinfo(?) WHERE hidden = 2", [table]).fetchone())


def _crs(organization: object, code: object, definition: object) -> str:
    if str(organization).upper() == "EPSG":
        return f"EPSG:{code}"
    return "" if definition is None or "undefined" in str(definition)[:40].lower() else str(definition)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)
