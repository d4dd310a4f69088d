"""Reads the frames' times where `start="every"` cannot count a sample's starts from a mean frame rate."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native.plan import TIME_SLACK
from clipfeed.dataset.keys import file_hashes
from clipfeed.errors import ClipfeedError, attempt
from clipfeed.index.ranges import Extent
from clipfeed.index.view import IndexView
from clipfeed.plan.starts import Numbers, Timed
from clipfeed.records.record import Record
from clipfeed.storage.parallel import map_in_order
from clipfeed.streams.base import MainReader


def timed_samples(view: IndexView, reader: MainReader) -> Iterator[Timed]:
    """A bad file keeps the index's estimate, and gets stand-ins when its clips are read."""
    if reader.options.start != "every" or view.kind != "video":
        return
    if not len(samples := np.flatnonzero(_depends_on_times(view, reader))):
        return
    groups, location = _with_same_times(view, samples), view.record(int(samples[0])).blob.location
    found = map_in_order(partial(_read_times, view, reader), groups, [location])
    for group, times in zip(groups, found, strict=True):
        if times is not None:
            yield Timed(group, times, _extents(view, group))


def _depends_on_times(view: IndexView, reader: MainReader) -> NDArray[np.bool_]:
    """Even at a constant rate, rounded timestamps can move a frame across a limit in seconds."""
    moving: NDArray[np.bool_] = view.stored("num_frames", np.int32) > 1
    if (view.ranges and not view.in_frames) or (reader.options.fps and reader.options.frames != [1]):
        return moving
    if view.until is None:
        return np.zeros_like(moving)
    is_cut: NDArray[np.bool_] = view.until < view.stored("duration", np.float64) - TIME_SLACK
    return moving & is_cut


def _with_same_times(view: IndexView, samples: Numbers) -> list[Numbers]:
    timing = view.stored("timing", np.int64)
    timing = np.where(timing, timing, file_hashes(view).view(np.int64))  # an older index has none
    keys = np.stack(
        [timing, view.stored("num_frames", np.int64), view.stored("duration", float).view(np.int64)]
    )
    samples = samples[np.lexsort(keys[:, samples])]
    return np.split(samples, np.flatnonzero(np.diff(keys[:, samples]).any(0)) + 1)


def _read_times(view: IndexView, reader: MainReader, samples: Numbers) -> NDArray[np.float64] | None:
    """From the first of their files that is good."""

    def read(record: Record) -> NDArray[np.float64]:
        with reader.open(record) as opened:
            return opened.timeline.times

    for _, records in itertools.groupby(map(view.record, samples.tolist()), lambda record: record.blob):
        times = attempt(read, next(records))
        if not isinstance(times, ClipfeedError):
            return times
    return None


def _extents(view: IndexView, samples: Numbers) -> Extent:
    limits: dict[str, Any] = {} if view.until is None else {"until": view.until[samples]}
    if view.ranges:
        limits |= {"start": view.ranges.start[samples], "end": view.ranges.end[samples]}
    return Extent(in_frames=view.in_frames, **limits)
