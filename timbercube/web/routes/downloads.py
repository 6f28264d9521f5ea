"""The routes that give files: a run's tables and inputs, lists, evidence, case files and blank sheets."""

import codecs
import mimetypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Annotated, Any, Literal
from urllib.parse import unquote

import pyarrow as pa
from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from timbercube.errors import NotFoundError, StoreError
from timbercube.reports import tables
from timbercube.runs.evidence_page import Subject
from timbercube.runs.folder import RECORD, read_record
from timbercube.runs.output_checksums import output_checksums, was_edited
from timbercube.runs.publishing import GEOPACKAGE, REPORT, WORKBOOK
from timbercube.runs.result import Run
from timbercube.storage import filesystem, scratch_folder, store_errors
from timbercube.tiles.factory import disposition
from timbercube.web.answers import ReviewDecision
from timbercube.web.case_file import write_case_file
from timbercube.web.register.filters import Period, ShipmentFilter
from timbercube.web.review import Review
from timbercube.web.routes.dependencies import NamedShipment, Own, Reviewed
from timbercube.web.store import DamagedBatchError
from timbercube.web.wording import reworded

Sheet = Literal["csv", "xlsx"]
_SHIPMENTS = pa.schema(
    {
        **dict.fromkeys(("shipment_id", "supplier", "reference", "date", "verdict"), pa.string()),
        "p_value": pa.float64(),
        **dict.fromkeys(("action", "decision"), pa.string()),
        **dict.fromkeys(("needs_action", "fresh_look"), pa.bool_()),
        "samples": pa.int64(),
        **dict.fromkeys(("earlier_verdict", "reason", "flags", "damaged", "cube", "run", "id"), pa.string()),
    }
)
_DECISIONS = pa.schema(
    dict.fromkeys(("shipment_id", "decision", "note", "user", "time", "verdict", "run_key", "supplier"), pa.string())
)
DECISIONS = "decisions.csv"
# A workbook of more would keep a request waiting for minutes. `--format xlsx` writes one of any size with the run.
MOST_SAMPLES_CONVERTED = 100_000
_FILE_SUFFIXES = (".csv", ".parquet", ".xlsx", ".gpkg", ".geojson", ".html")
_CHUNK_BYTES = 2**20
# Reports carry their own styles, and may run no script.
_REPORT_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
}
router = APIRouter(tags=["Downloads"])


def offered_files(review: Review) -> list[str]:
    """The run's own files, and those that are made when asked for."""
    record = review.run.record
    made = [WORKBOOK, *[GEOPACKAGE] * review.screened] if record.samples <= MOST_SAMPLES_CONVERTED else []
    own = [name for name in record.outputs if name.endswith(_FILE_SUFFIXES)]
    return list(dict.fromkeys([*own, *made, *[DECISIONS] * review.screened, RECORD]))


@router.get("/runs/{run}/files/{name}", response_class=Response)
def file(review: Reviewed, name: str, workspace: Own) -> Response:
    """A table or report of the run, such as shipments.csv, results.xlsx or report.html."""
    run, summary = review.run, review.summary
    saved_as = f"{summary.title}-{summary.job}-{summary.created:%Y%m%d-%H%M%S}-{name}"
    if name not in (offered := offered_files(review)):
        raise NotFoundError(f"Run {review.name} has no file {unquote(name)}. It has {', '.join(offered)}.")
    if name == RECORD:
        return _download(saved_as, review.public_record())
    if name == DECISIONS:
        return _sheet(saved_as, _DECISIONS, [_as_rows(workspace.register.decisions_in(review.batch))])
    if name in run.record.outputs:
        return _download(saved_as, _stored(run, name), inline=name == REPORT)
    return _download(saved_as, _made(name, partial(_convert, run)))


@router.get("/runs/{run}/inputs/{input}/{name}", response_class=Response)
def input_file(run: str, input: str, name: str, workspace: Own) -> Response:
    """A file as it was uploaded. It can be had even if the batch's results are damaged."""
    batch, path = workspace.register.batch(unquote(run)), unquote(f"{input}/{name}")
    if path not in batch.inputs:
        raise NotFoundError(f"Run {batch.name} has no input {path}.")
    content = workspace.catalogue.store.read_input(batch.organisation, batch.name, path, batch.inputs[path])
    return _download(unquote(name), content)


@router.get("/runs/{run}/shipments/{shipment_id:path}/evidence.html", response_class=HTMLResponse)
def evidence(review: Reviewed, shipment: NamedShipment, workspace: Own) -> HTMLResponse:
    """A printable page of the evidence on a shipment, with the decisions made on it."""
    page = review.evidence(Subject.of_shipment(review.run, shipment), workspace.custody(review, shipment))
    return HTMLResponse(page, headers=_REPORT_HEADERS)


@router.get("/runs/{run}/shipments/{shipment_id:path}/case.zip", response_class=Response)
def case_file(review: Reviewed, shipment: NamedShipment, workspace: Own) -> Response:
    """An archive of a shipment's own rows, plots, evidence and decisions, with its original files' checksums."""
    write = partial(write_case_file, workspace=workspace, review=review, shipment=shipment)
    return _download(f"case-{shipment['shipment_id'][:80]}.zip", _made("case.zip", write))


@router.get("/shipments/{id}/evidence.html", response_class=HTMLResponse)
def current_evidence(id: str, workspace: Own) -> HTMLResponse:
    """The evidence page of a shipment's current result."""
    return evidence(*workspace.current(id), workspace)


@router.get("/shipments/{id}/case.zip", response_class=Response)
def current_case_file(id: str, workspace: Own) -> Response:
    """The case file of a shipment's current result."""
    return case_file(*workspace.current(id), workspace)


@router.get("/shipments.{suffix}", response_class=Response)
def shipments(suffix: Sheet, workspace: Own, wanted: Annotated[ShipmentFilter, Query()]) -> Response:
    """Every shipment that the filters pass, as it stands now."""
    return _sheet(f"shipments-{date.today()}.{suffix}", _SHIPMENTS, map(reworded, workspace.register.entries(wanted)))


@router.get("/decisions.{suffix}", response_class=Response)
def decisions(suffix: Sheet, workspace: Own, period: Annotated[Period, Query()]) -> Response:
    """Every decision made in a period, by the day in UTC."""
    name = f"decisions-{period.first or 'start'}-to-{period.last or date.today()}.{suffix}"
    return _sheet(name, _DECISIONS, [_as_rows(workspace.register.decisions_during(period))])


@router.get("/templates/{name}.csv", response_class=Response)
def template(name: Literal["samples", "manifest"], workspace: Own) -> Response:
    """The headers of a lab's sheet for this cube, or of a manifest."""
    cube, headers = workspace.catalogue.atlas.cube, ["shipment_id", "supplier", "genus", "claim"]
    if name == "samples":
        analytes = [f"{each} ({unit})" if (unit := cube.units.get(each)) else each for each in cube.analytes]
        headers = ["sample_id", *headers, "lab", *analytes]
    else:
        headers += ["reference", "date", "volume"]
    # With this mark, Excel reads ‰ as UTF-8.
    return _download(f"{name}.csv", f"{','.join(headers)}\r\n".encode("utf-8-sig"))


def _download(name: str, content: bytes | Iterator[bytes], inline: bool = False) -> Response:
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    headers = {"Content-Disposition": disposition(name, inline)}
    return StreamingResponse(
        [content] if isinstance(content, bytes) else content, headers=headers | _REPORT_HEADERS, media_type=kind
    )


def _stored(run: Run, name: str) -> Iterator[bytes]:
    with suppress(NotFoundError):
        if read_record(run.url).key != run.record.key:
            raise StoreError(f"{run.url} has been redone since the server opened it. Restart the server.")
    checksum = output_checksums(run.url, [name])[name]
    if not checksum or was_edited(run.record.details.get("checksums", {}).get(name), checksum):
        raise DamagedBatchError.of_file(name, run.name)
    fs, path = filesystem(url := f"{run.url}/{name}")
    with store_errors(url):
        return _chunks(fs.open(path))


def _made(name: str, write: Callable[[Path], None]) -> Iterator[bytes]:
    """A file that is written now, so that a failure can be answered as one, and removed once it has been sent."""
    scratch = scratch_folder()
    write(path := Path(scratch.name, name))

    def send() -> Iterator[bytes]:
        with scratch:
            yield from _chunks(path.open("rb"))

    return send()


def _chunks(opened: IO[bytes]) -> Iterator[bytes]:
    with opened:
        yield from iter(partial(opened.read, _CHUNK_BYTES), b"")


def _convert(run: Run, path: Path) -> None:
    if path.name == WORKBOOK:
        tables.write_workbook(path, {name: run.public(name) for name in run.record.tables})
    else:
        from timbercube.reports.geopackage import write_geopackage

        write_geopackage(path, run.plot_verdicts())


def _sheet(name: str, schema: pa.Schema, pieces: Iterable[list[dict[str, Any]]]) -> Response:
    """Rows as a workbook or as CSV, by the suffix of `name`. Excel reads CSV as UTF-8 only after a byte order mark."""
    content = chain([schema.empty_table()], (pa.Table.from_pylist(rows, schema) for rows in pieces))
    if name.endswith(".xlsx"):
        return _download(name, _made(WORKBOOK, partial(tables.write_workbook, sheets={name.split("-")[0]: content})))
    lines = (tables.csv_bytes(table, header=number == 0).to_pybytes() for number, table in enumerate(content))
    return _download(name, b"".join([codecs.BOM_UTF8, *lines]))


def _as_rows(decisions: Iterable[ReviewDecision]) -> list[dict[str, Any]]:
    return [each.model_dump(mode="json") for each in decisions]
