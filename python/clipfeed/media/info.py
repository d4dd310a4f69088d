"""What is known about a video without reading its frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import pixels

_HDR_TRANSFERS = (16, 18)  # PQ and HLG in ITU-T H.273


@dataclass(frozen=True)
class VideoInfo:
    """The result of `probe`. A still image has one frame, and an `fps` and `duration` of 0.

    Attributes:
        num_frames: The number of frames. For a truncated file it is the count that the header gives or
            implies, or else the number that are left.
        width: The first frame's width in stored pixels, after rotation.
        height: Its height.
        aspect: Displayed width over height. It differs from `width / height` where pixels are not square.
        fps: The average frame rate.
        duration: The length in seconds. The last frame lasts as long as the one before it, unless the
            container holds it longer or it follows a pause.
        hdr: Whether the transfer function is PQ or HLG.
        truncated: Whether the file ends early. Frames before the cut can still be read, except for the last
            few in anything but an unfragmented MP4 or MOV.
        keyframes: The numbers of the frames that the container marks as keyframes.
        times: Each frame's time in seconds after the first. In MPEG-TS and MPEG-PS, a gap of over ten seconds
            is taken for a jump of the clock and closed.
    """

    num_frames: int
    width: int
    height: int
    aspect: float
    fps: float
    duration: float
    hdr: bool
    truncated: bool
    keyframes: list[int] = field(repr=False)
    times: NDArray[np.float64] = field(repr=False, compare=False)


class Orientation(NamedTuple):
    """What turns a stored picture upright: first the transposition, then the mirrors."""

    transposed: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def from_matrix(cls, matrix: Sequence[float]) -> "Orientation":
        """The nearest to a display matrix that shows (x, y) at (ax + cy, bx + dy)."""
        return cls(*pixels.orientation_of(matrix))

    def matrix(self) -> tuple[int, int, int, int]:
        x, y = 1 - 2 * self.mirror_x, 1 - 2 * self.mirror_y
        return (0, y, x, 0) if self.transposed else (x, 0, 0, y)


class Display(NamedTuple):
    """How the first frame is stored and shown."""

    width: int
    height: int
    pixel_aspect: float
    orientation: Orientation
    transfer: int
    traits: int = 0

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.orientation.transposed else (self.width, self.height)

    @property
    def aspect(self) -> float:
        stored = self.width * self.pixel_aspect / self.height
        return 1 / stored if self.orientation.transposed else stored

    def describe(
        self, times: NDArray[np.float64], duration: float, keyframes: list[int], truncated: bool
    ) -> VideoInfo:
        times.flags.writeable = False
        fps = round(len(times) / duration, 9) if duration > 0 else 0.0
        hdr = self.transfer in _HDR_TRANSFERS
        return VideoInfo(
            len(times), *self.upright_size, self.aspect, fps, duration, hdr, truncated, keyframes, times
        )
