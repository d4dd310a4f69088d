"""Reads windows of sound in native code, which needs the GIL only to read bytes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from clipfeed._native import FormatError
from clipfeed._native import sound as native
from clipfeed.media import libav
from clipfeed.media.containers.base import video_errors
from clipfeed.media.containers.demuxer import FORMATS
from clipfeed.media.containers.sound import Anchor, Sound
from clipfeed.storage.source import ByteSource


def read_sound(
    source: ByteSource, sound: bytes, starts: Sequence[float], outs: Sequence[np.ndarray], sample_rate: int
) -> None:
    """Fill each float32 `[channels, samples]` array from its start, in seconds since the first frame.

    `sound` is from `Video.sound` or `describe_sound`. If it is empty, there is only silence.
    """
    for out in outs:
        out.fill(0)
    if not sound:
        return
    with video_errors(source.name):
        found = Sound.unpack(sound)
        by_anchor = defaultdict(list)
        for start, out in zip(starts, outs, strict=True):
            for time, window in _parts(found.anchors, start, out, sample_rate):
                by_anchor[time if found.pieces else 0].append(window)
        for time, windows in by_anchor.items():
            if index := found.at(time):
                native.read(libav.library(), FORMATS, source, index, windows, sample_rate)


def _parts(
    anchors: list[Anchor], start: float, out: np.ndarray, rate: int
) -> Iterator[tuple[float, tuple[float, np.ndarray]]]:
    """The window on the container's clock, cut where the video skips or repeats a stretch of that.

    Each part comes with its anchor's time.
    """
    samples = out.shape[1]
    cuts = [0, *(min(max(round((time - start) * rate), 0), samples) for time, _ in anchors[1:]), samples]
    for (time, clock), first, stop in zip(anchors, cuts, cuts[1:], strict=False):
        if first < stop and math.isnan(clock):
            raise FormatError(
                f"its clock restarts at {time:.1f} s, after which its sound cannot be aligned; remux it"
            )
        if first < stop:
            yield time, (clock + start - time + first / rate, out[:, first:stop])
