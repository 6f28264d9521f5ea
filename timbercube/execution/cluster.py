"""Tasks on a Dask cluster. Dask places and retries them; this checks that each worker is fit to run them."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.utils import silence_logging_cmgr

from timbercube import __version__
from timbercube.errors import ClusterError, InputError
from timbercube.execution.courier import Courier
from timbercube.execution.workers import Step, Workers, graph_of, on_one_core, progress
from timbercube.locations import without_secrets
from timbercube.storage import filesystem, store_errors

RETRIES = 3
CONNECT_SECONDS = 10
_AGAIN = "run the same command again"


@contextmanager
def cluster_workers(address: str, places: Sequence[str]) -> Iterator["ClusterWorkers"]:
    """Connect to a scheduler, and turn the cluster's failures into messages."""
    shown = without_secrets(address)
    try:
        client = Client(shown, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {shown}. Check --scheduler, and that it runs.") from None
    workers = ClusterWorkers(client, shown, places)
    # Small files and tables in memory travel in the graph, so Dask's advice against large graphs does not apply.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}):
        try:
            yield workers
        except KilledWorker:
            raise ClusterError(f"Workers keep dying on one task. Give them more memory, and {_AGAIN}.") from None
        except (CancelledError, ClosedClientError):
            raise workers.lost from None
        except (ModuleNotFoundError, RuntimeError) as error:
            if not isinstance(error, ModuleNotFoundError) and "deserialization" not in str(error):
                raise
            remedy = f"Install Timbercube {__version__} on the scheduler and on every worker."
            raise ClusterError(f"The cluster at {shown} cannot import the tasks' code. {remedy}") from None
        finally:
            # Closing drops the waiting tasks, and would log a traceback if the scheduler is gone.
            with silence_logging_cmgr(logging.CRITICAL):
                client.close()


class ClusterWorkers(Workers):
    """The workers of a Dask cluster."""

    def __init__(self, client: Client, address: str, places: Sequence[str]) -> None:
        self._client, self._address, self._places = client, address, places
        self._courier, self._last_staffed = Courier(client), time.monotonic()
        self.lost = ClusterError(
            f"The Dask scheduler at {address} was lost, or cancelled the work. Check it, and {_AGAIN}."
        )

    def portable(self, source: Any) -> Callable[[], Any]:
        return self._courier.portable(source) if isinstance(source, list) else super().portable(source)

    def results(self, label: str, steps: Sequence[Step]) -> list[Any]:
        return self._wait(label, self._submit(steps))

    def keep(self, label: str, steps: Sequence[Step]) -> list[Step]:
        return [Step(future) for future in self._submit(steps)]

    def _submit(self, steps: Sequence[Step]) -> list[Future]:
        graph, keys = graph_of(steps), [step.node.key for step in steps]
        return list(self._client.get(graph, keys, retries=RETRIES, sync=False)) if steps else []

    def _wrapped(self, call: Callable[..., Any]) -> Callable[..., Any]:
        return partial(on_worker, __version__, self._places, call)

    def _wait(self, label: str, futures: list[Future]) -> list[Any]:
        # Dask's own waits never end if a task is cancelled, and can outlast the client.
        loop = self._client.sync(_running_loop)
        waiting = outcomes = [asyncio.run_coroutine_threadsafe(self._outcome(each), loop) for each in futures]
        with progress(None, label, len(futures)) as bar:
            while waiting:
                done, left = wait(waiting, timeout=1, return_when=FIRST_EXCEPTION)
                bar.update(len([each.result() for each in done]))
                if waiting := list(left):
                    self._check_staffed()
        return [each.result() for each in outcomes]

    async def _outcome(self, future: Future) -> Any:
        try:
            return await future
        except OSError:
            if future.status == "error":
                raise
            raise self.lost from None

    def _check_staffed(self) -> None:
        """A nanny restarts its worker, and an adaptive cluster starts some once it sees tasks, so allow some time."""
        try:
            staffed = bool(self._client.nthreads())
        except (OSError, AttributeError):
            raise self.lost from None
        if staffed:
            self._last_staffed = time.monotonic()
        elif time.monotonic() - self._last_staffed > float(os.environ.get("TIMBERCUBE_WORKER_WAIT_SECONDS", 30)):
            raise ClusterError(f"The Dask scheduler at {self._address} has no workers. Start some, and {_AGAIN}.")


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


def on_worker(version: str, places: Sequence[str], call: Callable[..., Any], *arguments: Any) -> Any:
    """Clients of every version call this by name, so its name and its first parameter never change."""
    if version != __version__:
        raise ClusterError(f"A worker has Timbercube {__version__}, but this is {version}. Install the same on all.")
    for place in places:
        fs, path = filesystem(place)
        with store_errors(place):
            if not fs.async_impl and not fs.exists(path):
                raise ClusterError.unseen(place)
    return on_one_core(call, *arguments)
