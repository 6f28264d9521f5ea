"""Turn a request's form or JSON into a job's arguments. No field can name a path or a URL."""

import re
import shutil
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pandas as pd
from starlette.datastructures import FormData, UploadFile

from timbercube.errors import InputError, LimitError
from timbercube.inputs.columns import ColumnMap, read_columns
from timbercube.inputs.sources import gather_manifest, gather_table
from timbercube.inputs.tables import count_rows
from timbercube.locations import without_devices
from timbercube.storage import InputFile
from timbercube.web.store import JSON_INPUT

MAX_SAMPLES = 50_000
MAX_COLUMNS = 200
_MAX_NAME_BYTES = 200
_TABLES = ("samples", "manifest", "bridge")
_SHAPES = ("plots", "regions")
_Rows = list[dict[str, str | int | float | bool | None]]
_Meanings = dict[str, str | None]
# msgspec names Python's types, which mean nothing to someone who filled in a form.
_EXPECTED = {"int": "a whole number", "float": "a number", "str": "text", "bool": "true or false"}
_EXPECTED |= {"array": "a list", "object": "an object with named entries"}


class Correction(msgspec.Struct, forbid_unknown_fields=True):
    """What a header means, as in a row of a `columns` table."""

    means: str
    unit: str = ""
    material: str = ""


class JobFields(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=100, description="What to call the batch.")] = ""


@dataclass(frozen=True)
class JobForm:
    """What a job's route takes: its options, and `inputs` as files or as JSON."""

    options: type[JobFields]
    inputs: tuple[str, ...]

    @cached_property
    def json(self) -> Any:
        """Tables are lists of rows, plots and regions are GeoJSON, and `columns` maps headers to their meanings."""
        types: dict[str, Any] = dict.fromkeys(_TABLES, _Rows) | dict.fromkeys(_SHAPES, dict[str, Any])
        fields: list[Any] = [(name, types.get(name, _Meanings) | None, None) for name in self.inputs]
        return msgspec.defstruct("Batch", fields, bases=(self.options,), kw_only=True)

    @property
    def openapi(self) -> dict[str, Any]:
        options, json = msgspec.json.schema_components([self.options, self.json])[1].values()
        file = {"type": "string", "format": "binary"}
        files = {name: {"type": "array", "items": file} for name in self.inputs}
        form = {"type": "object", "required": options["required"], "properties": files | options["properties"]}
        content = {"multipart/form-data": {"schema": form}, "application/json": {"schema": json}}
        return {"requestBody": {"required": True, "content": content}}


@dataclass
class Upload:
    """`files` lie in the scratch folder, below a folder named after their input. `values` were given as JSON."""

    options: dict[str, Any]
    files: dict[str, list[Path]] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def inputs(self, folder: str) -> dict[str, Any]:
        """The job's inputs, where the files lie below `folder`. A job takes several tables as their folder."""
        inputs: dict[str, Any] = {}
        for name, files in self.files.items():
            urls = [f"{folder}/{name}/{file.name}" for file in files]
            inputs[name] = urls[0] if len(urls) == 1 else urls if name in _SHAPES else f"{folder}/{name}"
        return inputs | self.values


def read_upload(job: JobForm, body: FormData | bytes, scratch: Path) -> Upload:
    try:
        return _from_json(job, body, scratch) if isinstance(body, bytes) else _from_form(job, body, scratch)
    except msgspec.ValidationError as error:
        raise InputError(_in_plain_words(str(error))) from None
    except msgspec.DecodeError as error:
        raise InputError(f"The request cannot be used: {error}. /docs describes it.") from None
    except (RecursionError, UnicodeError):
        raise InputError("The JSON is nested too deeply, or is not UTF-8. Send plain rows and GeoJSON.") from None


def check_rows(upload: Upload, analytes: list[str]) -> None:
    """A compressed sheet can hold millions of rows within the limit on bytes."""
    for name in _TABLES:
        rows = 0
        for file in (file for path in upload.files.get(name, ()) for file in _gather(name, path)):
            # The job says what is wrong with a file that cannot be read, and knows whether it can go on without it.
            if (rows := rows + count_rows(file, MAX_SAMPLES)) > MAX_SAMPLES:
                raise LimitError(f"{file.name} is past the limit of {MAX_SAMPLES:,} rows. Use the command line.")


def file_name(text: str) -> str:
    """As much of a name as is safe on every disk and in a URL. Claims name plot files, so little may change."""
    name = re.sub(r'[\x00-\x1f<>:"|?*/\\]', "_", text).strip(". ")
    return without_devices(name) if sys.platform == "win32" else name


def _in_plain_words(complaint: str) -> str:
    """
    >>> _in_plain_words("Expected `int`, got `str` - at `$.budget`")
    'The field budget must be a whole number. Correct it.'
    """
    rule, _, place = complaint.partition(" - at `$")
    where = f"The field {place.strip('.`')}" if place else "The request"
    if named := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", rule):
        problem = (
            "is needed. Fill it in" if named[1] == "missing required" else "is not known here. /docs lists the fields"
        )
        return f"The field {named[2]} {problem}."
    if limit := re.fullmatch(r"Expected `str` of length <= (\d+)", rule):
        return f"{where} is past the limit of {limit[1]} characters. Shorten it."
    if expected := re.match(r"Expected `(.*?)`", rule):
        kinds = [_EXPECTED[kind] for kind in expected[1].split(" | ") if kind in _EXPECTED]
        return f"{where} must be {' or '.join(kinds)}. Correct it."
    return f"{where} has a value that cannot be used. /docs lists those that can."


def _from_json(job: JobForm, body: bytes, scratch: Path) -> Upload:
    options = msgspec.structs.asdict(msgspec.json.decode(body, type=job.json))
    given = {name: value for name in job.inputs if (value := options.pop(name)) is not None}
    (scratch / JSON_INPUT).write_bytes(body)
    return Upload(options, values=given | {name: _frame(name, given[name]) for name in _TABLES if name in given})


def _frame(name: str, rows: _Rows) -> pd.DataFrame:
    if not rows:
        raise InputError(f"{name} has no rows. Give a list of objects, each with a row's columns.")
    # Rows with different keys would make a table far larger than the request.
    if len(rows) > MAX_SAMPLES or len(set().union(*rows)) > MAX_COLUMNS:
        raise LimitError(f"{name} is past the limit of {MAX_SAMPLES:,} rows of {MAX_COLUMNS} columns. Split it.")
    return pd.DataFrame(rows, dtype=object)


def _from_form(job: JobForm, form: FormData, scratch: Path) -> Upload:
    fields = {name: value for name, value in form.items() if name not in job.inputs and value != ""}
    corrections = fields.pop("meanings", None)
    upload = Upload(msgspec.structs.asdict(msgspec.convert(fields, job.options, strict=False)))
    for name in job.inputs:
        # A form sends an empty part for a file that was not chosen.
        parts = [part for part in form.getlist(name) if (part if isinstance(part, str) else part.filename or part.size)]
        if parts:
            upload.files[name] = [_save(name, part, scratch / name) for part in parts]
        if len(parts) > 1 and name not in _SHAPES:
            _check_all_are_read(name, upload.files[name])
    if isinstance(corrections, str):
        upload.values["columns"] = _corrected(upload, corrections, scratch)
    return upload


def _check_all_are_read(name: str, files: list[Path]) -> None:
    """In a folder, a job passes over what does not look like a table. No file that was sent may vanish so."""
    read = {file.name for file in _gather(name, files[0].parent)}
    if passed_over := [file.name for file in files if file.name not in read]:
        raise InputError(f"{passed_over[0]} cannot be read as {name}. Remove it, or save it as CSV or XLSX.")


def _gather(name: str, path: Path) -> list[InputFile]:
    return (gather_manifest if name == "manifest" else gather_table)(path).source


def _corrected(upload: Upload, corrections: str, scratch: Path) -> ColumnMap:
    """The page's corrections, laid over those of a `columns` file. Each is a meaning alone, or one with its unit."""
    given = msgspec.json.decode(corrections, type=dict[str, Correction | str | None])
    whole = {header: each if isinstance(each, Correction) else Correction(each or "") for header, each in given.items()}
    rows = [(header, each.means, each.unit, each.material) for header, each in whole.items()]
    corrected = read_columns(pd.DataFrame(rows, columns=["header", "means", "unit", "material"]) if rows else None)
    saved = read_columns(upload.inputs(str(scratch)).get("columns")).meanings
    return ColumnMap((*(each for each in saved if not corrected.meaning(each.header)), *corrected.meanings))


def _save(field: str, part: UploadFile | str, folder: Path) -> Path:
    if isinstance(part, str):
        raise InputError(f"{field} is text, and the server opens no path or URL. Attach the file itself.")
    name = file_name(re.split(r"[/\\]", part.filename or "")[-1]) or field
    if len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
        raise InputError(f"A file's name is past the limit of {_MAX_NAME_BYTES} bytes. Rename it.")
    folder.mkdir(exist_ok=True)
    if (path := folder / name).exists():
        raise InputError(f"Two files are called {name}, so claims cannot tell them apart. Remove or rename one.")
    with path.open("wb") as file:
        shutil.copyfileobj(part.file, file)
    return path
