"""How a text file is encoded."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

UTF_8 = "utf-8-sig"
# What Windows saves in western Europe, central Europe, the Baltic, Cyrillic, Turkish, Greek, Chinese and Japanese.
_CODE_PAGES = ("cp1252", "cp1250", "cp1257", "cp1251", "cp1254", "cp1253", "gb18030", "cp932")
# A few names can fit several code pages. Another must fit them this much better than the commonest does.
_WESTERN_ODDS = 1.5
_BLOCK_BYTES = 2**20


def encoding_of(path: Path, offset: int = 0) -> str:
    """The codec with which to open a file: UTF-8, UTF-16 with its byte-order mark, or a code page of Windows.

    The text starts `offset` bytes into the file. Reading a file that is none of these may raise UnicodeError.
    """
    with path.open("rb") as file:
        file.seek(offset)
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    with suppress(UnicodeError):
        codecs.utf_8_decode(sample)
        return UTF_8
    return UTF_8 if sample.startswith(codecs.BOM_UTF8) else _code_page(sample)


def _code_page(sample: bytes) -> str:
    """chardet judges by language, so it is shown the cells that have accented words, and no numbers or units."""
    from chardet import detect_all

    cells = [cell for cell in dict.fromkeys(re.split(rb'[\r\n\t;,"<>]|  +', sample)) if not cell.isascii()]
    names = [cell for cell in cells if not b"".join(re.findall(rb"[A-Za-z\x80-\xff]{3,}", cell)).isascii()]
    text = b" %s " % b" ".join(names or cells)
    found = detect_all(text, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False)
    best = max(found, key=lambda each: each["confidence"] * (_WESTERN_ODDS if each["encoding"] == "cp1252" else 1))
    return best["encoding"] or "cp1252"
