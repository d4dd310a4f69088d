"""The stretches of time to which a view's samples keep."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan

SPAN = -2  #: the `item` of a range that its source has given, and that its key names already


class Extent(NamedTuple):
    """The frames with start <= time < end, or with such numbers, and none later than `until` seconds."""

    start: float = 0.0
    end: float = math.inf
    in_frames: bool = False
    until: float = math.inf


class Ranges(NamedTuple):
    """One value for each sample."""

    start: NDArray[np.float64]
    end: NDArray[np.float64]
    item: NDArray[np.int32]  #: its place in its row's list of ranges; -1 if the row has a single one
    copy: NDArray[np.int32]  #: 1, unless earlier samples have the same range of the same file

    def take(self, samples: NDArray[Any]) -> "Ranges":
        return Ranges(*(values[samples] for values in self))

    def key(self, sample: int, row_key: str) -> str:
        """It does not depend on the other ranges of the file, so that editing those moves no window."""
        if self.item[sample] == SPAN:
            return row_key
        file, mark, number = row_key.rpartition("#")
        file = file if mark and number.isdecimal() else row_key
        key = f"{file}@{self.start[sample]:.12g}-{self.end[sample]:.12g}"
        return key if self.copy[sample] == 1 else f"{key}#{self.copy[sample]}"


def count_frames(num_frames: Any, fps: Any, extent: Extent) -> Any:
    """How many frames lie within the extent if the frame rate is constant. Its fields may be arrays."""

    def before(limit: Any) -> Any:
        rate = 1 if extent.in_frames else np.maximum(fps, 1e-9)  # a still has no rate, and lies at 0
        return np.clip(np.ceil((limit - plan.RANGE_SLACK) * rate), 0, num_frames)

    covered = np.floor(extent.until * np.maximum(fps, 1e-9)) + 1
    return np.maximum(np.minimum(before(extent.end), covered) - before(extent.start), 0).astype(np.int32)
