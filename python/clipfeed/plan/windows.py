"""Which frames, crop and flip a clip gets. They depend only on seed, epoch, key and window number."""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed.plan.settings import Settings

_SLACK = 0.002  # in seconds; containers round their timestamps to as little as milliseconds


class Draw(NamedTuple):
    """A window's share of chance."""

    stratum: int  #: which of the video's `clips_per_video` equal parts it starts in
    start: float
    anchor: tuple[float, float] | None
    flip: bool
    seed: int  #: for the user's transform


def draw(settings: Settings, epoch: int, key: str, window: int) -> Draw:
    def words(*inputs: object) -> tuple[int, ...]:
        text = ":".join(map(str, (settings.seed, epoch, *inputs)))
        return struct.unpack(
            "<5Q", hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=40).digest()
        )

    *chances, seed = words(window, key)
    start, x, y, flip = ((word >> 11) / 2**53 for word in chances)
    # Rotated for each video, or a batch would hold only beginnings, and a later one only endings.
    rotation = words("all", key)[0] if settings.shuffle and settings.clips_per_video > 1 else 0
    stratum = (window + rotation) % settings.clips_per_video
    return Draw(
        stratum, start, (x, y) if settings.random_crop else None, settings.random_flip and flip < 0.5, seed
    )


def frames_at_rate(num_frames: NDArray[Any], duration: NDArray[Any], fps: float) -> NDArray[np.int32]:
    """How many frames each video gives when resampled."""
    last_time = duration - duration / np.maximum(num_frames, 1)
    counts = np.minimum(np.where(num_frames > 1, last_time + _SLACK, 0) * fps + 1, 2**31 - 1)
    return np.asarray(counts, np.int32)


def choose_frames(
    settings: Settings, chance: Draw, length: int, times: NDArray[np.float64], keyframes: Sequence[int]
) -> NDArray[np.int64]:
    """The frame numbers of one window. A video that is too short repeats its last."""
    if settings.fps is None:
        count, span = len(times) - length + 1, length
    else:
        count = int(times.searchsorted(times[-1] + _SLACK - (length - 1) / settings.fps, "right"))
        span = max(1, int(times.searchsorted(length / settings.fps - _SLACK)))
    start = _choose_start(settings, chance, max(count, 1), span, keyframes)
    if settings.fps is None:
        return np.minimum(np.arange(start, start + length), len(times) - 1)
    midpoints = (times[1:] + times[:-1]) / 2
    return np.asarray(
        midpoints.searchsorted(times[start] + np.arange(length) / settings.fps - 1e-9), np.int64
    )


def _choose_start(settings: Settings, chance: Draw, count: int, span: int, keyframes: Sequence[int]) -> int:
    """One of `count` possible starts. Each stratum has its own, as far as they go round."""
    strata = settings.clips_per_video
    starts: Sequence[int] = range(count)
    if settings.start == "keyframe":
        starts = [frame for frame in keyframes if frame < count] or [0]
    if settings.start == "head":  # back to back if there is room
        return min(count - 1, chance.stratum * max(1, min(span, (count - 1) // max(1, strata - 1))))
    low = len(starts) * chance.stratum // strata
    size = max(1, len(starts) * (chance.stratum + 1) // strata - low)
    return starts[low + ((size - 1) // 2 if settings.start == "center" else int(chance.start * size))]
