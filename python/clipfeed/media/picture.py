"""A picture that PyAV holds, in one of the forms that `csrc/libav/converter.cpp` takes."""

import re
from functools import cache
from typing import Any, NamedTuple

import av
import numpy as np

from clipfeed._native import FormatError, pixels
from clipfeed.media.libav import FULL_RANGE
from clipfeed.media.traits import Trait, frame_traits

_HALF_CHROMA = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")
_yuv_matrix = cache(pixels.yuv_matrix)


class Picture(NamedTuple):
    width: int
    height: int
    planes: list[tuple[Any, int]]  #: buffers and their row strides
    format: str = "rgb24"
    #: FFmpeg's codes.
    matrix: int = 2
    range: int = 0
    transfer: int = 2
    primaries: int = 2
    interlaced: bool = False


def picture_of(frame: av.VideoFrame, corrected: int = 0, mask: bool = False) -> Picture:
    """Native code gets all that it needs to correct the `corrected` traits. Plain conversions are FFmpeg's.

    They are made here, since PyAV cannot pass on where a picture's chroma is sited.
    """
    traits, name = frame_traits(frame) & corrected, frame.format.name
    tags = frame.color_trc, frame.color_primaries, bool(traits & Trait.INTERLACED)
    if traits & Trait.TRANSPARENT and not is_opaque(frame):
        frame = _converted(frame, "rgba")
    elif traits & (Trait.DEEP | Trait.HDR | Trait.WIDE_GAMUT) and not _is_planar(name):
        frame = _converted(frame, "gray16le" if name.startswith(("gray", "ya")) else "gbrp16le")
    elif not (traits & ~Trait.TRANSPARENT and _is_planar(name)) and not (
        name in _HALF_CHROMA and matrix_of(frame)
    ):
        if mask and name.startswith("yuv"):  # FFmpeg's quick way to RGB makes 253 of white
            frame = _converted(frame, "gray")
        frame = _converted(frame, "rgb24")
    planes: list[tuple[Any, int]] = [(plane, plane.line_size) for plane in frame.planes]
    if planes[0][1] < 0:  # stored bottom up
        rows = np.ascontiguousarray(frame.to_ndarray())
        planes = [(rows, rows.strides[0])]
    return Picture(
        frame.width, frame.height, planes, frame.format.name, frame.colorspace, frame.color_range, *tags
    )


def is_opaque(frame: av.VideoFrame) -> bool:
    return bool(_converted(frame, "rgba").to_ndarray()[..., 3].min() == 255)


def matrix_of(frame: av.VideoFrame) -> pixels.YuvMatrix | None:
    """None for odd heights and for fields, where FFmpeg interpolates the chroma and the kernel does not."""
    if frame.height % 2 or frame.interlaced_frame:
        return None
    return _yuv_matrix(frame.colorspace, frame.color_range == FULL_RANGE or "j" in frame.format.name)


def _is_planar(name: str) -> bool:
    return bool(re.fullmatch(r"(yuvj?4\d\dp|gbrp|gray)((9|1\d)le)?", name))


def _converted(frame: av.VideoFrame, format: str) -> av.VideoFrame:
    try:
        return frame.reformat(format=format, threads=1)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        raise FormatError(
            f"its colours are unsupported: FFmpeg cannot convert {frame.format.name} "
            f"with matrix {frame.colorspace} of ITU-T H.273 to RGB"
        ) from None
