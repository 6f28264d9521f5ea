"""The four steps of a job on a batch, as a Dask graph: read, deal, decide and write."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeAlias

import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.execution.scheduling import workers_at
from timbercube.execution.workers import Step, Workers
from timbercube.locations import Location
from timbercube.pipeline.dealing import Dealt, Outline, Partition, Share
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.publishing import REPORT, table_files
from timbercube.runs.result import Run, destination

# Decides one partition from its `Share`, and returns its part of each stored table.
Decide: TypeAlias = Callable[..., Mapping[str, pa.Table]]


@dataclass(frozen=True)
class Job:
    """What is asked for. `tables` gives each public table's columns, and `other_outputs` any further files."""

    name: str
    atlas: Atlas
    options: Mapping[str, Any]
    inputs: Mapping[str, Any]
    tables: dict[str, list[str]]
    other_outputs: Sequence[str] = ()

    def run(
        self, work: Callable[["Pipeline"], None], out: Location | None, scheduler: str | None, overwrite: bool
    ) -> Run:
        """Do the `work`, unless `out` already holds its results."""
        out, scratch = destination(out)
        outputs = [PARTS, REPORT, *table_files(self.tables, self.options["formats"]), *self.other_outputs]
        folder = RunFolder(
            out, self.name, options=self.options, inputs=self.inputs, outputs=outputs, overwrite=overwrite
        )
        if not folder.finished:
            places = [self.atlas.url, *(run["url"] for run in self.options.get("history", ()) if "url" in run)]
            places += [tile["url"] for name in ("forest", "loss") for tile in self.inputs.get(name, ())[:1]]
            with folder, workers_at(scheduler, places, folder.url) as workers:
                work(Pipeline(self, workers, folder))
        return Run(out, self.atlas.cube, scratch=scratch)


class Pipeline:
    """Lays out a job's tasks. Nothing is stored before `decide`."""

    outline: Outline
    dealt: Step

    def __init__(self, job: Job, workers: Workers, folder: RunFolder) -> None:
        self.job, self.workers, self.folder = job, workers, folder
        self.parts: dict[str, int] = {}  # how many parts each stored table will have
        self.readings: dict[str, dict[int, Step]] = {}

    def deal(self, deal: Callable[..., Dealt], *needs: Step, **readings: list[Step]) -> Outline:
        """Read the inputs, and call `deal` with `needs` and then with each input's readings."""
        workers = self.workers
        dealing = workers.task("deal", deal, *needs, *readings.values())
        tables = [step for steps in readings.values() for step in steps]
        self.dealt, *kept = workers.keep("Reading", [dealing, *tables])
        [self.outline] = workers.results("Reading", [workers.task("outline", attrgetter("outline"), self.dealt)])
        for name, steps in readings.items():
            self.readings[name] = dict(zip(self.outline.starts[name], kept, strict=False))
            kept = kept[len(steps) :]
        return self.outline

    @cached_property
    def done(self) -> set[str]:
        """The parts that an earlier try left. Asking takes the folder, so do that only once all inputs are checked."""
        return self.folder.start()

    @property
    def partitions(self) -> list[Partition]:
        """Those that make up the batch. One with a negative number only repeats some of their samples."""
        return [each for each in self.outline.partitions if each.number >= 0]

    def task(self, name: str, call: Callable[..., Any], partition: Partition, *needs: Step) -> Step:
        """A task that calls `call` with a partition's `Share`, and then with the results of `needs`."""
        readings = [{start: self.readings[each][start] for start in partition.readings[each]} for each in self.readings]
        return self.workers.task(
            name, partial(_on_share, call, partition, list(self.readings)), self.dealt, list(needs), *readings
        )

    def decide(self, call: Decide, stored: Collection[str], *needs: Step) -> list[Step]:
        """A task for each partition whose parts of the `stored` tables an earlier try did not leave."""
        tasks = []
        self.parts |= dict.fromkeys(stored, len(self.partitions))
        for number, partition in enumerate(self.partitions):
            names = {table: part_name(table, number) for table in stored}
            if not self.done.issuperset(names.values()):
                decide = partial(_decide_and_store, call, self.folder, names)
                tasks.append(self.task(f"{self.job.name}-partition", decide, partition, *needs))
        return tasks

    def stored_run(self, samples: int, **found: Any) -> Run:
        """The run that is still being written, with what has been `found` added to its record."""
        found |= {"url": self.folder.url, "samples": samples, "tables": self.job.tables, "parts": dict(self.parts)}
        return Run(self.folder.url, self.job.atlas.cube, self.folder.record.adding(**self.outline.about.record | found))


def _on_share(
    call: Callable[..., Any], partition: Partition, names: list[str], dealt: Dealt, needs: list[Any], *readings: Any
) -> Any:
    return call(Share(partition, dealt, dict(zip(names, readings, strict=True))), *needs)


def _decide_and_store(call: Decide, folder: RunFolder, names: Mapping[str, str], *given: Any) -> None:
    folder.check()
    tables = call(*given)
    for table, name in names.items():
        write_part(folder.part(name), tables[table])
