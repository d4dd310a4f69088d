"""Sends calls to a user's executor, and tells its failures from those of the data."""

import itertools
import os
import pickle
import socket
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from clipfeed.errors import ClipfeedError
from clipfeed.storage import hosts, memo

T = TypeVar("T")
R = TypeVar("R")

_USUAL_WORKERS = 16  # of an executor that does not tell
_CHUNK_SECONDS = 0.25  # long beside the cost of a call, and little to lose by a kill
_LONGEST_CHUNK = 1024


class ExecutorError(ClipfeedError, BrokenExecutor):
    """The executor has failed. That is no fault of the data, so no sample is replaced for it."""


class Cluster(Executor, ABC):
    """An executor whose workers lie on other machines, and which can use more than `submit` tells it."""

    workers: int
    cores: int  #: of each worker

    @abstractmethod
    def submit_near(self, place: str, call: Callable[[], R]) -> Future[R]:
        """Calls that read one `place` prefer one worker."""

    @abstractmethod
    def serve(self, loader: object) -> None:
        """It frees its workers once all that it serves have been dropped."""

    @abstractmethod
    def holdup(self) -> str:
        """Why calls are waiting, if the cluster is the reason."""


def check_executor(name: str, value: Any) -> Any:
    if isinstance(value, type) or not hasattr(value, "submit"):
        raise TypeError(
            f"{name} must be a concurrent.futures.Executor, such as ProcessPoolExecutor(8), not {value!r}"
        )
    return value


class Sender(NamedTuple):
    """What a worker must know of the process that sends it work."""

    process: tuple[str, int]
    hosts: Sequence[str]  #: those that the user has named
    era: str  #: of what it remembers of remote storage

    @classmethod
    def here(cls) -> "Sender":
        return cls((socket.gethostname(), os.getpid()), list(hosts.named()), memo.era())

    def call(self, function: Callable[[T], R], argument: T) -> R:
        """It runs in the worker."""
        if self.process != Sender.here().process:
            _serving[:] = [os.getpid()]
            memo.enter(self.era)
            hosts.name(*self.hosts)
        return function(argument)


_serving: list[int] = []


def is_worker() -> bool:
    """Whether this process does another's work."""
    return os.getpid() in _serving


class Workers:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._cluster = executor if isinstance(executor, Cluster) else None
        self.count: int = (
            self._cluster.workers if self._cluster else getattr(executor, "_max_workers", _USUAL_WORKERS)
        )
        #: How many calls keep every core at work, with its next one waiting.
        self.at_once = 2 * self.count * (self._cluster.cores if self._cluster else 1)

    def serve(self, loader: object) -> None:
        if self._cluster:
            self._cluster.serve(loader)

    def holdup(self) -> str:
        return self._cluster.holdup() if self._cluster else ""

    def start(self) -> None:
        """A process pool forks at its first task, which must not come from one of our threads.

        Such a child would free what the caller's thread keeps for itself, and PyAV's scaler then waits
        for ever on threads that are gone.
        """
        if isinstance(self._executor, ProcessPoolExecutor):
            with suppress(RuntimeError):  # a task will say that it is broken or shut down
                self._executor.submit(int)

    def submit(self, function: Callable[[T], R], argument: T, near: str = "") -> Future[R]:
        call = partial(Sender.here().call, function, argument)
        try:
            return self._cluster.submit_near(near, call) if self._cluster else self._executor.submit(call)
        except ExecutorError:
            raise
        except RuntimeError as error:  # it is broken, or has been shut down
            raise _failure(error, near) from error

    def result(self, future: Future[R], name: str, given: Mapping[str, object]) -> R:
        """`name` is what the call was to read, and the user has `given` some functions that went with it."""
        try:
            return future.result()
        except ExecutorError:
            raise
        except (BrokenExecutor, CancelledError) as error:
            raise _failure(error, name) from error
        except Exception as error:
            for role, function in given.items():
                _check_pickling(role, function, error)
            raise

    def map(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        at_once: int | None = None,
        given: Mapping[str, object] | None = None,
    ) -> Generator[R, None, None]:
        """In order, and with few in flight, so the items may be very many."""
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(self.submit(function, item))
                if len(pending) >= (at_once or self.at_once):
                    yield self.result(pending[0], "", given or {})
                    pending.popleft()
            while pending:
                yield self.result(pending[0], "", given or {})
                pending.popleft()
        finally:
            for future in pending:
                future.cancel()

    def map_chunks(
        self, function: Callable[[list[T]], R], items: Iterable[T]
    ) -> Generator[tuple[list[T], R], None, None]:
        """For items that may be quick. Each call gets as many as take a moment, and comes back with them."""
        items, sent, size = iter(items), deque[list[T]](), 1

        def chunks() -> Generator[list[T], None, None]:
            while chunk := list(itertools.islice(items, size)):
                sent.append(chunk)
                yield chunk

        for result, seconds in self.map(partial(_timed, function), chunks()):
            chunk = sent.popleft()
            fitting = int(len(chunk) * _CHUNK_SECONDS / max(seconds, 1e-6))
            size = max(1, min(fitting, 4 * size, _LONGEST_CHUNK))
            yield chunk, result


def cannot_see(reason: str) -> ExecutorError:
    return ExecutorError(
        f"the executor's workers cannot see the data as this machine does: {reason}. "
        "Each needs it under the same path, with the same access"
    )


def _timed(function: Callable[[T], R], argument: T) -> tuple[R, float]:
    began = time.perf_counter()
    return function(argument), time.perf_counter() - began


def _failure(error: BaseException, name: str) -> ExecutorError:
    advice = ""
    if isinstance(error, BrokenExecutor):
        advice = " A worker may have run out of memory, or been unable to import a function of yours"
    when = f" before it had read {name}" if name else ""
    return ExecutorError(f"the executor failed{when}: {error!r}.{advice}")


def _check_pickling(role: str, function: object, seen: Exception) -> None:
    """Executors pickle in different ways, if at all. So it is blamed only if it fails alike here."""
    try:
        pickle.dumps(function)
    except Exception as error:
        if (type(error), str(error)) == (type(seen), str(seen)):
            raise TypeError(
                f"the {role} cannot be pickled, so it cannot be sent to the executor: {error}. "
                "Define it at the top level of a module"
            ) from error
