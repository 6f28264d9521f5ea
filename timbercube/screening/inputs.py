"""What `screen` was asked to do, and on which inputs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from timbercube.errors import InputError
from timbercube.execution.workers import Step
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import Gathered
from timbercube.inputs.statements import is_statement
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.steps import Pipeline
from timbercube.screening.claims import ClaimNames, path_with_folder
from timbercube.screening.dealing import Limits, deal_shipments
from timbercube.screening.grounds import plot_tasks
from timbercube.screening.paperwork.forests import ForestMaps
from timbercube.screening.record.history import History, RunHistory
from timbercube.screening.watch import Watched
from timbercube.storage import checksums


@dataclass(frozen=True)
class ScreenInputs:
    """The inputs, found and checksummed but not yet read."""

    batch: Batch
    plots: Gathered
    wood: Gathered
    history: History | None
    maps: ForestMaps
    max_yield: float
    again: bool | Collection[str] = False

    def __post_init__(self) -> None:
        if not 0 < self.max_yield < math.inf:
            raise InputError(
                f"--max-yield is {self.max_yield}. Give the most m³ that a hectare can yield, such as 600."
            )

    @property
    def plot_paths(self) -> dict[str, str]:
        return {file["name"]: path_with_folder(file["name"], file["url"]) for file in self.plots.record}

    @property
    def record(self) -> dict[str, Any]:
        """What the run's record says of them. Claims may name a plot file's folder, so that is part of it."""
        paths = self.plot_paths
        plots = [file | {"path": paths[file["name"]]} for file in self.plots.record]
        maps = {name: each.record for name, each in self.maps.given.items()}
        return self.batch.record | {"plots": plots, "wood": self.wood.record} | maps

    @property
    def options(self) -> dict[str, Any]:
        """Their part of the `options` of the run's record."""
        given = {
            "max_yield": float(self.max_yield),
            "history": self.history and self.history.record,
            "again": self.again and (self.again is True or sorted(self.again)),
        }
        return self.batch.options | {name: each for name, each in given.items() if each}

    def deal(self, pipeline: Pipeline, samples: list[Step], watch: list[str], limits: Limits) -> Step:
        """Read the plots, and deal the batch that the tasks in `samples` read. Returns its `ClaimNames`."""
        workers, batch, gazetteer = pipeline.workers, self.batch, Gazetteer(self.batch.regions)
        watched = Watched(watch, gazetteer)
        names = workers.shared("share-names", ClaimNames(batch.atlas, gazetteer, watched, self.plot_paths))
        plots = plot_tasks(workers, batch.atlas, self.plots, batch.columns, workers.shared("share-watched", watched))
        deal = partial(deal_shipments, self.history, self.again, limits, self.max_yield)
        pipeline.deal(deal, names, samples=samples, places=plots)
        if isinstance(self.history, RunHistory):
            pipeline.outline.about.notes.extend(self.history.notes(pipeline.folder.url.rpartition("/")[2]))
        return names


def with_statements(plots: Gathered, manifest: Gathered) -> Gathered:
    """A TRACES statement that is given as the manifest holds its shipment's plots too."""
    files = [] if plots.source is None else plots.source
    if not isinstance(manifest.source, list) or not isinstance(files, list):
        return plots
    known = {file.sha256 for file in files}
    added = [file for file in manifest.source if file.sha256 not in known and is_statement(file.path)]
    return replace(plots, source=files + added, record=plots.record + checksums(added)) if added else plots


def listed_names(names: str | Sequence[str] | None) -> list[str]:
    """Each name once, from a list or from text such as "RU,BY"."""
    each = names.split(",") if isinstance(names, str) else () if names is None else names
    return list(dict.fromkeys(name.strip() for name in each if name.strip()))
