"""What `screen` was asked to do, and on which inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.sources import Gathered
from timbercube.inputs.statements import is_statement
from timbercube.jobs.screen.claims import path_with_folder
from timbercube.runs.atlas import Atlas
from timbercube.runs.result import Run
from timbercube.storage import checksums


@dataclass(frozen=True)
class ScreenOptions:
    alpha: float
    watch: list[str]
    comparable_labs: bool
    formats: list[str]


@dataclass(frozen=True)
class ScreenInputs:
    """The inputs, found and checksummed but not yet read."""

    atlas: Atlas
    samples: Gathered
    manifest: Gathered
    plots: Gathered
    regions: Gathered
    wood: Gathered
    columns: ColumnMap
    history: list[Run]

    @property
    def plot_paths(self) -> dict[str, str]:
        return {file["name"]: path_with_folder(file["name"], file["url"]) for file in self.plots.record}

    @property
    def record(self) -> dict[str, Any]:
        """What the run's record says of them. Claims may name a plot file's folder, so that is part of it."""
        files = {name: each.record for name, each in vars(self).items() if isinstance(each, Gathered)}
        paths = self.plot_paths
        files["plots"] = [file | {"path": paths[file["name"]]} for file in files["plots"]]
        return {"cube": self.atlas.record, **files}

    @property
    def settings(self) -> dict[str, Any]:
        """What the run's record says of the inputs that are not files."""
        history = [{"name": run.name, "url": run.url, "key": run.record.key} for run in self.history]
        return {name: each for name, each in {"columns": self.columns.record, "history": history}.items() if each}


def with_statements(plots: Gathered, manifest: Gathered) -> Gathered:
    """A TRACES statement that is given as the manifest holds its shipment's plots too."""
    if not isinstance(manifest.source, list) or not isinstance(
        files := [] if plots.source is None else plots.source, list
    ):
        return plots
    known = {file.sha256 for file in files}
    added = [file for file in manifest.source if file.sha256 not in known and is_statement(file.path)]
    return replace(plots, source=files + added, record=plots.record + checksums(added)) if added else plots


def listed_names(names: str | Sequence[str] | None) -> list[str]:
    """Each name once, from a list or from text such as "RU,BY"."""
    each = names.split(",") if isinstance(names, str) else () if names is None else names
    return list(dict.fromkeys(name.strip() for name in each if name.strip()))
