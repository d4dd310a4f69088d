"""Hardware decoders, kept from one clip to the next, since making one can take longer than decoding a clip.

Note [No flush]: after a flush, FFmpeg's H.264 decoder makes a new hardware decoder, and only a flush undoes
the end of a stream. So slices that start on an IDR picture are chained into one endless stream. Copies of
that picture push a slice's last pictures out, and are told from the next slice's by having no timestamp.
"""

import itertools
import threading
from collections.abc import Hashable, Iterator
from typing import Any

import av
import torch
from av.codec.hwaccel import HWAccel
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import media
from clipfeed.media import libav
from clipfeed.media.decoders.base import Failed
from clipfeed.media.decoders.pyav_slices import new_context

_MOST_IDLE = 16
_MOST_HELD_BACK = 16  # pictures, by H.264
_PADDING = bytes(64)  # that FFmpeg may read past its input

_idle: list["Session"] = []  # the latest last
_lock = threading.Lock()


class Session:
    """It serves one slice at a time, of any video with the same format."""

    def __init__(self, track: media.Track, part: media.Slice, gpu: int) -> None:
        self._format, self._chained = _format(track, part, gpu), _chains(track, part)
        self._context = libav.configure(_on_gpu(track, gpu), strict=False)

    @staticmethod
    def idle(track: media.Track, part: media.Slice, gpu: int) -> "Session | None":
        wanted = _format(track, part, gpu)
        with _lock:
            for session in reversed(_idle):
                if session._format == wanted:
                    _idle.remove(session)
                    return session
        return None

    def keep(self) -> None:
        """Only after a slice that went well, and to its end."""
        with _lock:
            _idle.append(self)
            del _idle[:-_MOST_IDLE]

    def decode(self, coding: media.Coding, packets: Iterator[Any]) -> Iterator[av.VideoFrame]:
        """Every picture of a slice's packets, in display order."""
        first = next(packets)
        if coding.codec in ("h264", "hevc") and coding.extradata:  # the last slice may have left others
            _announce(first, coding.extradata + _PADDING)
        packets = itertools.chain([first], packets)
        if self._chained:
            yield from self._without_flush(packets, libav.packet_of(bytes(first)))
        else:
            yield from libav.decode(self._context, packets)
            self._context.flush_buffers()

    def _without_flush(self, packets: Iterator[Any], filler: Any) -> Iterator[av.VideoFrame]:
        """See Note [No flush]."""
        due = set()
        for packet in itertools.chain(packets, [filler] * _MOST_HELD_BACK):
            if packet is not filler:
                due.add(packet.pts)
            elif not due:
                break
            for picture in self._context.decode(packet):
                if picture.pts is not None:
                    due.discard(picture.pts)
                    yield picture


def close_idle() -> None:
    """Give their memory on the device back."""
    with _lock:
        _idle.clear()


def _chains(track: media.Track, part: media.Slice) -> bool:
    return track.coding.codec == "h264" and part.starts_on_idr and not part.counted


def _format(track: media.Track, part: media.Slice, gpu: int) -> Hashable:
    """All that `new_context` sets. A chained slice brings its own parameter sets."""
    coding = track.coding
    headers = coding.nal_length_size if _chains(track, part) else coding.extradata
    form = coding.width, coding.height, coding.bit_depth, coding.colour.matrix, coding.colour.full_range
    return gpu, coding.codec, coding.tag, headers, form, track.reorder_depth


def _on_gpu(track: media.Track, gpu: int) -> VideoCodecContext:
    torch.cuda.current_stream().query()  # until a thread has used the GPU, it has no current context
    # Asked for the primary context, FFmpeg would refuse the flags that torch has given it.
    options: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
    hardware = HWAccel("cuda", str(gpu), allow_software_fallback=False, options=options, is_hw_owned=True)
    context = new_context(track, hardware)
    if not context.is_hwaccel:
        raise Failed(f"PyAV's FFmpeg has no CUDA decoder for {context.name}")
    if context.name == "av1":  # with a format that it could give, such as PyAV's "cuda", it skips its set-up
        context.pix_fmt = "rgb24"
    return context


def _announce(packet: Any, extradata: bytes) -> None:
    side_data = PacketSideData(packet_sidedata_type_from_literal("new_extradata"), len(extradata))  # type: ignore[call-arg]
    side_data.update(extradata)
    packet.set_sidedata(side_data)
