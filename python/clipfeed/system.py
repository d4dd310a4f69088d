"""What differs between operating systems."""

import ctypes
import hashlib
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import BinaryIO

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_lock = threading.Lock()


def usable_cores() -> int:
    """The cores that this process may run on, which a scheduler or a container may have limited."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_quota() or allowed)


def cpu_quota() -> int | None:
    """The cores' worth of time that Linux's control groups allow, where they set a limit."""
    quotas = []
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            own = PurePosixPath(group.lstrip("/"))
            for folder in (_CGROUPS / ("cpu" if controllers else "") / x for x in (own, *own.parents)):
                with suppress(OSError, ValueError):  # "max" is no limit
                    quota, period = map(int, " ".join((folder / x).read_text() for x in names).split())
                    quotas += [-(-quota // period)] if quota > 0 else []
    return min(quotas, default=None)


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in each forked child, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def around_fork(
    before: Callable[[], None], in_parent: Callable[[], None], in_child: Callable[[], None]
) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)


def addresses_in(*libraries: ctypes.CDLL) -> Callable[[str], int]:
    """Finds the functions of loaded libraries and, except on Windows, of those that they link to."""

    def address_of(name: str) -> int:
        owner = next((each for each in libraries if hasattr(each, name)), libraries[0])
        return ctypes.cast(getattr(owner, name), ctypes.c_void_p).value or 0

    return address_of


def libraries_behind(extension: ModuleType) -> list[ctypes.CDLL]:
    """Those in which `addresses_in` finds what an extension module of a wheel links to."""
    if sys.platform != "win32":
        return [ctypes.CDLL(extension.__file__)]
    package = Path(sys.modules[extension.__name__.partition(".")[0]].__path__[0])
    return [ctypes.CDLL(str(path)) for path in package.with_suffix(".libs").glob("*.dll")]


def reserve(file: BinaryIO, size: int) -> None:
    """Take the disk's room now. A full disk would kill a process that writes through a memory map."""
    if hasattr(os, "posix_fallocate"):
        return os.posix_fallocate(file.fileno(), 0, size)
    for start in range(file.seek(0, os.SEEK_END), size, 1 << 20):
        file.write(bytes(min(1 << 20, size - start)))
    file.flush()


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


def machine() -> str:
    """A name for the processes that surely see each other's file locks. Containers may share a host name."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    text = socket.gethostname() + (boot.read_text() if boot.exists() else "")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]
