"""A decoded picture in memory, in one of the forms that the pixel kernel reads."""

from functools import cache
from typing import Any, NamedTuple

import av

from clipfeed._native import FormatError, pixels

_CHROMA_ROW_SHIFTS = {"yuv420p": 1, "yuvj420p": 1, "yuv422p": 0, "yuvj422p": 0}
_yuv_matrix = cache(pixels.yuv_matrix)
FULL_RANGE = 2  # FFmpeg's code


class Image(NamedTuple):
    width: int
    height: int
    planes: list[tuple[Any, int]]  #: buffers and their row strides: interleaved RGB, or Y, U and V
    matrix: pixels.YuvMatrix | None = None
    chroma_row_shift: int = 0


def image_of(frame: av.VideoFrame, mask: bool = False) -> Image:
    """Common YUV is left for the kernel to convert; FFmpeg converts the rest."""
    name = frame.format.name
    shift = _CHROMA_ROW_SHIFTS.get(name)
    matrix = None if shift is None else matrix_of(frame)
    if matrix is None:
        if mask and name.startswith("yuv"):  # FFmpeg's quick way to RGB makes 253 of white
            frame = _converted(frame, "gray")
        frame = _converted(frame, "rgb24")
        if frame.planes[0].line_size < 0:  # stored bottom up
            rows = frame.to_ndarray().copy()
            return Image(frame.width, frame.height, [(rows, rows.strides[0])])
    return Image(
        frame.width, frame.height, [(plane, plane.line_size) for plane in frame.planes], matrix, shift or 0
    )


def matrix_of(frame: av.VideoFrame) -> pixels.YuvMatrix | None:
    """None for odd heights and for fields, where FFmpeg interpolates the chroma and the kernel does not."""
    if frame.height % 2 or frame.interlaced_frame:
        return None
    return _yuv_matrix(frame.colorspace, frame.color_range == FULL_RANGE or "j" in frame.format.name)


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
