"""Whether a demuxed file ends early. FFmpeg's demuxers just stop, so we ask the container's own framing."""

import os
import re
from collections.abc import Callable

from clipfeed.storage.source import ByteSource

_LONGEST_UNIT = 66_000  # more than an Ogg page or a program stream's packet


def is_truncated(source: ByteSource, format: str) -> bool:
    """`format` is FFmpeg's name. False also where the framing cannot tell."""
    return format in _CHECKS and _CHECKS[format](source)


def _tail(source: ByteSource, size: int) -> bytes:
    return source.read(max(0, source.size - size), size)


def _lacks(trailer: bytes) -> Callable[[ByteSource], bool]:
    return lambda source: trailer not in _tail(source, 64)


def _png(source: ByteSource) -> bool:
    """Steps over the chunks, since anything may follow the last."""
    if b"IEND" in _tail(source, 64):
        return False
    file = source.as_file()
    file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:].isalpha() and header[4:] != b"IEND":
        file.seek(int.from_bytes(header[:4], "big") + 4, os.SEEK_CUR)
    return header[4:] != b"IEND"


def _gif(source: ByteSource) -> bool:
    """Steps over the blocks, since the trailer may be missing, and anything may follow it."""
    tail = _tail(source, 64)
    if tail.endswith(b"\0;"):
        return False
    file, is_whole = source.as_file(), False

    def skip_palette(flags: bytes) -> None:
        if flags >= b"\x80":
            file.read(6 << (flags[0] & 7))

    skip_palette(file.read(13)[10:11])
    while (kind := file.read(1)) in (b"!", b","):
        if kind == b",":
            skip_palette(file.read(9)[8:])
        label, ending = file.read(1), b""  # or an image's code size
        while (size := file.read(1)) > b"\0":
            ending = ending[-3:] + file.read(size[0])
        if not size:
            return True
        if kind == b",":  # its last code is not 0, as the rest of a download that was given its room is
            is_whole = any(ending[-3:])
        elif label in (b"\xf9", b"\0"):  # it announces an image
            is_whole = False
    if kind == b";":
        return False
    stray_bytes = source.size - file.tell() > len(tail) and any(tail)
    return b"\0;" not in tail if stray_bytes else not is_whole


def _is_placeholder(size: int) -> bool:
    """A writer to a pipe states no size, or about the most that 31 or 32 bits hold."""
    return size == 0 or any(abs(size - most) <= 1 << 17 for most in (0x7F000000, 1 << 31, 1 << 32))


def _riff(source: ByteSource) -> bool:
    end = 0
    while (header := source.read(end + end % 2, 8)).startswith(b"RIFF"):  # large files chain several
        size = int.from_bytes(header[4:], "little")
        if _is_placeholder(size):
            return False
        end += end % 2 + 8 + size
    return end > source.size


def _wave(source: ByteSource) -> bool:
    head = source.read(0, 28)
    if head.startswith((b"RF64", b"BW64")):
        return source.size < 8 + int.from_bytes(head[20:], "little") < 1 << 62
    return _riff(source)


def _aiff(source: ByteSource) -> bool:
    size = int.from_bytes(source.read(4, 4), "big")
    return not _is_placeholder(size) and 8 + size > source.size + 1  # the last byte may be padding


def _au(source: ByteSource) -> bool:
    start, size = (int.from_bytes(source.read(at, 4), "big") for at in (4, 8))
    return not _is_placeholder(size) and start + size > source.size


def _caf(source: ByteSource) -> bool:
    """Steps over the chunks. The size of the last may be unknown."""
    file, end = source.as_file(), 8
    while end < source.size:
        file.seek(end)
        header = file.read(12)
        size = int.from_bytes(header[4:], "big", signed=True)
        if size < 0 or not header[:4].isalpha():
            return False
        end += 12 + size
    return end > source.size


def _matroska(source: ByteSource) -> bool:
    """Steps over the segment or, as a live recording gives that no size, over what it holds."""
    file, end = source.as_file(), 0
    while end < source.size:
        file.seek(end)
        head = file.read(12)
        name_length = 9 - head[0].bit_length()
        size_field = head[name_length:]
        if name_length > 4 or size_field[:1] == b"\0":
            return False  # padding, or damage
        if not size_field:
            return True
        length = 9 - size_field[0].bit_length()
        unknown = (1 << 7 * length) - 1
        size = int.from_bytes(size_field[:length], "big") & unknown
        end += name_length + length + (0 if size == unknown else size)
        if head.startswith(b"\x18\x53\x80\x67") and size != unknown:
            break
    return end > source.size


def _transport_stream(source: ByteSource) -> bool:
    """Packets start with "G", and some recorders put 4 bytes before each or 16 after."""
    tail = _tail(source, 4 * 204).rjust(4 * 204, b"G")
    return all(tail[-last::-size][:4] != b"GGGG" for size, last in ((188, 188), (192, 188), (204, 204)))


def _program_stream(source: ByteSource) -> bool:
    tail = _tail(source, _LONGEST_UNIT).removesuffix(b"\0\0\1\xb9")
    ends = [
        found.end() + int.from_bytes(found[1], "big")
        for found in re.finditer(rb"(?s)\x00\x00\x01[\xbb-\xff](..)", tail)
    ]
    return len(tail) not in ends and max(ends, default=0) > len(tail)


def _flv(source: ByteSource) -> bool:
    """Each tag is followed by its size."""
    size = int.from_bytes(_tail(source, 4), "big")
    return int.from_bytes(source.read(max(0, source.size - 3 - size), 3), "big") + 11 != size


def _ogg(source: ByteSource) -> bool:
    _, found, page = _tail(source, _LONGEST_UNIT).rpartition(b"OggS\0")
    if not found or len(page) < 22:
        return bool(found)
    ends_stream, segments = page[0] & 4, page[21]
    return not ends_stream or len(page) < 22 + segments + sum(page[22 : 22 + segments])


def _asf(source: ByteSource) -> bool:
    properties = source.read(0, _LONGEST_UNIT).partition(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"))[2]
    is_broadcast = int.from_bytes(properties[72:76], "little") & 1
    return not is_broadcast and int.from_bytes(properties[24:32], "little") > source.size


def _mxf(source: ByteSource) -> bool:
    """The first partition says where the last starts."""
    head = source.read(0, 64).ljust(64, b"\0")
    footer = 17 + (head[16] & 7 if head[16] > 127 else 0) + 24
    return int.from_bytes(head[footer : footer + 8], "big") >= source.size


def _mp3(source: ByteSource) -> bool:
    """Most encoders state the size in their first frame, which follows any ID3 tag."""
    head, start = source.read(0, 10), 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << shift for byte, shift in zip(head[6:], (21, 14, 7, 0), strict=False))
    counts = re.search(rb"(?s)(?:Xing|Info)\0{3}[\x03\x07\x0b\x0f].{4}(.{4})", source.read(start, 64))
    return counts is not None and int.from_bytes(counts[1], "big") > source.size


_CHECKS: dict[str, Callable[[ByteSource], bool]] = {
    "aiff": _aiff,
    "apng": _png,
    "asf": _asf,
    "au": _au,
    "avi": _riff,
    "caf": _caf,
    "flv": _flv,
    "gif": _gif,
    "matroska": _matroska,
    "mp3": _mp3,
    "mpeg": _program_stream,
    "mpegts": _transport_stream,
    "mxf": _mxf,
    "ogg": _ogg,
    "w64": lambda source: source.size < int.from_bytes(source.read(16, 8), "little") < 1 << 62,
    "wav": _wave,
    # An image may have other data after it, so these only explain why one does not decode.
    "bmp_pipe": lambda source: int.from_bytes(source.read(2, 4), "little") > source.size,
    "jpeg_pipe": _lacks(b"\xff\xd9"),
    "png_pipe": _lacks(b"IEND"),
    "webp_pipe": _riff,
}
