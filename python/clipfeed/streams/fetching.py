"""Fetches what will be read of a blob that is remote or packed."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from clipfeed._native import clip
from clipfeed.errors import StorageError, attempt
from clipfeed.formats.frames import FrameFiles
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.plan.windows import Timeline
from clipfeed.records.record import Record
from clipfeed.storage.source import MemorySource
from clipfeed.storage.wrappers import Keeping

_SMALL = 128 << 10  # a file that is not worth a second request
_MOST_WHOLE = 64 << 20
_USUAL_GOP = 250
Shown = Callable[[Timeline], Iterable[int]]  #: about which frames some windows show


def as_opened(record: Record) -> Record:
    """The record as a native job needs it."""
    return (
        record._replace(blob=record.file.as_opened()) if record.blob.packing or record.span_frames else record
    )


class LeadIn:
    """How many frames a clip of one stream may take beyond its own, mostly to reach it from a keyframe.

    Until some have been fetched it is a usual GOP. Keeping to that would leave few requests in flight.
    """

    def __init__(self) -> None:
        self._most_seen: int | None = None

    @property
    def frames(self) -> int:
        return _USUAL_GOP if self._most_seen is None else min(_USUAL_GOP, 2 * self._most_seen)

    def see(self, frames: int) -> None:
        self._most_seen = max(frames, self._most_seen or 1)


class RemoteMedia:
    """A remote or packed video's file, which keeps what has been fetched for as long as it is referred to."""

    def __init__(self, record: Record, frames: int, lead_in: LeadIn | None = None) -> None:
        """`frames` is about how many the windows cover."""
        self._lock, self._error = threading.Lock(), list[StorageError]()
        self._stack, self.seconds = ExitStack(), 0.0
        blob = record.blob
        self.file = self._stack.enter_context(blob.open_file())
        start, size = blob.header_offset, blob.header_size or _SMALL
        needs_scan = blob.header_size and not blob.header_offset and not blob.packets
        if blob.size <= (_MOST_WHOLE if needs_scan else _SMALL):
            start, size = 0, blob.size
        elif size > clip.DIGESTED_BYTES and clip.knows_track(as_opened(record)):  # only its digest is checked
            start, size = start + size - clip.DIGESTED_BYTES, clip.DIGESTED_BYTES
        self._first = range(blob.offset + start, blob.offset + start + size)
        self._frames, self._frame_bytes = frames, max(1, blob.size) / record.num_frames
        # A file that comes whole tells nothing of the others.
        self._lead_in = lead_in if lead_in and size < blob.size and not blob.packing else LeadIn()
        self._expected = min(blob.size, size + int(self._frame_bytes * (frames + self._lead_in.frames)))
        if blob.packing:
            self._expected = blob.size

    @property
    def nbytes(self) -> int:
        return max(self._expected, self.file.held)

    def fetch(self, job: clip.StreamJob | None) -> None:
        """Fetch what the job will read: the header in one request, and each stretch of packets in another."""
        with self._lock:
            if self._error:  # its retries are spent
                raise self._error[0]
            began = time.perf_counter()
            try:
                attempt(self._prepare, job)  # reading a bad sample meets its fault again
                if (packets := self.file.held - len(self._first)) > 0:
                    self._lead_in.see(int(packets / self._frame_bytes) - self._frames)
            except StorageError as error:
                self._error.append(error)
                raise
            finally:
                self._expected, self.seconds = 0, self.seconds + time.perf_counter() - began

    def _prepare(self, job: clip.StreamJob | None) -> None:
        if job:
            job.fetch(Keeping(self.file, self._first))


class RemoteStretch(RemoteMedia):
    """A file with no frames to scan, such as one of sound."""

    def __init__(self, record: Record, share: float) -> None:
        """`share` is about how much of it the windows cover."""
        super().__init__(record, 0)
        blob = record.blob
        if blob.size > _SMALL and not blob.packing:
            self._first = range(blob.offset, blob.offset + blob.header_size)
            self._expected = min(blob.size, _SMALL + int(blob.size * share))


class RemoteFrames(RemoteMedia):
    """The files of a folder of frames that some windows show."""

    file: FrameFiles

    def __init__(self, record: Record, frames: int, choose: Shown) -> None:
        super().__init__(record, frames)
        size = record.blob.size
        self._choose, self._expected = choose, min(size, size * frames // record.num_frames)

    def _prepare(self, job: clip.StreamJob | None) -> None:
        assert isinstance(job, clip.Job)
        job.fetch(MemorySource(b""))
        if not job.frames(0):  # it has chosen them only if the frame cache holds the video
            info = FrameFolder(self.file).info
            self.file.keep(sorted(set(self._choose(Timeline(info.times, info.keyframes)))))
