"""A request that replaces a batch keeps whatever of that batch it does not send."""

import io
from contextlib import suppress

import msgspec
from starlette.datastructures import FormData, UploadFile

from timbercube.errors import InputError
from timbercube.web.register.schema import BatchRow
from timbercube.web.store import JSON_INPUT, BatchStore

_Object = dict[str, msgspec.Raw]


def laid_over(body: FormData | bytes, old: BatchRow, store: BatchStore) -> FormData | bytes:
    """The whole request: a form over the old batch's files and fields, or JSON over its JSON."""

    def content(path: str) -> bytes:
        return store.read_input(old.organisation, old.name, path, old.inputs[path])

    if isinstance(body, bytes):
        earlier = msgspec.json.decode(content(JSON_INPUT), type=_Object) if JSON_INPUT in old.inputs else {}
        # What is wrong with the new JSON is said when it is read.
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.encode(earlier | msgspec.json.decode(body, type=_Object))
        return body
    parts: list[tuple[str, str | UploadFile]] = [each for each in old.fields.items() if each[0] not in body]
    for path in _kept_files(body, old):
        input, _, name = path.partition("/")
        parts.append((input, UploadFile(io.BytesIO(content(path)), filename=name)))
    return FormData(parts + [each for each in body.multi_items() if each[0] != "keep"])


def _kept_files(form: FormData, old: BatchRow) -> list[str]:
    """Those that the field `keep` names, or else those of every input that the form has no file for."""
    files = [path for path in old.inputs if path != JSON_INPUT]
    if "keep" not in form:
        sent = {input for input, part in form.multi_items() if isinstance(part, UploadFile) and part.filename}
        return [path for path in files if path.partition("/")[0] not in sent]
    kept = [str(path) for path in form.getlist("keep") if path]
    if unknown := [path for path in kept if path not in files]:
        raise InputError(f"The batch {old.name} has no file {unknown[0]} to keep. It has {', '.join(files)}.")
    return kept
