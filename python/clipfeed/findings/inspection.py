"""Decodes the frames that a sample's windows can show, as whole pictures. It needs no index."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from clipfeed._native.plan import TooFewFrames
from clipfeed.errors import ClipfeedError, attempt
from clipfeed.findings.detectors import SIDE, Box, Motion, Pictures, box_within_bars
from clipfeed.loader.pipeline import LoadedDataset
from clipfeed.loader.spec import ClipSpec
from clipfeed.media.framing import Framing
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest
from clipfeed.plan.windows import Timeline, Window, resolve
from clipfeed.streams.base import OpenStream
from clipfeed.streams.video import VideoReader

_CHUNK = 512  # frames
_FOR_BARS = 6  # pictures of each chunk, at their full size
_LAST = 1 - 1e-9


class Seen(NamedTuple):
    black: float = 0  #: the share of the frames
    is_static: bool = False
    cuts: tuple[int, ...] = ()  #: the frames that begin a shot
    cut_share: float = 0  #: of its windows that have one
    box: Box | None = None  #: within the bars, in the pixels of the part that is kept
    has_one_start: bool = False
    damage: str = ""


class Inspection(NamedTuple):
    reader: VideoReader
    spec: ClipSpec  #: of the first epoch

    def run(self, most_frames: int | None) -> Seen:
        """With `most_frames`, it looks at so many around the spec's own window."""
        try:
            seen = attempt(self._run, most_frames)
        except TooFewFrames as error:
            return Seen(damage=str(error))
        return Seen(damage=str(seen)) if isinstance(seen, ClipfeedError) else seen

    def pictures(self, frames: list[int] | None, size: tuple[int, int]) -> Pictures:
        """By default the middle frame of the spec's window."""
        with self.reader.open(self.spec.records[0]) as opened:
            own = resolve(self.reader.options, self.spec.draws, self.spec.shape, opened.timeline).frames
            return _read(opened, [(np.array(frames or [own[len(own) // 2]]), size)])[0]

    @property
    def size(self) -> tuple[int, int]:
        """Of the part of the picture that is kept."""
        record = self.spec.records[0]
        left, top, right, bottom = record.region
        return round(record.width * (right - left)), round(record.height * (bottom - top))

    def _run(self, most_frames: int | None) -> Seen:
        with self.reader.open(self.spec.records[0]) as opened:
            own = resolve(self.reader.options, self.spec.draws, self.spec.shape, opened.timeline).frames
            first, last, has_one_start = self._reach(opened.timeline)
            count = min(last + 1 - first, most_frames or last + 1)
            start = max(first, min(int(own[0]), last + 1 - count))
            motion, brightest = self._watch(opened, np.arange(start, start + count))
        moves, span = self.spec.shape.frames > 1, int(own[-1] - own[0])
        cuts = motion.cuts() if moves and self.reader.options.sampling != "even" else np.empty(0, int)
        starts = np.arange(max(1, count - span))
        with_cut = cuts.searchsorted(starts, "right") < cuts.searchsorted(starts + span, "right")
        black = float(motion.is_black.mean())
        return Seen(
            black,
            moves and motion.is_static and not black,
            tuple((start + cuts).tolist()),
            float(with_cut.mean()),
            box_within_bars(brightest[None]),
            moves and has_one_start,
        )

    def _reach(self, timeline: Timeline) -> tuple[int, int, bool]:
        """The first and the last frame that any epoch can show, and whether every epoch shows the same."""
        options, spec = self.reader.options, self.spec
        if options.takes_all_windows or options.views:
            options = replace(options, start="random", hop=1, views=None)
        earliest, latest = (
            [
                resolve(
                    options, spec.draws._replace(stratum=stratum, start=start), spec.shape, timeline
                ).frames
                for stratum in (0, options.clips_per_video - 1)
            ]
            for start in (0, _LAST)
        )
        return int(earliest[0][0]), int(latest[-1][-1]), np.array_equal(earliest, latest)

    def _watch(self, opened: OpenStream, frames: np.ndarray) -> tuple[Motion, Pictures]:
        """Also each pixel's highest level."""
        parts: list[Motion] = []
        for chunk in np.split(frames, range(_CHUNK, len(frames), _CHUNK)):
            some = np.unique(chunk[np.linspace(0, len(chunk) - 1, _FOR_BARS).astype(int)])
            small, whole = _read(opened, [(chunk, (SIDE, SIDE)), (some, self.size)])
            if not parts:
                first = before = small[0]
                brightest = whole[0]
            parts.append(Motion.of(small, first, before))
            before, brightest = small[-1], np.maximum(brightest, whole.max(0))
        return Motion(*map(np.concatenate, zip(*parts, strict=True))), brightest


class Inspector:
    """For one dataset. It reads the originals on the CPU, whatever the loader would."""

    def __init__(self, part: LoadedDataset) -> None:
        plain = replace(
            part.clips.options.for_readers(),
            dtype=torch.uint8,
            normalize=None,
            layout="TCHW",
            device=torch.device("cpu"),
            pin_memory=False,
            proxies=None,
            frame_cache=None,
        )
        self._part, self._reader, self._assigned = part, VideoReader(part.view, plain), part.planner.assign(0)

    def of(self, sample: int) -> Inspection:
        request = ClipRequest(0, self._part.planner.buckets[self._assigned[sample]], sample, 0, False, [], [])
        return Inspection(self._reader, self._part.clips.specs([request])[0])


def _read(opened: OpenStream, wanted: list[tuple[np.ndarray, tuple[int, int]]]) -> list[Pictures]:
    """Each set of frames at its size, from one pass of the decoder."""
    whole, times = Framing("stretch", interpolation="area"), opened.timeline.times
    windows = [Window(Bucket(*size, len(x)), x, times[x], whole) for x, size in wanted]
    slots = [{"video": torch.empty(len(x), 3, *size[::-1], dtype=torch.uint8)} for x, size in wanted]
    return [slot["video"].numpy() for slot in opened.read(windows, slots)]
