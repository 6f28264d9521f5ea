"""The server's files: a folder for each organisation, and in it one for each batch, with its inputs and its run."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import Literal, Self

from timbercube import storage
from timbercube.errors import InputError, StoreError, TimbercubeError
from timbercube.locations import Location, public_url
from timbercube.tiles.layers import slug

FORMAT_VERSION = 2
JSON_INPUT = "request.json"
Choice = Literal["release", "hold", "refuse"]


class DamagedBatchError(TimbercubeError):
    """A batch's files are not as they were stored. Its message names no path, so users may read it."""

    @classmethod
    def of_file(cls, name: str, batch: str) -> Self:
        return cls(f"{name} of the batch {batch} is missing or fails its checksum. Ask the operator to restore it.")


class BatchStore:
    """A folder or a bucket. An `organisation` is given by its `folder_name`."""

    def __init__(self, location: Location) -> None:
        self.url = public_url(location)
        self._marker = f"{self.url}/store.json"
        fs, path = storage.filesystem(self.url)
        with storage.store_errors(self.url):
            if fs.isfile(path):
                raise InputError(f"The store {self.url} is a file. Give --store a folder or a bucket.")

    def folder(self, organisation: str, batch: str) -> str:
        """Holds the batch's `inputs/` and its `run/`."""
        return f"{self.url}/{organisation}/batches/{batch}"

    def keep_inputs(self, organisation: str, batch: str, scratch: Path) -> dict[str, str]:
        """Copy an upload's files into the batch's `inputs/`, and return the SHA-256 of each."""
        folder = f"{self.folder(organisation, batch)}/inputs"
        files = [path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file()]

        def keep(name: str) -> str:
            storage.write_bytes(f"{folder}/{name}", content := (scratch / name).read_bytes())
            return hashlib.sha256(content).hexdigest()

        return dict(zip(files, storage.concurrently(keep, files, folder), strict=True))

    def read_input(self, organisation: str, batch: str, name: str, sha256: str) -> bytes:
        content = storage.read_if_there(f"{self.folder(organisation, batch)}/inputs/{name}")
        if content is None or hashlib.sha256(content).hexdigest() != sha256:
            raise DamagedBatchError.of_file(name.rpartition("/")[2], batch)
        return content

    def remove(self, organisation: str, batch: str) -> None:
        storage.remove(f"{self.url}/{organisation}", trees=[f"batches/{batch}", f"decisions/{folder_name(batch)}"])

    def register_id(self) -> str | None:
        """The id of the database that this store belongs to. A new store, or one of format 1, has none yet."""
        if (content := storage.read_if_there(self._marker)) is None:
            return None
        try:
            marker = json.loads(content)
            if marker["format_version"] > FORMAT_VERSION:
                raise StoreError(f"{self.url} was written by a later Timbercube. Upgrade this server.")
            return marker["register"]
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{self._marker} is damaged. Restore it from a backup.") from None

    def bind(self, register_id: str) -> None:
        marker = {"format_version": FORMAT_VERSION, "register": register_id}
        storage.write_bytes(self._marker, json.dumps(marker).encode())


def new_batch_name() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(4)}"


def folder_name(name: str) -> str:
    """Readable, safe on any disk, and different for names that differ in any way."""
    return f"{slug(name)[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
