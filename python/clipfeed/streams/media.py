"""The bytes of a sample, if they still are those that were indexed."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

from clipfeed._native import clip
from clipfeed.errors import ChangedFileError, StorageError, on_bad_sample
from clipfeed.formats.packing import Stored, Unpacked, unpack
from clipfeed.index.record import Record
from clipfeed.media.containers.frames import FRAMES, FrameFiles, FrameFolder
from clipfeed.plan.windows import Timeline
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource, MemorySource, Part
from clipfeed.storage.urls import local_path, redact
from clipfeed.storage.wrappers import Keeping

_SMALL = 128 << 10  # a file that is not worth a second request
_MOST_WHOLE = 64 << 20
_USUAL_GOP = 250
Shown = Callable[[Timeline], Iterable[int]]  #: about which frames some windows show


@contextmanager
def open_media(record: Record, file: ByteSource | None = None) -> Iterator[ByteSource]:
    """`file` is that of the record's `RemoteMedia`, if it has one."""
    with _open_file(record, file) as file:
        is_part = record.member and not record.packing
        source = Part(file, record.offset, record.size, f"{file.name}/{record.member}") if is_part else file
        if record.header_size and record.packing != FRAMES:  # each frame is checked as it is read
            source.fetch(record.header_offset, record.header_size)
            if clip.digest(source, record.header_offset, record.header_size) != record.digest:
                raise changed(source)
        yield source


def _open_file(record: Record, file: ByteSource | None = None) -> AbstractContextManager[ByteSource]:
    """The file or shard. A packed sample is a file of its own, of which opening reads nothing."""
    if file or not record.packing:
        return open_source(file or record.location, size=record.file_size)
    if record.packing == FRAMES:
        return nullcontext(FrameFiles(record.location, record.size, record.packets))
    name = f"{redact(record.location)}/{record.member}"
    stored = Stored(record.offset, record.size, record.packing, record.stored_size)
    return nullcontext(
        Unpacked(name, record.size, partial(unpack, record.location, record.file_size, stored, name))
    )


def as_opened(record: Record) -> Record:
    """The record as a native job needs it, which gets a packed sample as a file of its own."""
    if record.packing == FRAMES:  # a job can only copy these from the frame cache
        return record._replace(size=0, header_size=0, packets=b"")
    return record._replace(offset=0, file_size=record.size) if record.packing else record


def is_fetched(record: Record) -> bool:
    """Whether a native job needs a `RemoteMedia` to read it."""
    return bool(record.packing) or local_path(record.location) is None


def changed(source: ByteSource) -> ChangedFileError:
    return ChangedFileError(f"{source.name}: it has changed since it was indexed; build the index again")


class RemoteMedia:
    """A remote or packed video's file, which keeps what has been fetched for as long as it is referred to."""

    def __init__(self, record: Record, frames: int) -> None:
        """`frames` is about how many the windows cover."""
        self._lock, self._error = threading.Lock(), list[StorageError]()
        self._stack, self.seconds = ExitStack(), 0.0
        self.file = self._stack.enter_context(_open_file(record))
        start, size = record.header_offset, record.header_size or _SMALL
        needs_scan = record.header_size and not record.header_offset and not record.packets
        if record.size <= (_MOST_WHOLE if needs_scan else _SMALL):
            start, size = 0, record.size
        elif size > clip.DIGESTED_BYTES and clip.knows_track(as_opened(record)):  # only its digest is checked
            start, size = start + size - clip.DIGESTED_BYTES, clip.DIGESTED_BYTES
        self._first = range(record.offset + start, record.offset + start + size)
        self._expected = min(record.size, size + record.size * (frames + _USUAL_GOP) // record.num_frames)
        if record.packing:
            self._expected = record.size

    @property
    def nbytes(self) -> int:
        return max(self._expected, self.file.held)

    def fetch(self, job: clip.Follower) -> None:
        """Fetch what the job will read: the header in one request, and each stretch of packets in another."""
        with self._lock, on_bad_sample(lambda _: None):  # reading it meets that fault again
            if self._error:  # its retries are spent
                raise self._error[0]
            began = time.perf_counter()
            try:
                self._prepare(job)
            except StorageError as error:
                self._error.append(error)
                raise
            finally:
                self._expected, self.seconds = 0, self.seconds + time.perf_counter() - began

    def _prepare(self, job: clip.Follower) -> None:
        job.fetch(Keeping(self.file, self._first))


class RemoteSound(RemoteMedia):
    """A file of sound, which has no frames to scan."""

    def __init__(self, record: Record, seconds: float) -> None:
        super().__init__(record, 0)
        if record.size > _SMALL and not record.packing:
            self._first = range(record.offset, record.offset + record.header_size)
            self._expected = min(
                record.size, _SMALL + int(record.size * (seconds + 2) / max(1, record.duration))
            )


class RemoteFrames(RemoteMedia):
    """The files of a folder of frames that some windows show."""

    file: FrameFiles

    def __init__(self, record: Record, frames: int, choose: Shown) -> None:
        super().__init__(record, frames)
        self._choose, self._expected = choose, min(record.size, record.size * frames // record.num_frames)

    def _prepare(self, job: clip.Follower) -> None:
        job.fetch(MemorySource(b""))
        assert isinstance(job, clip.Job)
        if not job.frames(0):  # it has chosen them only if the frame cache holds the video
            info = FrameFolder(self.file).info
            self.file.keep(sorted(set(self._choose(Timeline(info.times, info.keyframes)))))
