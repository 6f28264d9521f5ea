"""Paths and URLs as text that is safe to record and to show."""

import os
import re

Location = str | os.PathLike[str]
# A remote store answers slowly, so this many requests wait for it together.
REQUESTS_AT_ONCE = 48
# A secret key may hold a slash; `host:port/` is no password.
_USER = re.compile(r"(?<=://)(?:[^/\s]*|[^/:\s]*:(?!\d+/)[^@\s]*)@")
_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*|\?[\w-]+=\S*")


def public_url(location: Location) -> str:
    """An absolute path or URL that is safe to record: no password and no signed query."""
    text = os.fspath(location)
    return without_secrets(text).rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text))
