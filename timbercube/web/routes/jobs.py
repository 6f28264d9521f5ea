"""The routes that run jobs: each of the command line's on an upload, and those that withdraw or screen again."""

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
from timbercube.web.forms import FORMS
from timbercube.web.intake import purge, screen_all_again
from timbercube.web.preview import BatchReading, preview
from timbercube.web.register.schema import BatchRow
from timbercube.web.replacing import laid_over
from timbercube.web.routes.dependencies import Json, Own
from timbercube.web.uploads import Upload, read_upload
from timbercube.web.users import OPERATOR
from timbercube.web.wording import without_folders
from timbercube.web.workspace import MAX_NOTE_CHARACTERS, Workspace

MAX_FILES = 200
Tables = Annotated[bool, Query(description="Whether the answer holds the tables. They can be downloaded later.")]
Replaces = Annotated[
    str, Query(description="A batch to withdraw. Its files and fields are kept unless you send others.")
]
router = APIRouter(tags=["Jobs"])


def _add_route(job: str, answer: type[answers.JobAnswer], description: str) -> None:
    @router.post(f"/{job}", name=job, description=description, response_model=answer, openapi_extra=FORMS[job].openapi)
    async def run_job(request: Request, workspace: Own, tables: Tables = True, replaces: Replaces = "") -> Json:
        return await _in_turn(request, workspace, job, replaces, partial(_keep, workspace, tables))


_add_route("screen", answers.ScreenAnswer, "Test samples and paperwork. Each shipment's earlier results count too.")
_add_route("locate", answers.LocateAnswer, "Estimate where each sample, shipment or supplier's wood grew.")
_add_route("compare", answers.CompareAnswer, "Weigh the origins `a` and `b` against each other.")
_add_route("plan", answers.PlanAnswer, "Choose which of a manifest's shipments to sample.")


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
    request: Request, workspace: Workspace, job: str, replaces: str, work: Callable[[Upload, BatchRow | None], Json]
) -> Json:
    """Wait for the organisation's turn, and then `work` on the request's upload and the batch that it replaces."""

    def read_and_work(body: FormData | bytes) -> Json:
        if replaced := workspace.intake.replaceable(replaces, job) if replaces else None:
            body = laid_over(body, replaced, workspace.catalogue.store)
        with storage.scratch_folder() as scratch:
            try:
                return work(read_upload(job, body, Path(scratch)), replaced)
            except InputError as error:
                raise type(error)(without_folders(str(error), Path(scratch).as_posix())) from None

    take = partial(request.app.state.turns.take, workspace.organisation)
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        return await take(partial(read_and_work, await request.body()))
    # A replacement may change a field and send no file.
    if kind != "multipart/form-data" and not (replaces and kind == "application/x-www-form-urlencoded"):
        raise HTTPException(415, "Send files in multipart/form-data, or rows in application/json.")
    async with request.form(max_files=MAX_FILES) as body:
        return await take(partial(read_and_work, body))


def _keep(workspace: Workspace, tables: bool, upload: Upload, replaced: BatchRow | None) -> Json:
    run, warnings = workspace.intake.add(upload, replaced)
    cube = workspace.catalogue.atlas.cube
    answer: dict[str, Any] = {"run": run.name, "cube_id": cube.id, "simulated_cube": cube.simulated}
    answer |= {"columns": run.record.columns, "notes": [*warnings, *run.record.notes]}
    return Json(answer | {each: pa.concat_tables(run.public(each)).to_pylist() for each in run.record.tables if tables})


def _preview(workspace: Workspace, upload: Upload, replaced: BatchRow | None) -> Json:
    answer = preview(upload.inputs(), workspace.catalogue.atlas.cube, partial(workspace.intake.trial, upload, replaced))
    answer.error = answer.error and without_folders(answer.error, upload.scratch.as_posix())
    return Json(answer.model_dump())


def _require_operator(workspace: Workspace, deed: str) -> None:
    if workspace.user != OPERATOR:
        raise HTTPException(403, f"Only the operator may {deed}.")
