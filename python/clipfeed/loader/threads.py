"""Worker threads that never keep a program from ending."""

import atexit
import queue
import threading
import time
from collections.abc import Callable

_GRACE_SECONDS = 2.0


class Workers:
    """Unlike a ThreadPoolExecutor's, these are daemons: one stuck on dead storage is left behind."""

    def __init__(self, count: int) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._stopped = False
        self._threads = [
            threading.Thread(target=self._work, name=f"clipfeed-{i}", daemon=True) for i in range(count)
        ]
        # A daemon that comes back from torch's native code while Python shuts down would abort the process.
        atexit.register(self.stop)
        for thread in self._threads:
            thread.start()

    def submit(self, task: Callable[[], None]) -> None:
        """`task` must not raise. With no threads it runs at once."""
        if self._threads:
            self._tasks.put(task)
        else:
            task()

    def stop(self) -> None:
        """Drop the waiting tasks, and give the running ones a moment to end."""
        if self._stopped:
            return
        self._stopped = True
        atexit.unregister(self.stop)
        for _ in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may run on any of them
                thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while (task := self._tasks.get()) and not self._stopped:
            task()
            del task  # it holds a batch
