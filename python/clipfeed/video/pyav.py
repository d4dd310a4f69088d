"""Decoding with PyAV, which takes every codec and tells which packet each picture came from."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import FormatError, media
from clipfeed.errors import DeviceError
from clipfeed.video.image import FULL_RANGE

_READY_BYTES = 1 << 20

#: A picture, and the frame numbers at which it is shown.
Shown = tuple[list[int], av.VideoFrame]


def configure(decoder: VideoCodecContext, strict: bool) -> VideoCodecContext:
    decoder.thread_count = 1  # callers decode many clips side by side
    decoder.options = {"max_pixels": str(media.MAX_FRAME_PIXELS)}
    if strict:
        decoder.options["err_detect"] = "crccheck+bitstream+buffer+explode"
    return decoder


def require_hardware(decoder: VideoCodecContext, hardware: HWAccel | None) -> None:
    if hardware and not decoder.is_hwaccel:
        raise DeviceError(f"PyAV has no CUDA decoder for {decoder.name}; read this video with device='cpu'")


def new_decoder(track: media.Track, strict: bool, hardware: HWAccel | None) -> VideoCodecContext:
    coding, colour = track.coding, track.coding.colour
    name = "libdav1d" if coding.codec == "av1" and not hardware else coding.codec
    decoder = cast(VideoCodecContext, av.CodecContext.create(name, "r", hardware))
    require_hardware(decoder, hardware)
    decoder.extradata = coding.extradata or None
    decoder.width, decoder.height = coding.width, coding.height
    if len(coding.tag) == 4:
        decoder.codec_tag = coding.tag
    decoder.colorspace = colour.matrix
    if colour.full_range:
        decoder.color_range = FULL_RANGE
    if coding.codec == "h264":
        # Left to guess how far pictures are reordered, FFmpeg drops the first that surprises it.
        decoder.reorder_depth = track.reorder_depth
    return configure(decoder, strict)


def decode(decoder: VideoCodecContext, packets: Iterable[Any]) -> Iterator[av.VideoFrame]:
    """Every picture of these packets, in display order."""
    for packet in packets:
        yield from decoder.decode(packet)
    yield from decoder.decode(None)


def decode_slice(
    decoder: VideoCodecContext, reader: media.PacketReader, part: media.Slice
) -> Iterator[Shown]:
    wanted, counted, count, latest = part.wanted, part.counted, 0, -1
    for count, frame in enumerate(decode(decoder, _packets(reader, part)), 1):
        rank = count - 1 if counted else frame.pts
        if rank is None or rank <= latest:
            raise FormatError("its pictures come out in another order than its timestamps give")
        latest = rank
        if rank in wanted:
            yield wanted.pop(rank), intact(frame)
    if wanted or (counted and count != len(part.packets)):
        frame_number = min(min(frames) for frames in (wanted or part.wanted).values())
        raise FormatError(
            f"it is damaged: the decoder gave no picture for a packet at or before frame {frame_number}"
        )
    decoder.flush_buffers()


def intact(frame: av.VideoFrame) -> av.VideoFrame:
    if frame.is_corrupt:
        raise FormatError("it is damaged: a picture depends on one that is missing")
    return frame


def _packets(reader: media.PacketReader, part: media.Slice) -> Iterator[Any]:
    indices, preamble = part.packets, part.preamble
    reader.expect(indices[-1])
    ready, ready_bytes = [], 0
    for index, rank in zip(indices, part.ranks, strict=True):
        data, preamble = preamble + reader.read(index), b""
        packet: Any = av.Packet(len(data))  # unlike one made from bytes, it has the padding that FFmpeg needs
        packet.update(data)
        packet.pts = rank
        # Decoding evicts the interpreter from the processor's caches, so packets are made many at a time.
        ready.append(packet)
        ready_bytes += len(data)
        if ready_bytes > _READY_BYTES:
            yield from ready
            ready, ready_bytes = [], 0
    yield from ready
