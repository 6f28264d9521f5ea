"""The waiting line for jobs, in which organisations take turns."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

import anyio
from fastapi import HTTPException

T = TypeVar("T")
MAX_WAITING = 32
# With two, one long job keeps nobody waiting. More would leave no processor for pages and tiles.
_JOBS_AT_ONCE = 2


class Turns:
    """Each organisation has a line of its own, and only the first job of each waits for a free place."""

    def __init__(self) -> None:
        self._places = anyio.CapacityLimiter(_JOBS_AT_ONCE)
        self._lines: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def take(self, organisation: str, work: Callable[[], T]) -> T:
        line = self._lines[organisation]
        if line.statistics().tasks_waiting >= MAX_WAITING:
            detail = f"{MAX_WAITING} of your organisation's batches are waiting. Try again shortly."
            raise HTTPException(429, detail, {"Retry-After": "5"})
        async with line:
            return await anyio.to_thread.run_sync(work, limiter=self._places)
