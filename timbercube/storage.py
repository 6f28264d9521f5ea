"""Paths and URLs: find, read, write and remove files on any fsspec store. No name is ever taken as a pattern."""

import hashlib
import json
import logging
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from secrets import token_hex
from typing import Any, TypeVar
from urllib.parse import quote

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from timbercube.errors import InputError, NotFoundError, StoreError
from timbercube.locations import REQUESTS_AT_ONCE, Location, public_url, without_devices, without_secrets
from timbercube.scratch import Scratch, is_disk_full, scratch_folder, temporary_place

Download = Scratch
# Which of a folder's files to take: lower-case suffixes, or a test of each name.
Wanted = Collection[str] | Callable[[str], bool]
T = TypeVar("T")

# The names of a file that is being written, and of a running command's hold on a folder, begin with these.
DRAFT = ".draft-"
LEASE = ".lease-"
_PLACEHOLDERS = (DRAFT, LEASE, ".DS_Store", ".gitkeep", ".gitignore", ".keep", "Thumbs.db", "desktop.ini")
# Hidden files, archive debris and Office's lock files are never data.
_DEBRIS = re.compile(r"(^|/)(\.|__MACOSX/|~\$)")
# One of these files marks a folder as a run or a cube.
_RECORDS = ("run.json", "unfinished.json", "checksums.json")
_SIGNATURE_WITHIN_BYTES = 4096
# A smaller file goes up by `write_bytes`, since gcsfs would send it as a multipart form too.
_STREAMED_FROM_BYTES = 5 << 20
# Each kind of bucket, with the extra that installs its library.
_BUCKETS = {"s3": "", "s3a": "", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_BUCKET_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_", "AZURE_")
_OBJECT_VERSION = re.compile(r"(?i)\?(versionId|generation)=")
# These report failed stores and disks by errors of their own. Asking by name spares a local run their import.
_STORE_LIBRARIES = ("aiohttp", "botocore", "gcsfs", "google", "azure", "xlsxwriter")
_REFUSED = re.compile(r"(?i)credential|authenticat|authoriz|^forbidden|, 401$")

# These would print a traceback of each failure that `store_errors` goes on to name.
for _library in ("gcsfs", "azure"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class InputFile:
    """One input on local disk. `name` is what users call it: its path below the folder they gave."""

    name: str
    url: str
    path: Path
    sha256: str
    download: Download | None = field(default=None, repr=False, compare=False)


def filesystem(location: Location) -> tuple[AbstractFileSystem, str]:
    """The store that holds a path or URL, and the path within it."""
    text = os.fspath(location)
    if "://" not in text:
        return LocalFileSystem(), public_url(text)
    url = public_url(text)
    scheme, _, below = url.partition("://")
    if text.partition("://")[0] in _BUCKETS:
        if not below:
            raise StoreError(f"{text} names no bucket. Give a URL such as {text}bucket/key.")
        if _OBJECT_VERSION.search(text):
            raise StoreError(f"{url}: object versions are not read. Copy that version to a key of its own.")
    try:
        if scheme not in _BUCKETS:
            return fsspec.core.url_to_fs(text)
        settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_BUCKET_SETTINGS))
        with store_errors(url):
            fs = _bucket_client(f"{scheme}://{below.partition('/')[0]}", os.getpid(), settings)
        return fs, fs._strip_protocol(url)
    except (ValueError, ImportError) as error:
        if isinstance(error, ImportError) and _BUCKETS.get(scheme):
            remedy = f'Run: pip install "timbercube[{_BUCKETS[scheme]}]"'
            raise StoreError(f"{url}: {scheme}:// needs a library that is missing. {remedy}") from None
        remedy = _credentials(url) if scheme in _BUCKETS else "Give a path or a URL such as s3://bucket/key"
        raise StoreError(f"{url}: {without_secrets(str(error))}. {remedy}.") from None


@lru_cache(16)
def _bucket_client(bucket: str, _process: int, _settings: tuple[tuple[str, str], ...]) -> AbstractFileSystem:
    """A client for the settings as they are now, so that a notebook can correct a key and go on."""
    # Other processes write here too, so a cached listing would be a wrong one.
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if bucket.startswith("s3"):
        from timbercube.buckets import Buckets

        return Buckets(**options)
    return fsspec.core.url_to_fs(bucket, **options)[0]


@contextmanager
def store_errors(location: Location) -> Iterator[None]:
    """Turn a store's failures into messages that name the location."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_STORE_LIBRARIES):
            raise
        url, said = public_url(location), str(getattr(error, "strerror", None) or error)
        reason = without_secrets(said).partition("\n")[0].rstrip(".")
        if is_disk_full(error) or is_disk_full(error.__context__):
            remedy = f"Check the free space there, and in TMPDIR ({temporary_place()})"
        elif _BUCKETS.get(url.partition("://")[0]):
            remedy = _credentials(url) if _REFUSED.search(said) else "Check that the bucket exists and can be reached"
        elif isinstance(error, PermissionError):
            # Windows refuses to replace a file that Excel or QGIS has open.
            remedy = "Check its permissions, and close any program that has it open"
        else:
            remedy = "Check the path, its permissions and the free space"
        # The cause would carry the whole URL into a traceback.
        raise StoreError(f"{url}: {reason}. {remedy}.") from None


def _credentials(url: str) -> str:
    settings = "GOOGLE_APPLICATION_CREDENTIALS" if url.startswith("g") else "the AZURE_STORAGE_ settings"
    return f"Check the credentials in {settings}, and their rights on the bucket"


def concurrently(call: Callable[[Any], T], items: Iterable[Any], location: Location) -> list[T]:
    """`call` on each item, in order; many at a time if `location` is remote, so that their waits overlap."""
    with store_errors(location):
        if not filesystem(location)[0].async_impl:
            return list(map(call, items))
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(call, items))


def list_files(location: Location, suffixes: Wanted) -> dict[str, str]:
    """Name and store path of a file, or of the wanted files below a folder, sorted.

    Runs and cubes that lie in the folder are passed over: they are results, not inputs.
    """
    (fs, root), url = filesystem(location), public_url(location)
    with store_errors(location):
        # Whichever is likelier is asked first, which saves a bucket a request or two.
        below = [] if posixpath.splitext(url)[1] or not suffixes else _below(fs, root)
        if not below:
            try:
                if fs.info(root)["type"] != "directory":
                    return {posixpath.basename(url): root}
            except (FileNotFoundError, NotADirectoryError):
                raise NotFoundError(f"{url} does not exist. Check the path.") from None
            below = _below(fs, root)
        paths = {_name_below(root, path): path for path in below}
        results = tuple(_results_among(fs, paths))
    wanted = suffixes if callable(suffixes) else lambda name: name.lower().endswith(tuple(suffixes))
    found = {
        name: path
        for name, path in paths.items()
        if wanted(name) and not _DEBRIS.search(name) and not f"{name}/".startswith(results)
    }
    if not found:
        besides = " besides Timbercube's own results" if results else ""
        kinds = "files that can be read" if callable(suffixes) else f"{', '.join(sorted(suffixes))} files"
        raise NotFoundError(f"{url} holds no {kinds}{besides}. Check the path.")
    return found


def _results_among(fs: AbstractFileSystem, paths: dict[str, str]) -> Iterator[str]:
    """The files and folders that Timbercube wrote, each with a closing slash."""
    for name, path in paths.items():
        folder, file = posixpath.split(name)
        if file not in _RECORDS:
            continue
        try:
            record = json.loads(fs.cat_file(path))
        except (ValueError, RecursionError, FileNotFoundError):
            continue
        if not isinstance(record, dict):
            continue
        is_run = record.keys() >= {"format_version", "key", "job", "outputs"}
        is_cube = ".zmetadata" in record or (file == "unfinished.json" and not record)
        if folder and (is_run or is_cube):
            yield f"{folder}/"
        elif is_run:
            # The user named this very folder, so what they added to it is wanted.
            yield from (f"{output}/" for output in (file, "parts", *record["outputs"]))


def _name_below(root: str, path: str) -> str:
    return path.removeprefix(root.rstrip("/") + "/")


def _below(fs: AbstractFileSystem, root: str) -> list[str]:
    # An object whose key ends in a slash is a console's picture of a folder.
    return sorted(path for path in fs.find(root) if path != root and not path.endswith("/"))


def files_below(location: Location) -> set[str]:
    """The path of every file below a folder, from that folder."""
    fs, root = filesystem(location)
    with store_errors(location):
        return {_name_below(root, path) for path in _below(fs, root)}


def names_in(location: Location) -> set[str]:
    """A folder's files and sub-folders. A file has its own name, and what does not exist has none."""
    fs, root = filesystem(location)
    with store_errors(location), suppress(FileNotFoundError):
        return {posixpath.basename(entry) for entry in fs.ls(root, detail=False)} - {""}
    return set()


def holds_files(location: Location) -> bool:
    """Whether anything but drafts, placeholders and empty folders is there. Some stores list an emptied folder."""
    fs, root = filesystem(location)
    with store_errors(location):
        for _, _, files in fs.walk(root, detail=True):
            if not all(is_placeholder(file["name"]) for file in files.values()):
                return True
    return False


def is_placeholder(path: str) -> bool:
    """Whether a file holds nothing of anybody's: a draft, a lease, or what a file browser or git leaves."""
    name = posixpath.basename(path)
    return not name or name.startswith(_PLACEHOLDERS)


def lies_within(location: Location, place: Location) -> bool:
    """Whether a location is this file or folder, or lies below it, by whatever link or spelling."""
    (fs, path), (other_fs, other) = filesystem(location), filesystem(place)
    if not (isinstance(fs, LocalFileSystem) and isinstance(other_fs, LocalFileSystem)):
        return fs.protocol == other_fs.protocol and f"{path}/".startswith(f"{other}/")
    given, real = Path(path), Path(os.path.realpath(path))
    for each in (given, *given.parents, *real.parents):
        with suppress(OSError):
            if each.samefile(other):
                return True
    return False


def localise(location: Location, found: dict[str, str]) -> tuple[list[Path], Download | None]:
    """Local paths of what `list_files` found. Remote files are downloaded, and last as long as the `Download`."""
    fs, _ = filesystem(location)
    if isinstance(fs, LocalFileSystem):
        return [Path(path) for path in found.values()], None
    with store_errors(location):
        download = scratch_folder()
        paths = [Path(download.name, _local_name(name)) for name in found]
        for folder in {path.parent for path in paths}:
            folder.mkdir(parents=True, exist_ok=True)
    concurrently(lambda pair: fs.get_file(*pair), zip(found.values(), map(str, paths), strict=True), location)
    return paths, download


def _local_name(name: str) -> str:
    """An object's key as a path that stays inside its folder, and that Windows allows."""
    inside = posixpath.normpath(f"/{name}").lstrip("/")
    return re.sub(r'[\\:*?"<>|]', lambda found: quote(found[0]), without_devices(inside))


def fetch(location: Location, suffixes: Wanted) -> list[InputFile]:
    """The files of `list_files`, on local disk and checksummed."""
    url, root = public_url(location), filesystem(location)[1]
    found = list_files(location, suffixes)
    paths, download = localise(location, found)
    with store_errors(location):
        return [
            InputFile(name, url if source == root else f"{url}/{name}", path, sha256(path), download)
            for (name, source), path in zip(found.items(), paths, strict=True)
        ]


def checksums(files: Iterable[InputFile]) -> list[dict[str, str]]:
    """How a record lists input files."""
    return [{"name": file.name, "url": file.url, "sha256": file.sha256} for file in files]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_bytes(location: Location) -> bytes:
    data = read_if_there(location)
    if data is None:
        raise StoreError(f"{public_url(location)} does not exist. Check the path.")
    return data


def read_if_there(location: Location) -> bytes | None:
    fs, path = filesystem(location)
    with store_errors(location), suppress(FileNotFoundError, NotADirectoryError):
        return fs.cat_file(path)
    return None


def check_output_file(location: Location, what: str, suffixes: Sequence[str], signature: bytes) -> None:
    """Refuse an `--out` file whose name promises another format, or whose content would be lost. Call it first.

    `what` names the output, and `suffixes` are those of its format. `signature` is text that only this output holds
    within its first 4,096 bytes: a file that has it is an earlier output of the same command, and may be replaced.

        check_output_file("S-104.html", "an evidence page", [".html", ".htm"], b"<title>Origin evidence")
    """
    (fs, path), url = filesystem(location), public_url(location)
    suffix = posixpath.splitext(url)[1].lower()
    if suffix and suffix not in suffixes:
        raise InputError(f"{url} ends in {suffix}, but {what} is a {suffixes[0]} file. End --out in {suffixes[0]}.")
    with store_errors(location), suppress(FileNotFoundError):
        found = fs.info(path)
        if found["type"] == "file" and (
            not found["size"] or signature in fs.cat_file(path, start=0, end=_SIGNATURE_WITHIN_BYTES)
        ):
            return
        raise InputError(f"{url} exists and is not {what}, so it is kept. Choose another --out.")


def write_bytes(location: Location, data: bytes | memoryview) -> None:
    """Write a file whole or not at all."""
    fs, path = filesystem(location)
    if isinstance(fs, LocalFileSystem):
        with writing(location) as draft:
            draft.write_bytes(data)
        return
    # gcsfs sends what is smaller than its `chunksize` as a multipart form, and ends it with a bare line feed. A store
    # may take a last carriage return for part of that line ending, and drop it.
    options = {"chunksize": len(data)} if "gs" in fs.protocol and data[-1:] == b"\r" else {}
    with store_errors(location):
        fs.pipe_file(path, bytes(data), **options)


@contextmanager
def writing(location: Location) -> Iterator[Path]:
    """A local path to write; it becomes `location`, whole, only if the block succeeds."""
    fs, path = filesystem(location)
    with store_errors(location):
        if isinstance(fs, LocalFileSystem):
            target = Path(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            # A short name, since Windows by default allows a path 260 characters.
            draft = target.with_name(f"{DRAFT}{token_hex(6)}{target.suffix}")
            try:
                yield draft
                # Unflushed, a power cut could leave the name without its data, and a full disk could go unreported.
                with draft.open("rb+") as file:
                    os.fsync(file)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        else:
            with scratch_folder() as folder:
                draft = Path(folder, posixpath.basename(path))
                yield draft
                if draft.stat().st_size < _STREAMED_FROM_BYTES:
                    write_bytes(location, draft.read_bytes())
                else:
                    fs.put_file(str(draft), path)


def copy(source: Location, target: Location) -> None:
    """Copy a file within one store."""
    fs, path = filesystem(source)
    with store_errors(target):
        fs.cp_file(path, filesystem(target)[1])


def remove(folder: Location, files: Iterable[str] = (), trees: Iterable[str] = ()) -> None:
    """Remove files of a folder, and `trees` with all that they hold. What is already gone is no error."""
    fs, root = filesystem(folder)

    def remove_one(path: str) -> None:
        with suppress(FileNotFoundError):
            fs.rm(path, recursive=True) if isinstance(fs, LocalFileSystem) else fs.rm_file(path)

    paths = [f"{root}/{name}" for name in trees]
    if not isinstance(fs, LocalFileSystem):
        # `rm` would expand a `[` in the path, and ignores objects that S3 refuses to delete.
        paths = [path for found in concurrently(fs.find, paths, folder) for path in found]
    concurrently(remove_one, [*paths, *(f"{root}/{name}" for name in files)], folder)
