"""The output folder of `evaluate`, `explain` and `advise`: tables, figures, and one page that shows them."""

import base64
import io
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from timbercube.locations import Location
from timbercube.reports.pages import render
from timbercube.reports.tables import to_arrow, write_csv, write_parquet
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.storage import read_bytes, write_bytes

FIGURES = "figures"
REPORT = "report.html"


@dataclass(frozen=True)
class Results:
    """`figures` are (kind, subject, function that draws it). `about` goes into the page and the run's record."""

    tables: dict[str, pd.DataFrame]
    figures: Iterable[tuple[str, str, Callable[[], Any]]]
    template: str
    about: dict[str, Any]
    simulated: bool
    files: dict[str, bytes] = field(default_factory=dict)


def deliver(
    work: Callable[[], Results],
    out: Location | None,
    job: str,
    tables: Iterable[str],
    identity: Mapping[str, Any],
    overwrite: bool,
    files: Iterable[str] = (),
) -> dict[str, pd.DataFrame]:
    """Do the work unless `out` holds it already. `identity` has the `options` and `inputs` of a `RunFolder`."""
    if out is None:
        return work().tables
    outputs = [PARTS, FIGURES, REPORT, *(f"{name}.csv" for name in tables), *files]
    folder = RunFolder(out, job, **identity, outputs=outputs, overwrite=overwrite)
    if folder.finished:
        return {name: pd.read_parquet(io.BytesIO(read_bytes(folder.part(f"{name}.parquet")))) for name in tables}
    results = work()
    with folder:
        _write(folder, results)
    return results.tables


def _write(folder: RunFolder, results: Results) -> None:
    folder.start()
    for name, table in results.tables.items():
        write_parquet(folder.part(f"{name}.parquet"), [to_arrow(table)])
        write_csv(folder.file(f"{name}.csv"), table.round(6))
    for name, content in results.files.items():
        write_bytes(folder.file(name), content)
    context = {"figures": _write_figures(folder, results), "simulated": results.simulated, "record": folder.record}
    write_bytes(folder.file(REPORT), render(results.template, **results.tables, **results.about, **context).encode())
    folder.finish(simulated=results.simulated, **results.about)


def _write_figures(folder: RunFolder, results: Results) -> dict[tuple[str, str], dict[str, str]]:
    from timbercube.reports.figures import rendered

    written: dict[tuple[str, str], dict[str, str]] = {}
    taken = set()
    for kind, subject, draw in results.figures:
        name = "-".join([kind, *re.findall(r"[A-Za-z0-9]+", subject)])[:80]
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        files = rendered(draw, results.simulated)
        for suffix, content in files.items():
            write_bytes(folder.file(f"{FIGURES}/{name}.{suffix}"), content)
        written[kind, subject] = {"path": f"{FIGURES}/{name}", "png": base64.b64encode(files["png"]).decode()}
    return written
