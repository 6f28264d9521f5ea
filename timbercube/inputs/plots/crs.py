"""Declared coordinate systems. One that is not declared is never guessed."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from timbercube.errors import InputError

if TYPE_CHECKING:
    from pyproj import Transformer

# The commonest declarations, known without loading PROJ.
_WGS84 = re.compile(
    r'EPSG:(4326|4979)$|OGC:CRS84$|GEOGCS\["(GCS_WGS_1984|WGS 84)",|GEOGCRS\["WGS 84"'
    r'|\{("\$schema":"[^"]*",)?"type":"GeographicCRS","name":"WGS 84'
)
_DEFINITION = re.compile(r"[A-Z]+:\w+$|[A-Z_]+\s*\[|\{|\+proj=")
_NAMES_A_FILE = re.compile(r"grids\s*=\s*(?!@null[\s\"])|(init|file|model)\s*=|PARAMETERFILE|_GRIDS|PROJ-based", re.I)


def is_wgs84(crs: str) -> bool:
    return not crs or _WGS84.match(crs) is not None


@lru_cache(256)
def to_wgs84(crs: str) -> "Transformer":
    """What turns this system's x and y into longitude and latitude."""
    if _NAMES_A_FILE.search(crs):
        raise InputError("The coordinate system names another file, which is never opened. Export it in EPSG:4326.")
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    with suppress(ProjError):
        # PROJ would take any other text as a name to match loosely, which is a guess.
        if _DEFINITION.match(crs) and ((system := CRS(crs)).is_geographic or system.is_projected):
            return Transformer.from_crs(system, "EPSG:4326", always_xy=True)
    raise InputError(f"The coordinate system {crs[:40]!r} is not known. Export the file in EPSG:4326.")
