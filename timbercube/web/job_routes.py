"""The routes that run the command line's jobs on an upload, and keep the result as a batch."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import anyio
import pyarrow as pa
from fastapi import APIRouter, HTTPException, Query, Request
from starlette.datastructures import FormData

import timbercube
from timbercube import storage
from timbercube.errors import InputError
from timbercube.web import answers
from timbercube.web.catalogue import Workspace
from timbercube.web.dependencies import Json, Own
from timbercube.web.preview import preview
from timbercube.web.review import summarise
from timbercube.web.store import StoredBatch
from timbercube.web.uploads import JobFields, JobForm, Upload, check_rows, file_name, read_upload

MAX_CHECKS = 500_000
MAX_FILES = 200
MAX_WAITING = 32
_MAX_FOLDER_CHARACTERS = 50


class ScreenFields(JobFields, kw_only=True):
    alpha: float = 0.05
    watch: str | list[str] = []  # noqa: RUF012
    comparable_labs: bool = False
    without_history: bool = False


class LocateFields(JobFields, kw_only=True):
    by: Literal["shipment", "supplier"] | None = None
    comparable_labs: bool = False


class CompareFields(JobFields, kw_only=True):
    a: str | list[str]
    b: str | list[str]
    comparable_labs: bool = False


class PlanFields(JobFields, kw_only=True):
    budget: int
    alpha: float = 0.05
    seed: int = 0
    watch: str | list[str] = []  # noqa: RUF012
    without_history: bool = False


FORMS = {
    "screen": JobForm(ScreenFields, ("samples", "plots", "manifest", "regions", "columns", "bridge")),
    "locate": JobForm(LocateFields, ("samples", "manifest", "regions", "columns", "bridge")),
    "compare": JobForm(CompareFields, ("samples", "manifest", "regions", "columns", "bridge")),
    "plan": JobForm(PlanFields, ("manifest", "plots", "regions", "columns")),
}
_PREVIEW = JobForm(JobFields, FORMS["screen"].inputs)
Tables = Annotated[bool, Query(description="Whether the answer holds the tables. They can be downloaded later.")]
router = APIRouter(tags=["Jobs"])


@router.post("/screen", response_model=answers.ScreenAnswer, openapi_extra=FORMS["screen"].openapi)
async def screen(request: Request, workspace: Own, tables: Tables = True) -> Json:
    """Test samples against their claims. Your organisation's earlier screenings are the history."""
    return await _in_turn(request, FORMS["screen"], partial(_run_job, "screen", workspace, tables))


@router.post("/locate", response_model=answers.LocateAnswer, openapi_extra=FORMS["locate"].openapi)
async def locate(request: Request, workspace: Own, tables: Tables = True) -> Json:
    """Estimate where each sample, shipment or supplier's wood grew."""
    return await _in_turn(request, FORMS["locate"], partial(_run_job, "locate", workspace, tables))


@router.post("/compare", response_model=answers.CompareAnswer, openapi_extra=FORMS["compare"].openapi)
async def compare(request: Request, workspace: Own, tables: Tables = True) -> Json:
    """Weigh the origins `a` and `b` against each other."""
    return await _in_turn(request, FORMS["compare"], partial(_run_job, "compare", workspace, tables))


@router.post("/plan", response_model=answers.PlanAnswer, openapi_extra=FORMS["plan"].openapi)
async def plan(request: Request, workspace: Own, tables: Tables = True) -> Json:
    """Choose which of a manifest's shipments to sample."""
    return await _in_turn(request, FORMS["plan"], partial(_run_job, "plan", workspace, tables))


@router.post("/preview", response_model=answers.BatchReading, openapi_extra=_PREVIEW.openapi)
async def preview_batch(request: Request, workspace: Own) -> Json:
    """What would be read from a batch's files. Nothing is tested or kept."""

    def work(upload: Upload, scratch: Path) -> Json:
        answer = preview(upload.inputs(scratch.as_posix()), workspace.catalogue.atlas.cube)
        answer.error = answer.error and _without_folder(answer.error, scratch.as_posix())
        return Json(answer.model_dump())

    return await _in_turn(request, _PREVIEW, work)


async def _in_turn(request: Request, form: JobForm, work: Callable[[Upload, Path], Json]) -> Json:
    """One upload is worked on at a time, so that tiles are still served meanwhile."""

    def read_and_work(body: FormData | bytes) -> Json:
        with storage.scratch_folder() as scratch:
            try:
                upload = read_upload(form, body, Path(scratch))
                check_rows(upload, request.app.state.catalogue.atlas.cube.analytes)
                return work(upload, Path(scratch))
            except InputError as error:
                raise type(error)(_without_folder(str(error), Path(scratch).as_posix())) from None

    turn: anyio.CapacityLimiter = request.app.state.upload_turn
    if turn.statistics().tasks_waiting >= MAX_WAITING:
        raise HTTPException(429, f"{MAX_WAITING} batches are waiting. Try again shortly.", {"Retry-After": "5"})
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        return await anyio.to_thread.run_sync(read_and_work, await request.body(), limiter=turn)
    if kind != "multipart/form-data":
        raise HTTPException(415, "Send files in multipart/form-data, or rows in application/json.")
    async with request.form(max_files=MAX_FILES) as body:
        return await anyio.to_thread.run_sync(read_and_work, body, limiter=turn)


def _run_job(job: str, workspace: Workspace, tables: bool, upload: Upload, scratch: Path) -> Json:
    user, store, cube = workspace.user, workspace.store, workspace.catalogue.atlas.cube
    if (required := FORMS[job].inputs[0]) not in upload.files | upload.values:
        raise InputError(f"No {required} came with the request. Attach the table as a file called {required}.")
    options = dict(upload.options)
    title = " ".join(options.pop("name").split()) or next((each.stem for each in upload.files.get(required, ())), job)
    if not options.pop("without_history", True):
        options["history"] = workspace.history()
    if job == "screen":
        options["max_checks"] = MAX_CHECKS
    with store.new_batch(user.organisation) as name:
        folder = store.folder(user.organisation, name)
        # The run's report is headed by its folder's name.
        run_folder = f"run/{file_name(title[:_MAX_FOLDER_CHARACTERS]) or job}"
        try:
            _keep_files(scratch, f"{folder}/inputs")
            inputs = upload.inputs(f"{folder}/inputs")
            run = getattr(timbercube, job)(cube, out=f"{folder}/{run_folder}", **inputs, **options)
        except InputError as error:
            raise type(error)(_without_folder(str(error), f"{folder}/inputs")) from None
        summary = summarise(run, name, title, datetime.now(UTC), user.name)
        store.add(user.organisation, StoredBatch(summary=summary, run_folder=run_folder))
    answer = {"run": name, "cube_id": cube.id, "simulated_cube": cube.simulated}
    answer |= {"columns": run.record.columns, "notes": run.record.notes}
    return Json(answer | {each: pa.concat_tables(run.public(each)).to_pylist() for each in run.record.tables if tables})


def _keep_files(scratch: Path, folder: str) -> None:
    """The job reads these copies, so that its record names files that last."""
    files = [path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file()]
    storage.concurrently(
        lambda name: storage.write_bytes(f"{folder}/{name}", (scratch / name).read_bytes()), files, folder
    )


def _without_folder(message: str, folder: str) -> str:
    """Users know their files by name, and where the server keeps them is the operator's business."""
    return re.sub(rf"{re.escape(folder)}/(\w+/)?", "", message)
