"""What differs between operating systems."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

_lock = threading.Lock()


def usable_cores() -> int:
    """The cores that this process may run on, which a scheduler or a container may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in each forked child, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def export_cxx_runtime() -> None:
    """On Linux, have the system's C++ library answer for its symbols ahead of any library loaded later."""
    if sys.platform == "linux":
        with suppress(OSError):
            ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """May be cut short. Threads and forked processes may share the file."""
    if hasattr(os, "pread"):
        return os.pread(file.fileno(), size, offset)
    with _lock:  # Windows has no pread, but no fork either
        file.seek(offset)
        return file.read(size)
