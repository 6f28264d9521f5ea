"""How a text file is encoded."""

import re
from pathlib import Path
from typing import BinaryIO

UTF_8 = "utf-8-sig"
# In order of preference. Other code pages are left out: a table's few names do not tell them from Windows-1252.
_ENCODINGS = {"utf_8": UTF_8, "utf_16": "utf-16", "cp1252": "cp1252"}
_BLOCK_BYTES = 2**20
# In another code page these are letters. Windows-1252 puts signs at some of them, but not beside a letter.
_ACCENTED = re.compile("[À-ÖØ-öø-ÿŠŒŽšœžŸ]|[£¥¯³¹¼¾¿](?=[a-z])")
_BETWEEN_WORDS = re.compile(r"[\s,;|\"]")


def encoding_of(path: Path, offset: int = 0) -> str:
    """The codec with which to open a file: UTF-8, UTF-16 with its byte-order mark, or Windows-1252.

    The text starts `offset` bytes into the file. Reading a file that is none of these may raise UnicodeError.
    """
    with path.open("rb") as file:
        file.seek(offset)
        sample = next((block for block in iter(lambda: _block(file), b"") if not block.isascii()), b"")
    if not sample:
        return UTF_8
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=100, preemptive_behaviour=False)
    return _ENCODINGS[min((match.encoding for match in matches), key=list(_ENCODINGS).index, default="utf_8")]


def _block(file: BinaryIO) -> bytes:
    """Bytes that do not end within a character. UTF-16, which is full of NULs, needs only an even number."""
    block = file.read(_BLOCK_BYTES)
    return block if b"\0" in block else block + file.readline(_BLOCK_BYTES)


def assumed_encoding(name: str, encoding: str, text: str) -> str:
    """What to tell the user if a file is not Unicode and this text of it has letters beyond ASCII, and otherwise ""."""
    if encoding != "cp1252" or not (letter := _ACCENTED.search(text)):
        return ""
    before, after = text[max(letter.start() - 20, 0) : letter.start()], text[letter.start() : letter.start() + 20]
    word = _BETWEEN_WORDS.split(before)[-1] + _BETWEEN_WORDS.split(after)[0]
    return (
        f"{name} is not in Unicode, so its encoding was taken to be Windows-1252, which gives {word!r}. "
        "If that is wrong, save the file as UTF-8."
    )
