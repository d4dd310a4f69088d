"""A folder of images as one video."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from clipfeed._native import FormatError
from clipfeed.errors import VideoError
from clipfeed.formats.frames import LIST_VERSION, Cells, Frame, FrameFiles
from clipfeed.media.containers.base import Video, video_errors
from clipfeed.media.containers.demuxed import open_demuxed
from clipfeed.media.containers.images import open_image
from clipfeed.media.containers.still import StillImage
from clipfeed.media.info import Display, Orientation, VideoInfo
from clipfeed.properties import cached_property
from clipfeed.storage.source import Unpacked


def write_frame_list(
    frames: Sequence[Frame], fps: float, first: Display, cells: Cells | None = None
) -> bytes:
    shown = [first.width, first.height, first.pixel_aspect, list(first.orientation), first.transfer]
    listed: dict[str, object] = {"version": LIST_VERSION, "fps": fps, "display": shown, "frames": frames}
    listed |= {"cells": cells} if cells else {}
    return zlib.compress(json.dumps(listed, separators=(",", ":")).encode())


def open_frame(name: str, data: bytes) -> StillImage:
    source = Unpacked.of(name, data)
    with video_errors(name), closing(open_image(source) or open_demuxed(source)) as image:
        if not isinstance(image, StillImage):
            raise FormatError("it is not a still image")
        return image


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

    def stills(self, numbers: Sequence[int]) -> Iterator[StillImage]:
        first = self.display
        for number, data in zip(numbers, self.source.each(numbers), strict=True):
            image = open_frame(name := self.source.name_of(number), data)
            if (size := image.display.upright_size) != first.upright_size:
                sizes = ["x".join(map(str, each)) for each in (size, first.upright_size)]
                raise VideoError(f"{name}: it is {sizes[0]}, and the folder's first frame is {sizes[1]}")
            if image.display.orientation != first.orientation:
                raise VideoError(f"{name}: its orientation differs from that of the folder's first frame")
            yield image
