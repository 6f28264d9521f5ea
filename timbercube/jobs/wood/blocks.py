"""Work through photographs in fixed blocks. Each block is one task, and writes one part of the run."""

import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

from timbercube.errors import InputError, StoreError
from timbercube.inference.wood.engine import one_thread_each
from timbercube.inference.wood.views import MAX_RESCALE, Framing, centre_square
from timbercube.inputs.images import Photo, open_photo
from timbercube.runs.folder import RunFolder
from timbercube.runs.scheduling import run_tasks
from timbercube.storage import read_bytes, write_bytes

BLOCK = 32
READERS = 4  # for each block, to hide a bucket's latency

Arrays = dict[str, np.ndarray]
# Given a block's readable squares and the block's number, the arrays to keep, with a row for each square.
Work = Callable[[list[Image.Image], int], Arrays]


@dataclass(frozen=True)
class Reading:
    square: Image.Image | None
    sha256: str = ""
    fault: str = ""


def read_square(photo: Photo, framing: Framing, side: int | None = None) -> Reading:
    """The middle of a photograph at the model's field of view, or why it cannot be read."""
    excess = framing.excess(photo.field_mm)
    if not 1 / MAX_RESCALE <= excess <= MAX_RESCALE:
        fault = f"It shows {photo.field_mm:g} mm, too far from the model's {framing.field_mm:g} mm. Check field_mm."
        return Reading(None, fault=fault)
    try:
        picture, sha256 = open_photo(photo, round((side or framing.side) * excess))
    except InputError as error:
        return Reading(None, fault=str(error))
    return Reading(centre_square(picture, excess), sha256)


def read_squares(photos: Sequence[Photo], framing: Framing, side: int | None = None) -> Iterator[Reading]:
    with ThreadPoolExecutor(READERS) as readers:
        for start in range(0, len(photos), BLOCK):
            yield from readers.map(partial(read_square, framing=framing, side=side), photos[start : start + BLOCK])


@dataclass(frozen=True)
class Parts:
    urls: list[str]

    def each(self, *names: str) -> Iterator[Arrays]:
        """Those of these arrays that each part has. Only `sha256` and `fault` have rows for unreadable images."""
        for url in self.urls:
            try:
                with np.load(io.BytesIO(read_bytes(url))) as part:
                    yield {name: part[name] for name in names if name in part}
            except (zipfile.BadZipFile, ValueError, EOFError):
                raise StoreError(f"{url} is damaged. Delete it and run the command again.") from None

    def joined(self, *names: str) -> Arrays:
        pieces: dict[str, list[np.ndarray]] = {}
        for part in self.each(*names):
            for name, array in part.items():
                pieces.setdefault(name, []).append(array.astype(object) if name == "fault" else array)
        return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


@dataclass(frozen=True)
class Blocks:
    """A started run's photographs. `done` names the parts that an earlier try finished."""

    run: RunFolder
    done: set[str]
    photos: Sequence[Photo]
    framing: Framing

    def apply(self, work: Work, name: str, scheduler: str | None = None, needs: Sequence[str] = ()) -> Parts:
        """`needs` is whatever else the work reads, and a worker must be able to see."""
        names = [f"{name}-{number:07}.npz" for number in range(-(-len(self.photos) // BLOCK))]
        left = [number for number, part in enumerate(names) if part not in self.done]
        tasks = (
            partial(_block, self.photos[n * BLOCK : (n + 1) * BLOCK], self.framing, work, n, self.run.part(names[n]))
            for n in left
        )
        first = islice((photo.url for photo in self.photos if not photo.fault), 1)
        with one_thread_each():
            run_tasks(tasks, scheduler, f"Blocks of {BLOCK} images", len(left), [self.run.url, *needs, *first])
        return Parts([self.run.part(part) for part in names])


def _block(photos: Sequence[Photo], framing: Framing, work: Work, number: int, url: str) -> None:
    readings = list(read_squares(photos, framing))
    squares = [reading.square for reading in readings if reading.square]
    with one_thread_each():
        arrays = work(squares, number) if squares else {}
    arrays["sha256"] = np.array([reading.sha256 for reading in readings], "S64")
    arrays["fault"] = np.array([reading.fault for reading in readings])
    file = io.BytesIO()
    np.savez(file, **arrays)  # type: ignore[arg-type]
    write_bytes(url, file.getbuffer())
