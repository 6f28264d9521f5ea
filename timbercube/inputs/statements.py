"""Due-diligence statements and simplified declarations, as the EU's TRACES system sends and receives them.

Versions 1 to 3 differ in their namespaces and in a few names, so elements are found by their local names. The
system speaks XML, and its clients save the same tree as JSON.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import msgspec

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.encodings import encoding_of
from timbercube.inputs.xml_files import elements, markup_start
from timbercube.storage import InputFile

_XML_SIGNS = re.compile(r"tracesnt/certificate/eudr|<(\w+:)?(commodities|geometryGeojson)[\s>]")
_JSON_SIGNS = re.compile(r'(?s)"commodities"\s*:\s*[\[{].*"(hsHeading|descriptors|producers|speciesInfo)"')
# A GeoJSON feature may have a property called commodities.
_FEATURE_SIGNS = re.compile(r'"(features|properties|attributes)"|<(\w+:)?(kml|Placemark)\b')
_LINKS = ("associateStatement", "associatedStatement", "associatedStatements", "groupedDeclarations")
_CUBIC_METRES = "MTQ"


@dataclass(frozen=True)
class Producer:
    country: str  # "" if the statement names none
    geojson: str  # in base64; "" if it is withheld, or an address or a cadastral number takes its place
    has_address: bool


@dataclass(frozen=True)
class Statement:
    """Text is "" where the statement does not say. Submissions and version 3 carry only the internal reference."""

    reference: str
    internal_reference: str
    date: str
    species: list[str]
    volume_m3: str
    producers: list[Producer]  # without links, a commodity that names none has one, with nothing known
    linked: list[str]  # the references of earlier statements that hold more of its plots


def is_statement(path: Path) -> bool:
    start = markup_start(path)
    signs = _XML_SIGNS if start.startswith("<") else _JSON_SIGNS if start.startswith(("{", "[")) else None
    found = signs.search(start) if signs else None
    return found is not None and not _FEATURE_SIGNS.search(start, 0, found.start())


def read_statements(file: InputFile) -> list[Statement]:
    """The statements in a file. Whatever element lists commodities is one."""
    is_xml = markup_start(file.path).startswith("<")
    roots = [root for root, _ in elements(file.name, file.path, ())] if is_xml else [_json_tree(file)]
    found = [_statement(each) for root in roots for each in root.iter() if each.find("commodities") is not None]
    if not found:
        raise InputError(
            f"{file.name} holds no TRACES statement with commodities. "
            "Retrieve the whole statement, by its reference and verification numbers."
        )
    return found


def _json_tree(file: InputFile) -> Element:
    def add(parent: Element, tag: str, value: Any) -> None:
        for item in value if isinstance(value, list) else [value]:
            element = SubElement(parent, tag.rpartition(":")[2])
            if isinstance(item, dict) and element.tag == "geometryGeojson":
                element.text = msgspec.json.encode(item).decode()
            elif isinstance(item, dict):
                for key, child in item.items():
                    add(element, key, child)
            elif item is not None:
                element.text = str(item)

    limits.check(file.name, file.path.stat().st_size, limits.FEATURE_BYTES, "bytes")
    root = Element("")
    try:
        add(root, "statement", msgspec.json.decode(file.path.read_text(encoding_of(file.path))))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{file.name} is not well-formed JSON ({error}). Retrieve the statement again.") from None
    return root


def _statement(element: Element) -> Statement:
    commodities, internal = element.findall("commodities"), _text(element, "internalReferenceNumber")
    links = (part.text for tag in _LINKS for link in element.findall(tag) for part in link.iter() if _is_link(part))
    linked = _distinct((reference or "").strip() for reference in links)
    return Statement(
        reference=_text(element, "referenceNumber") or internal,
        internal_reference=internal,
        date=_text(element, "status/date", "date")[:10],
        species=_distinct(_text(each, "scientificName", "commonName") for each in element.iter("speciesInfo")),
        volume_m3=_total(map(_volume, commodities)),
        producers=[producer for commodity in commodities for producer in _producers(commodity, bool(linked))],
        linked=linked,
    )


def _is_link(element: Element) -> bool:
    return element.tag in ("referenceNumber", "groupedDeclaration", *_LINKS)


def _producers(commodity: Element, has_links: bool) -> Iterator[Producer]:
    # A trader names no producers: its goods come from those of the linked statements.
    for producer in commodity.findall("producers") or ([] if has_links else [commodity]):
        addresses = producer.findall(".//postalAddress") + producer.findall(".//cadastralIdentifier")
        country = _text(producer, "country", "producerCountry")
        for geojson in [(each.text or "").strip() for each in producer.iter("geometryGeojson")] or [""]:
            yield Producer(country, geojson, bool(addresses))


def _volume(commodity: Element) -> str:
    """Version 1 has a volume. Later ones give it as a supplementary unit."""
    in_cubic_metres = _text(commodity, ".//supplementaryUnitQualifier").upper() == _CUBIC_METRES
    return _text(commodity, ".//volume", *[".//supplementaryUnit"] * in_cubic_metres)


def _total(amounts: Iterable[str]) -> str:
    """A sum is given only if every commodity has its part."""
    written = list(amounts)
    if not all(re.fullmatch(r"\d{1,15}(\.\d{1,15})?", amount) for amount in written):
        return ""
    return f"{sum(map(Decimal, written), Decimal()).normalize():f}"


def _text(element: Element, *paths: str) -> str:
    return next((text for path in paths if (text := element.findtext(path, "").strip())), "")


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
