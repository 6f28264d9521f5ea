"""Bring input files to the workers of a cluster.

A worker reads a large file itself if it can, and otherwise asks the client for it. Each task decides that as it runs,
so it makes no difference when a worker joined.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any
from uuid import uuid4

from distributed import Client, Queue, get_worker

from timbercube.errors import InputError, TimbercubeError
from timbercube.storage import InputFile, fetch, scratch_folder, sha256

# Sending a small file with its task costs less than asking for it.
_SENT_UP_TO_BYTES = 100_000
_PIECE_BYTES = 8 << 20
_WAIT_SECONDS = 120


class Courier:
    """The client's side. It sends only the files that it has offered."""

    def __init__(self, client: Client) -> None:
        self._client, self._topic = client, f"timbercube-inputs-{uuid4().hex}"
        self._offered: dict[str, InputFile] = {}
        client.subscribe_topic(self._topic, self._on_request)

    def portable(self, files: list[InputFile]) -> Callable[[], list[InputFile]]:
        """A function that gives a task these files on its own disk."""
        self._offered |= {file.url: file for file in files}
        small = {file.url: file.path.read_bytes() for file in files if file.path.stat().st_size <= _SENT_UP_TO_BYTES}
        return partial(_on_this_disk, [replace(file, download=None) for file in files], small, self._topic)

    def _on_request(self, event: tuple[float, Any]) -> None:
        url, queue = event[1]
        Thread(target=self._send, args=(self._offered[url].path, queue), daemon=True).start()

    def _send(self, path: Path, name: str) -> None:
        # If either side is lost, the task fails and Dask runs it again.
        with suppress(Exception), closing(Queue(name, self._client, maxsize=2)) as queue:
            # A file that has gone arrives empty, and fails its checksum.
            with suppress(FileNotFoundError), path.open("rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    queue.put(piece, timeout=_WAIT_SECONDS)
            queue.put(b"", timeout=_WAIT_SECONDS)


def _on_this_disk(files: list[InputFile], small: dict[str, bytes], topic: str) -> list[InputFile]:
    arrived, folder = [], scratch_folder()
    for index, file in enumerate(files):
        if file.url not in small and (seen := _seen_from_here(file)):
            arrived.append(seen)
            continue
        # A shapefile's side-cars are found by their URLs, so each file may have a folder of its own.
        path = Path(folder.name, str(index), file.path.name)
        path.parent.mkdir()
        if file.url in small:
            path.write_bytes(small[file.url])
        else:
            _receive(file.url, topic, path)
        if sha256(path) != file.sha256:
            raise InputError(f"{file.url} changed while it was being read. Leave it alone, and run this again.")
        arrived.append(replace(file, path=path, download=folder))
    return arrived


def _seen_from_here(file: InputFile) -> InputFile | None:
    """None if this worker cannot read the file, or has another file of that name."""
    with suppress(TimbercubeError):
        if (fetched := fetch(file.url, ())[0]).sha256 == file.sha256:
            return replace(fetched, name=file.name)
    return None


def _receive(url: str, topic: str, path: Path) -> None:
    worker, name = get_worker(), uuid4().hex
    client = Client(worker.scheduler.address, security=worker.security, set_as_default=False)
    with closing(client), closing(Queue(name, client, maxsize=2)) as queue, path.open("wb") as file:
        client.log_event(topic, [url, name])
        while piece := queue.get(timeout=_WAIT_SECONDS):
            file.write(piece)
