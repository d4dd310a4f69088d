"""Reads a demuxed track's packets by number, seeking where that can be verified."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from clipfeed._native import FormatError
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.storage.source import ByteSource

#: One row for each packet: enough to seek to it and to recognise it.
MARK = np.dtype([("timestamp", "i8"), ("seek_to", "i8"), ("size", "i4"), ("key", "?"), ("corrupt", "?")])

_MAX_KEPT_BYTES = 32 << 20


class PacketFetcher:
    """Keeps the latest packets, since the planner and the decoder read the same ones."""

    def __init__(self, source: ByteSource, marks: np.ndarray) -> None:
        self._source, self._marks = source, marks
        self._keys = np.flatnonzero(marks["key"])
        self._demuxer: Demuxer | None = None
        self._ahead: Iterator[tuple[int, Any]] = iter(())
        self._position = len(marks)  # the next packet in `_ahead`
        self._kept: dict[int, bytes] = {}
        self._kept_bytes = 0

    def fetch(self, index: int) -> bytes:
        if self._marks[index]["corrupt"]:
            raise FormatError(f"packet {index} is damaged or truncated: part of it is missing")
        if index in self._kept:
            return self._kept[index]
        key = int(self._keys[max(0, int(self._keys.searchsorted(index, "right")) - 1)])
        if not key <= self._position <= index:
            self._ahead = self._from_key(key) if 0 < key <= index else self._from_start()
        data = self._advance_to(index)
        if data is None:  # not every demuxer lands where it is told to
            self._ahead = self._from_start()
            data = self._advance_to(index)
        if data is None:
            raise FormatError(f"packet {index} changed while the file was being read")
        if self._kept_bytes > _MAX_KEPT_BYTES:
            self._kept, self._kept_bytes = {}, 0
        self._kept[index] = data
        self._kept_bytes += len(data)
        return data

    def close(self) -> None:
        self._ahead, self._position = iter(()), len(self._marks)
        if self._demuxer:
            self._demuxer.close()
            self._demuxer = None

    def _advance_to(self, index: int) -> bytes | None:
        for number, packet in self._ahead:
            self._position = number + 1
            if number == index:
                return bytes(packet) if self._is(packet, index) else None
        return None

    def _is(self, packet: Any, index: int) -> bool:
        assert self._demuxer
        mark = self._marks[index]
        return bool(packet.size == mark["size"] and self._demuxer.timestamp(packet) == mark["timestamp"])

    def _from_start(self) -> Iterator[tuple[int, Any]]:
        self.close()
        self._demuxer, self._position = Demuxer(self._source), 0
        return enumerate(self._demuxer.packets())

    def _from_key(self, key: int) -> Iterator[tuple[int, Any]]:
        demuxer = self._demuxer = self._demuxer or Demuxer(self._source)
        try:
            demuxer.container.seek(int(self._marks[key]["seek_to"]), stream=demuxer.stream)
        except av.FFmpegError:
            return
        packets = demuxer.packets()
        for packet in packets:
            if self._is(packet, key):
                yield key, packet
                yield from enumerate(packets, key + 1)
            elif packet.is_keyframe and (demuxer.timestamp(packet) or 0) > self._marks[key]["timestamp"]:
                return
