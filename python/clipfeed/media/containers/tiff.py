"""TIFF directories, in TIFF files and as EXIF, where FFmpeg misreads them."""

import struct
import zlib
from contextlib import suppress

from clipfeed._native import FormatError

_COMPRESSION, _TILE_OFFSETS = 259, 324
_JPEG = (6, 7)


def check_tiff(image: bytes) -> None:
    """Refuse the layouts that FFmpeg leaves blank without an error."""
    tags = _tags(image)
    if _TILE_OFFSETS in tags or tags.get(_COMPRESSION) in _JPEG:
        raise FormatError(
            "it is a TIFF in tiles or with JPEG compression, which is unsupported; convert it to PNG"
        )


def without_exif_marker(image: bytes) -> bytes:
    """Some writers leave JPEG's marker at the start of a WebP's or PNG's EXIF chunk, which FFmpeg rejects."""
    at = 0
    while (at := image.find(b"Exif\0\0", at + 1)) > 8:
        in_png = image[at - 4 : at] == b"eXIf"
        if in_png or image[at - 8 : at - 4] == b"EXIF":
            size = (
                int.from_bytes(image[at - 8 : at - 4], "big")
                if in_png
                else int.from_bytes(image[at - 4 : at], "little")
            )
            body = image[at + 6 : at + size] + bytes(6)
            if in_png:
                body += zlib.crc32(b"eXIf" + body).to_bytes(4, "big")
            return image[:at] + body + image[at + len(body) :]
    return image


def _tags(data: bytes) -> dict[int, int]:
    """The first directory's tags, as far as they can be read, each with its value if that is one integer."""
    order, tags = "<" if data.startswith(b"II") else ">", {}
    with suppress(struct.error):
        (start,) = struct.unpack_from(order + "I", data, 4)
        (count,) = struct.unpack_from(order + "H", data, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", data, entry)
            (tags[tag],) = struct.unpack_from(order + {1: "B", 3: "H"}.get(kind, "I"), data, entry + 8)
    return tags
