"""Proxies: renditions that are compressed, with frequent keyframes.

Their pixels differ a little from the original's. So that a batch does not depend on what was stored, a
stretch that is missing is always made, in memory if the folder cannot take it, and the encoder gives the same
bytes everywhere.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from clipfeed._native import FormatError
from clipfeed._native.rendition import Form, ProxyMaker, Stretch, Timeline
from clipfeed.errors import StorageError, printable
from clipfeed.media import libav
from clipfeed.media.clip import PixelOptions
from clipfeed.media.containers.base import Video, video_errors
from clipfeed.media.decoders.options import DecodeOptions
from clipfeed.media.writer import ClipWriter
from clipfeed.records.content import is_telling
from clipfeed.records.record import Record
from clipfeed.storage import hosts
from clipfeed.storage.faults import Forbidden, is_missing
from clipfeed.storage.lru import LRU
from clipfeed.storage.opening import open_source
from clipfeed.storage.queries import unsigned
from clipfeed.storage.shared_folder import FolderFull, SharedFolder
from clipfeed.storage.source import ByteSource, MemorySource
from clipfeed.storage.urls import is_remote, join, redact
from clipfeed.streams.renditions.base import (
    WHOLE_FRAMES,
    Original,
    Place,
    Renditions,
    digest,
    local_version,
    stamp_of,
)

_FOLDER = "proxies-v1"
_STRETCH_FRAMES, _STRETCH_PIXELS = 256, 1 << 28
BYTES_PER_PIXEL = 0.05  # about, of real video
_GOP = 8
_HASHED_BYTES = 64 << 20  # hashing a larger file would hold a step up

_remote_timelines = LRU[Timeline](256)


def encoding(form: Form, gop: int = _GOP) -> dict[str, str]:
    """docs/performance.md has the measurements behind these."""
    x264 = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes=0:ref=1:annexb=0:cpu-independent=1"
    common = {"time_base": "1/25", "flags": "+global_header", "threads": "1", "tune": "fastdecode,psnr"}
    if form == Form.lossless:
        return common | {"preset": "ultrafast", "qp": "0", "x264-params": x264}
    return common | {"preset": "veryfast", "crf": "20.5", "x264-params": f"{x264}:partitions=none"}


class Proxies(Renditions):
    def __init__(
        self,
        location: str,
        limit: int | None,
        options: PixelOptions,
        is_mask: bool,
        is_exact: bool,
        single_frames: bool = False,
    ) -> None:
        if not libav.library().has_x264:
            raise ValueError("proxies need x264, which this PyAV's FFmpeg lacks; install PyAV's wheel")
        self._location, self.is_remote = location, is_remote(location)
        hosts.name(location)
        form = Form.lossless if is_exact else Form.lossy
        super().__init__(SharedFolder(Path(location, _FOLDER), limit), form, options, is_mask)
        self._encoding = encoding(form, 1 if single_frames else _GOP)
        self._is_writable, self._last_fault = not self.is_remote, ""

    def fill(self, original: Original, stretch: Stretch) -> bool:
        """Make sure that a stretch is there and undamaged. False if the original does not allow it."""
        if self._is_whole(stretch):
            return True
        with self._folder.claim(stretch.name, wait=True) as is_ours:
            if is_ours and not self._is_whole(stretch):
                if not (data := self._encode(original, stretch)):
                    return False
                self._folder.write(stretch.name, data)
        return True

    def _is_whole(self, stretch: Stretch) -> bool:
        with self._reading():
            if opening := self._open(stretch.name):
                with opening as file:
                    stretch.check(file)
                return True
        return False

    def _settings(self) -> tuple[Any, ...]:
        return self._framing.interpolation, self._options.strict, *self._encoding.items()

    def _most_frames(self, num_frames: int, size: tuple[int, int]) -> int:
        fitting = _STRETCH_PIXELS // (size[0] * size[1])
        return num_frames if num_frames <= min(WHOLE_FRAMES, fitting) else min(_STRETCH_FRAMES, fitting)

    def _place(self, record: Record) -> Place:
        blob, version = record.file, local_version(record.blob)
        stamp = stamp_of(blob, version)
        # A local file that is new to the folder is hashed, once. A remote one would have to be fetched.
        has_changed = version and not blob.is_folder and version.split()[0] != str(blob.file_size)
        is_checked = has_changed or (version and self._is_writable)
        own = _spread(digest(unsigned(blob.location), blob.member, stamp))
        return Place(own, stamp, "" if is_checked else _shared_name(record))

    def _identity(self, video: Video, record: Record, place: Place) -> str:
        source = video.source
        if source.size <= _HASHED_BYTES and not record.blob.is_folder:
            source.fetch(0, source.size)
            with video_errors(source.name):
                return hashlib.sha256(source.read(0, source.size)).hexdigest()[:32]
        return digest(_shared_name(record) if record.traits and is_telling(video) else place.own)

    def _find_timeline(self, record: Record, place: Place) -> Timeline | None:
        if not self.is_remote:
            return super()._find_timeline(record, place)
        # The folder was probably filled from another copy, so the shared one is likelier.
        found = _remote_timelines.get(key := (self._location, place.own))
        for name in (place.shared, place.own):
            found = found or (self._read_timeline(name, record) if name else None)
        if found:
            _remote_timelines.add(key, found)
        return found

    def _keep_timeline(self, timeline: Timeline, video: Video, record: Record, place: Place) -> None:
        if self.is_remote:
            return _remote_timelines.add((self._location, place.own), timeline)
        with self._writing(warns=False):
            self._write_timeline(place.own, timeline)
            if record.traits and is_telling(video):
                self._write_timeline(_shared_name(record), timeline)

    def _make(
        self, original: Original, timeline: Timeline, stretch: Stretch, writers: Sequence[ClipWriter]
    ) -> bool:
        with ExitStack() as stack:
            is_ours = False
            if self.is_remote:
                self._give_up(f"lack {original.record.blob.name} at this size{self._last_fault}")
            else:
                with self._writing():
                    is_ours = stack.enter_context(self._folder.claim(stretch.name, wait=True))
                if self._read_stored(stretch, writers):  # another has made it meanwhile
                    return True
            if not (data := self._encode(original, stretch)):
                return False
            if is_ours:
                with self._writing():
                    self._folder.write(stretch.name, data)
        stretch.read(libav.library(), MemorySource(data), [writer.native for writer in writers])
        return True

    def _encode(self, original: Original, stretch: Stretch) -> bytes | None:
        maker = ProxyMaker(libav.library(), stretch, self._encoding)
        # decord would not know of damage until the encoder has taken its pictures.
        options = DecodeOptions(decoder="pyav", strict=self._options.strict, **self._options.look._asdict())
        return maker.finish() if self._decode(original, stretch, maker, options) else None

    def _open(self, name: str) -> AbstractContextManager[ByteSource] | None:
        return (
            open_source(join(self._location, f"{_FOLDER}/{name}")) if self.is_remote else super()._open(name)
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with suppress(FormatError):
                yield
        except (OSError, StorageError) as error:
            # A bucket that cannot be listed forbids what it lacks.
            cause = error.__cause__
            is_absent = is_missing(cause) or isinstance(cause, Forbidden | PermissionError)
            if self.is_remote and not is_absent:
                raise
            self._last_fault = f" ({error})"

    @contextmanager
    def _writing(self, warns: bool = True) -> Iterator[None]:
        """Ends the block quietly if the folder cannot take it."""
        try:
            yield
        except FileNotFoundError:  # its draft was deleted
            pass
        except OSError as error:
            is_full = isinstance(error, FolderFull)
            self._is_writable &= is_full
            if warns and is_full:
                self._give_up(f"have reached proxy_bytes={self._folder.limit}")
            elif warns:
                self._give_up(f"cannot be written ({error.strerror or error})")

    def _give_up(self, why: str) -> None:
        where = printable(redact(self._location))
        self._warn(f"the proxies in {where} {why}; what they lack is encoded at each visit, which is slow")


def _shared_name(record: Record) -> str:
    blob = record.blob
    return _spread(digest(blob.content, blob.size, record.timing, record.traits)) if record.traits else ""


def _spread(name: str) -> str:
    """Over subfolders, since file systems are slow with millions of files in one."""
    return f"{name[:2]}/{name}.times"
