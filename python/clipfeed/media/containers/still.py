"""A still image, as a video of one frame."""

import itertools
from typing import Any, cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext

from clipfeed.media import libav
from clipfeed.media.containers.base import Video
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.containers.tiff import check_tiff, without_exif_marker
from clipfeed.media.info import VideoInfo
from clipfeed.storage.source import ByteSource


class StillImage(Video):
    def __init__(self, source: ByteSource, demuxer: Demuxer, packet: Any) -> None:
        if demuxer.format == "tiff_pipe":
            check_tiff(bytes(packet))
        elif demuxer.format in ("webp_pipe", "png_pipe"):
            packet = libav.packet_of(without_exif_marker(bytes(packet)))
        # Without strictness a cut JPEG would end in grey. With it, an unknown TIFF tag is an error.
        decoder = libav.configure(demuxer.decoder, strict=demuxer.format != "tiff_pipe")
        try:
            picture = next(libav.decode(decoder, [packet]), None)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            picture = None
        if picture is None:
            raise demuxer.undecodable()
        self.source, self.display, self.picture = source, demuxer.display(picture), picture
        self.packet = packet

    @property
    def info(self) -> VideoInfo:
        return self.display.describe(np.zeros(1), 0.0, [0], truncated=False)


def open_still(source: ByteSource, demuxer: Demuxer) -> StillImage | None:
    """None for images one after another, as in a raw Motion JPEG stream."""
    packets = list(itertools.islice(demuxer.packets(), 2))
    if not packets:
        raise demuxer.undecodable()
    if len(packets) == 2 and _is_stream(demuxer, *packets):
        return None
    return StillImage(source, demuxer, packets[0])


def _is_stream(demuxer: Demuxer, first: Any, second: Any) -> bool:
    """A photo may be followed by a preview or a gain map, which it announces or which differs in size."""
    head = bytes(first)
    if head[:3] != bytes(second)[:3] or b"Exif\0" in head or b"MPF\0" in head:
        return False
    decoder = libav.configure(
        cast(VideoCodecContext, av.CodecContext.create(demuxer.decoder.name, "r")), strict=False
    )
    try:
        return len({(each.width, each.height) for each in libav.decode(decoder, [first, second])}) == 1
    except av.FFmpegError:
        return True  # reading it names the damage
