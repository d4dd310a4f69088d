"""Keeps each sample to the frames that its source has given it, as an episode has in a joined video."""

from dataclasses import replace

import numpy as np

from clipfeed.index.ranges import SPAN, Ranges
from clipfeed.index.view import IndexView


def with_spans(whole: IndexView) -> IndexView:
    """`whole` has each row of its index once."""
    if not (lengths := whole.stored("span_frames", np.int32)).any():
        return whole
    start = whole.stored("span_start", np.float64)
    end = start + np.where(lengths, lengths, whole.stored("num_frames", np.int32))
    ranges = Ranges(start, end, np.full(len(start), SPAN, np.int32), np.ones(len(start), np.int32))
    return replace(whole, ranges=ranges, in_frames=True)
