"""Screening as a Dask graph: read, deal into partitions, test each, then rank the shipments and write the files."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from timbercube.execution.workers import Step, Workers
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.pipeline.reading import reading_tasks
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import MOST_ROWS_A_BLOCK, ROWS_A_PART, part_name
from timbercube.runs.publishing import publish, stored_run
from timbercube.runs.result import Run
from timbercube.screening import species, tasks
from timbercube.screening.claims import ClaimNames
from timbercube.screening.grounds import plot_tasks
from timbercube.screening.inputs import ScreenInputs, ScreenOptions
from timbercube.screening.partitions import BatchOutline, Limits, Partition, deal
from timbercube.screening.watch import Watched


class DealtBatch:
    """Creating one reads and checks all the inputs, and leaves them with the workers. It stores nothing.

    `samples` are the tasks that read the samples, and `history` the runs to search for reused certificates.
    """

    def __init__(
        self,
        workers: Workers,
        inputs: ScreenInputs,
        watch: list[str],
        samples: list[Step],
        history: list[Run],
        limits: Limits,
    ) -> None:
        batch, gazetteer = inputs.batch, Gazetteer(inputs.batch.regions)
        watched = Watched(watch, gazetteer)
        self.names = workers.shared("share-names", ClaimNames(batch.atlas, gazetteer, watched, inputs.plot_paths))
        plots = plot_tasks(workers, batch.atlas, inputs.plots, batch.columns, workers.shared("share-watched", watched))
        dealt = workers.task("resolve-claims", partial(deal, history, limits), self.names, samples, plots)
        self.dealt, *read = workers.keep("Reading", [dealt, *samples, *plots])
        self.outline: BatchOutline = workers.results(
            "Reading", [workers.task("outline", attrgetter("outline"), self.dealt)]
        )[0]
        self._samples = dict(zip(self.outline.sample_starts, read[: len(samples)], strict=True))
        self._plots = dict(zip(self.outline.plot_starts, read[len(samples) :], strict=True))

    def needs(self, partition: Partition) -> tuple[Step, dict[int, Step], dict[int, Step]]:
        """What `tasks.block_of` gathers a partition from."""
        samples = {start: self._samples[start] for start in partition.samples_from}
        return self.dealt, samples, self.plots_from(partition.plots_from)

    def plots_from(self, starts: Sequence[int]) -> dict[int, Step]:
        return {start: self._plots[start] for start in starts}


class ScreenGraph:
    """Creating one reads and checks all the inputs. Nothing is stored until `run` is called."""

    def __init__(self, workers: Workers, inputs: ScreenInputs, options: ScreenOptions, limits: Limits) -> None:
        batch, declared = inputs.batch, species.read_declared(inputs.wood)
        self._workers, self._inputs, self._options, self._labs = workers, inputs, options, batch.labs()
        samples = reading_tasks(workers, batch.atlas, batch.samples, batch.manifest, batch.columns)
        self._batch = DealtBatch(workers, inputs, options.watch, samples, inputs.history, limits)
        self._outline = outline = self._batch.outline
        set_up = partial(tasks.set_up, options.alpha, self._labs, declared, outline.genera)
        screening = workers.task("load-cube", set_up, self._batch.names)
        if outline.probe:
            probe = partial(tasks.look_for_drift, outline.probe)
            screening = workers.task("look-for-drift", probe, screening, *self._batch.needs(outline.probe))
        [self._screening] = workers.keep("Loading the cube", [screening])

    def run(self, folder: RunFolder, tables: dict[str, list[str]]) -> None:
        """Do all that an earlier try left undone. `tables` gives each public table's columns."""
        workers, outline, done = self._workers, self._outline, folder.start()
        stored = [tasks.PartitionParts(folder, number, outline.in_order) for number in range(len(outline.partitions))]
        screened = [self._screened(*pair, done) for pair in zip(stored, outline.partitions, strict=True)]
        sorted_samples = [] if outline.in_order else self._sorted_samples(folder, screened)
        [drifting] = workers.results("Screening", [workers.task("drift", attrgetter("drifts.record"), self._screening)])

        blocks = len(sorted_samples or screened)
        parts = {"samples": blocks, "checks": blocks, "grounds": len(outline.grounds_from), "suppliers": 1}
        parts["shipments"] = -(-outline.shipments // ROWS_A_PART)
        found = outline.about.record | {"drifting": drifting, "bridge": self._labs.bridge.record}
        cube = self._inputs.batch.atlas.cube
        run = stored_run(folder, cube, samples=outline.samples, parts=parts, tables=tables, **found)

        samples = workers.task("samples-stored", len, sorted_samples or screened)
        ranked = workers.task("rank-shipments", partial(tasks.rank_shipments, folder), screened)
        test_suppliers = partial(tasks.store_suppliers, folder, run, self._inputs.history)
        storing = {"samples": [samples], "plots": [samples, *self._grounds(folder, done)], "shipments": [ranked]}
        storing["suppliers"] = [workers.task("test-suppliers", test_suppliers, [samples, ranked])]
        spent = [name for each in stored for name in each.unsorted.values()]
        publish(workers, folder, run, self._options.formats, storing, spent=spent)

    def _screened(self, parts: tasks.PartitionParts, partition: Partition, done: set[str]) -> Step:
        if done >= set(parts.names.values()):
            return self._workers.task("resume-partition", partial(tasks.resume_partition, parts))
        screen = partial(tasks.screen_partition, parts, partition)
        return self._workers.task("screen-partition", screen, self._screening, *self._batch.needs(partition))

    def _sorted_samples(self, folder: RunFolder, screened: list[Step]) -> list[Step]:
        """Tasks that put the samples of scattered shipments back in their own order."""
        outline, sorting = self._outline, []
        size = min(-(-outline.samples // len(screened)), MOST_ROWS_A_BLOCK)
        for number, start in enumerate(range(0, outline.samples, size)):
            rows, pairs = range(start, start + size), zip(screened, outline.partitions, strict=True)
            holding = [task for task, each in pairs if each.first_row < rows.stop and each.last_row >= rows.start]
            sorting.append(
                self._workers.task("sort-samples", partial(tasks.sort_samples, folder, number, rows), holding)
            )
        return sorting

    def _grounds(self, folder: RunFolder, done: set[str]) -> list[Step]:
        return [
            self._workers.task(
                "store-grounds",
                partial(tasks.store_grounds, folder, number),
                self._batch.dealt,
                self._batch.plots_from(starts),
            )
            for number, starts in enumerate(self._outline.grounds_from)
            if part_name("grounds", number) not in done
        ]
