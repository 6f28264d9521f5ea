"""The routes that run jobs: each of the command line's on an upload, and those that withdraw or screen again."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import pyarrow as pa
from fastapi import APIRouter, HTTPException, Query, Request
from starlette.datastructures import FormData

from timbercube import storage
from timbercube.errors import InputError
from timbercube.web import answers
from timbercube.web.dependencies import Json, Own
from timbercube.web.intake import Job, purge, screen_all_again
from timbercube.web.preview import BatchReading, preview
from timbercube.web.replacing import laid_over
from timbercube.web.uploads import JobFields, JobForm, check_rows, read_upload
from timbercube.web.users import OPERATOR
from timbercube.web.workspace import MAX_NOTE_CHARACTERS, Workspace

MAX_FILES = 200


class ScreenFields(JobFields, kw_only=True):
    alpha: float = 0.05
    watch: str | list[str] = []  # noqa: RUF012
    lab: str | None = None
    comparable_labs: bool = False
    without_history: bool = False


class LocateFields(JobFields, kw_only=True):
    by: Literal["shipment", "supplier"] | None = None
    lab: str | None = None
    comparable_labs: bool = False


class CompareFields(JobFields, kw_only=True):
    a: str | list[str]
    b: str | list[str]
    lab: str | None = None
    comparable_labs: bool = False


class PlanFields(JobFields, kw_only=True):
    budget: int
    alpha: float = 0.05
    seed: int | None = None
    watch: str | list[str] = []  # noqa: RUF012
    without_history: bool = False


FORMS = {
    "screen": JobForm(ScreenFields, ("samples", "plots", "manifest", "regions", "columns", "bridge")),
    "locate": JobForm(LocateFields, ("samples", "manifest", "regions", "columns", "bridge")),
    "compare": JobForm(CompareFields, ("samples", "manifest", "regions", "columns", "bridge")),
    "plan": JobForm(PlanFields, ("manifest", "plots", "regions", "columns")),
}
# A job needs one of these inputs.
_NEEDS = {"screen": ("samples", "manifest"), "locate": ("samples",), "compare": ("samples",), "plan": ("manifest",)}
Tables = Annotated[bool, Query(description="Whether the answer holds the tables. They can be downloaded later.")]
Replaces = Annotated[
    str, Query(description="A batch to withdraw. Its files and fields are kept unless you send others.")
]
router = APIRouter(tags=["Jobs"])


@router.post("/screen", response_model=answers.ScreenAnswer, openapi_extra=FORMS["screen"].openapi)
async def screen(request: Request, workspace: Own, tables: Tables = True, replaces: Replaces = "") -> Json:
    """Test samples against their claims, or check paperwork alone. Each shipment's earlier results count too."""
    return await _in_turn(request, workspace, "screen", replaces, partial(_keep, workspace, tables))


@router.post("/locate", response_model=answers.LocateAnswer, openapi_extra=FORMS["locate"].openapi)
async def locate(request: Request, workspace: Own, tables: Tables = True, replaces: Replaces = "") -> Json:
    """Estimate where each sample, shipment or supplier's wood grew."""
    return await _in_turn(request, workspace, "locate", replaces, partial(_keep, workspace, tables))


@router.post("/compare", response_model=answers.CompareAnswer, openapi_extra=FORMS["compare"].openapi)
async def compare(request: Request, workspace: Own, tables: Tables = True, replaces: Replaces = "") -> Json:
    """Weigh the origins `a` and `b` against each other."""
    return await _in_turn(request, workspace, "compare", replaces, partial(_keep, workspace, tables))


@router.post("/plan", response_model=answers.PlanAnswer, openapi_extra=FORMS["plan"].openapi)
async def plan(request: Request, workspace: Own, tables: Tables = True, replaces: Replaces = "") -> Json:
    """Choose which of a manifest's shipments to sample."""
    return await _in_turn(request, workspace, "plan", replaces, partial(_keep, workspace, tables))


@router.post("/preview", response_model=BatchReading, openapi_extra=FORMS["screen"].openapi)
async def preview_batch(
    request: Request,
    workspace: Own,
    job: Literal["screen", "locate", "compare", "plan"] = "screen",
    replaces: Replaces = "",
) -> Json:
    """Run a job and keep nothing: what is read from the files, and what is wrong with them."""
    return await _in_turn(request, workspace, job, replaces, partial(_preview, workspace))


@router.delete("/runs/{run}", status_code=204, tags=["Runs"])
async def withdraw(
    request: Request,
    workspace: Own,
    run: str,
    reason: Annotated[str, Query(max_length=MAX_NOTE_CHARACTERS)] = "",
    for_good: Annotated[bool, Query(alias="purge", description="Also erase its files. Only for the operator.")] = False,
) -> None:
    """Take a batch out of every verdict. It is kept, with its decisions, and the log says who withdrew it and why."""
    work = partial(workspace.intake.withdraw, unquote(run), reason)
    if for_good:
        _require_operator(workspace, "purge a batch")
        work = partial(purge, workspace.catalogue, unquote(run), reason)
    await request.app.state.turns.take(workspace.organisation, work)


@router.post("/screen-again")
async def screen_again(request: Request, workspace: Own) -> answers.ScreenedAgain:
    """Screen every organisation's register again, on the cube that is now served. Only for the operator."""
    _require_operator(workspace, "screen the register again")
    return await request.app.state.turns.take(workspace.organisation, partial(screen_all_again, workspace.catalogue))


async def _in_turn(
    request: Request, workspace: Workspace, job: str, replaces: str, work: Callable[[Job], Json]
) -> Json:
    def read_and_work(body: FormData | bytes) -> Json:
        form, replaced = FORMS[job], None
        if replaces:
            replaced = workspace.intake.replaceable(replaces, job)
            body = laid_over(body, replaced, workspace.catalogue.store)
        with storage.scratch_folder() as scratch:
            try:
                upload = read_upload(form, body, Path(scratch))
                if (upload.files | upload.values).keys().isdisjoint(needs := _NEEDS[job]):
                    remedy = f"Attach the table as a file called {needs[0]}."
                    raise InputError(f"No {' or '.join(needs)} came with the request. {remedy}")
                check_rows(upload, workspace.catalogue.atlas.cube.analytes)
                sent = () if isinstance(body, bytes) else body.items()
                fields = {name: value for name, value in sent if isinstance(value, str) and value}
                return work(Job(job, upload, Path(scratch), fields, replaced))
            except InputError as error:
                raise type(error)(_without_folder(str(error), scratch)) from None

    take = partial(request.app.state.turns.take, workspace.organisation)
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        return await take(partial(read_and_work, await request.body()))
    # A replacement may change a field and send no file.
    if kind != "multipart/form-data" and not (replaces and kind == "application/x-www-form-urlencoded"):
        raise HTTPException(415, "Send files in multipart/form-data, or rows in application/json.")
    async with request.form(max_files=MAX_FILES) as body:
        return await take(partial(read_and_work, body))


def _keep(workspace: Workspace, tables: bool, job: Job) -> Json:
    run, warnings = workspace.intake.add(job)
    cube = workspace.catalogue.atlas.cube
    answer: dict[str, Any] = {"run": run.name, "cube_id": cube.id, "simulated_cube": cube.simulated}
    answer |= {"columns": run.record.columns, "notes": [*warnings, *run.record.notes]}
    return Json(answer | {each: pa.concat_tables(run.public(each)).to_pylist() for each in run.record.tables if tables})


def _preview(workspace: Workspace, job: Job) -> Json:
    inputs, cube = job.upload.inputs(job.scratch.as_posix()), workspace.catalogue.atlas.cube
    answer = preview(inputs, cube, partial(workspace.intake.trial, job))
    answer.error = answer.error and _without_folder(answer.error, str(job.scratch))
    return Json(answer.model_dump())


def _require_operator(workspace: Workspace, deed: str) -> None:
    if workspace.user != OPERATOR:
        raise HTTPException(403, f"Only the operator may {deed}.")


def _without_folder(message: str, folder: str) -> str:
    """Users know their files by name."""
    return re.sub(rf"{re.escape(Path(folder).as_posix())}/(\w+/)?", "", message)
