"""What every kind of container offers to the decoders."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import av
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import FormatError, media
from clipfeed.errors import StorageError, UnreachableVideoError, VideoError
from clipfeed.storage.source import Source
from clipfeed.video import pyav
from clipfeed.video.info import Display, VideoInfo


@contextmanager
def video_errors(name: str) -> Iterator[None]:
    """Raise the parsers' and decoders' errors as `VideoError`, naming the file."""
    try:
        yield
    except FormatError as error:
        raise VideoError(f"{name}: {error}") from None
    except av.FFmpegError as error:
        raise VideoError(f"{name}: it is damaged: FFmpeg reports {error.strerror!r}") from None
    except UnreachableVideoError:
        raise
    except StorageError as error:
        raise UnreachableVideoError(str(error)) from error.__cause__


class Video(ABC):
    """An open video. It serves one thread at a time."""

    source: Source
    display: Display

    @property
    @abstractmethod
    def info(self) -> VideoInfo: ...

    @abstractmethod
    def decode(self, frames: Sequence[int], strict: bool, hardware: HWAccel | None) -> Iterator[pyav.Shown]:
        """The pictures of these frames, each once, from PyAV."""

    def check(self, first: int, last: int) -> None:
        """Refuse frames that the video does not have."""
        count = self.info.num_frames
        if first < 0 or last >= count:
            raise IndexError(
                f"{self.source.name}: frame {first if first < 0 else last} is out of range for {count} frames"
            )

    def verify(self) -> None:
        """Decode every frame strictly."""
        with video_errors(self.source.name):
            if self.info.truncated:
                raise FormatError("it is truncated")
            for _ in self.decode(range(self.info.num_frames), True, None):
                pass

    def close(self) -> None:  # noqa: B027 (most hold nothing)
        """Release what reading opened; the source stays open."""


class SlicedVideo(Video):
    """A video with a trustworthy packet table, of which a clip decodes only what it depends on."""

    track: media.Track
    reader: media.PacketReader

    def new_decoder(self, strict: bool, hardware: HWAccel | None) -> VideoCodecContext:
        return pyav.new_decoder(self.track, strict, hardware)

    def decode(self, frames: Sequence[int], strict: bool, hardware: HWAccel | None) -> Iterator[pyav.Shown]:
        decoder = self.new_decoder(strict, hardware)
        for part in media.plan_slices(self.track, self.reader, frames, strict):
            yield from pyav.decode_slice(decoder, self.reader, part)
