"""What a failed request means, whichever library made it."""

import asyncio
import errno
import re
import socket
import ssl
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from clipfeed import secrets
from clipfeed.storage.urls import redact

# By package and class, since each of these libraries is optional or slow to import.
_NETWORK_ERRORS = {
    "aiohttp": {"ClientConnectionError", "ClientPayloadError"},
    "azure": {"ServiceRequestError", "ServiceResponseError"},
    "botocore": {"ConnectionError", "HTTPClientError", "IncompleteReadError", "ResponseParserError"},
    "httpx": {"TransportError"},
    "httpx2": {"TransportError"},
    "requests": {"ConnectionError", "Timeout"},
}


class Refused(OSError):
    """An error that retrying would not fix."""


class Forbidden(Refused):
    """HTTP 401 or 403."""


class Busy(OSError):
    """A temporary error. `pause` is the wait that the server asked for, in seconds."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


def status_of(error: BaseException | None) -> int:
    """The HTTP status behind a library's exception, or 0."""
    return _answer(error)[0]


def is_passing_status(status: int) -> bool:
    return status in (408, 429) or status >= 500


def is_missing(error: BaseException | None) -> bool:
    return isinstance(error, FileNotFoundError | NotADirectoryError) or status_of(error) in (404, 410)


def is_lasting(error: BaseException | None) -> bool:
    """Whether the file is missing or forbidden."""
    return (
        is_missing(error)
        or isinstance(error, Refused | PermissionError | IsADirectoryError)
        or getattr(error, "errno", 0) in (errno.ENAMETOOLONG, errno.ELOOP)
        or status_of(error) in (401, 403)
        or (type(error) is OSError and str(error).startswith("Forbidden: "))  # all that gcsfs says of a 403
    )


def is_untrusted(error: BaseException) -> bool:
    return any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error))


def is_outage(error: BaseException) -> bool:
    """Whether the server or the network is at fault, so that waiting is likely to help."""
    return is_passing_status(status_of(error)) or any(
        isinstance(cause, Busy | ConnectionError | TimeoutError | asyncio.TimeoutError | socket.gaierror)
        or any(
            kind.__name__ in _NETWORK_ERRORS.get(kind.__module__.partition(".")[0], ())
            for kind in type(cause).__mro__
        )
        for cause in _causes(error)
    )


def asked_pause(error: BaseException) -> float:
    """The seconds that the server asked us to wait."""
    return error.pause if isinstance(error, Busy) else pause_in(_answer(error)[1])


def pause_in(headers: Mapping[str, str]) -> float:
    """The longest wait that `Retry-After`, or a spent quota in `RateLimit`, asks for."""
    fields = {name.lower(): value.strip() for name, value in headers.items()}
    pauses = [0.0]
    if (after := fields.get("retry-after", "")).isdecimal():
        pauses.append(float(after))
    elif (then := _moment(after)) is not None:
        pauses.append(then - (_moment(fields.get("date", "")) or time.time()))  # our clock may be off
    for quota in fields.get("ratelimit", "").split(","):  # "api";r=0;t=250: none remain for 250 s
        numbers = dict(re.findall(r";\s*(\w+)\s*=\s*(\d+)", quota))
        if numbers.get("r") == "0":
            pauses.append(float(numbers.get("t", 0)))
    return max(pauses)


def describe(error: BaseException) -> str:
    if is_missing(error) and not isinstance(error, NotADirectoryError):
        return "No such file or directory"
    if isinstance(error, TimeoutError | asyncio.TimeoutError):
        return "timed out waiting for the server (CLIPFEED_TIMEOUT sets the limit)"
    text = getattr(error, "strerror", None) or str(error)
    text = re.sub(r"https?://\S+", lambda url: redact(url[0]), text)
    return " ".join(text.split()) or type(error).__name__


def without_secrets(error: BaseException) -> BaseException:
    """The error or, if a traceback would print a URL's secret with it, one that means the same."""
    shown = "".join(traceback.format_exception(error, limit=0))
    if secrets.in_text(secrets.hide, shown) == shown:
        return error
    kind = FileNotFoundError if is_missing(error) else Refused if is_lasting(error) else OSError
    return kind(describe(error))


def _moment(date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(date):
            return mktime_tz(parts)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that it wraps. botocore and httpx wrap some without saying `from`."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        wrapped = (error.__cause__, getattr(error, "kwargs", {}).get("error"), *error.args[:1])
        error = next((inner for inner in wrapped if isinstance(inner, BaseException)), None)


def _answer(error: BaseException | None) -> tuple[int, Mapping[str, str]]:
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):  # botocore
            about = response.get("ResponseMetadata", {})
            return about.get("HTTPStatusCode", 0), about.get("HTTPHeaders", {})
        holder = cause if response is None else response
        for name in ("status_code", "status", "code"):  # httpx, requests and Azure; aiohttp; gcsfs
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return status, getattr(holder, "headers", None) or {}
    return 0, {}
