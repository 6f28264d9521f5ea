"""Shapefiles, the one format that GDAL reads for us."""

import shutil
import struct
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from timbercube.errors import InputError
from timbercube.inputs.plots import limits
from timbercube.inputs.plots.features import BATCH_ROWS, Features, features, is_field

SIDE_CARS = (".shx", ".dbf", ".prj", ".cpg")
_MAGIC = struct.pack(">I", 9994)


def read_shapefile(name: str, path: Path, side_cars: Mapping[str, Path]) -> Iterator[Features]:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    _check(name, path, side_cars)
    crs = side_cars[".prj"].read_text("utf-8-sig", errors="replace").strip() if ".prj" in side_cars else ""
    # GDAL sees only these files, under a name of ours: it reads meaning into paths and opens their neighbours.
    with tempfile.TemporaryDirectory(prefix="timbercube-") as folder, warnings.catch_warnings(action="ignore"):
        for suffix, part in {".shp": path, **side_cars}.items():
            if suffix != ".prj":
                shutil.copyfile(part, Path(folder, f"plots{suffix}"))
        try:
            _, table = pyogrio.read_arrow(Path(folder, "plots.shp"))
        except (DataSourceError, DataLayerError) as error:
            cause = str(error).replace(f"{folder}/", "")
            raise InputError(f"{name} cannot be read as a shapefile ({cause}). Export it again.") from None
    for batch in table.to_batches(BATCH_ROWS):
        columns = [column for column in zip(batch.column_names, batch.columns, strict=True) if is_field(column[0])]
        for _, column in columns:
            column.validate(full=True)
        yield features(batch.columns[-1], columns, crs)


def _check(name: str, path: Path, side_cars: Mapping[str, Path]) -> None:
    # GDAL picks its driver by content, and some drivers follow links. This start is the shapefile driver's alone.
    if _start(path)[:4] != _MAGIC:
        raise InputError(f"{name} is not a shapefile. Export it again.")
    if ".shx" not in side_cars:
        raise InputError(f"{name} has no .shx file beside it. Send the .shp, .shx, .dbf and .prj files together.")
    shapes = (side_cars[".shx"].stat().st_size - 100) // 8
    limits.check_plots(name, shapes)
    if ".dbf" in side_cars and (rows := int.from_bytes(_start(side_cars[".dbf"])[4:], "little")) != shapes:
        raise InputError(f"{name} has {shapes:,} shapes but its .dbf file has {rows:,} rows. Export it again.")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)
