"""One pass over a demuxed file: its first picture and, if it can be trusted, its packet table."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import av
import numpy as np

from clipfeed._native import media
from clipfeed.media import libav
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.containers.packets import MARK, PacketFetcher
from clipfeed.media.containers.sound_scan import SoundScan
from clipfeed.media.containers.transport import close_clock_jumps, locate_losses
from clipfeed.media.info import Display, VideoInfo
from clipfeed.media.libav import FULL_RANGE
from clipfeed.storage.source import ByteSource

# These make one picture from each packet, and start afresh at a keyframe.
_SLICEABLE = frozenset(
    "h264 hevc vp8 vp9 av1 theora mpeg1video mpeg2video mpeg4 msmpeg4v3 h263 flv1"  # noqa: SIM905
    " prores dnxhd dvvideo mjpeg ffv1 huffyuv utvideo".split()
)
_UNBROKEN = ("matroska", "avi", "flv", "ivf", "mov")  # these usually store a packet in one piece
_LONGEST_HEADER = 32


@dataclass
class PacketScan:
    display: Display
    period: float  #: the header's seconds per frame, or 0
    truncated: bool
    promised_frames: int
    #: How many of a truncated file's last pictures may be incomplete, or display after a missing one.
    doubtful_frames: int
    track: media.Track | None
    marks: np.ndarray
    clock_may_jump: bool
    heard: SoundScan
    origin: float  #: the first frame's seconds on the container's clock
    sound: bytes = b""
    info: VideoInfo | None = None
    readable_frames: int = 0
    located: bool = False  #: whether the track knows where each packet lies in the file

    def settle(
        self, times: np.ndarray, duration: float, keyframes: list[int], clock: np.ndarray | None = None
    ) -> VideoInfo:
        """Record the frames that were found, and any more that the header counts.

        `clock` has the container's seconds since the first frame, where `times` could not follow them.
        """
        clock = times if clock is None else clock
        self.readable_frames = len(times) - self.doubtful_frames
        if self.clock_may_jump:
            times, duration = close_clock_jumps(times, duration)
        self.sound = self.heard.pack_for_frames(times, clock, keyframes, duration, self.origin)
        even_end = len(times) == 1 or abs(duration - times[-1] - self.period) < 0.045
        if even_end and abs(times[-1] - (len(times) - 1) * self.period) < 0.002:
            duration = len(times) * self.period  # the timestamps are a constant rate, rounded
        if self.truncated and self.promised_frames > len(times):
            missing = np.arange(self.promised_frames - len(times))
            times = np.concatenate([times, duration + missing * self.period])
            duration += len(missing) * self.period
        self.info = self.display.describe(times, duration, keyframes, self.truncated)
        return self.info


def scan_packets(source: ByteSource, demuxer: Demuxer) -> PacketScan:
    rate = demuxer.stream.guessed_rate
    period = float(1 / rate) if rate else 0.0
    track = _new_track(demuxer)
    decoder = libav.configure(demuxer.decoder, strict=False)
    first, marks, last_is_cut = None, [], False
    setup, positions, ending = decoder.extradata, [], (-math.inf, 0)
    offsets: list[int] = []
    heard, opening = demuxer.sound_scan(), None
    for packet in demuxer.packets(heard):
        first = first or _try_decode(decoder, packet)
        stamp, last_is_cut = demuxer.timestamp(packet), packet.is_corrupt
        opening = stamp if opening is None else opening
        if (
            track
            and stamp is not None
            and not _changes_setup(packet, setup)
            and track.add_packet(bytes(packet), stamp, packet.is_keyframe, packet.is_discard)
        ):
            seek_to = stamp if demuxer.format == "matroska" or packet.dts is None else packet.dts
            marks.append((stamp, seek_to, packet.size, packet.is_keyframe, packet.is_corrupt))
            positions.append(packet.pos)
            if len(offsets) == len(marks) - 1 and demuxer.format in _UNBROKEN:
                offsets += _offset_of(packet, source)
            ending = max(ending, (stamp, packet.duration or 0))
        else:
            track = None
            if first:
                last_is_cut = False
                break
    first = first or _try_decode(decoder, None)
    truncated = last_is_cut or demuxer.truncated
    if first is None:
        raise demuxer.undecodable(last_is_cut)

    table = np.array(marks, MARK)
    is_mpeg = demuxer.format in ("mpegts", "mpeg")
    if track:
        if demuxer.format == "mpegts":
            locate_losses(source, table, positions)
        with closing(PacketFetcher(source, table)) as fetcher:
            paired = track.number_frames(media.FunctionReader(fetcher.fetch), ending[1])
        # Rising timestamps may hide B pictures, which the planner finds only in the codecs that it parses.
        # MPEG's own containers always hold true display times.
        in_order = decoder.name in ("h264", "hevc") or is_mpeg
        unordered = decoder.has_b_frames and not track.reorder_depth and not in_order
        track = track if paired and not unordered else None
    # Only Matroska drops a packet that is cut short.
    doubtful = decoder.reorder_depth + (demuxer.format != "matroska") if truncated else 0
    stamp = opening if demuxer.format == "avi" else first.pts
    origin = track.anchors[0][1] if track else float((stamp or 0) * (demuxer.stream.time_base or 0))
    display, promised = demuxer.display(first), demuxer.promised_frames()
    scan = PacketScan(display, period, truncated, promised, doubtful, track, table, is_mpeg, heard, origin)
    if track:
        scan.settle(track.times, track.duration, track.keyframes)
        if len(offsets) == len(marks) and not truncated and not table["corrupt"].any():
            track.locate(offsets)
            scan.located = True
    return scan


def _new_track(demuxer: Demuxer) -> media.Track | None:
    decoder, tick = demuxer.decoder, float(demuxer.stream.time_base or 0)
    codec = decoder.codec.canonical_name
    if codec not in _SLICEABLE or not tick:
        return None
    if demuxer.format == "mov" and codec in ("h264", "hevc"):
        return None  # the native reader declined it, perhaps because its set-up changes outside the packets
    colour = media.Colour(
        decoder.color_primaries, decoder.color_trc, decoder.colorspace, decoder.color_range == FULL_RANGE
    )
    tag = ""
    with suppress(UnicodeError):
        tag = decoder.codec_tag
    coding = media.Coding(codec, tag, decoder.extradata or b"", decoder.width, decoder.height, colour)
    return media.Track(coding, tick)


def _offset_of(packet: Any, source: ByteSource) -> list[int]:
    """None for a packet that the container has laced, shortened or compressed."""
    data, start = bytes(packet), packet.pos or 0  # where the container's own header for it starts
    found = source.read(start, len(data) + _LONGEST_HEADER).find(data)
    return [start + found] * (found >= 0)


def _changes_setup(packet: Any, setup: bytes | None) -> bool:
    """As after FLV's new sequence header. Only the demuxer's own packets tell the decoder of that."""
    return bool(packet.has_sidedata("new_extradata") and bytes(packet.get_sidedata("new_extradata")) != setup)


def _try_decode(decoder: Any, packet: Any) -> av.VideoFrame | None:
    """A recording may begin mid-stream, with packets that cannot be decoded."""
    try:
        return next(iter(decoder.decode(packet)), None)
    except av.FFmpegError:
        return None
