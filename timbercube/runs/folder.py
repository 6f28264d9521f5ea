"""The run folder: who owns it, which parts are done, and the record that is written last."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from timbercube import __version__, storage
from timbercube.errors import ClusterError, InputError, NotFoundError, StoreError
from timbercube.locations import Location, public_url
from timbercube.runs.record import FORMAT_VERSION, RunRecord
from timbercube.storage import DRAFT, write_bytes

RECORD = "run.json"
UNFINISHED = "unfinished.json"
PARTS = "parts"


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


class RunFolder:
    """An output folder for one run, identified by a hash of everything that decides its results.

    Use: return at once if `finished`; validate the inputs; `start()`; write each part that `start` did not
    return to `part(name)`; write the `outputs` to `file(name)`; `finish()`.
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
        """`outputs` are the top-level files and folders that the job writes. A `url` in `inputs` is not hashed."""
        self.url = public_url(out)
        identity = {"version": __version__, "job": job, "options": options, "inputs": inputs}
        key = key_of(identity)
        self.record = RunRecord(FORMAT_VERSION, key, __version__, job, dict(options), dict(inputs), list(outputs))
        self._outputs = outputs
        looks = [partial(_read_ours, self.file(name)) for name in (RECORD, UNFINISHED)]
        done, begun, present = self._at_once(*looks, partial(storage.names_in, self.url))
        self._previous, self._present = done or begun, present
        self._same = self._previous is not None and self._previous.key == key
        self.finished = self._same and done is not None and present >= set(outputs)
        if self._previous is None and present and storage.holds_files(self.url):
            raise InputError(f"{self.url} holds files that are not a Timbercube run. Choose a new or empty folder.")
        if self._previous is not None and not self._same:
            if not overwrite:
                raise InputError(f"{self.url} holds a different run. Choose another folder, or pass --overwrite.")
            for name in sorted(present & set(outputs) - {PARTS, *self._previous.outputs}):
                if storage.holds_files(self.file(name)):
                    raise InputError(f"{self.file(name)} was not written by Timbercube. Move it away first.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """On a worker. One with a disk or store of its own would write its parts where nobody looks."""
        vars(self).update(state)
        if not self._is_ours():
            raise ClusterError.unseen(self.url)

    def file(self, name: str) -> str:
        return f"{self.url}/{name}"

    def part(self, name: str) -> str:
        return self.file(f"{PARTS}/{self.record.key}/{name}")

    def start(self) -> set[str]:
        """Claim the folder, and return the names of the parts that an earlier try finished and that are still whole."""
        # The folder stays recognisably ours at every step, and never looks finished while it changes.
        if self._previous is not None and RECORD in self._present:
            write_bytes(self.file(UNFINISHED), self._previous.encode())
            storage.remove(self.url, [RECORD])
        if self._previous is not None and not self._same:
            # Only names that the folder lists are removed, so an edited record cannot reach outside it.
            storage.remove(self.url, trees=self._present & {PARTS, *self._previous.outputs})
        write_bytes(self.file(UNFINISHED), self.record.encode())
        if self._present:
            self._remove_drafts()
        if not self._same:
            return set()
        from timbercube.runs.parts import whole_parts

        return whole_parts(self.part(""))

    def finish(self, **details: Any) -> None:
        """Write the record. The parts are removed, unless `PARTS` is among the outputs."""
        if not self._is_ours():
            raise StoreError(f"{self.url} was emptied or taken over while this ran. Check it, and run this again.")
        finished = datetime.now(UTC).isoformat(timespec="seconds")
        write_bytes(self.file(RECORD), self.record.adding(finished=finished, **details).encode())
        storage.remove(self.url, [UNFINISHED], trees={PARTS} - set(self._outputs))

    def _is_ours(self) -> bool:
        found = _read_ours(self.file(UNFINISHED)) or _read_ours(self.file(RECORD))
        return found is not None and found.key == self.record.key

    def _at_once(self, *requests: Callable[[], Any]) -> list[Any]:
        return storage.concurrently(lambda request: request(), requests, self.url)

    def _remove_drafts(self) -> None:
        """What a killed process was writing."""
        storage.remove(self.url, [path for path in storage.files_below(self.url) if f"/{DRAFT}" in f"/{path}"])


def _without_urls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_urls(item) for name, item in value.items() if name != "url"}
    return [_without_urls(item) for item in value] if isinstance(value, list | tuple) else value
