"""A shipment's case file: one archive with its inputs, its evidence, its decisions and their checksums."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from timbercube.errors import InputError, NotFoundError
from timbercube.reports.tables import csv_bytes
from timbercube.runs.evidence_page import Subject, input_files
from timbercube.storage import InputFile, fetch, filesystem, read_if_there, store_errors
from timbercube.web.review import Review
from timbercube.web.store import JSON_INPUT, ReviewDecision
from timbercube.web.templating import templates

# A run given with --run may have gigabytes of input, which nobody would want in one shipment's file.
MOST_INPUT_BYTES = 256 * 2**20


def write_case_file(target: Path, review: Review, subject: Subject, decisions: Sequence[ReviewDecision]) -> None:
    left_out: list[str] = []
    checksums = io.StringIO()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add(name: str, content: bytes) -> None:
            archive.writestr(name, content)
            checksums.write(f"{hashlib.sha256(content).hexdigest()}  {name}\n")

        add("evidence.html", review.evidence(subject, decisions).encode())
        add("decisions.json", TypeAdapter(list[ReviewDecision]).dump_json(list(decisions), indent=1))
        for name, table in _own_rows(review, subject):
            add(f"{name}.csv", csv_bytes(table).to_pybytes())
        add("run.json", review.public_record())
        for name, content in _inputs(review, subject, left_out):
            add(f"inputs/{name}", content)
        about = {"shipment": subject.shipment, "run": review.summary, "left_out": left_out}
        add("README.txt", templates.get_template("case_file.txt").render(about).encode())
        archive.writestr("SHA256SUMS", checksums.getvalue())


def _own_rows(review: Review, subject: Subject) -> Iterator[tuple[str, pa.Table]]:
    run, key = review.run, {"key": subject.shipment["shipment_key"]}
    for name, order in (("shipments", "rank"), ("samples", "sample_row")):
        table = run.query(f"SELECT * FROM {name} WHERE shipment_key = $key ORDER BY {order}", key)
        yield name, table.select(run.record.tables[name])


def _inputs(review: Review, subject: Subject, left_out: list[str]) -> Iterator[tuple[str, bytes]]:
    """The files as they were screened. Other shipments' plot files are other suppliers' business, and stay out."""
    run, room = review.run, MOST_INPUT_BYTES
    if request := review.folder and read_if_there(f"{review.folder}/inputs/{JSON_INPUT}"):
        yield JSON_INPUT, request
        return
    for option, recorded in sorted(input_files(run), key=lambda each: not subject.uses(each[1]["name"])):
        name = f"{option}/{recorded['name']}"
        holds_plots = option == "plots" or name.lower().endswith(".xml")
        if holds_plots and recorded["url"] and not subject.uses(recorded["name"]):
            continue
        if not recorded["url"]:
            left_out.append(f"{option}: given from Python, and not as a file")
        elif (size := _size(run.moved(recorded["url"]))) > room:
            left_out.append(f"{name}: too large for a case file")
        elif file := _unchanged(run.moved(recorded["url"]), recorded["sha256"]):
            room -= size
            yield name, file.path.read_bytes()
        else:
            raise InputError(
                f"{recorded['name']} is missing or has changed since the run. Restore it, or screen again."
            )


def _unchanged(url: str, sha256: str) -> InputFile | None:
    try:
        (file,) = fetch(url, ())
    except NotFoundError:
        return None
    return file if file.sha256 == sha256 else None


def _size(url: str) -> int:
    fs, path = filesystem(url)
    with store_errors(url):
        return fs.size(path) if fs.exists(path) else 0
