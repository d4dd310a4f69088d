"""From a path, a URL, bytes or a file to a `ByteSource`."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from clipfeed.storage.faults import Refused
from clipfeed.storage.retry import retrying_locally
from clipfeed.storage.source import ByteSource, FileSource, MemorySource, PathSource, expect_size
from clipfeed.storage.urls import local_path

if TYPE_CHECKING:
    from clipfeed.storage.downloads import DownloadCache

SourceLike = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | ByteSource


@contextmanager
def open_source(
    source: SourceLike, cache: "DownloadCache | None" = None, *, size: int | None = None
) -> Iterator[ByteSource]:
    """Open a path, a URL, bytes or a seekable file. Closes only what it opened.

    `size` is the size that a path or URL is known to have. Opening a URL then makes no request, and another
    size is a `ChangedFileError`: at once for a path, and from the first read for a URL.
    """
    if isinstance(source, ByteSource):
        yield source
    elif isinstance(source, bytes | bytearray | memoryview):
        yield MemorySource(source)
    elif isinstance(source, str | os.PathLike):
        location = os.fspath(source)
        if (path := local_path(location)) is not None:
            with _open_path(Path(path), size) as opened:
                yield opened
        else:
            from clipfeed.storage.remote import RemoteSource  # local files need no network library

            with closing(RemoteSource(location, cache, size)) as opened:
                yield opened
    elif hasattr(source, "read") and hasattr(source, "seek") and not isinstance(source, io.TextIOBase):
        yield FileSource(source, str(getattr(source, "name", f"<{type(source).__name__}>")))
    else:
        raise TypeError(
            f"expected a path, a URL, bytes or a seekable binary file, not {type(source).__name__}"
        )


@contextmanager
def _open_path(path: Path, size: int | None) -> Iterator[ByteSource]:
    def open_regular() -> tuple[os.stat_result, BinaryIO]:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for a writer
            raise Refused("is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
        return status, path.open("rb", buffering=0)

    found, file = retrying_locally(str(path), open_regular)
    with file:
        expect_size(str(path), size, found.st_size)
        yield PathSource(file, str(path), found)
