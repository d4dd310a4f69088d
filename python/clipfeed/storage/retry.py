"""The one layer of retries."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from clipfeed.errors import ClipfeedError, StorageError, warn
from clipfeed.storage import settings
from clipfeed.storage.faults import (
    asked_pause,
    describe,
    is_lasting,
    is_outage,
    is_untrusted,
    without_secrets,
)
from clipfeed.storage.urls import host

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0
_RETRY_IS_WORTH = 300  # seconds of a wait that a server asks for; the Hub's quotas last as long
_QUIET_FAILURES = 2  # large stores fail a request now and then, which is no outage
_jitter = random.SystemRandom()  # tenacity's own jitter would draw from the user's seeded generator

_retry_seconds: ContextVar[float | None] = ContextVar("retry_seconds", default=None)
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())
_outages: dict[str, object] = {}  # by host, the request that has warned and is still trying


@contextmanager
def retrying_for(seconds: float | None, stopped: threading.Event | None = None) -> Iterator[None]:
    """Within the block, retry through an outage for `seconds` (None: for ever) or until `stopped` is set."""
    token = _retry_seconds.set(math.inf if seconds is None else seconds)
    try:
        with until(stopped):
            yield
    finally:
        _retry_seconds.reset(token)


@contextmanager
def until(stopped: threading.Event | None) -> Iterator[None]:
    """Within the block, no request is made again once `stopped` is set."""
    token = _stops.set((*_stops.get(), stopped) if stopped else _stops.get())
    try:
        yield
    finally:
        _stops.reset(token)


def retrying(name: str, request: Callable[[], T]) -> T:
    """The result of `request`, or a `StorageError` that starts with `name`."""
    retries = settings.retries()
    settings.timeout()  # a mistake in it is not the server's fault
    try:
        return request()  # tenacity would cost a good part of a request that succeeds
    except (ClipfeedError, MemoryError):
        raise
    except Exception as error:
        failure = error
    return _Retries(name, retries, failure).run(request)


def retrying_locally(name: str, call: Callable[[], T]) -> T:
    """The same for a disk, which may be a network's. Its first try does not even read the settings."""
    try:
        return call()
    except OSError:
        return retrying(name, call)


class _Retries:
    """One request, from its first failure on."""

    def __init__(self, name: str, retries: int, first: Exception) -> None:
        self._name, self._retries, self._began = name, retries, time.monotonic()
        self._error: BaseException = first
        self._replayed = self._noticed = False

    def run(self, request: Callable[[], T]) -> T:
        def attempt() -> T:
            if not self._replayed:
                self._replayed = True
                raise self._error
            return request()

        try:
            return Retrying(self._sleep, wait=self._pause, retry=retry_if_exception(_may_pass))(attempt)
        except (ClipfeedError, MemoryError, Warning):
            raise
        except Exception as error:
            raise StorageError(f"{self._name}: {describe(error)}") from without_secrets(error)
        finally:
            if _outages.get(host(self._name)) is self:
                del _outages[host(self._name)]

    def _pause(self, state: RetryCallState) -> float:
        """The seconds until the next attempt. Raises if there is to be none."""
        self._error = (state.outcome and state.outcome.exception()) or self._error
        attempts, asked = state.attempt_number, asked_pause(self._error)
        seconds = _retry_seconds.get() if is_outage(self._error) else None
        limits = {}  # the seconds that each setting leaves
        if seconds is None or settings.retries_are_chosen():
            limits["CLIPFEED_RETRIES"] = float(self._retries + 1 - attempts) * _RETRY_IS_WORTH
        if seconds is not None:
            limits["the loader's timeout"] = self._began + seconds - time.monotonic()
        for setting, left in limits.items():
            if left <= 0 or left < asked:
                wish = f"the server asks for a wait of {asked:.0f} s; " if asked else ""
                raise self._failure(f"{wish}attempts: {attempts}; raise {setting} to wait longer")
        if asked > LONGEST_PAUSE or (seconds is not None and attempts > _QUIET_FAILURES):
            self._warn(asked)
        usual = min(FIRST_PAUSE * 2.0 ** min(attempts - 1, 30), LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
        return min(max(asked, usual), *limits.values())

    def _sleep(self, seconds: float) -> None:
        if _stopped_within(seconds):
            raise self._failure("stopped while waiting to try again")

    def _warn(self, asked: float) -> None:
        noticed, self._noticed = self._noticed, True
        if not noticed and _outages.setdefault(host(self._name), self) is self:
            plan = f"waiting {asked:.0f} s, as the server asks" if asked else "still trying"
            warn(f"{self._name}: {describe(self._error)}; {plan}")

    def _failure(self, remark: str) -> StorageError:
        failure = StorageError(f"{self._name}: {describe(self._error)} ({remark})")
        failure.__cause__ = without_secrets(self._error)
        return failure


def _stopped_within(seconds: float) -> bool:
    if not (stops := _stops.get()):
        time.sleep(min(seconds, threading.TIMEOUT_MAX))
        return False
    end = time.monotonic() + seconds
    while not any(stop.is_set() for stop in stops):
        if (left := end - time.monotonic()) <= 0:
            return False
        stops[0].wait(min(left, 0.1))  # a thread cannot wait for several events
    return True


def _may_pass(error: BaseException) -> bool:
    """Each storage library has its own exceptions, so any that is not known to be permanent is retried."""
    final = isinstance(error, ClipfeedError | MemoryError | ImportError)
    return isinstance(error, Exception) and not (final or is_lasting(error) or is_untrusted(error))
