"""A slice through PyAV, which can keep its pictures on a GPU. The rules are `csrc/libav/slices.cpp`'s."""

from collections.abc import Iterator
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import FormatError, media
from clipfeed.media import libav
from clipfeed.media.libav import FULL_RANGE

_READY_BYTES = 1 << 20


def new_context(track: media.Track, hardware: HWAccel | None = None) -> VideoCodecContext:
    coding, colour = track.coding, track.coding.colour
    name = "libdav1d" if coding.codec == "av1" and not hardware else coding.codec
    context = cast(VideoCodecContext, av.CodecContext.create(name, "r", hardware))
    context.extradata = coding.extradata or None
    context.width, context.height = coding.width, coding.height
    if len(coding.tag) == 4:
        context.codec_tag = coding.tag
    context.colorspace = colour.matrix
    if colour.full_range:
        context.color_range = FULL_RANGE
    if coding.codec == "h264":
        # Left to guess how far pictures are reordered, FFmpeg drops the first that surprises it.
        context.reorder_depth = track.reorder_depth
    return context


def wanted_of(
    pictures: Iterator[av.VideoFrame], part: media.Slice
) -> Iterator[tuple[list[int], av.VideoFrame]]:
    """The wanted ones among all the pictures of a slice, which must be sound and in order."""
    wanted, counted, count, latest = part.wanted, part.counted, 0, -1
    for count, (frame, damaged) in enumerate(libav.with_damage(pictures), 1):
        display_index = count - 1 if counted else frame.pts
        if display_index is None or display_index <= latest:
            raise FormatError("its pictures come out in another order than its timestamps give")
        latest = display_index
        # What follows the last wanted picture was decoded for its sake, unless the slice is counted.
        if damaged and (display_index in wanted or not (wanted or counted)):
            raise FormatError("it is damaged: a picture is broken")
        if display_index in wanted:
            yield wanted.pop(display_index), frame
    if wanted or (counted and count != len(part.packets)):
        frame_number = min(min(frames) for frames in (wanted or part.wanted).values())
        raise FormatError(
            f"it is damaged: the decoder gave no picture for a packet at or before frame {frame_number}"
        )


def packets_of(reader: media.PacketReader, part: media.Slice) -> Iterator[Any]:
    indices, preamble = part.packets, part.preamble
    reader.expect(indices[-1])
    ready, ready_bytes = [], 0
    for index, display_index in zip(indices, part.display_indices, strict=True):
        data, preamble = preamble + reader.read(index), b""
        packet = libav.packet_of(data)
        packet.pts = display_index
        # Decoding evicts the interpreter from the processor's caches, so packets are made many at a time.
        ready.append(packet)
        ready_bytes += len(data)
        if ready_bytes > _READY_BYTES:
            yield from ready
            ready, ready_bytes = [], 0
    yield from ready
