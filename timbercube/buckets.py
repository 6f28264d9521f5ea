"""S3 through s3fs, with one retry policy and a message of its own for each kind of failure."""

import asyncio
import os
import random
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp
from botocore import exceptions as boto
from s3fs import S3FileSystem

from timbercube.errors import StoreError
from timbercube.locations import REQUESTS_AT_ONCE, public_url, without_secrets
from timbercube.scratch import is_disk_full

FIRST_CONTACT_SECONDS = 2
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_NO_ANSWER = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientError, TimeoutError)
_BAD_KEY = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
_PASSING = {"RequestTimeout", "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch", "408", "429"}
_TRANSFERS_AT_ONCE = 8
# S3 refuses a signature whose time is further than this from its own.
_MOST_SKEW_SECONDS = 15 * 60


class Buckets(S3FileSystem):
    """Fails within seconds if the store has never answered; once it has, waits out a restart.

    A missing object is FileNotFoundError, as fsspec has it. Any other failure is a StoreError, which fsspec does not
    mistake for absence. The retries of botocore and s3fs are off: they count attempts rather than seconds, so they
    cannot both give up at once on a wrong address and outlast a restart.
    """

    retries = 1
    connect_timeout = 4
    read_timeout = 20

    def __init__(self, config_kwargs: dict[str, Any] | None = None, **options: Any) -> None:
        config = {"max_pool_connections": REQUESTS_AT_ONCE, "retries": {"total_max_attempts": 1}}
        options |= {"max_concurrency": _TRANSFERS_AT_ONCE}
        super().__init__(config_kwargs=config | (config_kwargs or {}), **options)
        self._answered = False

    async def _call_s3(self, method: str, *settings: Any, **request: Any) -> Any:
        place = f"s3://{request.get('Bucket', '')}/{request.get('Key') or request.get('Prefix') or ''}".rstrip("/")
        return await self._patiently(place, super()._call_s3, method, *settings, **request)

    # A download can break after its request has succeeded, so these two are retried whole.
    async def _cat_file(self, path: str, *arguments: Any, **options: Any) -> bytes:
        # Concurrency would cost a request for the size first.
        return await self._patiently(f"s3://{path}", super()._cat_file, path, *arguments, max_concurrency=1, **options)

    async def _get_file(self, rpath: str, lpath: str, **options: Any) -> None:
        await self._patiently(f"s3://{rpath}", super()._get_file, rpath, lpath, **options)

    async def _patiently(self, place: str, call: Any, *arguments: Any, **options: Any) -> Any:
        deadline, pause = None, 0.05
        while True:
            try:
                result = await call(*arguments, **options)
            except (OSError, ValueError, boto.BotoCoreError, aiohttp.ClientError) as error:
                code = _reply(error)[0]
                if (isinstance(error, FileNotFoundError) and code != "NoSuchBucket") or (
                    is_disk_full(error) and not code
                ):
                    self._answered = True
                    raise
                # A named error comes from a live store. A bare status may be a gateway's, with nothing behind it.
                self._answered |= code.isalpha()
                deadline = deadline or time.monotonic() + self._patience(error)
                if not _may_pass(error) or time.monotonic() >= deadline:
                    # Requests queued behind this one should not each wait as long again.
                    self._answered &= not _may_pass(error)
                    raise StoreError(f"{place}: {self._explained(error)}") from None
                await asyncio.sleep(random.uniform(0.5, 1) * pause)
                pause = min(2 * pause, 2)
            else:
                self._answered = True
                return result

    def _patience(self, error: Exception) -> float:
        if self._answered:
            return float(os.environ.get("TIMBERCUBE_STORE_WAIT_SECONDS", 60))
        return 0 if isinstance(error, boto.ConnectTimeoutError | boto.ReadTimeoutError) else FIRST_CONTACT_SECONDS

    def _explained(self, error: Exception) -> str:
        code, status = _reply(error)
        store = f"the store at {public_url(self._s3.meta.endpoint_url)}" if self._s3 else "the store"
        if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
            return f"no credentials are set. Set {_KEYS}, or AWS_PROFILE."
        if isinstance(error, boto.ParamValidationError):
            return "this is not a bucket's name and a key. Give a URL such as s3://bucket/key."
        if isinstance(error, boto.SSLError):
            return f"no secure connection to {store} could be made. Check AWS_ENDPOINT_URL and AWS_CA_BUNDLE."
        if isinstance(error, _NO_ANSWER):
            return f"{store} is unreachable. Check AWS_ENDPOINT_URL and that the store runs, then run this again."
        if code == "NoSuchBucket":
            return f"the bucket does not exist in {store}. Check its name, or create it."
        if code == "InvalidObjectState":
            return "the object is archived, as in Glacier. Restore it, then run this again."
        if code == "RequestTimeTooSkewed" or (status == 403 and _skew_seconds(error) > _MOST_SKEW_SECONDS):
            return f"this machine's clock is too far from that of {store}. Set the clock right, then run this again."
        if code in _BAD_KEY or status in (401, 403):
            return f"{store} refused the access key ({code}). Check {_KEYS}, and the key's rights on the bucket."
        if 0 < status < 500:
            return f"{store} refused the request ({code}). Check the URL, the region and any quota."
        if status:
            return f"{store} failed ({code}). Check AWS_ENDPOINT_URL, and the store's health and free space."
        reason = without_secrets(str(getattr(error, "strerror", None) or error)).replace("\n", " ")
        return f"{reason.rstrip('.')}. Check the URL and the AWS settings."


def _may_pass(error: Exception) -> bool:
    code, status = _reply(error)
    failed = status >= 500 and status not in (501, 507)
    return failed or code in _PASSING or isinstance(error, _NO_ANSWER)


def _skew_seconds(error: Exception) -> float:
    """How far the store's clock is from ours. The refusal of a HEAD request has no body to say that in."""
    headers = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPHeaders", {})
    sent = parsedate_tz(headers.get("date", ""))
    return abs(mktime_tz(sent) - time.time()) if sent else 0


def _reply(error: Exception) -> tuple[str, int]:
    """The S3 error code and HTTP status behind one of s3fs's errors, if the store replied."""
    if not isinstance(cause := error.__cause__, boto.ClientError):
        return "", 0
    return cause.response["Error"].get("Code", ""), cause.response["ResponseMetadata"]["HTTPStatusCode"]
