"""Keeps a worker with many threads to the cores that it has reserved."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from clipfeed.storage.overlap import overlapped

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


class Cores:
    def __init__(self, count: int) -> None:
        self.count, self.free = count, threading.Semaphore(count)

    def run(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Once a core is free."""
        token = _held.set(self)
        try:
            with self.free:
                return function(*args, **kwargs)
        finally:
            _held.reset(token)


_held: ContextVar[Cores | None] = ContextVar("cores", default=None)


@contextmanager
def off_core() -> Iterator[None]:
    """Lets another task compute while this one waits, as for a server."""
    cores = _held.get()
    if cores:
        cores.free.release()
    try:
        yield
    finally:
        if cores:
            cores.free.acquire()


def map_on_cores(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """On all the worker's cores. A worker that has reserved none is one thread of some pool."""
    if not (cores := _held.get()):
        return list(map(function, items))
    with off_core():
        return list(overlapped(lambda item: cores.run(function, item), items, 2 * cores.count))
