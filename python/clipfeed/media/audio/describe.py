"""Probes a file that gives a video its sound."""

import math
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.stream import Disposition

from clipfeed._native import FormatError
from clipfeed._native import sound as native
from clipfeed.media.audio.read import read_sound
from clipfeed.media.containers import open_video
from clipfeed.media.containers.bare import BareFrames
from clipfeed.media.containers.base import video_errors
from clipfeed.media.containers.demuxer import demux, open_container
from clipfeed.media.containers.sound import Sound
from clipfeed.media.containers.sound_scan import SoundScan, default_track
from clipfeed.media.containers.truncation import is_truncated
from clipfeed.storage.source import ByteSource

#: For finding files. What a file is, only its content decides.
AUDIO_SUFFIXES = frozenset(
    ".aac .ac3 .aif .aifc .aiff .amr .ape .au .awb .caf .dsf .dts .dtshd .eac3 .ec3 .flac .latm .loas"  # noqa: SIM905
    " .m4a .m4b .mka .mlp .mp2 .mp3 .mpc .oga .ogg .oma .opus .rf64 .snd .sox .sph .spx .tak .thd .tta .voc"
    " .w64 .wav .weba .wma .wv".split()
)

_STATE_LENGTH = ("flac", "wv", "tta", "tak", "ape")  # their headers count the samples

_TRIAL_RATE = 8000
_VERIFIED_SECONDS, _LONGEST_VERIFIED = 60, 100 * 3600  # at a time, and in all: a header can claim years


def describe_sound(source: ByteSource) -> tuple[bytes, float]:
    """What `read_sound` needs, and the seconds that the file lasts.

    Time 0 is its first sample or, if it is a video, its first frame.
    """
    with video_errors(source.name):
        if source.size == 0:
            raise FormatError("it is empty")
        sound, duration = _describe(source)
        if not sound:
            raise FormatError("it has no audio track")
    # A damaged header shows at the start, and a download that did not finish at the end.
    ends = np.empty((2, 1, _TRIAL_RATE // 10), np.float32)
    starts = [0.0] if np.isnan(Sound.unpack(sound).anchors[-1][1]) else [0.0, max(0, duration - 0.1)]
    read_sound(source, sound, starts, list(ends[: len(starts)]), _TRIAL_RATE)
    return sound, duration


def verify_sound(source: ByteSource, sound: bytes, duration: float) -> None:
    """Decode all of it."""
    out = np.empty((1, _VERIFIED_SECONDS * _TRIAL_RATE), np.float32)
    for start in range(0, math.ceil(min(duration, _LONGEST_VERIFIED)), _VERIFIED_SECONDS):
        read_sound(source, sound, [start], [out], _TRIAL_RATE)


def _describe(source: ByteSource) -> tuple[bytes, float]:
    head = source.read(0, 40)
    try:
        container = open_container(source, head)
    except av.FFmpegError:
        raise FormatError(f"it is not sound that FFmpeg can open; it starts with {head!r}") from None
    with container:
        if not container.streams.audio:
            return b"", 0
        covers = Disposition.attached_pic | Disposition.timed_thumbnails
        if any(not each.disposition & covers for each in container.streams.video):
            with open_video(source) as video:
                if video.info.truncated:
                    raise FormatError("the file is truncated")
                return video.sound, video.info.duration
        if found := native.read_mp4(source):
            index, start, duration = found
            return Sound([(0, start)], index).pack(), duration
        return _scan(source, container)


def _scan(source: ByteSource, container: Any) -> tuple[bytes, float]:
    stream, format = default_track(container), container.format.name.partition(",")[0]
    if stream.codec_context is None:
        raise FormatError("FFmpeg has no decoder for its audio codec")
    heard, tick, start, end = SoundScan(container, source.size), stream.time_base, None, 0
    frames = BareFrames(format, source.size)
    with suppress(IndexError), demux(container, stream.index) as packets:  # see Demuxer.packets
        try:
            for packet in frames.among(packets):
                if start is None and (decoded := _try_decode(packet)):
                    start = decoded[0].pts  # past the encoder's delay
                    if packet.duration and _drifts(format, stream):
                        tick = sum(x.samples / x.sample_rate for x in decoded) / packet.duration
                        heard.count_in(tick)
                if packet.size and packet.pts is not None:
                    heard.add(packet)
                    end = max(end, packet.pts + (packet.duration or 0))
        except av.FFmpegError:
            if not _ends_early(source, format, stream, end):
                raise
    if _ends_early(source, format, stream, end):
        raise FormatError("the file is truncated")
    if start is None:
        raise FormatError("it is damaged: none of its sound can be decoded")
    duration = float((end - start) * tick)
    return heard.pack([(0, float(start * tick))], duration, frames.pieces()), duration


def _try_decode(packet: Any) -> list[Any]:
    """A recording may begin mid-stream."""
    with suppress(av.InvalidDataError):
        return list(packet.decode())
    return []


def _drifts(format: str, stream: Any) -> bool:
    """FFmpeg adds up rounded durations in the first of these, and seeks by a rough byte rate in ADPCM."""
    if format in ("ac3", "eac3", "dts", "dtshd", "loas", "mlp", "truehd"):
        return True
    return format in ("wav", "w64", "aiff") and stream.codec_context.name.startswith("adpcm")


def _ends_early(source: ByteSource, format: str, stream: Any, end: int) -> bool:
    return is_truncated(source, format) or (format in _STATE_LENGTH and end < (stream.duration or 0))
