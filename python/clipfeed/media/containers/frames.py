"""A folder of images as one video. The index keeps a list of the frames, which serves as its header."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any, NamedTuple

import av
import numpy as np

from clipfeed._native import FormatError
from clipfeed.errors import ChangedFileError, VideoError
from clipfeed.formats.packing import Unpacked
from clipfeed.media.containers.base import Video, video_errors
from clipfeed.media.containers.demuxed import open_demuxed
from clipfeed.media.containers.still import StillImage
from clipfeed.media.info import Display, Orientation, VideoInfo
from clipfeed.properties import cached_property
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import is_remote, join, redact

FRAMES = "frames"  # a folder's `packing` in the index
FRAMES_AT_ONCE = 8  # of each remote folder
_VERSION = 1


class Frame(NamedTuple):
    name: str
    size: int
    crc: int


def write_frame_list(frames: Sequence[Frame], fps: float, first: Display) -> bytes:
    shown = [first.width, first.height, first.pixel_aspect, list(first.orientation), first.transfer]
    listed = {"version": _VERSION, "fps": fps, "display": shown, "frames": frames}
    return zlib.compress(json.dumps(listed, separators=(",", ":")).encode())


def open_frame(name: str, data: bytes) -> StillImage:
    with video_errors(name), closing(open_demuxed(Unpacked.of(name, data))) as image:
        if not isinstance(image, StillImage):
            raise FormatError("it is not a still image")
        return image


class FrameFiles(ByteSource):
    """The frames' files, one after another. Making it reads nothing."""

    def __init__(self, folder: str, size: int, frame_list: bytes) -> None:
        self.name, self.size, self.remote = redact(folder), size, is_remote(folder)
        self._folder, self._frame_list = folder, frame_list
        self._kept: dict[int, bytes] = {}

    @cached_property
    def listed(self) -> dict[str, Any]:
        listed: dict[str, Any] = json.loads(zlib.decompress(self._frame_list))
        if listed["version"] != _VERSION:
            raise VideoError(f"{self.name}: its list of frames needs a newer version of clipfeed")
        return listed

    @property
    def held(self) -> int:
        return sum(map(len, list(self._kept.values())))

    def keep(self, numbers: Sequence[int]) -> None:
        """Read these frames now, so that reading them later costs nothing."""
        self._kept.update(zip(numbers, self.each(numbers), strict=True))

    def each(self, numbers: Sequence[int]) -> Iterable[bytes]:
        waits = self.remote and len(set(numbers) - set(self._kept)) > 1
        return overlapped(self._frame, numbers, FRAMES_AT_ONCE) if waits else map(self._frame, numbers)

    def name_of(self, number: int) -> str:
        return redact(join(self._folder, self.listed["frames"][number][0]))

    def _frame(self, number: int) -> bytes:
        if number in self._kept:
            return self._kept[number]
        frame = Frame(*self.listed["frames"][number])
        with open_source(join(self._folder, frame.name), size=frame.size) as file:
            data = file.read(0, frame.size)
        if zlib.crc32(data) != frame.crc:
            raise ChangedFileError(f"{file.name}: it has changed since it was indexed; build the index again")
        return data

    def _read(self, offset: int, size: int) -> bytes:
        starts = [0, *accumulate(length for _, length, _ in self.listed["frames"])]
        number = bisect_right(starts, offset) - 1
        return self._frame(number)[offset - starts[number] :][:size]


class FrameFolder(Video):
    source: FrameFiles

    def __init__(self, source: FrameFiles) -> None:
        width, height, pixel_aspect, turn, transfer = source.listed["display"]
        self.source, self.display = source, Display(width, height, pixel_aspect, Orientation(*turn), transfer)

    @cached_property
    def info(self) -> VideoInfo:
        count, fps = len(self.source.listed["frames"]), self.source.listed["fps"]
        duration = count / fps if count > 1 else 0.0  # one frame is an image
        return self.display.describe(np.arange(count) / fps, duration, list(range(count)), truncated=False)

    def pictures(self, numbers: Sequence[int]) -> Iterator[tuple[list[int], av.VideoFrame]]:
        first = self.display
        for number, data in zip(numbers, self.source.each(numbers), strict=True):
            image = open_frame(name := self.source.name_of(number), data)
            if (size := image.display.upright_size) != first.upright_size:
                sizes = ["x".join(map(str, each)) for each in (size, first.upright_size)]
                raise VideoError(f"{name}: it is {sizes[0]}, and the folder's first frame is {sizes[1]}")
            if image.display.orientation != first.orientation:
                raise VideoError(f"{name}: its orientation differs from that of the folder's first frame")
            yield [number], image.picture
