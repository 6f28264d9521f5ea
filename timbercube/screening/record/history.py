"""The earlier runs that a batch is screened with."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

import pyarrow as pa

from timbercube.errors import InputError
from timbercube.locations import Location, public_url
from timbercube.reports import record_flags as words
from timbercube.reports.phrases import TEXT
from timbercube.runs.folder import RECORD, read_record
from timbercube.runs.result import Run
from timbercube.runs.standings import STANDING
from timbercube.samples.prepared import with_columns
from timbercube.storage import concurrently, files_below, names_in

# A standing with the key, the name and the day of its run.
EARLIER_STANDING = pa.schema([*STANDING, ("run_key", TEXT), ("run", TEXT), ("run_date", TEXT)])


@dataclass(frozen=True)
class WantedRecords:
    """The records that a batch needs to know of: those that match any entry here, and all others of their suppliers.

    `names` are shipment ids in lower case, `suppliers` are name keys, and `boxes` are (west, south, east, north).
    """

    names: Sequence[str] = ()
    fingerprints: Sequence[int] = ()
    suppliers: Sequence[str] = ()
    record_ids: Sequence[str] = ()
    boxes: Sequence[Sequence[float]] = ()


@runtime_checkable
class History(Protocol):
    """What `screen` asks of earlier runs. The server's register answers from its database."""

    @property
    def record(self) -> list[dict[str, Any]]:
        """What tells this history from any other, for a run's record. Workers must be able to see each `url` in it."""

    def standings(self, wanted: WantedRecords | None) -> Iterable[pa.Table]:
        """Every `EARLIER_STANDING` of at least the `wanted` records, or with None of all, oldest run first."""

    def run(self, key: str) -> Run | None:
        """None goes on without a run that is damaged, and flags the shipments that it held."""


@dataclass(frozen=True)
class RunHistory:
    """A history that is a list of runs, by their keys and oldest first."""

    runs: dict[str, Run]

    @property
    def record(self) -> list[dict[str, Any]]:
        return [{"name": run.name, "url": run.url, "key": key} for key, run in self.runs.items()]

    def standings(self, wanted: WantedRecords | None) -> Iterable[pa.Table]:
        return map(standings_in, self.runs.values())

    def run(self, key: str) -> Run:
        return self.runs[key]

    def notes(self, name: str) -> list[str]:
        """Warnings for a run of this `name`, about runs that the history's own were screened with but that it lacks."""
        built_on = (each for run in self.runs.values() for each in run.record.options.get("history", ()))
        lacking = {each["name"] for each in built_on if each["key"] not in self.runs}
        # A run that was written again has a new key, but its old name.
        lacking -= {run.name for run in self.runs.values()}
        notes = [words.REPLACES_AN_EARLIER_RUN] if name in lacking else []
        return notes + [words.history_lacks(first) for first in sorted(lacking - {name})[:1]]


HistoryInput: TypeAlias = Location | Sequence[Location] | History


def standings_in(run: Run) -> pa.Table:
    """A run's standings, in the form of `EARLIER_STANDING`."""
    about = {"run_key": run.record.key, "run": run.name, "run_date": run.record.finished[:10]}
    return with_columns(run.table("standings"), **about).cast(EARLIER_STANDING)


def open_history(history: HistoryInput | None, out: Location | None) -> History | None:
    """The finished screen runs at these places or in folders below them. None if no place is given.

    The run in `out` is left out, so that a run may be written into the folder of its own history.
    """
    if isinstance(history, History):
        return history
    places = [history] if isinstance(history, str | os.PathLike) else list(history or ())
    runs = [run for url in map(public_url, places) for run in _runs_at(url, None if out is None else public_url(out))]
    # Runs of format 2 give the time only to the second, but one that builds on another has the longer history.
    runs.sort(key=lambda run: (run.record.finished, len(run.record.options.get("history", ())), run.url))
    earlier: dict[str, Run] = {}
    for run in runs:
        earlier.setdefault(run.record.key, run)
    return RunHistory(earlier) if places else None


def _runs_at(url: str, out: str | None) -> list[Run]:
    if RECORD in names_in(url):
        if (record := read_record(url)).job != "screen":
            raise InputError(f"{url} is a {record.job} run, which has no verdicts. Give --history runs of screen.")
        return [Run(url, record=record)] if url != out else []
    below = sorted(
        f"{url}/{posixpath.dirname(path)}" for path in files_below(url) if posixpath.basename(path) == RECORD
    )
    records = zip(below, concurrently(read_record, below, url), strict=True)
    runs = [Run(folder, record=record) for folder, record in records if record.job == "screen"]
    if not runs and not f"{out}/".startswith(f"{url}/"):
        raise InputError(f"{url} holds no finished screen run. Give --history a run, or a folder of runs.")
    return [run for run in runs if run.url != out]
