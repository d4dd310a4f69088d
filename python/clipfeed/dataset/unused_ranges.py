"""Warns of a manifest whose captions describe ranges that nobody has asked to cut."""

from contextlib import suppress

import numpy as np

from clipfeed.errors import ClipfeedError, warn
from clipfeed.index.arrays import numbers
from clipfeed.index.view import IndexView

_PATTERNS = ("{}", "{}_time", "{}time", "time_{}", "{}_sec", "{}_seconds", "{}_s", "{}_timestamp", "clip_{}")
_IN_SECONDS = [
    *((x.format("start"), x.format("end")) for x in _PATTERNS),
    ("timestamp",),
    ("timestamps",),
    ("segments",),
]
_IN_FRAMES = [("start_frame", "end_frame"), ("frame_start", "frame_end"), ("cut",)]


def warn_of_unused_ranges(whole: IndexView) -> None:
    """It judges by the first record batch. Most downloads are cut already, and keep their ranges' columns."""
    for columns in _IN_SECONDS + _IN_FRAMES:
        if len(whole) and set(columns) <= set(whole.index.columns) and _videos_are_longer(whole, columns):
            given = f"segments={columns if columns[1:] else columns[0]!r}" + ", segment_unit='frames'" * (
                columns in _IN_FRAMES
            )
            return warn(
                f"{whole.name}: the videos are longer than the ranges in {' and '.join(columns)}, so "
                f"captions may get frames from other moments. Give Dataset(source, {given})"
            )


def _videos_are_longer(whole: IndexView, columns: tuple[str, ...]) -> bool:
    from clipfeed.dataset.segments import pairs_of  # Arrow's compute functions take long to import

    with suppress(ClipfeedError):  # they are no ranges
        start, end, counts, _ = next(pairs_of(whole, columns, columns in _IN_FRAMES))
        seconds, fps = (np.repeat(numbers(next(whole.column(x, True))), counts) for x in ("duration", "fps"))
        if columns in _IN_FRAMES:
            start, end = start / np.maximum(fps, 1e-9), end / np.maximum(fps, 1e-9)
        longer = (end > start) & (start < seconds) & (seconds > 1.25 * (end - start) + 1)
        return bool(longer.any() and 10 * longer.sum() >= np.count_nonzero(end > start))
    return False
