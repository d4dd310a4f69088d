"""The threads that fetch and decode."""

import itertools
import os
import threading
from collections.abc import Callable

from clipfeed import daemons
from clipfeed._native import clip
from clipfeed.storage.retry import patience

_GRACE_SECONDS = 2.0


class Workers:
    """They wait in native code, where they run one job after another without the GIL."""

    def __init__(self, count: int, timeout: float | None, name: str = "clipfeed") -> None:
        self.count, self.process, self._timeout, self._name = count, os.getpid(), timeout, name
        self._queue, self._tickets = clip.Queue(), itertools.count()
        self._tasks: dict[int, tuple[Callable[[], None], int, object]] = {}  # keeps what the queue points to
        self._stopped, self._threads = threading.Event(), list[threading.Thread]()
        self.limit = self._queue.limit

    def add(self, count: int) -> None:
        """Have so many threads running, as far as allowed."""
        while len(self._threads) < min(count, self.count):
            self._threads.append(daemons.start(self._work, f"{self._name}-{len(self._threads)}", self.cancel))

    def new_ticket(self) -> int:
        return next(self._tickets)

    def submit(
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
            with patience(self._timeout):
                done.set() if job and job.run() and done else task()
        elif not self._stopped.is_set():
            self._tasks[ticket] = task, memory, (job, done)
            self._queue.push(ticket, job, done, memory)

    def forget(self, ticket: int) -> None:
        self._tasks.pop(ticket, None)

    def cancel(self) -> None:
        """Drop the waiting tasks, and tell the running ones to end."""
        if self.process == os.getpid():  # a fork has none of the threads, and may have their locks
            self._stopped.set()
            self._queue.close()

    def stop(self) -> None:
        """Cancel, and give the running tasks a moment."""
        self.cancel()
        if self.process != os.getpid() or daemons.join(self._threads, _GRACE_SECONDS):
            self._tasks.clear()

    def _work(self) -> None:
        with patience(self._timeout, self._stopped):
            while (ticket := self._queue.serve()) is not None:
                task, memory = self._tasks.pop(ticket)[:2]
                task()
                del task  # it holds a batch
                self._queue.release(memory)
