"""Which frames, crop and flip a clip gets. They depend only on seed, epoch, key and window number."""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.video.framing import Framing

_SLACK = 0.002  # in seconds; containers round their timestamps to as little as milliseconds


class WindowRandomness(NamedTuple):
    """The random draws of a window."""

    stratum: int  #: which of the video's `clips_per_video` equal parts it starts in
    start: float
    framing: Framing
    seed: int  #: for the user's transform


class Timeline(NamedTuple):
    times: NDArray[np.float64]  #: each frame's seconds since the first
    keyframes: Sequence[int]


class Window(NamedTuple):
    """The part of a sample that a clip shows. It is resolved once, and every stream is cut to it."""

    shape: Bucket
    frames: NDArray[np.int64]
    times: NDArray[np.float64]
    framing: Framing


def draw(options: PlanOptions, epoch: int, key: str, window: int) -> WindowRandomness:
    def words(*inputs: object) -> tuple[int, ...]:
        text = ":".join(map(str, (options.seed, epoch, *inputs)))
        return struct.unpack(
            "<5Q", hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=40).digest()
        )

    *draws, seed = words(window, key)
    start, x, y, flip = ((word >> 11) / 2**53 for word in draws)
    # Rotated for each video, or a batch would hold only beginnings, and a later one only endings.
    rotation = words("all", key)[0] if options.shuffle and options.clips_per_video > 1 else 0
    stratum = (window + rotation) % options.clips_per_video
    framing = Framing(
        options.fit, options.random_flip and flip < 0.5, (x, y) if options.random_crop else None
    )
    return WindowRandomness(stratum, start, framing, seed)


def resolve(options: PlanOptions, drawn: WindowRandomness, shape: Bucket, timeline: Timeline) -> Window:
    frames = _choose_frames(options, drawn, shape.frames, *timeline)
    return Window(shape, frames, timeline.times[frames], drawn.framing)


def frames_at_rate(num_frames: NDArray[Any], duration: NDArray[Any], fps: float) -> NDArray[np.int32]:
    """How many frames each video gives when resampled."""
    last_time = duration - duration / np.maximum(num_frames, 1)
    counts = np.minimum(np.where(num_frames > 1, last_time + _SLACK, 0) * fps + 1, 2**31 - 1)
    return np.asarray(counts, np.int32)


def _choose_frames(
    options: PlanOptions,
    drawn: WindowRandomness,
    length: int,
    times: NDArray[np.float64],
    keyframes: Sequence[int],
) -> NDArray[np.int64]:
    """The frame numbers of one window. A video that is too short repeats its last."""
    if options.fps is None:
        count, span = len(times) - length + 1, length
    else:
        count = int(times.searchsorted(times[-1] + _SLACK - (length - 1) / options.fps, "right"))
        span = max(1, int(times.searchsorted(length / options.fps - _SLACK)))
    start = _choose_start(options, drawn, max(count, 1), span, keyframes)
    if options.fps is None:
        return np.minimum(np.arange(start, start + length), len(times) - 1)
    midpoints = (times[1:] + times[:-1]) / 2
    return np.asarray(midpoints.searchsorted(times[start] + np.arange(length) / options.fps - 1e-9), np.int64)


def _choose_start(
    options: PlanOptions, drawn: WindowRandomness, count: int, span: int, keyframes: Sequence[int]
) -> int:
    """One of `count` possible starts. Each stratum has its own, if there are enough."""
    strata = options.clips_per_video
    starts: Sequence[int] = range(count)
    if options.start == "keyframe":
        starts = [frame for frame in keyframes if frame < count] or [0]
    if options.start == "head":  # back to back if there is room
        return min(count - 1, drawn.stratum * max(1, min(span, (count - 1) // max(1, strata - 1))))
    low = len(starts) * drawn.stratum // strata
    size = max(1, len(starts) * (drawn.stratum + 1) // strata - low)
    return starts[low + ((size - 1) // 2 if options.start == "center" else int(drawn.start * size))]
