"""Find the earlier runs that `--history` names."""

import os
import posixpath
from collections.abc import Sequence
from typing import TypeAlias

from timbercube.errors import InputError
from timbercube.locations import Location, public_url
from timbercube.runs.folder import RECORD, read_record
from timbercube.runs.result import Run
from timbercube.storage import files_below, names_in

HistoryInput: TypeAlias = Location | Sequence[Location]


def earlier_runs(history: HistoryInput | None, out: Location | None) -> list[Run]:
    """The finished screen runs at these places or in folders below them, oldest first.

    The run in `out` is left out, so that a run may be written into the folder of its own history.
    """
    places = [history] if isinstance(history, str | os.PathLike) else list(history or ())
    found: dict[str, Run] = {}
    for url in map(public_url, places):
        names = names_in(url)
        holds_out = out is not None and f"{public_url(out)}/".startswith(f"{url}/")
        if RECORD in names:
            if (job := read_record(url).job) != "screen":
                raise InputError(f"{url} is a {job} run, which has no verdicts. Give --history runs of screen.")
            folders = [url]
        else:
            below = sorted(path for path in files_below(url) if posixpath.basename(path) == RECORD)
            folders = [f"{url}/{posixpath.dirname(path)}" for path in below]
            folders = [folder for folder in folders if read_record(folder).job == "screen"]
            if not folders and not holds_out:
                raise InputError(f"{url} holds no finished screen run. Give --history a run, or a folder of runs.")
        for folder in folders:
            if out is None or folder != public_url(out):
                run = Run(folder)
                found.setdefault(run.record.key, run)
    return sorted(found.values(), key=lambda run: (run.record.finished, run.url))
