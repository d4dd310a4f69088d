"""Which frames, crop and flip a clip gets. They depend only on seed, epoch, key and window number."""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.index.ranges import Extent
from clipfeed.media.framing import Framing, Interpolation
from clipfeed.plan.options import Bucket, PlanOptions

_WHOLE = Extent()


class WindowRandomness(NamedTuple):
    """The random draws of a window."""

    stratum: (
        int  #: which of the video's `clips_per_video` equal parts it starts in, or which tile or hop it is
    )
    start: float
    framing: Framing
    seed: int  #: for the user's transform
    extent: Extent  #: what it is drawn from
    frames: Sequence[int] = ()  #: if they were chosen beforehand


class Timeline(NamedTuple):
    times: NDArray[np.float64]  #: each frame's seconds since the first
    keyframes: Sequence[int]


class Window(NamedTuple):
    """The part of a sample that a clip shows. It is resolved once, and every stream is cut to it."""

    shape: Bucket
    frames: NDArray[np.int64]
    times: NDArray[np.float64]
    framing: Framing
    extent: Extent = _WHOLE  #: of its sample
    all_times: NDArray[np.float64] = np.zeros(1)  #: of the whole video


def _words(options: PlanOptions, epoch: int, *inputs: object) -> tuple[int, ...]:
    text = ":".join(map(str, (options.seed, epoch, *inputs)))
    return struct.unpack("<5Q", hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=40).digest())


def fractions(options: PlanOptions, epoch: int, *inputs: object) -> list[float]:
    """Five draws from 0 to just under 1."""
    return [(word >> 11) / 2**53 for word in _words(options, epoch, *inputs)]


def draw(
    options: PlanOptions,
    epoch: int,
    key: str,
    window: int,
    extent: Extent = _WHOLE,
    interpolation: Interpolation = "bilinear",
) -> WindowRandomness:
    *draws, seed = _words(options, epoch, window, key)
    start, x, y, flip = ((word >> 11) / 2**53 for word in draws)
    # Rotated for each video, or a batch would hold only beginnings, and a later one only endings.
    rotation = _words(options, epoch, "all", key)[0] if options.shuffle and options.clips_per_video > 1 else 0
    stratum = window if options.takes_all_windows else (window + rotation) % options.clips_per_video
    scale, ratio = fractions(options, epoch, "scale", window, key)[:2] if options.crop_scale else (0, 0)
    (low, high), (narrowest, widest) = options.crop_scale or (1, 1), options.crop_ratio or (1, 1)
    framing = Framing(
        options.fit,
        options.random_flip and flip < 0.5,
        (x, y) if options.random_crop else None,
        interpolation,
        low + (high - low) * scale,
        ratio=narrowest * (widest / narrowest) ** ratio,
    )
    return WindowRandomness(stratum, start, framing, seed, extent)


def views_of(views: tuple[int, int], drawn: WindowRandomness) -> list[WindowRandomness]:
    """Each window in turn, with each of its crops."""
    windows, crops = views
    places = np.linspace(0, 1 - 1e-9, crops).tolist()  # the middle one rounds as a centre crop does
    framings = [replace(drawn.framing, anchor=(x, x)) for x in places] if crops > 1 else [drawn.framing]
    return [drawn._replace(stratum=window, framing=x) for window in range(windows) for x in framings]


def rule(options: PlanOptions, drawn: WindowRandomness, length: int) -> plan.WindowRule:
    """What chooses the frames once the video's times are known, in Python or in a native job."""
    start, strata = plan.Start[options.start or "random"], options.clips_per_video
    if options.views:
        start, strata = plan.Start.spread, options.views[0]
    return plan.WindowRule(
        length, options.fps or 0, start, strata, drawn.stratum, drawn.start, options.stride,
        options.sampling == "even", drawn.extent, options.hop, options.short == "repeat",
    )  # fmt: skip


def real_frames(options: PlanOptions, window: Window) -> int:
    """How many of its frames are no padding."""
    if options.short != "repeat":
        return window.shape.frames
    drawn = WindowRandomness(0, 0, window.framing, 0, window.extent)
    return rule(options, drawn, window.shape.frames).real_frames(window.all_times)


def resolve(options: PlanOptions, drawn: WindowRandomness, shape: Bucket, timeline: Timeline) -> Window:
    frames = np.array(drawn.frames or rule(options, drawn, shape.frames).choose(*timeline), np.int64)
    return Window(shape, frames, timeline.times[frames], drawn.framing, drawn.extent, timeline.times)


def frames_at_rate(num_frames: NDArray[Any], duration: NDArray[Any], fps: float) -> NDArray[np.int32]:
    """How many frames each video gives when resampled."""
    last_time = duration - duration / np.maximum(num_frames, 1)
    counts = np.minimum(np.where(num_frames > 1, last_time + plan.TIME_SLACK, 0) * fps + 1, 2**31 - 1)
    return np.asarray(counts, np.int32)
