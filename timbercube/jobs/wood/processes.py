"""Give a large job a process for each core. Threads take turns at Python's own work, so a few of them are the limit."""

from collections.abc import Callable, Iterable

from timbercube.execution.workers import cores, progress
from timbercube.inference.wood.device import best_device

MIN_CORES = 4
# A process spends some seconds importing torch, so it needs this many blocks to pay for itself.
MIN_BLOCKS_A_PROCESS = 8


def worthwhile_processes(blocks: int, places: Iterable[str]) -> int:
    """How many processes to start, or 0 to use threads. A GPU has one owner, and a store in memory one process."""
    count = min(cores(), blocks // MIN_BLOCKS_A_PROCESS)
    shared = best_device().type == "cpu" and not any(place.startswith("memory://") for place in places)
    return count if shared and count >= MIN_CORES else 0


def run_in_processes(tasks: Iterable[Callable[[], None]], processes: int, label: str, total: int) -> None:
    # Unlike the standard library's processes, joblib's do not run the caller's script again.
    from joblib import Parallel, delayed

    finished = Parallel(processes, return_as="generator_unordered", batch_size=1)(delayed(task)() for task in tasks)
    for _ in progress(finished, label, total):
        pass
