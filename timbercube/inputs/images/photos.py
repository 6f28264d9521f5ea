"""List photographs, from a folder, a bucket prefix or a table, with their labels and specimens."""

import hashlib
import math
import os.path
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

from timbercube.errors import InputError, LimitError, StoreError
from timbercube.inputs.images import files
from timbercube.inputs.images.tables import read_image_list
from timbercube.inputs.sources import TableInput
from timbercube.inputs.tables import TABLE_SUFFIXES
from timbercube.locations import public_url
from timbercube.names import name_key
from timbercube.storage import concurrently, filesystem, list_files, store_errors

# Formats that cannot be read are listed too, so that such a photograph gets a row and not silence.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif", ".hif"),
    *(".avif", ".gif", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
MAX_BYTES = 2**28
MAX_IMAGES = 2_000_000
# The XyloTron saves DATE__SERIAL__USER/Genus_species/Genus_species_COLLECTION_NUMBER__DATE_TIME__SERIAL__USER.png.
_XYLOTRON = re.compile(r"(?P<taxon>[^\W\d_][^_]*_[^_]+)_(?P<specimen>[^_]+_.+?)__\d{4}-\d\d-\d\d_")
_SESSION = re.compile(r"^(.*/)?\d{4}-\d\d-\d\d__[^/]+__[^/]+/")


class Photo(NamedTuple):
    path: str  # as the user knows it: below their folder, or as their table has it
    url: str
    label: str = ""
    specimen: str = ""
    field_mm: float = math.nan  # across the shorter side
    fault: str = ""
    size: int = 0
    stamp: str = ""  # changes when the file does
    camera: str = ""  # as the user named it or, once the file is read, as its EXIF does
    filed_as: str = ""  # its folder, where that is not the species in its XyloTron name
    # Known once the file is read.
    sha256: str = ""
    pixels: str = ""  # the shorter side by the longer, such as 1536x2048

    @property
    def group(self) -> str:
        """The specimen. An image without one stands for itself."""
        return self.specimen or self.path

    @property
    def folder(self) -> str:
        """Where its specimen lies among others: the folder above, if the specimen has one of its own."""
        folder = posixpath.dirname(self.path.replace("\\", "/"))
        return posixpath.dirname(folder) if self.specimen in (folder, posixpath.basename(folder)) else folder


@dataclass(frozen=True)
class Listing:
    """How to read a collection. With `specimen_folders`, the folder that holds an image is its specimen."""

    source: TableInput
    specimen_folders: bool = False
    field_mm: float | None = None
    camera: str | None = None

    def __post_init__(self) -> None:
        if self.field_mm is not None and not 0 < self.field_mm < math.inf:
            raise InputError(f"--field-mm is {self.field_mm}, but must be above 0. Give the shorter side in mm.")

    @property
    def name(self) -> str:
        return "The image table" if isinstance(self.source, pd.DataFrame) else public_url(self.source)

    def photos(self) -> list[Photo]:
        """A photo for each file or row, in order. One that cannot be used has a `fault`."""
        is_table = isinstance(self.source, pd.DataFrame) or self.name.lower().endswith(TABLE_SUFFIXES)
        photos = list(self._from_table() if is_table else self._from_folder())
        if len(photos) > MAX_IMAGES:
            raise LimitError(f"{self.name} has more than the limit of {MAX_IMAGES:,} images. Run each prefix alone.")
        return _stamped(_in_folders(photos) if self.specimen_folders else photos)

    def _from_folder(self) -> Iterator[Photo]:
        root = filesystem(self.source)[1]
        for name, path in list_files(self.source, SUFFIXES).items():
            url = self.name if path == root else f"{self.name}/{name}"
            folders = _SESSION.sub("", _printable(name)).split("/")[:-1]
            label = folders[0] if folders else ""
            photo = self._named(Photo(_printable(name), url))
            if not photo.label:
                yield photo._replace(label=label)
            else:
                agree = name_key(photo.label.replace("_", "")) in name_key("".join(folders).replace("_", ""))
                yield photo._replace(filed_as="" if agree else "/".join(folders))

    def _from_table(self) -> Iterator[Photo]:
        base = public_url(".") if isinstance(self.source, pd.DataFrame) else posixpath.dirname(self.name)
        table = read_image_list(self.source)
        for place, fault, path, label, specimen, field, camera in table.itertuples(index=False):
            field_mm = float(field.replace(",", ".")) if re.fullmatch(r"\d*[.,]?\d+", field) else math.nan
            if field and not field_mm > 0:
                fault = fault or f"field_mm is {field!r}, but must be a number above 0. Correct it or leave it empty."
            if not path:
                fault = fault or "the path is empty. Fill it in."
            if "://" in path:
                path = url = public_url(path)
            elif os.path.splitdrive(path)[0]:  # on Windows, C:/photos or a share
                url = public_url(path)
            else:
                scheme, mark, folder = base.rpartition("://")
                url = scheme + mark + posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
            yield self._named(Photo(path, url, label, specimen, field_mm, fault and f"{place}: {fault}", camera=camera))

    def _named(self, photo: Photo) -> Photo:
        """Fill in what the file's name and the options tell."""
        xylotron = _XYLOTRON.match(_printable(posixpath.basename(photo.url)))
        return photo._replace(
            label=photo.label or (xylotron["taxon"] if xylotron else ""),
            specimen=photo.specimen or (xylotron["specimen"] if xylotron else ""),
            field_mm=photo.field_mm if photo.field_mm > 0 else self.field_mm or math.nan,
            camera=photo.camera or (self.camera or "").strip(),
        )


def _in_folders(photos: list[Photo]) -> list[Photo]:
    """Name each specimen after its folder; by the folder's whole path where two folders share a name."""
    folders = [posixpath.dirname(photo.path.replace("\\", "/")) for photo in photos]
    uses = Counter(map(posixpath.basename, set(folders)))
    names = [folder if uses[posixpath.basename(folder)] > 1 else posixpath.basename(folder) for folder in folders]
    # A XyloTron's folder holds a species, and its file names give the specimens.
    return [
        photo._replace(specimen=name) if name and not _XYLOTRON.match(posixpath.basename(photo.url)) else photo
        for photo, name in zip(photos, names, strict=True)
    ]


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _stamped(photos: list[Photo]) -> list[Photo]:
    """Look files up a folder at a time: on a bucket, that is a thousandth of the requests."""
    folders: dict[str, list[int]] = {}
    for at, photo in enumerate(photos):
        if not photo.fault:
            folders.setdefault(photo.url.rpartition("/")[0], []).append(at)

    def look_up(folder: str) -> None:
        entries = _entries(folder + "/")
        for at in folders[folder]:
            entry = entries.get(posixpath.basename(photos[at].url))
            if entry is None:
                photos[at] = photos[at]._replace(fault="The file does not exist. Check its path.")
            else:
                stamp = entry.get("ETag") or entry.get("mtime") or entry.get("created") or ""
                photos[at] = photos[at]._replace(size=entry["size"] or 0, stamp=str(stamp))

    concurrently(look_up, folders, next((folder for folder in folders if folder.startswith("s3://")), "."))
    return photos


def _entries(folder: str) -> dict[str, Any]:
    """A folder's files, or none if it is mistyped. A bucket that fails raises StoreError, and stops the run."""
    try:
        fs, path = filesystem(folder)
    except StoreError:
        return {}
    with store_errors(folder), suppress(OSError, ValueError):
        entries = fs.ls(path, detail=True)
        return {posixpath.basename(entry["name"]): entry for entry in entries if entry["type"] != "directory"}
    return {}


def fingerprint(listing: Listing, photos: list[Photo]) -> dict[str, Any]:
    """How a record lists a collection, without reading it: a hash of the names, sizes and stamps."""
    digest = hashlib.sha256()
    for photo in photos:
        digest.update(repr(tuple(photo._replace(url=""))).encode())
    return {"url": listing.name, "count": len(photos), "sha256": digest.hexdigest()}


def open_photo(photo: Photo, side: int) -> tuple[Image.Image, Photo]:
    """The picture, and the photo with what its file tells.

    InputError is this image's own trouble; StoreError is the store's.
    """
    if photo.fault:
        raise InputError(photo.fault)
    if photo.size > MAX_BYTES:
        raise LimitError(f"The file is past the limit of {MAX_BYTES:,} bytes. Save it smaller.")
    fs, path = filesystem(photo.url)
    with store_errors(photo.url):
        try:
            data = fs.cat_file(path)
        except (FileNotFoundError, IsADirectoryError):
            raise InputError("The file has gone since it was listed. Put it back.") from None
        except PermissionError:
            raise InputError("Reading the file is not permitted. Check its permissions.") from None
    decoded = files.decode(data, side)
    return decoded.picture, photo._replace(
        camera=photo.camera or decoded.camera,
        sha256=hashlib.sha256(data).hexdigest(),
        pixels=f"{min(decoded.size)}x{max(decoded.size)}",
    )
