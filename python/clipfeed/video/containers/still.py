"""A still image, as a video of one frame."""

import itertools
from typing import Any

import av
import numpy as np

from clipfeed.storage.source import ByteSource
from clipfeed.video import libav
from clipfeed.video.containers.base import Video
from clipfeed.video.containers.demuxer import Demuxer
from clipfeed.video.info import VideoInfo


class StillImage(Video):
    def __init__(self, source: ByteSource, demuxer: Demuxer, packet: Any) -> None:
        # Without strictness a cut JPEG would end in grey. With it, an unknown TIFF tag is an error.
        decoder = libav.configure(demuxer.decoder, strict=demuxer.format != "tiff_pipe")
        try:
            picture = next(libav.decode(decoder, [packet]), None)
        except av.FFmpegError:
            picture = None
        if picture is None:
            raise demuxer.undecodable()
        self.source, self.display, self.picture = source, demuxer.display(picture), picture

    @property
    def info(self) -> VideoInfo:
        return self.display.describe(np.zeros(1), 0.0, [0], truncated=False)


def open_still(source: ByteSource, demuxer: Demuxer) -> StillImage | None:
    """None for images one after another, as in a raw Motion JPEG stream."""
    packets = list(itertools.islice(demuxer.packets(), 2))
    if not packets:
        raise demuxer.undecodable()
    if len(packets) == 2:
        first, second = map(bytes, packets)
        is_photo = b"Exif\0" in first or b"MPF\0" in first  # which a preview or a gain map may follow
        if first[:3] == second[:3] and not is_photo:
            return None
    return StillImage(source, demuxer, packets[0])
