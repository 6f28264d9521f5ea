"""Build a job's Dask graph, and run it on this machine's threads."""

import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, List, Task, TaskRef
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from timbercube.scratch import scratch_errors

T = TypeVar("T")


def progress(items: Iterable[T] | None, label: str, total: int | None = None) -> Any:
    """A progress bar that shows only on a terminal, and only once the work proves long."""
    return tqdm(items, desc=label, total=total, disable=None, delay=1, leave=False)


def cores() -> int:
    """The cores that this process may use: Dask's `num_workers` setting, or all within a container's limits."""
    return dask.config.get("num_workers", None) or CPU_COUNT


@dataclass(frozen=True, eq=False)
class Step:
    """A node of a Dask graph, with the steps that it needs. `dask.delayed` would cost a small run half a second."""

    node: Any
    needs: tuple["Step", ...] = ()


def graph_of(steps: Iterable[Step]) -> dict[str, Any]:
    """The Dask graph of some steps and all that they need."""
    graph, waiting = {}, list(steps)
    while waiting:
        if (step := waiting.pop()).node.key not in graph:
            graph[step.node.key] = step.node
            waiting += step.needs
    return graph


class Workers:
    """Builds a graph's tasks and runs them on this machine's threads. `cluster.ClusterWorkers` runs them elsewhere."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def task(self, name: str, call: Callable[..., Any], *needs: Step | list[Step] | dict[Any, Step]) -> Step:
        """A task that calls `call` with the results of the steps in `needs`. The dashboard shows its `name`."""
        steps: list[Step] = []

        def result_of(need: Step | list[Step] | dict[Any, Step]) -> Any:
            if isinstance(need, dict):
                return Task(None, partial(_as_dict, list(need)), result_of(list(need.values())))
            if isinstance(need, list):
                return List(*map(result_of, need))
            steps.append(need)
            return TaskRef(need.node.key)

        return Step(Task(_key(name), self._wrapped(call), *map(result_of, needs)), tuple(steps))

    def shared(self, name: str, value: Any) -> Step:
        """A value that many tasks need. It reaches each worker once."""
        return Step(DataNode(_key(name), value))

    def portable(self, source: Any) -> Callable[[], Any]:
        """A function that gives a task an input: a list of files on its own disk, or a table that was in memory."""
        return partial(_same, source)

    def results(self, label: str, steps: Sequence[Step]) -> list[Any]:
        """Run the steps and all that they need, and return their results."""
        graph, keys = graph_of(steps), [step.node.key for step in steps]
        with progress(None, label, len(graph)) as bar, ThreadPoolExecutor(self._threads) as pool, ONE_BLAS_THREAD:
            after_each_task = (None, None, None, lambda *_: bar.update(), None)
            with scratch_errors():
                return list(dask.threaded.get(graph, keys, pool=pool, callbacks=[after_each_task]))

    def keep(self, label: str, steps: Sequence[Step]) -> list[Step]:
        """Run the steps, and leave their results with the workers for later tasks to use."""
        return [self.shared("kept", result) for result in self.results(label, steps)]

    def _wrapped(self, call: Callable[..., Any]) -> Callable[..., Any]:
        return call


class _OneBlasThread:
    """Holds BLAS to one thread while any of our tasks runs in this process, and then restores what it had.

    Tasks are the parallelism, so BLAS threads inside them would only fight over the same cores.
    """

    def __init__(self) -> None:
        self._lock, self._tasks = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._tasks:
                self._limit = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._tasks += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneBlasThread()


@lru_cache(1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small task does, so look again only after an import."""
    return ThreadpoolController()


def on_one_core(call: Callable[..., T], *arguments: Any) -> T:
    with ONE_BLAS_THREAD, scratch_errors():
        return call(*arguments)


def _same(value: T) -> T:
    return value


def _as_dict(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _key(name: str) -> str:
    return f"{name}-{uuid4().hex}"
