"""From a run's parts to the files that people open."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from timbercube.errors import InputError
from timbercube.reports import tables
from timbercube.reports.pages import render
from timbercube.runs.overview import overview
from timbercube.runs.result import Run
from timbercube.storage import write_bytes

FORMATS = ("xlsx", "parquet", "gpkg")
WORKBOOK, GEOPACKAGE = "results.xlsx", "plots.gpkg"
_ROLLED_UP = ("shipments", "suppliers")


def check_formats(asked: Sequence[str], offered: Sequence[str]) -> list[str]:
    """The formats beside CSV, which is always written."""
    names = {name.lower().replace("geopackage", "gpkg") for name in ([asked] if isinstance(asked, str) else asked)}
    if unknown := names - {"csv", *offered}:
        raise InputError(f"The format {min(unknown)} is not offered here. Choose from {', '.join(offered)}.")
    return sorted(names - {"csv"})


def table_files(names: Iterable[str], formats: Sequence[str]) -> list[str]:
    files = [f"{name}.{suffix}" for name in names for suffix in ("csv", "parquet") if suffix in ("csv", *formats)]
    return files + [file for file in (WORKBOOK, GEOPACKAGE) if file.rpartition(".")[2] in formats]


def publish(run: Run, formats: Sequence[str], roll_up: Callable[[], Any] = lambda: None) -> dict[str, Any]:
    """Write the tables and the report, and return the counts for the record. `roll_up` stores and returns the queue."""

    def write(name: str) -> None:
        tables.write_csv(f"{run.url}/{name}.csv", run.public(name))
        if "parquet" in formats:
            tables.write_parquet(f"{run.url}/{name}.parquet", run.public(name))

    names = list(run.record.tables)
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(write, name) for name in names if name not in _ROLLED_UP]
        shipments = roll_up()
        jobs += [pool.submit(write, name) for name in names if name in _ROLLED_UP]
        context = overview(run, shipments)
        write_bytes(f"{run.url}/report.html", render(f"{run.job}_report.html", **context).encode())
        for job in jobs:
            job.result()
    if "xlsx" in formats:
        tables.write_workbook(f"{run.url}/{WORKBOOK}", {name: run.public(name) for name in names})
    if "gpkg" in formats:
        from timbercube.reports.geopackage import write_geopackage

        write_geopackage(f"{run.url}/{GEOPACKAGE}", run.plot_verdicts())
    return {"counts": context["counts"]}
