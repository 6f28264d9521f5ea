"""One writer at a time for a folder, on a disk or in any bucket.

A writer puts a lease file in the folder, and goes on only if it then sees no other. The file's name tells its process,
so on the same machine a killed writer's lease is known to be void at once. From another machine, a lease is void if it
is not renewed while it is watched. No clocks are compared.
"""

import hashlib
import os
import random
import socket
import threading
import time
from contextlib import suppress
from uuid import uuid4

import psutil

from timbercube import storage
from timbercube.errors import BusyError, StoreError

RENEW_SECONDS = 3.0
# Long enough for a busy machine to miss several renewals, and short enough to wait for.
WATCH_SECONDS = 20.0

# The leases that this process holds, and the thread that took each.
_held: dict[str, threading.Thread] = {}


class Lease:
    """The sole right to write to a folder, until `release`. Raises BusyError if a running command has it."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._name = f"{storage.LEASE}{_machine()}-{os.getpid()}-{_started(os.getpid())}-{uuid4().hex}.json"
        self._released, self._lock = threading.Event(), threading.Lock()
        _held[self._name] = threading.current_thread()
        try:
            self._take()
        except BaseException:
            self.release()
            raise
        threading.Thread(target=self._keep, name="timbercube-lease", daemon=True).start()

    def confirm(self) -> None:
        """Raise if the lease was lost, as when a laptop slept and another machine took over. Usually asks nothing."""
        if time.time() - self._renewed > WATCH_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        self._released.set()
        # A file that cannot be removed now is void anyway.
        with self._lock, suppress(StoreError):
            if _held.pop(self._name, None):
                storage.remove(self._url, [self._name])

    def _take(self) -> None:
        while True:
            for rival in self._rivals():
                if _is_live(self._url, rival):
                    raise BusyError(f"Another command is writing to {self._url}. Wait for it, or choose another --out.")
                storage.remove(self._url, [rival])
            self._write()
            if not self._rivals():
                return
            # Two came at once. Both step back, and the first to return finds the way free.
            storage.remove(self._url, [self._name])
            time.sleep(random.uniform(0.01, 0.2))

    def _rivals(self) -> set[str]:
        return {name for name in storage.names_in(self._url) if name.startswith(storage.LEASE)} - {self._name}

    def _write(self) -> None:
        now = time.time()
        fs, root = storage.filesystem(self._url)
        with storage.store_errors(self._url):
            if not fs.async_impl:
                fs.makedirs(root, exist_ok=True)
            fs.pipe_file(f"{root}/{self._name}", str(now).encode())
        self._renewed = now

    def _renew(self) -> None:
        with self._lock:
            if self._released.is_set() or storage.read_if_there(f"{self._url}/{self._name}") is None:
                raise StoreError(f"{self._url} was emptied or taken over while this ran. Check it, and run this again.")
            self._write()

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            # The writer hears of any trouble from `confirm`.
            with suppress(StoreError, RuntimeError):
                self._renew()


def _is_live(url: str, name: str) -> bool:
    machine, process, started, *_ = [*name.removeprefix(storage.LEASE).split("-"), "", ""]
    if machine == _machine() and process.isdigit():
        if int(process) == os.getpid():
            # A thread that asks again has given up its earlier try.
            holder = _held.get(name)
            return holder is not None and holder.is_alive() and holder is not threading.current_thread()
        if (running := _started(int(process))) in ("", started):
            return bool(running)
    first, deadline = storage.read_if_there(f"{url}/{name}"), time.monotonic() + WATCH_SECONDS
    while first is not None and time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 10)
        if (latest := storage.read_if_there(f"{url}/{name}")) != first:
            return latest is not None
    return False


def _machine() -> str:
    """The same for processes that can see each other. Containers may share a host name, but not their process ids."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:12]


def _started(process: int) -> str:
    """When a process began, which tells it from a later one with the same id; "" if it has ended."""
    try:
        found = psutil.Process(process)
        return "" if found.status() == psutil.STATUS_ZOMBIE else f"{found.create_time():.0f}"
    except psutil.NoSuchProcess:
        return ""
    except psutil.AccessDenied:
        return "unknown"
