"""Many requests in flight at once."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from clipfeed.storage.retry import until

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 64
_QUEUED = 16  # items for each thread, so that one slow item leaves none idle


def overlapped(
    function: Callable[[T], R], items: Iterable[T], threads: int = REQUESTS_AT_ONCE
) -> Generator[R, None, None]:
    """Like `map`, in threads that share the caller's `patience`, and stop retrying once it has gone."""
    gone = threading.Event()

    def run(item: T) -> R:
        with until(gone):
            return function(item)

    pool = ThreadPoolExecutor(threads, thread_name_prefix="clipfeed-storage")
    queued: deque[Future[R]] = deque()  # the executor's `map` would make a future of every item at once
    try:
        for item in items:
            queued.append(pool.submit(copy_context().run, run, item))
            if len(queued) >= threads * _QUEUED:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        gone.set()
        pool.shutdown(wait=False, cancel_futures=True)
