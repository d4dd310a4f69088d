"""The one layer of retries, and one wording for what went wrong with a request."""

import asyncio
import errno
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, RetryError, Retrying, retry_if_exception, stop_after_attempt

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage import settings
from clipfeed.storage.urls import redact

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0
_jitter = random.SystemRandom()  # tenacity's own jitter would draw from the user's seeded generator


class Refused(OSError):
    """An answer that asking again would not change."""


class Busy(OSError):
    """A passing fault. `pause` is the wait that the server asked for, in seconds."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


def is_lasting(error: BaseException | None) -> bool:
    """Whether the file is missing or closed to us."""
    kinds = Refused | FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError
    return isinstance(error, kinds) or getattr(error, "errno", 0) in (errno.ENAMETOOLONG, errno.ELOOP)


def retrying(name: str, request: Callable[[], T]) -> T:
    """The result of `request`, or a `StorageError` that starts with `name`."""
    attempts = settings.retries() + 1
    settings.timeout()  # a mistake in it is not the server's fault
    try:
        return Retrying(time.sleep, stop_after_attempt(attempts), _pause, retry_if_exception(_may_pass))(
            request
        )
    except RetryError as error:
        last = error.last_attempt.exception()
        raise StorageError(f"{name}: {_describe(last)} (attempts: {attempts})") from last
    except (ClipfeedError, MemoryError):
        raise
    except Exception as error:
        raise StorageError(f"{name}: {_describe(error)}") from error


def retrying_locally(name: str, call: Callable[[], T]) -> T:
    """The same for a disk, which may be a network's. A first try by itself costs far less than `retrying`."""
    try:
        return call()
    except OSError:
        return retrying(name, call)


def _may_pass(error: BaseException) -> bool:
    """Each storage library has exceptions of its own, so any may pass that is not known to last."""
    final = isinstance(error, ClipfeedError | MemoryError | ImportError) or is_lasting(error)
    return isinstance(error, Exception) and not final


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    usual = FIRST_PAUSE * 2.0 ** min(state.attempt_number - 1, 30) * _jitter.uniform(0.5, 1)
    return min(max(error.pause if isinstance(error, Busy) else 0, usual), LONGEST_PAUSE)


def _describe(error: BaseException | None) -> str:
    if isinstance(error, FileNotFoundError):
        return "No such file or directory"
    if isinstance(error, TimeoutError | asyncio.TimeoutError):
        return "timed out waiting for the server (CLIPFEED_TIMEOUT sets the limit)"
    text = getattr(error, "strerror", None) or str(error)
    return re.sub(r"https?://\S+", lambda url: redact(url[0]), text) or type(error).__name__
