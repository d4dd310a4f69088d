"""What the index keeps about a file's audio track.

Its bytes are a `_HEAD` (the version, then the numbers of a `SoundIndex`, then the count of anchors), the
anchors, and the marks up to the end.
"""

import math
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np

from clipfeed._native import FormatError, media

_VERSION = 1
_HEAD = struct.Struct("<BQQqQfI")
_ANCHOR, _MARK = struct.Struct("<dd"), struct.Struct("<qQ")

#: Formats that lack an index, so that FFmpeg would search or read from the start.
_MARKED = ("mpegts", "mpeg", "flv", "ogg", "mp3", "aac", "flac")
_MARK_SECONDS = 2
_LONGEST_STEP_BACK = 0.5  # seconds; more than reordering or wobble explains

#: From this time since the first frame on, the container's clock runs from that one. NaN if it is unknown.
Anchor = tuple[float, float]


class Sound(NamedTuple):
    anchors: list[Anchor]
    where: media.SoundIndex

    def pack(self) -> bytes:
        anchors, where = self
        head = _HEAD.pack(
            _VERSION,
            where.header_offset,
            where.header_size,
            where.last,
            where.end,
            where.byte_rate,
            len(anchors),
        )
        tables = [_ANCHOR.pack(*each) for each in anchors] + [_MARK.pack(*each) for each in where.marks]
        return head + b"".join(tables)

    @classmethod
    def unpack(cls, data: bytes) -> "Sound":
        if data[0] > _VERSION:
            raise FormatError("a later release of clipfeed indexed its sound; build the index again")
        try:
            _, offset, size, last, end, byte_rate, count = _HEAD.unpack_from(data)
            split = _HEAD.size + count * _ANCHOR.size
            anchors = [_ANCHOR.unpack_from(data, _HEAD.size + i * _ANCHOR.size) for i in range(count or 1)]
            marks = list(_MARK.iter_unpack(data[split:]))
        except struct.error:
            raise FormatError("the index is damaged where it describes its sound") from None
        return cls(anchors, media.SoundIndex(offset, size, last, end, byte_rate, marks))


class SoundScan:
    """Notes where an audio track's packets lie, as a demuxer passes them."""

    def __init__(self, format: str, file_size: int, tables: media.SoundIndex | None = None) -> None:
        """An MP4's own `tables` take the place of what is noted."""
        self._tables = tables
        self._marked, self._file_size = format in _MARKED, file_size
        # A packet's position is that of the page or block which it shares, and MPEG's packets are scattered.
        self._reach = 8 << 20 if format in ("mpegts", "mpeg") else 256 << 10
        self._marks: list[tuple[int, int]] = []
        self._position, self._size = -1, 0
        self._first = self._last = 0
        self._tick = 0.0
        self._restarted = False
        self.checksum = 0  #: of the packets

    def add(self, packet: Any) -> None:
        stamp, position, self.checksum = packet.pts, packet.pos, zlib.crc32(packet, self.checksum)
        if stamp is None or self._restarted:
            return
        if not self._tick:
            self._first, self._last, self._tick = stamp, stamp, float(packet.time_base)
        if stamp > self._last:
            self._last = stamp
        elif (self._last - stamp) * self._tick > _LONGEST_STEP_BACK:
            self._restarted = True
        if position is not None and position > self._position:  # the first packet of its page
            self._position, self._size = position, packet.size
            latest = self._marks[-1][0] if self._marks else self._first
            if self._marked and (stamp - latest) * self._tick >= _MARK_SECONDS:
                self._marks.append((stamp, position))

    def pack(self, anchors: list[Anchor], duration: float) -> bytes:
        """Nothing if no packet came."""
        if not self._tick:
            return b""
        if self._tables:
            return Sound(anchors, self._tables).pack()
        if self._restarted:  # later timestamps are ambiguous
            time, clock = anchors[0]
            end = max(time, time + self._last * self._tick - clock)
            anchors = [*(anchor for anchor in anchors if anchor[0] < end), (end, math.nan)]
        byte_rate = self._file_size / max(1, duration)
        reach = self._position + self._size + self._reach if self._position >= 0 else self._file_size
        return Sound(anchors, media.SoundIndex(0, 0, self._last, reach, byte_rate, self._marks)).pack()


def anchors_of(times: np.ndarray, clock: np.ndarray) -> list[Anchor]:
    """From each frame's two times. They part where a jump of the clock was closed, or the clock restarts."""
    steps = np.diff(clock - times)
    anchors = [(0.0, float(clock[0]))]
    for frame in np.flatnonzero(abs(steps) > _LONGEST_STEP_BACK) + 1:
        if steps[frame - 1] < 0:
            return [*anchors, (float(times[frame]), math.nan)]
        anchors.append((float(times[frame]), float(clock[frame])))
    return anchors
