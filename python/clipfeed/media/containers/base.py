"""What every kind of container offers to the decoders."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import av
import numpy as np

from clipfeed._native import FormatError, media
from clipfeed._native.libav import NoMemory
from clipfeed.errors import StorageError, UnreachableVideoError, VideoError, printable
from clipfeed.media.info import Display, VideoInfo
from clipfeed.storage.source import ByteSource

_AMPLE_BYTES = 1 << 30


@contextmanager
def video_errors(name: str) -> Iterator[None]:
    """Raise the parsers' and decoders' errors as `VideoError`, naming the file."""
    try:
        yield
    except (FormatError, NoMemory, av.FFmpegError) as error:
        if isinstance(error, MemoryError) or isinstance(error.__context__, MemoryError):
            _check_memory(name)
        if not isinstance(error, av.FFmpegError):
            raise VideoError(f"{name}: {error}") from None
        raise VideoError(f"{name}: it is damaged: FFmpeg reports {error.strerror!r}") from None
    except UnreachableVideoError:
        raise
    except StorageError as error:
        raise UnreachableVideoError(str(error)) from error.__cause__


def _check_memory(name: str) -> None:
    """FFmpeg also reports a lack of memory when a damaged file states an absurd size."""
    try:
        np.empty(_AMPLE_BYTES, np.uint8)
    except MemoryError:
        raise MemoryError(printable(f"{name}: there is not enough memory to read it")) from None


class Video(ABC):
    """An open video. It serves one thread at a time."""

    source: ByteSource
    display: Display

    @property
    @abstractmethod
    def info(self) -> VideoInfo: ...

    @property
    def sound(self) -> bytes:
        """What reading a window of its audio track needs. Empty if it has none."""
        return b""

    def check(self, first: int, last: int) -> None:
        """Refuse frames that the video does not have."""
        count = self.info.num_frames
        if first < 0 or last >= count:
            wrong = first if first < 0 else last
            raise IndexError(
                printable(f"{self.source.name}: frame {wrong} is out of range for {count} frames")
            )

    def close(self) -> None:  # noqa: B027 (most hold nothing)
        """Release what reading opened; the source stays open."""


class SlicedVideo(Video):
    """A video with a trustworthy packet table, of which a clip decodes only what it depends on."""

    track: media.Track
    reader: media.PacketReader
