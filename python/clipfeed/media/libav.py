"""The FFmpeg that PyAV has loaded: for native code, and through PyAV for what has no packet table."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import libav, media
from clipfeed.system import addresses_in, around_fork, libraries_behind

FULL_RANGE = 2  # FFmpeg's code


@cache
def library() -> libav.Library:
    try:
        found = libav.Library(addresses_in(*libraries_behind(av.video.reformatter)))
    except (libav.UnknownRelease, AttributeError, IndexError, OSError) as error:
        raise RuntimeError(
            f"clipfeed cannot use the FFmpeg of this PyAV {av.__version__}; it needs FFmpeg 8 or 9, "
            "as in the wheels of PyAV 17 to 19"
        ) from error
    around_fork(libav.before_fork, partial(libav.after_fork, False), partial(libav.after_fork, True))
    return found


def configure(context: VideoCodecContext, strict: bool) -> VideoCodecContext:
    context.thread_count = 1  # callers decode many clips side by side
    # To keep rows aligned, FFmpeg would otherwise leave part of a crop on the left undone.
    context.options = {"max_pixels": str(media.MAX_FRAME_PIXELS), "flags": "+unaligned"}
    if strict:
        context.options["err_detect"] = "crccheck+bitstream+buffer+explode"
    return context


def packet_of(data: bytes) -> Any:
    packet = av.Packet(len(data))  # unlike one made from bytes, it has the padding that FFmpeg needs
    packet.update(data)
    return packet


def decode(context: VideoCodecContext, packets: Iterable[Any]) -> Iterator[av.VideoFrame]:
    """Every picture of these packets, in display order."""
    for packet in packets:
        yield from context.decode(packet)
    yield from context.decode(None)


def decode_recording(
    context: VideoCodecContext, packets: Iterable[Any], truncated: bool
) -> Iterator[av.VideoFrame]:
    """The same for a whole file, which may begin and end mid-stream."""
    started = False
    for packet in itertools.chain(packets, [None]):
        started = started or packet is None or packet.is_keyframe
        try:
            pictures = context.decode(packet)
        except av.FFmpegError:
            if not started:
                continue
            if truncated:
                return
            raise
        yield from pictures


def with_damage(pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, bool]]:
    """Each picture, and whether concealed damage may have reached it: that spreads until a keyframe."""
    damaged = False
    for picture in pictures:
        damaged = picture.is_corrupt or (damaged and not picture.key_frame)
        yield picture, damaged


def decode_still(context: VideoCodecContext, packet: Any) -> av.VideoFrame | None:
    try:
        return next(decode(context, [packet]), None)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return None
