"""Samples that are not a plain byte range of their file, and so are unpacked in memory (docs/formats.md)."""

import threading
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from clipfeed.errors import VideoError
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource, Part

MAX_INFLATED = 512 << 20
_STEP = 16 << 20  # of deflated bytes in one read


class Stored(NamedTuple):
    """Where a sample lies in its file: the index's columns of these names."""

    offset: int
    size: int
    packing: str = ""  # a method, then its numbers
    stored_size: int = 0


def deflated(crc: int) -> str:
    return f"deflate {crc}"


def in_row_group(column: int, group: int, row: int) -> str:
    return f"parquet {column} {group} {row}"


class Unpacked(ByteSource):
    """Bytes that are made at the first read, and kept."""

    def __init__(self, name: str, size: int, make: Callable[[], bytes]) -> None:
        self.name, self.size, self._make = name, size, make
        self._data: bytes | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, name: str, data: bytes) -> "Unpacked":
        return cls(name, len(data), lambda: data)

    @property
    def held(self) -> int:
        return len(self._data or b"")

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._data is None:
                self._data = self._make()
            return self._data[offset : offset + size]


def open_stored(file: ByteSource, stored: Stored, name: str) -> ByteSource:
    """A member of an open file. No I/O."""
    if not stored.packing:
        return Part(file, stored.offset, stored.size, name)
    return Unpacked(name, stored.size, partial(unpack, file, file.size, stored, name))


def unpack(file: ByteSource | str, file_size: int, stored: Stored, name: str) -> bytes:
    method, *numbers = stored.packing.split()
    with open_source(file, size=file_size) as source:
        if method == "deflate":
            return _inflate(
                Part(source, stored.offset, stored.stored_size, name), stored.size, int(numbers[0])
            )
        if method != "parquet":
            raise VideoError(f"{name}: it is packed as {method!r}, which needs a newer version of clipfeed")
        from clipfeed.formats.parquet.row_groups import cached_value  # Parquet's reader is slow to import

        return cached_value(source, stored.size, *map(int, numbers))


def _inflate(source: ByteSource, size: int, crc: int) -> bytes:
    """Stops one byte past the `size` that the archive states, so a false one costs nothing more."""
    if size > MAX_INFLATED:
        raise VideoError(
            f"{source.name}: it inflates to {size:,} bytes, past the limit of {MAX_INFLATED >> 20} MiB; "
            "unpack the archive, or write it without compression (`zip -0`)"
        )
    inflater, parts, room = zlib.decompressobj(-zlib.MAX_WBITS), [], size + 1
    for start in range(0, source.size, _STEP):
        try:
            parts.append(inflater.decompress(source.read(start, _STEP), room))
        except zlib.error as error:
            raise VideoError(f"{source.name}: it is damaged: it does not inflate ({error})") from None
        if not (room := room - len(parts[-1])):
            raise VideoError(f"{source.name}: it inflates past the {size:,} bytes that the archive states")
        if inflater.eof:
            break
    data = b"".join(parts)
    if len(data) != size or zlib.crc32(data) != crc:
        raise VideoError(f"{source.name}: it is damaged, or has changed: its CRC-32 is wrong")
    return data
