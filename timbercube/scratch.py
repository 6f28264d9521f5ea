"""Temporary space, which only its user can read and which does not outlast its process for long.

A process keeps its folders in one `timbercube-…` folder of TMPDIR, and holds a lock there. The system frees the lock
however the process ends, so the next process that needs space can tell what was abandoned, and removes it.
"""

import errno
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import locket

from timbercube.errors import StoreError

_PREFIX = "timbercube-"
_LOCK = "owner.lock"
_FOLDERS = "scratch"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Scratch:
    """A temporary folder at `name`. It lasts until `cleanup`, the end of its `with` block, or its last reference."""

    def __init__(self, home: "_Home") -> None:
        self.name = tempfile.mkdtemp(dir=home.path / _FOLDERS)
        # The finalizer's reference keeps the home for as long as this folder.
        self._remove = weakref.finalize(self, home.remove, self.name)

    def cleanup(self) -> None:
        self._remove()

    def __enter__(self) -> str:
        return self.name

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.cleanup()
        if isinstance(error, OSError) and is_disk_full(error):
            raise _unusable(error) from None


def scratch_folder() -> Scratch:
    """A new, empty, private folder. This is the one way to get temporary space."""
    sweep()
    place = temporary_place()
    try:
        home = _homes.get(key := (os.getpid(), place))
        # The system's own cleaner may have removed the home of an idle server.
        if home is None or not (home.path / _FOLDERS).is_dir():
            home = _homes[key] = _Home(place)
        return Scratch(home)
    except OSError as error:
        raise _unusable(error) from None


def temporary_place() -> str:
    """TMPDIR, even if it is full. Python would then choose another place, such as the working folder."""
    if os.path.isdir(chosen := os.environ.get("TMPDIR", "")):
        return os.path.abspath(chosen)
    try:
        return tempfile.gettempdir()
    except FileNotFoundError as error:
        raise StoreError(f"{error.strerror}. Set TMPDIR to a folder that has room.") from None


def sweep() -> None:
    """Remove what this user's dead processes left in TMPDIR."""
    with suppress(OSError, StoreError):
        for home in Path(temporary_place()).glob(f"{_PREFIX}*"):
            if _is_abandoned(home):
                shutil.rmtree(home, ignore_errors=True)


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in _NO_ROOM


@contextmanager
def scratch_errors() -> Iterator[None]:
    """Blame a full disk on TMPDIR. `storage` names every other place that is written."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise _unusable(error) from None
        raise


def _unusable(error: OSError) -> StoreError:
    place, reason = temporary_place(), os.strerror(error.errno or errno.EIO)
    return StoreError(f"{place}: {reason}. Free some space there, or set TMPDIR to a folder that has room.")


class _Home:
    """One process's locked folder. It goes with the last of the folders in it."""

    def __init__(self, place: str) -> None:
        self.path, self._process = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place)), os.getpid()
        held = ExitStack()
        weakref.finalize(self, _give_up, held, self.path, self._process)
        # On a disk that has no locks, no sweep can take one either.
        with suppress(OSError):
            held.enter_context(locket.lock_file(self.path / _LOCK))
        # Made last, so that a sweep passes over a home that is not locked yet.
        (self.path / _FOLDERS).mkdir()

    def remove(self, folder: str) -> None:
        # A forked child shares these objects, but does not own their folders.
        if self._process == os.getpid():
            # Windows cannot remove a file that a virus scanner has open, and that must not fail a job.
            shutil.rmtree(folder, ignore_errors=True)


_homes = weakref.WeakValueDictionary[tuple[int, str], _Home]()


def _give_up(held: ExitStack, home: Path, process: int) -> None:
    if process == os.getpid():
        held.close()
        shutil.rmtree(home, ignore_errors=True)


def _is_abandoned(home: Path) -> bool:
    with suppress(OSError, locket.LockError):
        is_ours = not home.is_symlink() and (os.name == "nt" or home.stat().st_uid == os.getuid())
        if is_ours and (home / _FOLDERS).is_dir() and (home / _LOCK).is_file():
            with locket.lock_file(home / _LOCK, timeout=0, retry_period=0):
                return True
    return False
