"""Work through photographs in fixed blocks. Each block is one task, and writes one part of the run."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from PIL import Image

from timbercube.errors import InputError, StoreError
from timbercube.execution.scheduling import run_tasks
from timbercube.execution.torch_threads import one_torch_thread
from timbercube.execution.workers import cores, progress
from timbercube.inference.wood.views import MAX_RESCALE, Framing, centre_square
from timbercube.inputs.images.photos import Photo, open_photo
from timbercube.runs.folder import RunFolder
from timbercube.storage import read_bytes, write_bytes

BLOCK = 32
READERS = 4  # for each block, to hide a bucket's latency
# Threads take turns at Python's own work, so many cores need processes. Each spends some seconds importing torch.
MIN_PROCESSES = 4
MIN_BLOCKS_A_PROCESS = 8
# The fields of a photo that reading it fills in. A part has a row of each for every photo, readable or not.
_READ = ("fault", "sha256", "camera", "pixels")

Arrays = dict[str, np.ndarray]
# Given a block's readable photos, their squares and the block's number, the arrays to keep.
Work = Callable[[list[Photo], list[Image.Image], int], Arrays]
Reading = tuple[Photo, Image.Image | None]


def read_square(photo: Photo, framing: Framing, side: int | None = None) -> Reading:
    """The photo with what its file told, and its middle at the model's field of view; or its fault, and None."""
    excess = framing.excess(photo.field_mm)
    if not 1 / MAX_RESCALE <= excess <= MAX_RESCALE:
        fault = f"It shows {photo.field_mm:g} mm, too far from the model's {framing.field_mm:g} mm. Check field_mm."
        return photo._replace(fault=photo.fault or fault), None
    try:
        picture, opened = open_photo(photo, round((side or framing.side) * excess))
    except InputError as error:
        return photo._replace(fault=str(error)), None
    return opened, centre_square(picture, excess)


def read_squares(photos: Sequence[Photo], framing: Framing, side: int | None = None) -> Iterator[Reading]:
    with ThreadPoolExecutor(READERS) as readers:
        for start in range(0, len(photos), BLOCK):
            yield from readers.map(partial(read_square, framing=framing, side=side), photos[start : start + BLOCK])


@dataclass(frozen=True)
class Parts:
    urls: list[str]

    def each(self, *names: str) -> Iterator[Arrays]:
        """Those of these arrays that each part has."""
        for url in self.urls:
            try:
                with np.load(io.BytesIO(read_bytes(url))) as part:
                    yield {name: part[name] for name in names if name in part}
            except (zipfile.BadZipFile, ValueError, EOFError):
                raise StoreError(f"{url} is damaged. Delete it and run the command again.") from None

    def joined(self, *names: str) -> Arrays:
        """These arrays of all parts, end to end. There are none if no photo was readable."""
        parts = [part for part in self.each(*names) if part]
        return {name: np.concatenate([part.pop(name) for part in parts]) for name in (names if parts else ())}

    def photos(self, listed: Sequence[Photo]) -> list[Photo]:
        """The photos that were listed, as they were read."""
        rows = (row for part in self.each(*_READ) for row in zip(*(part[name].tolist() for name in _READ), strict=True))
        return [photo._replace(**dict(zip(_READ, row, strict=True))) for photo, row in zip(listed, rows, strict=True)]


@dataclass(frozen=True)
class Blocks:
    """A started run's photographs. `done` names the parts that an earlier try finished."""

    run: RunFolder
    done: set[str]
    photos: Sequence[Photo]
    framing: Framing

    def apply(self, work: Work, name: str, scheduler: str | None = None, needs: Sequence[str] = ()) -> Parts:
        """`needs` is whatever else the work reads. Only work that reads its model so can go to other processes."""
        names = [f"{name}-{number:07}.npz" for number in range(math.ceil(len(self.photos) / BLOCK))]
        left = [number for number, part in enumerate(names) if part not in self.done]
        tasks = (
            partial(_block, self.photos[n * BLOCK : (n + 1) * BLOCK], self.framing, work, n, self.run, names[n])
            for n in left
        )
        first = islice((photo.url for photo in self.photos if not photo.fault), 1)
        label, places = f"Blocks of {BLOCK} images", [self.run.url, *needs, *first]
        if needs and not scheduler and (processes := worthwhile_processes(len(left), places)):
            # Unlike the standard library's processes, joblib's do not run the caller's script again.
            from joblib import Parallel, delayed

            pool = Parallel(processes, return_as="generator_unordered", batch_size=1)
            list(progress(pool(delayed(task)() for task in tasks), label, len(left)))
        else:
            with one_torch_thread():
                run_tasks(tasks, scheduler, label, places=places)
        return Parts([self.run.part(part) for part in names])


def worthwhile_processes(blocks: int, places: Sequence[str]) -> int:
    """How many processes to start, or 0 to use threads. Processes share neither a GPU nor a store in memory."""
    count = min(cores(), blocks // MIN_BLOCKS_A_PROCESS)
    in_memory = any(place.startswith("memory://") for place in places)
    return 0 if count < MIN_PROCESSES or in_memory or torch.cuda.is_available() else count


def _block(photos: Sequence[Photo], framing: Framing, work: Work, number: int, run: RunFolder, name: str) -> None:
    run.check()
    read, squares = zip(*read_squares(photos, framing), strict=True)
    readable = [photo for photo in read if not photo.fault]
    with one_torch_thread():
        arrays = work(readable, [square for square in squares if square], number) if readable else {}
    arrays |= {field: np.array([getattr(photo, field) for photo in read]) for field in _READ}
    file = io.BytesIO()
    np.savez(file, **arrays)  # type: ignore[arg-type]
    write_bytes(run.part(name), file.getbuffer())
