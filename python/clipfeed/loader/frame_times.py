"""Reads the frames' times where `start="every"` cannot count a sample's starts from a mean frame rate."""

import itertools

import numpy as np
from numpy.typing import NDArray

from clipfeed._native.plan import TIME_SLACK
from clipfeed.errors import ClipfeedError, attempt
from clipfeed.index.view import IndexView
from clipfeed.plan.starts import Timed, times_within
from clipfeed.records.record import Record
from clipfeed.storage.parallel import map_in_order
from clipfeed.streams.base import MainReader


def timed_samples(view: IndexView, reader: MainReader) -> Timed:
    """A bad file keeps the index's estimate, and gets stand-ins when its clips are read."""
    if reader.options.start != "every" or view.kind != "video":
        return
    samples = np.flatnonzero(_depends_on_times(view, reader)).tolist()
    # A file is read once for all its ranges that follow each other.
    files = [list(run) for _, run in itertools.groupby(samples, lambda x: view.record(x).blob)]
    found = map_in_order(
        lambda run: attempt(_times, reader, view.record(run[0])),
        files,
        (view.record(run[0]).blob.location for run in files[:1]),
    )
    for run, times in zip(files, found, strict=True):
        if not isinstance(times, ClipfeedError):
            yield from ((sample, times_within(times, view.extent(sample))) for sample in run)


def _depends_on_times(view: IndexView, reader: MainReader) -> NDArray[np.bool_]:
    """Even at a constant rate, rounded timestamps can move a frame across a limit in seconds."""
    moving: NDArray[np.bool_] = view.stored("num_frames", np.int32) > 1
    if (view.ranges and not view.in_frames) or (reader.options.fps and reader.options.frames != [1]):
        return moving
    if view.until is None:
        return np.zeros_like(moving)
    return moving & (view.until < view.stored("duration", np.float64) - TIME_SLACK)


def _times(reader: MainReader, record: Record) -> NDArray[np.float64]:
    with reader.open(record) as opened:
        return opened.timeline.times
