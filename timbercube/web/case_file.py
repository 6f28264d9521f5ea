"""A shipment's case file: its own rows, plots, evidence and decisions, and the checksums of the files they came in.

The original files stay out, because a lab's sheet or a plot file holds other suppliers' data too.
"""

import hashlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from timbercube.reports.tables import csv_bytes
from timbercube.runs import lookups
from timbercube.runs.evidence_page import SHARED_INPUTS, Subject, input_files
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run
from timbercube.web.geojson import features
from timbercube.web.review import Review
from timbercube.web.templating import templates
from timbercube.web.workspace import Workspace

_ALL = 2**31 - 1
_OF_ORIGINALS = ("run", "input", "name", "sha256")


def write_case_file(target: Path, workspace: Workspace, review: Review, shipment: TableRow) -> None:
    run, key = review.run, {"key": shipment["shipment_key"]}
    subject, custody = Subject.of_shipment(run, shipment), workspace.custody(review, shipment)
    samples = run.query("SELECT * FROM samples WHERE shipment_key = $key ORDER BY sample_row", key)
    values = [name for name in samples.column_names if name.startswith("value:")]
    tested = samples.select(["sample_id", "file", "row", *values])
    grounds = lookups.claimed_grounds(run, samples["sample_row"].to_pylist(), _ALL)
    id = workspace.result(review, shipment["rank"]).shipment
    originals = list(_originals(workspace, review, id, subject))
    files = {
        "README.txt": templates.get_template("case_file.txt").render(shipment=shipment, run=review.summary).encode(),
        "evidence.html": review.evidence(subject, custody).encode(),
        "decisions.json": _json([each.model_dump() for each in custody.decisions]),
        "timeline.json": _json(workspace.register.timeline(id)),
        "shipments.csv": _csv(pa.Table.from_pylist([shipment]).select(run.record.tables["shipments"])),
        "samples.csv": _csv(samples.select(run.record.tables["samples"])),
        "values.csv": _csv(tested.rename_columns([name.removeprefix("value:") for name in tested.column_names])),
        "plots.geojson": _json({"type": "FeatureCollection", "features": features(grounds, ["p_value"])}),
        "originals.csv": _csv(pa.Table.from_pylist(originals, pa.schema(dict.fromkeys(_OF_ORIGINALS, pa.string())))),
        "run.json": _json(_how_it_was_run(run, subject)),
    }
    files["SHA256SUMS"] = "".join(
        f"{hashlib.sha256(each).hexdigest()}  {name}\n" for name, each in files.items()
    ).encode()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def _originals(workspace: Workspace, review: Review, id: str, subject: Subject) -> Iterator[dict[str, str]]:
    """The files that the shipment came in, up to this run. Other shipments' sheets and plot files are not named."""
    for result, batch in workspace.register.results(id):
        if batch.id == review.batch.id or (batch.id < review.batch.id and batch.state == "live"):
            files = batch.inputs
            if batch.id == review.batch.id and batch.kind == "given":
                files = {f"{option}/{file['name']}": file["sha256"] for option, file in input_files(review.run)}
            for path, sha256 in files.items():
                input, _, name = path.rpartition("/")
                if input in ("", *SHARED_INPUTS) or name in result.details["files"] or subject.uses(name):
                    yield {"run": batch.name, "input": input, "name": name, "sha256": sha256}


def _how_it_was_run(run: Run, subject: Subject) -> dict[str, Any]:
    """The part of run.json that says nothing of other shipments."""
    record = run.record
    inputs: dict[str, Any] = {"cube": {name: value for name, value in record.inputs["cube"].items() if name != "url"}}
    for option, file in subject.inputs(run):
        inputs.setdefault(option, []).append({"name": file["name"], "sha256": file["sha256"]})
    about = {name: getattr(record, name) for name in ("format_version", "key", "version", "job", "finished")}
    options = {
        name: value for name, value in record.options.items() if name in ("alpha", "watch", "comparable_labs", "lab")
    }
    return about | {"options": options, "inputs": inputs}


def _csv(table: pa.Table) -> bytes:
    return csv_bytes(table).to_pybytes()


def _json(content: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(content), indent=1)
