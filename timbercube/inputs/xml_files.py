"""XML that people send, an element at a time. Nothing that a file names or links to is opened."""

import html
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from timbercube.errors import InputError
from timbercube.inputs import limits
from timbercube.inputs.encodings import encoding_of

_BLOCK_CHARACTERS = 2**18
# Exporters paste names and HTML in as they are, as in "Smith & Sons" and "&nbsp;". A block may end within an entity.
_AMPERSAND = re.compile(r"(?s)<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos);|#|\w*\Z)(?:\w+;)?")


def markup_start(path: Path) -> str:
    """Enough of a file's first characters to tell its format by, in whichever encoding it is."""
    with path.open("rb") as file:
        return file.read(2**14).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").decode("latin-1")


def elements(name: str, path: Path, tags: Collection[str]) -> Iterator[tuple[Element, Element | None]]:
    """Each element with one of these tags, once it is complete, or the root if `tags` is empty; and its parent.

    Tags lose their namespace prefixes, which exporters vary and often forget to declare.
    """
    limits.check(name, path.stat().st_size, limits.FILE_BYTES if tags else limits.WHOLE_XML_BYTES, "bytes")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    complete: list[tuple[Element, Element | None]] = []
    unfinished: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(unfinished) == limits.NESTING:
            raise limits.too_deep(name)
        unfinished.append(builder.start(tag.rpartition(":")[2], attributes))

    def end(tag: str) -> None:
        element = builder.end(unfinished.pop().tag)
        if element.tag in tags or not (tags or unfinished):
            complete.append((element, unfinished[-1] if unfinished else None))

    def refuse(*_: object) -> None:
        raise InputError(f"{name} has a DOCTYPE, which can name other files. Remove it.")

    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, refuse
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    try:
        with path.open(encoding=xml_encoding(path)) as file:
            block, more = file.read(_BLOCK_CHARACTERS).lstrip(), True
            words = characters = 0  # since the last tag
            while more:
                more = bool(block)
                parser.Parse(_AMPERSAND.sub(_escaped, block) if "&" in block else block, not more)
                if "<" in block:
                    words = characters = 0
                else:
                    words, characters = words + len(block.replace(",", " ").split()), characters + len(block)
                # An outline has its vertices as children, or in its text as up to three numbers each.
                limits.check_vertices(name, max([words // 3, *map(len, unfinished)]))
                limits.check(name, characters, limits.FEATURE_BYTES, "characters in one element")
                for element, parent in complete:
                    yield element, parent
                    if parent is not None:
                        element.clear()
                complete.clear()
                block = file.read(_BLOCK_CHARACTERS)
    except (expat.ExpatError, LookupError, UnicodeError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}). Export it again, as UTF-8.") from None


def _escaped(found: re.Match[str]) -> str:
    return html.escape(html.unescape(found[0])) if found[0].startswith("&") else found[0]


def xml_encoding(path: Path) -> str:
    """The code page that the file declares. "UTF-8" is not relied on, since editors keep it whatever they save."""
    with path.open("rb") as file:
        declared = re.match(rb"""<\?xml[^>]*encoding=["']((?i:iso|windows|cp|latin|koi)[\w-]*)""", file.read(200))
    return declared[1].decode() if declared else encoding_of(path)
