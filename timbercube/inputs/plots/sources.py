"""From files, archives and Python objects to each format's reader."""

import lzma
import posixpath
import re
import shutil
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import pandas as pd
import pyarrow as pa

from timbercube import storage
from timbercube.errors import InputError, LimitError, NotFoundError
from timbercube.inputs import limits
from timbercube.inputs.columns import NO_COLUMNS, ColumnMap
from timbercube.inputs.parquet_files import check_unpacked_size
from timbercube.inputs.plots import gdal, wkb
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.features import Features, noting_encoding, stand_in
from timbercube.inputs.plots.geojson import read_geojson, read_mapping
from timbercube.inputs.plots.kml import read_kml
from timbercube.inputs.plots.selection import DOCUMENT_STARTS, DOCUMENTS, SIDE_CARS, might_hold_plots, worth_opening
from timbercube.inputs.plots.tables import read_frame, read_parquet, read_table
from timbercube.inputs.plots.traces import read_statement_plots
from timbercube.inputs.statements import is_statement
from timbercube.inputs.tables import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from timbercube.inputs.xml_files import markup_start, xml_encoding
from timbercube.locations import Location, public_url
from timbercube.storage import InputFile

PlotsInMemory: TypeAlias = pd.DataFrame | pd.Series | dict[str, Any]
PlotSource: TypeAlias = Sequence[InputFile] | PlotsInMemory

_IN_MEMORY = "plots"
_TEXT_TABLES = (*TABLE_SUFFIXES, ".wkt", ".dat", ".tab", "")
_NOT_ARCHIVES = (*WORKBOOK_SUFFIXES, *DOCUMENTS)
_FORMS = "Give GeoJSON, KML, KMZ, GPX, GML, a zipped shapefile, GeoPackage, GeoParquet or a table."
# A group of this size takes about a second to read, which repays the cost of a task.
_GROUP_BYTES, _GROUP_FILES = 2**25, 2000


def fetch_plots(location: Location) -> list[InputFile]:
    """A file, or those below a folder or prefix that might hold plots. A shapefile comes with its side-cars."""
    found = storage.fetch(location, worth_opening)
    files = [file for file in found if file.url == public_url(location) or might_hold_plots(file.name, file.path)]
    if not files:
        raise NotFoundError(f"{public_url(location)} holds no plot files. Check the path.")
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

    def cost(unit: list[InputFile]) -> float:
        return sum(file.path.stat().st_size for file in unit) / _GROUP_BYTES + 1 / _GROUP_FILES

    return [list(chain.from_iterable(lot)) for lot in limits.in_lots(_with_side_cars(files), cost, 1)]


def read_source(source: PlotSource, columns: ColumnMap = NO_COLUMNS) -> list[tuple[str, Iterator[Features]]]:
    """Each file's name, with a reader of its features that raises `InputError` where it cannot go on."""
    if isinstance(source, Sequence):
        return _files(source, columns, None)
    return [(_IN_MEMORY, _checked(_IN_MEMORY, _in_memory(source, Attributes(_IN_MEMORY, columns))))]


def _checked(name: str, reader: Generator[Features, None, None]) -> Iterator[Features]:
    count = 0
    try:
        for batch in filter(len, reader):
            limits.check_plots(name, count := count + len(batch))
            limits.check_vertices(name, wkb.sizes(batch.wkb).max() // wkb.VERTEX_BYTES)
            yield from batch.split()
    except RecursionError:
        raise limits.too_deep(name) from None
    except UnicodeError:
        raise InputError(f"{name} holds text that is not UTF-8. Save it again as UTF-8.") from None
    except (OSError, pa.ArrowException, msgspec.DecodeError) as error:
        raise InputError(f"{name} cannot be read ({str(error)[:200].strip()}). Export it again.") from None
    finally:
        # A reader that a limit stopped still has its file open, and Windows could not remove an unpacked one.
        reader.close()


def _in_memory(source: PlotsInMemory, attributes: Attributes) -> Generator[Features, None, None]:
    yield from read_mapping(source, attributes) if isinstance(source, dict) else read_frame(source, attributes)


@dataclass
class _Unpacked:
    """What one archive, with those inside it, has unpacked so far, and how many of them are open."""

    packed_size: int = 0
    size: int = 0
    members: int = 0
    depth: int = 0


def _files(
    files: Sequence[InputFile], columns: ColumnMap, unpacked: _Unpacked | None
) -> list[tuple[str, Iterator[Features]]]:
    readers = []
    for file, *others in _with_side_cars(files):
        side_cars = {posixpath.splitext(other.url.lower())[1]: other.path for other in others}
        readers.append((file.name, _checked(file.name, _read(file, side_cars, columns, unpacked or _Unpacked()))))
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


def _read(
    file: InputFile, side_cars: dict[str, Path], columns: ColumnMap, unpacked: _Unpacked
) -> Generator[Features, None, None]:
    """The content picks the reader, because suppliers rename files to get them past upload forms."""
    with file.path.open("rb") as stream:
        start = stream.read(1024)
    suffix, attributes = posixpath.splitext(file.name.lower())[1], Attributes(file.name, columns)
    text = markup_start(file.path)
    if not text and len(start) == file.path.stat().st_size:
        return
    if suffix in SIDE_CARS:
        raise InputError(f"{file.name} is only a part of a shapefile. Give the .shp file, with the others beside it.")
    is_zip = start.startswith(b"PK" if suffix in (".zip", ".kmz") else b"PK\3\4")
    if suffix == ".shp":
        yield from gdal.read_shapefile(file.name, file.path, side_cars, attributes)
    elif is_zip and suffix not in _NOT_ARCHIVES:
        yield from _read_archive(file, columns, unpacked)
    elif start.startswith(b"SQLite format 3"):
        yield from gdal.read_geopackage(file.name, file.path, attributes)
    elif start.startswith(b"PAR1"):
        check_unpacked_size(file.name, file.path)
        yield from read_parquet(file, attributes)
    elif is_statement(file.path):
        yield from read_statement_plots(file, attributes)
    elif suffix in DOCUMENTS or start.startswith(DOCUMENT_STARTS):
        raise InputError(
            f"{file.name} may hold plots, going by its name or its text, but documents are not read. {_FORMS} "
            "If it holds no plots but those of the other files, move it elsewhere."
        )
    elif text.startswith("<") or suffix in (".kml", ".gpx", ".gml"):
        yield from noting_encoding(file.name, xml_encoding(file.path), _read_xml(file, text, attributes))
    elif text.startswith(("{", "[")) or suffix in (".geojson", ".json"):
        yield from read_geojson(file.name, file.path, attributes)
    elif suffix in _TEXT_TABLES:
        yield from read_table(file, attributes)
    else:
        raise InputError(f"{file.name} may hold plots, but is damaged or is in a form that is not read. {_FORMS}")


def _read_xml(file: InputFile, start: str, attributes: Attributes) -> Iterator[Features]:
    first = re.search(r"<(?:[\w.-]+:)?([\w.-]+)", re.sub(r"(?s)<!--.*?(-->|$)", "", start))
    root = first[1] if first else "kml"
    if root in ("kml", "Document", "Folder", "Placemark"):
        return read_kml(file.name, file.path, attributes)
    if root == "gpx" or "opengis.net/gml" in start:
        return gdal.read_gpx_or_gml(file.name, file.path, "gpx" if root == "gpx" else "gml", attributes)
    raise InputError(f"{file.name} is XML of the kind <{root[:40]}>, not KML, GPX, GML or a TRACES statement. {_FORMS}")


def _read_archive(file: InputFile, columns: ColumnMap, unpacked: _Unpacked) -> Iterator[Features]:
    limits.check(file.name, unpacked.depth + 1, limits.ARCHIVE_NESTING, "levels of archives", "Unpack it.")
    with storage.scratch_folder() as folder:
        members = _files(_unpack(file, Path(folder), unpacked), columns, unpacked)
        unpacked.depth += 1
        try:
            for name, reader in members:
                try:
                    batches = list(reader) or [stand_in(name, None)]
                except InputError as error:
                    if len(members) == 1 or isinstance(error, LimitError):
                        raise
                    batches = [stand_in(name, error)]
                yield from batches
        finally:
            unpacked.depth -= 1


def _unpack(file: InputFile, folder: Path, unpacking: _Unpacked) -> list[InputFile]:
    """The members that might hold plots. They are written under numbers, so their names never reach the disk."""
    members = []
    try:
        with zipfile.ZipFile(file.path) as archive:
            unpacking.members += len(archive.infolist())
            unpacking.size += sum(entry.file_size for entry in archive.infolist())
            limits.check(file.name, unpacking.members, limits.ARCHIVE_MEMBERS, "files")
            limits.check(file.name, unpacking.size, limits.UNPACKED_BYTES, "bytes when unpacked")
            unpacking.packed_size = unpacking.packed_size or file.path.stat().st_size
            limits.check_growth(file.name, unpacking.size, unpacking.packed_size)
            for number, entry in enumerate(archive.infolist()):
                inner = entry.filename.replace("\\", "/")
                if worth_opening(inner) and not entry.is_dir():
                    name, path = f"{file.name}/{inner}", folder / str(number)
                    with archive.open(entry) as packed, path.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                    if might_hold_plots(name, path):
                        members.append(InputFile(name, name, path, ""))
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError) as error:
        cause = "it needs a password" if "password" in str(error) else error
        raise InputError(f"{file.name} cannot be unpacked ({cause}). Zip it again.") from None
    return members
