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
# These datums lie within a few metres of WGS84.
_LIKE_WGS84 = re.compile(r"(?i)WGS\W*(19)?84|ETRS|EUREF|SIRGAS|NAD\W*83|GDA|ITRF|GRS\W*80|^[\d\W]*$")
_OLD_DATUM = re.compile(r"(?i)\b(ED|NAD|SAD|AGD|PSAD|Arc)[\W_]*(19)?(27|50|56|60|66|69|84)\b|Pulkovo")
_UTM_ZONE = re.compile(r"(?i)UTM[\W_]*(?:zone)?[\W_]*(\d\d?)\s*(north|south|[C-X])?(?![a-z\d])")
# The northings of latitude band S, which lies in the north, though S more often stands for the south.
_BAND_S_METRES = (3_540_000, 4_440_000)


def stated_crs(text: str, datum: str, northing: float) -> str:
    """The EPSG code in a text such as "EPSG:3059", "3059" or "UTM zone 35N", or "" if it has none."""
    if code := re.search(r"(?i)(?:EPSG\D{0,3}|^)(\d{4,6})\b", text):
        return f"EPSG:{code[1]}"
    if not (zone := _UTM_ZONE.search(text)) or not 1 <= int(zone[1]) <= 60:
        return ""
    remedy = "Give the EPSG code in a column named epsg."
    if not _LIKE_WGS84.search(datum) or _OLD_DATUM.search(text):
        raise InputError(f"UTM on the datum of {(datum or text)[:40]!r} is not known by that name. {remedy}")
    band = (zone[2] or "").upper()
    if not band or (band == "S" and _BAND_S_METRES[0] < northing < _BAND_S_METRES[1]):
        raise InputError(f"UTM zone {zone[1]}{band} could be north or south of the equator. {remedy}")
    return f"EPSG:{(32700 if band < 'N' or band.startswith('S') else 32600) + int(zone[1])}"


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
