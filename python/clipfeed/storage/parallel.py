"""Work on many files, with threads only where they help."""

import time
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from clipfeed.storage.overlap import overlapped
from clipfeed.storage.urls import is_remote

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 16
_QUICK = 0.0005  # seconds per item; below this, threads spend more on passing the GIL than they gain
_SLACK = 0.05  # seconds that the items may fall behind that pace


def map_in_order(
    function: Callable[[T], R], items: Iterable[T], locations: Iterable[str] = (), each: int = 1
) -> Generator[R, None, None]:
    """Like `map`, but turns to threads once the items prove slow, as on a cold or mounted disk.

    If any of the items' `locations` is remote, it starts with many threads, since they mostly wait.
    An item may take `each` times as long as one file.
    An executor has no such turn, and takes nine times as long to `stat` files that the system has cached.
    """
    if any(map(is_remote, locations)):
        yield from overlapped(function, items)
        return
    items = iter(items)
    behind, pace = 0.0, each * _QUICK
    for item in items:
        start = time.perf_counter()
        result = function(item)
        if (seconds := time.perf_counter() - start) > pace or behind:
            # One stall, such as a late import, says nothing about the other items.
            behind = max(0.0, behind + min(seconds, _SLACK / 2) - pace)
        yield result
        if behind > _SLACK:
            break
    else:
        return
    yield from overlapped(function, items, _THREADS)
