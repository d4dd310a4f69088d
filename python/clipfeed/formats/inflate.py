"""A deflated member of a zip archive, which is unpacked in memory."""

import zlib
from collections.abc import Iterator

from clipfeed.errors import VideoError
from clipfeed.storage.source import ByteSource

MAX_INFLATED = 512 << 20
_STEP = 16 << 20  # of deflated bytes in one read
_SIP = 1 << 10  # inflate64 takes no limit, and makes at most 30 MiB of so many bytes


def inflate(source: ByteSource, method: str, size: int, crc: int) -> bytes:
    """Stops just past the `size` that the archive states, so a false one costs little more."""
    if size > MAX_INFLATED:
        raise VideoError(
            f"{source.name}: it inflates to {size:,} bytes, past the limit of {MAX_INFLATED >> 20} MiB; "
            "unpack the archive, or write it without compression (`zip -0`)"
        )
    parts, room = [], size
    try:
        for part in _deflate64(source) if method == "deflate64" else _deflate(source, size + 1):
            parts.append(part)
            room -= len(part)
            if room < 0:
                break
    except (zlib.error, ValueError) as error:
        raise VideoError(f"{source.name}: it is damaged: it does not inflate ({error})") from None
    if room < 0:
        raise VideoError(f"{source.name}: it inflates past the {size:,} bytes that the archive states")
    data = b"".join(parts)
    if len(data) != size or zlib.crc32(data) != crc:
        raise VideoError(f"{source.name}: it is damaged, or has changed: its CRC-32 is wrong")
    return data


def _deflate(source: ByteSource, most: int) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for start in range(0, source.size, _STEP):
        yield (part := inflater.decompress(source.read(start, _STEP), most))
        most -= len(part)
        if inflater.eof:
            return


def _deflate64(source: ByteSource) -> Iterator[bytes]:
    from inflate64 import Inflater  # few archives need it

    # It never lets go of an object that it is given, so it gets the same one each time.
    inflater, sip = Inflater(), bytearray(_SIP)
    for start in range(0, source.size, _STEP):
        data = source.read(start, _STEP)
        for at in range(0, len(data), _SIP):
            sip[:] = data[at : at + _SIP].ljust(_SIP, b"\0")
            yield inflater.inflate(sip)
            if inflater.eof:
                return
