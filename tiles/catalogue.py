"""All that a server offers: one cube, its runs, the latest uploads, and a bounded cache of their layers."""

from collections.abc import Callable, Hashable, Sequence
from threading import Condition, Lock, Semaphore

from cachetools import LRUCache, cached
from dask.system import CPU_COUNT

from timbercube.errors import InputError, NotFoundError
from timbercube.locations import Location
from timbercube.runs.atlas import Atlas
from timbercube.runs.result import Run
from timbercube.tiles.layers import Layer, cube_layers
from timbercube.tiles.review import Review
from timbercube.tiles.sample_layers import sample_layers, summed_layer

CACHE_BYTES = 256 * 2**20
MOST_CACHED = 256
MOST_UPLOADS = 8


class Catalogue:
    def __init__(self, cube: Location, runs: Sequence[Location]) -> None:
        self.atlas = Atlas.open(cube)
        self.layers = cube_layers(self.atlas)
        self._runs: dict[str, Review] = {}
        for location in runs:
            run = Run(location, self.atlas.cube)
            if (other := self._runs.get(run.name)) and other.run.url != run.url:
                raise InputError(f"{other.run.url} and {run.url} are both called {run.name}. Rename one folder.")
            self._runs[run.name] = Review(run)
        self._uploads: LRUCache[str, Review] = LRUCache(MOST_UPLOADS)
        self._lock = Lock()
        self.cache: LRUCache[Hashable, list[Layer]] = LRUCache(CACHE_BYTES, _charge)
        self._cores = Semaphore(max(CPU_COUNT, 2))
        # A view's tiles arrive together; with a condition, one computes the layer and the others wait for it.
        self._once = cached(self.cache, lambda key, _: key, condition=Condition())(self._compute)

    def runs(self) -> list[Review]:
        with self._lock:
            return [*self._runs.values(), *self._uploads.values()]

    def run(self, name: str) -> Review:
        with self._lock:
            if found := self._runs.get(name) or self._uploads.get(name):
                return found
        raise NotFoundError(f"There is no run {name}. /runs lists them; only {MOST_UPLOADS} uploads are kept.")

    def keep(self, upload: Review) -> None:
        with self._lock:
            self._uploads[upload.name] = upload

    def forget_uploads(self) -> None:
        """Their temporary folders go with them."""
        with self._lock:
            self._uploads.clear()

    def cube_layer(self, name: str) -> Layer:
        if name not in self.layers:
            raise NotFoundError(f"There is no layer {name}. /layers lists them.")
        return self._once(name, lambda: [self.layers[name].compute()])[0]

    def sample_layers(self, review: Review, row: int) -> list[Layer]:
        """A row's posterior and region."""
        return self._once((review.name, row), lambda: sample_layers(review.run, row, review.sample_id(row)))

    def summed_layer(self, review: Review, column: str, name: str) -> Layer:
        key = (review.name, column, name)
        return self._once(key, lambda: [summed_layer(review.run, review.rows_of(column, name), name)])[0]

    def _compute(self, _key: Hashable, compute: Callable[[], list[Layer]]) -> list[Layer]:
        # More at once would be no faster, and on a fine cube each takes tens of megabytes.
        with self._cores:
            return compute()


def _charge(layers: list[Layer]) -> int:
    return max(sum(layer.values.nbytes for layer in layers), CACHE_BYTES // MOST_CACHED)
