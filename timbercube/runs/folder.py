"""The run folder: who owns it, which parts are done, and the record that is written last."""

import hashlib
import json
import posixpath
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any, Self

from timbercube import __version__, storage
from timbercube.errors import ClusterError, InputError, NotFoundError, StoreError
from timbercube.leases import Lease
from timbercube.locations import Location, public_url
from timbercube.runs.output_checksums import output_checksums, was_edited
from timbercube.runs.record import FORMAT_VERSION, RunRecord
from timbercube.storage import DRAFT, write_bytes

RECORD = "run.json"
UNFINISHED = "unfinished.json"
PARTS = "parts"
_FILE_SUFFIXES = (".csv", ".xlsx", ".parquet", ".html", ".pdf", ".json", ".geojson", ".gpkg", ".tif", ".tiff", ".zip")


def key_of(identity: Mapping[str, Any]) -> str:
    """A hash of all that decides a job's results. Where its inputs lie decides nothing."""
    return hashlib.sha256(json.dumps(_without_urls(identity), sort_keys=True).encode()).hexdigest()[:32]


def read_record(location: Location) -> RunRecord:
    """The record of a finished run."""
    url = public_url(location)
    record = _read_ours(f"{url}/{RECORD}")
    if record is None:
        raise NotFoundError(f"{url} is not a finished run: it has no {RECORD}. Check the path, or run it again.")
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{url} was written by Timbercube {record.version}. Upgrade to open it.")
    return record


def _read_ours(url: str) -> RunRecord | None:
    return RunRecord.parse(storage.read_if_there(url) or b"")


@dataclass(frozen=True)
class _Contents:
    """What a folder held when it was looked at."""

    names: set[str]
    run: RunRecord | None
    is_finished: bool


class RunFolder:
    """An output folder for one run, identified by a hash of everything that decides its results.

        with RunFolder(out, "screen", options=options, inputs=inputs, outputs=["samples.csv"]) as folder:
            if not folder.finished:
                done = folder.start()
                ...  # write each part that is not done to folder.part(name), and the outputs to folder.file(name)
                folder.finish()

    From `start` until `finish` or the end of the block, no other command can write to the folder. A task on a worker
    may be given the folder, and calls `check` before it writes.
    """

    def __init__(
        self,
        out: Location,
        job: str,
        *,
        options: Mapping[str, Any],
        inputs: Mapping[str, Any],
        outputs: Sequence[str],
        overwrite: bool = False,
    ) -> None:
        """`outputs` are the top-level files and folders that the job writes.

        Each `url` in `inputs`, at any depth, is kept from being replaced. It is not hashed.
        """
        self.url = public_url(out)
        identity = {"version": __version__, "format": FORMAT_VERSION, "job": job, "options": options, "inputs": inputs}
        key = key_of(identity)
        self.record = RunRecord(FORMAT_VERSION, key, __version__, job, dict(options), dict(inputs), list(outputs))
        self._overwrite = overwrite
        self._lease: Lease | None = None
        self._notes: list[str] = []
        found = self._look()
        self.finished = found.is_finished and self._is_this(found.run) and not self._changed(found)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lease:
            self._lease.release()
            self._lease = None

    def __getstate__(self) -> dict[str, Any]:
        """The lease stays with the client."""
        return vars(self) | {"_lease": None}

    def file(self, name: str) -> str:
        if self._lease:
            self._lease.confirm()
        return f"{self.url}/{name}"

    def part(self, name: str) -> str:
        return self.file(f"{PARTS}/{self.record.key}/{name}")

    def start(self) -> set[str]:
        """Take the folder, and return the names of the parts that an earlier try finished and that are still whole."""
        if self._lease is None:
            self._lease = Lease(self.url)
            weakref.finalize(self, self._lease.release)
        # Another command may have come and gone since the first look.
        found = self._look()
        resuming = self._is_this(found.run)
        if resuming and found.is_finished:
            self._set_changes_aside(found)
        # The folder stays recognisably ours at every step, and never looks finished while it changes.
        if found.run and found.is_finished:
            write_bytes(self.file(UNFINISHED), found.run.encode())
            storage.remove(self.url, [RECORD])
        if found.run and not resuming:
            # Only names that the folder lists are removed, so an edited record cannot reach outside it.
            storage.remove(self.url, trees=found.names & {PARTS, *found.run.outputs})
        write_bytes(self.file(UNFINISHED), self.record.encode())
        if not all(name.startswith(storage.LEASE) for name in found.names):
            self._remove_drafts()
        if not resuming:
            return set()
        from timbercube.runs.parts import whole_parts

        return whole_parts(self.part(""))

    def check(self) -> None:
        """Raise unless this process sees the started run.

        A worker with a disk or store of its own would write where nobody looks, and one that outlived its client could
        write into a later run.
        """
        found = _read_ours(f"{self.url}/{UNFINISHED}")
        if found is None:
            raise ClusterError.unseen(self.url)
        if not self._is_this(found):
            raise self._lost()

    def finish(self, record: RunRecord | None = None, **details: Any) -> None:
        """Write the record, or a fuller `record`, and give the folder up.

        The parts are removed, unless `PARTS` is among the outputs.
        """
        written = output_checksums(self.url, self.record.outputs)
        if not self._is_this(_read_ours(self.file(UNFINISHED))):
            raise self._lost()
        finished = datetime.now(UTC).isoformat(timespec="microseconds")
        record = (record or self.record).adding(finished=finished, checksums=written, **details)
        write_bytes(self.file(RECORD), record.adding(notes=[*self._notes, *record.notes]).encode())
        storage.remove(self.url, [UNFINISHED], trees={PARTS} - set(self.record.outputs))
        self.__exit__()

    def _is_this(self, run: RunRecord | None) -> bool:
        return run is not None and run.key == self.record.key

    def _lost(self) -> StoreError:
        return StoreError(f"{self.url} was emptied or taken over while this ran. Check it, and run this again.")

    def _look(self) -> _Contents:
        """What the folder holds now. Raises if writing this run would lose any of it without leave."""
        looks = [partial(_read_ours, self.file(name)) for name in (RECORD, UNFINISHED)]
        names_in = partial(storage.names_in, self.url)
        done, begun, names = storage.concurrently(lambda look: look(), [*looks, names_in], self.url)
        found = _Contents(names, done or begun, is_finished=done is not None)
        if found.run is None and names and storage.holds_files(self.url):
            # Those files may be of a run that started or finished between the looks.
            begun, done = (_read_ours(self.file(name)) for name in (UNFINISHED, RECORD))
            found = _Contents(names, done or begun, is_finished=done is not None)
            if found.run is None:
                raise InputError(f"{self.url} holds files that are not a Timbercube run. Choose a new or empty folder.")
        if found.run is None:
            if self.url.lower().endswith(_FILE_SUFFIXES):
                raise InputError(f"{self.url} is named like a file, but this writes a folder. Leave out the suffix.")
            return found
        self._refuse_replacing_inputs(names & {RECORD, PARTS, *found.run.outputs, *self.record.outputs})
        if not self._is_this(found.run):
            if not self._overwrite:
                raise InputError(f"{self.url} holds a different run. Choose another folder, or pass --overwrite.")
            for name in sorted(names & set(self.record.outputs) - {PARTS, *found.run.outputs}):
                if storage.holds_files(self.file(name)):
                    raise InputError(f"{self.file(name)} was not written by Timbercube. Move it away first.")
        return found

    def _refuse_replacing_inputs(self, replaced: set[str]) -> None:
        for url in _urls(self.record.inputs):
            if storage.lies_within(url, self.url) and (
                storage.lies_within(self.url, url) or any(storage.lies_within(url, self.file(n)) for n in replaced)
            ):
                raise InputError(
                    f"{url} is an input, and writing to {self.url} would replace it. Choose another --out."
                )

    def _changed(self, found: _Contents) -> dict[str, bool]:
        """The outputs that are not as the finished run left them, and for each whether it is an edited file."""
        before = found.run.details.get("checksums", {}) if found.run else {}
        now = output_checksums(self.url, self.record.outputs)
        return {name: was_edited(before.get(name), now[name]) for name in now if now[name] != before.get(name)}

    def _set_changes_aside(self, found: _Contents) -> None:
        """Before a finished run is written again, keep a copy of each file that somebody edited."""
        changed = self._changed(found)
        for name in (name for name, edited in changed.items() if edited and not self._overwrite):
            stem, suffix = posixpath.splitext(name)
            copies = (f"{stem}.edited-{number}{suffix}" for number in count(1))
            copy = next(each for each in copies if each not in found.names)
            storage.copy(self.file(name), self.file(copy))
            self._notes.append(f"{name} had been edited, and was written again. The edited file is kept as {copy}.")
        if any(name.endswith(".zarr") for name in changed):
            # A block writes its chunks along with its parts, so only doing the blocks again brings them back.
            storage.remove(self.url, trees=[PARTS])

    def _remove_drafts(self) -> None:
        """What a killed process was writing."""
        storage.remove(self.url, [path for path in storage.files_below(self.url) if f"/{DRAFT}" in f"/{path}"])


def _urls(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        if value.get("url"):
            yield value["url"]
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _urls(item)


def _without_urls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_urls(item) for name, item in value.items() if name != "url"}
    return [_without_urls(item) for item in value] if isinstance(value, list | tuple) else value
