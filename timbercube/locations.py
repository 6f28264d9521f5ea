"""Paths and URLs as text that is safe to record and to show."""

import os
import re

Location = str | os.PathLike[str]
# A remote store answers slowly, so this many requests wait for it together.
REQUESTS_AT_ONCE = 48
# Azure writes `container@account.dfs.core.windows.net`, which names no user.
_CONTAINER = r"[\w-]+@\w+\.(?:dfs|blob)\.core\."
# A secret key may hold a slash; `host:port/` is no password.
_USER = re.compile(rf"(?<=://)(?!{_CONTAINER})(?:[^/\s]*|[^/:\s]*:(?!\d+/)[^@\s]*)@")
_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*|\?[\w-]+=\S*")
_DEVICE = re.compile(r"(?i)(?<![^/])(?=(CON|PRN|AUX|NUL|(COM|LPT)[1-9¹²³]) *(\.|/|$))")


def public_url(location: Location) -> str:
    """An absolute path or URL that is safe to record: no password and no signed query.

    Its separator is `/` on Windows too, as in `C:/lab/run`, so that all locations are joined and split in one way.
    """
    text = os.fspath(location)
    if "://" in text:
        return without_secrets(text).rstrip("/")
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def without_devices(path: str) -> str:
    """A relative path, with `_` before each name that Windows takes for a device, such as `aux` or `NUL.csv`."""
    return _DEVICE.sub("_", path)


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text))
