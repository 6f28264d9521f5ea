"""Coordinates as people write them: in headers, alone, as a pair such as 56°55'N 25°29'E, or as a list of corners."""

import math
import re
from functools import lru_cache

from timbercube.inputs.vocabulary import phrases, words_of

LAT_FIRST, LON_FIRST = "lat lon", "lon lat"
# Words that headers run into others, and the names of coordinate systems.
_GLUED = re.compile(r"(?i)longitude|latitude|gps|wgs|coordinates?|coords?|^(long?|lng|lat)(?=dd|deg|dec|[en]$)")
_SYSTEM = re.compile(r"\b(epsg \d+|utm (zone )?\d+( [a-z]\b)?)")
# Coordinates that say which is which, and the links of maps and phones, which have the latitude first.
_VALUE = r"""["']?\s*[:=]?\s*["']?(-?\d+(?:\.\d+)?)"""
_LATITUDE, _LONGITUDE = rf"\blat(?:itude)?{_VALUE}", rf"\b(?:lon|lng|long|longitude){_VALUE}"
_LINK = r"^(?:geo:|https?://\S*?(?:@|[?&](?:q|ll|query)=))(-?\d+\.\d+),(-?\d+\.\d+)"
LABELLED = rf"{_LINK}|(?i:{_LATITUDE}[^\w°]+{_LONGITUDE}|{_LONGITUDE}[^\w°]+{_LATITUDE})"
_UNREADABLE = "is not clearly a pair of coordinates, or a list of pairs. Write decimal degrees, or WKT."
_NO_ORDER = (
    'does not say whether the latitude or the longitude comes first. Put "lat, lon" or "lon, lat" in the header, '
    "or say so with --columns."
)
# An unbroken list of numbers is taken as pairs only if they stay this close, which a height among them would not.
_MAX_SPAN_DEGREES = 5
# A comma may also part two whole degrees. But those have few digits, and an outline has at least three such pairs.
_DECIMAL_COMMAS = r"\d,\d{3}|^\D*\d+,\d+\D+\d+,\d+\D*$"
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_AFTER_DEGREES = r"(?: *(?:[°º˚*:]|[O-](?=\d)|DEG(?:REES?)?|D) *| +|$)"
_AFTER_MINUTES = r"(?: *(?:['′’´`:]|-(?=\d)|MIN|M) *| +|$)"
_AFTER_SECONDS = r" *(?:[\"″”]|['′’´`]{2}|SEC)?"
_SEXAGESIMAL = re.compile(
    rf"([-−–+]?) *{_NUMBER}{_AFTER_DEGREES}(?:{_NUMBER}{_AFTER_MINUTES}(?:{_NUMBER}{_AFTER_SECONDS})?)?"
)


def to_degrees(cell: str, hemispheres: str) -> float:
    """Decimal degrees, or NaN if the cell is no angle. `hemispheres` is "EW" for a longitude and "NS" for a latitude.

    No coordinate has thousands, so a comma is a decimal mark.

    >>> [to_degrees(cell, "NS") for cell in ("52,500", "S 52.5°", "52 30 00N", "-52:30", "52 E")]
    [52.5, -52.5, 52.5, -52.5, nan]
    """
    # In 52d30m15s the s stands for seconds, and not for south.
    cell = re.sub(r"(M *[\d.,]+) *S", r'\1"', cell.upper())
    cell = re.sub(r"NORTH|SOUTH|EAST|WEST", lambda word: word[0][0], cell)
    bare = cell.strip().strip(hemispheres + " ")
    letters = cell.replace(bare, "", 1).strip()
    match = _SEXAGESIMAL.fullmatch(bare)
    if not match or len(letters) + len(match[1]) > 1:
        return math.nan
    pieces = [piece.replace(",", ".") for piece in match.groups()[1:] if piece]
    # Only the last piece can have a fraction: "52.5 24.1" is a pair of coordinates.
    if any("." in piece for piece in pieces[:-1]) or any(float(piece) > 60 for piece in pieces[1:]):
        return math.nan
    sign = -1 if match[1] not in ("", "+") or letters == hemispheres[1] else 1
    return sign * sum(float(piece) / 60**place for place, piece in enumerate(pieces))


@lru_cache(maxsize=4096)
def axis_of(header: str) -> tuple[str, str] | None:
    """The one axis that a header names, which is "lon", "lat", "x" or "y", and its other words apart from units.

    >>> axis_of("GPSLAT"), axis_of("Längengrad (°)"), axis_of("Easting (UTM 35N)"), axis_of("lat/long")
    (('lat', 'gps'), ('lon', ''), ('x', ''), None)
    """
    spaced = _SYSTEM.sub(" ", " ".join(words_of(_GLUED.sub(r" \g<0> ", header))) + " ")
    axes = [axis for axis in ("lon", "lat", "x", "y") if phrases(axis).found_in(spaced)]
    if not axes or {"lon", "lat"} <= set(axes) or {"x", "y"} <= set(axes):
        return None
    words = spaced.split()
    for name in (*axes, "degrees"):
        words = phrases(name).without(words)
    return axes[0], " ".join(words)


def stated_order(header: str) -> str:
    """`LAT_FIRST` or `LON_FIRST` if a header such as "GPS (lat, long)" says which, and otherwise ""."""
    spaced = re.sub(r"[\W_]+", " ", header.casefold())
    if re.search(r"lat(itude?)? ?(and )?(lon|lng)|geo ?(point|shape|trace)", spaced):
        return LAT_FIRST
    return LON_FIRST if re.search(r"(lon|long|lng|longitude?) ?(and )?lat|\bx ?y\b", spaced) else ""


def read_positions(cell: str, order: str = "") -> list[tuple[float, float]]:
    """A cell's longitudes and latitudes. Raises `ValueError`, with the cause, unless they are clear.

    >>> read_positions("57.5 N, 25.25 E")
    [(25.25, 57.5)]
    """
    text = cell.upper().replace("−", "-").strip(" ;")
    try:
        if re.search(LABELLED, cell):
            return _labelled(cell.replace("−", "-"))
        if re.search("[NSEW]", text):
            return _lettered(text)
        groups, own_order = _groups(text)
    except ValueError:
        raise ValueError(f"{cell[:40]!r} {_UNREADABLE}") from None
    if not (order := order or own_order):
        raise ValueError(f"{cell[:40]!r} {_NO_ORDER}")
    return [(second, first) if order == LAT_FIRST else (first, second) for first, second in groups]


def _labelled(text: str) -> list[tuple[float, float]]:
    if link := re.match(_LINK, text):
        return [(float(link[2]), float(link[1]))]
    # A hemisphere or a decimal comma would be lost.
    if re.search(r"\d\s*[°º]|\d\s*[NSEW]\b|\d,\d", text):
        raise ValueError
    lons, lats = (map(float, re.findall(pattern, text, re.IGNORECASE)) for pattern in (_LONGITUDE, _LATITUDE))
    return list(zip(lons, lats, strict=True))


def _lettered(text: str) -> list[tuple[float, float]]:
    """Each coordinate has its hemisphere, before or after it."""
    text = re.sub(r"[()\[\]]", " ", text).strip()
    pieces = re.split(r"(?=[NSEW])" if text[0] in "NSEW" else r"(?<=[NSEW])", text)
    coordinates = [piece for each in pieces if (piece := each.strip(" ,;/|\n"))]
    positions = []
    for pair in zip(coordinates[::2], coordinates[1::2], strict=True):
        lon, lat = pair if re.search("[EW]", pair[0]) else pair[::-1]
        positions.append((_number(lon, "EW"), _number(lat, "NS")))
    return positions


def _groups(text: str) -> tuple[list[tuple[float, float]], str]:
    """The pairs as written, and their order where the notation itself fixes it."""
    if re.search(r"[^-+\d\s.,;|/()\[\]°º'\"′″’”]", text):
        raise ValueError
    if re.search("['′’]", text):
        number = r"[-+]?\d+\s*[°º]\s*[\d.,]+\s*['′’](?:\s*[\d.,]+\s*(?:[\"″”]|''))?"
    else:
        mark = "," if "." not in text and re.search(_DECIMAL_COMMAS, text) else r"\."
        number = rf"[-+]?\d+(?:{mark}\d+)?"
    parts = [part for part in re.split(r"[;|\n)\]]", text) if re.search(r"\d", part)]
    is_kml = re.fullmatch(r"([-\d.]+,[-\d.]+,[-\d.]+\s+){3,}", text + " ") is not None
    if is_kml or (
        len(parts) == 1 and text.count(",") > 1 and re.fullmatch(r"([-\d.]+ +[-\d.]+( +[-\d.]+)?, *)+", text + ",")
    ):
        parts = text.split(None if is_kml else ",")
    groups = [[_number(each, "EW") for each in re.findall(number, part)] for part in parts]
    # ODK and KoboToolbox write "latitude longitude height accuracy".
    is_odk = "," not in text and {len(group) for group in groups} == {4} and not _is_pairs(groups[0])
    if is_odk or {len(group) for group in groups} in ({2}, {3}):
        return [(group[0], group[1]) for group in groups], LAT_FIRST if is_odk else LON_FIRST * is_kml
    numbers = [each for group in groups for each in group]
    if not _is_pairs(numbers):
        raise ValueError
    return list(zip(numbers[::2], numbers[1::2], strict=True)), ""


def _is_pairs(numbers: list[float]) -> bool:
    axes = numbers[::2], numbers[1::2]
    return len(numbers) % 2 == 0 and all(axis and max(axis) - min(axis) < _MAX_SPAN_DEGREES for axis in axes)


def _number(text: str, hemispheres: str) -> float:
    if math.isnan(degrees := to_degrees(text, hemispheres)):
        raise ValueError
    return degrees
