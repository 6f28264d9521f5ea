"""Who the server knows: the holder of its own token, and the named users of a `--users` file."""

import csv
import hashlib
import hmac
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from timbercube.errors import InputError, NotFoundError, TimbercubeError
from timbercube.inputs.tables import read_records
from timbercube.locations import Location
from timbercube.storage import store_errors, writing

# The organisation of whoever runs the server. It alone sees the expected layers, the --run runs and /metrics.
HOST = "host"
_HEADER = ["name", "organisation", "token_sha256"]
_MAP_KEY_PREFIX = "maps-"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class User:
    name: str
    organisation: str


OPERATOR = User("operator", HOST)


class Users:
    """The file is read again when it changes, so that removing a user takes effect at once."""

    def __init__(self, token: str | None = None, file: Location | None = None) -> None:
        self.need_token = bool(token or file)
        self._operator = {_digest(token): OPERATOR} if token else {}
        self._file = Path(file) if file else None
        self._version = self._file_version()
        self._admit(read_users(self._file) if self._file else {})

    def holder_of(self, token: str) -> User | None:
        self._follow_file()
        # Only hashes are compared, so the time taken tells nothing about a token.
        return self._by_token.get(_digest(token)) if token else None

    def holder_of_map_key(self, key: str) -> User | None:
        self._follow_file()
        return self._by_map_key.get(_digest(key))

    def _admit(self, named: dict[str, User]) -> None:
        self._by_token = self._operator | named
        self._by_map_key = {_digest(_key_from(digest)): user for digest, user in self._by_token.items()}

    def _follow_file(self) -> None:
        if self._file and (version := self._file_version()) != self._version:
            try:
                self._admit(read_users(self._file))
            except TimbercubeError as error:
                # The edit may have been meant to remove someone, so the old list cannot stand.
                _log.error("%s Until then, none of its users can sign in.", error)
                self._admit({})
            self._version = version

    def _file_version(self) -> tuple[int, ...] | None:
        try:
            status = self._file.stat() if self._file else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_mtime_ns, status.st_size)


def map_key(token: str) -> str | None:
    """A key that reads only the maps that a token's holder may see, for as long as that token is valid.

    None without a token, since such a server needs no key either.
    """
    return _key_from(_digest(token)) if token else None


def read_users(file: Path) -> dict[str, User]:
    """Each user, by the SHA-256 of their token."""
    users: dict[str, User] = {}
    for row in read_records(file, _HEADER, _HEADER, secret=True).to_dict("records"):
        place, digest = row["place"], row["token_sha256"].lower()
        if row["fault"] or not (row["name"] and row["organisation"] and re.fullmatch("[0-9a-f]{64}", digest)):
            raise InputError(f"{place} needs a name, an organisation and a token's SHA-256. Correct it.")
        if digest in users:
            raise InputError(f"{place} has the token of {users[digest].name}. Give each user their own.")
        users[digest] = User(row["name"], row["organisation"])
    return users


def add_user(file: Path, user: User) -> tuple[str, list[str]]:
    """Give a user a new token, of which only the hash is stored. Returns it, and what else the change did."""
    if not all(text.strip() == text != "" and text.isprintable() for text in (user.name, user.organisation)):
        raise InputError("A user needs a name and an organisation, each on one line with no space at either end.")
    # 192 random bits cannot be guessed from their hash, so they need no salt and no slow hash.
    token, notes = secrets.token_hex(24), []
    with _sole_editor(file):
        users = read_users(file) if file.exists() else {}
        if user in users.values():
            notes.append(f"This replaces the token of {user.name}. The old one and its map key no longer work.")
        if user.organisation not in (others := {each.organisation for each in users.values()}):
            apart = f", which shares nothing with {', '.join(sorted(others))}" if others else ""
            notes.append(f"This starts the new organisation {user.organisation}{apart}.")
        _write_users(file, {digest: each for digest, each in users.items() if each != user} | {_digest(token): user})
    return token, notes


def remove_user(file: Path, user: User) -> None:
    with _sole_editor(file):
        users = read_users(file)
        if user not in users.values():
            raise NotFoundError(f"{file} has no user {user.name} of {user.organisation}. Check the spelling.")
        _write_users(file, {digest: each for digest, each in users.items() if each != user})


@contextmanager
def _sole_editor(file: Path) -> Iterator[None]:
    """Two commands at once would each write the file without the other's change."""
    with store_errors(file), FileLock(f"{file.resolve()}.lock"):
        yield


def _write_users(file: Path, users: dict[str, User]) -> None:
    """The file keeps its permissions and its owner. A new one is private, since map keys are derived from it."""
    if file.exists() and len(re.split(b"[,;\t]", file.read_bytes().partition(b"\n")[0])) != len(_HEADER):
        raise InputError(
            f"{file} holds more than {', '.join(_HEADER)} as CSV, and the rest would be lost. Move that out."
        )
    rows = [_HEADER, *([each.name, each.organisation, digest] for digest, each in users.items())]
    with writing(file.resolve()) as draft:
        draft.touch(0o600)
        with draft.open("w", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(rows)
        if file.exists():
            if hasattr(os, "chown"):
                os.chown(draft, file.stat().st_uid, file.stat().st_gid)
            shutil.copymode(file, draft)


def _key_from(token_digest: str) -> str:
    """From the hash, since that is all that a server knows of a user's token. So no key needs to be stored."""
    return _MAP_KEY_PREFIX + hmac.digest(token_digest.encode(), b"map key", "sha256")[:24].hex()


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
