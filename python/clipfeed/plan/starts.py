"""How many frames of each sample a window can start at. It must agree with csrc/plan/window.cpp."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.index.ranges import Extent
from clipfeed.plan.options import PlanOptions

#: Samples, each with the times of its frames.
Timed = Iterable[tuple[int, NDArray[np.float64]]]


def times_within(times: NDArray[np.float64], extent: Extent) -> NDArray[np.float64]:
    places = np.arange(len(times)) if extent.in_frames else times
    first, end = places.searchsorted([extent.start - plan.RANGE_SLACK, extent.end - plan.RANGE_SLACK])
    return times[first : min(end, times.searchsorted(extent.until, "right"))]


class Starts:
    """They follow from a sample's number of frames, unless it is among the `timed`."""

    def __init__(self, timed: Timed, lengths: Sequence[int], options: PlanOptions) -> None:
        self._lengths, self._options = np.array(lengths), options
        rows = ((sample, *self._count(times)) for sample, times in timed)
        table = np.fromiter(rows, np.dtype((np.int32, 2 + len(lengths))))
        #: The timed samples, how many frames each can give, and its starts for each length.
        self.samples, self.capacity, self._by_length = table[:, 0], table[:, 1], table[:, 2:]
        self.checksum = zlib.crc32(table.tobytes())

    def taken(self, num_frames: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
        """Of each sample's starts for a window of its own length, how many an epoch takes."""
        counts: NDArray[Any] = self._by_stride(num_frames, lengths)
        columns = self._lengths.searchsorted(lengths[self.samples])
        counts[self.samples] = self._by_length[np.arange(len(columns)), columns]
        return -(-counts.clip(1) // self._options.hop)

    def _by_stride(self, num_frames: Any, lengths: NDArray[Any]) -> NDArray[Any]:
        counts: NDArray[Any] = num_frames - (lengths.astype(np.int64) - 1) * self._options.stride
        return counts.clip(0)

    def _count(self, times: NDArray[np.float64]) -> tuple[int, ...]:
        fps = self._options.fps
        if not fps or not len(times):
            return -(-len(times) // self._options.stride), *self._by_stride(len(times), self._lengths)
        last = times[-1] + plan.TIME_SLACK
        capacity = int(min((last - times[0]) * fps + 1, 2**31 - 1)) if len(times) > 1 else 1
        return capacity, *times.searchsorted(last - (self._lengths - 1) / fps, "right")
