"""Bounded retries, and one wording for what went wrong with a request."""

import asyncio
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage import settings
from clipfeed.storage.urls import redact

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0


class Refused(OSError):
    """An answer that asking again would not change."""


class Busy(OSError):
    """A passing fault. `pause` is the wait that the server asked for, in seconds."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


_FINAL = (Refused, FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, ImportError)
_jitter = random.SystemRandom()  # differs between forked workers, and leaves the user's seeds alone


def retrying(name: str, request: Callable[[], T]) -> T:
    """The result of `request`, or a `StorageError` that starts with `name`."""
    attempts, retries, pause = 0, settings.retries(), FIRST_PAUSE
    settings.timeout()  # a mistake in it is not the server's fault
    while True:
        attempts += 1
        try:
            return request()
        except (ClipfeedError, MemoryError):
            raise
        except _FINAL as error:
            raise StorageError(f"{name}: {_describe(error)}") from error
        except Exception as error:  # each storage library has exceptions of its own
            if attempts > retries:
                raise StorageError(f"{name}: {_describe(error)} (attempts: {attempts})") from error
            asked = error.pause if isinstance(error, Busy) else 0
        time.sleep(min(max(asked, pause * _jitter.uniform(0.5, 1)), LONGEST_PAUSE))
        pause *= 2


def _describe(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "No such file or directory"
    if isinstance(error, TimeoutError | asyncio.TimeoutError):
        return "timed out waiting for the server (CLIPFEED_TIMEOUT sets the limit)"
    return re.sub(r"https?://\S+", lambda url: redact(url[0]), str(error)) or type(error).__name__
