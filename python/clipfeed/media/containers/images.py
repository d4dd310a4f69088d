"""The images that Pillow and its plug-ins read.

FFmpeg keeps three kinds. JPEG has a native path, whose pixels Python's must match. Animated PNG and AVIF are
videos like any other. And Pillow holds only eight bits of a colour.
"""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, cast

import av
import numpy as np
from PIL import ExifTags, Image, ImageFile

from clipfeed._native import FormatError, media
from clipfeed.media import libav
from clipfeed.media.containers.base import Video
from clipfeed.media.containers.still import StillImage
from clipfeed.media.containers.truncation import is_truncated
from clipfeed.media.info import Display, Orientation, VideoInfo
from clipfeed.media.traits import Trait, frame_traits
from clipfeed.storage.source import ByteSource

#: How each starts, the class that reads it, and the name of the check for a cut.
_FORMATS = {
    rb"\x89PNG": ("PIL.PngImagePlugin:PngImageFile", "apng"),
    rb"RIFF....WEBP": ("PIL.WebPImagePlugin:WebPImageFile", "webp_pipe"),
    rb"BM....\0\0\0\0": ("PIL.BmpImagePlugin:BmpImageFile", "bmp_pipe"),
    rb"II[*+]\0|MM\0[*+]": ("PIL.TiffImagePlugin:TiffImageFile", ""),
    rb"....ftyp(avif|mif1.{4,20}avif)": ("PIL.AvifImagePlugin:AvifImageFile", ""),
    rb"....ftyp(hei[cxms]|mif1)": ("pi_heif:HeifImageFile", ""),
}
_LARGEST_FILE = 1 << 30
_TURNS = {
    2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)
}  # fmt: skip
_SHORTEST_FRAME, _USUAL_FRAME = 10, 100  # milliseconds; browsers show a frame up to the first for the second


def open_image(source: ByteSource) -> Video | None:
    """None for anything else."""
    head = source.read(0, 64)
    reader, check = next((x for start, x in _FORMATS.items() if re.match(start, head, re.DOTALL)), ("", ""))
    if not reader:
        return None
    if source.size > _LARGEST_FILE:
        raise FormatError(f"it is past the limit of {_LARGEST_FILE >> 30} GiB for an image")
    data = source.read(0, source.size)
    if _is_for_ffmpeg(data):
        return None
    _check_webp_size(data)
    with _damage(source, check):
        image: ImageFile.ImageFile = resolve_name(reader)(io.BytesIO(data))
        media.check_frame_size(*image.size)
        if ImageFile.LOAD_TRUNCATED_IMAGES and is_truncated(source, check):  # trainers often set that
            raise EOFError
        if image.format == "WEBP" and getattr(image, "is_animated", False):
            return Animation(source, data, image)
        return _still(source, data, image)


class Animation(Video):
    """An animated WebP. Each frame is drawn over the one before, so it is read from its start."""

    def __init__(self, source: ByteSource, data: bytes, image: Image.Image) -> None:
        self.source, self._data, self._image = source, data, image
        self.display = _still(source, data, image).display

    @property
    def info(self) -> VideoInfo:
        lengths, at = [], 12
        while at + 24 <= len(self._data):
            kind, size = struct.unpack_from("<4sI", self._data, at)
            if kind == b"ANMF":
                stated = int.from_bytes(self._data[at + 20 : at + 23], "little")
                lengths.append(stated if stated > _SHORTEST_FRAME else _USUAL_FRAME)
            at += 8 + size + size % 2
        ends = np.cumsum([0, *lengths[: cast(Any, self._image).n_frames]]) / 1000
        return self.display.describe(ends[:-1], float(ends[-1]), [0], truncated=False)

    def stills(self, numbers: Sequence[int]) -> Iterator[StillImage]:
        for number in numbers:
            with _damage(self.source, "webp_pipe"):
                self._image.seek(number)
                still = _still(self.source, self._data, self._image)
            yield still


def _is_for_ffmpeg(data: bytes) -> bool:
    if data.startswith(b"\x89PNG"):  # animated, or one after another
        return b"acTL" in data[: data.find(b"IDAT")] or b"IEND\xaeB`\x82\x89PNG" in data
    head = data[:4096]
    return bool(
        b"avif" in head[:32] and b"grid" not in head and re.search(rb"(?s)av1C..[\x40-\x7f\xc0-\xff]", head)
    )


def _check_webp_size(data: bytes) -> None:
    """Pillow would allocate the canvas before it tells its size."""
    if data[8:16] == b"WEBPVP8X":
        media.check_frame_size(*(1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27)))
    elif data[8:16] == b"WEBPVP8 ":
        media.check_frame_size(*(int.from_bytes(data[at : at + 2], "little") & 0x3FFF for at in (26, 28)))


@contextmanager
def _damage(source: ByteSource, check: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise many kinds
        cause = "truncated" if is_truncated(source, check) else "damaged or unsupported"
        raise FormatError(f"it is {cause}: Pillow cannot decode it ({error or 'it ends early'})") from None


def _still(source: ByteSource, data: bytes, image: Image.Image) -> StillImage:
    frame, traits = _deep_colours(data, image), Trait(0)
    if frame is None:
        image.load()
        frame = _frame_of(image)
        if image.format in ("AVIF", "HEIF") or (image.format == "WEBP" and b"VP8L" not in data[:4096]):
            traits = Trait.UNLIKE_FFMPEG
        if not image.info.get("icc_profile"):
            frame.color_primaries, frame.color_trc = _colour_tags(data, image)
    turn = Orientation(*map(bool, _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), ())))
    display = Display(
        frame.width, frame.height, _pixel_aspect(image), turn, frame.color_trc, traits | frame_traits(frame)
    )
    return StillImage(source, data, frame, display, image)


def _deep_colours(data: bytes, image: Image.Image) -> av.VideoFrame | None:
    """FFmpeg's picture, where it has more bits than Pillow's would."""
    tags = getattr(image, "tag_v2", {})
    is_png = image.format == "PNG" and data[24] == 16
    # FFmpeg would leave tiles blank.
    is_tiff = (
        image.format == "TIFF"
        and 16 in tags.get(ExifTags.Base.BitsPerSample, ())
        and ExifTags.Base.TileOffsets not in tags
    )
    if not (is_png or is_tiff) or image.mode not in ("RGB", "RGBA"):
        return None
    decoder = av.CodecContext.create("png" if is_png else "tiff", "r")
    return libav.decode_still(libav.configure(decoder, strict=is_png), libav.packet_of(data))


def _frame_of(image: Image.Image) -> av.VideoFrame:
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image) * (65535.0 if image.mode == "F" else 1)
        if not 0 <= levels.min() <= levels.max() <= 65535:
            raise FormatError(
                "its values lie outside those of a picture; store them for a stream of kind 'array'"
            )
        return av.VideoFrame.from_ndarray(levels.round().astype(np.uint16), "gray16le")
    mode, format = ("RGBA", "rgba") if image.has_transparency_data else ("RGB", "rgb24")
    return av.VideoFrame.from_ndarray(
        np.asarray(image if image.mode == mode else image.convert(mode)), format
    )


def _colour_tags(data: bytes, image: Image.Image) -> tuple[int, int]:
    """The primaries and the transfer function, in ITU-T H.273."""
    if tags := image.info.get("nclx_profile"):
        return tags["color_primaries"], tags["transfer_characteristics"]
    found = re.search(rb"(?s)colrnclx\0(.)\0(.)", data[:4096]) if image.format == "AVIF" else None
    return (found[1][0], found[2][0]) if found else (2, 2)


def _pixel_aspect(image: Image.Image) -> float:
    """As FFmpeg reads and writes it."""
    across, down = map(float, image.info.get("dpi") or image.info.get("aspect") or (0, 0))
    if image.format not in ("PNG", "TIFF") or not (across > 0 and down > 0):
        return 1.0
    return across / down if image.format == "PNG" else down / across
