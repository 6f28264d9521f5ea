"""The cube's format: its version, its chunks, and the checksums that guard every object in the store."""

import hashlib
from collections.abc import Mapping

import numcodecs

from timbercube.errors import StoreError
from timbercube.storage import concurrently, read_if_there, write_bytes

FORMAT_VERSION = 3
CHECKSUMS = "checksums.json"
UNFINISHED = "unfinished.json"
# An unfinished run's marker has the same name, but holds its record.
UNFINISHED_TEXT = b"{}"
METADATA = ".zmetadata"
# Cells along each side of a chunk of `mean` or `variance`, and of a one-value layer.
CHUNK = 64
LAYER_CHUNK = 512
# With its checksum on, Zarr and GDAL both catch a flipped bit.
CODEC = numcodecs.Zstd(3, checksum=True)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def put(url: str, objects: Mapping[str, bytes]) -> dict[str, str]:
    """Store objects, concurrently where the store allows, and return their checksums."""
    concurrently(lambda key: write_bytes(f"{url}/{key}", objects[key]), objects, url)
    return {key: digest(data) for key, data in objects.items()}


def is_unfinished(url: str) -> bool:
    return read_if_there(f"{url}/{UNFINISHED}") == UNFINISHED_TEXT


def verified(url: str, key: str, data: bytes | None, checksums: Mapping[str, str]) -> bytes:
    if data is None or digest(data) != checksums.get(key):
        trouble = "is missing" if data is None else "does not match its checksum"
        remedy = "Restore the cube from a copy, or build it again. If it was replaced while open, start again."
        raise StoreError(f"{url} is damaged: {key} {trouble}. {remedy}")
    return data
