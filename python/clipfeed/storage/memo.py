"""What this process remembers of remote storage to save requests, such as redirects and listings."""

import threading
import uuid
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

from clipfeed.system import after_fork

F = TypeVar("F", bound=Callable[..., Any])

_clears: list[tuple[Callable[[], None], bool]] = []
_lock = threading.RLock()
_era = ""


def remembered(most: int, across_forks: bool = False) -> Callable[[F], F]:
    """Keep a function's latest results until `forget`, or a fork: they may hold locks and connections.

    Threads that ask together get the same result. The function must not wait for the network.
    """

    def decorate(function: F) -> F:
        cached = lru_cache(most)(function)
        _clears.append((cached.cache_clear, across_forks))

        def recall(*arguments: Any) -> Any:
            _watch_forks()
            with _lock:
                return cached(*arguments)

        return cast(F, recall)

    return decorate


def forget() -> None:
    """Clear everything that was remembered."""
    enter(uuid.uuid4().hex)


def era() -> str:
    """It changes with each `forget`."""
    return _era


def enter(era: str) -> None:
    """A worker forgets whenever the process that it serves has."""
    global _era
    if era != _era:
        _era = era
        for clear, _ in _clears:
            clear()


def _reset() -> None:
    global _lock
    _lock = threading.RLock()
    for clear, across_forks in _clears:
        if not across_forks:
            clear()


_watch_forks = cache(lambda: after_fork(_reset))
