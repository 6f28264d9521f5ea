"""Which files of a folder or an archive might hold plots. Each of those is read, or gets an error row."""

import posixpath
import re
import threading
import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from striprtf.striprtf import rtf_to_text

from timbercube.inputs.encodings import encoding_of

SIDE_CARS = (".shx", ".dbf", ".prj", ".cpg")
# A pair of numbers as precise as coordinates, degrees with minutes, or the start of a geometry.
COORDINATES = (
    r"(?i)\d[.,]\d{3,}[^\d\n]{1,16}\d+[.,]\d{3}|\d\s*[°º]\s*\d+[.,]?\d*\s*['′’]"
    r'|(polygon|point)\s*\(+\s*-?\d|"coordinates"'
)
# What gives a position even in an invoice or a letter, where volumes and prices also have three decimals.
_FOUR_DECIMALS = r"(?<![\d.,])\d{1,3}[.,]\d\d(?!0+\b)\d{2,}"
_POSITIONS = re.compile(
    rf"(?!0[.,]\d+\D{{1,24}}0[.,]){_FOUR_DECIMALS}\D{{1,24}}{_FOUR_DECIMALS}"
    r"|\d\s*[°º]\s*\d+[.,]?\d*\s*['′’]|\b[NS] ?\d\d? [\d .,]{2,14}[EW] ?\d|\d [\d.,]{2,7} ?[NS]\W+\d[\d .,]{4,14}[EW]\b"
    r"|\b\d\d?[C-X]\s+\d{6}\D+\d{7}\b|(?i:\b(utm|epsg|easting|northing)\b(?s:.{0,500}?)\b\d{6}([.,]\d+)?\D{1,16}\d{6})"
    r"|(?i:\b(lat|latitude)\W{1,9}\d\d?[.,]\d|(polygon|point)\s*\(+\s*-?\d|\"coordinates\")"
    # GeoJSON in base64, and a plot file attached to an e-mail.
    r"|eyJ0eXBlIj|(?i:name=\"?[^\"\n]{1,200}\.(geojson|km[lz]|gp[xk]g?|gml|shp|zip)\b)"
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
DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".msg")
DOCUMENT_STARTS = (b"%PDF", b"{\\rtf")
_NAMED_FOR_PLOTS = re.compile(r"(?<![a-z])(plots?|parcels?|polygons?|coord|koord|geo-?(loc|data|json)|gps|boundar)")
REPORT_START = b'"file","plot_id","outcome","lon","lat","area_ha","reason"'
_SEARCHED_BYTES = 2**20
_SEARCHED_PAGES = 200
# PDFium must not be called from two threads at once.
_IN_PDFIUM = threading.Lock()


def worth_opening(name: str) -> bool:
    """By its name alone. A photograph, a hidden file or a GIS program's style is passed over."""
    base = posixpath.basename(name).lower()
    return not (base.startswith((".", "~$")) or "__MACOSX/" in name or _NEVER.search(base))


def might_hold_plots(name: str, path: Path) -> bool:
    """Any file of a kind that we cannot look into might, and so does a text or a document with coordinates in it."""
    name = posixpath.basename(name).lower()
    if name.endswith(".csv"):
        # Our own report repeats the plots beside it, as points.
        with path.open("rb") as file:
            return REPORT_START not in file.read(len(REPORT_START) + 3)
    if _PLOT_FORMATS.search(name):
        return True
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
    if name.endswith(DOCUMENTS) or start.startswith(DOCUMENT_STARTS):
        # A scan or a map has no text to show what it is, so the name counts too.
        return bool(_NAMED_FOR_PLOTS.search(name) or _POSITIONS.search(_document_text(path, start)))
    text = start.decode(encoding_of(path), "ignore")
    if "\0" in text or re.search(COORDINATES, text) or re.search(_GEOGRAPHIC, text):
        return True
    return _POSITIONS.search(text) is not None or _POSITIONS.search(_without_tags(text)) is not None


def _document_text(path: Path, start: bytes) -> str:
    """The words of a document, or "" if it is damaged or needs a password."""
    try:
        if start.startswith(b"PK"):
            with zipfile.ZipFile(path) as document:
                part = "word/document.xml" if "word/document.xml" in document.namelist() else "content.xml"
                with document.open(part) as body:
                    return _without_tags(body.read(16 * _SEARCHED_BYTES).decode(errors="ignore"))
        if b"%PDF" in start[:1024]:
            return _pdf_text(path)
        if start.startswith(b"{\\rtf"):
            return rtf_to_text(start.decode("latin-1"), errors="ignore")
    except Exception:
        return ""
    # Old Word files and Outlook's messages hold their text as it is, in one or two bytes for a letter.
    return start.replace(b"\0", b"").decode("latin-1")


def _pdf_text(path: Path) -> str:
    """The text of a PDF's first pages, and the names of its attachments as an e-mail would give them."""
    import pypdfium2

    with _IN_PDFIUM, closing(pypdfium2.PdfDocument(path)) as document:
        texts = [f"name={document.get_attachment(at).get_name()}" for at in range(document.count_attachments())]
        for page in islice(document, _SEARCHED_PAGES):
            with closing(page):
                texts.append(page.get_textpage().get_text_bounded())
    return "\n".join(texts)


def _without_tags(markup: str) -> str:
    return re.sub(r"(<[^<>]*>\s*)+", " ", markup)
