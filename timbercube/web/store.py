"""What a server keeps: each organisation's batches, with their inputs, and its reviewers' decisions.

Every file is written once, under a name that no other request can choose. So servers share a store with no lock, and
what has been read can be cached for ever.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from secrets import token_hex
from threading import Lock
from typing import Literal, TypeVar

from cachetools import LRUCache
from pydantic import BaseModel, Field, ValidationError

from timbercube import storage
from timbercube.errors import InputError, StoreError
from timbercube.locations import Location, public_url
from timbercube.tiles.layers import slug

FORMAT_VERSION = 1
JSON_INPUT = "request.json"
Choice = Literal["release", "hold", "refuse"]
_BATCH_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_MOST_RECORDS_CACHED = 100_000


class RunSummary(BaseModel):
    """A run as the list of runs shows it."""

    name: str = Field(description="What the routes call it.")
    title: str = Field(description="What its user called it.")
    job: str
    created: datetime
    user: str = Field("", description="Who uploaded it. Empty for a run given with --run.")
    samples: int
    by: str = Field(description="What `samples` counts: sample, or for some jobs shipment or supplier.")
    alpha: float
    shipments: dict[str, int] = Field({}, description="A screening's shipments, counted by verdict.")
    stored: bool = Field(False, description="Whether it is a batch in the store, which its organisation may delete.")
    simulated: bool = Field(description="Whether its cube was built from simulated samples.")


class StoredBatch(BaseModel):
    """A batch's `batch.json`."""

    summary: RunSummary
    run_folder: str
    format_version: int = FORMAT_VERSION


class ReviewDecision(BaseModel):
    """One entry in a shipment's record. The latest stands."""

    decision: Choice
    note: str
    user: str
    time: datetime
    shipment_id: str
    verdict: str = Field(description="The shipment's verdict when this was decided.")
    run_key: str = Field(description="The key in run.json. It differs from the run's if the run has since been redone.")
    rank: int = Field(description="The shipment's place in that run's queue, which tells apart shipments with one id.")
    format_version: int = FORMAT_VERSION


Stored = TypeVar("Stored", StoredBatch, ReviewDecision)


class BatchStore:
    """A folder or bucket, with a folder for each organisation."""

    def __init__(self, location: Location) -> None:
        self.url = public_url(location)
        self._records: LRUCache[str, BaseModel] = LRUCache(_MOST_RECORDS_CACHED)
        self._lock = Lock()

    def check(self) -> None:
        """Fail now, and not at the first upload, if the store cannot be reached or is a file."""
        fs, path = storage.filesystem(self.url)
        with storage.store_errors(self.url):
            if fs.isfile(path):
                raise InputError(f"The store {self.url} is a file. Give --store a folder or a bucket.")
        storage.names_in(self.url)

    def folder(self, organisation: str, batch: str) -> str:
        """Holds the batch's `inputs/`, its `run/` and its `batch.json`."""
        return f"{self._home(organisation)}/batches/{batch}"

    @contextmanager
    def new_batch(self, organisation: str) -> Iterator[str]:
        """A new batch's id. Nobody sees the batch until it is `add`ed, and an error removes what was written."""
        batch = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(4)}"
        try:
            yield batch
        except Exception:
            with suppress(StoreError):
                self.delete(organisation, batch)
            raise

    def add(self, organisation: str, batch: StoredBatch) -> None:
        storage.write_bytes(self._record(organisation, batch.summary.name), batch.model_dump_json(indent=1).encode())

    def batches(self, organisation: str) -> list[StoredBatch]:
        """Newest first."""
        ids = filter(_BATCH_ID.fullmatch, storage.names_in(f"{self._home(organisation)}/batches"))
        found = self._read(StoredBatch, [self._record(organisation, batch) for batch in ids])
        return sorted(found, key=lambda batch: batch.summary.created, reverse=True)

    def batch(self, organisation: str, batch: str) -> StoredBatch | None:
        """Asks the store each time, since another server may have deleted the batch."""
        return _parse(StoredBatch, self._record(organisation, batch)) if _BATCH_ID.fullmatch(batch) else None

    def delete(self, organisation: str, batch: str) -> None:
        # The record goes first, so that a batch is never seen half deleted.
        storage.remove(self.folder(organisation, batch), ["batch.json"])
        storage.remove(self._home(organisation), trees=[f"batches/{batch}", f"decisions/{_folder_name(batch)}"])

    def decide(self, organisation: str, run: str, decision: ReviewDecision) -> None:
        name = f"{decision.time:%Y%m%d-%H%M%S}-{token_hex(8)}.json"
        storage.write_bytes(f"{self._decisions(organisation, run)}/{name}", decision.model_dump_json(indent=1).encode())

    def decisions(self, organisation: str, run: str) -> list[ReviewDecision]:
        """Oldest first."""
        folder = self._decisions(organisation, run)
        names = (name for name in storage.names_in(folder) if name.endswith(".json") and not name.startswith("."))
        return sorted(self._read(ReviewDecision, [f"{folder}/{name}" for name in names]), key=lambda each: each.time)

    def _home(self, organisation: str) -> str:
        return f"{self.url}/{_folder_name(organisation)}"

    def _record(self, organisation: str, batch: str) -> str:
        return f"{self.folder(organisation, batch)}/batch.json"

    def _decisions(self, organisation: str, run: str) -> str:
        return f"{self._home(organisation)}/decisions/{_folder_name(run)}"

    def _read(self, kind: type[Stored], urls: Sequence[str]) -> list[Stored]:
        """Those of the files that exist."""
        with self._lock:
            found = {url: self._records.get(url) for url in urls}
        if unread := [url for url in urls if found[url] is None]:
            found.update(
                zip(unread, storage.concurrently(lambda url: _parse(kind, url), unread, self.url), strict=True)
            )
            with self._lock:
                self._records.update({url: record for url in unread if (record := found[url])})
        return [record for record in found.values() if isinstance(record, kind)]


def _folder_name(name: str) -> str:
    """Readable, safe on any disk, and different for names that differ in any way."""
    return f"{slug(name)[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _parse(kind: type[Stored], url: str) -> Stored | None:
    content = storage.read_if_there(url)
    try:
        record = None if content is None else kind.model_validate_json(content)
    except ValidationError:
        raise StoreError(f"{url} is damaged. Restore it from a backup, or move it out of the store.") from None
    if record and record.format_version > FORMAT_VERSION:
        raise StoreError(f"{url} was written by a later Timbercube. Upgrade this server.")
    return record
