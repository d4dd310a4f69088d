"""A deflated member of a zip archive, which is unpacked in memory."""

import zlib

from clipfeed.errors import VideoError
from clipfeed.storage.source import ByteSource

MAX_INFLATED = 512 << 20
_STEP = 16 << 20  # of deflated bytes in one read


def inflate(source: ByteSource, size: int, crc: int) -> bytes:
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
