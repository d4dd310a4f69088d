"""Chooses a demuxed file's audio track, and notes where its packets lie."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from av.stream import Disposition

from clipfeed._native import media
from clipfeed.media.containers.joins import LONGEST_STEP_BACK, Heard, Join, Seen, anchors_of, find_joins
from clipfeed.media.containers.sound import Anchor, Piece, Sound

#: Formats that lack an index, so that FFmpeg would search or read from the start.
_MARKED = ("mpegts", "mpeg", "flv", "ogg", "mp3", "aac", "flac")
_MARK_SECONDS = 2


def default_track(container: Any) -> Any:
    """The first audio track that is marked as default, or else the first, or None."""
    tracks = container.streams.audio
    return next((x for x in tracks if x.disposition & Disposition.default), tracks[0] if tracks else None)


class _Run:
    """Packets on one clock."""

    def __init__(self, tick: float, marked: bool) -> None:
        self.tick, self._marked = tick, marked
        self.marks: list[tuple[int, int]] = []
        self.position, self.size = -1, 0
        self.first: int | None = None
        self.last = 0
        self._restarted = False

    def add(self, stamp: int, position: int | None, size: int) -> None:
        if self._restarted:
            return
        if self.first is None:
            self.first = self.last = stamp
        if stamp > self.last:
            self.last = stamp
        elif (self.last - stamp) * self.tick > LONGEST_STEP_BACK:
            self._restarted = True
        if position is not None and position > self.position:  # the first packet of its page
            self.position, self.size = position, size
            latest = self.marks[-1][0] if self.marks else self.first
            if self._marked and not self._restarted and (stamp - latest) * self.tick >= _MARK_SECONDS:
                self.marks.append((stamp, position))

    def limit(self, anchors: list[Anchor], until: float = math.inf) -> list[Anchor]:
        """Timestamps are ambiguous after a restart that no picture shares."""
        time, clock = anchors[0]
        end = max(time, time + self.last * self.tick - clock)
        if not self._restarted or end >= until:
            return anchors
        return [*(anchor for anchor in anchors if anchor[0] < end), (end, math.nan)]


class SoundScan:
    """Follows the packets that a demuxer passes."""

    def __init__(self, container: Any, file_size: int, tables: media.SoundIndex | None = None) -> None:
        """An MP4's own `tables` take the place of what is noted."""
        format, track = container.format.name.partition(",")[0], default_track(container)
        self.stream: int | None = None if track is None else track.index
        self._is_first = track is None or track.index == container.streams.audio[0].index
        self._channels = 0 if track is None or track.codec_context is None else track.codec_context.channels
        self._tables, self._file_size = tables, file_size
        self._may_be_joined = format in ("mpegts", "mpeg") and track is not None
        # A packet's position is that of the page or block which it shares, and MPEG's packets are scattered.
        self._reach = 8 << 20 if self._may_be_joined else 256 << 10
        self._run = _Run(0 if track is None else float(track.time_base or 0), format in _MARKED)
        self._counted_tick = 0.0
        self._heard: list[Heard] = []
        self._seen: list[Seen] = []
        self.checksum = 0  #: of the packets

    def add(self, packet: Any) -> None:
        stamp, position, self.checksum = packet.pts, packet.pos, zlib.crc32(packet, self.checksum)
        if stamp is None:
            return
        if self._counted_tick and not packet.is_keyframe:
            position = None  # a parser would skip it, and the count from a mark here be wrong
        self._run.add(stamp, position, packet.size)
        if self._may_be_joined:
            self._heard.append((stamp, -1 if position is None else position, packet.duration or 0))

    def count_in(self, tick: float) -> None:
        """For a file without timestamps. Those that FFmpeg adds up are in units of this many seconds."""
        self._counted_tick, self._run = tick, _Run(tick, marked=True)

    def add_picture(self, packet: Any) -> None:
        if self._may_be_joined and packet.pts is not None and packet.pos is not None:
            self._seen.append((packet.pts, packet.pos, packet.is_keyframe))

    def pack(self, anchors: list[Anchor], duration: float, pieces: Sequence[Piece] = ()) -> bytes:
        """Nothing if no packet came."""
        if self._run.first is None:
            return b""
        if self._tables:
            return Sound(anchors, self._tables).pack()
        return Sound(self._run.limit(anchors), self._index(self._run.marks, duration), tuple(pieces)).pack()

    def pack_for_frames(
        self, times: np.ndarray, clock: np.ndarray, keyframes: list[int], duration: float, origin: float
    ) -> bytes:
        """`clock` has each frame's seconds since `origin` on the container's clock, or NaN."""
        if self._heard and self._seen:
            joins = find_joins(times, origin + clock, keyframes, self._seen, self._heard, self._run.tick)
            if len(joins) > 1:
                return self._pack_joined(joins, duration)
        return self.pack(anchors_of(times, origin + np.where(np.isnan(clock), times, clock)), duration)

    def _pack_joined(self, joins: list[Join], duration: float) -> bytes:
        anchors, pieces, marks = [], [], {}
        untils = [*(join.anchors[0][0] for join in joins[1:]), math.inf]
        runs: dict[range, _Run] = {}
        for (own, packets), until in zip(joins, untils, strict=True):
            if packets not in runs:
                runs[packets] = _Run(self._run.tick, marked=True)
                for stamp, position, _ in self._heard[packets.start : packets.stop]:
                    runs[packets].add(stamp, position, 0)
                marks.update(dict.fromkeys(runs[packets].marks))
            anchors += runs[packets].limit(own, until)
            start, stop = map(self._offset, (packets.start, packets.stop))
            pieces.append(Piece(own[0][0], start, stop, runs[packets].last))
        return Sound(anchors, self._index(list(marks), duration), tuple(pieces)).pack()

    def _offset(self, packet: int) -> int:
        if packet == 0:
            return 0
        return self._heard[packet][1] if packet < len(self._heard) else self._file_size

    def _index(self, marks: list[tuple[int, int]], duration: float) -> media.SoundIndex:
        assert self.stream is not None
        run, byte_rate = self._run, self._file_size / max(1, duration)
        end = run.position + run.size + self._reach if run.position >= 0 else self._file_size
        return media.SoundIndex(
            0,
            0,
            run.last,
            end,
            byte_rate,
            marks,
            self.stream,
            counted_tick=self._counted_tick,
            channels=self._channels,
            is_first=self._is_first,
        )
