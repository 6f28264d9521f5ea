"""All that a server offers, and the part of it that one user may see."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Condition, Lock, Semaphore

from cachetools import LRUCache, cached
from dask.system import CPU_COUNT

from timbercube.atlas import Atlas
from timbercube.errors import InputError, NotFoundError
from timbercube.locations import Location
from timbercube.runs.folder import read_record
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run
from timbercube.tiles.layers import Layer, cube_layers
from timbercube.tiles.sample_layers import group_layer, sample_layers
from timbercube.web.review import Review, summarise
from timbercube.web.store import BatchStore, Choice, ReviewDecision, RunSummary, StoredBatch
from timbercube.web.users import HOST, User

CACHE_BYTES = 256 * 2**20
MOST_CACHED = 256
# An open batch holds no rows in memory, but one in a bucket keeps the tables that it has read on the local disk.
MOST_OPEN_BATCHES = 512


class Catalogue:
    """One cube, the runs given with --run, the store, and a bounded cache of layers."""

    def __init__(self, cube: Location, runs: Sequence[Location], store: Location) -> None:
        self.atlas = Atlas.open(cube)
        self.layers = cube_layers(self.atlas)
        self.store = BatchStore(store)
        self.given: dict[str, Review] = {}
        for location in runs:
            run = Run(location, self.atlas.cube)
            if (other := self.given.get(run.name)) and other.run.url != run.url:
                raise InputError(f"{other.run.url} and {run.url} are both called {run.name}. Rename one folder.")
            # This opens the run's cube, so that a run on another one is refused before the server starts.
            summary = summarise(run, run.name, run.name, datetime.fromisoformat(run.record.finished))
            self.given[run.name] = Review(run, summary)
        self.open_batch = cached(LRUCache(MOST_OPEN_BATCHES), lambda folder, _: folder, Lock())(self._open_batch)
        self.cache: LRUCache[Hashable, list[Layer]] = LRUCache(CACHE_BYTES, _charge)
        self._cores = Semaphore(max(CPU_COUNT, 2))
        # A view's tiles arrive together; with a condition, one computes the layer and the others wait for it.
        self._once = cached(self.cache, lambda key, _: key, condition=Condition())(self._compute)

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

    def _open_batch(self, folder: str, batch: StoredBatch) -> Review:
        record = read_record(url := f"{folder}/{batch.run_folder}")
        # A batch from before the cube was replaced looks for its own cube where that was.
        cube = self.atlas.cube if record.inputs["cube"]["id"] == self.atlas.cube.id else None
        return Review(Run(url, cube, record), batch.summary, folder)

    def _compute(self, _key: Hashable, compute: Callable[[], list[Layer]]) -> list[Layer]:
        # More at once would be no faster, and on a fine cube each takes tens of megabytes.
        with self._cores:
            return compute()


@dataclass(frozen=True)
class Workspace:
    """The runs and decisions of one user's organisation. Routes reach a run only through this."""

    catalogue: Catalogue
    user: User

    @property
    def store(self) -> BatchStore:
        return self.catalogue.store

    @property
    def given(self) -> dict[str, Review]:
        return self.catalogue.given if self.user.organisation == HOST else {}

    def runs(self) -> list[RunSummary]:
        """Those given with --run, and then the batches, newest first."""
        batches = self.store.batches(self.user.organisation)
        return [review.summary for review in self.given.values()] + [batch.summary for batch in batches]

    def review(self, name: str) -> Review:
        if name in self.given:
            return self.given[name]
        if batch := self.store.batch(self.user.organisation, name):
            return self.catalogue.open_batch(self.store.folder(self.user.organisation, name), batch)
        # Another organisation's batch gets the same answer as one that never was.
        raise NotFoundError(f"There is no run {name} that you may see. It may have been deleted; /runs lists yours.")

    def history(self) -> list[str]:
        """The folders of the organisation's screenings, oldest first. Simulated and real ones never mix."""
        organisation, simulated = self.user.organisation, self.catalogue.atlas.cube.simulated
        return [
            f"{self.store.folder(organisation, batch.summary.name)}/{batch.run_folder}"
            for batch in reversed(self.store.batches(organisation))
            if batch.summary.job == "screen" and batch.summary.simulated == simulated
        ]

    def delete(self, review: Review) -> None:
        if not review.summary.stored:
            raise InputError(f"{review.name} was given with --run, so it is not in the store. Ask the operator.")
        self.store.delete(self.user.organisation, review.name)

    def decisions(self, review: Review) -> list[ReviewDecision]:
        return self.store.decisions(self.user.organisation, review.name)

    def decisions_on(self, review: Review, shipment: TableRow) -> list[ReviewDecision]:
        """Oldest first, with those made on a shipment of this id before the run was redone."""
        key, rank = review.run.record.key, shipment["rank"] + 1
        named = (each for each in self.decisions(review) if each.shipment_id == shipment["shipment_id"])
        return [each for each in named if each.run_key != key or each.rank == rank]

    def standing_decisions(self, review: Review) -> dict[int, Choice]:
        """Each decided shipment's latest decision, by its rank. One made on other results does not stand."""
        return {each.rank: each.decision for each in self.decisions(review) if each.run_key == review.run.record.key}

    def decide(self, review: Review, shipment: TableRow, choice: Choice, note: str) -> ReviewDecision:
        decision = ReviewDecision(
            decision=choice,
            note=note,
            user=self.user.name,
            time=datetime.now(UTC),
            shipment_id=shipment["shipment_id"],
            verdict=shipment["verdict"],
            run_key=review.run.record.key,
            rank=shipment["rank"] + 1,
        )
        self.store.decide(self.user.organisation, review.name, decision)
        return decision


def _charge(layers: list[Layer]) -> int:
    return max(sum(layer.values.nbytes for layer in layers), CACHE_BYTES // MOST_CACHED)
