"""Tasks on a Dask cluster. Dask places and retries them; this checks that each worker is fit to run them."""

import asyncio
import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.utils import silence_logging_cmgr
from threadpoolctl import threadpool_limits

from timbercube import __version__
from timbercube.errors import ClusterError, InputError, TimbercubeError
from timbercube.locations import without_secrets
from timbercube.storage import filesystem, store_errors

RETRIES = 3
CONNECT_SECONDS = 10
_AGAIN = "run the same command again"


@dataclass(frozen=True)
class Pool:
    """`threads` is how many tasks run at once just now, and raises if they never will."""

    submit: Callable[[Callable[[], Any]], Future[Any]]
    threads: Callable[[], int]


@contextmanager
def cluster(address: str, label: str, places: Sequence[str]) -> Iterator[Pool]:
    shown = without_secrets(address)
    try:
        client = Client(shown, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {shown}. Check --scheduler, and that it runs.") from None
    last_staffed, loop = time.monotonic(), client.sync(_running_loop)
    lost = ClusterError(f"The Dask scheduler at {shown} was lost, or cancelled the work. Check it, and {_AGAIN}.")

    def submit(task: Callable[[], Any]) -> Future[Any]:
        parcel = pickle.dumps(_Parcel(__version__, places, cloudpickle.dumps(task)))
        submitted = client.submit(pickle.loads, parcel, key=f"{label.lower()}-{uuid4().hex}", retries=RETRIES)
        # A future of Dask's executor never ends if its task is cancelled, and a blocking wait can outlast the client.
        return asyncio.run_coroutine_threadsafe(_outcome(submitted, lost), loop)

    def threads() -> int:
        nonlocal last_staffed
        try:
            count = sum(client.nthreads().values())
        except (OSError, AttributeError):
            raise lost from None
        # A nanny restarts its worker, and an adaptive cluster starts some once it sees tasks.
        if count:
            last_staffed = time.monotonic()
        elif time.monotonic() - last_staffed > float(os.environ.get("TIMBERCUBE_WORKER_WAIT_SECONDS", 30)):
            raise ClusterError(f"The Dask scheduler at {shown} has no workers. Start some, and {_AGAIN}.")
        return count

    # Blocks carry their rows, so Dask's advice against large tasks does not apply.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            yield Pool(submit, threads)
        except KilledWorker:
            raise ClusterError(f"Workers keep dying on one task. Give them more memory, and {_AGAIN}.") from None
        except (CancelledError, ClosedClientError):
            raise lost from None
        except ModuleNotFoundError as error:
            remedy = f"Install Timbercube {__version__} on every worker."
            raise ClusterError(f"A worker of {shown} cannot import {error.name}. {remedy}") from None
        finally:
            # Closing drops the waiting tasks, and would log a traceback if the scheduler is gone.
            with silence_logging_cmgr(logging.CRITICAL):
                client.close()


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


async def _outcome(submitted: Any, lost: ClusterError) -> Any:
    try:
        return await submitted
    except OSError:
        if submitted.status == "error":
            raise
        raise lost from None


@dataclass(frozen=True)
class _Parcel:
    """Unpickling it runs its task. The scheduler sees only bytes, so it needs neither Timbercube nor the store."""

    version: str
    places: Sequence[str]
    task: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return on_worker, (self.version, self.places, self.task)


def on_worker(version: str, places: Sequence[str], task: bytes) -> Any:
    """Clients of every version call this by name, so its name and its first parameter never change."""
    if version != __version__:
        raise ClusterError(f"A worker has Timbercube {__version__}, but this is {version}. Install the same on all.")
    for place in places:
        fs, path = filesystem(place)
        with store_errors(place):
            if not fs.async_impl and not fs.exists(path):
                raise ClusterError.unseen(place)
    try:
        call = pickle.loads(task)
    except ClusterError:
        raise
    except TimbercubeError as error:
        raise ClusterError(f"On a worker: {error} {ClusterError.SHARING}") from None
    threadpool_limits(1, "blas")
    return call()
