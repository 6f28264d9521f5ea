"""Tell whether a finished run's outputs are still as it left them.

A checksum reads `kind:size:value`. It notices accidents and edits, and is no defence against forgery.
"""

import zlib
from collections.abc import Iterable
from typing import Any

from fsspec import AbstractFileSystem

from timbercube import storage

_READ_BYTES = 1 << 20


def output_checksums(url: str, outputs: Iterable[str]) -> dict[str, str]:
    """The checksum of each of these files and sub-folders of a folder, or "" for one that is missing."""
    fs, root = storage.filesystem(url)
    files: dict[str, dict[str, str]] = {name: {} for name in outputs}
    with storage.store_errors(url):
        for path, entry in sorted(fs.find(root, detail=True).items()):
            output, _, below = path.removeprefix(f"{root}/").partition("/")
            if output in files and not storage.is_placeholder(path):
                files[output][below] = _of_file(fs, path, entry)
    return {name: found.get("") or _of_folder(found) for name, found in files.items()}


def was_edited(before: str | None, now: str) -> bool:
    """Whether two checksums show a file with other content. A move between disk and bucket changes their kind."""
    if not before or not now or now.startswith("folder:"):
        return False
    (old_kind, old_size, _), (kind, size, _) = before.split(":", 2), now.split(":", 2)
    return before != now if kind == old_kind else size != old_size


def _of_file(fs: AbstractFileSystem, path: str, entry: dict[str, Any]) -> str:
    # A bucket lists a tag for each object's content, so nothing need be downloaded.
    if tag := entry.get("ETag") or entry.get("md5Hash") or entry.get("etag"):
        return f"etag:{entry['size']}:" + tag.strip('"')
    checksum = 0
    with fs.open(path, "rb") as file:
        while data := file.read(_READ_BYTES):
            checksum = zlib.crc32(data, checksum)
    return f"crc32:{entry['size']}:{checksum:08x}"


def _of_folder(files: dict[str, str]) -> str:
    return f"folder:{len(files)}:{zlib.crc32(ascii(files).encode()):08x}" if files else ""
