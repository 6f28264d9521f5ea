"""From a run's parts to the files that people open."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from timbercube.errors import InputError
from timbercube.execution.workers import Step, Workers
from timbercube.reports import tables
from timbercube.reports.pages import render
from timbercube.runs.folder import RunFolder
from timbercube.runs.overview import overview
from timbercube.runs.parts import part_name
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


def publish(
    workers: Workers,
    folder: RunFolder,
    run: Run,
    storing: Mapping[str, list[Step]],
    describe: Callable[[Run], dict[str, Any]] = overview,
    spent: Sequence[str] = (),
) -> None:
    """Write the tables and the report of a run that is being stored, each by a task, and finish its folder.

    `storing` gives the tasks that each public table waits for.
    `describe` gives what the report shows, with the `counts`. `spent` names the stored tables to remove.
    """
    formats = run.record.options["formats"]
    everything = list(dict.fromkeys(step for steps in storing.values() for step in steps))

    def task(name: str, write: Callable[[], Any], needs: list[Step]) -> Step:
        return workers.task(f"write-{name}", partial(_if_ours, folder, write), needs)

    tasks = [task("report", partial(_write_report, run, describe), everything)]
    for name in run.record.tables:
        for suffix in sorted({"csv", "parquet"} & {"csv", *formats}):
            tasks.append(task(name, partial(_write_table, run, name, suffix), storing[name]))
    if "xlsx" in formats:
        tasks.append(task("workbook", partial(_write_workbook, run), everything))
    if "gpkg" in formats:
        tasks.append(task("geopackage", partial(_write_geopackage, run), everything))
    counts = workers.results("Working", tasks)[0]
    remove(folder.part(""), [part_name(name, number) for name in spent for number in range(run.record.parts[name])])
    kept = {name: count for name, count in run.record.parts.items() if name not in spent}
    folder.finish(run.record, counts=counts, parts=kept)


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
