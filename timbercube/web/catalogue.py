"""All that a server offers: its cube, its store and register, and the runs and layers that it has open."""

import logging
from collections.abc import Callable, Hashable
from threading import Condition, Lock, Semaphore
from typing import Any

from cachetools import LRUCache, cached
from dask.system import CPU_COUNT

from timbercube.atlas import Atlas
from timbercube.errors import NotFoundError
from timbercube.locations import Location
from timbercube.runs.folder import read_record
from timbercube.runs.parts import DamagedError
from timbercube.runs.result import Run
from timbercube.tiles.layers import Layer, cube_layers
from timbercube.tiles.sample_layers import group_layer, sample_layers
from timbercube.web.register.database import Database, database_url
from timbercube.web.register.reading import Register
from timbercube.web.register.schema import BatchRow
from timbercube.web.register.writing import writing
from timbercube.web.review import Review
from timbercube.web.store import BatchStore, DamagedBatchError

CACHE_BYTES = 256 * 2**20
MOST_CACHED = 256
# An open batch holds no rows in memory, but one in a bucket keeps the tables that it has read on the local disk.
MOST_OPEN_BATCHES = 512
_log = logging.getLogger(__name__)


class Catalogue:
    """`forest_maps` are the `forest` and `loss` of every screening."""

    def __init__(
        self, cube: Location, store: Location, database: str | None, share_layers: bool, forest_maps: dict[str, Any]
    ) -> None:
        self.atlas = Atlas.open(cube)
        self.layers = cube_layers(self.atlas)
        self.share_layers, self.forest_maps = share_layers, forest_maps
        self.store = BatchStore(store)
        self.database = Database(database_url(database, self.store.url))
        self.given: dict[str, Review] = {}
        self._opened = cached(LRUCache(MOST_OPEN_BATCHES), lambda batch: (batch.name, batch.run_key), Lock())(
            self._open
        )
        self.cache: LRUCache[Hashable, list[Layer]] = LRUCache(CACHE_BYTES, _charge)
        self._cores = Semaphore(max(CPU_COUNT, 2))
        # A view's tiles arrive together; with a condition, one computes the layer and the others wait for it.
        self._once = cached(self.cache, lambda key, _: key, condition=Condition())(self._compute)

    def register(self, organisation: str) -> Register:
        return Register(self.database, organisation, self.atlas.cube.simulated)

    def review(self, batch: BatchRow) -> Review:
        """Open a batch, and check its tables. The register notes when it is damaged, and when it is whole again."""
        try:
            review = self._opened(batch)
            for table in review.run.record.parts:
                review.run.stored.paths(table)
        except (NotFoundError, DamagedError):
            review = None
        remedy = "Ask the operator to restore it, or withdraw it and upload its files again."
        damage = "" if review else f"The batch “{batch.summary['title']}” ({batch.name}) is damaged. {remedy}"
        if damage != batch.damaged:
            _log.error("%s is %s.", self._url(batch), "damaged" if damage else "whole again")
            with writing(self.database, batch.organisation, "") as writer:
                writer.note_damage(batch, damage)
        if not review:
            raise DamagedBatchError(damage)
        return review

    def cube_layer(self, name: str) -> Layer:
        if name not in self.layers:
            raise NotFoundError(f"There is no layer {name}. /layers lists them.")
        return self._once(name, lambda: [self.layers[name].compute()])[0]

    def sample_layers(self, review: Review, row: int) -> list[Layer]:
        """A row's posterior and region."""
        review.require_maps()
        return self._once((review.run.url, row), lambda: sample_layers(review.run, row, review.sample_id(row)))

    def group_layer(self, review: Review, column: str, name: str, kind: str) -> Layer:
        review.require_maps()
        key = review.run.url, column, name, kind
        return self._once(key, lambda: [group_layer(review.run, column, name, kind)])[0]

    def _url(self, batch: BatchRow) -> str:
        stored = f"{self.store.folder(batch.organisation, batch.name)}/{batch.run_folder}"
        return batch.run_folder if batch.kind == "given" else stored

    def _open(self, batch: BatchRow) -> Review:
        record = read_record(url := self._url(batch))
        if batch.run_key not in ("", record.key):
            raise NotFoundError(f"{url} now holds another run.")
        # A batch from before the cube was replaced looks for its own cube where that was.
        cube = self.atlas.cube if record.inputs["cube"]["id"] == self.atlas.cube.id else None
        return Review(Run(url, cube, record), batch)

    def _compute(self, _key: Hashable, compute: Callable[[], list[Layer]]) -> list[Layer]:
        # More at once would be no faster, and on a fine cube each takes tens of megabytes.
        with self._cores:
            return compute()


def _charge(layers: list[Layer]) -> int:
    return max(sum(layer.values.nbytes for layer in layers), CACHE_BYTES // MOST_CACHED)
