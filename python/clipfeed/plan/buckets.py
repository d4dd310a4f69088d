"""Buckets that follow from the samples' own shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.plan.options import Bucket

Numbers = NDArray[Any]
_AT_ONCE = 1 << 18  # samples, so that the arithmetic stays in the processor's cache


def given_buckets(
    widths: Numbers, heights: Numbers, lengths: Numbers
) -> tuple[list[Bucket], NDArray[np.int32]]:
    """Each sample has a shape already, unless its length is 0."""
    usable = lengths > 0
    extents = [int(values.max()) + 1 for values in (widths, heights, lengths)]
    codes, buckets = np.unique(
        np.ravel_multi_index((widths, heights, lengths), extents)[usable], return_inverse=True
    )
    assigned = np.full(len(lengths), plan.TOO_SHORT, np.int32)
    assigned[usable] = buckets
    return [Bucket(*shape) for shape in np.transpose(np.unravel_index(codes, extents)).tolist()], assigned


def own_sizes(
    shapes: Mapping[str, Numbers], max_pixels: int, strides: Sequence[int], upscale: bool
) -> tuple[list[tuple[int, int]], NDArray[np.int32]]:
    """The sizes that occur under `max_pixels`, and each sample's among them, or `TOO_SMALL`."""
    _, down, across = strides
    if (most := max_pixels // (down * across)) < 1:
        raise ValueError(f"max_pixels is less than the {across}x{down} of one token; see token_strides")
    heights, aspects = shapes["height"], shapes["aspect"]
    codes = np.empty(len(heights), np.int64)
    for first in range(0, len(codes), _AT_ONCE):
        part = slice(first, first + _AT_ONCE)
        width = np.rint(heights[part] * np.where(aspects[part] > 0, aspects[part], 1)).clip(1, 1 << 16)
        columns, rows = _in_tokens(
            width / across, heights[part] / down, max_pixels / (down * across), upscale
        )
        is_small = (width < across) | (heights[part] < down)
        codes[part] = np.where(is_small & (not upscale), -1, columns * (most + 1) + rows)
    known = np.unique(codes)
    known = known[known >= 0]
    sizes = [(code // (most + 1) * across, code % (most + 1) * down) for code in known.tolist()]
    return sizes, np.where(codes < 0, plan.TOO_SMALL, known.searchsorted(codes)).astype(np.int32)


def _in_tokens(width: Numbers, height: Numbers, most: float, upscale: bool) -> tuple[Numbers, Numbers]:
    """Each side is rounded to the nearest token. If that passes `most`, it is scaled and rounded down."""
    rounded = [(np.rint if upscale else np.floor)(side).clip(1) for side in (width, height)]
    fits, shrink = rounded[0] * rounded[1] <= most, np.sqrt(width * height / most).clip(1)
    columns, rows = (
        np.where(fits, own, np.floor(side / shrink + 1e-9).clip(1, int(most))).astype(np.int64)
        for own, side in zip(rounded, (width, height), strict=True)
    )
    return np.minimum(columns, int(most) // rows), rows


def only_used(
    buckets: Sequence[Bucket], assigned: NDArray[np.int32]
) -> tuple[list[Bucket], NDArray[np.int32]]:
    is_used = np.bincount(assigned[assigned >= 0], minlength=len(buckets) + 1) > 0
    numbers = (is_used.cumsum() - 1).astype(np.int32)
    used = [buckets[i] for i in np.flatnonzero(is_used).tolist()]
    return used, np.where(assigned < 0, assigned, numbers[assigned.clip(0)])
