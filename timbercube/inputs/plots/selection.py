"""Which files of a folder or an archive might hold plots. Each of those is read, or gets an error row."""

import posixpath
import re
import zipfile
from pathlib import Path

SIDE_CARS = (".shx", ".dbf", ".prj", ".cpg")
# A pair of numbers as precise as coordinates, degrees with minutes, or the start of a geometry.
COORDINATES = (
    r"(?i)\d[.,]\d{3,}[^\d\n]{1,16}\d+[.,]\d{3}|\d\s*[°º]\s*\d+[.,]?\d*\s*['′’]"
    r'|(polygon|point)\s*\(+\s*-?\d|"coordinates"'
)
_GEOGRAPHIC = (
    r"(?i)tracesnt|geometryGeojson|opengis\.net|<(kml|gpx)\b|\b(lat|latitude|easting|wkt)\b.{0,500}\n.{0,99}\d"
)
_PLOT_FORMATS = re.compile(
    r"\.(geojson|json|km[lz]|zip|gpkg|(geo)?parquet|shp|shx|dbf|prj|cpg|gpx|gml|[ct]sv|xls[xm]?|ods"
    r"|fgb|topojson|geojsonl|mif|dxf|rar|7z)$"
)
# Styles, indexes, metadata and projects that GIS programs write beside the data; pictures; file managers' debris.
_NEVER = re.compile(
    r"\.(shp\.xml|aux\.xml|qmd|qml|sld|qix|qpj|[sf]b[nx]|ai[nh]|atx|[im]xs|lyrx?|qg[sz]|mxd|aprx|xsd|gfs|lock|gpkg-shm"
    r"|jpe?g|png|gif|bmp|heic|webp|svg|tiff?|ico|[tjp][fg]w|ovr|dae|mp4|mov|pptx?)$|^(thumbs\.db|desktop\.ini)$"
)
_DOCUMENTS = (".pdf", ".doc", ".msg")
_NAMED_FOR_PLOTS = re.compile(r"(?<![a-z])(plots?|parcels?|polygons?|coord|koord|geo-?(loc|data|json)|gps|boundar)")
REPORT_START = b'"file","plot_id","outcome","lon","lat","area_ha","reason"'
_SEARCHED_BYTES = 2**20


def worth_opening(name: str) -> bool:
    """By its name alone. An invoice or a photograph is passed over, but not "plot coordinates.pdf"."""
    base = posixpath.basename(name).lower()
    if base.startswith((".", "~$")) or "__MACOSX/" in name or _NEVER.search(base):
        return False
    return not base.endswith(_DOCUMENTS) or _NAMED_FOR_PLOTS.search(base) is not None


def might_hold_plots(name: str, path: Path) -> bool:
    """Any file of a kind that we cannot look into might, and so does a text with coordinates in it."""
    if name.lower().endswith(".csv"):
        # Our own report repeats the plots beside it, as points.
        with path.open("rb") as file:
            return REPORT_START not in file.read(len(REPORT_START) + 3)
    if _PLOT_FORMATS.search(name.lower()) or name.lower().endswith(_DOCUMENTS):
        return True
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
    if name.lower().endswith((".docx", ".odt")):
        start = _document_text(path) or start
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = start.decode("utf-16" if is_utf16 else "utf-8", "ignore")
    return "\0" in text or any(re.search(pattern, text) for pattern in (COORDINATES, _GEOGRAPHIC))


def _document_text(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as document:
            part = "word/document.xml" if "word/document.xml" in document.namelist() else "content.xml"
            with document.open(part) as body:
                return re.sub(rb"(<[^<>]*>)+", b" ", body.read(16 * _SEARCHED_BYTES))
    except Exception:
        return b""
