"""FFmpeg's decoders, set up alike for reading clips and for probing files that only decoding can describe."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import media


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
