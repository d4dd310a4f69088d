"""What the index keeps about a file's audio track.

Its bytes are a `_HEAD`, the `_NUMBERS` of a `SoundIndex` with the count of anchors, the anchors, the pieces,
and the marks up to the end. In version 1 the head is only the version.
"""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import FormatError, media

_VERSION = 2
# The version, the flags, the channels, the stream, the counted tick, and the count of pieces.
_HEAD = struct.Struct("<BBBidI")
_NUMBERS = struct.Struct("<QQqQfI")
_ANCHOR, _PIECE, _MARK = struct.Struct("<dd"), struct.Struct("<dQQq"), struct.Struct("<qQ")
# The last is never stored, as it depends on the channels that are asked for.
_OTHER_TRACK, _JOINED, _COUNTED, _MIXED = 1, 2, 4, 8

#: From this time since the first frame on, the container's clock runs from that one. NaN if it is unknown.
Anchor = tuple[float, float]


class Piece(NamedTuple):
    """The bytes that are heard from an anchor's time on. Joined recordings may use a timestamp twice."""

    time: float
    start: int
    stop: int
    last: int  #: its last packet's timestamp


class Sound(NamedTuple):
    anchors: list[Anchor]
    where: media.SoundIndex
    pieces: tuple[Piece, ...] = ()  #: none if all of the file is heard

    def at(self, time: float) -> media.SoundIndex | None:
        """Where the sound lies that goes with an anchor. None if its recording has none."""
        if not self.pieces:
            return self.where
        _, start, stop, last = next((x for x in reversed(self.pieces) if x.time <= time), self.pieces[0])
        if start >= stop:
            return None
        where = self.where
        marks = [mark for mark in where.marks if start <= mark[1] < stop]
        return media.SoundIndex(
            0, 0, last, stop, where.byte_rate, marks, where.stream, start, stop, where.counted_tick
        )

    def pack(self) -> bytes:
        anchors, where, pieces = self
        flags = (0 if where.is_first else _OTHER_TRACK) | (_JOINED if len(pieces) > 1 else 0)
        flags |= _COUNTED if where.counted_tick and where.marks else 0
        numbers = where.header_offset, where.header_size, where.last, where.end, where.byte_rate
        return b"".join(
            [
                _HEAD.pack(
                    _VERSION, flags, min(where.channels, 255), where.stream, where.counted_tick, len(pieces)
                ),
                _NUMBERS.pack(*numbers, len(anchors)),
                *(_ANCHOR.pack(*each) for each in anchors),
                *(_PIECE.pack(*each) for each in pieces),
                *(_MARK.pack(*each) for each in where.marks),
            ]
        )

    @classmethod
    def unpack(cls, data: bytes) -> "Sound":
        if data[0] > _VERSION:
            raise FormatError("a later release of clipfeed indexed its sound; build the index again")
        if data[0] < _VERSION:
            data = _HEAD.pack(_VERSION, 0, 0, -1, 0, 0) + data[1:]
        at = _HEAD.size

        def take(form: struct.Struct, count: int) -> list[Any]:
            nonlocal at
            start, at = at, at + count * form.size
            return [form.unpack_from(data, place) for place in range(start, at, form.size)]

        try:
            _, flags, channels, stream, tick, piece_count = _HEAD.unpack_from(data)
            ((offset, size, last, end, byte_rate, anchor_count),) = take(_NUMBERS, 1)
            anchors = take(_ANCHOR, anchor_count or 1)
            pieces = tuple(map(Piece._make, take(_PIECE, piece_count)))
            marks = list(_MARK.iter_unpack(data[at:]))
        except struct.error:
            raise FormatError("the index is damaged where it describes its sound") from None
        is_first = not flags & _OTHER_TRACK
        where = media.SoundIndex(
            offset,
            size,
            last,
            end,
            byte_rate,
            marks,
            stream,
            counted_tick=tick,
            channels=channels,
            is_first=is_first,
        )
        return cls(anchors, where, pieces)


def revisions_of(data: memoryview, offsets: NDArray[np.int64], channels: int) -> NDArray[np.int64]:
    """For a column of packed sounds, the ways in which `channels` of each differ from release 0c6b288's.

    That took the first track, did not follow joins, drifted in ADPCM, and did not keep the level of a mix.
    """
    found, heard = np.zeros(len(offsets) - 1, np.int64), np.diff(offsets) >= _HEAD.size
    starts, stored = offsets[:-1][heard] - offsets[0], np.frombuffer(data, np.uint8)
    flags, own = (np.where(stored[starts] < _VERSION, 0, stored[starts + i]) for i in (1, 2))
    mixed = (own == 0) | (own > channels) | ((own == 1) & (channels == 2))
    found[heard] = flags | np.where(mixed, _MIXED, 0)
    return found
