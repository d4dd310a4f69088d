"""Threads that never keep a program from ending, and never abort it either.

A ThreadPoolExecutor's are joined at exit, which waits for dead storage. A plain daemon that returns from
torch's native code while Python shuts down aborts the process. So these are interrupted at exit, and waited
for only while they compute.
"""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable
from functools import cache

_QUIET_SECONDS = 2.0
_BUSY_SECONDS = 0.05  # of the processor's, within those
_LONGEST_WAIT = 120.0

_running: dict[threading.Thread, Callable[[], None]] = {}


def start(work: Callable[[], None], name: str, cancel: Callable[[], None]) -> threading.Thread:
    """`cancel` is called at exit, and keeps the thread from taking more work."""

    def run() -> None:
        try:
            work()
        finally:
            del _running[thread]

    _watch_exit()
    thread = threading.Thread(target=run, name=name, daemon=True)
    _running[thread] = cancel
    thread.start()
    return thread


def join(threads: list[threading.Thread], seconds: float) -> bool:
    """Whether they have all ended in time."""
    deadline = time.monotonic() + seconds
    for thread in threads:
        if thread is not threading.current_thread():  # the garbage collector may run on any of them
            thread.join(max(0, deadline - time.monotonic()))
    return not any(thread.is_alive() for thread in threads)


def _end_all() -> None:
    running = {thread: cancel for thread, cancel in _running.copy().items() if thread.is_alive()}
    for cancel in running.values():
        cancel()
    for thread in running:  # it is raised between two lines of Python, so never inside torch
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
        )
    deadline = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        computed = time.process_time()
        if join(list(running), _QUIET_SECONDS) or time.process_time() - computed < _BUSY_SECONDS:
            return


_watch_exit = cache(lambda: atexit.register(_end_all))
