"""The built-in executor, whose threads fetch and decode."""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

from clipfeed import daemons
from clipfeed._native import clip
from clipfeed.storage.retry import retrying_for

P = ParamSpec("P")
T = TypeVar("T")
_GRACE_SECONDS = 2.0


class Threads(Executor):
    """They wait in native code, where they run one job after another without the GIL."""

    def __init__(self, count: int, timeout: float | None, name: str = "clipfeed") -> None:
        self.count, self.process, self._timeout, self._name = count, os.getpid(), timeout, name
        self._queue, self._tickets = clip.Queue(), itertools.count()
        self._tasks: dict[int, tuple[Callable[[], None], int, object]] = {}  # keeps what the queue points to
        self.stopped, self._threads = threading.Event(), list[threading.Thread]()
        self.limit = self._queue.limit

    def add(self, count: int) -> None:
        """Have so many threads running, as far as allowed."""
        while len(self._threads) < min(count, self.count):
            self._threads.append(daemons.start(self._work, f"{self._name}-{len(self._threads)}", self.cancel))

    def new_ticket(self) -> int:
        return next(self._tickets)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future = Future[T]()

        def task() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)
                    raise_if_interrupted(error)

        self.enqueue(task)
        return future

    def enqueue(
        self,
        task: Callable[[], None],
        job: clip.Job | None = None,
        done: clip.Event | None = None,
        memory: int = 0,
        ticket: int | None = None,
    ) -> None:
        """Run the job and then `task`, which must not raise. With no threads they run at once.

        If the job succeeds, `done` is set instead of running `task`; then `forget` the ticket.
        """
        ticket = self.new_ticket() if ticket is None else ticket
        if not self.count:
            with retrying_for(self._timeout):
                if job and job.run() and done:
                    done.set()
                else:
                    task()
        elif not self.stopped.is_set():
            self._tasks[ticket] = task, memory, (job, done)
            self._queue.push(ticket, job, done, memory)

    def forget(self, ticket: int) -> None:
        self._tasks.pop(ticket, None)

    def cancel(self) -> None:
        """Drop the waiting tasks, and tell the running ones to end."""
        if self.process == os.getpid():  # a fork has none of the threads, and may have their locks
            self.stopped.set()
            self._queue.close()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """It always cancels. It waits by giving the running tasks a moment."""
        self.cancel()
        if self.process != os.getpid() or daemons.join(self._threads, _GRACE_SECONDS if wait else 0):
            self._tasks.clear()

    def _work(self) -> None:
        with retrying_for(self._timeout, self.stopped):
            while (ticket := self._queue.serve()) is not None:
                task, memory = self._tasks.pop(ticket)[:2]
                task()
                del task  # it holds a batch
                self._queue.release(memory)


def raise_if_interrupted(error: BaseException) -> None:
    """Ctrl-C is no result of a task, where the caller runs that itself."""
    if not isinstance(error, Exception) and threading.current_thread() is threading.main_thread():
        raise error
