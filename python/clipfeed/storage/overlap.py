"""Many requests in flight at once."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from clipfeed import daemons
from clipfeed.storage.retry import until

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 64
_QUEUED = 16  # items for each thread, so that one slow item leaves none idle


def overlapped(
    function: Callable[[T], R], items: Iterable[T], threads: int = REQUESTS_AT_ONCE
) -> Generator[R, None, None]:
    """Like `map`, in threads that share the caller's `retrying_for`, and stop retrying once it has gone."""
    gone = threading.Event()
    waiting: SimpleQueue[tuple[T, Future[R]] | None] = SimpleQueue()

    def work() -> None:
        with until(gone):
            while (task := waiting.get()) and not gone.is_set():
                try:
                    task[1].set_result(function(task[0]))
                except BaseException as error:
                    task[1].set_exception(error)
        waiting.put(None)  # for the next thread

    def cancel() -> None:
        gone.set()
        waiting.put(None)

    queued: deque[Future[R]] = deque()
    try:
        for number, item in enumerate(items):
            if number < threads:
                daemons.start(partial(copy_context().run, work), "clipfeed-storage", cancel)
            queued.append(Future())
            waiting.put((item, queued[-1]))
            if len(queued) >= threads * _QUEUED:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        cancel()
