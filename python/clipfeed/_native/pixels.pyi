import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

class YuvMatrix:
    @property
    def factors(self) -> tuple[int, int, int, int, int, int]: ...

def is_hdr(transfer: int) -> bool: ...
def is_wide(primaries: int) -> bool: ...
def is_untagged_hd(matrix: int, width: int, height: int) -> bool: ...
def yuv_matrix(code: int, full_range: bool) -> YuvMatrix | None: ...
def orientation_of(matrix: Sequence[float]) -> tuple[bool, bool, bool]: ...

class Display:
    def __init__(self, width: int, height: int, pixel_aspect: float, orientation: Sequence[bool]) -> None: ...

class Interpolation(enum.Enum):
    bilinear = 0
    bicubic = 1
    lanczos = 2
    area = 3
    nearest = 4

class Framing:
    def __init__(
        self,
        crop: bool,
        flip: bool,
        anchor: Sequence[float] | None,
        interpolation: Interpolation,
        zoom: float,
        aspect: float | None,
        ratio: float,
        region: Sequence[float],
    ) -> None: ...
    def spans(
        self, display: Display, width: int, height: int
    ) -> tuple[tuple[int, int, int], tuple[int, int, int]]: ...
    def taps(
        self, display: Display, width: int, height: int
    ) -> tuple[tuple[np.ndarray, np.ndarray], ...]: ...

class Writer:
    def __init__(
        self, display: Display, framing: Framing, frames: Sequence[int], out: Any, levels: Any | None
    ) -> None: ...
    @property
    def saw_other_size(self) -> bool: ...
