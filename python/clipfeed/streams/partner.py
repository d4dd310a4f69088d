"""What every kind of `Stream` shares: which of a partner's frames or rows go with a window."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed._native import clip
from clipfeed._native.plan import TIME_SLACK
from clipfeed.index.view import IndexView
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.records.record import Placing, Record
from clipfeed.streams.base import AttachedReader, StreamOptions, Tensors
from clipfeed.streams.kinds import Stream


class PartnerReader(AttachedReader):
    blank: ClassVar[int] = 0  #: what a sample gets in place of an optional partner

    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        super().__init__(view, options, name)
        self.stream: Stream = view.streams[name].stream
        self.shares_file = not view.streams[name].partners

    def record(self, view: IndexView, sample: int) -> Record:
        video, partners, row = view.record(sample), view.streams[self.name].partners, view.position(sample)
        steady_fps = video.fps if video.span_frames else 0.0
        if not partners:
            return video._replace(placing=Placing(True, steady_fps=steady_fps))
        if not partners.found[row]:
            return Record(video.key, placing=Placing(True, steady_fps=steady_fps))
        own = partners.record(row)
        if own.span_frames:
            placing = Placing(True, own.span_start, None, steady_fps)
        elif self.name in view.starts:
            placing = Placing(False, None, float(view.starts[self.name][sample]), steady_fps)
        else:
            placing = Placing(own.num_frames == video.num_frames, steady_fps=steady_fps)
        return self._paired(own._replace(placing=placing), video, view, sample)

    def lacks(self, record: Record) -> bool:
        return not record.num_frames

    def length(self, bucket: Bucket) -> int:
        """Of a clip's axis of time."""
        return len(self.stream.offsets) if self.stream.offsets else bucket.frames

    def alignment(self, record: Record, with_offsets: bool = True) -> clip.Alignment:
        by_number, first, start, steady_fps = record.placing
        offsets = self.stream.offsets if with_offsets else None
        rate = 0 if self.lacks(record) else self.stream.rate
        return clip.Alignment(
            offsets or (), steady_fps, by_number, first, start, rate or 0, record.num_frames
        )

    def frames_at(
        self, record: Record, timeline: Timeline, window: Window, with_offsets: bool = True
    ) -> list[int]:
        alignment = self.alignment(record, with_offsets)
        return alignment.frames(_moments(alignment, window), timeline.times)

    def completed(self, record: Record, windows: Sequence[Window], slots: list[Tensors]) -> list[Tensors]:
        if self.lacks(record):
            for slot in slots:
                slot[self.name].fill_(self.blank)
        if self.stream.optional:
            is_there = not self.lacks(record)
            slots = [slot | {f"has_{self.name}": torch.from_numpy(np.array(is_there))} for slot in slots]
        if self.stream.offsets:
            alignment = self.alignment(record)
            slots = [
                slot | {f"{self.name}_is_pad": torch.from_numpy(_moments(alignment, window).is_pad)}
                for slot, window in zip(slots, windows, strict=True)
            ]
        return slots

    def _paired(self, own: Record, video: Record, view: IndexView, sample: int) -> Record:
        """The partner's record, with what its kind takes from the video's."""
        return own


def _moments(alignment: clip.Alignment, window: Window) -> clip.Moments:
    return alignment.moments(window.all_times, window.extent, window.frames)


def beginnings(view: IndexView) -> NDArray[np.float64]:
    """The second of its video at which each sample begins."""
    if not view.ranges:
        return np.zeros(len(view))
    per_second = np.maximum(view.stored("fps", np.float64), 1e-9) if view.in_frames else 1
    return np.maximum(view.ranges.start, 0) / per_second


def kept_within(
    view: IndexView, name: str, seconds: NDArray[np.float64], applies: NDArray[np.bool_]
) -> IndexView:
    """Keeps the windows to the time that a stream's partners cover, which last so many seconds."""
    ends = seconds - view.starts[name] + beginnings(view) if name in view.starts else seconds
    short = applies & (ends < view.stored("duration", np.float64) - TIME_SLACK)
    if not short.any():
        return view
    until, number = np.where(short, ends - TIME_SLACK, np.inf), list(view.streams).index(name)
    if view.until is None or view.ended_by is None:
        return replace(view, until=until, ended_by=np.full(len(view), number, np.int16))
    ended_by = np.where(until < view.until, np.int16(number), view.ended_by)
    return replace(view, until=np.minimum(until, view.until), ended_by=ended_by)
