"""Which samples to decode, if not all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clipfeed.index.view import IndexView
from clipfeed.loader.pipeline import LoadedDataset


def bits_per_pixel(view: IndexView) -> NDArray[np.float64]:
    size, frames, width, height = (
        view.stored(x, np.float64) for x in ("size", "num_frames", "width", "height")
    )
    return np.asarray(8 * size / (frames * width * height).clip(1))


def choose(parts: Sequence[LoadedDataset], most: int | None) -> list[NDArray[np.int64]]:
    """For each dataset. Half have the fewest bits for each pixel, as black and static video does."""
    usable = [np.flatnonzero((x.planner.assign(0) >= 0) & (x.view.kind == "video")) for x in parts]
    total = sum(map(len, usable))
    if most is None or total <= most:
        return usable
    bits = np.concatenate([bits_per_pixel(part.view)[own] for part, own in zip(parts, usable, strict=True)])
    order = bits.argsort(kind="stable")
    hinted, others = order[: most // 2], order[most // 2 :]
    chosen = np.zeros(total, bool)
    chosen[hinted] = chosen[np.random.default_rng(0).choice(others, most - len(hinted), replace=False)] = True
    ends = np.cumsum(list(map(len, usable)))[:-1]
    return [own[mask] for own, mask in zip(usable, np.split(chosen, ends), strict=True)]
