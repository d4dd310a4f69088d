"""How many frames of each sample a window can start at. It must agree with csrc/plan/window.cpp."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.index.ranges import Extent
from clipfeed.plan.options import PlanOptions

Numbers = NDArray[Any]


class Timed(NamedTuple):
    """Samples whose videos have the same times."""

    samples: Numbers
    times: NDArray[np.float64]
    extent: Extent  #: its fields may have a value for each sample


class Starts:
    """They follow from a sample's number of frames, unless it is among the `timed`."""

    def __init__(self, timed: Iterable[Timed], lengths: Sequence[int], options: PlanOptions) -> None:
        self._lengths, self._options = np.array(lengths), options
        table = np.concatenate([np.empty((0, 2 + len(lengths)), np.int32), *map(self._count, timed)])
        #: The timed samples, how many frames each can give, and its starts for each length.
        self.samples, self.capacity, self._by_length = table[:, 0], table[:, 1], table[:, 2:]
        self.checksum = zlib.crc32(table[self.samples.argsort()].tobytes())

    def taken(self, num_frames: Numbers, lengths: Numbers) -> Numbers:
        """Of each sample's starts for a window of its own length, how many an epoch takes."""
        counts = self._by_stride(num_frames, lengths)
        columns = self._lengths.searchsorted(lengths[self.samples])
        counts[self.samples] = self._by_length[np.arange(len(columns)), columns]
        taken: Numbers = -(-counts.clip(1) // self._options.hop)
        return taken

    def _by_stride(self, num_frames: Numbers, lengths: Numbers) -> Numbers:
        counts: Numbers = num_frames - (lengths.astype(np.int64) - 1) * self._options.stride
        return counts

    def _count(self, timed: Timed) -> NDArray[np.int32]:
        samples, times, extent = timed
        places = np.arange(len(times), dtype=np.float64) if extent.in_frames else times
        first, end = (
            np.broadcast_to(places.searchsorted(limit - plan.RANGE_SLACK), samples.shape)
            for limit in (extent.start, extent.end)
        )
        end = np.minimum(end, times.searchsorted(extent.until, "right"))
        frames = (end - first).clip(0)
        if fps := self._options.fps:
            last = times[end - 1] + plan.TIME_SLACK
            ticks = (last - times.take(first, mode="clip")) * fps + 1
            capacity = np.where(frames > 1, ticks.clip(max=2**31 - 1), frames)
            starts = times.searchsorted(last[:, None] - (self._lengths - 1) / fps, "right") - first[:, None]
        else:
            capacity = -(-frames // self._options.stride)
            starts = self._by_stride(frames[:, None], self._lengths)
        return np.column_stack([samples, capacity, starts.clip(0)]).astype(np.int32)
