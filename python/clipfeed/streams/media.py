"""The bytes of a sample, if they still are those that were indexed."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from clipfeed._native import clip
from clipfeed.errors import ChangedFileError, StorageError, on_bad_sample
from clipfeed.index.record import Record
from clipfeed.storage.source import ByteSource, Part, open_source
from clipfeed.storage.wrappers import Keeping

_SMALL = 128 << 10  # a file that is not worth a second request
_MOST_WHOLE = 64 << 20
_USUAL_GOP = 250


@contextmanager
def open_media(record: Record, file: ByteSource | None = None) -> Iterator[ByteSource]:
    """`file` is the record's file or shard, if it is open already."""
    with open_source(file or record.location, size=record.file_size) as file:
        source = (
            Part(file, record.offset, record.size, f"{file.name}/{record.member}") if record.member else file
        )
        if record.header_size:
            source.fetch(record.header_offset, record.header_size)
            if clip.digest(source, record.header_offset, record.header_size) != record.digest:
                raise changed(source)
        yield source


def changed(source: ByteSource) -> ChangedFileError:
    return ChangedFileError(f"{source.name}: it has changed since it was indexed; build the index again")


class RemoteMedia:
    """A remote video's file, which keeps what has been fetched of it for as long as it is referred to."""

    def __init__(self, record: Record, frames: int) -> None:
        """`frames` is about how many the windows cover."""
        self._lock, self._error = threading.Lock(), list[StorageError]()
        self._stack, self.seconds = ExitStack(), 0.0
        self.file = self._stack.enter_context(open_source(record.location, size=record.file_size))
        start, size = record.header_offset, record.header_size or _SMALL
        needs_scan = record.header_size and not record.header_offset and not record.packets
        if record.size <= (_MOST_WHOLE if needs_scan else _SMALL):
            start, size = 0, record.size
        self._first = range(record.offset + start, record.offset + start + size)
        self._expected = min(record.size, size + record.size * (frames + _USUAL_GOP) // record.num_frames)

    @property
    def nbytes(self) -> int:
        return max(self._expected, self.file.held)

    def fetch_ahead(self, job: clip.Job) -> None:
        """With a job of its own, before the clips have a place. A failure comes up again in `fetch`."""
        with suppress(Exception):
            self.fetch(job)

    def fetch(self, job: clip.Job) -> None:
        """Fetch what the job will read: the header in one request, and each stretch of packets in another."""
        with self._lock, on_bad_sample(lambda _: None):  # reading it meets that fault again
            if self._error:  # its retries are spent
                raise self._error[0]
            began = time.perf_counter()
            try:
                job.fetch(Keeping(self.file, self._first))
            except StorageError as error:
                self._error.append(error)
                raise
            finally:
                self._expected, self.seconds = 0, self.seconds + time.perf_counter() - began
