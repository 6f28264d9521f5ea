"""Turn a request's form or JSON into a job's arguments. No field can name a path or a URL."""

import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
from starlette.datastructures import FormData, UploadFile

from timbercube.errors import InputError, LimitError
from timbercube.inputs.columns import ColumnMap, read_columns
from timbercube.inputs.sources import gather_manifest, gather_table
from timbercube.inputs.tables import count_rows
from timbercube.locations import without_devices
from timbercube.web.forms import FORMS, SHAPES, TABLES, JsonRows
from timbercube.web.store import JSON_INPUT

MAX_SAMPLES = 50_000
MAX_COLUMNS = 200
_MAX_NAME_BYTES = 200
# msgspec names Python's types, which mean nothing to someone who filled in a form.
_EXPECTED = {"int": "a whole number", "float": "a number", "str": "text", "bool": "true or false"}
_EXPECTED |= {"array": "a list", "object": "an object with named entries"}


class HeaderMeaning(msgspec.Struct, forbid_unknown_fields=True):
    """What a header means, as in a row of a `columns` table."""

    means: str
    unit: str = ""
    material: str = ""


@dataclass
class Upload:
    """A request to run a `job`, with its `options`. `posted` are a form's text fields as they were sent.

    `files` lie in `scratch`, below a folder named after their input. `values` are the inputs that were given as JSON.
    """

    job: str
    scratch: Path
    options: dict[str, Any]
    posted: dict[str, str] = field(default_factory=dict)
    files: dict[str, list[Path]] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        tables = self.files.get("samples") or self.files.get("manifest")
        return " ".join(self.options["name"].split()) or (tables[0].stem if tables else self.job)

    def inputs(self, folder: str = "") -> dict[str, Any]:
        """The job's inputs, from `scratch` or from its copy in `folder`. A job takes several tables as their folder."""
        folder, inputs = folder or self.scratch.as_posix(), dict[str, Any]()
        for name, files in self.files.items():
            urls = [f"{folder}/{name}/{file.name}" for file in files]
            inputs[name] = urls[0] if len(urls) == 1 else urls if name in SHAPES else f"{folder}/{name}"
        return inputs | self.values


def read_upload(job: str, body: FormData | bytes, scratch: Path) -> Upload:
    try:
        upload = _from_json(job, body, scratch) if isinstance(body, bytes) else _from_form(job, body, scratch)
    except msgspec.ValidationError as error:
        raise InputError(_in_plain_words(str(error))) from None
    except msgspec.DecodeError as error:
        raise InputError(f"The request cannot be used: {error}. /docs describes it.") from None
    except (RecursionError, UnicodeError):
        raise InputError("The JSON is nested too deeply, or is not UTF-8. Send plain rows and GeoJSON.") from None
    if upload.inputs().keys().isdisjoint(needs := FORMS[job].needs):
        remedy = f"Attach the table as a file called {needs[0]}."
        raise InputError(f"No {' or '.join(needs)} came with the request. {remedy}")
    return upload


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


def _from_json(job: str, body: bytes, scratch: Path) -> Upload:
    upload = Upload(job, scratch, msgspec.structs.asdict(msgspec.json.decode(body, type=FORMS[job].json)))
    for name in FORMS[job].inputs:
        if (given := upload.options.pop(name)) is not None:
            upload.values[name] = _frame(name, given) if name in TABLES else given
    (scratch / JSON_INPUT).write_bytes(body)
    return upload


def _frame(name: str, rows: JsonRows) -> pd.DataFrame:
    if not rows:
        raise InputError(f"{name} has no rows. Give a list of objects, each with a row's columns.")
    # Rows with different keys would make a table far larger than the request.
    if len(rows) > MAX_SAMPLES or len(set().union(*rows)) > MAX_COLUMNS:
        raise LimitError(f"{name} is past the limit of {MAX_SAMPLES:,} rows of {MAX_COLUMNS} columns. Split it.")
    return pd.DataFrame(rows, dtype=object)


def _from_form(job: str, form: FormData, scratch: Path) -> Upload:
    inputs = FORMS[job].inputs
    fields = {name: value for name, value in form.items() if name not in inputs and value != ""}
    posted = {name: value for name, value in fields.items() if isinstance(value, str)}
    fields.pop("meanings", None)
    options = msgspec.structs.asdict(msgspec.convert(fields, FORMS[job].fields, strict=False))
    upload = Upload(job, scratch, options, posted)
    for name in inputs:
        # A form sends an empty part for a file that was not chosen.
        parts = [part for part in form.getlist(name) if (part if isinstance(part, str) else part.filename or part.size)]
        if parts:
            upload.files[name] = [_save(name, part, scratch / name) for part in parts]
        if parts and name not in SHAPES:
            _check_tables(name, upload.files[name])
    if "meanings" in posted:
        upload.values["columns"] = _corrected(upload.inputs().get("columns"), posted["meanings"])
    return upload


def _check_tables(name: str, files: list[Path]) -> None:
    gather = gather_manifest if name == "manifest" else gather_table
    read = gather(files[0] if len(files) == 1 else files[0].parent).source
    # In a folder, a job passes over what does not look like a table. No file that was sent may vanish so.
    if len(files) > 1 and (passed_over := {file.name for file in files} - {file.name for file in read}):
        raise InputError(f"{min(passed_over)} cannot be read as {name}. Remove it, or save it as CSV or XLSX.")
    # A compressed sheet can hold millions of rows within the limit on bytes.
    rows = 0
    for file in read:
        if (rows := rows + count_rows(file, MAX_SAMPLES)) > MAX_SAMPLES:
            raise LimitError(f"{file.name} is past the limit of {MAX_SAMPLES:,} rows. Use the command line.")


def _corrected(columns: str | None, meanings: str) -> ColumnMap:
    """The form's `meanings`, laid over those of its `columns` file. Each is a meaning alone, or one with its unit."""
    given = msgspec.json.decode(meanings, type=dict[str, HeaderMeaning | str | None])
    whole = (each if isinstance(each, HeaderMeaning) else HeaderMeaning(each or "") for each in given.values())
    rows = [(header, each.means, each.unit, each.material) for header, each in zip(given, whole, strict=True)]
    corrected = read_columns(pd.DataFrame(rows, columns=["header", "means", "unit", "material"]) if rows else None)
    saved = [each for each in read_columns(columns).meanings if not corrected.meaning(each.header)]
    return ColumnMap((*saved, *corrected.meanings))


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
