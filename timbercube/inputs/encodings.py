"""How a text file is encoded."""

from pathlib import Path
from typing import BinaryIO

# In order of preference. Other code pages are left out, because short tables do not tell them apart.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK_BYTES = 2**20


def encoding_of(path: Path) -> str:
    """The codec with which to open a file: UTF-8, UTF-16 with its byte-order mark, or Windows-1252.

    Reading a file that is none of them raises UnicodeError.
    """
    with path.open("rb") as file:
        blocks = iter(lambda: _block(file), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    if not sample:
        return "utf-8-sig"
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
    return "utf-8-sig" if encoding == "utf_8" else encoding


def _block(file: BinaryIO) -> bytes:
    """Bytes that do not end within a character. UTF-16, which is full of NULs, needs only an even number."""
    block = file.read(_BLOCK_BYTES)
    return block if b"\0" in block else block + file.readline(_BLOCK_BYTES)
