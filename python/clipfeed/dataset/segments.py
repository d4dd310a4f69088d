"""Makes each time range of a manifest a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clipfeed.dataset.keys import file_hashes
from clipfeed.dataset.lists import lists_by_range
from clipfeed.dataset.times import Pairs, read_columns, read_pairs
from clipfeed.errors import ClipfeedError, LeftOutWarning, warn
from clipfeed.index.index import Rejected
from clipfeed.index.ranges import Ranges
from clipfeed.index.view import IndexView


def cut(whole: IndexView, columns: Sequence[str], in_frames: bool, taken: NDArray[np.bool_]) -> IndexView:
    """`whole` has each row of its index once. Those that a stream has `taken` need no range."""
    if not (pieces := list(pairs_of(whole, columns, in_frames))):
        return whole
    start, end, counts, listed = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    item = np.where(listed[rows], np.arange(len(rows)) - (counts.cumsum() - counts)[rows], -1).astype(
        np.int32
    )
    missing = np.isnan(start) | np.isnan(end)
    start[missing] = end[missing] = 0
    ranges = Ranges(start, end, item, _copies(file_hashes(whole)[rows], start, end))
    view = replace(
        whole, rows=rows, ranges=ranges, in_frames=in_frames, counts=counts if listed.any() else None
    )
    if listed.any():
        view = replace(view, by_range=lists_by_range(whole, counts, listed))
    usable = view.shapes()["num_frames"] > 0
    left_out = [_why(view, i, missing[i]) for i in np.flatnonzero(~usable & ~taken[rows]).tolist()]
    if left_out:
        warn(
            f"{len(left_out):,} of {len(view):,} ranges were left out (see left_out, or run "
            f"`clipfeed plan`). The first: {left_out[0].reason}",
            LeftOutWarning,
        )
    return view.select(usable, left_out)


def pairs_of(
    whole: IndexView, columns: Sequence[str], in_frames: bool, strict: bool = True
) -> Iterator[Pairs]:
    """Unless `strict`, a cell that is no time counts as empty."""
    first = 0

    def refuse(i: int, why: str) -> None:
        if strict:
            raise ClipfeedError(f"{whole.name}: in the row of {whole.row(first + i).key}, {why}")

    for cells in zip(*(whole.column(whole.resolve(name)) for name in columns), strict=True):
        yield (
            read_columns(cells[0], cells[1], in_frames, refuse)
            if cells[1:]
            else read_pairs(cells[0], in_frames, refuse)
        )
        first += len(cells[0])


def _copies(
    files: NDArray[np.uint64], start: NDArray[np.float64], end: NDArray[np.float64]
) -> NDArray[np.int32]:
    """Numbers the samples that have the same range of the same file."""
    codes = files
    for times in (start, end):
        codes = (codes ^ times.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        codes ^= codes >> np.uint64(32)
    order, copies = codes.argsort(kind="stable"), np.empty(len(codes), np.int32)
    copies[order] = np.arange(len(codes)) - codes[order].searchsorted(codes[order]) + 1
    return copies


def _why(view: IndexView, sample: int, missing: bool) -> Rejected:
    record, (start, end, in_frames, _) = view.record(sample), view.extent(sample)
    length, unit = (record.num_frames, "frames") if in_frames else (record.duration, "s")
    why = "the range holds no frame" if end <= start or (start < length and end > 0) else ""
    why = (
        "the row gives no range"
        if missing
        else why or f"the range lies outside the video's {length:g} {unit}"
    )
    return Rejected(record.key, f"{record.key}: {why}")
