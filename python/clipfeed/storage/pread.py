"""Reading a file by offset. Threads and forked processes share a file's position, so it cannot be used."""

import os
import threading
from typing import BinaryIO

_lock = threading.Lock()


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """Cut short only by the end of the file."""
    data = _read_some(file, offset, size)
    while len(data) < size and (more := _read_some(file, offset + len(data), size - len(data))):
        data += more
    return data


def _read_some(file: BinaryIO, offset: int, size: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(file.fileno(), size, offset)
    with _lock:  # Windows has no pread, but no fork either
        file.seek(offset)
        return file.read(size)
