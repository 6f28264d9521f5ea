"""Enter a store of format 1, which release 0.2.0 wrote, into the register. None of its files is changed.

There, each batch has a `batch.json`, and each decision is a JSON file in `decisions/RUN/`.
"""

import hashlib
import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError
from sqlalchemy import select

from timbercube import storage
from timbercube.runs import lookups
from timbercube.runs.evidence_page import input_files
from timbercube.runs.record import RunRecord
from timbercube.runs.result import Run
from timbercube.web.answers import ReviewDecision, RunSummary
from timbercube.web.catalogue import Catalogue
from timbercube.web.register.schema import BatchRow, EventRow, ResultRow
from timbercube.web.register.writing import Writer, writing
from timbercube.web.store import BatchStore, DamagedBatchError, folder_name

_ORGANISATION = re.compile(r".+-[0-9a-f]{16}")
_BATCH = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_log = logging.getLogger(__name__)


class _BatchJson(BaseModel):
    summary: RunSummary
    run_folder: str


def migrate(catalogue: Catalogue) -> None:
    """If this is cut off, the next start goes on with it."""
    store = catalogue.store
    for organisation in filter(_ORGANISATION.fullmatch, storage.names_in(store.url)):
        register = catalogue.register(organisation)
        entered = {batch.name for batch in register.batches_where()}
        names = set(filter(_BATCH.fullmatch, storage.names_in(f"{store.url}/{organisation}/batches"))) - entered
        batches = [batch for name in names if (batch := _read_batch(catalogue, organisation, name))]
        for batch in sorted(batches, key=lambda batch: batch.created):
            _enter_batch(catalogue, batch)
        batches = register.batches_where()
        with writing(catalogue.database, organisation, "") as writer:
            if not writer.session.scalar(select(EventRow.id).filter_by(organisation=organisation, kind="decision")):
                enter_decisions(store, writer, batches)


def enter_decisions(store: BatchStore, writer: Writer, batches: Sequence[BatchRow], given: Run | None = None) -> None:
    """The decisions on these batches, or on the one that is a `given` run, in the order in which they were made."""
    made = [(each, batch) for batch in batches for each in _read_decisions(store, batch)]
    for decision, batch in sorted(made, key=lambda pair: pair[0].time):
        result = writer.session.scalar(select(ResultRow).filter_by(batch=batch.id, rank=decision.rank - 1))
        if given:
            # It may have been redone since, and then its ranks are others.
            ranks = [each["rank"] for each in lookups.shipments_called(given, decision.shipment_id)]
            rank = min(ranks, key=lambda rank: rank != decision.rank - 1, default=None)
            result = None if rank is None else writer.result(batch, given, rank)
        replace(writer, user=decision.user, time=decision.time).decide(batch, result, decision)


def _read_batch(catalogue: Catalogue, organisation: str, name: str) -> BatchRow | None:
    """None for an upload that was cut off."""
    folder = catalogue.store.folder(organisation, name)
    if (content := storage.read_if_there(f"{folder}/batch.json")) is None:
        return None
    try:
        stored = _BatchJson.model_validate_json(content)
    except ValidationError:
        _log.error("%s/batch.json is damaged, so that batch has lost its title and its user.", folder)
        created, simulated = datetime.strptime(name[:15], "%Y%m%d-%H%M%S"), catalogue.atlas.cube.simulated
        known = {"name": name, "title": name, "created": created.replace(tzinfo=UTC), "simulated": simulated}
        summary = RunSummary.model_validate(known | {"job": "screen", "samples": 0, "by": "sample", "alpha": 0.05})
        stored = _BatchJson(summary=summary, run_folder=f"run/{min(storage.names_in(f'{folder}/run'), default='')}")
    batch = BatchRow(organisation=organisation, name=name, kind="upload", created=stored.summary.created)
    batch.run_folder, batch.summary = stored.run_folder, stored.summary.model_dump(mode="json")
    batch.run_key, batch.damaged = "", ""
    return batch


def _enter_batch(catalogue: Catalogue, batch: BatchRow) -> None:
    inputs, run, recorded = f"{catalogue.store.folder(batch.organisation, batch.name)}/inputs", None, {}
    with suppress(DamagedBatchError):
        run = catalogue.review(batch).run
        batch.run_key, batch.fields = run.record.key, _fields(run.record) | {"name": batch.summary["title"]}
        recorded = {f"{option}/{file['name']}": file["sha256"] for option, file in input_files(run)}
    batch.inputs = {
        path: recorded.get(path) or hashlib.sha256(storage.read_bytes(f"{inputs}/{path}")).hexdigest()
        for path in sorted(storage.files_below(inputs))
    }
    with writing(catalogue.database, batch.organisation, batch.summary["user"]) as writer:
        replace(writer, time=batch.created).enter(batch, run)


def _fields(record: RunRecord) -> dict[str, str]:
    """The form's fields, as far as the run tells them. Meanings with a unit or a material came in a file."""
    options = record.options
    meanings = {header: name for header, name, unit, material in options.get("columns", ()) if not unit + material}
    fields = {name: options.get(name) for name in ("alpha", "watch", "comparable_labs", "by", "budget")}
    fields["meanings"] = meanings and json.dumps(meanings)
    return {name: ",".join(value) if isinstance(value, list) else str(value) for name, value in fields.items() if value}


def _read_decisions(store: BatchStore, batch: BatchRow) -> list[ReviewDecision]:
    folder, decisions = f"{store.url}/{batch.organisation}/decisions/{folder_name(batch.name)}", []
    names = [name for name in storage.names_in(folder) if name.endswith(".json") and not name.startswith(".")]
    contents = storage.concurrently(lambda name: storage.read_bytes(f"{folder}/{name}"), names, folder)
    for name, content in zip(names, contents, strict=True):
        try:
            decisions.append(ReviewDecision.model_validate_json(content))
        except ValidationError:
            _log.error("%s/%s is damaged, so that decision is not in the register. Make it again.", folder, name)
    return decisions
