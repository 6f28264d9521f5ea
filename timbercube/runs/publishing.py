"""From a run's parts to the files that people open."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from timbercube.errors import InputError
from timbercube.execution.workers import Step, Workers
from timbercube.locations import Location
from timbercube.reports import tables
from timbercube.reports.pages import render
from timbercube.runs.folder import RunFolder
from timbercube.runs.overview import overview
from timbercube.runs.result import Run
from timbercube.storage import remove, write_bytes

FORMATS = ("xlsx", "parquet", "gpkg")
WORKBOOK, GEOPACKAGE = "results.xlsx", "plots.gpkg"
REPORT = "report.html"
Counts = dict[str, dict[str, int]]


def check_formats(asked: Sequence[str], offered: Sequence[str]) -> list[str]:
    """The formats beside CSV, which is always written."""
    names = {name.lower().replace("geopackage", "gpkg") for name in ([asked] if isinstance(asked, str) else asked)}
    if unknown := names - {"csv", *offered}:
        raise InputError(f"The format {min(unknown)} is not offered here. Choose from {', '.join(offered)}.")
    return sorted(names - {"csv"})


def table_files(names: Iterable[str], formats: Sequence[str]) -> list[str]:
    files = [f"{name}.{suffix}" for name in names for suffix in ("csv", "parquet") if suffix in ("csv", *formats)]
    return files + [file for file in (WORKBOOK, GEOPACKAGE) if file.rpartition(".")[2] in formats]


def stored_run(folder: RunFolder, cube: Location, **found: Any) -> Run:
    """The run in a folder that is still being written, with what has been `found` added to its record."""
    return Run(folder.url, cube, folder.record.adding(url=folder.url, **found))


def publish(
    workers: Workers,
    folder: RunFolder,
    run: Run,
    formats: Sequence[str],
    storing: Mapping[str, list[Step]] | None = None,
    describe: Callable[[Run], dict[str, Any]] = overview,
    spent: Sequence[str] = (),
) -> None:
    """Write the tables and the report of a `stored_run`, each by a task, and finish its folder.

    `storing` gives the tasks that each public table waits for, if the tables are not stored already.
    `describe` gives what the report shows, with the `counts`. `spent` names the parts that are no longer needed.
    """
    waits = storing or {}
    everything = list(dict.fromkeys(step for steps in waits.values() for step in steps))

    def task(name: str, write: Callable[[], Any], needs: list[Step]) -> Step:
        return workers.task(f"write-{name}", partial(_if_ours, folder, write), needs)

    tasks = [task("report", partial(_write_report, run, describe), everything)]
    for name in run.record.tables:
        for suffix in sorted({"csv", "parquet"} & {"csv", *formats}):
            tasks.append(task(name, partial(_write_table, run, name, suffix), waits.get(name, [])))
    if "xlsx" in formats:
        tasks.append(task("workbook", partial(_write_workbook, run), everything))
    if "gpkg" in formats:
        tasks.append(task("geopackage", partial(_write_geopackage, run), everything))
    counts = workers.results("Screening" if waits else "Writing", tasks)[0]
    remove(folder.part(""), spent)
    folder.finish(run.record, counts=counts)


def _if_ours(folder: RunFolder, write: Callable[[], Any], _stored: list[Any]) -> Any:
    folder.check()
    return write()


def _write_report(run: Run, describe: Callable[[Run], dict[str, Any]]) -> Counts:
    context = describe(run)
    write_bytes(f"{run.url}/{REPORT}", render(f"{run.job}_report.html", **context).encode())
    return context["counts"]


def _write_table(run: Run, name: str, suffix: str) -> None:
    write = tables.write_csv if suffix == "csv" else tables.write_parquet
    write(f"{run.url}/{name}.{suffix}", run.public(name))


def _write_workbook(run: Run) -> None:
    tables.write_workbook(f"{run.url}/{WORKBOOK}", {name: run.public(name) for name in run.record.tables})


def _write_geopackage(run: Run) -> None:
    from timbercube.reports.geopackage import write_geopackage

    write_geopackage(f"{run.url}/{GEOPACKAGE}", run.plot_verdicts())
