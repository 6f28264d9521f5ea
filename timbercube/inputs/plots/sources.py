"""From files, archives and Python objects to each format's reader."""

import lzma
import math
import posixpath
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import pandas as pd
import pyarrow as pa

from timbercube import storage
from timbercube.errors import InputError, LimitError, NotFoundError
from timbercube.inputs.plots import limits, wkb
from timbercube.inputs.plots.features import Features, stand_in
from timbercube.inputs.plots.geojson import read_geojson, read_mapping
from timbercube.inputs.plots.geopackage import read_geopackage
from timbercube.inputs.plots.kml import read_kml
from timbercube.inputs.plots.shapefile import SIDE_CARS, read_shapefile
from timbercube.inputs.plots.tables import read_frame, read_parquet, read_table
from timbercube.inputs.sheets import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from timbercube.locations import Location
from timbercube.storage import InputFile

PlotSource: TypeAlias = Sequence[InputFile] | pd.DataFrame | dict[str, Any]

# A .txt file among plot files is a note to the reader, unless it is named on its own.
_TABLES = tuple(suffix for suffix in TABLE_SUFFIXES if suffix != ".txt")
_FORMATS = (".geojson", ".json", ".kml", ".kmz", ".zip", ".gpkg", ".geoparquet", ".shp")
# These hold plots that we cannot read. Each gets an error row, so that no claim is judged without them.
_REFUSED = (".gpx", ".gml", ".fgb", ".topojson", ".geojsonl", ".mif", ".dxf", ".rar", ".7z")
PLOT_SUFFIXES = (*_FORMATS, *SIDE_CARS, *_TABLES, *_REFUSED)
_IN_MEMORY = "plots"
# A group of this size takes about a second to read, which repays the cost of a task.
_GROUP_BYTES, _GROUP_FILES = 2**25, 2000


def fetch_plots(location: Location) -> list[InputFile]:
    """A plot file, or those below a folder or prefix. A shapefile comes with its side-cars."""
    files = storage.fetch(location, PLOT_SUFFIXES)
    stem, suffix = posixpath.splitext(str(location))
    if suffix.lower() == ".shp" and len(files) == 1:
        for side_car in SIDE_CARS:
            for spelling in (side_car, side_car.upper()):
                with suppress(NotFoundError):
                    files += storage.fetch(stem + spelling, ())
                    break
    return files


def plot_groups(files: Sequence[InputFile]) -> list[list[InputFile]]:
    """Consecutive groups of files that can be read apart. A shapefile stays with its side-cars."""
    groups: list[list[InputFile]] = []
    fullness = math.inf
    for unit in _with_side_cars(files):
        share = sum(file.path.stat().st_size for file in unit) / _GROUP_BYTES + 1 / _GROUP_FILES
        if fullness + share > 1:
            groups.append([])
            fullness = 0
        groups[-1] += unit
        fullness += share
    return groups or [list(files)]


def read_source(source: PlotSource) -> list[tuple[str, Iterator[Features]]]:
    """Each file's name, with a reader of its features that raises `InputError` where it cannot go on."""
    if isinstance(source, pd.DataFrame | dict):
        return [(_IN_MEMORY, _checked(_IN_MEMORY, _in_memory(source)))]
    return _files(source, None, 0)


def _checked(name: str, reader: Iterator[Features]) -> Iterator[Features]:
    count = 0
    try:
        for batch in filter(len, reader):
            limits.check_plots(name, count := count + len(batch))
            vertices = wkb.layout(batch.wkb)[2].max() // wkb.VERTEX_BYTES
            limits.check(name, vertices, limits.VERTICES, "vertices in one plot", "Simplify the outline.")
            yield from batch.split()
    except RecursionError:
        raise limits.too_deep(name) from None
    except UnicodeError:
        raise InputError(f"{name} holds text that is not UTF-8. Save it again as UTF-8.") from None
    except (OSError, pa.ArrowException, msgspec.DecodeError) as error:
        raise InputError(f"{name} cannot be read ({str(error)[:200].strip()}). Export it again.") from None


def _in_memory(source: pd.DataFrame | dict[str, Any]) -> Iterator[Features]:
    yield from read_mapping(_IN_MEMORY, source) if isinstance(source, dict) else read_frame(source)


@dataclass
class _Unpacking:
    """What one archive, with those inside it, has unpacked so far."""

    size: int = 0
    members: int = 0


def _files(
    files: Sequence[InputFile], unpacking: _Unpacking | None, depth: int
) -> list[tuple[str, Iterator[Features]]]:
    readers = []
    for file, *others in _with_side_cars(files):
        side_cars = {posixpath.splitext(other.url.lower())[1]: other.path for other in others}
        readers.append((file.name, _checked(file.name, _read(file, side_cars, unpacking or _Unpacking(), depth))))
    return readers


def _with_side_cars(files: Sequence[InputFile]) -> Iterator[list[InputFile]]:
    """Each file that is read in its own right, followed by the side-cars that belong to it."""
    named = [(file, *posixpath.splitext(file.url.lower())) for file in files]
    by_stem: dict[str, dict[str, InputFile]] = {}
    for file, stem, suffix in named:
        by_stem.setdefault(stem, {})[suffix] = file
    for file, stem, suffix in named:
        if suffix == ".shp":
            yield [file, *(by_stem[stem][side_car] for side_car in SIDE_CARS if side_car in by_stem[stem])]
        # Without its .shp, the .shx speaks up for the plots that are missing.
        elif suffix not in SIDE_CARS or len(files) == 1 or (suffix == ".shx" and ".shp" not in by_stem[stem]):
            yield [file]


def _read(file: InputFile, side_cars: dict[str, Path], unpacking: _Unpacking, depth: int) -> Iterator[Features]:
    """The content picks the reader, because suppliers rename files to get them past upload forms."""
    with file.path.open("rb") as stream:
        start = stream.read(1024)
    suffix, text = posixpath.splitext(file.name.lower())[1], start.lstrip(b"\xef\xbb\xbf \t\r\n")
    if not text and len(start) == file.path.stat().st_size:
        return
    if suffix in SIDE_CARS:
        raise InputError(f"{file.name} is only a part of a shapefile. Give the .shp file, with the others beside it.")
    if suffix == ".shp":
        yield from read_shapefile(file.name, file.path, side_cars)
    elif start.startswith(b"PK") and (suffix in (".zip", ".kmz") or start[2:4] == b"\3\4"):
        yield from read_table(file) if suffix in WORKBOOK_SUFFIXES else _read_archive(file, unpacking, depth)
    elif start.startswith(b"SQLite format 3"):
        yield from read_geopackage(file.name, file.path)
    elif start.startswith(b"PAR1"):
        yield from read_parquet(file)
    elif text.startswith(b"<") or suffix == ".kml":
        yield from read_kml(file.name, file.path)
    elif text.startswith((b"{", b"[")) or suffix in (".geojson", ".json"):
        yield from read_geojson(file.name, file.path)
    elif suffix in TABLE_SUFFIXES:
        yield from read_table(file)
    else:
        raise InputError(
            f"{file.name} is damaged, or is not a plot file. "
            "Give GeoJSON, KML, KMZ, a zipped shapefile, GeoPackage, GeoParquet or a table."
        )


def _read_archive(file: InputFile, unpacking: _Unpacking, depth: int) -> Iterator[Features]:
    limits.check(file.name, depth + 1, limits.ARCHIVE_NESTING, "levels of archives", "Unpack it.")
    with tempfile.TemporaryDirectory(prefix="timbercube-") as folder:
        members = _files(_unpack(file, Path(folder), unpacking), unpacking, depth + 1)
        for name, reader in members:
            try:
                batches = list(reader) or [stand_in(name, None)]
            except InputError as error:
                if len(members) == 1 or isinstance(error, LimitError):
                    raise
                batches = [stand_in(name, error)]
            yield from batches


def _unpack(file: InputFile, folder: Path, unpacking: _Unpacking) -> list[InputFile]:
    """Members are written under numbers, so their names never reach the disk."""
    members = []
    try:
        with zipfile.ZipFile(file.path) as archive:
            unpacking.members += len(archive.infolist())
            unpacking.size += sum(entry.file_size for entry in archive.infolist())
            limits.check(file.name, unpacking.members, limits.ARCHIVE_MEMBERS, "files")
            limits.check(file.name, unpacking.size, limits.UNPACKED_BYTES, "bytes when unpacked")
            for number, entry in enumerate(archive.infolist()):
                inner = entry.filename.replace("\\", "/")
                hidden = "__MACOSX/" in inner or posixpath.basename(inner).startswith((".", "~$"))
                if inner.lower().endswith(PLOT_SUFFIXES) and not hidden:
                    name, path = f"{file.name}/{inner}", folder / str(number)
                    with archive.open(entry) as packed, path.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                    members.append(InputFile(name, name, path, ""))
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError) as error:
        cause = "it needs a password" if "password" in str(error) else error
        raise InputError(f"{file.name} cannot be unpacked ({cause}). Zip it again.") from None
    return members
