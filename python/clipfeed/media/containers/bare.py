"""Where a file of bare audio frames ends. FFmpeg also makes packets of the tags or other bytes after them."""

from collections.abc import Iterable, Iterator
from typing import Any

from clipfeed.media.containers.sound import Piece

# By format, the bits of their first six bytes that all frames share.
_SHARED_BITS = {
    "aac": 0xFFFF_FFC0_0000,
    "ac3": 0xFFFF_0000_00F8,
    "dts": 0xFFFF_FFFF_0000,
    "eac3": 0xFFFF_0000_00F8,
    "loas": 0xFFE0_0000_0000,
    "mp3": 0xFFFE_0C00_0000,
}


class BareFrames:
    def __init__(self, format: str, file_size: int) -> None:
        self._format, self._file_size = format, file_size
        self._last, self._stop = 0, file_size

    def among(self, packets: Iterable[Any]) -> Iterator[Any]:
        """Those up to the last that starts like the one before it. In other formats, all."""
        if self._format not in _SHARED_BITS:
            yield from packets
            return
        doubtful, previous, longest = [], None, 0
        for packet in packets:
            if not packet.size:  # it drains the decoder
                yield packet
                continue
            doubtful.append(packet)
            header = (
                int.from_bytes(bytes(memoryview(packet)[:6]).ljust(6), "big") & _SHARED_BITS[self._format]
            )
            if previous in (None, header) and packet.pts is not None and packet.pos is not None:
                # Dolby's parser leaves what follows in the last packet. Frames differ by a word at most.
                is_even = longest and self._format in ("ac3", "eac3")
                self._last = packet.pts
                self._stop = packet.pos + (min(packet.size, longest + 2) if is_even else packet.size)
                longest = max(longest, packet.size)
                yield from doubtful
                doubtful.clear()
            previous = header

    def pieces(self) -> list[Piece]:
        """None if nothing follows the last frame."""
        return [Piece(0, 0, self._stop, self._last)] if self._stop < self._file_size else []
