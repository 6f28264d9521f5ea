"""Run a job's independent tasks through Dask: on this machine's threads, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from timbercube.locations import Location, public_url

T = TypeVar("T")
Numbered = Iterator[tuple[int, Callable[[], Any]]]
_TASKS_A_GRAPH = 256


def progress(items: Iterable[T] | None, label: str, total: int | None = None) -> Any:
    """A progress bar that shows only on a terminal, and only once the work proves long."""
    return tqdm(items, desc=label, total=total, disable=None, delay=1, leave=False)


def run_tasks(
    tasks: Iterable[Callable[[], T]],
    scheduler: str | None,
    label: str,
    total: int | None = None,
    places: Sequence[Location] = (),
) -> list[T]:
    """Call each task, and return the results in order. Tasks must pickle; keep their results small.

    `tasks` is drawn a few at a time, so a generator of large tasks runs in bounded memory. `places` are the files and
    folders that the tasks use: a worker that cannot see one refuses to work.
    """
    urls, results = [public_url(place) for place in places], dict[int, T]()
    with progress(None, label, total) as bar:

        def keep(index: int, result: T) -> None:
            results[index] = result
            bar.update()

        if scheduler:
            _on_cluster(enumerate(tasks), keep, scheduler, label, urls)
        else:
            # A task that waits for a bucket leaves its core to another.
            threads = cores() * (2 if any("://" in url for url in urls) else 1)
            _on_threads(enumerate(tasks), keep, threads, total + 1 if total else _TASKS_A_GRAPH)
    return [results[index] for index in range(len(results))]


def cores() -> int:
    """The cores that this process may use, within a container's limits."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def _on_threads(tasks: Numbered, keep: Callable[[int, Any], None], threads: int, graph_size: int) -> None:
    from dask.threaded import get

    drawing = Lock()

    def run_next() -> bool:
        """Each node of the graph draws its task when it starts, so only running tasks take memory."""
        with drawing:
            drawn = next(tasks, None)
        if drawn:
            keep(drawn[0], drawn[1]())
        return drawn is not None

    graph = {f"task-{index}": (run_next,) for index in range(graph_size)}
    # Tasks are the parallelism; BLAS threads inside them would only fight over the same cores.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        while all(get(graph, list(graph), pool=pool)):
            pass


def _on_cluster(tasks: Numbered, keep: Callable[[int, Any], None], address: str, label: str, urls: list[str]) -> None:
    from timbercube.runs.cluster import cluster

    running: dict[Future[Any], int] = {}
    with cluster(address, label, urls) as pool:
        while True:
            room = max(0, 2 * max(1, pool.threads()) + 1 - len(running))
            running |= {pool.submit(task): index for index, task in islice(tasks, room)}
            if not running:
                return
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                keep(running.pop(future), future.result())
