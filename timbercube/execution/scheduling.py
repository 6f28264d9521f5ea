"""Choose where a job's tasks run: on this machine's threads, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from timbercube.execution.workers import Workers, cores
from timbercube.locations import Location, public_url

T = TypeVar("T")


@contextmanager
def workers_at(scheduler: str | None, places: Sequence[Location] = (), out: str = "") -> Iterator[Workers]:
    """The workers of the Dask cluster at this address, or this machine's threads.

    `places` are the files and folders that the tasks use. A worker that cannot see one refuses to work. `out`
    is where they will write, which need not exist yet.
    """
    urls = [public_url(place) for place in places]
    if scheduler:
        from timbercube.execution.cluster import cluster_workers

        with cluster_workers(scheduler, urls) as workers:
            yield workers
    else:
        # A task that waits for a bucket leaves its core to another.
        yield Workers(cores() * (2 if any("://" in url for url in [*urls, out]) else 1))


def run_tasks(
    tasks: Iterable[Callable[[], T]],
    scheduler: str | None,
    label: str,
    places: Sequence[Location] = (),
) -> list[T]:
    """Call tasks that do not depend on each other, and return the results in order. Tasks must pickle."""
    with workers_at(scheduler, places) as workers:
        name = label.lower().replace(" ", "-")
        return workers.results(label, [workers.task(name, call) for call in tasks])
