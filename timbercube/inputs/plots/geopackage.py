"""GeoPackage: every feature table, read as plain SQLite, which can open no other file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from timbercube.errors import InputError
from timbercube.inputs.plots import limits
from timbercube.inputs.plots.features import BATCH_ROWS, Features, features, is_field

# The WKB follows 8 bytes and an envelope, whose size is coded in bits 1 to 3 of the fourth byte.
_ENVELOPE_BYTES = {1: 32, 0: 0, 2: 48, 3: 48, 4: 64}
_WKB_START = " ".join(
    f"WHEN x'{code << 1 | other:02x}' THEN {9 + size}" for code, size in _ENVELOPE_BYTES.items() for other in (1, 0)
)
_LAYERS = """
    SELECT table_name, column_name, organization, organization_coordsys_id, definition
    FROM gpkg_geometry_columns LEFT JOIN gpkg_spatial_ref_sys USING (srs_id)
"""


def read_geopackage(name: str, path: Path) -> Iterator[Features]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            for table in ("gpkg_geometry_columns", "gpkg_spatial_ref_sys"):
                _stored_columns(name, database, table)
            for table, geometry, *system in database.execute(_LAYERS).fetchall():
                yield from _layer(name, database, str(table), str(geometry), _crs(*system))
    except sqlite3.Error as error:
        raise InputError(f"{name} cannot be read as a GeoPackage ({error}). Export it again.") from None


def _stored_columns(name: str, database: sqlite3.Connection, table: str) -> list[str]:
    """A view, a virtual table or a computed column is a program, which could read anything or run for ever."""
    query = "SELECT type = 'table' AND rootpage > 0 FROM sqlite_master WHERE name = ? COLLATE NOCASE"
    stored = [flag for (flag,) in database.execute(query, [table])]
    if not stored or not all(stored):
        raise InputError(f"{name}: {table} is missing, or is a view or a virtual table. Export the plots again.")
    return [column for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])]


def _layer(name: str, database: sqlite3.Connection, table: str, geometry: str, crs: str) -> Iterator[Features]:
    stored = _stored_columns(name, database, table)
    if geometry.lower() not in map(str.lower, stored):
        raise InputError(f"{name}: {table} has no stored column {geometry}. Export the plots again.")
    headers, blob = list(filter(is_field, stored)), _quoted(geometry)
    limits.check_plots(name, database.execute(f"SELECT count(*) FROM {_quoted(table)}").fetchone()[0])
    selected = [f"substr({blob}, CASE substr({blob}, 4, 1) {_WKB_START} END)", *map(_quoted, headers)]
    cursor = database.execute(f"SELECT {', '.join(selected)} FROM {_quoted(table)} NOT INDEXED")
    while rows := cursor.fetchmany(BATCH_ROWS):
        shapes, *columns = ([row[index] for row in rows] for index in range(len(selected)))
        yield features(shapes, zip(headers, columns, strict=True), crs)


def _quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _crs(organization: object, code: object, definition: object) -> str:
    if str(organization).upper() == "EPSG":
        return f"EPSG:{code}"
    return "" if definition is None or "undefined" in str(definition)[:40].lower() else str(definition)
