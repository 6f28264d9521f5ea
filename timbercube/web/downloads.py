"""The routes that give files: a run's tables and report, a shipment's evidence and case file, and blank sheets."""

import mimetypes
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Literal
from urllib.parse import quote, unquote

import pyarrow as pa
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from timbercube.errors import NotFoundError, StoreError
from timbercube.reports import tables
from timbercube.runs.evidence_page import Subject
from timbercube.runs.folder import RECORD, read_record
from timbercube.runs.publishing import GEOPACKAGE, REPORT, WORKBOOK
from timbercube.runs.result import Run
from timbercube.storage import filesystem, scratch_folder, store_errors
from timbercube.tiles.layers import slug
from timbercube.web.case_file import write_case_file
from timbercube.web.dependencies import NamedShipment, Offered, Own, Reviewed
from timbercube.web.review import Review
from timbercube.web.store import ReviewDecision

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
    run, saved_as = review.run, f"{slug(review.summary.title)}-{name}"
    if name not in (offered := offered_files(review)):
        raise NotFoundError(f"Run {review.name} has no file {unquote(name)}. It has {', '.join(offered)}.")
    if name == RECORD:
        return _download(saved_as, review.public_record())
    if name == DECISIONS:
        return _download(saved_as, _decisions_csv(workspace.decisions(review)))
    if name in run.record.outputs:
        return _download(saved_as, _stored(run, name), inline=name == REPORT)
    return _download(saved_as, _made(name, partial(_convert, run)))


@router.get("/runs/{run}/shipments/{shipment_id:path}/evidence.html", response_class=HTMLResponse)
def evidence(review: Reviewed, shipment: NamedShipment, workspace: Own) -> HTMLResponse:
    """A printable page of the evidence on a shipment, with the decisions made on it."""
    page = review.evidence(Subject.of_shipment(review.run, shipment), workspace.decisions_on(review, shipment))
    return HTMLResponse(page, headers=_REPORT_HEADERS)


@router.get("/runs/{run}/shipments/{shipment_id:path}/case.zip", response_class=Response)
def case_file(review: Reviewed, shipment: NamedShipment, workspace: Own) -> Response:
    """An archive of a shipment's inputs, evidence, decisions and checksums."""
    subject, decisions = Subject.of_shipment(review.run, shipment), workspace.decisions_on(review, shipment)
    write = partial(write_case_file, review=review, subject=subject, decisions=decisions)
    return _download(f"case-{slug(subject.id)}.zip", _made("case.zip", write))


@router.get("/templates/{name}.csv", response_class=Response)
def template(name: Literal["samples", "manifest"], catalogue: Offered) -> Response:
    """The headers of a lab's sheet for this cube, or of a manifest."""
    cube, headers = catalogue.atlas.cube, ["shipment_id", "supplier", "genus", "claim"]
    if name == "samples":
        analytes = [f"{each} ({unit})" if (unit := cube.units.get(each)) else each for each in cube.analytes]
        headers = ["sample_id", *headers, "lab", *analytes]
    else:
        headers += ["reference", "date", "volume"]
    # With this mark, Excel reads ‰ as UTF-8.
    return _download(f"{name}.csv", f"{','.join(headers)}\r\n".encode("utf-8-sig"))


def _download(name: str, content: bytes | Iterator[bytes], inline: bool = False) -> Response:
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    headers = {"Content-Disposition": f'{"inline" if inline else "attachment"}; filename="{quote(name)}"'}
    return StreamingResponse(
        [content] if isinstance(content, bytes) else content, headers=headers | _REPORT_HEADERS, media_type=kind
    )


def _stored(run: Run, name: str) -> Iterator[bytes]:
    fs, path = filesystem(url := f"{run.url}/{name}")
    with store_errors(url):
        opened = fs.open(path)
    try:
        is_same = read_record(run.url).key == run.record.key
    except NotFoundError:
        is_same = False
    if not is_same:
        opened.close()
        raise StoreError(f"{run.url} has been redone since the server opened it. Restart the server.")
    return _chunks(opened)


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


def _decisions_csv(decisions: list[ReviewDecision]) -> bytes:
    names = ["shipment_id", "decision", "note", "user", "time", "verdict", "run_key"]
    schema = pa.schema([(name, pa.string()) for name in names])
    table = pa.Table.from_pylist([each.model_dump(mode="json") for each in decisions], schema)
    return tables.csv_bytes(table).to_pybytes()
