"""`POST /screen`: the command line's job, on uploaded files or JSON."""

import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

import anyio
import msgspec
import pandas as pd
import pyarrow as pa
from fastapi import APIRouter, HTTPException, Request
from starlette.datastructures import FormData, UploadFile

from timbercube.errors import InputError, LimitError
from timbercube.inputs.lab.headers import is_known
from timbercube.inputs.sheets import read_batches
from timbercube.inputs.sources import gather_table
from timbercube.jobs.screen.job import screen
from timbercube.tiles.catalogue import Catalogue
from timbercube.tiles.review import Review
from timbercube.tiles.routes import Json, Offered

MAX_SAMPLES = 50_000
MAX_CHECKS = 500_000
MAX_FILES = 200
MAX_WAITING = 32
MAX_COLUMNS = 200
_MAX_NAME_BYTES = 200
_TABLES = ("samples", "manifest")
_FILES = (*_TABLES, "plots", "regions")
_Rows = list[dict[str, str | int | float | bool | None]]


class Options(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    alpha: float = 0.05
    watch: str | list[str] = []
    comparable_labs: bool = False


class Batch(Options, kw_only=True):
    """Tables are lists of rows, and plots and regions are GeoJSON. No field can name a path or URL."""

    samples: _Rows
    plots: dict[str, Any] | None = None
    manifest: _Rows | None = None
    regions: dict[str, Any] | None = None


def _bodies() -> dict[str, Any]:
    options, batch = msgspec.json.schema_components([Options, Batch])[1].values()
    file = {"type": "string", "format": "binary"}
    files = {"samples": file, "plots": {"type": "array", "items": file}, "manifest": file, "regions": file}
    form = {"type": "object", "required": ["samples"], "properties": files | options["properties"]}
    return {"multipart/form-data": {"schema": form}, "application/json": {"schema": batch}}


router = APIRouter()


@router.post("/screen", tags=["Screening"], openapi_extra={"requestBody": {"required": True, "content": _bodies()}})
async def screen_batch(request: Request, catalogue: Offered) -> Json:
    """Test samples against their claims. The answer has the command line's tables, and the name of a run to map."""
    turn: anyio.CapacityLimiter = request.app.state.screening_turn
    if turn.statistics().tasks_waiting >= MAX_WAITING:
        raise HTTPException(429, f"{MAX_WAITING} batches are waiting. Try again shortly.", {"Retry-After": "5"})
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        return await anyio.to_thread.run_sync(
            _screen, catalogue, partial(_from_json, await request.body()), limiter=turn
        )
    if kind != "multipart/form-data":
        raise HTTPException(415, "Send the samples as a file in multipart/form-data, or as rows in application/json.")
    async with request.form(max_files=MAX_FILES) as form:
        return await anyio.to_thread.run_sync(_screen, catalogue, partial(_from_form, form), limiter=turn)


def _screen(catalogue: Catalogue, arguments: Callable[[Path], dict[str, Any]]) -> Json:
    with tempfile.TemporaryDirectory(prefix="timbercube-") as folder:
        try:
            given = arguments(Path(folder))
            for name in _TABLES:
                if isinstance(given.get(name), Path):
                    _check_rows(given[name], catalogue)
            run = screen(catalogue.atlas.cube, **given, max_checks=MAX_CHECKS)
        except msgspec.DecodeError as error:
            raise InputError(f"The request cannot be used: {error}. /docs describes it.") from None
        except InputError as error:
            raise type(error)(re.sub(rf"{re.escape(folder)}/\w+/", "", str(error))) from None
    run.name = f"upload-{token_hex(4)}"
    catalogue.keep(Review(run))
    tables = {name: pa.concat_tables(run.public(name)).to_pylist() for name in run.record.tables}
    about = {"run": run.name, "cube_id": run.atlas.cube.id, "simulated_cube": run.atlas.cube.simulated}
    return Json(about | {"columns": run.record.columns, "notes": run.record.notes} | tables)


def _from_json(body: bytes, _folder: Path) -> dict[str, Any]:
    try:
        given = msgspec.structs.asdict(msgspec.json.decode(body, type=Batch))
    except (RecursionError, UnicodeError):
        raise InputError("The JSON is nested too deeply, or is not UTF-8. Send plain rows and GeoJSON.") from None
    return given | {name: _frame(name, given[name]) for name in _TABLES if given[name] is not None}


def _frame(name: str, rows: _Rows) -> pd.DataFrame:
    if not rows:
        raise InputError(f"{name} has no rows. Give a list of objects, each with a row's columns.")
    # Rows with different keys would make a table far larger than the request.
    if len(rows) > MAX_SAMPLES or len(set().union(*rows)) > MAX_COLUMNS:
        raise LimitError(f"{name} is past the limit of {MAX_SAMPLES:,} rows of {MAX_COLUMNS} columns. Split it.")
    return pd.DataFrame(rows, dtype=object)


def _from_form(form: FormData, folder: Path) -> dict[str, Any]:
    fields = {name: value for name, value in form.items() if name not in _FILES and value != ""}
    given = msgspec.structs.asdict(msgspec.convert(fields, Options, strict=False))
    for name in _FILES:
        # A form sends an empty part for a file that was not chosen.
        parts = [part for part in form.getlist(name) if (part if isinstance(part, str) else part.filename or part.size)]
        paths = [_save(name, part, folder / name) for part in parts]
        if name in _TABLES and len(paths) > 1:
            raise InputError(f"{len(paths)} files were sent as {name}. Send one, with all the rows.")
        if paths:
            given[name] = paths if len(paths) > 1 else paths[0]
    if "samples" not in given:
        raise InputError("No samples were sent. Attach the lab's sheet as a file called samples.")
    return given


def _save(field: str, part: UploadFile | str, folder: Path) -> Path:
    if isinstance(part, str):
        raise InputError(f"{field} is text, and the server opens no path or URL. Attach the file itself.")
    # Claims name plot files, so a name is kept, but for its folders and what fsspec would read as a protocol.
    name = re.sub(r"[\x00-\x1f]|:(?=:)", "_", re.split(r"[/\\]", part.filename or "")[-1]).lstrip(". ") or field
    if len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
        raise InputError(f"A file's name is past the limit of {_MAX_NAME_BYTES} bytes. Rename it.")
    folder.mkdir(exist_ok=True)
    if (path := folder / name).exists():
        raise InputError(f"Two files are called {name}, so claims cannot tell them apart. Rename one.")
    with path.open("wb") as file:
        shutil.copyfileobj(part.file, file)
    return path


def _check_rows(sheet: Path, catalogue: Catalogue) -> None:
    """A compressed sheet can hold millions of rows within the limit on bytes."""
    (file,), rows = gather_table(sheet).source, 0
    for batch in read_batches(file, partial(is_known, wanted=tuple(catalogue.atlas.cube.analytes))):
        if (rows := rows + len(batch)) > MAX_SAMPLES:
            raise LimitError(f"{file.name} is past the limit of {MAX_SAMPLES:,} rows. Use `timbercube screen`.")
