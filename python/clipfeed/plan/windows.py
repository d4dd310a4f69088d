"""Which frames, crop and flip a clip gets. They depend only on seed, epoch, key and window number."""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.video.framing import Framing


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


def rule(options: PlanOptions, drawn: WindowRandomness, length: int) -> plan.WindowRule:
    """What chooses the frames once the video's times are known, in Python or in a native job."""
    start = plan.Start[options.start]
    return plan.WindowRule(
        length, options.fps or 0, start, options.clips_per_video, drawn.stratum, drawn.start
    )


def resolve(options: PlanOptions, drawn: WindowRandomness, shape: Bucket, timeline: Timeline) -> Window:
    frames = np.array(rule(options, drawn, shape.frames).choose(*timeline), np.int64)
    return Window(shape, frames, timeline.times[frames], drawn.framing)


def frames_at_rate(num_frames: NDArray[Any], duration: NDArray[Any], fps: float) -> NDArray[np.int32]:
    """How many frames each video gives when resampled."""
    last_time = duration - duration / np.maximum(num_frames, 1)
    counts = np.minimum(np.where(num_frames > 1, last_time + plan.TIME_SLACK, 0) * fps + 1, 2**31 - 1)
    return np.asarray(counts, np.int32)
