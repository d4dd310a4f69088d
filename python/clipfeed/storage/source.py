"""One small interface between where bytes live and what decodes them."""

import io
import mmap
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from clipfeed.errors import ChangedFileError, StorageError
from clipfeed.storage.retry import retrying_locally
from clipfeed.system import read_at

# A remote request costs about as much as this many bytes, so readers fetch across smaller gaps.
REQUEST_COST = 256 << 10


class ByteSource(ABC):
    """Named bytes, read by range from any thread."""

    name: str
    size: int
    remote = False  # every read is a round trip, so readers make few

    @property
    def identity(self) -> Hashable | None:
        """A key under which readers can cache what they learn about these bytes. None if not yet known."""
        return None

    @property
    def held(self) -> int:
        """The bytes that `fetch` keeps in memory."""
        return 0

    def fetch(self, offset: int, size: int) -> None:  # noqa: B027 (only remote bytes are worth keeping)
        """Fetch a remote range in one request and keep it, so that reading it later makes none."""

    def read(self, offset: int, size: int) -> bytes:
        """The bytes of a range, cut short only by the end of the source."""
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        with storage_errors(self.name):
            data = self._read(offset, size)
            while len(data) < size and (more := self._read(offset + len(data), size - len(data))):
                data += more
        if len(data) != size:
            raise StorageError(f"{self.name}: the file became shorter while it was being read")
        return data

    @abstractmethod
    def _read(self, offset: int, size: int) -> bytes: ...

    def map(self, offset: int, size: int) -> memoryview | None:
        """A private memory map of a range within the source, if it is a file that allows one."""
        return None

    def as_file(self) -> BinaryIO:
        """A seekable file with a position of its own."""
        return io.BufferedReader(Cursor(self), buffer_size=1 << (20 if self.remote else 16))


class MemorySource(ByteSource):
    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self._data = memoryview(data).cast("B")
        self.size = len(self._data)
        self.name = f"<{self.size} bytes>"

    def _read(self, offset: int, size: int) -> bytes:
        return bytes(self._data[offset : offset + size])


class FileSource(ByteSource):
    """The whole of a seekable binary file, which stays open."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        self._file = file
        self._lock = threading.Lock()
        with storage_errors(name):
            file.seek(0, os.SEEK_END)
            self.size = file.tell()

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class PathSource(FileSource):
    def __init__(self, file: BinaryIO, name: str, status: os.stat_result) -> None:
        super().__init__(file, name)
        self._status = status

    @property
    def identity(self) -> Hashable:
        status = self._status
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read(self, offset: int, size: int) -> bytes:
        return retrying_locally(self.name, lambda: read_at(self._file, offset, size))

    def map(self, offset: int, size: int) -> memoryview | None:
        lead = offset % mmap.ALLOCATIONGRANULARITY
        try:
            pages = mmap.mmap(self._file.fileno(), lead + size, access=mmap.ACCESS_COPY, offset=offset - lead)
        except (OSError, ValueError):  # the file system has no maps, or the file shrank: reading will tell
            return None
        return memoryview(pages)[lead:]


class Part(ByteSource):
    """A range of another source, such as a tar member."""

    def __init__(self, whole: ByteSource, offset: int, size: int, name: str) -> None:
        self.name, self.size, self.remote = name, size, whole.remote
        self._whole, self._offset = whole, offset

    @property
    def identity(self) -> Hashable | None:
        return (whole := self._whole.identity) and (whole, self._offset, self.size)

    @property
    def held(self) -> int:
        return self._whole.held

    def fetch(self, offset: int, size: int) -> None:
        self._whole.fetch(self._offset + offset, min(size, self.size - offset))

    def _read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self._offset + offset, size)

    def map(self, offset: int, size: int) -> memoryview | None:
        return self._whole.map(self._offset + offset, size)


@contextmanager
def storage_errors(name: str) -> Iterator[None]:
    """Raise the system's errors as `StorageError`, naming the file."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"{name}: {error.strerror or error}") from error


def expect_size(name: str, expected: int | None, found: int | None) -> None:
    if expected is not None and found not in (None, expected):
        raise ChangedFileError(
            f"{name}: it has changed since it was indexed, from {expected:,} to {found:,} bytes"
        )


class Cursor(io.RawIOBase):
    """A source as an unbuffered file."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Unpacked(ByteSource):
    """Bytes that are made at the first read, and kept."""

    def __init__(self, name: str, size: int, make: Callable[[], bytes]) -> None:
        self.name, self.size, self._make = name, size, make
        self._data: bytes | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, name: str, data: bytes) -> "Unpacked":
        return cls(name, len(data), lambda: data)

    @property
    def held(self) -> int:
        return len(self._data or b"")

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._data is None:
                self._data = self._make()
            return self._data[offset : offset + size]
